//! Kubernetes' protocol for attach and exec: each WebSocket message begins with its channel.
//!
//! kube's own wrapper reads no output while it is sending input, which can deadlock a filter.

use std::future::ready;
use std::pin::Pin;
use std::time::Duration;

use berth_api::stream::{Channel, Size};
use bytes::{Buf, Bytes};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use kube::api::AttachParams;
use kube::core::{Request, Status};
use serde_json::json;

use super::errors::explain;
use super::{Cluster, Result};
use crate::manifest::{CONTAINER, Place};

const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;
/// Proxies drop a connection that has been silent for a minute or so.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(25);

pub(super) struct Input(Pin<Box<dyn Sink<Vec<u8>, Error = ()> + Send>>);
pub(super) type Outputs = Pin<Box<dyn Stream<Item = Output> + Send>>;

pub(super) enum Output {
    Data(Channel, Bytes),
    /// An exec's exit status, or why it has none.
    End(std::result::Result<i32, String>),
}

impl Cluster {
    /// Runs `command` in the pod, or with none joins the pod's own.
    pub(super) async fn open(
        &self,
        place: Place,
        command: Option<Vec<String>>,
        terminal: bool,
    ) -> Result<(Input, Outputs)> {
        let params = AttachParams::default().container(CONTAINER).stdin(true);
        let params = params.tty(terminal).stderr(!terminal);
        let pods = Request::new(self.pods.resource_url());
        let request = match command {
            Some(command) => pods.exec(&place.name(), command, &params),
            None => pods.attach(&place.name(), &params),
        };
        let request = request.map_err(kube::Error::BuildRequest).map_err(explain)?;
        let (sink, source) =
            self.client.connect(request).await.map_err(explain)?.into_stream().split();
        let sink = sink.sink_map_err(drop).with(|bytes: Vec<u8>| ready(Ok(bytes.into())));
        let messages = source.take_while(|it| ready(it.is_ok())).filter_map(|it| ready(it.ok()));
        let outputs = messages
            .filter_map(|it| ready(it.is_binary().then(|| it.into_data()).and_then(output)));
        Ok((Input(Box::pin(sink)), Box::pin(outputs)))
    }
}

/// A connection that fails shows in its outputs, so its input need not say so.
impl Input {
    pub async fn write(&mut self, data: &[u8]) {
        self.send(Channel::Stdin as u8, data).await;
    }

    pub async fn close(&mut self) {
        self.send(CLOSE, &[Channel::Stdin as u8]).await;
    }

    pub async fn resize(&mut self, Size { rows, columns }: Size) {
        self.send(RESIZE, json!({"Width": columns, "Height": rows}).to_string().as_bytes()).await;
    }

    pub async fn keep_alive(&mut self) {
        self.0.send(Vec::new()).await.ok();
    }

    async fn send(&mut self, channel: u8, data: &[u8]) {
        self.0.send([&[channel], data].concat()).await.ok();
    }
}

fn output(mut message: Bytes) -> Option<Output> {
    match message.try_get_u8().ok().filter(|_| !message.is_empty())? {
        1 => Some(Output::Data(Channel::Stdout, message)),
        2 => Some(Output::Data(Channel::Stderr, message)),
        STATUS => serde_json::from_slice(&message).ok().map(exit_status).map(Output::End),
        _ => None,
    }
}

fn exit_status(status: Status) -> std::result::Result<i32, String> {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let code =
        causes.find(|cause| cause.reason == "ExitCode").and_then(|it| it.message.parse().ok());
    code.or(status.is_success().then_some(0)).ok_or(status.message)
}
