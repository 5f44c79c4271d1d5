//! Sizes, CPU counts and rates, and how people write them.

mod time;

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::str::FromStr;

pub use self::time::{LONGEST_DURATION, Span, Time, parse_duration};

/// Text that is not a size, a CPU count, a duration or a rate.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    #[error("write a size with its unit, such as 128MiB, 2G or 1.5GiB")]
    Size,
    #[error("a size must be between 1 MiB and {}", Mib::MAX)]
    SizeRange,
    #[error("write a number of CPUs between 0.001 and {}, such as 4 or 0.5", MilliCpus::MAX)]
    Cpus,
    #[error("write a duration such as 30s, 90m, 1h30m, 2d or 1:30:00")]
    Duration,
    #[error("a duration must be between 1 second and 10 years")]
    DurationRange,
    #[error("write a rate in bytes with its unit, such as 500MB/s, 2GB/s or 1.5GiB/s")]
    Bandwidth,
    #[error("a rate must be between {} and {}", Bandwidth::LEAST, Bandwidth::MAX)]
    BandwidthRange,
}

pub fn parse_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("write a whole number from 1")
}

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);

            #[must_use]
            pub fn saturating_sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl SubAssign for $name {
            fn sub_assign(&mut self, other: Self) {
                self.0 -= other.0;
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self::ZERO, Add::add)
            }
        }
    };
}

quantity! {
    /// Memory, of a host or a GPU.
    Mib
}

quantity! {
    /// Thousandths of a CPU.
    MilliCpus
}

quantity! {
    /// Thousandths of a GPU: what a slice or a share counts as in quotas and fair share.
    MilliGpus
}

impl MilliGpus {
    pub const ONE: Self = Self(1000);

    pub const fn whole(gpus: u64) -> Self {
        Self(gpus * 1000)
    }

    pub fn as_gpus(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl fmt::Display for MilliGpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_gpus().fmt(f)
    }
}

quantity! {
    /// Electrical power.
    Watts
}

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} W", self.0)
    }
}

quantity! {
    /// Bytes a second.
    Bandwidth
}

impl Bandwidth {
    pub const LEAST: Self = Self(1_000_000);
    /// Beyond any file system, and small enough that the largest job's sum cannot overflow.
    pub const MAX: Self = Self(100_000_000_000_000);

    pub fn from_bytes_per_s(bytes: f64) -> Result<Self, UnitError> {
        let is_in_range = (Self::LEAST.0 as f64..=Self::MAX.0 as f64).contains(&bytes);
        is_in_range.then_some(Self(bytes.round() as u64)).ok_or(UnitError::BandwidthRange)
    }
}

impl FromStr for Bandwidth {
    type Err = UnitError;

    /// `GB/s` is decimal, as storage is measured. `Gb/s` would be bits, and is refused.
    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (number, unit) = split_number(text.trim()).ok_or(UnitError::Bandwidth)?;
        let prefix = unit.trim_start().strip_suffix("B/s").ok_or(UnitError::Bandwidth)?;
        let (base, power) = match prefix.to_ascii_lowercase().as_str() {
            "" => (1.0, 0),
            "k" => (1000.0, 1),
            "m" => (1000.0, 2),
            "g" => (1000.0, 3),
            "t" => (1000.0, 4),
            "ki" => (1024.0, 1),
            "mi" => (1024.0, 2),
            "gi" => (1024.0, 3),
            "ti" => (1024.0, 4),
            _ => return Err(UnitError::Bandwidth),
        };
        Self::from_bytes_per_s(number * f64::powi(base, power))
    }
}

impl fmt::Display for Bandwidth {
    /// Rounded down, so that a figure offered as the most can be asked for.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (thousandths, unit) = match self.0 {
            bytes @ 1_000_000_000.. => (bytes / 1_000_000, "GB/s"),
            bytes => (bytes / 1000, "MB/s"),
        };
        write!(f, "{} {unit}", thousandths as f64 / 1000.0)
    }
}

impl Mib {
    /// Beyond any machine, and small enough that sums and byte counts cannot overflow.
    pub const MAX: Self = Self(1 << 30);

    pub const fn gib(count: u64) -> Self {
        Self(count * 1024)
    }

