//! The MIG experiment: a request starts on arrival or never, and keeps its place until it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use berth_core::ids::{JobId, UserId};
use berth_core::inventory::MigMode;
use berth_core::mig::MigRequest;
use berth_core::packing::Packing;
use berth_core::planner::{Job, Planner};
use berth_core::policy::Policy;
use berth_core::request::{DeviceKind, Request, Shape};
use berth_core::units::Time;
use berth_core::words::{count, one_of};
use serde::Serialize;

use crate::cell::Cell;
use crate::report::{Report, Sheet, chart, curve, percent};
use crate::table::{self, Table, UniqueNames};
use crate::{Cluster, InputError, Source};

#[derive(Debug)]
pub struct Experiment {
    cluster: Cluster,
    arrivals: Vec<Arrival>,
}

#[derive(Debug)]
struct Arrival {
    name: String,
    at: Time,
    duration: Duration,
    profile: String,
    slices: u8,
    shape: Shape,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub policy: String,
    pub requests: usize,
    pub placed: usize,
    /// Work is compute slices times seconds.
    pub work_served_percent: f64,
    pub placed_percent_by_profile: BTreeMap<String, f64>,
    /// Each request's card, counted through the whole cluster, and where on it the GI starts.
    #[serde(skip)]
    places: Vec<Option<(usize, u8)>>,
    /// The work served so far, by the hour.
    #[serde(skip)]
    curve: Vec<(f64, f64)>,
}

impl Experiment {
    pub fn read(source: &Source, mut cluster: Cluster) -> Result<Self, InputError> {
        let statuses = cluster.machines.iter_mut().flat_map(|machine| &mut machine.statuses);
        for status in statuses.filter(|status| status.geometry.is_some()) {
            status.mig_mode = MigMode::On;
        }
        let (table, [name, at, duration, profile]) =
            Table::open(source, ["name", "arrival_s", "duration_s", "profile"])?;
        let mut names = UniqueNames::default();
        let arrivals = table.rows(|row| {
            let (request, slices) = resolve(row.get(profile), &cluster)?;
            Ok(Arrival {
                name: names.claim(row.get(name))?,
                at: row.get(at).offset_time(1.0)?,
                duration: row.get(duration).seconds()?,
                profile: request.to_string(),
                slices,
                shape: Shape { devices: 1, kind: DeviceKind::Mig(request), ..Shape::default() },
            })
        });
        let mut arrivals = arrivals?;
        arrivals.sort_by_key(|arrival| arrival.at);
        Ok(Self { cluster, arrivals })
    }

    /// In order of arrival.
    pub fn shapes(&self) -> impl ExactSizeIterator<Item = &Shape> {
        self.arrivals.iter().map(|arrival| &arrival.shape)
    }

    /// Calls `tick` once for each request. The planner is told no durations.
    pub fn run(&self, name: &str, packing: Packing, tick: &dyn Fn()) -> Outcome {
        let mut planner =
            Planner::new(self.cluster.ledger(), Policy { packing, ..Policy::default() });
        let mut ends = BTreeSet::new();
        let (mut offered, mut served) = (0.0, 0.0);
        let mut by_profile: BTreeMap<&String, (f64, f64)> = BTreeMap::new();
        let (mut places, mut curve) = (Vec::new(), Vec::new());
        for (id, arrival) in (1..).map(JobId).zip(&self.arrivals) {
            for (end, job) in ends.extract_if(..=(arrival.at, id), |_| true) {
                planner.remove(job, end);
            }
            let job = Job::new(id, UserId(0), Request::new(arrival.shape.clone()), arrival.at);
            let place = planner.offer(job, arrival.at).and_then(|parts| {
                let part = parts.first()?;
                let device = part.devices.first()?;
                let before = self.cluster.machines[..part.node.0].iter();
                let first: usize = before.map(|machine| machine.spec.gpus.len()).sum();
                Some((first + device.gpu, device.mig_place()?.gi.start))
            });
            let work = f64::from(arrival.slices) * arrival.duration.as_secs_f64();
            let (asked, placed) = by_profile.entry(&arrival.profile).or_default();
            (offered, *asked) = (offered + work, *asked + 1.0);
            if place.is_some() {
                (served, *placed) = (served + work, *placed + 1.0);
                ends.insert((arrival.at + arrival.duration, id));
            }
            let hours = arrival.at.since(self.arrivals[0].at).as_secs_f64() / 3600.0;
            curve.push((hours, share(served, offered)));
            places.push(place);
            tick();
        }
        let by_profile = by_profile.into_iter();
        Outcome {
            policy: name.to_owned(),
            requests: places.len(),
            placed: places.iter().flatten().count(),
            work_served_percent: share(served, offered),
            placed_percent_by_profile: by_profile
                .map(|(profile, (asked, placed))| (profile.clone(), share(placed, asked)))
                .collect(),
            places,
            curve,
        }
    }

