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
    fn event(&mut self) {
        if self.limits.len() - self.fates.len() < WAITING {
            self.arrive();
        } else {
            self.exit();
        }
        self.plan();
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
    (0..WARM_UP).for_each(|_| run.event());

    (run.starts, run.evictions) = (0, 0);
    let timed = |_| {
        let before = clocks();
        run.event();
        let after = clocks();
        [after[0] - before[0], after[1] - before[1]]
    };
    let times: Vec<[Duration; 2]> = (0..EVENTS).map(timed).collect();

    let gpus = run.planner.ledger().nodes().iter().flat_map(|node| node.gpus());
    let busy = gpus.filter(|gpu| !gpu.holdings().is_empty()).count();
    let (running, waiting) = (run.fates.len(), run.limits.len() - run.fates.len());
    println!(
        "{NODES} nodes, {busy} GPUs busy, {USERS} users, {running} running, {waiting} waiting"
    );
    println!("{EVENTS} events gave {} starts and {} evictions", run.starts, run.evictions);
    let p99 = report("CPU time", times.iter().map(|time| time[0]));
    report("wall time", times.iter().map(|time| time[1]));
    println!("the target is {TARGET:?} at the 99th percentile");
    ExitCode::from(u8::from(p99 > TARGET))
}
