//! The steward, for use from async code: a driver call can take seconds.

use std::sync::Arc;

use berth_kube_objects::inventory::Inventory;
use tokio::sync::{Mutex, mpsc, watch};

use crate::{Steward, Stop};

#[derive(Clone)]
pub struct SharedSteward {
    steward: Arc<Mutex<Steward>>,
    inventory: watch::Sender<Inventory>,
    stops: mpsc::UnboundedSender<Stop>,
}

impl SharedSteward {
    pub fn new(steward: Steward, stops: mpsc::UnboundedSender<Stop>) -> Self {
        let inventory = watch::Sender::new(steward.inventory());
        Self { steward: Arc::new(Mutex::new(steward)), inventory, stops }
    }

    pub fn inventory(&self) -> watch::Receiver<Inventory> {
        self.inventory.subscribe()
    }

    /// Once begun, the work is finished and its news passed on, even if the caller goes away.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Steward) -> T + Send + 'static,
    ) -> T {
        let Self { steward, inventory, stops } = self.clone();
        let mut steward = steward.lock_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let outcome = work(&mut steward);
            let now = steward.inventory();
            if *inventory.borrow() != now {
                inventory.send_replace(now);
            }
            steward.take_stops().into_iter().for_each(|stop| drop(stops.send(stop)));
            outcome
        });
        done.await.expect("a panic aborts the agent")
    }
}
