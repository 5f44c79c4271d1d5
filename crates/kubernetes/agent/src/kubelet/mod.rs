//! The gRPC services that the kubelet calls.
//!
//! Both are on one socket in its plugin registry, which it searches whenever it starts.

pub mod messages;

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use berth_kube_objects::names;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::codegen::{Service, http};
use tonic::server::{Grpc, UnaryService};
use tonic::transport::Server;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use self::messages::{Claims, PluginInfo, PreparedClaims, UnpreparedClaims};
use crate::control::listen;
use crate::plugin::Plugin;

const REGISTRATION: &str = "/pluginregistration.Registration";
const DRA: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin";
const SOCKET_CHECK: Duration = Duration::from_secs(5);

/// Makes the socket again if somebody removes it.
pub async fn serve(socket: &Path, plugin: Arc<Plugin>) -> io::Result<Infallible> {
    loop {
        let callers = UnixListenerStream::new(listen(socket)?);
        let removed = async {
            while socket.exists() {
                tokio::time::sleep(SOCKET_CHECK).await;
            }
        };
        tokio::select! {
            served = Server::builder().serve_with_incoming(Services(plugin.clone()), callers) => {
                served.map_err(io::Error::other)?;
            }
            () = removed => {}
        }
    }
}

async fn route(plugin: Arc<Plugin>, call: http::Request<Body>) -> http::Response<Body> {
    let path = call.uri().path().to_owned();
    match path.rsplit_once('/') {
        Some((REGISTRATION, "GetInfo")) => unary(call, |()| async { introduction() }).await,
        Some((REGISTRATION, "NotifyRegistrationStatus")) => {
            unary(call, |status| async move { plugin.note_registration(status) }).await
        }
        Some((DRA, "NodePrepareResources")) => unary(call, |it| prepare(plugin, it)).await,
        Some((DRA, "NodeUnprepareResources")) => unary(call, |it| unprepare(plugin, it)).await,
        _ => Status::unimplemented(path).into_http(),
    }
}

fn introduction() -> PluginInfo {
    PluginInfo {
        kind: "DRAPlugin".to_owned(),
        name: names::DRIVER.to_owned(),
        supported_versions: vec!["v1.DRAPlugin".to_owned()],
    }
}

async fn prepare(plugin: Arc<Plugin>, Claims { claims }: Claims) -> PreparedClaims {
    let answers = join_all(claims.iter().map(|claim| plugin.prepare(claim))).await;
    PreparedClaims { by_uid: claims.into_iter().map(|claim| claim.uid).zip(answers).collect() }
}

async fn unprepare(plugin: Arc<Plugin>, Claims { claims }: Claims) -> UnpreparedClaims {
    let answers = join_all(claims.iter().map(|claim| plugin.unprepare(claim))).await;
    UnpreparedClaims { by_uid: claims.into_iter().map(|claim| claim.uid).zip(answers).collect() }
}

async fn unary<In, Out, Answer>(
    call: http::Request<Body>,
    method: impl FnOnce(In) -> Answer,
) -> http::Response<Body>
where
    In: Message + Default + 'static,
    Out: Message + 'static,
    Answer: Future<Output = Out> + Send + 'static,
{
    Grpc::new(ProstCodec::<Out, In>::default()).unary(Method(Some(method)), call).await
}

/// tonic calls it once.
struct Method<F>(Option<F>);

impl<In, Answer, F> UnaryService<In> for Method<F>
where
    F: FnOnce(In) -> Answer,
    Answer: Future + Send + 'static,
{
    type Response = Answer::Output;
    type Future = BoxFuture<'static, Result<Response<Answer::Output>, Status>>;

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let answer = self.0.take().map(|method| method(request.into_inner()));
        async { Ok(Response::new(answer.ok_or_else(|| Status::internal("called twice"))?.await)) }
            .boxed()
    }
}

#[derive(Clone)]
struct Services(Arc<Plugin>);

impl Service<http::Request<Body>> for Services {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: http::Request<Body>) -> Self::Future {
        route(self.0.clone(), call).map(Ok).boxed()
    }
}
