//! A job as users name it: `7`, or for an element of an array, `7_3` or `7[3]`.
//! Where several will do, also `7,8` and `7_[1-3,8]`, as `berth jobs` prints it.

use std::str::FromStr;

use berth_api::Job;
use berth_api::client::ClientError;
use berth_dialects::slurm::report::JobSpec;

use crate::engine::Engine;
use crate::failure::Failure;

/// The help of an argument that is a [`JobName`], and of one that is [`JobNames`].
pub const ONE: &str = "A job's number, or 7_3 for element 3 of array 7";
pub const SEVERAL: &str = "Jobs' or arrays' numbers, or elements, as in 7_3 or 7_[1-3,8]";
const NO_NUMBER: &str = "write a job's number, as `berth jobs` shows it";

#[derive(Debug, Clone)]
pub struct JobNames(pub Vec<JobSpec>);

#[derive(Debug, Clone, Copy)]
pub struct JobName {
    pub id: u64,
    pub index: Option<u32>,
}

impl JobName {
    pub async fn id(self, engine: &Engine) -> Result<u64, ClientError> {
        match self.index {
            Some(index) => Ok(engine.element(self.id, index).await?.id),
            None => Ok(self.id),
        }
    }

    pub async fn find(self, engine: &Engine) -> Result<Job, ClientError> {
        engine.job(self.id(engine).await?).await
    }
}

impl FromStr for JobName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let element = text.split_once('_').or_else(|| text.strip_suffix(']')?.split_once('['));
        let (id, index) = element.map_or((text, None), |(id, index)| (id, Some(index)));
        match (id.parse(), index.map(str::parse).transpose()) {
            (Ok(id), Ok(index)) => Ok(Self { id, index }),
            _ if text.parse::<JobNames>().is_ok() => Err("name one job, or one element, as in 7_3"),
            _ => Err(NO_NUMBER),
        }
    }
}

impl JobNames {
    pub fn each(&self) -> impl Iterator<Item = JobName> {
        self.0.iter().flat_map(|JobSpec { id, indices, .. }| {
            let elements = indices.iter().flatten().copied().map(Some);
            elements
                .chain(indices.is_none().then_some(None))
                .map(|index| JobName { id: *id, index })
        })
    }
}

impl FromStr for JobNames {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let as_in_slurm = text.replace("_[", "[").replace('[', "_[");
        let specs = JobSpec::list(&[as_in_slurm]).map_err(|_| NO_NUMBER)?;
        let are_jobs = !specs.is_empty() && specs.iter().all(|spec| spec.step.is_none());
        are_jobs.then_some(Self(specs)).ok_or(NO_NUMBER)
    }
}

/// Replaces each `7_3` in a dependency with that element's own number, which is all that engines take.
pub async fn number_elements(dependency: &str) -> Result<String, Failure> {
    let is_part = |character: char| character.is_ascii_digit() || character == '_';
    let (mut numbered, mut engine) = (String::new(), None);
    for piece in dependency.split_inclusive(|character| !is_part(character)) {
        let word = piece.trim_end_matches(|character| !is_part(character));
        let Ok(element @ JobName { index: Some(_), .. }) = word.parse() else {
            numbered += piece;
            continue;
        };
        let engine = match &mut engine {
            Some(engine) => engine,
            none => none.insert(Engine::resume().await?),
        };
        numbered += &format!("{}{}", element.id(engine).await?, &piece[word.len()..]);
    }
    Ok(numbered)
}
