//! The Philly and Helios extracts, whose tenants each own some 8-GPU nodes.

use berth_core::policy::QueueSpec;
use berth_core::request::{Request, Shape};
use berth_core::units::MilliGpus;

use super::{Sizes, Trace, TraceJob};
use crate::cell::Cell;
use crate::table::{Table, UniqueNames};
use crate::{InputError, MOST_GPUS, Source};

pub(super) const PHILLY: [&str; 4] = ["timestamp", "duration", "num_gpus", "cluster"];
pub(super) const HELIOS: [&str; 6] =
    ["job_id", "user", "tenant", "submit_time", "num_chips", "duration_s"];
const GPUS_PER_NODE: u64 = 8;

/// The GPUs that each tenant owns.
#[derive(Debug, Clone, Default)]
pub struct Pools(Vec<(String, u64)>);

impl Pools {
    /// CSV of `vc,node num`.
    pub fn read(source: &Source) -> Result<Self, InputError> {
        let (table, [tenant, nodes]) = Table::open(source, ["vc", "node num"])?;
        let mut names = UniqueNames::default();
        table.rows(|row| pool(names.claim(row.get(tenant))?, row.get(nodes))).map(Self)
    }

    pub(crate) fn gpus(&self) -> usize {
        self.0.iter().map(|&(_, gpus)| gpus as usize).sum()
    }

    pub(crate) fn has(&self, tenant: &str) -> bool {
        self.0.iter().any(|(name, _)| name == tenant)
    }

    /// Each is guaranteed its own GPUs, and may borrow the others'.
    pub(crate) fn queues(&self) -> impl Iterator<Item = QueueSpec> {
        self.0.iter().map(|(name, gpus)| QueueSpec {
            guaranteed: Some(MilliGpus::whole(*gpus)),
            ..QueueSpec::named(name)
        })
    }
}

pub(super) fn read_philly(source: &Source) -> Result<Trace, InputError> {
    let (table, [submitted, run, gpus, tenant]) = Table::open(source, PHILLY)?;
    let mut rows = 0;
    let jobs = table.rows(|row| {
        rows += 1;
        let (tenant, request) = (row.get(tenant).name()?, request(row.get(gpus))?);
        let (submitted, run) = (row.get(submitted).date()?, row.get(run).seconds()?);
        let job = TraceJob::new(&rows.to_string(), tenant, request, submitted, run);
        Ok(TraceJob { queue: tenant.to_owned(), ..job })
    })?;
    Ok(Trace { jobs, sizes: Sizes::TotalGpus, ..Trace::default() })
}

pub(super) fn read_helios(source: &Source) -> Result<Trace, InputError> {
    let (table, [name, user, tenant, submitted, gpus, run]) = Table::open(source, HELIOS)?;
    let jobs = table.rows(|row| {
        let job = TraceJob::new(
            row.get(name).name()?,
            row.get(user).name()?,
            request(row.get(gpus))?,
            row.get(submitted).offset_time(1e6)?,
            row.get(run).seconds()?,
        );
        Ok(TraceJob { queue: row.get(tenant).name()?.to_owned(), ..job })
    })?;
    let pools = pools_in_comment(source, table.preamble())?;
    let mut trace = Trace { jobs, pools, sizes: Sizes::TotalGpus, ..Trace::default() };
    if table.column(&["walltime_limit_s"]).exists() {
        trace.notes.push("walltime_limit_s is ignored, since it would give away run times".into());
    }
    Ok(trace)
}

/// Reads a line such as `# per-VC pool sizes (nodes, 8 GPU/node): first=20, second=2`.
fn pools_in_comment(source: &Source, preamble: &str) -> Result<Option<Pools>, InputError> {
    let Some(offset) = preamble.find("pool sizes") else { return Ok(None) };
    let line = preamble[offset..].lines().next().unwrap_or_default();
    let items = line.split([' ', ',', ';', '\t', '"']).filter_map(|item| item.split_once('='));
    let pools =
        items.map(|(column, text)| pool(column.to_owned(), Cell { source, offset, column, text }));
    Ok(Some(Pools(pools.collect::<Result<_, _>>()?)).filter(|pools| pools.gpus() > 0))
}

fn pool(tenant: String, nodes: Cell<'_>) -> Result<(String, u64), InputError> {
    Ok((tenant, nodes.count(0..=MOST_GPUS as u64 / GPUS_PER_NODE)? * GPUS_PER_NODE))
}

fn request(gpus: Cell<'_>) -> Result<Request, InputError> {
    let devices = gpus.count(0..=MOST_GPUS as u64)? as usize;
    Ok(Request::new(Shape { devices, ..Shape::default() }))
}
