//! One replica leads: the one that holds a Lease.
//!
//! Clocks are not compared. A lease has run out once this replica has seen it unchanged for its term.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout_at};

const NAME: &str = "berth";
const TERM: Duration = Duration::from_secs(15);
/// A leader that cannot renew for this long stops, well before another may begin.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct Leadership {
    api: Api<Lease>,
    identity: String,
    renewed: Instant,
}

impl Leadership {
    /// Resolves once this replica leads. `identity` must be new to each process.
    pub async fn win(client: Client, namespace: &str, identity: String) -> Self {
        let api = Api::namespaced(client, namespace);
        let mut own = Self { api, identity, renewed: Instant::now() };
        let mut seen = (None, Instant::now());
        loop {
            let began = Instant::now();
            match timeout_at(began + GIVE_UP_AFTER, own.contend(&mut seen)).await {
                Ok(Ok(true)) => return Self { renewed: began, ..own },
                Ok(Err(error)) => tracing::warn!("the lease {NAME}: {error}"),
                Ok(Ok(false)) | Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }

    /// Renews the lease, and resolves when that is no longer sure to have worked.
    pub async fn hold(&mut self) {
        loop {
            sleep(RETRY).await;
            let began = Instant::now();
            match timeout_at(self.renewed + GIVE_UP_AFTER, self.pass_to(Some(&self.identity))).await
            {
                Ok(Ok(true)) => self.renewed = began,
                Ok(Err(error)) if self.renewed.elapsed() < GIVE_UP_AFTER => {
                    tracing::warn!("cannot renew the lease {NAME}: {error}");
                }
                _ => return,
            }
        }
    }

    /// Lets another replica begin at once.
    pub async fn resign(self) {
        timeout_at(Instant::now() + RETRY, self.pass_to(None)).await.ok();
    }

    async fn contend(&mut self, seen: &mut (Option<String>, Instant)) -> kube::Result<bool> {
        let Some(mut lease) = self.api.get_opt(NAME).await? else {
            let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(held_by(Some(&self.identity))) };
            return self.api.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        if seen.0 != lease.metadata.resource_version {
            *seen = (lease.metadata.resource_version.clone(), Instant::now());
        }
        if holder(&lease).is_some_and(|other| *other != self.identity) && seen.1.elapsed() < TERM {
            return Ok(false);
        }
        lease.spec = Some(held_by(Some(&self.identity)));
        self.api.replace(NAME, &PostParams::default(), &lease).await.map(|_| true)
    }

    /// False if the lease is not this replica's to pass.
    async fn pass_to(&self, next: Option<&String>) -> kube::Result<bool> {
        let mut lease = self.api.get(NAME).await?;
        if holder(&lease) != Some(&self.identity) {
            return Ok(false);
        }
        lease.spec = Some(held_by(next));
        self.api.replace(NAME, &PostParams::default(), &lease).await.map(|_| true)
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

fn held_by(holder: Option<&String>) -> LeaseSpec {
    LeaseSpec {
        holder_identity: holder.cloned(),
        lease_duration_seconds: Some(TERM.as_secs() as i32),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    }
}
