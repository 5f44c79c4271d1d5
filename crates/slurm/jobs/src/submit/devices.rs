//! A request's devices in the gres types that an unmodified site happens to have.

use std::collections::BTreeSet;

use berth_core::inventory::GpuSpec;
use berth_core::mig::{GiChoice, MigRequest};
use berth_core::model::{GpuModel, named_size};
use berth_core::request::{DeviceKind, Shape};
use berth_core::units::Mib;
use berth_core::words::{all_of, count};
use berth_gpu::virtual_gpus::known_cards;

use super::stock::{Kind, Node};

/// One value for `--gres`, and the nodes on which it gives what was asked for.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub gres: String,
    pub nodes: BTreeSet<String>,
}

/// Slurm takes one type or none, so this is the way that leaves the job the most nodes.
/// `shard` is what the site says that a shard is worth.
pub(super) fn choose(shape: &Shape, nodes: &[&Node], shard: Option<Mib>) -> Option<Choice> {
    let wanted = shape.devices as u64;
    let choice = |gres: String, serves: &dyn Fn(&Node) -> bool| Choice {
        gres,
        nodes: nodes.iter().filter(|node| serves(node)).map(|node| node.name.clone()).collect(),
    };
    let mut choices = Vec::new();
    if let DeviceKind::Share(size) = shape.kind {
        let range = |node: &Node| shards_for(size, shape, node, shard);
        let counts: BTreeSet<_> =
            nodes.iter().filter_map(|node| Some(*range(node)?.start())).collect();
        choices.extend(counts.into_iter().map(|shards| {
            choice(format!("shard:{shards}"), &|node| {
                range(node).is_some_and(|it| it.contains(&shards))
            })
        }));
    } else {
        let suitable =
            nodes.iter().flat_map(|node| node.gpus.iter().filter(|kind| suits(shape, node, kind)));
        let mut kinds: Vec<_> =
            suitable.map(|kind| (named_size(&kind.name), kind.name.as_str())).collect();
        kinds.sort_unstable();
        kinds.dedup();
        if shape.kind == DeviceKind::Whole {
            choices.push(choice(format!("gpu:{wanted}"), &|node| {
                node.gpus.iter().all(|kind| suits(shape, node, kind))
                    && node.gpus.iter().map(|kind| kind.count).sum::<u64>() >= wanted
            }));
        } else if let Some(&(least, _)) = kinds.first() {
            kinds.retain(|&(size, _)| size == least);
        }
        choices.extend(kinds.into_iter().filter(|(_, name)| !name.is_empty()).map(|(_, name)| {
            choice(format!("gpu:{name}:{wanted}"), &|node| {
                let is_it = |kind: &Kind| kind.name == name && kind.count >= wanted;
                node.gpus.iter().any(|kind| is_it(kind) && suits(shape, node, kind))
            })
        }));
    }
    choices.into_iter().rev().max_by_key(|choice| choice.nodes.len())
}

/// What the site has instead, for a refusal.
pub(super) fn instead(shape: &Shape, nodes: &[&Node], shard: Option<Mib>) -> String {
    let kinds = || nodes.iter().flat_map(|node| node.gpus.iter().map(move |kind| (node, kind)));
    let is_mig = matches!(shape.kind, DeviceKind::Mig(_));
    let mut most = std::collections::BTreeMap::new();
    for (_, kind) in kinds().filter(|(_, kind)| profile(&kind.name).is_some() == is_mig) {
        let name = if kind.name.is_empty() { "untyped" } else { &kind.name };
        most.entry(name).and_modify(|it: &mut u64| *it = kind.count.max(*it)).or_insert(kind.count);
    }
    let types = all_of(most.iter().map(|(name, most)| format!("{name} (up to {most} on a node)")));
    let sharded = || nodes.iter().filter(|node| node.shards > 0);
    let largest =
        sharded().filter_map(|node| shard_size(node, shard)).map(|(size, each)| size * each).max();
    match (&shape.kind, largest) {
        (DeviceKind::Mig(_), _) if most.is_empty() => {
            "the site has no MIG devices, and only a managed cluster carves them".into()
        }
        (DeviceKind::Mig(_), _) => format!("the site's MIG devices are fixed: {types}"),
        _ if most.is_empty() => "they have no whole GPUs".into(),
        (DeviceKind::Share(_), _) if sharded().next().is_none() => {
            "the site has no shards; ask for --gpus 1".into()
        }
        (DeviceKind::Share(_), None) => "Slurm does not say how large their cards are; set shard = { gpu_mem = \"4G\" } under [scripts.gpus] in berth.toml".into(),
        (DeviceKind::Share(size), Some(largest)) if size.0 > largest => {
            format!("a card's shards are taken to hold {}; ask for --gpus 1", Mib(largest))
        }
        _ if shape.min_card_memory > Mib::ZERO => format!(
            "the site has {}, each taken for the smallest card of its name: {types}",
            count(most.len(), "type")
        ),
        _ => format!("the site has {types}"),
    }
}

