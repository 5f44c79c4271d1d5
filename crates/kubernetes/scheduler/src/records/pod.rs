//! A Pod, of any scheduler.

use std::sync::Arc;
use std::time::Duration;

use berth_core::units::Mib;
use berth_core::units::{LONGEST_DURATION, Time};
use berth_kube_constraints::Rules;
use berth_kube_objects::admitted::{self, Admitted};
use berth_kube_objects::names;
use berth_kube_objects::watch::Key;
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus};

use super::{GangId, Placement, Terms, controller, reference, time};
use crate::order::{Reference, Wait};

#[derive(Debug)]
pub(crate) struct PodRecord {
    pub reference: Reference,
    pub is_ours: bool,
    /// The UID of what made it.
    pub controller: Option<String>,
    pub phase: Phase,
    pub node: Option<String>,
    pub created: Time,
    pub started: Option<Time>,
    pub rules: Arc<Rules>,
    pub terms: Terms,
    /// Kept only while it may need a new node.
    pub placement: Option<Placement>,
    pub priority: i32,
    pub may_preempt: bool,
    pub time_limit: Option<Duration>,
    /// Whether its containers are started again whenever they end.
    pub is_service: bool,
    pub gpus: Result<Option<Admitted>, String>,
    /// Known once Kubernetes has made it from its template.
    pub claim: Option<Key>,
    /// What it now says of its wait.
    pub told: Option<Wait>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Gated,
    Live,
    /// Being deleted. If it is bound, it holds what it has until it is gone.
    Leaving,
    Succeeded,
    Failed,
}

impl PodRecord {
    pub fn new(mut pod: Pod) -> Self {
        let (rules, terms) = (Arc::new(Rules::of(&pod)), Terms::of(&pod));
        let (spec, status) = (pod.spec.take(), pod.status.take());
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let reference = reference(&pod);
        let told = told(&status);
        let is_ours = spec.scheduler_name.as_deref() == Some(names::SCHEDULER);
        let time_limit =
            spec.active_deadline_seconds.map(i64::unsigned_abs).map(Duration::from_secs);
        Self {
            is_ours,
            controller: controller(&pod.metadata),
            phase: match status.phase.as_deref() {
                Some("Succeeded") => Phase::Succeeded,
                Some("Failed") => Phase::Failed,
                _ if pod.metadata.deletion_timestamp.is_some() => Phase::Leaving,
                _ if spec.scheduling_gates.iter().flatten().next().is_some() => Phase::Gated,
                _ => Phase::Live,
            },
            created: pod.metadata.creation_timestamp.as_ref().map(time).unwrap_or_default(),
            started: status.start_time.as_ref().map(time),
            rules,
            terms,
            placement: told.as_ref().map(|_| Placement::of(&spec)),
            priority: spec.priority.unwrap_or(0),
            may_preempt: spec.preemption_policy.as_deref() != Some("Never"),
            time_limit: time_limit.map(|limit| limit.min(LONGEST_DURATION)),
            is_service: matches!(spec.restart_policy.as_deref(), None | Some("Always")),
            gpus: if is_ours { gpus(&spec) } else { Ok(None) },
            claim: claim_name(&spec, &status).map(|name| Key::new(&reference.key.namespace, name)),
            told,
            node: spec.node_name.filter(|node| !node.is_empty()),
            reference,
        }
    }

    pub fn admitted(&self) -> Option<&Admitted> {
        self.gpus.as_ref().ok()?.as_ref()
    }

    pub fn gang(&self) -> Option<&GangId> {
        self.terms.gang.as_ref().filter(|_| self.is_ours)
    }

    /// Whether it may share no node with the rest of its gang.
    pub fn wants_own_node(&self) -> bool {
        self.gang().is_some() && (self.terms.one_per_node || self.terms.spread.segment.is_some())
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }
}

fn gpus(spec: &PodSpec) -> Result<Option<Admitted>, String> {
    let entry = admitted::entry(spec);
    let is_other = |name: &&String| entry.is_none_or(|(own, _)| own.name != **name);
    if let Some(other) = spec.resource_claims.iter().flatten().map(|it| &it.name).find(is_other) {
        return Err(format!(
            "Berth cannot allocate the resource claim {other:?}; ask for GPUs in resources.limits"
        ));
    }
    let unit = entry.map_or(Mib(1), |(_, unit)| unit);
    match (Admitted::of(spec, unit).map_err(|error| error.to_string())?, entry) {
        (Some(_), None) => Err("Berth's webhook did not admit it; create the pod again".to_owned()),
        (None, Some(_)) => Err("it has a claim for GPUs, and no GPU in its resources".to_owned()),
        (admitted, _) => Ok(admitted),
    }
}

fn claim_name<'a>(spec: &PodSpec, status: &'a PodStatus) -> Option<&'a str> {
    let (entry, _) = admitted::entry(spec)?;
    let mut made = status.resource_claim_statuses.iter().flatten();
    made.find(|made| made.name == entry.name)?.resource_claim_name.as_deref()
}

fn told(status: &PodStatus) -> Option<Wait> {
    let condition = |kind: &str| status.conditions.iter().flatten().find(|it| it.type_ == kind);
    let own = condition(names::WAITING)?;
    let standard = condition("PodScheduled").and_then(|condition| condition.reason.as_deref());
    Some(Wait {
        code: own.reason.clone().unwrap_or_default(),
        message: own.message.clone().unwrap_or_default(),
        needs_nodes: standard == Some("Unschedulable"),
    })
}
