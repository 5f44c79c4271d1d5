//! The packing experiment of Weng et al. (USENIX ATC 2023): pods arrive, and none waits or leaves.

use std::collections::HashMap;

use berth_core::allocation::Part;
use berth_core::ids::{JobId, UserId};
use berth_core::packing::Packing;
use berth_core::planner::{Job, Planner};
use berth_core::policy::Policy;
use berth_core::request::{DeviceKind, Request, Shape};
use berth_core::units::{Mib, MilliCpus, Time};
use berth_core::words::count;
use serde::Serialize;

use crate::cluster::{
    Card, Cluster, MOST_GPUS, MOST_GPUS_PER_NODE, MOST_NODES, Machine, plain_card,
};
use crate::report::{Report, Sheet, chart, curve, percent};
use crate::table::{self, Table, UniqueNames};
use crate::{InputError, Source};

/// The lists count in thousandths of a GPU, so a card has a thousand MiB.
const CARD: Mib = Mib(1000);
const KEY: &str = "Load is the GPUs asked for so far. The last column is a load.";

#[derive(Debug)]
pub struct Experiment {
    cluster: Cluster,
    pods: Vec<(String, Shape)>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub policy: String,
    pub pods: usize,
    pub placed: usize,
    /// All that was asked for, in percent of the cluster's GPUs, as are the rest.
    pub load_percent: f64,
    pub allocated_percent: f64,
    pub allocated_at_full_load_percent: Option<f64>,
    pub load_at_first_refusal_percent: Option<f64>,
    /// Each pod's node and cards.
    #[serde(skip)]
    places: Vec<Option<(usize, Vec<usize>)>>,
    /// What was allocated at each load.
    #[serde(skip)]
    curve: Vec<(f64, f64)>,
}

/// The lists match models by their exact names, and Berth by family. Numbering them does both.
#[derive(Default)]
struct Models(HashMap<String, Card>);

impl Models {
    fn card(&mut self, name: &str) -> &Card {
        let number = self.0.len();
        self.0.entry(name.to_owned()).or_insert_with(|| plain_card(&format!("m{number}"), CARD))
    }
}

impl Experiment {
    pub fn read(nodes: &Source, pods: &Source) -> Result<Self, InputError> {
        let mut models = Models::default();
        Ok(Self { cluster: read_nodes(nodes, &mut models)?, pods: read_pods(pods, &mut models)? })
    }

    /// In order of arrival.
    pub fn shapes(&self) -> impl ExactSizeIterator<Item = &Shape> {
        self.pods.iter().map(|(_, shape)| shape)
    }

    /// Calls `tick` once for each pod.
    pub fn run(&self, name: &str, packing: Packing, tick: &dyn Fn()) -> Outcome {
        let mut planner =
            Planner::new(self.cluster.ledger(), Policy { packing, ..Policy::default() });
        let capacity = self.cluster.gpus() as u64 * CARD.0;
        let of_capacity = |milli: u64| 100.0 * milli as f64 / capacity as f64;
        let (mut arrived, mut allocated) = (0, 0);
        let (mut at_full_load, mut first_refusal) = (None, None);
        let (mut places, mut curve) = (Vec::new(), vec![(0.0, 0.0)]);
        for (id, shape) in (1..).zip(self.shapes()) {
            let job = Job::new(JobId(id), UserId(0), Request::new(shape.clone()), Time(0));
            let part = planner.offer(job, Time(0)).and_then(|mut parts| parts.pop());
            arrived += demand(shape);
            match part {
                Some(_) => allocated += demand(shape),
                None => first_refusal = first_refusal.or(Some(arrived)),
            }
            if arrived >= capacity {
                at_full_load = at_full_load.or(Some(allocated));
            }
            curve.push((of_capacity(arrived), of_capacity(allocated)));
            places.push(part.map(|Part { node, devices, .. }| {
                (node.0, devices.iter().map(|device| device.gpu).collect())
            }));
            tick();
        }
        Outcome {
            policy: name.to_owned(),
            pods: places.len(),
            placed: places.iter().flatten().count(),
            load_percent: of_capacity(arrived),
            allocated_percent: of_capacity(allocated),
            allocated_at_full_load_percent: at_full_load.map(of_capacity),
            load_at_first_refusal_percent: first_refusal.map(of_capacity),
            places,
            curve,
        }
    }

    /// CSV of `name,node,gpus`, with the last two empty for a pod that was refused.
    pub fn placements(&self, outcome: &Outcome) -> Vec<u8> {
        let rows = self.pods.iter().zip(&outcome.places).map(|((name, _), place)| {
            let (node, gpus) = place.as_ref().map_or_else(Default::default, |(node, gpus)| {
                let gpus: Vec<_> = gpus.iter().map(usize::to_string).collect();
                (self.cluster.machines[*node].spec.name.clone(), gpus.join("|"))
            });
            [name.clone(), node, gpus]
        });
        table::write(["name", "node", "gpus"], rows)
    }