/// From the fewest shards that are worth `size` to the most that one card has.
fn shards_for(
    size: Mib,
    shape: &Shape,
    node: &Node,
    shard: Option<Mib>,
) -> Option<std::ops::RangeInclusive<u64>> {
    let whole = Shape { kind: DeviceKind::Whole, ..shape.clone() };
    let (worth, each) = shard_size(node, shard)?;
    let range = size.0.div_ceil(worth)..=each;
    (!range.is_empty() && cards(node).all(|kind| suits(&whole, node, kind))).then_some(range)
}

/// A shard's MiB, and how many a card has. Slurm spreads them evenly.
fn shard_size(node: &Node, stated: Option<Mib>) -> Option<(u64, u64)> {
    let each = node.shards.checked_div(cards(node).map(|kind| kind.count).sum())?;
    let smallest = || cards(node).map(|kind| Some(card(node, kind)?.capacity().0)).min()?;
    let worth = stated.map(|mib| mib.0).or_else(|| smallest()?.checked_div(each))?;
    (worth > 0 && each > 0).then_some((worth, each))
}

fn cards(node: &Node) -> impl Iterator<Item = &Kind> {
    node.gpus.iter().filter(|kind| profile(&kind.name).is_none())
}

fn suits(shape: &Shape, node: &Node, kind: &Kind) -> bool {
    let is_right_kind = match (&shape.kind, profile(&kind.name)) {
        (DeviceKind::Mig(wanted), Some(has)) => is_instance(wanted, &has),
        (DeviceKind::Mig(_), None) | (_, Some(_)) => false,
        (_, None) => true,
    };
    let card = || card(node, kind);
    let is_model = |wanted: &String| {
        described(node, kind).matches(wanted)
            || !wanted.contains("gb") && card().is_some_and(|card| card.model.matches(wanted))
            || candidates(node, kind).next().is_some()
                && candidates(node, kind).all(|it| it.model.matches(wanted))
    };
    is_right_kind
        && (shape.models.is_empty() || shape.models.iter().any(is_model))
        && (shape.min_card_memory == Mib::ZERO
            || card().is_some_and(|card| shape.accepts_size(&card)))
}

fn is_instance(wanted: &MigRequest, has: &MigRequest) -> bool {
    let GiChoice::Profile(name) = &has.gi else { return false };
    let gi_slices = MigRequest { gi: has.gi.clone(), ci_slices: None }.slices();
    wanted.slices() == has.slices()
        && match &wanted.gi {
            GiChoice::Slices(slices) => *slices == gi_slices && name.ends_with("gb"),
            GiChoice::Profile(wanted) => wanted == name,
        }
}

/// Of a type such as `1g.5gb` or `nvidia_a100_1c.3g.20gb`.
fn profile(kind: &str) -> Option<MigRequest> {
    kind.split('_').find(|word| word.contains("g."))?.parse().ok()
}

/// The type without its MIG profile. Features describe the cards of a node that has one kind.
fn description(node: &Node, kind: &Kind) -> String {
    let own = kind.name.split('_').filter(|word| !word.contains("g."));
    let features = node.features.iter().map(String::as_str).filter(|_| cards(node).count() <= 1);
    own.chain(features).collect::<Vec<_>>().join(" ")
}