    /// CSV of `name,gpu,start`, with the last two empty for a request that was refused.
    pub fn placements(&self, outcome: &Outcome) -> Vec<u8> {
        let rows = self.arrivals.iter().zip(&outcome.places).map(|(arrival, place)| {
            let text = place.map(|(gpu, start)| (gpu.to_string(), start.to_string()));
            let (gpu, start) = text.unwrap_or_default();
            [arrival.name.clone(), gpu, start]
        });
        table::write(["name", "gpu", "start"], rows)
    }

    pub fn report(&self, outcomes: &[Outcome]) -> Report {
        let totals = outcomes.iter().map(|outcome| {
            let Outcome { policy, placed, work_served_percent, .. } = outcome;
            [policy.clone(), placed.to_string(), percent(*work_served_percent)]
        });
        let profiles: BTreeSet<_> = self.arrivals.iter().map(|arrival| &arrival.profile).collect();
        let by_profile = profiles.into_iter().map(|profile| {
            let placed = |outcome: &Outcome| percent(outcome.placed_percent_by_profile[profile]);
            std::iter::once(profile.clone()).chain(outcomes.iter().map(placed))
        });
        let policies = outcomes.iter().map(|outcome| outcome.policy.as_str());
        let curves =
            outcomes.iter().map(|outcome| curve(&outcome.policy, outcome.curve.iter().copied()));
        Report {
            title: format!(
                "Simulated placement of {} on {}",
                count(self.arrivals.len(), "MIG request"),
                count(self.cluster.gpus(), "GPU"),
            ),
            sheets: vec![
                Sheet::new("Work served", ["Policy", "Placed", "Work served"], totals),
                Sheet::new("Requests placed", ["Profile"].into_iter().chain(policies), by_profile),
            ],
            charts: vec![chart("Work served so far", "Hours", "% of work offered", curves)],
            notes: Vec::new(),
        }
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 100.0 }
}

/// The request, and its slices on the first card that offers it.
fn resolve(cell: Cell<'_>, cluster: &Cluster) -> Result<(MigRequest, u8), InputError> {
    let statuses = cluster.machines.iter().take(1).flat_map(|machine| &machine.statuses);
    let geometries = statuses.filter_map(|status| status.geometry.as_deref());
    let request = cell.text.parse::<MigRequest>().ok().filter(|mig| mig.ci_slices.is_none());
    let resolved = request.and_then(|request| {
        let slices = geometries.clone().find_map(|geometry| request.gi.resolve(geometry))?.slices;
        Some((request, slices))
    });
    resolved.ok_or_else(|| {
        let profiles = geometries.flat_map(|geometry| geometry.plain());
        let names: BTreeSet<_> = profiles.map(|profile| &profile.name).collect();
        if names.is_empty() {
            return InputError("none of these GPUs has MIG; try --virtual a100-40gb:16".to_owned());
        }
        cell.is_not(format!("a profile of these GPUs: {}", one_of(names)))
    })
}
