//! `submit`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use berth_api::{Io, OsText, Submission};

use crate::engine::{self, Engine};
use crate::failure::{Exit, Failure};
use crate::output::{Format, note};
use crate::render;
use crate::request::{RequestFlags, check_first_word, remark_on};

#[derive(Debug, clap::Args)]
#[command(
    override_usage = "berth submit [OPTIONS] SCRIPT [-- ARGUMENT...]\n       berth submit [OPTIONS] -- COMMAND..."
)]
pub struct Submit {
    /// A script, which is copied now, or - for standard input; and its arguments
    #[arg(value_name = "SCRIPT")]
    script: Vec<OsString>,
    /// The command, or more arguments for the script
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Make a job for each index, as in 1-100 or 0,3,10-20:2; with %8, at most 8 run at once
    #[arg(long, value_name = "INDICES[%N]", allow_hyphen_values = true)]
    array: Option<String>,
    /// Run the job again, up to N times, if it fails by itself
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    retry: u32,
    /// Wait for `berth release`
    #[arg(long)]
    hold: bool,
    /// Print the request as it was read, and submit nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    request: RequestFlags,
}

impl Submit {
    pub async fn execute(self) -> Exit {
        check_first_word(&self.script)?;
        let script = self.script.first().map(|path| read_script(path.as_ref())).transpose()?;
        let command = [self.script, self.command].concat();
        let chosen = engine::chosen()?;
        let mut submission = self.request.submission(chosen, command, script, Io::Batch)?;
        (submission.array, submission.retry, submission.hold) = (self.array, self.retry, self.hold);
        let preview = engine::settle(chosen, &mut submission)?;
        let is_shared = |path: &OsText| !["%a", "%j"].iter().any(|own| path.lossy().contains(own));
        if preview.array.is_some() && submission.output.as_ref().is_some_and(is_shared) {
            note("warning: the elements will overwrite each other's output; put %a in --output");
        }
        if self.dry_run {
            remark_on(&preview.request);
            let mut object = serde_json::to_value(&preview).map_err(io::Error::from)?;
            object["id"] = serde_json::Value::Null;
            self.format.print(&object, |_| render::job::preview(&preview))?;
        } else {
            let job = Engine::named(chosen).await?.submit(&submission).await?;
            remark_on(&job.request);
            self.format.print(&job, |job| job.id.to_string())?;
        }
        Ok(0)
    }
}

fn read_script(path: &Path) -> Result<Vec<u8>, Failure> {
    let refuse = |cause: &str| {
        let name = path.display();
        Failure::BadInput(format!(
            "{name}: {cause}; to run a command, put -- before it, as in -- python train.py"
        ))
    };
    let source: io::Result<Box<dyn Read>> = if path == Path::new("-") {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    let mut bytes = Vec::new();
    source
        .and_then(|source| {
            source.take(Submission::LARGEST_SCRIPT as u64 + 1).read_to_end(&mut bytes)
        })
        .map_err(|error| refuse(&format!("cannot read this script: {error}")))?;

    let script = berth_text::unix_script(bytes);
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if script.trim_ascii().is_empty() {
        return Err(refuse("the script is empty"));
    } else if first_line.contains(&0) || script.starts_with(b"\x7fELF") {
        return Err(refuse("this is a program, not a script"));
    } else if !script.starts_with(b"#!")
        && path.extension().is_some_and(|extension| extension == "py")
    {
        return Err(refuse("with no #! line it would be run by /bin/sh"));
    }
    let mut lines = script.split(|&byte| byte == b'\n');
    if lines.any(|line| line.starts_with(b"#SBATCH") || line.starts_with(b"#BSUB")) {
        note("warning: #SBATCH and #BSUB lines are not read; give the request as flags");
    }
    Ok(script)
}
