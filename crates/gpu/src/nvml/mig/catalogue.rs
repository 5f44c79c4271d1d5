//! What a card has said about its MIG profiles.
//!
//! NVML describes GIs only while MIG is on, and CIs only inside a GI that exists. The answers do
//! not change, so each is asked for once and kept.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};

use berth_core::mig::{CiProfile, GiProfile, MigGeometry, Slot};
use berth_core::units::Mib;

use crate::DriverError;
use crate::nvml::raw::{Device, Failure, Gi, Optional, small, text};

/// Well beyond the last of either profile enum, so that a newer driver's profiles are found too.
const ENUM_VALUES: u32 = 64;

#[derive(Default)]
pub struct Catalogue {
    /// With stand-in CI profiles. Empty until the card has been seen with MIG on.
    gi_profiles: Vec<GiProfile>,
    /// By GI profile id.
    ci_kinds: BTreeMap<u32, Vec<CiKind>>,
}

/// One of NVML's CI profiles. Unlike [`CiProfile`], several may have the same number of slices.
pub struct CiKind {
    pub id: u32,
    pub slices: u8,
    /// Empty if the driver is too old to place CIs.
    pub slots: Vec<Slot>,
    multiprocessors: u32,
}

impl Catalogue {
    pub fn geometry(&mut self, device: Device<'_>) -> Result<Option<MigGeometry>, DriverError> {
        if super::mode(device)?.is_on() {
            for profile_id in self.profile_ids(device)? {
                if !self.ci_kinds.contains_key(&profile_id)
                    && let Some(gi) = device.gis(profile_id)?.first()
                {
                    self.ci_kinds(gi, profile_id)?;
                }
            }
        }
        let mut profiles = self.gi_profiles.clone();
        for profile in &mut profiles {
            if let Some(kinds) = self.ci_kinds.get(&profile.id) {
                profile.compute = ci_profiles(kinds);
            }
        }
        Ok((!profiles.is_empty()).then_some(MigGeometry { profiles }))
    }

    /// MIG must be on.
    pub fn profile_ids(&mut self, device: Device<'_>) -> Result<Vec<u32>, DriverError> {
        if self.gi_profiles.is_empty() {
            self.gi_profiles = read_gi_profiles(device)?;
        }
        Ok(self.gi_profiles.iter().map(|profile| profile.id).collect())
    }

    pub fn ci_kinds(&mut self, gi: &Gi<'_>, profile_id: u32) -> Result<&[CiKind], DriverError> {
        Ok(match self.ci_kinds.entry(profile_id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(read_ci_kinds(gi)?),
        })
    }
}

/// A CI that fills its GI takes the most SMs. Any other takes the fewest, to leave room beside it.
pub fn choose(kinds: &[CiKind], slices: u8) -> Option<&CiKind> {
    let candidates = kinds.iter().filter(|kind| kind.slices == slices);
    if kinds.iter().all(|kind| kind.slices <= slices) {
        // Reversed, so that a tie goes to the oldest profile here as well.
        candidates.rev().max_by_key(|kind| kind.multiprocessors)
    } else {
        candidates.min_by_key(|kind| kind.multiprocessors)
    }
}

fn ci_profiles(kinds: &[CiKind]) -> Vec<CiProfile> {
    let sizes: BTreeSet<u8> = kinds.iter().map(|kind| kind.slices).collect();
    let chosen = sizes.into_iter().filter_map(|slices| choose(kinds, slices));
    chosen.map(|kind| CiProfile { slices: kind.slices, slots: kind.slots.clone() }).collect()
}

fn read_gi_profiles(device: Device<'_>) -> Result<Vec<GiProfile>, DriverError> {
    let mut profiles = Vec::new();
    for info in offered(|enum_value| device.gi_profile(enum_value))? {
        let name = text(&info.name);
        let slices = small(info.sliceCount);
        profiles.push(GiProfile {
            id: info.id,
            name: name.strip_prefix("MIG ").unwrap_or(&name).to_owned(),
            slices,
            memory: Mib(info.memorySizeMB),
            max_count: small(info.instanceCount),
            slots: device.gi_slots(info.id)?,
            compute: CiProfile::aligned(slices),
        });
    }
    profiles.sort_by_key(|profile| (profile.slices, profile.memory));
    Ok(profiles)
}

fn read_ci_kinds(gi: &Gi<'_>) -> Result<Vec<CiKind>, DriverError> {
    let mut kinds = Vec::new();
    for info in offered(|enum_value| gi.ci_profile(enum_value))? {
        kinds.push(CiKind {
            id: info.id,
            slices: small(info.sliceCount),
            slots: gi.ci_slots(info.id).optional()?.unwrap_or_default(),
            multiprocessors: info.multiprocessorCount,
        });
    }
    Ok(kinds)
}

/// Asks for every enum value. Finding none is an error, or a full card would be listed as empty.
fn offered<T>(ask: impl Fn(u32) -> Result<T, Failure>) -> Result<Vec<T>, DriverError> {
    let answers = (0..ENUM_VALUES).filter_map(|enum_value| match ask(enum_value) {
        Err(failure) if failure.is_unsupported() || failure.is_invalid_argument() => None,
        answer => Some(answer),
    });
    let profiles: Vec<T> = answers.collect::<Result<_, _>>()?;
    if profiles.is_empty() { Err(DriverError::NotSupported) } else { Ok(profiles) }
}
