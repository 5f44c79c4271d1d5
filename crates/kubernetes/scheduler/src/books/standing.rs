//! Where each pod stands, and entering it so in the planner.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use berth_core::allocation::Part;
use berth_core::ids::JobId;
use berth_core::planner::Job;
use berth_core::units::{Mib, MilliCpus, Time};
use berth_kube_constraints::{Eligible, Rules};
use berth_kube_objects::demand::{Demand, Kind};
use berth_kube_objects::grant::Grant;

use super::{Books, Entry};
use crate::order::Wait;
use crate::records::{Phase, PodRecord, Terms};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Standing {
    /// It holds nothing, and is not Berth's to place now.
    Aside,
    /// The planner could do nothing for it.
    Blocked(Wait),
    /// Its place depends on where the first of its class goes.
    Behind,
    Queued(Job),
    /// Its gang waits in the planner for it.
    InGang(Job),
    Seated {
        seat: Seat,
        job: Job,
        rules: Arc<Rules>,
        is_leaving: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Seat {
    pub node: String,
    pub grant: Option<Grant>,
}

/// Waiting pods that may use the same nodes and ask for the same.
pub(super) struct Class {
    rules: Arc<Rules>,
    pub eligible: Arc<Eligible>,
    pub members: BTreeSet<JobId>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClassId {
    rules: u64,
    priority: i32,
    host: (MilliCpus, Mib),
    gpus: Option<Demand>,
    /// Whether only the first is planned at a time.
    is_serial: bool,
    /// What else could hold that one back, and must not hold back pods that differ in it.
    terms: Option<(Terms, Option<Duration>)>,
}

impl Books {
    /// All that has changed is withdrawn before anything is entered, as one may take another's place.
    pub(super) fn catch_up(&mut self) {
        self.refresh_classes();
        while self.needs_rebuild || !self.stale.is_empty() || !self.stale_claims.is_empty() {
            if self.needs_rebuild {
                self.rebuild();
            }
            let mut changed = Vec::new();
            for id in std::mem::take(&mut self.stale) {
                let Some(entry) = self.pods.get(&id) else { continue };
                self.stale_claims.extend(entry.pod.claim.clone());
                let standing = self.standing(id);
                if standing != self.pods[&id].standing {
                    self.withdraw(id);
                    changed.push((id, standing));
                }
            }
            let claims = std::mem::take(&mut self.stale_claims);
            claims.iter().for_each(|claim| self.withdraw_stray(claim));
            changed.into_iter().for_each(|(id, standing)| self.enter(id, standing));
            claims.iter().for_each(|claim| self.enter_if_stray(claim));
            self.refresh_classes();
        }
    }

    fn standing(&mut self, id: JobId) -> Standing {
        let (entry, seen) = (&self.pods[&id], self.seen_seat(&self.pods[&id]));
        let is_as_promised =
            |promise: &Seat| seen.as_ref().is_none_or(|it| it.node == promise.node);
        let is_unconfirmed =
            |promise: &Seat| seen.as_ref() != Some(promise) && is_as_promised(promise);
        let promise =
            entry.promise.clone().filter(|it| is_unconfirmed(it) && !entry.pod.has_ended());
        self.entry(id).promise.clone_from(&promise);
        self.entry(id).granted = seen.as_ref().and_then(|seat| seat.grant.clone());

        let (entry, pod) = (&self.pods[&id], &self.pods[&id].pod);
        let (standing, class) = match promise.or(seen) {
            _ if pod.has_ended() => (Standing::Aside, None),
            Some(seat) => {
                let is_leaving = entry.is_evicted || pod.phase == Phase::Leaving;
                let rules = pod.rules.clone();
                let job = self.seated_job(id, seat.grant.as_ref());
                (Standing::Seated { seat, job, rules, is_leaving }, None)
            }
            None if !pod.is_ours || pod.phase != Phase::Live => (Standing::Aside, None),
            None => match self.obstacle(entry) {
                Some(wait) => (Standing::Blocked(wait), None),
                None => {
                    self.set_class(id, Some(ClassId::of(pod)));
                    return self.place_in_line(id);
                }
            },
        };
        self.set_class(id, class);
        standing
    }

    /// A pod that is bound, with a claim that nobody has answered, is still to be given its devices.
    fn seen_seat(&self, Entry { pod, granted, .. }: &Entry) -> Option<Seat> {
        let node = pod.node.clone()?;
        let claim = pod.claim.as_ref().and_then(|key| self.claims.get(key));
        let is_unanswered = pod.phase == Phase::Live
            && pod.admitted().is_some()
            && claim.is_some_and(|claim| claim.question.is_some());
        let grant = claim.and_then(|claim| claim.grant.clone()).filter(|grant| grant.node == node);
        let grant = grant.or_else(|| granted.clone());
        (grant.is_some() || !is_unanswered).then_some(Seat { node, grant })
    }

    fn place_in_line(&mut self, id: JobId) -> Standing {
        let Some(class_id) = &self.pods[&id].class else { return Standing::Aside };
        let class = &self.classes[class_id];
        if class_id.is_serial && class.members.first() != Some(&id) {
            return Standing::Behind;
        }
        let job = self.waiting_job(id, &class.eligible.clone());
        let pod = &self.pods[&id].pod;
        match job {
            Err(wait) => Standing::Blocked(wait),
            Ok(job) if pod.gang().is_some() && pod.node.is_none() => Standing::InGang(job),
            Ok(job) => Standing::Queued(job),
        }
    }

    pub(super) fn withdraw(&mut self, id: JobId) {
        let standing = std::mem::replace(&mut self.entry(id).standing, Standing::Aside);
        if let Standing::Seated { seat, .. } = standing {
            self.cluster.vacate(&self.pods[&id].pod.reference.key);
            self.needs_rebuild |= self.overfull.contains(&seat.node);
        }
        self.needs_plan |= self.planner.remove(id, self.now).is_some();
        self.touch_gang(id);
    }

    fn enter(&mut self, id: JobId, standing: Standing) {
        let pod = &self.pods[&id].pod;
        match &standing {
            Standing::Queued(job) => self.planner.enqueue(job.clone()),
            Standing::Seated { seat, job, rules, is_leaving } => {
                self.cluster.occupy(&pod.reference.key, &seat.node, rules);
                if self.book(job.clone(), seat, pod.started.unwrap_or(self.now)) && *is_leaving {
                    self.planner.note_leaving(id, self.now);
                }
            }
            _ => {}
        }
        self.needs_plan = true;
        self.entry(id).standing = standing;
    }

    /// Books as much as there is. What is left out is booked when anything leaves the node.
    pub(super) fn book(&mut self, job: Job, seat: &Seat, started: Time) -> bool {
        let Some(&node) = self.node_ids.get(&seat.node) else { return false };
        let (book, shape) = (self.planner.ledger().node(node), &job.request.shape);
        let (cpus, memory) =
            (shape.cpus.min(book.unbooked().0), shape.memory.min(book.unbooked().1));
        let devices =
            seat.grant.iter().flat_map(|it| it.devices_among(&book.spec().gpus)).flatten();
        let part = Part { node, cpus, cores: Vec::new(), memory, devices: devices.collect() };
        let mut is_whole = (cpus, memory) == (shape.cpus, shape.memory);
        let started = started.min(self.now);
        if let Err(conflict) = self.planner.adopt(job.clone(), vec![part.clone()], started) {
            tracing::warn!("two claims are granted the same place on {}: {conflict}", seat.node);
            self.planner.adopt(job, vec![Part { devices: Vec::new(), ..part }], started).ok();
            is_whole = false;
        }
        if !is_whole {
            self.overfull.insert(seat.node.clone());
        }
        true
    }

    pub(super) fn set_class(&mut self, id: JobId, class_id: Option<ClassId>) {
        let old = std::mem::replace(&mut self.entry(id).class, class_id.clone());
        if old == class_id {
            return;
        }
        if let Some((old, class)) =
            old.as_ref().and_then(|it| Some((it, self.classes.get_mut(it)?)))
        {
            class.members.remove(&id);
            match class.members.first() {
                Some(&next) if old.is_serial => drop(self.stale.insert(next)),
                Some(_) => {}
                None => drop(self.classes.remove(old)),
            }
        }
        if let Some(class_id) = class_id {
            let rules = &self.pods[&id].pod.rules;
            let class = self.classes.entry(class_id).or_insert_with(|| Class {
                rules: rules.clone(),
                eligible: self.cluster.eligible(rules),
                members: BTreeSet::new(),
            });
            class.members.insert(id);
        }
    }

    fn refresh_classes(&mut self) {
        for (id, class) in &mut self.classes {
            let eligible = self.cluster.eligible(&class.rules);
            if eligible != class.eligible {
                class.eligible = eligible;
                self.stale.extend(class.members.iter().take(if id.is_serial {
                    1
                } else {
                    usize::MAX
                }));
            }
        }
    }

    pub(super) fn eligible(&self, id: JobId) -> Option<&Arc<Eligible>> {
        Some(&self.classes[self.pods[&id].class.as_ref()?].eligible)
    }
}

impl ClassId {
    pub fn is_by_percent(&self) -> bool {
        matches!(self.gpus, Some(Demand { kind: Kind::Percent(_), .. }))
    }

    fn of(pod: &PodRecord) -> Self {
        let is_serial = pod.rules.heeds_other_pods() && pod.gang().is_none() && pod.node.is_none();
        Self {
            rules: pod.rules.fingerprint(),
            priority: pod.priority,
            host: (pod.rules.cpus, pod.rules.memory),
            gpus: pod.admitted().map(|admitted| admitted.total.clone()),
            is_serial,
            terms: is_serial.then(|| (pod.terms.clone(), pod.time_limit)),
        }
    }
}
