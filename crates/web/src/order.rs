//! The submit form's fields, and the job that they ask for.

use std::fmt::Display;
use std::str::FromStr;

use berth_api::{Request, Submission};
use berth_core::mig::MigRequest;
use berth_core::units::{Mib, MilliCpus, parse_count, parse_duration};
use serde::Deserialize;

/// As they were typed. One that is empty was not given.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Order {
    command: String,
    name: String,
    kind: Kind,
    count: String,
    model: String,
    mig: String,
    share: String,
    nodes: String,
    cpus: String,
    memory: String,
    time: String,
    queue: String,
    image: String,
    directory: String,
    hold: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Whole,
    Mig,
    Share,
    #[default]
    None,
}

impl Order {
    pub(crate) fn submission(&self) -> Result<Submission, String> {
        let command = self.command.replace("\r\n", "\n");
        let program = command.split_whitespace().next().ok_or("Command: say what to run")?;
        let program = program.rsplit('/').find(|part| !part.is_empty()).unwrap_or(program);
        let own_name = || program.chars().take(Submission::LONGEST_NAME).collect();
        Ok(Submission {
            name: Some(given(&self.name).map_or_else(own_name, str::to_owned)),
            request: self.request()?,
            queue: given(&self.queue).map(str::to_owned),
            hold: !self.hold.is_empty(),
            command: ["/bin/sh", "-c", command.trim()].map(Into::into).into(),
            directory: self.directory.trim().into(),
            image: given(&self.image).map(Into::into),
            ..Submission::default()
        })
    }

    fn request(&self) -> Result<Request, String> {
        let has_gpus = self.kind != Kind::None;
        let mig = (self.kind == Kind::Mig).then(|| needed::<MigRequest>("MIG device", &self.mig));
        let share = (self.kind == Kind::Share).then(|| needed::<Mib>("GPU memory", &self.share));
        let time_limit = field("Time limit", &self.time, parse_duration)?;
        Ok(Request {
            nodes: field("Nodes", &self.nodes, parse_count)?.unwrap_or(1),
            gpus: if has_gpus {
                field("How many", &self.count, parse_count)?.unwrap_or(1)
            } else {
                0
            },
            gpu_model: given(&self.model).filter(|_| has_gpus).map(str::to_owned),
            mig: mig.transpose()?.map(|mig| mig.to_string()),
            gpu_memory_mib: share.transpose()?.map(|size| size.0),
            cpus: field("CPUs", &self.cpus, MilliCpus::from_str)?.map(MilliCpus::as_cpus),
            memory_mib: field("Host memory", &self.memory, Mib::from_str)?.map(|size| size.0),
            time_limit_s: time_limit.map(|limit| limit.as_secs()),
            ..Request::default()
        })
    }
}

fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

fn field<T, E: Display>(
    label: &str,
    text: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    given(text).map(parse).transpose().map_err(|mistake| format!("{label}: {mistake}"))
}

fn needed<T: FromStr<Err: Display>>(label: &str, text: &str) -> Result<T, String> {
    field(label, text, T::from_str)?.ok_or_else(|| format!("{label}: say how large"))
}
