//! `serve` and `shutdown`.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use berth_api::UnfinishedJobs;
use berth_api::client::ClientError;
use berth_core::words::count;
use berth_gpu::virtual_gpus::VirtualSpec;
use berth_local::LocalEngine;
use berth_server::config::Config;
use berth_server::home::Home;
use berth_server::{ServeError, Server};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid, PidfdFlags, Resource};

use crate::connection::Connection;
use crate::failure::{Exit, Failure};
use crate::output::{Format, note, print};

/// How a background server tells the client that started it that another got there first.
pub const HOME_IS_TAKEN: i32 = 75;

/// Each running job and each waiting client takes one.
const OPEN_FILES: u64 = 65_536;

#[derive(Debug, clap::Args)]
pub struct Serve {
    /// What runs the jobs
    #[arg(long, value_enum, default_value = "local")]
    engine: EngineName,
    /// Settings [default: berth.toml in BERTH_HOME, /etc/berth or ~/.config/berth]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use virtual GPUs: a machine (dgx-h100:4), cards (a100-40gb:2) or a saved `nvidia-smi -q -x`
    #[arg(long = "virtual", value_name = "SPEC")]
    virtual_spec: Option<String>,
    /// Leave the terminal once ready; for the clients that start a server
    #[arg(long, hide = true)]
    background: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum EngineName {
    /// Processes on this machine
    Local,
}

impl Serve {
    pub fn execute(self) -> Exit {
        let home = Home::locate()?;
        let config =
            Config::load(self.config.as_deref().unwrap_or(home.config()), self.config.is_some())?;
        let mut virtual_spec =
            parse_spec(self.virtual_spec.as_ref().or(config.virtual_spec.as_ref()))?;
        if self.background {
            leave_client()?;
        }
        prepare_process();
        let server = match Server::open(home.clone(), config.clone()) {
            Err(ServeError::AlreadyRunning(_)) if self.background => return Ok(HOME_IS_TAKEN),
            opened => opened?,
        };
        if virtual_spec.is_none() {
            virtual_spec = parse_spec(server.unfinished_virtual_spec()?.as_ref())?;
        }
        let engine = match self.engine {
            EngineName::Local => {
                let spawner = vec![crate::SPAWNER.into()];
                LocalEngine::start(&home, &config, virtual_spec.as_ref(), spawner, server.events())?
            }
        };
        let log = self
            .background
            .then(|| File::options().create(true).append(true).mode(0o600).open(home.server_log()));
        let log = log.transpose()?;
        let virtual_spec = virtual_spec.map(|spec| spec.to_string());
        let hardware = virtual_spec
            .as_ref()
            .map(|spec| format!(" with virtual GPUs ({spec})"))
            .unwrap_or_default();
        server.run(Box::new(engine), virtual_spec, || {
            if let Some(log) = log {
                print(format!("started a server{hardware}; `berth shutdown` stops it")).ok();
                rustix::stdio::dup2_stdout(&log)
                    .and_then(|()| rustix::stdio::dup2_stderr(&log))
                    .ok();
            }
            tracing::info!("serving{hardware} at {}", home.socket().display());
        })?;
        Ok(0)
    }
}

pub fn parse_spec(text: Option<&String>) -> Result<Option<VirtualSpec>, Failure> {
    Ok(text.map(|text| VirtualSpec::parse(text)).transpose()?)
}

/// Lets go of the client's terminal, directory and open files, any of which could keep its caller
/// waiting for as long as the server lives.
#[allow(unsafe_code)]
fn leave_client() -> io::Result<()> {
    process::setsid()?;
    std::env::set_current_dir("/")?;
    let open = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for descriptor in open.filter(|&descriptor| descriptor > 2).collect::<Vec<i32>>() {
        // SAFETY: this process has opened nothing that is still open, so nothing here owns it.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

fn prepare_process() {
    let mut files = process::getrlimit(Resource::Nofile);
    files.current =
        files.current.max(Some(files.maximum.map_or(OPEN_FILES, |most| most.min(OPEN_FILES))));
    process::setrlimit(Resource::Nofile, files).ok();

    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    // A server without one of its threads would hang its clients. A restart loses nothing.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

pub async fn shut_down(cancel_jobs: bool, format: Format) -> Exit {
    let jobs = if cancel_jobs { UnfinishedJobs::Cancel } else { UnfinishedJobs::Leave };
    let server = match Connection::locate()?.client.shut_down(jobs).await {
        Err(ClientError::NoServer(_)) => {
            note("no server is running");
            return Ok(0);
        }
        answer => answer?,
    };
    wait_for_exit(server.pid);
    let left = server.running_jobs + server.waiting_jobs;
    if left > 0 {
        note(format!(
            "stopped, with {} left for the next server; those running go on",
            count(left, "job")
        ));
    } else if io::stderr().is_terminal() {
        note("stopped");
    }
    format.print(&server, |_| String::new())?;
    Ok(0)
}

/// So that the next command can start a server of its own.
pub fn wait_for_exit(pid: u32) {
    let pid = Pid::from_raw(pid.cast_signed());
    if let Some(Ok(process)) = pid.map(|pid| process::pidfd_open(pid, PidfdFlags::empty())) {
        poll(
            &mut [PollFd::new(&process, PollFlags::IN)],
            Some(&Timespec { tv_sec: 10, tv_nsec: 0 }),
        )
        .ok();
    }
}
