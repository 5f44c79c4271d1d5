//! What each command does.

pub mod agent;
pub mod backup;
mod control;
pub mod dashboard;
pub mod demo;
pub mod deploy;
pub mod doctor;
pub mod fabric;
mod hardware;
pub mod jobs;
pub mod list;
pub mod logs;
pub mod man;
pub mod metrics;
pub mod nodes;
pub mod predict;
pub mod reserve;
pub mod run;
pub mod serve;
pub mod shims;
pub mod sim;
pub mod slurm;
mod slurm_hooks;
pub mod storage;
pub mod submit;
pub mod token;
pub mod usage;
mod wait;

use berth_server::config::EngineName;
use clap::CommandFactory;

use crate::args::{Command, Line};
use crate::engine;
use crate::failure::{Exit, Failure};
use crate::output::{Format, print};

pub fn execute(command: Command) -> Exit {
    if let Some((name, instead)) = command.local_only() {
        let refuse = |place, instead| {
            Err(Failure::BadInput(format!("`berth {name}` is not available on {place}; {instead}")))
        };
        match engine::chosen()? {
            EngineName::Local => {}
            EngineName::Kubernetes => return refuse("Kubernetes", instead.kubernetes),
            EngineName::Slurm => return refuse("Slurm", instead.slurm),
        }
    }
    match command {
        Command::Run(run) => block_on(run.execute()),
        Command::Submit(submit) => block_on(submit.execute()),
        Command::Jobs(list) => block_on(list.execute()),
        Command::Show(job) => block_on(job.show()),
        Command::Why(job) => block_on(job.why()),
        Command::Logs(logs) => block_on(logs.execute()),
        Command::Wait(jobs) => block_on(jobs.wait()),
        Command::Cancel(jobs) => block_on(jobs.cancel()),
        Command::Hold(jobs) => block_on(jobs.hold()),
        Command::Release(jobs) => block_on(jobs.release()),
        Command::Update(update) => block_on(update.execute()),
        Command::Agent(agent) => agent.execute(),
        Command::Attach(attach) => block_on(attach.execute()),
        Command::Exec(exec) => block_on(exec.execute()),
        Command::Nodes(nodes) => block_on(nodes.execute()),
        Command::Dashboard(dashboard) => block_on(dashboard.execute()),
        Command::Demo(demo) => demo.execute(),
        Command::Deploy(deploy) => deploy.execute(),
        Command::Token(token) => block_on(token.execute()),
        Command::Top(top) => block_on(top.execute()),
        Command::Queues(format) => block_on(jobs::queues(format)),
        Command::Usage(usage) => block_on(usage.execute()),
        Command::Reserve(reserve) => block_on(reserve.execute()),
        Command::Reload(format) => block_on(control::reload(format)),
        Command::Metrics(metrics) => metrics.execute(),
        Command::Mig(mig) => block_on(mig.execute()),
        Command::Drain(drain) => block_on(drain.execute()),
        Command::Resume(resume) => block_on(resume.execute()),
        Command::Doctor(doctor) => block_on(doctor.execute()),
        Command::Fabric(fabric) => fabric.execute(),
        Command::Predict(predict) => predict.execute(),
        Command::Shims(shims) => shims.execute(),
        Command::Sim(sim) => block_on(sim.execute()),
        Command::Slurm(slurm) => slurm.execute(),
        Command::Storage(storage) => storage.execute(),
        Command::Backup(file) => file.back_up(),
        Command::Restore(file) => file.restore(),
        Command::Import(file) => block_on(file.import()),
        Command::Serve(serve) => serve.execute(),
        Command::Shutdown { cancel_jobs, format } => {
            block_on(control::shut_down(cancel_jobs, format))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Line::command(), "berth", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
            Ok(0)
        }
        Command::Man(pages) => pages.execute(),
        Command::DenyLogins => {
            print(berth_confine::logins::script().trim_end())?;
            Ok(0)
        }
        Command::Openapi => {
            Format { json: true }.print(&berth_server::openapi(), |_| String::new())?;
            Ok(0)
        }
    }
}

pub fn block_on(command: impl Future<Output = Exit>) -> Exit {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(command);
    runtime.shutdown_background();
    exit
}
