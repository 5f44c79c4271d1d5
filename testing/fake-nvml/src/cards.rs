//! Ready-made cards. All start with MIG off.

use crate::{GiProfile, Gpu, Mig, Switch, abi};

/// A profile's enum value, id, slices, size, starts and greatest count.
type Shape = (u32, u32, u32, u32, &'static [u32], u32);

const SEVEN_SLICES: [Shape; 7] = [
    (abi::GPU_INSTANCE_PROFILE_1_SLICE, 19, 1, 1, &[0, 1, 2, 3, 4, 5, 6], 7),
    (abi::GPU_INSTANCE_PROFILE_1_SLICE_REV1, 20, 1, 1, &[0, 1, 2, 3, 4, 5, 6], 1),
    (abi::GPU_INSTANCE_PROFILE_1_SLICE_REV2, 15, 1, 2, &[0, 2, 4, 6], 4),
    (abi::GPU_INSTANCE_PROFILE_2_SLICE, 14, 2, 2, &[0, 2, 4], 3),
    (abi::GPU_INSTANCE_PROFILE_3_SLICE, 9, 3, 4, &[0, 4], 2),
    (abi::GPU_INSTANCE_PROFILE_4_SLICE, 5, 4, 4, &[0], 1),
    (abi::GPU_INSTANCE_PROFILE_7_SLICE, 0, 7, 8, &[0], 1),
];

const FOUR_SLICES: [Shape; 5] = [
    (abi::GPU_INSTANCE_PROFILE_1_SLICE, 14, 1, 1, &[0, 1, 2, 3], 4),
    (abi::GPU_INSTANCE_PROFILE_1_SLICE_REV1, 21, 1, 1, &[0, 1, 2, 3], 1),
    (abi::GPU_INSTANCE_PROFILE_2_SLICE, 5, 2, 2, &[0, 2], 2),
    (abi::GPU_INSTANCE_PROFILE_2_SLICE_REV1, 6, 2, 2, &[0, 2], 1),
    (abi::GPU_INSTANCE_PROFILE_4_SLICE, 0, 4, 4, &[0], 1),
];

impl Gpu {
    /// A card without MIG.
    pub fn plain(name: &str, total_mib: u64, reserved_mib: u64) -> Self {
        Self { name: name.to_owned(), total_mib, reserved_mib, ..Self::default() }
    }

    pub fn t4() -> Self {
        Self::plain("Tesla T4", 15_360, 448)
    }

    pub fn v100_32gb() -> Self {
        Self::plain("Tesla V100-SXM2-32GB", 32_768, 267)
    }

    pub fn a30() -> Self {
        let profiles = [
            ("1g.6gb", 5952, 14),
            ("1g.6gb+me", 5952, 14),
            ("2g.12gb", 11_968, 28),
            ("2g.12gb+me", 11_968, 28),
            ("4g.24gb", 24_000, 56),
        ];
        Self::plain("NVIDIA A30", 24_576, 412).with_mig(Switch::ByReset, FOUR_SLICES, profiles)
    }

    pub fn a100_40gb() -> Self {
        let profiles = [
            ("1g.5gb", 4864, 14),
            ("1g.5gb+me", 4864, 14),
            ("1g.10gb", 9856, 14),
            ("2g.10gb", 9856, 28),
            ("3g.20gb", 19_968, 42),
            ("4g.20gb", 19_968, 56),
            ("7g.40gb", 40_192, 98),
        ];
        let card = Self::plain("NVIDIA A100-SXM4-40GB", 40_960, 518);
        card.with_mig(Switch::ByReset, SEVEN_SLICES, profiles)
    }

    pub fn h100_80gb() -> Self {
        let profiles = [
            ("1g.10gb", 9984, 16),
            ("1g.10gb+me", 9984, 16),
            ("1g.20gb", 20_096, 26),
            ("2g.20gb", 20_096, 32),
            ("3g.40gb", 40_448, 60),
            ("4g.40gb", 40_448, 64),
            ("7g.80gb", 81_152, 132),
        ];
        let card = Self::plain("NVIDIA H100 80GB HBM3", 81_559, 480);
        card.with_mig(Switch::Live, SEVEN_SLICES, profiles)
    }

    pub fn gb200() -> Self {
        let profiles = [
            ("1g.23gb", 22_528, 18),
            ("1g.23gb+me", 22_528, 18),
            ("1g.47gb", 46_592, 32),
            ("2g.47gb", 46_592, 38),
            ("3g.93gb", 93_696, 72),
            ("4g.93gb", 93_696, 76),
            ("7g.186gb", 188_416, 152),
        ];
        Self::plain("NVIDIA GB200", 189_471, 742).with_mig(Switch::Live, SEVEN_SLICES, profiles)
    }

    /// `sizes` gives each shape its name, its memory in MiB and its SMs.
    fn with_mig<const N: usize>(
        mut self,
        switch: Switch,
        shapes: [Shape; N],
        sizes: [(&str, u64, u32); N],
    ) -> Self {
        let (_, _, slice_sms) = sizes[0];
        let is_hopper_or_later = switch == Switch::Live;
        let profiles = shapes.into_iter().zip(sizes).map(|(shape, (name, memory_mib, sms))| {
            let (enum_value, id, slices, size, starts, max_count) = shape;
            GiProfile {
                name: name.to_owned(),
                enum_value,
                id,
                slices,
                size,
                starts: starts.to_vec(),
                max_count,
                memory_mib,
                sms,
                slice_sms,
                // A GI with two units of memory may give one slice the SMs of the widest 1g.
                wide_slice_sms: (is_hopper_or_later && size == 2).then_some(sizes[2].2),
                pads_compute: is_hopper_or_later,
            }
        });
        self.mig = Some(Mig::new(switch, profiles.collect()));
        self
    }
}
