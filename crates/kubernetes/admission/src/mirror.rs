//! A local copy of the objects that carry a label.

use std::collections::HashMap;
use std::fmt::Debug;
use std::future::ready;

use berth_kube_objects::watch::{Change, Key, changes};
use futures_util::StreamExt;
use kube::runtime::watcher;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

/// It lags the API by a moment, so what it lacks may exist all the same.
pub struct Mirror<K>(watch::Receiver<HashMap<Key, Box<K>>>);

impl<K> Mirror<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    pub fn follow(api: Api<K>, (label, value): (&str, &str)) -> Self {
        let (sender, receiver) = watch::channel(HashMap::new());
        let labelled = watcher::Config::default().labels(&format!("{label}={value}"));
        tokio::spawn(changes(api, labelled).for_each(move |change| {
            sender.send_modify(|objects| match change {
                Change::Put(key, object) => drop(objects.insert(key, object)),
                Change::Gone(key) => drop(objects.remove(&key)),
                Change::Synced => {}
            });
            ready(())
        }));
        Self(receiver)
    }

    pub fn get(&self, key: &Key) -> Option<K> {
        self.0.borrow().get(key).map(|object| K::clone(object))
    }

    pub fn all(&self) -> Vec<K> {
        self.0.borrow().values().map(|object| K::clone(object)).collect()
    }
}