    pub fn report(&self, outcomes: &[Outcome]) -> Report {
        let header = ["Policy", "Placed", "At 100% load", "At the end", "First refusal at"];
        let rows = outcomes.iter().map(|outcome| {
            [
                outcome.policy.clone(),
                outcome.placed.to_string(),
                percent(outcome.allocated_at_full_load_percent),
                percent(outcome.allocated_percent),
                percent(outcome.load_at_first_refusal_percent),
            ]
        });
        let plot = |title, y, height: fn(f64, f64) -> f64| {
            let line = |outcome: &Outcome| {
                let points = outcome.curve.iter().map(|&(load, held)| (load, height(load, held)));
                curve(&outcome.policy, points)
            };
            chart(title, "Load, % of GPUs", y, outcomes.iter().map(line))
        };
        Report {
            title: format!(
                "Simulated packing of {} on {}, to {} load",
                count(self.pods.len(), "pod"),
                count(self.cluster.gpus(), "GPU"),
                percent(outcomes.first().map(|outcome| outcome.load_percent)),
            ),
            sheets: vec![Sheet {
                key: vec![KEY.to_owned()],
                ..Sheet::new("GPUs allocated", header, rows)
            }],
            charts: vec![
                plot("As the load grows", "% of GPUs", |_, held| held),
                plot("GPUs left idle though pods were refused", "% of GPUs", |load, held| {
                    load.min(100.0) - held
                }),
            ],
            notes: Vec::new(),
        }
    }
}

/// In thousandths of a GPU.
fn demand(shape: &Shape) -> u64 {
    let each = if let DeviceKind::Share(share) = shape.kind { share } else { CARD };
    shape.devices as u64 * each.0
}

fn read_nodes(source: &Source, models: &mut Models) -> Result<Cluster, InputError> {
    let (table, [name, cpus, memory, gpus, model]) =
        Table::open(source, ["sn", "cpu_milli", "memory_mib", "gpu", "model"])?;
    let (mut names, mut nodes, mut total) = (UniqueNames::default(), 0, 0);
    let machines = table.rows(|row| {
        let cards = row.get(gpus).count(0..=MOST_GPUS_PER_NODE as u64)? as usize;
        (nodes, total) = (nodes + 1, total + cards);
        if nodes > MOST_NODES || total > MOST_GPUS {
            let most = format!("a cluster has at most {MOST_NODES} nodes and {MOST_GPUS} GPUs");
            return Err(row.get(gpus).error(most));
        }
        Ok(Machine::new(
            names.claim(row.get(name))?,
            MilliCpus(row.get(cpus).count(0..=MilliCpus::MAX.0)?),
            Mib(row.get(memory).count(0..=Mib::MAX.0)?),
            std::iter::repeat_n(models.card(row.get(model).text), cards).cloned(),
        ))
    })?;
    if total == 0 { Err(source.error("no node has a GPU")) } else { Ok(Cluster { machines }) }
}

fn read_pods(source: &Source, models: &mut Models) -> Result<Vec<(String, Shape)>, InputError> {
    let (table, [name, cpus, memory, gpus, milli]) =
        Table::open(source, ["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"])?;
    let wanted = table.column(&["gpu_spec"]);
    let mut names = UniqueNames::default();
    table.rows(|row| {
        let devices = row.get(gpus).count(0..=berth_api::Request::MOST_DEVICES as u64)? as usize;
        let each = Mib(row.get(milli).count(u64::from(devices > 0)..=CARD.0)?);
        let wanted = row.get(wanted);
        let listed = wanted.text.split('|').map(str::trim).filter(|model| !model.is_empty());
        let mut models: Vec<_> =
            listed.map(|model| models.card(model).0.model.id().to_owned()).collect();
        models.sort();
        models.dedup();
        if devices == 0 && !models.is_empty() {
            return Err(wanted.error("a pod with no GPU cannot ask for a model"));
        }
        let is_share = devices > 0 && each < CARD;
        let shape = Shape {
            devices,
            kind: if is_share { DeviceKind::Share(each) } else { DeviceKind::Whole },
            models,
            cpus: MilliCpus(row.get(cpus).count(0..=MilliCpus::MAX.0)?),
            memory: Mib(row.get(memory).count(0..=Mib::MAX.0)?),
            ..Shape::default()
        };
        Ok((names.claim(row.get(name))?, shape))
    })
}
