//! All that is needed to run a job.

use std::collections::BTreeMap;
use std::path::Path;

use berth_core::request as core;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{InvalidRequest, Job, OsText, Request};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Submission {
    /// The command's or the script's file name, if absent.
    pub name: Option<String>,
    pub request: Request,
    /// The program and its arguments. With `script`, the first word only names the script.
    pub command: Vec<OsText>,
    pub script: Option<OsText>,
    /// An absolute path.
    pub directory: OsText,
    /// The job's whole environment, before Berth adds its own variables.
    pub environment: BTreeMap<String, OsText>,
    pub umask: u32,
    /// A file for the job's output, in which `%j` is the job's id, `%x` its name and `%%` a `%`.
    pub output: Option<OsText>,
    pub io: Io,
    /// A container image to run in.
    pub image: Option<OsText>,
    /// Whether the job may be stopped and run again from its beginning.
    pub restartable: bool,
    /// The virtual GPUs that the submitter expects; refused if the server has others.
    #[serde(rename = "virtual")]
    pub virtual_spec: Option<String>,
}

/// Where a job's input and output go. Output always reaches the log too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Io {
    /// Nowhere else.
    #[default]
    Batch,
    /// To the submitter, who connects to the job's stream once it starts.
    Pipes,
    /// To a terminal, which clients may join and leave.
    Terminal,
}

impl Default for Submission {
    fn default() -> Self {
        Self {
            name: None,
            request: Request::default(),
            command: Vec::new(),
            script: None,
            directory: "/".into(),
            environment: BTreeMap::new(),
            umask: 0o022,
            output: None,
            io: Io::Batch,
            image: None,
            restartable: false,
            virtual_spec: None,
        }
    }
}

impl Submission {
    pub const LONGEST_NAME: usize = 256;
    pub const LARGEST_SCRIPT: usize = 4 << 20;

    /// Checks all that needs no cluster. Gives the job as it will be listed, and its request.
    pub fn settle(&mut self) -> Result<(Job, core::Request), InvalidRequest> {
        let request = self.request.settle()?;
        self.check().map_err(InvalidRequest::Submission)?;
        let job = Job {
            name: self.name.clone().unwrap_or_else(|| self.default_name()),
            request: self.request.clone(),
            command: self.command.iter().map(|word| word.lossy().into_owned()).collect(),
            directory: self.directory.lossy().into_owned(),
            io: self.io,
            image: self.image.as_ref().map(|image| image.lossy().into_owned()),
            restartable: self.restartable,
            ..Job::default()
        };
        Ok((job, request))
    }

    fn check(&self) -> Result<(), String> {
        let paths = std::iter::once(&self.directory).chain(&self.output).chain(&self.image);
        let mut texts = self.command.iter().chain(self.environment.values()).chain(paths);
        let is_bad_variable = |name: &&String| name.is_empty() || name.contains(['=', '\0']);
        if self.command.first().is_none_or(|program| program.as_bytes().is_empty()) {
            Err("there is nothing to run; give a command, as in -- python train.py".into())
        } else if texts.any(|text| text.as_bytes().contains(&0)) {
            Err("a command, path or variable cannot hold a NUL character".into())
        } else if let Some(name) = self.environment.keys().find(is_bad_variable) {
            Err(format!("{name:?} cannot be the name of an environment variable"))
        } else if !self.directory.as_bytes().starts_with(b"/") {
            Err("the directory must be an absolute path".into())
        } else if self.name.as_ref().is_some_and(|name| !is_good_name(name)) {
            Err(format!("--name must have from 1 to {} characters, and no NUL", Self::LONGEST_NAME))
        } else if self
            .script
            .as_ref()
            .is_some_and(|script| script.as_bytes().len() > Self::LARGEST_SCRIPT)
        {
            Err(format!(
                "a script may have {} MiB; to run a larger file, put -- before it",
                Self::LARGEST_SCRIPT >> 20
            ))
        } else if self
            .image
            .as_ref()
            .is_some_and(|image| matches!(image.as_bytes(), [] | [b'-', ..]))
        {
            Err("--image needs a file or an image's name".into())
        } else if self.restartable && self.io != Io::Batch {
            Err("only a submitted job can be restartable, since input cannot be replayed".into())
        } else if self.umask > 0o777 {
            Err("the umask must be at most 511 (0o777)".into())
        } else {
            Ok(())
        }
    }

    fn default_name(&self) -> String {
        let program = self.command.first().map(AsRef::<Path>::as_ref).and_then(Path::file_name);
        program.map_or("job".into(), |name| {
            name.to_string_lossy().chars().take(Self::LONGEST_NAME).collect()
        })
    }
}

fn is_good_name(name: &str) -> bool {
    (1..=Submission::LONGEST_NAME).contains(&name.chars().count()) && !name.contains('\0')
}
