//! HTTPS, with a certificate that may be renewed at any time.

use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

/// As in a Secret of type `kubernetes.io/tls`.
const FILES: [&str; 2] = ["tls.crt", "tls.key"];
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);
/// For open files to be closed, if they have run out.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: TcpListener,
    directory: PathBuf,
    /// What the files held when they were last read.
    contents: [Vec<u8>; 2],
    acceptor: TlsAcceptor,
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen at {0}: {1}")]
    Address(SocketAddr, io::Error),
    #[error("cannot read {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("tls.crt and tls.key in {0} are not a certificate and its key in PEM: {1}")]
    Certificate(PathBuf, String),
}

impl Listener {
    pub async fn bind(address: SocketAddr, directory: PathBuf) -> Result<Self, ListenError> {
        let contents = read(&directory)?;
        let acceptor = acceptor(&directory, &contents)?;
        let socket = TcpListener::bind(address).await;
        let socket = socket.map_err(|cause| ListenError::Address(address, cause))?;
        Ok(Self { socket, directory, contents, acceptor })
    }

    pub(crate) async fn serve(mut self, router: Router) {
        loop {
            let Ok((stream, _)) = self.socket.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            if let Err(error) = self.renew() {
                tracing::warn!("keeping the old certificate: {error}");
            }
            tokio::spawn(converse(stream, self.acceptor.clone(), router.clone()));
        }
    }

    /// The API server keeps its connections, so looking at each new one costs little.
    fn renew(&mut self) -> Result<(), ListenError> {
        let contents = read(&self.directory)?;
        if contents != self.contents {
            self.contents = contents;
            self.acceptor = acceptor(&self.directory, &self.contents)?;
        }
        Ok(())
    }
}

fn read(directory: &Path) -> Result<[Vec<u8>; 2], ListenError> {
    let paths = FILES.map(|name| directory.join(name));
    let [chain, key] =
        paths.map(|path| fs::read(&path).map_err(|why| ListenError::File(path, why)));
    Ok([chain?, key?])
}

fn acceptor(directory: &Path, [chain, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor, ListenError> {
    let configure = || -> Result<ServerConfig, Box<dyn Error>> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(key)?;
        #[expect(deprecated, reason = "ring is not post-quantum, but kube's client has it too")]
        let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?;
        Ok(builder.with_no_client_auth().with_single_cert(chain, key)?)
    };
    let invalid = |why: Box<dyn Error>| ListenError::Certificate(directory.into(), why.to_string());
    Ok(Arc::new(configure().map_err(invalid)?).into())
}

/// A failure here is a client that left early or did not speak HTTPS.
async fn converse(stream: TcpStream, acceptor: TlsAcceptor, router: Router) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let stream = timeout(LONGEST_HANDSHAKE, acceptor.accept(stream)).await.ok()?.ok()?;
    let service = TowerToHyperService::new(router);
    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
}
