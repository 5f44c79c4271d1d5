//! Following one kind of object, through dropped connections and expired versions.

use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::future::ready;

use futures_util::{Stream, StreamExt, stream};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

/// An object's namespace, which is empty if it has none, and its name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug)]
pub enum Change<K> {
    Put(Key, Box<K>),
    Gone(Key),
    /// Every object that exists has been given.
    Synced,
}

impl<K> Change<K> {
    pub fn map<T>(self, digest: impl FnOnce(K) -> T) -> Change<T> {
        match self {
            Self::Put(key, object) => Change::Put(key, Box::new(digest(*object))),
            Self::Gone(key) => Change::Gone(key),
            Self::Synced => Change::Synced,
        }
    }
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        let [namespace, name] =
            [&meta.namespace, &meta.name].map(|it| it.clone().unwrap_or_default());
        Self { namespace, name }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

/// Never ends. What vanished while the connection was down is reported as gone.
pub fn changes<K>(api: Api<K>, config: watcher::Config) -> impl Stream<Item = Change<K>> + Send
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let path = api.resource_url().to_owned();
    let (mut known, mut unconfirmed) = (HashSet::new(), HashSet::new());
    let events = watcher::watcher(api, config).default_backoff().filter_map(move |event| {
        ready(event.inspect_err(|error| tracing::warn!("watching {path}: {error}")).ok())
    });
    events.flat_map(move |event| {
        stream::iter(match event {
            Event::Init => {
                unconfirmed.extend(known.drain());
                Vec::new()
            }
            Event::InitApply(mut object) | Event::Apply(mut object) => {
                object.meta_mut().managed_fields = None;
                let key = Key::of(&object);
                unconfirmed.remove(&key);
                known.insert(key.clone());
                vec![Change::Put(key, Box::new(object))]
            }
            Event::Delete(object) => {
                known.take(&Key::of(&object)).map(Change::Gone).into_iter().collect()
            }
            Event::InitDone => {
                unconfirmed.drain().map(Change::Gone).chain([Change::Synced]).collect()
            }
        })
    })
}
