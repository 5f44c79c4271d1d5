//! What a user asks of a job. It has no way to name an account, a volume or a priority class, so a
//! job's pods are the plainest that its namespace could have made itself.

use std::collections::BTreeMap;

use berth_api::{Io, Job, OsText, Request, Submission};
use berth_kube_objects::demand::MOST_DEVICES;
use serde::{Deserialize, Serialize};

/// A script travels in an annotation, and a pod's may have 256 KiB in all.
const LARGEST_SCRIPT: usize = 128 << 10;
/// Each is an object in the cluster's database.
const MOST_ELEMENTS: usize = 1000;
const MOST_NODES: usize = 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub image: String,
    /// With `script`, the first word only names the script.
    pub command: Vec<String>,
    pub script: Option<String>,
    pub env: BTreeMap<String, String>,
    pub request: Request,
    pub name: Option<String>,
    pub queue: Option<String>,
    pub array: Option<String>,
    pub after: Option<String>,
    pub retry: u32,
    pub restartable: bool,
    pub io: Io,
    pub hold: bool,
    pub cancel: bool,
    /// Why it could not be read.
    #[serde(skip)]
    pub mistake: Option<String>,
}

impl Spec {
    /// The submitter's directory and umask stay behind, as they mean nothing in an image.
    pub fn of(submission: &Submission) -> Result<Self, String> {
        let Submission { output, virtual_spec, reservation, priority, image, .. } = submission;
        refuse(output.is_some(), "--output", "use `berth logs`")?;
        refuse(virtual_spec.is_some(), "--virtual", "the cluster's nodes have their own GPUs")?;
        refuse(reservation.is_some(), "--reservation", "use a --queue")?;
        refuse(*priority != 0, "--priority", "use a --queue that has a priority")?;
        let text = |text: &OsText| match text {
            OsText::Utf8(text) => Ok(text.clone()),
            OsText::Bytes(_) => {
                Err("on Kubernetes a command, a script and --env must be UTF-8".to_owned())
            }
        };
        let variable = |(name, value): (&String, _)| Ok((name.clone(), text(value)?));
        let spec = Self {
            image: image.as_ref().map(text).transpose()?.unwrap_or_default(),
            command: submission.command.iter().map(text).collect::<Result<_, _>>()?,
            script: submission.script.as_ref().map(text).transpose()?,
            env: submission.environment.iter().map(variable).collect::<Result<_, String>>()?,
            request: submission.request.clone(),
            name: submission.name.clone(),
            queue: submission.queue.clone(),
            array: submission.array.clone(),
            after: submission.after.clone(),
            retry: submission.retry,
            restartable: submission.restartable,
            io: submission.io,
            hold: submission.hold,
            cancel: false,
            mistake: None,
        };
        spec.settle().map(|_| spec)
    }

    /// Checks all that needs no cluster, and gives the job as it will be listed.
    pub fn settle(&self) -> Result<Job, String> {
        if let Some(mistake) = &self.mistake {
            return Err(format!("its spec cannot be read: {mistake}"));
        } else if self.image.is_empty() {
            return Err("a job on Kubernetes runs in a container; add --image NAME".to_owned());
        } else if self.image.starts_with(['/', '.']) || self.image.contains(char::is_whitespace) {
            return Err("--image: on Kubernetes, name an image in a registry".to_owned());
        }
        let job = self.to_submission().settle().map_err(|error| error.to_string())?;
        refuse(job.request.compute_percent.is_some(), "--mps", "drop it")?;
        let elements = job.array.as_ref().map_or(0, |array| array.size);
        at_most(job.request.gpus, MOST_DEVICES, "devices on a node")?;
        at_most(job.request.nodes, MOST_NODES, "nodes")?;
        at_most(elements, MOST_ELEMENTS, "elements")?;
        at_most(self.script.as_ref().map_or(0, String::len), LARGEST_SCRIPT, "bytes of script")?;
        Ok(Job { directory: String::new(), ..job })
    }

    fn to_submission(&self) -> Submission {
        let variable = |(name, value): (&String, &String)| (name.clone(), value.as_str().into());
        Submission {
            image: Some(self.image.as_str().into()),
            command: self.command.iter().map(|word| word.as_str().into()).collect(),
            environment: self.env.iter().map(variable).collect(),
            request: self.request.clone(),
            name: self.name.clone(),
            queue: self.queue.clone(),
            array: self.array.clone(),
            after: self.after.clone(),
            retry: self.retry,
            restartable: self.restartable,
            io: self.io,
            ..Submission::default()
        }
    }
}

pub(crate) fn refuse(is_given: bool, flag: &str, instead: &str) -> Result<(), String> {
    if is_given { Err(format!("{flag} is not available on Kubernetes; {instead}")) } else { Ok(()) }
}

fn at_most(wanted: usize, most: usize, what: &str) -> Result<(), String> {
    let refusal = || format!("on Kubernetes a job may have {most} {what}, not {wanted}");
    (wanted <= most).then_some(()).ok_or_else(refusal)
}
