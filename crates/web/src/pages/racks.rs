//! Nodes in their racks, and a rack in miniature, with a square for each GPU.

use std::collections::BTreeMap;

use berth_api::{Gpu, GpuState, Location, Node};
use berth_core::hostlist::by_number;
use berth_core::words::count;
use maud::{Markup, html};

use super::bits::escaped;

/// A larger domain is shown in pieces.
const MOST_NODES: usize = 32;
/// A square and the gap after it, as the style sheet's dashes have them.
const PITCH: usize = 9;

/// The nodes of the innermost domain that is known, whatever that level is called.
pub(super) struct Rack<'a> {
    location: &'a [Location],
    is_piece: bool,
    pub nodes: Vec<&'a Node>,
}

pub(super) fn racks(nodes: &[Node]) -> Vec<Rack<'_>> {
    let mut sorted: Vec<&Node> = nodes.iter().collect();
    sorted.sort_by_cached_key(|node| {
        let path: Vec<_> = node.location.iter().map(|place| by_number(&place.name)).collect();
        (path.is_empty(), path, by_number(&node.name))
    });
    let domains = sorted.chunk_by(|a, b| a.location == b.location);
    let pieces = domains.flat_map(|domain| {
        domain.chunks(MOST_NODES).map(|nodes| Rack {
            location: &nodes[0].location,
            is_piece: domain.len() > MOST_NODES,
            nodes: nodes.to_vec(),
        })
    });
    pieces.collect()
}

pub(super) fn place(location: &[Location]) -> String {
    let parts = location.iter().map(|Location { level, name }| format!("{level} {name}"));
    parts.collect::<Vec<_>>().join(" › ")
}

impl Rack<'_> {
    pub(super) fn heading(&self) -> Markup {
        html! {
            @if let Some((inner, outer)) = self.location.split_last() {
                span.level { (inner.level) } " " (inner.name)
                span.remark { (place(outer)) }
            } @else {
                "Nodes"
            }
            @if self.is_piece { span.remark { (self.ends()) } }
        }
    }

    fn ends(&self) -> String {
        format!("{} to {}", self.nodes[0].name, self.nodes[self.nodes.len() - 1].name)
    }

    /// A run of like GPUs is one dashed line, and all the lines of a colour are one path.
    pub(super) fn miniature(&self, job: Option<u64>) -> Markup {
        let mut paths: BTreeMap<&str, String> = BTreeMap::new();
        for (row, node) in self.nodes.iter().enumerate() {
            let y = row * PITCH + PITCH / 2;
            let mut line = |class, column: usize, squares: usize| {
                let segment = format!("M{} {y}h{}", column * PITCH, squares * PITCH);
                paths.entry(class).or_default().push_str(&segment);
            };
            let classes: Vec<_> = node.gpus.iter().map(|gpu| class(node, gpu, job)).collect();
            let mut column = 1;
            for run in classes.chunk_by(|a, b| a == b) {
                line(run[0], column, run.len());
                column += run.len();
            }
            if node.degraded.is_some() {
                line("degraded", 0, 1);
            }
        }
        let columns = self.nodes.iter().map(|node| node.gpus.len()).max().unwrap_or(0) + 1;
        let (width, height) = (columns * PITCH, self.nodes.len() * PITCH);
        let first = &self.nodes[0].name;
        let name = self.location.last().filter(|_| !self.is_piece).map_or(first, |it| &it.name);
        let selection = job.map(|job| format!("&job={job}")).unwrap_or_default();
        html! {
            a.miniature.faulty[paths.contains_key("degraded") || paths.contains_key("out")] href={"/?at=" (escaped(first)) (selection)}
                title={(place(self.location)) " " (count(self.nodes.len(), "node")) ": " (self.ends())} {
                span { (name) }
                svg width=(width) height=(height) viewBox={"0 0 " (width) " " (height)} {
                    @for (class, lines) in paths { path.(class) d=(lines) {} }
                }
            }
        }
    }
}

fn class(node: &Node, gpu: &Gpu, job: Option<u64>) -> &'static str {
    let is_still = gpu.reading.is_some_and(|reading| reading.utilization_percent == Some(0));
    match gpu.state {
        _ if gpu.holders.iter().any(|holder| Some(holder.job) == job) => "lit",
        _ if gpu.outage.is_some() || node.outage.is_some() => "out",
        GpuState::Free => "free",
        _ if is_still => "idle",
        GpuState::Whole => "taken",
        GpuState::Shared | GpuState::Partitioned => "divided",
    }
}

pub(super) fn legend() -> Markup {
    let entries = [
        ("free", "free"),
        ("taken", "whole"),
        ("divided", "slices or shares"),
        ("idle", "held, but idle"),
        ("out", "out of service"),
        ("degraded", "fabric fault"),
    ];
    html! { p.legend { @for (class, meaning) in entries { span { i.(class) {} (meaning) } } } }
}
