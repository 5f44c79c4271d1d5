//! The engine's thread: it prepares devices, starts supervisors and reports what becomes of them.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime};

use berth_core::ids::{GpuId, NodeId};
use berth_core::units::Time;
use berth_node::{Node, Prepared};
use berth_server::engine::{Booking, Event, Events, Launch, Order, Outcome, RunId};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use crate::launch::{assignment, outcome, run_name, run_named};
use crate::supervisor::{Found, Handle, Supervisors, Watch};

/// NVML has no event for a process that Berth did not start, so real GPUs are looked at this often.
const GPU_WATCH: Duration = Duration::from_secs(2);

pub(crate) struct Worker {
    nodes: Vec<Node>,
    supervisors: Supervisors,
    events: Events,
    runs: BTreeMap<RunId, Run>,
    endings: JoinSet<(RunId, Found)>,
}

struct Run {
    booking: Booking,
    handle: Handle,
    /// Whether its nodes know which process its own descend from.
    is_rooted: bool,
}

impl Worker {
    pub(crate) fn new(nodes: Vec<Node>, supervisors: Supervisors, events: Events) -> Self {
        Self { nodes, supervisors, events, runs: BTreeMap::new(), endings: JoinSet::new() }
    }

    pub(crate) async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        let has_real_gpus = self.nodes.iter().any(Node::needs_watching);
        let mut gpu_watch =
            tokio::time::interval_at(tokio::time::Instant::now() + GPU_WATCH, GPU_WATCH);
        gpu_watch.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                order = orders.recv() => match order {
                    Some(order) => self.obey(order),
                    None => return,
                },
                Some(Ok((run, found))) = self.endings.join_next() => {
                    if let Some(run) = self.runs.remove(&run) {
                        self.end(&run.booking, found);
                    }
                }
                _ = gpu_watch.tick(), if has_real_gpus => self.refresh_gpus(),
            }
        }
    }

    fn obey(&mut self, order: Order) {
        // Telling a supervisor fails only if its run is over, which is about to be reported anyway.
        let handle = |run: RunId| self.runs.get(&run).map(|run| &run.handle);
        match order {
            Order::Adopt(bookings) => self.adopt(bookings),
            Order::Launch(launch) => self.launch(*launch),
            Order::Stop { run, grace } => {
                drop(handle(run).map(|handle| handle.stop(libc::SIGTERM, grace)))
            }
            Order::Connect { run, client } => {
                drop(handle(run).map(|handle| handle.connect(client)))
            }
            Order::Forget(run) => self.forget(run),
            Order::SwitchMig { gpu, on } => {
                let result = self.nodes[gpu.node.0]
                    .set_mig_mode(gpu.index, on)
                    .map_err(|error| error.to_string());
                self.report_gpus(gpu.node);
                self.events.send(Event::MigSwitched { gpu, result });
            }
        }
    }

    fn launch(&mut self, launch: Launch) {
        let booking = launch.booking.clone();
        let started = self.prepare(&booking).and_then(|nodes| {
            let uuids = nodes.iter().flat_map(|(_, prepared)| prepared.uuids.clone()).collect();
            let supervised = self.supervisors.start(&assignment(launch, nodes));
            Ok((
                supervised.map_err(|error| format!("cannot start its supervisor: {error}"))?,
                uuids,
            ))
        });
        match started {
            Ok((supervisor, uuids)) => self.watch(booking, supervisor, uuids),
            Err(message) => self.report_end(&booking, Outcome::NotLaunched { message }, now()),
        }
    }

    fn prepare(&mut self, booking: &Booking) -> Result<Vec<(String, Prepared)>, String> {
        if booking.allocation.iter().any(|part| !part.devices.is_empty()) {
            self.root_runs();
        }
        let prepare = |part: &berth_core::allocation::Part| {
            let node = &mut self.nodes[part.node.0];
            let prepared = node
                .prepare(booking.run.job, booking.user, part)
                .map_err(|error| error.to_string())?;
            Ok((node.spec().name.clone(), prepared))
        };
        booking.allocation.iter().map(prepare).collect()
    }

    fn adopt(&mut self, bookings: Vec<Booking>) {
        // The last server stored these endings, and stopped before it could say so.
        let names = self.supervisors.names().unwrap_or_default();
        for run in names.iter().filter_map(|name| run_named(name)) {
            if bookings.binary_search_by_key(&run, |booking| booking.run).is_err() {
                self.forget(run);
            }
        }
        for booking in bookings {
            let found = self.supervisors.find(&run_name(booking.run)).unwrap_or_else(|error| {
                tracing::warn!("cannot find the run of job {}: {error}", booking.run.job);
                Found::Lost
            });
            let Found::Running(handle, watch) = found else {
                self.end(&booking, found);
                continue;
            };
            let mut uuids = Vec::new();
            for part in &booking.allocation {
                match self.nodes[part.node.0].adopt(booking.run.job, booking.user, part) {
                    Ok(prepared) => uuids.extend(prepared.uuids),
                    Err(error) => tracing::warn!(
                        "the devices of job {} have changed: {error}",
                        booking.run.job
                    ),
                }
            }
            self.watch(booking, (handle, watch), uuids);
        }
        self.refresh_gpus();
    }

    fn watch(&mut self, booking: Booking, (handle, watch): (Handle, Watch), uuids: Vec<String>) {
        let run = booking.run;
        booking.allocation.iter().for_each(|part| self.report_gpus(part.node));
        self.runs.insert(run, Run { booking, handle, is_rooted: false });
        self.endings.spawn(async move { (run, watch.ended().await) });
        self.events.send(Event::Started { run, uuids });
    }

    fn end(&mut self, booking: &Booking, found: Found) {
        match found {
            Found::Ended(ending) => {
                let at = Time(ending.at_ms);
                self.report_end(booking, outcome(ending), at);
            }
            Found::NeverStarted => {
                let message = "its supervisor did not come up".to_owned();
                self.report_end(booking, Outcome::NotLaunched { message }, now());
            }
            Found::Lost | Found::Running(..) => self.report_end(booking, Outcome::Lost, now()),
        }
    }

    /// The state of its cards goes first, so that the next plan does not rest on an old one.
    fn report_end(&mut self, booking: &Booking, outcome: Outcome, at: Time) {
        if booking.allocation.iter().any(|part| !part.devices.is_empty()) {
            self.root_runs();
        }
        for part in &booking.allocation {
            self.nodes[part.node.0].release(booking.run.job);
            self.report_gpus(part.node);
        }
        self.events.send(Event::Ended { run: booking.run, outcome, at });
    }

    fn forget(&self, run: RunId) {
        let forgotten: io::Result<()> = self.supervisors.forget(&run_name(run));
        if let Err(error) = forgotten {
            tracing::warn!("cannot remove the files of job {}: {error}", run.job);
        }
    }

    /// A supervisor's pid is known only once it runs, so it is fetched when GPUs are next looked at.
    fn root_runs(&mut self) {
        if !self.nodes.iter().any(Node::needs_watching) {
            return;
        }
        for run in self.runs.values_mut().filter(|run| !run.is_rooted) {
            let Some(pid) = run.handle.pid() else { continue };
            for part in &run.booking.allocation {
                self.nodes[part.node.0].set_root_process(run.booking.run.job, pid);
            }
            run.is_rooted = true;
        }
    }

    fn refresh_gpus(&mut self) {
        self.root_runs();
        for index in 0..self.nodes.len() {
            self.nodes[index].refresh();
            self.report_gpus(NodeId(index));
        }
    }

    fn report_gpus(&mut self, node: NodeId) {
        for (index, status) in self.nodes[node.0].take_changes() {
            self.events.send(Event::Gpu { gpu: GpuId { node, index }, status: Box::new(status) });
        }
    }
}

fn now() -> Time {
    Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
