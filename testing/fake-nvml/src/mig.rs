//! The rules of MIG: what a card accepts, and what it refuses with which code.

use serde::{Deserialize, Serialize};

use crate::Code;
use crate::abi::{self, Placement};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mig {
    pub current: bool,
    pub pending: bool,
    pub switch: Switch,
    pub profiles: Vec<GiProfile>,
    pub instances: Vec<Gi>,
    /// Numbers instances for good, so that the handle of a destroyed one stays invalid.
    serials: u32,
}

/// How a card changes mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Switch {
    /// Hopper and later: at once, and a reboot turns MIG off.
    Live,
    /// Ampere: the mode is recorded, then a reset activates it.
    ByReset,
    /// Ampere in a virtual machine: the mode is recorded and stays pending.
    AtReboot,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GiProfile {
    pub name: String,
    pub enum_value: u32,
    pub id: u32,
    pub slices: u32,
    pub size: u32,
    pub starts: Vec<u32>,
    pub max_count: u32,
    pub memory_mib: u64,
    pub sms: u32,
    pub(crate) slice_sms: u32,
    /// The SMs of the second one-slice CI profile, if there is one.
    pub(crate) wide_slice_sms: Option<u32>,
    /// Whether a CI's placement is rounded up to a power of two.
    pub(crate) pads_compute: bool,
}

