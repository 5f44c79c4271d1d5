//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

use crate::commands::{
    agent, backup, dashboard, deploy, doctor, fabric, jobs, logs, metrics, nodes, predict, reserve,
    run, serve, shims, sim, slurm, storage, submit, token,
};
use crate::failure::BAD_INPUT;
use crate::output::{Format, note};
use crate::remote::Host;
use crate::top::Top;

/// Gives each job exactly the GPU it needs: whole cards, a MIG slice or a share of memory.
///
/// To try it without a GPU: berth run --virtual dgx-a100 --mig 2 -- printenv CUDA_VISIBLE_DEVICES
#[derive(Debug, Parser)]
#[command(name = "berth", version, max_term_width = 100)]
pub struct Line {
    /// Run the command on this machine, over SSH; `jobs` and `nodes` merge several
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Elsewhere"
    )]
    pub host: Vec<Host>,
    /// The directory of the client that has started this command over SSH
    #[arg(long, hide = true)]
    pub over_ssh: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a command as a job, and wait for it
    Run(run::Run),
    /// Queue a script or a command, and print the job's number
    Submit(submit::Submit),
    /// List jobs
    Jobs(crate::commands::list::List),
    /// Show all about a job
    Show(jobs::One),
    /// Say why a job waits, or why it ended
    Why(jobs::One),
    /// Print a job's output
    Logs(logs::Logs),
    /// Wait for jobs to end, and exit with the status of the first that failed
    Wait(jobs::Several),
    /// Cancel jobs: TERM, then KILL
    Cancel(jobs::Several),
    /// Keep waiting jobs from starting
    Hold(jobs::Several),
    /// Let held jobs start
    Release(jobs::Several),
    /// Change a waiting job, or a running one's name or time limit
    Update(jobs::Update),
    /// Rejoin the terminal of a job started with `run --pty`
    Attach(run::Attach),
    /// Open a second terminal, or run a command, in a running job
    Exec(run::Exec),
    /// Draw the GPUs and who holds them
    Nodes(nodes::Nodes),
    /// Print a link that signs a browser in to the dashboard, and serve it if the server does not
    Dashboard(dashboard::Dashboard),
    /// Show all this on a made-up cluster, which needs no GPU and no root
    Demo(crate::commands::demo::Demo),
    /// Watch the GPUs and the queue, live
    Top(Top),
    /// List the queues, their limits and their use
    Queues(Format),
    /// Sum GPU-hours, energy and cost, and list idle and oversized jobs
    Usage(crate::commands::usage::Usage),
    /// Set GPUs aside for some users, or for maintenance
    Reserve(reserve::Reserve),
    /// Drain a GPU and turn MIG on or off
    Mig(nodes::Mig),
    /// Keep new jobs off a node or a GPU
    Drain(nodes::Drain),
    /// Put a node or a GPU back in service, and forget its faults
    Resume(nodes::Resume),
    /// Check this machine and the server
    Doctor(doctor::Doctor),
    /// Install sbatch, squeue, bsub and their kin, for scripts and programs that call them
    Shims(shims::Shims),
    /// Turn bare servers into a GPU cluster, and prove that it works
    #[command(subcommand)]
    Deploy(deploy::Deploy),
    /// Set up a Slurm cluster on which Berth picks, shares and carves the GPUs
    #[command(subcommand)]
    Slurm(slurm::Slurm),
    /// Read, check, design or export the cluster's network
    #[command(subcommand)]
    Fabric(fabric::Fabric),
    /// Find how many GPUs a file system can feed, by the MLPerf Storage method
    #[command(subcommand)]
    Storage(storage::Storage),
    /// Predict how long a collective or a training step takes
    #[command(subcommand)]
    Predict(predict::Predict),
    /// Try the planner on a trace
    #[command(subcommand)]
    Sim(sim::Sim),
    /// Run the server in the foreground
    Serve(serve::Serve),
    /// Make, list or revoke tokens for the server's TCP listener
    #[command(subcommand)]
    Token(token::Token),
    /// Print alert rules or a Grafana dashboard for the server's /metrics
    #[command(subcommand)]
    Metrics(metrics::Metrics),
    /// Serve a node's GPUs to its kubelet or to Slurm; the Helm chart or a systemd unit runs this
    Agent(agent::Agent),
    /// Have the server read berth.toml again, and say what is wrong with it
    Reload(Format),
    /// Stop the server; running jobs go on, and the next server takes them up
    Shutdown {
        /// Cancel every job first
        #[arg(long)]
        cancel_jobs: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Copy the server's database to a file, while it runs or not
    Backup(backup::BackupFile),
    /// Put a backup in place of a stopped server's database, which is kept
    Restore(backup::BackupFile),
    /// Add the history in a single server's backup to this cluster's
    Import(backup::BackupFile),
    /// Print a script for root that keeps the GPUs from plain logins
    DenyLogins,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command
    Man(crate::commands::man::Pages),
    /// Print the OpenAPI document of the HTTP API
    Openapi,
}

