//! Choosing cards for memory shares.

use crate::allocation::{Device, Grant};
use crate::room::GpuRoom;
use crate::units::Mib;

/// Fills cards that are already shared, tightest first, so that idle ones stay whole.
pub(super) fn choose(cards: &[(usize, &GpuRoom)], memory: Mib, count: usize) -> Vec<Device> {
    let mut roomy: Vec<_> = cards.iter().filter(|(_, room)| room.share >= memory).collect();
    roomy.sort_by_key(|(_, room)| (room.whole, room.mig_is_on, room.share));
    roomy.truncate(count);
    roomy.sort_by_key(|(gpu, _)| gpu);
    roomy.iter().map(|&&(gpu, _)| Device { gpu, memory, grant: Grant::Share }).collect()
}
