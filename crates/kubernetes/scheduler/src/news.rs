//! All that the scheduler hears, as one stream.

use std::sync::Arc;
use std::time::Duration;

use berth_kube_constraints::storage::{self, Storage};
use berth_kube_objects::names;
use berth_kube_objects::settings::Settings;
use berth_kube_objects::watch::{Change, changes};
use berth_server::config::Config;
use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceSlice};
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher;
use kube::{Api, Client};

use crate::order::Report;
use crate::records::{ClaimRecord, Dialect, PodRecord};

/// How often to look for a kind of PodGroup that is not installed.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// The numerous kinds are cut down as they arrive, so that a first listing takes little memory.
pub(crate) enum News {
    Settings(Arc<Config>),
    Namespace(Change<Namespace>),
    Node(Change<Node>),
    Slice(Change<ResourceSlice>),
    Storage(Storage),
    Claim(Change<ClaimRecord>),
    Pod(Change<PodRecord>),
    Group(Dialect, Change<DynamicObject>),
    Report(Report),
    Tick,
}

pub(crate) type Feed = SelectAll<BoxStream<'static, News>>;

/// Also gives the news so far, which tells of every object that a decision may depend on.
pub(crate) async fn feed(client: &Client, mut settings: Settings) -> (Feed, Vec<News>) {
    let all = watcher::Config::default;
    let own_slices = all().fields(&format!("spec.driver={}", names::DRIVER));
    let claims = changes(Api::<ResourceClaim>::all(client.clone()), all());
    let pods = changes(Api::<Pod>::all(client.clone()), all());
    let mut needed = vec![
        changes(Api::all(client.clone()), all()).map(News::Namespace).boxed(),
        changes(Api::all(client.clone()), all()).map(News::Node).boxed(),
        changes(Api::all(client.clone()), own_slices).map(News::Slice).boxed(),
        claims.map(|change| News::Claim(change.map(ClaimRecord::new))).boxed(),
        pods.map(|change| News::Pod(change.map(PodRecord::new))).boxed(),
    ];
    needed.extend(storage::watches(client).into_iter().map(|it| it.map(News::Storage).boxed()));

    let mut so_far = vec![News::Settings(settings.borrow_and_update().clone())];
    so_far.extend(join_all(needed.iter_mut().map(listing)).await.into_iter().flatten());
    for dialect in Dialect::ALL {
        let api = Api::all_with(client.clone(), &dialect.resource());
        let is_installed = is_served(&api).await;
        let mut groups = once_served(api).map(move |change| News::Group(dialect, change)).boxed();
        if is_installed {
            so_far.extend(listing(&mut groups).await);
        }
        needed.push(groups);
    }
    let later_settings = stream::unfold(settings, async |mut settings| {
        settings.changed().await.ok()?;
        let config = settings.borrow_and_update().clone();
        Some((News::Settings(config), settings))
    });
    (stream::select_all(needed.into_iter().chain([later_settings.boxed()])), so_far)
}

async fn listing(watch: &mut BoxStream<'static, News>) -> Vec<News> {
    watch.take_while(|news| std::future::ready(!news.ends_a_listing())).collect().await
}

async fn is_served(api: &Api<DynamicObject>) -> bool {
    api.list_metadata(&ListParams::default().limit(1)).await.is_ok()
}

fn once_served(api: Api<DynamicObject>) -> impl Stream<Item = Change<DynamicObject>> {
    let installed = async move {
        while !is_served(&api).await {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        changes(api, watcher::Config::default())
    };
    stream::once(installed).flatten()
}

impl News {
    fn ends_a_listing(&self) -> bool {
        match self {
            Self::Storage(change) => change.is_synced(),
            other => matches!(
                other,
                Self::Namespace(Change::Synced)
                    | Self::Node(Change::Synced)
                    | Self::Slice(Change::Synced)
                    | Self::Claim(Change::Synced)
                    | Self::Pod(Change::Synced)
                    | Self::Group(_, Change::Synced)
            ),
        }
    }
}
