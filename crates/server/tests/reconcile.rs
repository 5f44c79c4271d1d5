//! The server with an engine that loses a message.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use berth_api::client::Client;
use berth_api::{Check, JobState, Milestone, Submission, UnfinishedJobs};
use berth_core::inventory::{GpuStatus, NodeSpec};
use berth_core::units::{MilliCpus, Time};
use berth_server::config::Config;
use berth_server::engine::{Engine, Event, Events, Order, Outcome};
use berth_server::home::Home;
use berth_server::{Server, Setup};

/// Its jobs end at once, and it says so only when asked.
struct Forgetful(Events);

impl Engine for Forgetful {
    fn name(&self) -> &'static str {
        "forgetful"
    }

    fn nodes(&self) -> Vec<(NodeSpec, Vec<GpuStatus>)> {
        vec![(NodeSpec { cpus: MilliCpus::ONE, ..NodeSpec::default() }, Vec::new())]
    }

    fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    fn order(&self, order: Order) {
        match order {
            Order::Launch(launch) => {
                self.0.send(Event::Started { run: launch.booking.run, devices: Vec::new() })
            }
            Order::Reconcile(bookings) => bookings.into_iter().for_each(|booking| {
                let outcome = Outcome::Exited { code: 3 };
                self.0.send(Event::Ended {
                    run: booking.run,
                    outcome,
                    exhausted: None,
                    at: Time(0),
                });
            }),
            _ => {}
        }
    }
}

#[tokio::test]
async fn an_exit_that_went_unheard_is_found_and_frees_the_node() {
    let directory = tempfile::tempdir().unwrap();
    let home = Home::at(directory.path().to_owned());
    let client = Client::new(&home.socket());
    let mut config = Config::default();
    config.jobs.reconcile = Duration::from_millis(50);
    let (ready, is_ready) = tokio::sync::oneshot::channel();
    let server = std::thread::spawn(move || {
        let server = Server::open(home).unwrap();
        let engine = Box::new(Forgetful(server.events()));
        server.run(engine, config, Setup::default(), || ready.send(()).unwrap()).unwrap();
    });
    is_ready.await.unwrap();

    let submission = Submission { command: vec!["true".into()], ..Submission::default() };
    let first = client.submit(&submission).await.unwrap().id;
    let second = client.submit(&submission).await.unwrap().id;
    let started = tokio::time::timeout(
        Duration::from_secs(60),
        client.wait(second, Milestone::Started, false),
    );
    assert_eq!(started.await.unwrap().unwrap().state, JobState::Running);
    assert_eq!(client.job(first).await.unwrap().exit_code, Some(3));
    client.shut_down(UnfinishedJobs::Leave).await.unwrap();
    server.join().unwrap();
}
