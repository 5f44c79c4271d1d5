//! Replays side by side.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use berth_core::units::Span;
use berth_core::words::{all_of, count};

use super::outcome::Timeline;
use super::{Figures, Outcome, Replay};
use crate::report::{Report, Sheet, chart, curve, percent};

const MOST_GROUPS: usize = 20;
const MOST_REASONS: usize = 5;
const DAY_S: f64 = 86_400.0;

type Run<'a> = (String, &'a Outcome);

impl Replay {
    pub fn report(&self, outcomes: &[Outcome]) -> Report {
        let runs: Vec<Run<'_>> = outcomes.iter().flat_map(labelled).collect();
        let (unit, unit_s) = match runs.iter().any(|(_, run)| run.span_s > 4.0 * DAY_S) {
            true => ("Days", DAY_S),
            false => ("Hours", 3600.0),
        };
        let plot = |title, y, timeline: fn(&Outcome) -> &Timeline| {
            let line = |(name, run): &Run<'_>| {
                let line = curve(name, timeline(run).points(unit_s));
                if run.changes.is_some() { line.into_variant() } else { line }
            };
            chart(title, unit, y, runs.iter().map(line))
        };
        let (size, share) = match self.cluster.gpus() {
            0 => (count(self.cluster.cpus(), "CPU"), "% of CPUs"),
            gpus => (count(gpus, "GPU"), "% of GPUs"),
        };
        let groups = [
            waits_by(&runs, "Queue", |run| &run.queues),
            waits_by(&runs, "User", |run| &run.users),
        ];
        let [queues, users] = groups;
        // A trace with no users of its own has one for each queue.
        let users = users.filter(|users| queues.as_ref().is_none_or(|it| it.rows != users.rows));
        let has_limits = self.trace.jobs.iter().any(|job| job.request.time_limit.is_some());
        let blind = "the trace has no time limits, so backfill cannot tell short jobs from long";
        let blind = (!has_limits && outcomes.len() > 1).then(|| blind.to_owned());
        Report {
            title: format!(
                "Simulated replay of {} on {} with {size}",
                count(self.trace.jobs.len(), "job"),
                count(self.cluster.nodes(), "node"),
            ),
            sheets: [Some(totals(&runs)), queues, users].into_iter().flatten().collect(),
            charts: vec![
                plot("Jobs waiting", "Jobs", |run| &run.waiting),
                plot("Allocated", share, |run| &run.allocated_percent),
            ],
            notes: self.trace.notes.iter().cloned().chain(blind).chain(losses(&runs)).collect(),
        }
    }
}

fn labelled(outcome: &Outcome) -> Vec<Run<'_>> {
    let name = outcome.policy.clone();
    match &outcome.unchanged {
        Some(before) => vec![(before.policy.clone(), before), (name + "*", outcome)],
        None => vec![(name, outcome)],
    }
}

fn totals(runs: &[Run<'_>]) -> Sheet {
    let header =
        ["Policy", "Jobs", "Mean wait", "P95 wait", "Slowdown", "Max flow", "Used", "Evictions"];
    let rows = runs.iter().map(|(name, run)| {
        [
            name.clone(),
            run.overall.jobs.to_string(),
            span(run.overall.mean_wait_s),
            span(run.overall.p95_wait_s),
            format!("{:.2}", run.overall.mean_bounded_slowdown),
            span(run.overall.max_flow_s),
            percent(run.utilisation_percent),
            run.evictions.to_string(),
        ]
    });
    let changes = runs.iter().find_map(|(_, run)| run.changes.as_ref());
    let terms = "Flow is wait plus run. Slowdown is the mean of flow over run.".to_owned();
    let stretches = runs.iter().filter_map(|(name, run)| {
        let longer = percent(100.0 * (run.mean_stretch? - 1.0));
        Some(format!("Under {name}, their places make gangs run {longer} longer on average."))
    });
    let changes = changes.map(|changes| format!("* With {changes}."));
    let key = changes.into_iter().chain([terms]).chain(stretches);
    Sheet { key: key.collect(), ..Sheet::new("All jobs", header, rows) }
}

/// Mean waits of the groups with most jobs, if there are several groups.
fn waits_by(
    runs: &[Run<'_>],
    noun: &str,
    groups_of: fn(&Outcome) -> &BTreeMap<String, Figures>,
) -> Option<Sheet> {
    let mut sizes: BTreeMap<&String, usize> = BTreeMap::new();
    for (name, figures) in runs.iter().flat_map(|(_, run)| groups_of(run)) {
        let size = sizes.entry(name).or_default();
        *size = figures.jobs.max(*size);
    }
    let mut sizes: Vec<_> = sizes.into_iter().collect();
    sizes.sort_by_key(|&(_, jobs)| Reverse(jobs));
    let rows = sizes.iter().take(MOST_GROUPS).map(|&(name, jobs)| {
        let waits = runs.iter().map(move |(_, run)| {
            groups_of(run).get(name).map_or("-".to_owned(), |figures| span(figures.mean_wait_s))
        });
        [name.clone(), jobs.to_string()].into_iter().chain(waits)
    });
    let mut title = format!("Mean wait by {}", noun.to_lowercase());
    if sizes.len() > MOST_GROUPS {
        title += &format!(", for the {MOST_GROUPS} of {} with most jobs", sizes.len());
    }
    let header = [noun, "Jobs"].into_iter().chain(runs.iter().map(|(name, _)| name.as_str()));
    (sizes.len() > 1).then(|| Sheet::new(&title, header, rows))
}

/// The jobs that were cut short or never ran, and in which runs, unless in all alike.
fn losses(runs: &[Run<'_>]) -> impl Iterator<Item = String> {
    let mut notes: BTreeMap<String, Vec<&String>> = BTreeMap::new();
    for (name, run) in runs {
        losses_of(run).into_iter().for_each(|note| notes.entry(note).or_default().push(name));
    }
    notes.into_iter().map(|(note, names)| match names.len() == runs.len() {
        true => note,
        false => format!("under {}, {note}", all_of(names)),
    })
}

fn losses_of(run: &Outcome) -> Vec<String> {
    let mut by_reason: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for lost in &run.never_ran {
        by_reason.entry(&lost.reason).or_default().push(&lost.job);
    }
    let note = |jobs: Vec<&String>, reason: &str| {
        format!("{} could not run ({}): {reason}", count(jobs.len(), "job"), all_of(jobs))
    };
    let mut reasons = by_reason.into_iter();
    let mut notes: Vec<_> =
        reasons.by_ref().take(MOST_REASONS).map(|(reason, jobs)| note(jobs, reason)).collect();
    let others: Vec<_> = reasons.flat_map(|(_, jobs)| jobs).collect();
    if !others.is_empty() {
        notes.push(note(others, "--json gives each reason"));
    }
    if run.timed_out > 0 {
        notes.push(format!("{} ended at the time limit", count(run.timed_out, "job")));
    }
    notes
}

fn span(seconds: f64) -> String {
    Span(Duration::from_secs(seconds.round() as u64)).to_string()
}
