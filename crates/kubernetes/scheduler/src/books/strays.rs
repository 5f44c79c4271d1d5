//! Granted claims that no seated pod accounts for. Their devices stay booked until they are cleared.

use berth_core::planner::Job;
use berth_core::request::{Request, Shape};
use berth_kube_objects::watch::Key;

use super::Books;
use super::standing::{Seat, Standing};
use crate::order::Order;

impl Books {
    pub(super) fn withdraw_stray(&mut self, claim: &Key) {
        let Some((id, node)) = self.strays.remove(claim) else { return };
        self.needs_rebuild |= self.overfull.contains(&node);
        self.planner.remove(id, self.now);
        self.needs_plan = true;
    }

    /// Kubernetes clears the claim of a pod that has ended. One whose pod was never bound is Berth's to.
    pub(super) fn enter_if_stray(&mut self, key: &Key) {
        let Some(claim) = self.claims.get(key) else { return };
        let Some(grant) = &claim.grant else { return };
        let claimant = self.claimants.get(key).map(|id| &self.pods[id]);
        let claimant =
            claimant.filter(|entry| claim.owner.as_ref() == Some(&entry.pod.reference.uid));
        match claimant.map(|entry| (&entry.standing, entry)) {
            Some((Standing::Seated { seat, .. }, _)) if seat.grant.is_some() => return,
            Some((Standing::Blocked(_), entry))
                if entry.pod.node.is_none() && self.releasing.insert(key.clone()) =>
            {
                self.orders.push(Order::Release(claim.reference.clone()));
            }
            _ => {}
        }
        let seat = Seat { node: grant.node.clone(), grant: Some(grant.clone()) };
        let (id, user) = (self.new_id(), self.users.of(&key.namespace));
        if self.book(Job::new(id, user, Request::new(Shape::default()), self.now), &seat, self.now)
        {
            self.planner.note_leaving(id, self.now);
            self.strays.insert(key.clone(), (id, seat.node));
        }
    }
}
