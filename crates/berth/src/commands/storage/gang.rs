//! Where a run takes place: here, on the nodes of the job that it is in, or in a job of its own.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use berth_api::Io;
use berth_api::terminal::Signals;
use berth_core::units::parse_count;
use berth_server::config::EngineName;
use berth_storage::hosts::{Gang, KEY_VARIABLE, Meeting, new_secret};
use clap::Parser;

use crate::commands::{block_on, run::follow};
use crate::engine::{self, Engine};
use crate::failure::{BAD_INPUT, Exit, Failure};
use crate::output::note;
use crate::request::RequestFlags;

/// Set in the pods that `--hosts` makes.
const IN_POD: &str = "BERTH_STORAGE_IN_POD";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Hosts")]
pub struct Hosts {
    /// Submit a job that runs on this many hosts [default: this host, or all of this job's]
    #[arg(long, visible_alias = "nodes", value_name = "N", value_parser = parse_count, allow_negative_numbers = true)]
    pub hosts: Option<usize>,
    /// Flags of `berth run` for that job, such as --queue, --on, --cpus, --image and --volume
    #[arg(last = true, requires = "hosts", value_name = "REQUEST")]
    request: Vec<OsString>,
}

#[derive(Parser)]
#[command(name = "berth storage ... --hosts N --", no_binary_name = true)]
struct Request {
    #[command(flatten)]
    flags: RequestFlags,
}

impl Hosts {
    /// Has each host do `work`, which gives the first host's exit status.
    pub fn each(
        self,
        directory: Option<PathBuf>,
        work: impl FnOnce(&Gang) -> Result<i32, berth_storage::Error>,
    ) -> Exit {
        let places = env::current_dir().into_iter().chain(directory.clone()).collect();
        let meeting = match self.hosts {
            Some(1) if self.request.is_empty() => None,
            _ => Meeting::from_variables(|name| env::var(name).ok(), places)?,
        };
        let meeting = meeting.filter(|it| self.hosts.is_none_or(|hosts| hosts == it.hosts));
        let name = env::var("BERTH_NODE")
            .unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into_owned());
        let gang = match (meeting, self.hosts) {
            (Some(meeting), _) => {
                if meeting.rank == 0 {
                    note(format!("{} hosts meet at {name}", meeting.hosts));
                }
                Gang::join(&name, &meeting)?
            }
            (None, Some(hosts @ 2..)) => return block_on(self.submit(hosts)),
            (None, _) if self.request.is_empty() => Gang::alone(&name),
            (None, _) => {
                let mistake = "--hosts 1 runs here; put `berth run` and its flags in front instead";
                return Err(Failure::BadInput(mistake.to_owned()));
            }
        };
        // The others wait for the first host to hang up, so it speaks before `gang` is dropped.
        let status = directory.as_deref().map_or(Ok(()), ensure_mounted).and_then(|()| work(&gang));
        Ok(status.unwrap_or_else(|error| match gang.abandon(error) {
            (error, true) => Failure::from(error).report(1),
            (berth_storage::Error::BadInput(_), false) => BAD_INPUT,
            (_, false) => 1,
        }))
    }

    /// How many pods it asks for, if it does. Their files are not this machine's.
    pub fn pods(&self) -> Result<Option<usize>, Failure> {
        let is_in_job = env::var_os(IN_POD).is_some() || env::var_os("MASTER_ADDR").is_some();
        match self.hosts {
            Some(hosts @ 2..) if !is_in_job => {
                Ok((engine::chosen()? == EngineName::Kubernetes).then_some(hosts))
            }
            _ => Ok(None),
        }
    }

    /// The job runs this same command line on each of its nodes.
    pub async fn submit(self, hosts: usize) -> Exit {
        let flags = Request::try_parse_from(&self.request).unwrap_or_else(|it| it.exit()).flags;
        if flags.counts_nodes() {
            return Err(Failure::BadInput("--hosts gives the nodes; drop --nodes".to_owned()));
        }
        let chosen = engine::chosen()?;
        let mut submission = flags.submission(chosen, env::args_os().collect(), None, Io::Pipes)?;
        submission.command[0] = match submission.image {
            Some(_) => "berth".into(),
            None => env::current_exe()?.into(),
        };
        submission.name.get_or_insert_with(|| "storage".to_owned());
        submission.environment.insert(KEY_VARIABLE.to_owned(), new_secret()?.into());
        let request = &mut submission.request;
        request.nodes = hosts;
        // Left to the one CPU that a job gets by default, the client would be the limit.
        request.all_cpus |= request.cpus.is_none();
        if chosen == EngineName::Kubernetes {
            if request.all_cpus || submission.image.is_none() {
                let mistake = "on Kubernetes, end with -- --image NAME --cpus N --volume CLAIM:PATH; \
                               the image needs `berth`";
                return Err(Failure::BadInput(mistake.to_owned()));
            }
            submission.environment.insert(IN_POD.to_owned(), "1".into());
        }
        engine::settle(chosen, &mut submission)?;
        let engine = Engine::named(chosen).await?;
        let mut signals = Signals::listen()?;
        let job = engine.submit(&submission).await?;
        follow(&engine, job, &mut signals, false).await
    }
}

/// A pod's own disk is not the storage to measure, and what is written there goes with the pod.
pub fn ensure_mounted(path: &Path) -> Result<(), berth_storage::Error> {
    let device = |path: &Path| path.metadata().ok().map(|it| it.dev());
    let is_own = Path::new(".").join(path).ancestors().find_map(device) == device(Path::new("/"));
    if !is_own || env::var_os(IN_POD).is_none() {
        return Ok(());
    }
    Err(berth_storage::Error::BadInput(format!(
        "{} is on no volume; add --volume CLAIM:PATH after the --",
        path.display()
    )))
}
