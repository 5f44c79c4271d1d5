//! Models as node features, and the Lua that turns requests by model into those.

use std::collections::{BTreeMap, BTreeSet};

use berth_core::model::GpuModel;
use berth_core::units::Mib;
use berth_slurm_link::names::{COMMENT_PREFIX, MIG_ONLY, SHARD, card_type};

use crate::Site;
use crate::description::Gpu;

/// Every model that native jobs can have, with the words by which they may ask for it.
pub struct Models(BTreeMap<GpuModel, Vec<String>>);

impl Models {
    pub fn of(site: &Site) -> Self {
        let gpus = site.nodes.iter().flat_map(|node| site.native_gpus(node));
        Self(gpus.map(|(_, gpu)| (gpu.model(), words_of(gpu))).collect())
    }

    /// Its family, its id, and its whole name where another model has that id too.
    fn names(&self, model: &GpuModel) -> BTreeSet<String> {
        let id = model.id();
        let family = id.split('-').next().unwrap_or(id);
        let is_ambiguous = self.0.keys().any(|other| other != model && other.id() == id);
        let whole = is_ambiguous.then(|| self.0[model].join("-"));
        [family.to_owned(), id.to_owned()].into_iter().chain(whole).collect()
    }

    /// Only what all the cards have in common, since Slurm may give a job any of them.
    pub fn features_of<'a>(&self, gpus: impl Iterator<Item = &'a Gpu>) -> BTreeSet<String> {
        gpus.map(|gpu| self.names(&gpu.model())).reduce(|all, one| &all & &one).unwrap_or_default()
    }

    pub fn lua(&self, site: &Site) -> String {
        let mut features: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
        let mut card_types = BTreeSet::new();
        for node in &site.nodes {
            let gpus = || site.native_gpus(node).map(|(_, gpu)| gpu);
            let places = gpus().filter_map(|gpu| self.0.keys().position(|it| *it == gpu.model()));
            let places: Vec<usize> = places.map(|place| place + 1).collect();
            for feature in self.features_of(gpus()) {
                features.entry(feature).or_default().extend(&places);
            }
            let cards = site.native_gpus(node);
            card_types.extend(cards.map(|(index, gpu)| card_type(gpu.model().id(), index)));
        }
        let mut features = Vec::from_iter(features);
        features.sort_by_key(|(name, _)| name.len());

        let models = self.0.values().map(|words| table(words.iter().map(|it| format!("{it:?}"))));
        let features = features.iter().map(|(name, models)| {
            format!(
                "{{ name = {name:?}, models = {} }}",
                table(models.iter().map(usize::to_string))
            )
        });
        include_str!("../files/berth.lua")
            .replace("@MODELS@", &rows(models))
            .replace("@FEATURES@", &rows(features))
            .replace("@CARD_TYPES@", &rows(card_types.iter().map(|it| format!("[{it:?}] = true"))))
            .replace("@SHARD@", SHARD)
            .replace("@MIG_ONLY@", MIG_ONLY)
            .replace("@COMMENT_PREFIX@", COMMENT_PREFIX)
    }
}

/// Its size comes only once.
fn words_of(gpu: &Gpu) -> Vec<String> {
    let mut words = GpuModel::new(&gpu.product, Mib(gpu.memory_mib)).words().to_vec();
    if words.split_last().is_some_and(|(size, name)| name.contains(size)) {
        words.pop();
    }
    words
}

fn table(items: impl Iterator<Item = String>) -> String {
    format!("{{ {} }}", items.collect::<Vec<_>>().join(", "))
}

fn rows(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("  {item},")).collect::<Vec<_>>().join("\n")
}
