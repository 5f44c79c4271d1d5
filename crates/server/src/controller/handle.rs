//! How other threads reach the controller.

use std::sync::mpsc::Sender;

use berth_api::{Problem, ProblemKind};
use tokio::sync::oneshot;

use super::Controller;
use crate::engine::Event;

/// Runs once its batch has been planned and saved, and is told whether the save worked.
type Reply = Box<dyn FnOnce(&mut Controller, &Result<(), Problem>) + Send>;

pub(crate) enum Message {
    Event(Event),
    Call(Box<dyn FnOnce(&mut Controller) -> Reply + Send>),
    Stop,
}

#[derive(Debug, Clone)]
pub(crate) struct Handle(Sender<Message>);

impl Handle {
    pub(crate) fn new(sender: Sender<Message>) -> Self {
        Self(sender)
    }

    /// Makes a change, and answers with `view` once the change is on disk.
    pub(crate) async fn change<C: Send + 'static, T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Controller) -> Result<C, Problem> + Send + 'static,
        view: impl FnOnce(&Controller, C) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (answer, answered) = oneshot::channel();
        self.send(Message::Call(Box::new(|controller| {
            let changed = change(controller);
            Box::new(|controller, saved| {
                answer
                    .send(
                        changed.and_then(|change| {
                            saved.clone().and_then(|()| view(controller, change))
                        }),
                    )
                    .ok();
            })
        })));
        answered.await.map_err(Self::stopped)?
    }

    /// For what needs no saving. It sees the state after a plan, never between an event and one.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Controller) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let (answer, answered) = oneshot::channel();
        self.send(Message::Call(Box::new(|_| {
            Box::new(|controller, _| {
                answer.send(ask(controller)).ok();
            })
        })));
        answered.await.map_err(Self::stopped)?
    }

    /// Makes a change without waiting for it.
    pub(crate) fn tell(&self, change: impl FnOnce(&mut Controller) + Send + 'static) {
        self.send(Message::Call(Box::new(|controller| {
            change(controller);
            Box::new(|_, _| {})
        })));
    }

    pub(crate) fn stop(&self) {
        self.send(Message::Stop);
    }

    /// What it means when the controller drops its end of a reply.
    pub(crate) fn stopped(_: oneshot::error::RecvError) -> Problem {
        Problem::new(ProblemKind::Unavailable, "the server is shutting down")
    }

    fn send(&self, message: Message) {
        self.0.send(message).ok();
    }
}