impl Command {
    /// The name of a command that only a local server can answer, and what Kubernetes has for it.
    pub fn local_only(&self) -> Option<(&'static str, Instead)> {
        const LOCAL: &str = "for a local server, set BERTH_ENGINE=local";
        const NO_TOKEN: &str = "`berth dashboard` needs none";
        let (name, kubernetes, slurm) = match self {
            Self::Reserve(_) => (
                "reserve",
                "use a queue with a guarantee, or a taint",
                "use `scontrol create reservation`, and then --reservation",
            ),
            Self::Mig(_) => (
                "mig",
                "set switch_mig_mode in the ConfigMap berth",
                "on a managed cluster, set switch_mig_mode in berth.toml",
            ),
            Self::Drain(_) => (
                "drain",
                "use `kubectl cordon`",
                "use `scontrol update NodeName=NODE State=DRAIN Reason=WHY`",
            ),
            Self::Resume(_) => (
                "resume",
                "use `kubectl uncordon`",
                "use `scontrol update NodeName=NODE State=RESUME`",
            ),
            Self::Reload(_) => (
                "reload",
                "the ConfigMap berth is followed as it changes",
                "use `scontrol reconfigure`, and restart Berth's server if there is one",
            ),
            Self::Token(_) => ("token", NO_TOKEN, NO_TOKEN),
            Self::Shutdown { .. } => ("shutdown", LOCAL, LOCAL),
            _ => return None,
        };
        Some((name, Instead { kubernetes, slurm }))
    }

    /// These exit with a job's status, so Berth's own failures need one that jobs seldom use.
    pub fn returns_job_status(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Wait(_) | Self::Attach(_) | Self::Exec(_))
    }
}

/// What a cluster has in place of a command.
pub struct Instead {
    pub kubernetes: &'static str,
    pub slurm: &'static str,
}

/// Prints help, or a mistake as one line, and then gives the exit status.
pub fn parse() -> Result<Line, ExitCode> {
    Line::try_parse().map_err(|error| {
        if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
        {
            let message = error.render().to_string();
            note(match crate::misremembered::tip(&error) {
                Some(tip) => format!("{}; {tip}", mistake_in(&message)),
                None => one_line(&message),
            });
        } else {
            error.print().ok();
        }
        ExitCode::from(if error.use_stderr() { BAD_INPUT as u8 } else { 0 })
    })
}

/// Keeps the mistake and the first tip.
pub fn one_line(message: &str) -> String {
    let tip = message.lines().find_map(|line| line.trim_start().strip_prefix("tip: "));
    mistake_in(message) + &tip.map(|tip| format!("; {tip}")).unwrap_or_default()
}

fn mistake_in(message: &str) -> String {
    let mistake = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let flat = mistake.split_whitespace().collect::<Vec<_>>().join(" ");
    flat.replace("invalid digit found in string", "write a whole number, with no unit")
        .replace("invalid float literal", "write a number, with no unit")
}
