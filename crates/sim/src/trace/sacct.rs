//! Slurm's accounting, as `sacct -P` or `sacct -p` prints it.

use std::time::Duration;

use berth_core::policy::DEFAULT_QUEUE;
use berth_core::request::{Request, Shape};
use berth_core::units::{Mib, MilliCpus, parse_duration};
use berth_core::words::count;

use super::{Trace, TraceJob};
use crate::cell::Cell;
use crate::table::{Column, Row, Table};
use crate::{InputError, MOST_GPUS, Source};

pub(super) const COMMAND: &str = "sacct -aXP -S DATE \
    -o JobID,User,Partition,Submit,Eligible,Start,End,Timelimit,AllocTRES";
/// Any two of these mark the header.
pub(super) const MARKS: [&str; 3] = ["JobID", "JobIDRaw", "Submit"];
const MOST_NODES: u64 = berth_api::Request::MOST_NODES as u64;
const MOST_CPUS: u64 = 100_000_000;

struct Columns {
    id: Column,
    user: Column,
    queue: Column,
    state: Column,
    node_list: Column,
    submit: Column,
    eligible: Column,
    start: Column,
    end: Column,
    elapsed: Column,
    limit: Column,
    limit_minutes: Column,
    resources: Column,
    gres: Column,
    nodes: Column,
    cpus: Column,
    memory: Column,
}

enum Entry {
    Job(Box<TraceJob>),
    /// A part of the job above it.
    Step,
    NeverStarted,
    NoEnd,
}

pub(super) fn read(source: &Source, mut table: Table<'_>) -> Result<Trace, InputError> {
    table.allow_bars_in(table.column(&["SubmitLine", "JobName", "Comment", "Constraints"]));
    let columns = Columns {
        id: table.require(&["JobID", "JobIDRaw"])?,
        user: table.column(&["User", "UID"]),
        queue: table.column(&["Partition", "Account"]),
        state: table.column(&["State"]),
        node_list: table.column(&["NodeList"]),
        submit: table.require(&["Submit"])?,
        eligible: table.column(&["Eligible"]),
        start: table.column(&["Start"]),
        end: table.column(&["End"]),
        elapsed: table.column(&["Elapsed", "ElapsedRaw"]),
        limit: table.column(&["Timelimit"]),
        limit_minutes: table.column(&["TimelimitRaw"]),
        resources: table.column(&["AllocTRES", "ReqTRES"]),
        gres: table.column(&["AllocGRES", "ReqGRES"]),
        nodes: table.column(&["NNodes", "AllocNodes", "ReqNodes"]),
        cpus: table.column(&["NCPUS", "AllocCPUS", "ReqCPUS"]),
        memory: table.column(&["ReqMem"]),
    };
    if !(columns.elapsed.exists() || (columns.start.exists() && columns.end.exists())) {
        return Err(source.error(format!("it has no run times; save the output of `{COMMAND}`")));
    }
    let mut trace = Trace::default();
    let (mut steps, mut never_started, mut no_end) = (0, 0, 0);
    for entry in table.rows(|row| columns.entry(row))? {
        match entry {
            Entry::Job(job) => trace.jobs.push(*job),
            Entry::Step => steps += 1,
            Entry::NeverStarted => never_started += 1,
            Entry::NoEnd => no_end += 1,
        }
    }
    if steps > 0 {
        trace.notes.push(format!("{} left out, as parts of their jobs", count(steps, "step")));
    }
    trace.note_count(never_started, "never started, and cannot be replayed");
    trace.note_count(no_end, "had not ended, and cannot be replayed without an Elapsed column");
    if !columns.resources.exists() && !columns.gres.exists() {
        trace.notes.push("there is no AllocTRES column, so no job asks for a GPU".to_owned());
    }
    Ok(trace)
}

impl Columns {
    fn entry(&self, row: &Row<'_>) -> Result<Entry, InputError> {
        let name = row.get(self.id).name()?;
        if name.contains('.') {
            return Ok(Entry::Step);
        }
        let date = |column| known(row.get(column)).map(Cell::date).transpose();
        let submitted = row.get(self.submit).date()?;
        let started = date(self.start)?;
        if (self.start.exists() && started.is_none())
            || row.get(self.state).text == "PENDING"
            || row.get(self.node_list).text == "None assigned"
        {
            return Ok(Entry::NeverStarted);
        }
        let run = match (row.get(self.elapsed).filled(), started.zip(date(self.end)?)) {
            (Some(elapsed), _) => duration(elapsed)?,
            (None, Some((start, end))) if start <= end => end.since(start),
            (None, Some(_)) => return Err(row.get(self.end).error("it is before the start")),
            (None, None) => return Ok(Entry::NoEnd),
        };
        // Until it was eligible, a job waited for another job or a date, and not for its turn.
        let submitted = date(self.eligible)?.unwrap_or(submitted).max(submitted);
        let text = |column, absent| row.get(column).filled().map_or(absent, |cell| cell.text);
        let job = TraceJob::new(name, text(self.user, "-"), self.request(row)?, submitted, run);
        let queue = text(self.queue, DEFAULT_QUEUE).to_owned();
        Ok(Entry::Job(Box::new(TraceJob { queue, started, ..job })))
    }

