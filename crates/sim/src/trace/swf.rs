//! The Standard Workload Format of the Parallel Workloads Archive.

use berth_core::request::{Request, Shape};
use berth_core::units::{Mib, MilliCpus, Time};

use super::{Sizes, Trace, TraceJob};
use crate::cell::Cell;
use crate::cluster::Machine;
use crate::{Cluster, InputError, Source};

const FIELDS: usize = 18;
const MOST_PROCESSORS: u64 = MilliCpus::MAX.0 / MilliCpus::ONE.0;

pub(super) fn detect(source: &Source) -> bool {
    source.lines().take(1000).any(|(_, line)| is_job(line) && fields(line).len() >= FIELDS)
}

pub(super) fn read(source: &Source) -> Result<Trace, InputError> {
    let mut trace = Trace { sizes: Sizes::Processors, ..Trace::default() };
    let epoch = header(source, "UnixStartTime").map(|cell| cell.offset_time(1.0)).transpose()?;
    let (mut never_ran, mut resized) = (0, 0);
    let is_comment =
        |line: &str| line.trim_start().starts_with(';') || matches!(fields(line)[..], [] | ["```"]);
    // Titles may stand above the first job, but below it every line counts.
    let lines = source.lines().filter(|(_, line)| !is_comment(line));
    for (offset, line) in lines.skip_while(|(_, line)| !is_job(line)) {
        let fields = fields(line);
        if fields.len() != FIELDS {
            let column = (fields.len().min(FIELDS) + 1).to_string();
            let problem = format!("a job has {FIELDS} fields, and this has {}", fields.len());
            return Err(source.error_at(offset, &column, problem));
        }
        let cell = |place: usize, column| Cell { source, offset, column, text: fields[place - 1] };
        let known = |place, column| Some(cell(place, column)).filter(|c| c.number() != Some(-1.0));
        let size = |place, column| {
            known(place, column).map_or(Ok(0), |cell| cell.count(0..=MOST_PROCESSORS))
        };
        let time = |place, column| known(place, column).map(Cell::seconds).transpose();

        let submitted = cell(2, "2 (submit time)").offset_time(1.0)?;
        let (given, asked) = (size(5, "5 (processors)")?, size(8, "8 (requested processors)")?);
        let processors = if asked > 0 { asked } else { given };
        let time_limit = time(9, "9 (requested time)")?.filter(|limit| !limit.is_zero());
        let Some(run) = time(4, "4 (run time)")?.filter(|_| processors > 0) else {
            never_ran += 1;
            continue;
        };
        resized += usize::from(given != processors);
        let shape = Shape { cpus: MilliCpus::whole(processors), ..Shape::default() };
        let request = Request { time_limit, ..Request::new(shape) };
        let submitted = Time(submitted.0 + epoch.unwrap_or_default().0);
        trace.jobs.push(TraceJob::new(fields[0], fields[11], request, submitted, run));
    }
    trace.note_count(never_ran, "with no run time or size cannot be replayed");
    trace.note_count(resized, "got another size than requested; the requested size is replayed");

    let cpus = match header(source, "MaxProcs").or_else(|| header(source, "MaxNodes")) {
        Some(cell) => MilliCpus::whole(cell.count(1..=MOST_PROCESSORS)?),
        None => {
            trace.notes.push("there is no MaxProcs line, so the widest job sets the size".into());
            trace.jobs.iter().map(|job| job.request.shape.cpus).max().unwrap_or_default()
        }
    };
    let machine = Machine::new("machine".to_owned(), cpus, Mib::MAX, []);
    Ok(Trace { cluster: Some(Cluster { machines: vec![machine] }), ..trace })
}

fn fields(line: &str) -> Vec<&str> {
    let is_separator = |c: char| c.is_whitespace() || c == ',' || c == ';';
    line.split(is_separator).filter(|field| !field.is_empty()).collect()
}

/// Mostly numbers, so that a job with a bad field is not taken for a title.
fn is_job(line: &str) -> bool {
    let fields = fields(line);
    let numbers = fields.iter().filter(|field| field.parse::<f64>().is_ok()).count();
    !line.trim_start().starts_with(';') && numbers > 1 && numbers * 2 > fields.len()
}

/// The value in a line such as `; MaxProcs: 100`.
fn header<'a>(source: &'a Source, key: &'a str) -> Option<Cell<'a>> {
    source.lines().take_while(|(_, line)| !is_job(line)).find_map(|(offset, line)| {
        let (name, value) = line.trim_start().strip_prefix(';')?.split_once(':')?;
        let text = fields(value).first().copied().filter(|&text| text != "-1")?;
        name.trim().eq_ignore_ascii_case(key).then_some(Cell { source, offset, column: key, text })
    })
}