    pub const fn bytes(self) -> u64 {
        self.0 << 20
    }

    pub const fn from_bytes_floor(bytes: u64) -> Self {
        Self(bytes >> 20)
    }

    pub const fn from_bytes_ceil(bytes: u64) -> Self {
        Self(bytes.div_ceil(1 << 20))
    }
}

impl FromStr for Mib {
    type Err = UnitError;

    /// Every unit is binary, and a part of a MiB rounds up.
    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (number, unit) = split_number(text.trim()).ok_or(UnitError::Size)?;
        let unit = unit.trim_start().to_ascii_lowercase();
        let mib_per_unit = match unit.as_str() {
            "k" | "kb" | "ki" | "kib" => 1.0 / 1024.0,
            "m" | "mb" | "mi" | "mib" => 1.0,
            "g" | "gb" | "gi" | "gib" => 1024.0,
            "t" | "tb" | "ti" | "tib" => 1024.0 * 1024.0,
            _ if number == 0.0 => return Err(UnitError::SizeRange),
            _ => return Err(UnitError::Size),
        };
        let mib = number * mib_per_unit;
        if !(1.0..=Self::MAX.0 as f64).contains(&mib) {
            return Err(UnitError::SizeRange);
        }
        Ok(Self(mib.ceil() as u64))
    }
}

impl fmt::Display for Mib {
    /// Exact, so that two sizes that differ never print alike.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => write!(f, "0 MiB"),
            mib if mib.is_multiple_of(1 << 20) => write!(f, "{} TiB", mib >> 20),
            mib if mib >= 1024 && mib.is_multiple_of(512) => {
                write!(f, "{} GiB", mib as f64 / 1024.0)
            }
            mib => write!(f, "{mib} MiB"),
        }
    }
}

impl MilliCpus {
    pub const ONE: Self = Self(1000);
    pub const MAX: Self = Self::whole(1_000_000);

    pub const fn whole(cpus: u64) -> Self {
        Self(cpus * 1000)
    }

    pub fn from_cpus(cpus: f64) -> Result<Self, UnitError> {
        let milli = (cpus * 1000.0).round();
        (1.0..=Self::MAX.0 as f64)
            .contains(&milli)
            .then_some(Self(milli as u64))
            .ok_or(UnitError::Cpus)
    }

    pub fn as_cpus(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl FromStr for MilliCpus {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        match split_number(text.trim()) {
            Some((cpus, "")) => Self::from_cpus(cpus),
            Some((milli, "m")) => Self::from_cpus(milli / 1000.0),
            _ => Err(UnitError::Cpus),
        }
    }
}

impl fmt::Display for MilliCpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_cpus().fmt(f)
    }
}

pub(crate) fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, &text[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_in_every_spelling() {
        for (text, mib) in [
            ("128MiB", 128),
            ("128Mi", 128),
            ("2G", 2048),
            ("1.5 GiB", 1536),
            ("2gb", 2048),
            ("1025k", 2),
        ] {
            assert_eq!(text.parse(), Ok(Mib(mib)), "{text}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["", "128", "-1G", "1,5G", "1e3M", "G", "1.2.3G", "２G"] {
            assert_eq!(text.parse::<Mib>(), Err(UnitError::Size), "{text}");
        }
        for text in ["0", "0G", "512k", "99999999999999999999999T"] {
            assert_eq!(text.parse::<Mib>(), Err(UnitError::SizeRange), "{text}");
        }
    }

    #[test]
    fn a_printed_size_reads_back_exactly() {
        for mib in [1, 512, 1024, 1536, 14_912, 81_559, 1 << 21] {
            assert_eq!(Mib(mib).to_string().parse(), Ok(Mib(mib)));
        }
    }

    #[test]
    fn cpus_may_be_fractional() {
        assert_eq!("0.5".parse(), Ok(MilliCpus(500)));
        assert_eq!("250m".parse(), Ok(MilliCpus(250)));
        for text in ["0", "-1", "nan", "inf", "2x", "0.0001"] {
            assert_eq!(text.parse::<MilliCpus>(), Err(UnitError::Cpus), "{text}");
        }
    }
}
