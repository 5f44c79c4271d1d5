//! What `--virtual` takes.

use std::fmt;
use std::path::Path;

use super::catalogue::{Board, Model, model_ids};
use super::machine::{Host, SYSTEMS, System, VirtualMachine};
use super::report::{self, ReportError};
use super::{MAX_GPUS, MAX_MACHINES};

/// Virtual machines, as `dgx-h100:4`, `a100-40gb:2,t4` or a file of `nvidia-smi -q -x` output.
///
/// It prints in one canonical form, which parses back to an equal value from any directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VirtualSpec(Source);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Source {
    Systems {
        system: &'static System,
        count: usize,
    },
    /// One entry for each GPU, in index order.
    Cards(Vec<&'static Model>),
    Report {
        path: String,
        boards: Vec<Board>,
    },
}

/// Text that describes no virtual machine.
#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error(
        "{0:?} is no virtual machine, GPU model or file; choose a machine ({systems}), \
         GPUs as MODEL:COUNT ({models}), or a file of `nvidia-smi -q -x` output",
        systems = SYSTEMS.each_ref().map(|system| system.id).join(", "),
        models = model_ids().join(", "),
    )]
    Unknown(String),
    #[error("{item:?} needs a count from 1 to {most}, as in {id}:2")]
    Count { item: String, id: &'static str, most: usize },
    #[error("a virtual machine takes at most {MAX_GPUS} GPUs, not {0}")]
    TooManyGpus(usize),
    #[error("{0} is a whole machine and cannot be part of a list; write {0}:2 for two of them")]
    SystemInList(&'static str),
    #[error("{path:?} {problem}")]
    Report { path: String, problem: ReportError },
}

impl VirtualSpec {
    /// Reads the file, if `text` names one. A machine or model wins over a file of the same name.
    pub fn parse(text: &str) -> Result<Self, SpecError> {
        let source = match parse_names(text) {
            Err(_) if names_a_file(text) => load_report(text)
                .map_err(|problem| SpecError::Report { path: text.to_owned(), problem }),
            named => named,
        };
        source.map(Self)
    }

    /// Fresh machines named `virtual-1`, `virtual-2` and so on, the same on every call.
    pub fn machines(&self) -> Vec<VirtualMachine> {
        let (host, boards, count) = self.parts();
        (1..=count).map(|number| host.assemble(format!("virtual-{number}"), &boards)).collect()
    }

    /// One such machine, whose UUIDs follow from its name.
    pub fn machine_named(&self, name: &str) -> VirtualMachine {
        let (host, boards, _) = self.parts();
        host.assemble(name.to_owned(), &boards)
    }

    fn parts(&self) -> (Host, Vec<Board>, usize) {
        let loose = |boards: Vec<Board>| (Host::for_loose_cards(boards.len()), boards, 1);
        match &self.0 {
            Source::Systems { system, count } => (Host::of_system(system), system.boards(), *count),
            Source::Cards(models) => loose(models.iter().map(|model| model.board()).collect()),
            Source::Report { boards, .. } => loose(boards.clone()),
        }
    }
}

impl fmt::Display for VirtualSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::Systems { system, count: 1 } => f.write_str(system.id),
            Source::Systems { system, count } => write!(f, "{}:{count}", system.id),
            Source::Cards(models) => {
                let runs = models.chunk_by(|a, b| a.id == b.id);
                let runs: Vec<_> = runs.map(|run| format!("{}:{}", run[0].id, run.len())).collect();
                f.write_str(&runs.join(","))
            }
            Source::Report { path, .. } => f.write_str(path),
        }
    }
}

fn parse_names(text: &str) -> Result<Source, SpecError> {
    let mut models = Vec::new();
    for item in text.split(',').map(str::trim) {
        let (name, count) = item.split_once(':').unwrap_or((item, "1"));
        let name = name.trim_end();
        let count_up_to = |most, id| {
            let count = count.trim_start().parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| SpecError::Count { item: item.to_owned(), id, most })
        };
        if let Some(system) = System::by_id(name) {
            if text.contains(',') {
                return Err(SpecError::SystemInList(system.id));
            }
            return Ok(Source::Systems { system, count: count_up_to(MAX_MACHINES, system.id)? });
        }
        let model = Model::by_id(name).ok_or_else(|| SpecError::Unknown(name.to_owned()))?;
        models.extend(std::iter::repeat_n(model, count_up_to(MAX_GPUS, model.id)?));
    }
    if models.len() > MAX_GPUS {
        return Err(SpecError::TooManyGpus(models.len()));
    }
    Ok(Source::Cards(models))
}

/// Whether a complaint about a file would help more than a list of models.
fn names_a_file(text: &str) -> bool {
    text.contains('/') || text.to_ascii_lowercase().ends_with(".xml") || Path::new(text).is_file()
}

fn load_report(path: &str) -> Result<Source, ReportError> {
    let path = Path::new(path);
    let boards = report::load(path)?;
    let path = path.canonicalize()?.into_os_string().into_string();
    Ok(Source::Report { path: path.map_err(|_| ReportError::PathNotText)?, boards })
}
