//! Choosing a job's cores.

use crate::allocation::Device;
use crate::ledger::NodeBook;
use crate::units::MilliCpus;

/// Whole CPUs get idle cores and a fraction gets the fullest core that holds it, near the job's
/// GPUs and evenly between them. Where free time is scattered, it is gathered from any core.
pub(crate) fn choose(
    node: &NodeBook,
    devices: &[Device],
    cpus: MilliCpus,
) -> Vec<(u32, MilliCpus)> {
    let spec = node.spec();
    if cpus == MilliCpus::ZERO || spec.cores.is_empty() {
        return Vec::new();
    }
    let mut free = node.free_cores();
    free.retain(|_, left| *left > MilliCpus::ZERO);
    let mut gpus_in_turn = devices.iter().map(|device| &spec.gpus[device.gpu]).cycle();
    let mut chosen = Vec::new();
    let mut missing = cpus;
    while missing > MilliCpus::ZERO {
        let wanted = missing.min(MilliCpus::ONE);
        let near = gpus_in_turn.next().map_or(&[][..], |gpu| &gpu.near_cores);
        let best = free.iter().min_by_key(|&(core, &left)| {
            (wanted.saturating_sub(left), near.binary_search(core).is_err(), left)
        });
        let Some((&core, &left)) = best else { break };
        free.remove(&core);
        chosen.push((core, wanted.min(left)));
        missing -= wanted.min(left);
    }
    chosen.sort_unstable();
    chosen
}
