//! Asking an autoscaler for nodes, in terms that it understands.
//!
//! An autoscaler knows nothing of shares, slices or gangs. So the waiting pods are [packed](packing)
//! into *stand-ins* that ask for whole GPUs, and each [need](need) is [kept](requests) in the API as a
//! ProvisioningRequest. Stand-ins are only templates, and never run.

mod need;
mod packing;
mod requests;

use std::time::Duration;

use kube::Client;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub(crate) use self::need::{Need, Place, Subject};
pub(crate) use self::packing::{Card, Want, stand_ins};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Requests age, fail and get deleted while the needs stay the same.
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Autoscaler {
    client: Client,
    /// One at a time. It gives back the needs, if the API now says just those.
    writing: JoinSet<Option<Vec<Need>>>,
    written: Option<Vec<Need>>,
    next_look: Instant,
    next_check: Instant,
}

impl Autoscaler {
    pub fn new(client: Client) -> Self {
        // A new leader first has to find out why each pod waits.
        let first = Instant::now() + LOOK_EVERY;
        Self { client, writing: JoinSet::new(), written: None, next_look: first, next_check: first }
    }

    /// Cheap to call often. It asks for the `needs` only when it is time to.
    pub fn tend(&mut self, needs: impl FnOnce() -> Vec<Need>) {
        let now = Instant::now();
        if let Some(outcome) = self.writing.try_join_next() {
            self.written = outcome.ok().flatten();
        }
        if now < self.next_look || !self.writing.is_empty() {
            return;
        }
        self.next_look = now + LOOK_EVERY;
        let (needs, is_due) = (needs(), now >= self.next_check);
        let is_wanted = match &self.written {
            Some(written) => *written != needs || is_due && !needs.is_empty(),
            None => is_due,
        };
        if is_wanted {
            self.next_check = now + CHECK_EVERY;
            let client = self.client.clone();
            self.writing.spawn(async move {
                let outcome = requests::reconcile(client, &needs).await;
                outcome.inspect_err(|why| tracing::warn!("cannot ask for nodes: {why}")).ok()?;
                Some(needs)
            });
        }
    }
}
