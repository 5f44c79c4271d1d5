//! Which jobs a command is about.

use std::collections::BTreeSet;
use std::str::FromStr;

use berth_api::{ArraySpec, Job};
use berth_core::hostlist;

use super::job::{State, label, partition};
use crate::Mistake;

/// `7`, `7_3`, `7_[1-3,8]` or `7.batch`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobSpec {
    pub id: u64,
    pub indices: Option<BTreeSet<u32>>,
    pub step: Option<String>,
}

impl JobSpec {
    /// With commas or spaces between them, but for the commas inside brackets.
    pub fn list(words: &[String]) -> Result<Vec<Self>, Mistake> {
        hostlist::split(&words.join(",")).map(str::parse).collect()
    }

    pub fn covers(&self, job: &Job) -> bool {
        let is_element = job.array_id == Some(self.id);
        match &self.indices {
            Some(indices) => is_element && job.array_index.is_some_and(|it| indices.contains(&it)),
            None => is_element || job.id == self.id,
        }
    }
}

impl FromStr for JobSpec {
    type Err = Mistake;

    fn from_str(text: &str) -> Result<Self, Mistake> {
        let invalid =
            |hint: &dyn std::fmt::Display| Mistake::new(format!("Invalid job id {text}: {hint}"));
        let (job, step) = text.split_once('.').map_or((text, None), |(job, it)| (job, Some(it)));
        let (id, indices) = job.split_once('_').unwrap_or((job, "*"));
        let id = id.parse().map_err(|_| invalid(&"write one such as 7, 7_3 or 7_[1-3]"))?;
        let bare = indices.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(indices);
        let array = (bare != "*").then(|| bare.parse::<ArraySpec>()).transpose();
        let indices = array.map_err(|error| invalid(&error))?.map(|array| array.indices);
        Ok(Self { id, indices, step: step.map(str::to_owned) })
    }
}

/// A job must match something in each list that is not empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    pub users: Vec<String>,
    pub states: Vec<State>,
    pub names: Vec<String>,
    pub partitions: Vec<String>,
    pub accounts: Vec<String>,
    pub qos: Vec<String>,
    pub reservations: Vec<String>,
    pub nodes: Vec<String>,
}

impl Filter {
    pub fn admits(&self, job: &Job) -> bool {
        fn meet<'a>(wanted: &[String], own: impl IntoIterator<Item = &'a str>) -> bool {
            wanted.is_empty() || own.into_iter().any(|own| wanted.iter().any(|it| it == own))
        }
        let state = State::of(job);
        (self.states.is_empty() || self.states.iter().any(|it| [state, State::ALL].contains(it)))
            && meet(&self.users, [job.user.as_str()])
            && meet(&self.names, [job.name.as_str()])
            && meet(&self.partitions, partition(job).split(',').chain([job.queue.as_str()]))
            && meet(&self.accounts, label(job, "account"))
            && meet(&self.qos, label(job, "qos"))
            && meet(&self.reservations, job.reservation.as_deref())
            && meet(&self.nodes, job.hosts.iter().map(|host| host.node.as_str()))
    }
}