fn described(node: &Node, kind: &Kind) -> GpuModel {
    GpuModel::new(&description(node, kind), Mib::ZERO)
}

/// The cards that Berth knows and that go by this name.
fn candidates(node: &Node, kind: &Kind) -> impl Iterator<Item = GpuSpec> {
    let (model, size) = (described(node, kind), named_size(&description(node, kind)));
    known_cards()
        .filter(move |(id, card)| {
            let family = id
                .split('-')
                .take_while(|word| !word.ends_with("gb"))
                .collect::<Vec<_>>()
                .join("-");
            model.matches(&family)
                && size.is_none_or(|size| {
                    card.model.matches(&format!("{size}gb")) || id.ends_with(&format!("-{size}gb"))
                })
        })
        .map(|(_, card)| card)
}

/// The smallest that it may be, so that no card is promised more than it has.
fn card(node: &Node, kind: &Kind) -> Option<GpuSpec> {
    let by_name = || {
        let total_memory = Mib(named_size(&description(node, kind))?.checked_mul(1024)?);
        // Cards report up to 7% less than the size on the box.
        let reserved_memory = Mib(total_memory.0 / 14);
        let (model, uuid) = (described(node, kind), String::new());
        Some(GpuSpec {
            uuid,
            model,
            total_memory,
            reserved_memory,
            numa_node: None,
            near_cores: Vec::new(),
            power: None,
        })
    };
    candidates(node, kind).min_by_key(|card| card.total_memory).or_else(by_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_become_the_sites_own_types() {
        let node = |name: &str, kinds: &[&str], shards, features: &[&str]| Node {
            name: name.into(),
            gpus: kinds.iter().map(|&name| Kind { name: name.into(), count: 2 }).collect(),
            features: features.iter().map(|&it| it.into()).collect(),
            shards,
            ..Node::default()
        };
        let nodes = [
            node("a", &["a100"], 16, &[]),
            node("b", &["nvidia_a100-sxm4-80gb"], 16, &[]),
            node("c", &["a100", "a100_1g.10gb", "a100_1g.5gb", "2c.3g.20gb"], 0, &[]),
            node("d", &[""], 0, &["ib", "h100"]),
            node("e", &["l40s_48gb", "a10"], 0, &[]),
        ];
        for (request, expected) in [
            (r#"{"gpus": 2}"#, "gpu:2 on abde"),
            (r#"{"gpus": 1, "gpu_model": "a100"}"#, "gpu:1 on ab"),
            (r#"{"gpus": 1, "gpu_model": "a100-80gb"}"#, "gpu:1 on b"),
            (r#"{"gpus": 1, "gpu_model": "a10"}"#, "gpu:a10:1 on e"),
            (r#"{"gpus": 1, "gpu_model": "h100-80gb"}"#, "gpu:1 on d"),
            (r#"{"gpus": 1, "min_gpu_memory_mib": 81920}"#, "gpu:1 on bd"),
            (r#"{"gpus": 5}"#, ""),
            (r#"{"mig": "1"}"#, "gpu:a100_1g.5gb:1 on c"),
            (r#"{"mig": "1g.10gb", "gpus": 2}"#, "gpu:a100_1g.10gb:2 on c"),
            (r#"{"mig": "3/2"}"#, "gpu:2c.3g.20gb:1 on c"),
            (r#"{"mig": "3"}"#, ""),
            (r#"{"gpu_memory_mib": 6000}"#, "shard:2 on ab"),
            (r#"{"gpu_memory_mib": 60000}"#, "shard:6 on b"),
        ] {
            let shape = serde_json::from_str::<berth_api::Request>(request)
                .unwrap()
                .settle()
                .unwrap()
                .shape;
            let choice =
                choose(&shape, &Vec::from_iter(&nodes), None).filter(|it| !it.nodes.is_empty());
            let said = choice.map(|it| format!("{} on {}", it.gres, String::from_iter(it.nodes)));
            assert_eq!(said.unwrap_or_default(), expected, "{request}");
        }
    }
}
