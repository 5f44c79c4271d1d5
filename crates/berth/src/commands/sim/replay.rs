//! `sim replay`.

use std::path::PathBuf;

use berth_core::policy::{Order, Policy, QueueSpec};
use berth_core::units::{MilliGpus, parse_duration};
use berth_core::words::one_of;
use berth_gpu::virtual_gpus::VirtualSpec;
use berth_sim::replay::{self, Machines, Outcome, Since};
use berth_sim::trace::{Pools, Trace};
use berth_sim::{Cluster, MOST_GPUS, Source, parse_date};

use super::choose;
use super::show::{Show, with_progress};
use crate::connection::Connection;
use crate::failure::Failure;

const ORDERS: [(&str, Order); 4] = [
    ("fair", Order::Fair),
    ("responsive", Order::Responsive),
    ("easy", Order::Easy),
    ("fifo", Order::Fifo),
];

#[derive(Debug, clap::Args)]
pub struct Replay {
    /// SWF, a Philly or Helios extract, or the output of `sacct -P` or `berth jobs --all --json`;
    /// - is standard input [default: the running server's history]
    trace: Option<PathBuf>,
    /// fair, responsive, easy or fifo; a list, or all, compares them [default: fair]
    #[arg(long)]
    policy: Option<String>,
    /// Only jobs submitted since a date (2026-03-01), or in the trace's last stretch (30d)
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Since>,
    #[command(flatten)]
    show: Show,
    #[command(flatten)]
    hardware: Hardware,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Cluster, if not the trace's own")]
struct Hardware {
    /// Virtual machines, such as dgx-h100:16
    #[arg(long = "virtual", value_name = "SPEC")]
    virtual_spec: Option<String>,
    /// This many GPUs, 8 to a node
    #[arg(long, value_name = "N", value_parser = parse_gpus)]
    gpus: Option<usize>,
    /// Columns vc, node num: the 8-GPU nodes that each queue is guaranteed
    #[arg(long, value_name = "CSV")]
    cluster: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Changes, shown beside the unchanged run")]
struct Changes {
    /// Add nodes of the commonest kind, with this many GPUs in all
    #[arg(long, value_name = "N", value_parser = parse_gpus)]
    add_gpus: Option<usize>,
    /// Guarantee a queue this many GPUs
    #[arg(long, value_name = "QUEUE=GPUS", value_parser = parse_quota)]
    quota: Vec<(String, MilliGpus)>,
    /// Let a queue have at most this many GPUs
    #[arg(long, value_name = "QUEUE=GPUS", value_parser = parse_quota)]
    cap: Vec<(String, MilliGpus)>,
}

impl Replay {
    pub async fn execute(self) -> Result<(), Failure> {
        let orders = self.policy.as_ref().map(|list| choose(list, &ORDERS)).transpose()?;
        let machines = self.hardware.machines()?;
        let (trace, policy) = self.read().await?;
        let mut replay = replay::Replay::new(trace, machines)?;
        self.since.map(|since| replay.begin(since)).transpose()?;
        let changed = self.changes.apply(&replay, &policy)?;

        let compare = |order: Option<Order>| {
            let unchanged = run(&replay, &policy, order);
            match &changed {
                Some((replay, policy)) => {
                    let mut outcome = run(replay, policy, order);
                    outcome.unchanged = Some(Box::new(unchanged));
                    outcome
                }
                None => unchanged,
            }
        };
        let outcomes = match orders {
            Some(orders) => orders.into_iter().map(|(_, order)| compare(Some(order))).collect(),
            None => vec![compare(None)],
        };
        self.show.results(&replay.report(&outcomes), &outcomes)
    }

    /// The trace, and the policy that it ran under as far as is known.
    async fn read(&self) -> Result<(Trace, Policy), Failure> {
        if let Some(path) = &self.trace {
            return Ok((Trace::read(&Source::read(path)?)?, Policy::default()));
        }
        let Connection { client, .. } = Connection::locate()?;
        let (jobs, nodes) = (client.jobs(true, None, None).await?, client.nodes().await?);
        Ok((Trace::from_server(&jobs, &nodes)?, Policy::default()))
    }
}

fn run(replay: &replay::Replay, policy: &Policy, order: Option<Order>) -> Outcome {
    let order = order.unwrap_or(policy.order);
    let name = ORDERS.iter().find(|(_, known)| *known == order).map_or("", |(name, _)| name);
    let policy = Policy { order, ..policy.clone() };
    with_progress(name, replay.jobs(), |tick| replay.run(name, policy, tick))
}

impl Hardware {
    fn machines(&self) -> Result<Machines, Failure> {
        Ok(match (&self.virtual_spec, self.gpus, &self.cluster) {
            (Some(spec), ..) => Machines::Given(Cluster::from_virtual(&VirtualSpec::parse(spec)?)?),
            (_, Some(gpus), _) => Machines::Gpus(gpus),
            (.., Some(path)) => Machines::Pools(Pools::read(&Source::read(path)?)?),
            _ => Machines::OfTrace,
        })
    }
}

impl Changes {
    /// `None` if there are none.
    fn apply(
        &self,
        replay: &replay::Replay,
        policy: &Policy,
    ) -> Result<Option<(replay::Replay, Policy)>, Failure> {
        let mut policy = replay.with_queues(policy.clone());
        for (name, gpus) in &self.quota {
            queue(&mut policy, "--quota", name)?.guaranteed = Some(*gpus);
        }
        for (name, gpus) in &self.cap {
            queue(&mut policy, "--cap", name)?.most = Some(*gpus);
        }
        if self.add_gpus.is_none() && self.quota.is_empty() && self.cap.is_empty() {
            return Ok(None);
        }
        Ok(Some((replay.with_more_gpus(self.add_gpus.unwrap_or(0))?, policy)))
    }
}

/// A parent that is only implied is spelt out, so that it can be changed.
fn queue<'a>(policy: &'a mut Policy, flag: &str, name: &str) -> Result<&'a mut QueueSpec, Failure> {
    let queues = &mut policy.queues;
    if let Some(place) = queues.iter().position(|queue| queue.name == name) {
        return Ok(&mut queues[place]);
    }
    if !queues.iter().any(|queue| queue.name.starts_with(&format!("{name}/"))) {
        let names = one_of(queues.iter().map(|queue| &queue.name));
        return Err(Failure::BadInput(format!(
            "{flag}: no queue is named {name:?}; choose {names}"
        )));
    }
    Ok(queues.push_mut(QueueSpec::named(name)))
}

fn parse_since(text: &str) -> Result<Since, &'static str> {
    let last = || parse_duration(text).ok().map(Since::Last);
    let since = parse_date(text.trim()).map(Since::Date).or_else(last);
    since.ok_or("write a date such as 2026-03-01, or a duration such as 30d")
}

fn parse_gpus(text: &str) -> Result<usize, String> {
    let gpus = text.trim().parse().ok().filter(|gpus| (1..=MOST_GPUS).contains(gpus));
    gpus.ok_or_else(|| format!("write a number of GPUs from 1 to {MOST_GPUS}"))
}

fn parse_quota(text: &str) -> Result<(String, MilliGpus), &'static str> {
    let quota = text.rsplit_once('=').and_then(|(name, gpus)| {
        let gpus: f64 = gpus.trim().parse().ok()?;
        let milli = MilliGpus((gpus * 1000.0).round() as u64);
        (0.0..=MOST_GPUS as f64).contains(&gpus).then(|| (name.trim().to_owned(), milli))
    });
    quota.ok_or("write a queue and a number of GPUs, as in vision=16")
}
