//! A card's MIG profiles, as data. Nothing here knows any model.

/// A run of placement units: of the card for a GPU instance, of its GI for a compute instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub start: u8,
    pub size: u8,
}

impl Slot {
    /// One bit for each unit covered. No grid is near 32 units; any beyond are cut off.
    pub fn mask(self) -> u32 {
        let run = 1u32.checked_shl(self.size.into()).map_or(u32::MAX, |bit| bit - 1);
        run.checked_shl(self.start.into()).unwrap_or(0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.mask() & other.mask() != 0
    }
}

/// Every GPU instance profile of one card.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MigGeometry {
    pub profiles: Vec<GiProfile>,
}

/// A kind of GPU instance (GI): a part of the card with memory of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GiProfile {
    /// NVML's profile id, which is not its enum value.
    pub id: u32,
    /// Such as `3g.20gb` or `1g.5gb+me`, without `MIG `.
    pub name: String,
    pub slices: u8,
    pub memory: crate::units::Mib,
    pub max_count: u8,
    pub slots: Vec<Slot>,
    /// One for each number of slices, smallest first.
    pub compute: Vec<CiProfile>,
}

/// A kind of compute instance (CI): some of a GI's slices, sharing the GI's memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CiProfile {
    pub slices: u8,
    pub slots: Vec<Slot>,
}

impl MigGeometry {
    pub fn by_id(&self, id: u32) -> Option<&GiProfile> {
        self.profiles.iter().find(|profile| profile.id == id)
    }

    pub fn by_name(&self, name: &str) -> Option<&GiProfile> {
        self.profiles.iter().find(|profile| profile.name.eq_ignore_ascii_case(name))
    }

    /// The plain profile of this many slices that has the least memory.
    pub fn by_slices(&self, slices: u8) -> Option<&GiProfile> {
        self.plain().filter(|profile| profile.slices == slices).min_by_key(|profile| profile.memory)
    }

    pub fn plain(&self) -> impl Iterator<Item = &GiProfile> {
        self.profiles.iter().filter(|profile| profile.is_plain())
    }

    /// The width of the placement grid.
    pub fn units(&self) -> u8 {
        let slots = self.profiles.iter().flat_map(|profile| &profile.slots);
        slots.map(|slot| slot.start.saturating_add(slot.size)).max().unwrap_or(0)
    }

    /// The compute slices of the whole card.
    pub fn slices(&self) -> u8 {
        self.profiles.iter().map(|profile| profile.slices).max().unwrap_or(0)
    }
}

impl GiProfile {
    /// Whether it lacks a suffix such as `+me`, `-me` or `+gfx`.
    pub fn is_plain(&self) -> bool {
        !self.name.contains(['+', '-'])
    }

    /// Profiles that claim media engines compete for them, so a card holds one at a time.
    pub fn takes_media_engines(&self) -> bool {
        self.name.contains("+me")
    }

    pub fn compute_profile(&self, slices: u8) -> Option<&CiProfile> {
        self.compute.iter().find(|profile| profile.slices == slices)
    }

    pub fn slot_at(&self, start: u8) -> Option<Slot> {
        self.slots.iter().copied().find(|slot| slot.start == start)
    }
}

impl CiProfile {
    /// The CIs that a GI of `gi_slices` offers when each starts on a multiple of its size.
    ///
    /// NVML describes CIs only inside a GI that exists, so this stands in until one does.
    pub fn aligned(gi_slices: u8) -> Vec<Self> {
        let offered =
            |&slices: &u8| slices == gi_slices || (slices <= 4 && (gi_slices, slices) != (4, 3));
        (1..=gi_slices)
            .filter(offered)
            .map(|slices| {
                let starts =
                    (0..=gi_slices - slices).step_by(usize::from(slices).next_power_of_two());
                Self { slices, slots: starts.map(|start| Slot { start, size: slices }).collect() }
            })
            .collect()
    }
}
