//! Translating between the server's runs and the supervisor's.

use berth_api::{self as api, OsText};
use berth_core::ids::JobId;
use berth_node::{JOB_VARIABLES, Prepared};
use berth_server::engine::{Launch, Outcome, RunId};

use crate::supervisor::{Assignment, Cause, Ending, Io, Output, Program, Status, Task};

pub(crate) fn run_name(run: RunId) -> String {
    format!("{}-{}", run.job, run.launch)
}

pub(crate) fn run_named(name: &str) -> Option<RunId> {
    let (job, launch) = name.split_once('-')?;
    Some(RunId { job: JobId(job.parse().ok()?), launch: launch.parse().ok()? })
}

/// `nodes` has the name and the prepared devices of each of the job's nodes.
pub(crate) fn assignment(launch: Launch, nodes: Vec<(String, Prepared)>) -> Assignment {
    let Launch { booking, name, mut submission, time_limit, grace, output } = launch;
    // A job submitted from inside another must not see that one's devices.
    submission.environment.retain(|variable, _| !JOB_VARIABLES.contains(&variable.as_str()));
    let node_names: Vec<&str> = nodes.iter().map(|(name, _)| name.as_str()).collect();
    let of_job = [
        ("BERTH_JOB_ID", booking.run.job.to_string()),
        ("BERTH_JOB_NAME", name),
        ("BERTH_NODES", node_names.join(",")),
        ("BERTH_NODE_COUNT", nodes.len().to_string()),
    ];
    submission
        .environment
        .extend(of_job.map(|(variable, value)| (variable.to_owned(), value.into())));

    let task = |(rank, (_, prepared)): (usize, (String, Prepared))| {
        let variables = prepared
            .environment
            .into_iter()
            .chain([("BERTH_NODE_RANK".to_owned(), rank.to_string())]);
        Task {
            environment: variables.map(|(name, value)| (name, OsText::from(value))).collect(),
            cores: prepared.cores,
            ..Task::default()
        }
    };
    Assignment {
        name: run_name(booking.run),
        owner: None,
        program: match submission.script {
            Some(text) => Program::Script {
                text,
                arguments: submission.command.into_iter().skip(1).collect(),
            },
            None => Program::Command(submission.command),
        },
        directory: submission.directory,
        umask: submission.umask,
        environment: submission.environment.into_iter().collect(),
        tasks: nodes.into_iter().enumerate().map(task).collect(),
        io: match submission.io {
            api::Io::Batch => Io::Batch,
            api::Io::Pipes => Io::Pipes,
            api::Io::Terminal => Io::Terminal,
        },
        output: Output {
            path: output.into(),
            is_users: submission.output.is_some(),
            append: false,
        },
        time_limit,
        grace,
    }
}

pub(crate) fn outcome(ending: Ending) -> Outcome {
    let code = ending.status.exit_code();
    let code_if_begun = (!matches!(ending.status, Status::NotStarted { .. })).then_some(code);
    match (ending.cause, ending.status) {
        (Some(Cause::TimeLimit), _) => Outcome::TimedOut { code },
        (Some(Cause::Ordered), _) => Outcome::Stopped { code: code_if_begun },
        (Some(Cause::ClientGone), _) => Outcome::Abandoned { code: code_if_begun },
        (None, Status::Exited(code)) => Outcome::Exited { code },
        (None, Status::Signalled(signal)) => Outcome::Signalled { signal },
        (None, Status::NotStarted { code, message }) => Outcome::Unrunnable { code, message },
    }
}
