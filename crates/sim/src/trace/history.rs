//! Berth's own history, as `berth jobs --all --json` prints it.

use std::collections::BTreeMap;

use berth_api::{Job, Node};
use berth_core::ids::JobId;
use berth_core::planner::Throttle;
use berth_core::policy::DEFAULT_QUEUE;
use berth_core::units::{LONGEST_DURATION, Mib, MilliCpus, Time};
use jiff::Timestamp;

use super::{Trace, TraceJob};
use crate::cluster::{Card, MOST_GPUS_PER_NODE, Machine, card_like};
use crate::{Cluster, InputError, Source};

pub(super) fn detect(source: &Source) -> bool {
    let after_bracket = source.text().trim_start().strip_prefix('[');
    after_bracket.is_some_and(|rest| rest.trim_start().starts_with(['{', ']']))
}

pub(super) fn read(source: &Source) -> Result<Trace, InputError> {
    let jobs: Vec<Job> =
        serde_json::from_str(source.text()).map_err(|error| source.error(error))?;
    let mut trace = Trace::from_jobs(&jobs).map_err(|error| source.error(error))?;
    trace.cluster = machines_used(&jobs).map_err(|error| source.error(error))?;
    trace.guess = Some("the cluster is made of the GPUs that these jobs used");
    Ok(trace)
}

impl Trace {
    /// A server's history, on its nodes as they are now, with none out of service.
    pub fn from_server(jobs: &[Job], nodes: &[Node]) -> Result<Self, InputError> {
        let mut cards = BTreeMap::new();
        let machine = |node: &Node| {
            let cards = node.gpus.iter().map(|gpu| {
                let (spec, status): &mut Card = cards
                    .entry((gpu.product.clone(), gpu.memory_mib))
                    .or_insert_with(|| card_like(&gpu.product, Mib(gpu.memory_mib)));
                spec.total_memory = Mib(gpu.memory_mib);
                spec.reserved_memory = Mib(gpu.memory_mib.saturating_sub(gpu.capacity_mib));
                (spec.clone(), status.clone())
            });
            let cpus = MilliCpus::from_cpus(node.cpus).unwrap_or_default();
            Machine::new(node.name.clone(), cpus, Mib(node.memory_mib), cards)
        };
        let cluster = Some(Cluster { machines: nodes.iter().map(machine).collect() });
        Ok(Self { cluster, ..Self::from_jobs(jobs)? })
    }

    fn from_jobs(jobs: &[Job]) -> Result<Self, InputError> {
        let time = |moment: Timestamp| Time(moment.as_millisecond());
        let mut trace = Self::default();
        let mut jobs: Vec<&Job> = jobs.iter().collect();
        jobs.sort_by_key(|job| job.id);
        for job in &jobs {
            let error = |problem: &str| InputError(format!("job {}: {problem}", job.id));
            // Until it was eligible, a job waited for another job or a person, and not for its turn.
            let submitted = job.eligible_at.or(job.submitted_at);
            let submitted = submitted.ok_or_else(|| error("it has no submitted_at"))?;
            let request = job.request.clone().settle().map_err(|bad| error(&bad.to_string()))?;
            let Some((start, end)) = job.started_at.zip(job.ended_at) else { continue };
            let run = time(end).since(time(start));
            if end < start || run > LONGEST_DURATION {
                return Err(error("its ended_at is before its started_at, or over 10 years after"));
            }
            let throttle = |(array, most)| Throttle { array: JobId(array), most };
            trace.jobs.push(TraceJob {
                queue: if job.queue.is_empty() { DEFAULT_QUEUE } else { &job.queue }.to_owned(),
                priority: job.priority,
                throttle: job.array_id.zip(job.array_throttle).map(throttle),
                restartable: job.restartable,
                started: Some(time(start)),
                ..TraceJob::new(&job.id.to_string(), &job.user, request, time(submitted), run)
            });
        }
        let unfinished = jobs.len() - trace.jobs.len();
        trace.note_count(unfinished, "never started or had not ended, and cannot be replayed");
        Ok(trace)
    }
}

/// A card that no job used is taken to be like the next one that a job did.
fn machines_used(jobs: &[Job]) -> Result<Option<Cluster>, String> {
    let mut nodes: BTreeMap<&String, BTreeMap<usize, (&String, u64)>> = BTreeMap::new();
    for job in jobs {
        for device in &job.devices {
            if device.gpu >= MOST_GPUS_PER_NODE || device.memory_mib > Mib::MAX.0 {
                return Err(format!("job {}: no node has a GPU like its own", job.id));
            }
            let cards = nodes.entry(&device.node).or_default();
            let (_, memory) = cards.entry(device.gpu).or_insert((&device.model, 0));
            *memory = device.memory_mib.max(*memory);
        }
    }
    let machine = |(name, used): (&String, BTreeMap<usize, (&String, u64)>)| {
        let mut cards = Vec::new();
        for (index, (model, memory)) in used {
            cards.resize(index + 1, card_like(model, Mib(memory)));
        }
        Machine::new(name.clone(), MilliCpus::MAX, Mib::MAX, cards)
    };
    let machines: Vec<_> = nodes.into_iter().map(machine).collect();
    Ok((!machines.is_empty()).then_some(Cluster { machines }))
}
