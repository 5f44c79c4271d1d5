//! How long one arrival or exit takes to plan, with 100,000 jobs waiting on a full cluster.

#![allow(clippy::unwrap_used, reason = "a benchmark may panic")]

#[path = "../../tests/planning/dice.rs"]
mod dice;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/planning/machines.rs"]
mod machines;
#[path = "../../tests/planning/queue.rs"]
mod queue;
mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use berth_core::ids::JobId;
use berth_core::planner::{Plan, Planner};
use berth_core::policy::Policy;
use berth_core::units::Time;
use rustix::time::{ClockId, clock_gettime};

use crate::workload::{NODES, USERS, Workload};

const WAITING: usize = 100_000;
const WARM_UP: usize = 5000;
const EVENTS: usize = 5000;
const TARGET: Duration = Duration::from_millis(2);

/// An arrival or an exit, or a pass that the planner itself asked for.
#[derive(Clone, Copy, PartialEq)]
enum Event {
    Job,
    Timer,
}

struct Run {
    planner: Planner,
    workload: Workload,
    now: Time,
    /// Of the jobs that wait or run.
    limits: BTreeMap<JobId, Duration>,
    /// When each running job leaves, and whether it is then queued again.
    fates: BTreeMap<JobId, (Time, bool)>,
    exits: BTreeSet<(Time, JobId)>,
    starts: usize,
    evictions: usize,
}

impl Run {
    fn arrive(&mut self) {
        let mut job = self.workload.job(self.now);
        self.planner.admit(&mut job).unwrap();
        self.limits.insert(job.id, job.request.time_limit.unwrap());
        self.planner.enqueue(job);
    }

    fn exit(&mut self) {
        let (time, id) = self.exits.pop_first().unwrap();
        self.now = time;
        if self.fates.remove(&id).unwrap().1 {
            self.planner.requeue(id, time);
        } else {
            self.planner.remove(id, time);
            self.limits.remove(&id);
        }
    }

    /// Arrivals keep the queue at its length.
    fn event(&mut self) -> Event {
        let wake = self.planner.next_wake().filter(|&wake| wake < self.exits.first().unwrap().0);
        let event = if self.limits.len() - self.fates.len() < WAITING {
            self.arrive();
            Event::Job
        } else if let Some(wake) = wake {
            self.now = self.now.max(wake);
            Event::Timer
        } else {
            self.exit();
            Event::Job
        };
        self.plan();
        event
    }

    /// The CPU time and the wall time of each event, until `count` jobs have come or gone.
    fn time(&mut self, mut count: usize) -> Vec<(Event, [Duration; 2])> {
        let mut times = Vec::new();
        while count > 0 {
            let (before, event, after) = (clocks(), self.event(), clocks());
            times.push((event, [after[0] - before[0], after[1] - before[1]]));
            count -= usize::from(event == Event::Job);
        }
        times
    }

    fn plan(&mut self) {
        let Plan { starts, evictions, .. } = self.planner.plan(self.now);
        self.starts += starts.len();
        self.evictions += evictions.len();
        for (id, _) in starts {
            let end = self.now + self.workload.run_time(self.limits[&id]);
            self.schedule(id, end, false);
        }
        for eviction in evictions {
            self.schedule(eviction.job, self.now + Policy::default().grace, true);
        }
    }

    fn schedule(&mut self, id: JobId, time: Time, is_evicted: bool) {
        if let Some((earlier, _)) = self.fates.insert(id, (time, is_evicted)) {
            self.exits.remove(&(earlier, id));
        }
        self.exits.insert((time, id));
    }
}

fn clocks() -> [Duration; 2] {
    [ClockId::ThreadCPUTime, ClockId::Monotonic].map(|id| clock_gettime(id).try_into().unwrap())
}

/// Prints the spread of `times`, and gives their 99th percentile.
fn report(name: &str, times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<Duration> = times.collect();
    times.sort_unstable();
    let [median, p99, most] = [50, 99, 100].map(|rank| times[(times.len() - 1) * rank / 100]);
    println!("{name:>9}: median {median:.2?}, 99th percentile {p99:.2?}, most {most:.2?}");
    p99
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, unoptimised.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let seed = std::env::var("BERTH_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut run = Run {
        planner: workload::planner(),
        workload: Workload::new(seed),
        now: Time(0),
        limits: BTreeMap::new(),
        fates: BTreeMap::new(),
        exits: BTreeSet::new(),
        starts: 0,
        evictions: 0,
    };
    while run.limits.len() - run.fates.len() < WAITING {
        (0..2000).for_each(|_| run.arrive());
        run.plan();
    }
    run.time(WARM_UP);

    (run.starts, run.evictions) = (0, 0);
    let times = run.time(EVENTS);
    let of = |kind: Event| times.iter().filter(move |time| time.0 == kind).map(|time| time.1);

    let gpus = run.planner.ledger().nodes().iter().flat_map(|node| node.gpus());
    let busy = gpus.filter(|gpu| !gpu.holdings().is_empty()).count();
    let (running, waiting) = (run.fates.len(), run.limits.len() - run.fates.len());
    println!(
        "{NODES} nodes, {busy} GPUs busy, {USERS} users, {running} running, {waiting} waiting"
    );
    println!("{EVENTS} events gave {} starts and {} evictions", run.starts, run.evictions);
    let p99 = report("CPU time", of(Event::Job).map(|time| time[0]));
    report("wall time", of(Event::Job).map(|time| time[1]));
    println!("the planner asked for {} passes besides", of(Event::Timer).count());
    report("CPU time", of(Event::Timer).map(|time| time[0]));
    println!("the target is {TARGET:?} at the 99th percentile");
    ExitCode::from(u8::from(p99 > TARGET))
}
