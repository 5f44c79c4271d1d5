//! Which jobs must leave a node before a request fits there.

use crate::allocation::Device;
use crate::ids::JobId;
use crate::ledger::NodeBook;
use crate::place::Ask;
use crate::request::DeviceKind;

/// Removes from `node` a cheap set of `candidates`, each given with its cost, after which it `fits`.
/// None of the set could be spared. If even all of them are too few, `node` is left unchanged.
pub(super) fn vacate(
    node: &mut NodeBook,
    ask: Ask<'_>,
    candidates: &[(JobId, f64)],
    fits: impl Fn(&NodeBook) -> bool,
) -> Option<Vec<JobId>> {
    // Jobs in the costliest places are put back first, which leaves the cheapest place clear.
    let mut order: Vec<(f64, f64, JobId)> = candidates
        .iter()
        .map(|&(job, cost)| (cost_of_place(node, ask, job, candidates), cost, job))
        .collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)).then(b.2.cmp(&a.2)));

    let before = node.clone();
    let removed: Vec<_> =
        order.iter().filter_map(|&(.., job)| Some((job, node.release(job)?))).collect();
    if !fits(node) {
        *node = before;
        return None;
    }
    let mut leaving = Vec::new();
    for (job, tenant) in removed {
        if node.admit(job, tenant).is_err() || !fits(node) {
            node.release(job);
            leaving.push(job);
        }
    }
    Some(leaving)
}

/// The cost of clearing the cheapest place that `job` stands in: a card, or a slot of the profile.
fn cost_of_place(node: &NodeBook, ask: Ask<'_>, job: JobId, candidates: &[(JobId, f64)]) -> f64 {
    let cost = |job: JobId| {
        candidates.iter().find(|(id, _)| *id == job).map_or(f64::INFINITY, |&(_, cost)| cost)
    };
    let units = |device: &Device| device.mig_place().map_or(u32::MAX, |place| place.gi.mask());
    let mut cheapest = f64::INFINITY;
    for device in node.tenants().get(&job).into_iter().flat_map(|tenant| &tenant.part.devices) {
        let book = &node.gpus()[device.gpu];
        let places: Vec<u32> = match (&ask.shape.kind, &book.status().geometry) {
            _ if ask.shape.devices == 0 => return cost(job),
            (DeviceKind::Mig(request), Some(geometry)) => request
                .gi
                .resolve(geometry)
                .into_iter()
                .flat_map(|gi| &gi.slots)
                .map(|slot| slot.mask())
                .collect(),
            (DeviceKind::Share(_), _) if device.mig_place().is_none() => return cost(job),
            _ => vec![u32::MAX],
        };
        for place in places.into_iter().filter(|place| place & units(device) != 0) {
            let in_the_way = book.holdings().iter().filter(|held| place & units(&held.device) != 0);
            cheapest = cheapest.min(in_the_way.map(|held| cost(held.job)).sum());
        }
    }
    cheapest
}
