//! The `berth` command: arguments in, tables or JSON out.

mod args;
mod borrowed;
mod commands;
mod connection;
mod daemon;
mod engine;
mod failure;
mod interrupt;
mod job_name;
mod misremembered;
mod on_slurm;
mod output;
mod remote;
mod render;
mod request;
mod shims;
mod terms;
mod top;
mod whole_file;
mod whose;

use std::process::ExitCode;

/// The one argument with which the server runs this program as its job spawner.
const SPAWNER: &str = "--supervise-jobs";

fn main() -> ExitCode {
    match std::env::args_os().nth(1).as_ref().and_then(|argument| argument.to_str()) {
        Some(SPAWNER) => return berth_local::supervisor::spawner_main(),
        Some(berth_local::container::ENTER) => return berth_local::container::enter_main(),
        Some(berth_slurm_jobs::enter::ENTER) => {
            return exit_code(berth_slurm_jobs::enter::main(on_slurm::prepare));
        }
        Some(shims::STARTER) => return shims::starter_main(),
        _ => {}
    }
    let status = match shims::called_as() {
        Some(shim) => shim.run(),
        None => match args::parse() {
            Ok(line) => {
                let own_failure = if line.command.returns_job_status() {
                    berth_api::Job::BERTH_FAILED
                } else {
                    1
                };
                line.over_ssh.as_deref().into_iter().for_each(remote::arrive);
                let exit = match &line.host[..] {
                    [] => commands::execute(line.command),
                    hosts => remote::execute(hosts, &line.command),
                };
                exit.unwrap_or_else(|failure| failure.report(own_failure))
            }
            Err(status) => return status,
        },
    };
    exit_code(status)
}

fn exit_code(status: i32) -> ExitCode {
    ExitCode::from(u8::try_from(status).unwrap_or(u8::MAX))
}