/// Its id is also its enum value, as on real cards.
pub(crate) struct CiProfile {
    pub id: u32,
    pub slices: u32,
    pub size: u32,
    pub starts: Vec<u32>,
    pub max_count: u32,
    pub sms: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gi {
    pub id: u32,
    pub profile: GiProfile,
    pub at: Placement,
    pub compute: Vec<Ci>,
    /// Never reused on this card, so it tells an instance that was kept from one made again.
    pub serial: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ci {
    pub id: u32,
    pub profile_id: u32,
    pub slices: u32,
    pub sms: u32,
    pub at: Placement,
    pub serial: u32,
}

impl GiProfile {
    pub(crate) fn ci_profiles(&self) -> Vec<CiProfile> {
        let (one, two) =
            (abi::COMPUTE_INSTANCE_PROFILE_1_SLICE, abi::COMPUTE_INSTANCE_PROFILE_2_SLICE);
        let (three, four) =
            (abi::COMPUTE_INSTANCE_PROFILE_3_SLICE, abi::COMPUTE_INSTANCE_PROFILE_4_SLICE);
        let table: &[(u32, u32, &[u32])] = match self.slices {
            1 => &[(one, 1, &[0])],
            2 => &[(one, 1, &[0, 1]), (two, 2, &[0])],
            3 => &[(one, 1, &[0, 1, 2]), (two, 2, &[0]), (three, 3, &[0])],
            4 => &[(one, 1, &[0, 1, 2, 3]), (two, 2, &[0, 2]), (four, 4, &[0])],
            _ => &[
                (one, 1, &[0, 1, 2, 3, 4, 5, 6]),
                (two, 2, &[0, 2, 4]),
                (three, 3, &[0, 4]),
                (four, 4, &[0]),
                (abi::COMPUTE_INSTANCE_PROFILE_7_SLICE, 7, &[0]),
            ],
        };
        let plain = table.iter().map(|&(id, slices, starts)| CiProfile {
            id,
            slices,
            size: if self.pads_compute { slices.next_power_of_two() } else { slices },
            starts: starts.to_vec(),
            max_count: starts.len() as u32,
            sms: if slices > 1 && slices == self.slices {
                self.sms
            } else {
                slices * self.slice_sms
            },
        });
        let wide = self.wide_slice_sms.map(|sms| CiProfile {
            id: abi::COMPUTE_INSTANCE_PROFILE_1_SLICE_REV1,
            slices: 1,
            size: 1,
            starts: vec![0],
            max_count: 1,
            sms,
        });
        plain.chain(wide).collect()
    }

    pub(crate) fn ci_profile(&self, id: u32) -> Result<CiProfile, Code> {
        if id >= abi::COMPUTE_INSTANCE_PROFILE_COUNT {
            return Err(Code::InvalidArgument);
        }
        self.ci_profiles().into_iter().find(|profile| profile.id == id).ok_or(Code::NotSupported)
    }
}

impl Mig {
    pub(crate) fn new(switch: Switch, profiles: Vec<GiProfile>) -> Self {
        Self { current: false, pending: false, switch, profiles, instances: Vec::new(), serials: 0 }
    }

    /// The outer result is the call's, the inner one is the activation status.
    pub(crate) fn set_mode(
        &mut self,
        on: bool,
        has_clients: bool,
    ) -> Result<Result<(), Code>, Code> {
        let changes = on != self.current;
        if changes && (!self.instances.is_empty() || (has_clients && self.switch == Switch::Live)) {
            return Err(Code::InUse);
        }
        self.pending = on;
        if changes && self.switch == Switch::AtReboot {
            return Ok(Err(Code::ResetRequired));
        }
        if changes && has_clients {
            return Ok(Err(Code::InUse));
        }
        self.current = on;
        Ok(Ok(()))
    }

    pub(crate) fn require_on(&self) -> Result<&Self, Code> {
        if self.current { Ok(self) } else { Err(Code::NotSupported) }
    }

    pub(crate) fn profile(&self, id: u32) -> Result<&GiProfile, Code> {
        self.profiles.iter().find(|profile| profile.id == id).ok_or(Code::InvalidArgument)
    }

    pub(crate) fn profile_named(&self, name: &str) -> &GiProfile {
        let found = self.profiles.iter().find(|profile| profile.name == name);
        found.unwrap_or_else(|| panic!("the card has no profile {name}"))
    }

    /// Returns the new GI's serial number.
    pub(crate) fn create_gi(&mut self, profile_id: u32, at: Placement) -> Result<u32, Code> {
        let profile = self.require_on()?.profile(profile_id)?.clone();
        let others = self.instances.iter().map(|gi| (gi.at, gi.profile.id == profile_id));
        check_room(at, &profile.starts, profile.size, profile.max_count, others)?;
        // As on real cards, small instances get high ids.
        let lowest_id = (8 / profile.size).saturating_sub(1);
        let id = free_id(lowest_id, self.instances.iter().map(|gi| gi.id));
        self.serials += 1;
        self.instances.push(Gi { id, profile, at, compute: Vec::new(), serial: self.serials });
        Ok(self.serials)
    }

    /// Returns the new CI's serial number.
    pub(crate) fn create_ci(
        &mut self,
        gi: u32,
        profile_id: u32,
        at: Placement,
    ) -> Result<u32, Code> {
        let gi = self.instances.iter_mut().find(|found| found.serial == gi);
        let gi = gi.ok_or(Code::InvalidArgument)?;
        let CiProfile { slices, size, starts, max_count, sms, .. } =
            gi.profile.ci_profile(profile_id)?;
        let others = gi.compute.iter().map(|ci| (ci.at, ci.profile_id == profile_id));
        check_room(at, &starts, size, max_count, others)?;
        if sms + gi.compute.iter().map(|ci| ci.sms).sum::<u32>() > gi.profile.sms {
            return Err(Code::InsufficientResources);
        }
        let id = free_id(0, gi.compute.iter().map(|ci| ci.id));
        self.serials += 1;
        gi.compute.push(Ci { id, profile_id, slices, sms, at, serial: self.serials });
        Ok(self.serials)
    }

    /// Removes the GI or the CI that has this serial number.
    pub(crate) fn destroy(&mut self, serial: u32, is_busy: bool) -> Result<(), Code> {
        if is_busy {
            return Err(Code::InUse);
        }
        self.instances.retain(|gi| gi.serial != serial);
        self.instances.iter_mut().for_each(|gi| gi.compute.retain(|ci| ci.serial != serial));
        Ok(())
    }
}

/// `others` holds each neighbour's placement, and whether it is of the same profile.
fn check_room(
    at: Placement,
    starts: &[u32],
    size: u32,
    max_count: u32,
    mut others: impl Iterator<Item = (Placement, bool)> + Clone,
) -> Result<(), Code> {
    if at.size != size || !starts.contains(&at.start) {
        return Err(Code::InvalidArgument);
    }
    let is_at_most = others.clone().filter(|&(_, is_alike)| is_alike).count() as u32 >= max_count;
    let overlaps = others
        .any(|(other, _)| other.start < at.start + at.size && at.start < other.start + other.size);
    if is_at_most || overlaps { Err(Code::InsufficientResources) } else { Ok(()) }
}

fn free_id(mut id: u32, taken: impl Iterator<Item = u32> + Clone) -> u32 {
    while taken.clone().any(|other| other == id) {
        id += 1;
    }
    id
}
