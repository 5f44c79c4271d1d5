//! GPU product names, and the short names by which people ask for them.

use std::fmt;
use std::sync::Arc;

use crate::units::Mib;

/// Words of a product name that do not tell two cards' abilities apart.
const DECORATION: [&str; 15] = [
    "nvidia",
    "tesla",
    "geforce",
    "sxm",
    "sxm2",
    "sxm3",
    "sxm4",
    "sxm5",
    "pcie",
    "hbm3",
    "hbm3e",
    "blackwell",
    "server",
    "edition",
    "generation",
];

/// A kind of card, such as `NVIDIA A100-SXM4-40GB`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuModel(Arc<Names>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Names {
    product: String,
    id: String,
    words: Vec<String>,
}

impl GpuModel {
    pub fn new(product: &str, memory: Mib) -> Self {
        let mut words: Vec<String> = words_of(product).map(str::to_lowercase).collect();
        let telling: Vec<&str> =
            words.iter().map(String::as_str).filter(|word| !DECORATION.contains(word)).collect();
        let id = if telling.is_empty() { "gpu".to_owned() } else { telling.join("-") };
        // Many product names leave the size out, but people say `h100-nvl-94gb` all the same.
        words.push(format!("{}gb", memory.0.saturating_add(512) / 1024));
        Self(Arc::new(Names { product: product.to_owned(), id, words }))
    }

    /// Those of its name, in lower case, and last its size.
    pub fn words(&self) -> &[String] {
        &self.0.words
    }

    /// The driver's name for the card.
    pub fn product(&self) -> &str {
        &self.0.product
    }

    /// A short name that [`Self::matches`] accepts, such as `a100-40gb`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Whether every word of `wanted` is in the name: `a100` takes the family, `a10` does not.
    pub fn matches(&self, wanted: &str) -> bool {
        if !wanted.is_ascii() {
            return self.has_words(&wanted.to_lowercase());
        }
        self.has_words(wanted)
    }

    fn has_words(&self, wanted: &str) -> bool {
        let mut words = words_of(wanted).peekable();
        words.peek().is_some()
            && words.all(|word| word.eq_ignore_ascii_case(self.id()) || self.has_word(word))
    }

    /// Neighbouring words may be run together, as in `rtx4090`.
    fn has_word(&self, wanted: &str) -> bool {
        let words = &self.0.words;
        (0..words.len()).any(|first| {
            let mut rest = wanted;
            words[first..]
                .iter()
                .map_while(|word| {
                    let (start, end) = rest.split_at_checked(word.len())?;
                    rest = end;
                    start.eq_ignore_ascii_case(word).then_some(rest)
                })
                .any(str::is_empty)
        })
    }
}

impl fmt::Display for GpuModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}

/// The gigabytes in a name such as `a100_80gb` or `1g.5gb`.
pub fn named_size(name: &str) -> Option<u64> {
    let size = |word: &str| word.to_lowercase().strip_suffix("gb")?.parse::<u16>().ok();
    words_of(name).filter_map(size).last().map(u64::from)
}

fn words_of(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_names_size_is_read_in_any_case() {
        let names = ["a100_80gb", "A100-80GB", "a100_40gb_1g.5gb", "t4", "x_99999999999gb"];
        assert_eq!(names.map(named_size), [Some(80), Some(80), Some(5), None, None]);
    }

    #[test]
    fn names_match_by_whole_words() {
        for (product, mib, id, yes, no) in [
            ("NVIDIA A100-SXM4-40GB", 40_960, "a100-40gb", "A100", "a10"),
            ("NVIDIA A100 80GB PCIe", 81_920, "a100-80gb", "a100_pcie", "a100-40gb"),
            ("NVIDIA H100 NVL", 95_830, "h100-nvl", "h100-nvl-94gb", "h100-80gb"),
            ("NVIDIA GB200", 189_471, "gb200", "gb200", "b200"),
            ("NVIDIA GeForce RTX 4090", 24_564, "rtx-4090", "rtx4090", "rtx40"),
            ("Tesla T4", 15_360, "t4", "tesla-t4", "-"),
        ] {
            let model = GpuModel::new(product, Mib(mib));
            assert_eq!(model.id(), id);
            assert!(model.matches(id) && model.matches(yes) && !model.matches(no), "{product}");
        }
    }
}