    /// Slurm counts over the whole job, and Berth by the node.
    fn request(&self, row: &Row<'_>) -> Result<Request, InputError> {
        let resources = row.get(self.resources);
        let listed = |key| items(resources, '=').find(|(name, _)| *name == key).map(|item| item.1);
        let either = |key, column| listed(key).or_else(|| row.get(column).filled());
        let amount = |key, column, most| either(key, column).map_or(Ok(1), |it| amount(it, most));
        let nodes = amount("node", self.nodes, MOST_NODES)?.max(1);
        let cpus = amount("cpu", self.cpus, MOST_CPUS)?;
        let memory = either("mem", self.memory).map(|cell| memory_per_node(cell, nodes, cpus));
        let shape = Shape {
            devices: self.gpus(row)?.div_ceil(nodes) as usize,
            cpus: MilliCpus::whole(cpus.div_ceil(nodes)).min(MilliCpus::MAX),
            memory: memory.transpose()?.unwrap_or_default(),
            ..Shape::default()
        };
        let minutes = |cell: Cell<'_>| cell.count(0..=u32::MAX.into()).map(Duration::from_mins);
        let limit = known(row.get(self.limit)).map(duration);
        let limit = limit.or_else(|| known(row.get(self.limit_minutes)).map(minutes));
        let time_limit = limit.transpose()?.filter(|limit| !limit.is_zero());
        Ok(Request { nodes: nodes as usize, time_limit, ..Request::new(shape) })
    }

    /// From `gres/gpu=2`, which repeats any `gres/gpu:a100=2`, or from the older `gpu:a100:2`.
    fn gpus(&self, row: &Row<'_>) -> Result<u64, InputError> {
        let sum = |column, separator, is_wanted: fn(&str) -> bool| {
            let wanted = items(row.get(column), separator).filter(|(name, _)| is_wanted(name));
            wanted.map(|(_, cell)| amount(cell, MOST_GPUS as u64)).sum::<Result<u64, _>>()
        };
        let plain = sum(self.resources, '=', |name| name == "gres/gpu")?;
        let typed = sum(self.resources, '=', |name| name.starts_with("gres/gpu:"))?;
        let older = sum(self.gres, ':', |name| name.split(':').next() == Some("gpu"))?;
        Ok(plain.max(typed).max(older))
    }
}

fn known(cell: Cell<'_>) -> Option<Cell<'_>> {
    let absent = ["", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"];
    (!absent.iter().any(|word| word.eq_ignore_ascii_case(cell.text))).then_some(cell)
}

/// The names and values in a list such as `cpu=8,mem=64G`.
fn items(cell: Cell<'_>, separator: char) -> impl Iterator<Item = (&str, Cell<'_>)> {
    let pairs = cell.text.split(',').filter_map(move |item| item.trim().rsplit_once(separator));
    pairs.map(move |(name, text)| (name, Cell { text, ..cell }))
}

/// Slurm shortens 2048 to `2K`.
fn amount(cell: Cell<'_>, most: u64) -> Result<u64, InputError> {
    let kibi = cell.text.strip_suffix('K').and_then(|text| text.parse::<f64>().ok());
    let scaled = kibi.filter(|&kibi| kibi > 0.0).map(|kibi| (kibi * 1024.0).round() as u64);
    scaled.filter(|&amount| amount <= most).map_or_else(|| cell.count(0..=most), Ok)
}

/// `[D-]HH:MM:SS`, `MM:SS` or seconds.
fn duration(cell: Cell<'_>) -> Result<Duration, InputError> {
    let clock = match cell.text.matches(':').count() {
        0 => return cell.seconds(),
        _ if cell.text.chars().all(|c| matches!(c, '0' | ':' | '-')) => return Ok(Duration::ZERO),
        1 if !cell.text.contains('-') => format!("0:{}", cell.text),
        _ => cell.text.to_owned(),
    };
    parse_duration(&clock).map_err(|_| cell.is_not("a duration such as 2-12:00:00, up to 10 years"))
}

/// `2800Mc` is for each CPU, `64Gn` for each node, and `64G` for the whole job.
fn memory_per_node(cell: Cell<'_>, nodes: u64, cpus: u64) -> Result<Mib, InputError> {
    let size = cell.text.trim_end_matches(['c', 'n', '?']);
    if size.trim_end_matches(['K', 'M', 'G', 'T']) == "0" {
        return Ok(Mib::ZERO);
    }
    let Mib(mib) = size.parse().map_err(|_| cell.is_not("a size such as 64G or 2800Mc"))?;
    let total = match cell.text.chars().last() {
        Some('c') => mib * cpus,
        Some('n') => mib * nodes,
        _ => mib,
    };
    Ok(Mib(total.div_ceil(nodes)).min(Mib::MAX))
}
