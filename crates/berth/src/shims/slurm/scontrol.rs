//! `scontrol`.

use berth_api::client::ClientError;
use berth_api::{Job, Update};
use berth_core::hostlist;
use berth_dialects::slurm::report::show::{self, Style};
use berth_dialects::slurm::report::{JobSpec, Row};
use berth_dialects::slurm::{VERSION, update};
use berth_text::printable;
use tokio::signal::unix::{SignalKind, signal};

use super::common::{self, bad, variable, write};
use crate::borrowed::submitter;
use crate::engine::Engine;
use crate::failure::{Exit, Failure};
use crate::output::{note, print};
use crate::shims::asking::served;

const COMMANDS: &str = "show, hold, uhold, release, requeue, requeuehold, update, ping or version";
const ENTITIES: &str = "job, node, partition, config, hostnames, hostlist or hostlistsorted";

/// Show and change jobs, and show nodes and partitions
#[derive(Debug, clap::Args)]
pub struct Scontrol {
    /// A line for each record
    #[arg(short, long)]
    oneliner: bool,
    /// With a job's cores and GPUs on each node
    #[arg(short, long, action = clap::ArgAction::Count)]
    details: u8,
    /// Nothing is hidden
    #[arg(short, long)]
    all: bool,
    #[arg(required = true, help = COMMANDS)]
    command: String,
    words: Vec<String>,
}

impl Scontrol {
    pub async fn execute(self) -> Exit {
        let words = &self.words[..];
        match self.command.to_lowercase().as_str() {
            "show" => write(&self.show().await?)?,
            "hold" | "uhold" => return change(words, Engine::hold).await,
            "release" => return change(words, Engine::release).await,
            "requeue" => return outlasting_own_job(change(words, Engine::requeue)).await,
            "requeuehold" => return outlasting_own_job(change(words, requeue_and_hold)).await,
            "update" => return update(words).await,
            "version" => print(VERSION)?,
            "ping" => {
                let engine = served().await?;
                let site = engine.site().await;
                let (state, status) = if site.is_ok() { ("UP", 0) } else { ("DOWN", 1) };
                let host = submitter(site.unwrap_or_default()).host;
                print(format!("Slurmctld(primary) at {host} is {state}"))?;
                return Ok(status);
            }
            other => return Err(bad(format!("`{other}` is not available; choose {COMMANDS}"))),
        }
        Ok(0)
    }

    async fn show(&self) -> Result<String, Failure> {
        let style = Style { is_one_line: self.oneliner, has_details: self.details > 0 };
        let view = common::view();
        let words = self.words.join(" ");
        let (entity, names) = words.split_once([' ', '=']).unwrap_or((&words, ""));
        let names = Some(names.trim()).filter(|names| !names.is_empty());
        let entity = entity.to_lowercase();
        match entity.trim_end_matches('s') {
            "job" | "jobid" => {
                let engine = Engine::resume().await?;
                let jobs = match names {
                    Some(names) => named(&engine, &[names.to_owned()]).await?,
                    None => common::list(&engine, true, &[]).await?,
                };
                let jobs =
                    jobs.into_iter().filter(|it| names.is_some() || common::is_recent(it, &view));
                match &Row::all(jobs.collect(), true)[..] {
                    [] => Ok("No jobs in the system\n".to_owned()),
                    rows => Ok(rows.iter().map(|row| show::job(row, style, &view)).collect()),
                }
            }
            "node" | "nodename" => {
                let mut partitions = common::partitions(&served().await?).await?;
                let names = common::hosts(names)?;
                let nodes = partitions.iter().flat_map(|it| &it.nodes);
                let exists = |name: &String| nodes.clone().any(|node| node.name == *name);
                if let Some(name) = names.iter().find(|name| !exists(name)) {
                    return Err(bad(format!("Node {name} not found")));
                }
                for partition in &mut partitions {
                    partition.nodes.retain(|node| names.is_empty() || names.contains(&node.name));
                }
                Ok(show::nodes(&partitions, style, &view))
            }
            "part" | "partition" | "partitionname" => {
                let mut partitions = common::partitions(&served().await?).await?;
                partitions.retain(|partition| names.is_none_or(|name| partition.name == name));
                match names.filter(|_| partitions.is_empty()) {
                    Some(name) => Err(bad(format!("Partition {name} not found"))),
                    None => {
                        Ok(partitions.iter().map(|it| show::partition(it, style, &view)).collect())
                    }
                }
            }
            "conf" | "config" | "configuration" => Ok(show::config(&view)),
            "hostname" => {
                let own = variable("SLURM_JOB_NODELIST").or_else(|| variable("SLURM_NODELIST"));
                let hosts = host_list(names.or(own.as_deref()))?;
                Ok(hosts.iter().map(|host| format!("{}\n", printable(host))).collect())
            }
            kind @ ("hostlist" | "hostlistsorted") => {
                let file = names.filter(|name| name.starts_with('/')).map(|path| {
                    let bytes = berth_text::Input::Settings
                        .read(path)
                        .map_err(|it| bad(format!("{path}: {it}")))?;
                    Ok::<_, Failure>(berth_text::decode(&bytes).into_owned())
                });
                let mut hosts = host_list(file.transpose()?.as_deref().or(names))?;
                if kind == "hostlistsorted" {
                    hosts.sort_by(|a, b| hostlist::by_number(a).cmp(&hostlist::by_number(b)));
                }
                Ok(format!(
                    "{}\n",
                    printable(&hostlist::compress(hosts.iter().map(String::as_str)))
                ))
            }
            _ => Err(bad(format!("`show {entity}` is not available; show {ENTITIES}"))),
        }
    }
}

fn host_list(list: Option<&str>) -> Result<Vec<String>, Failure> {
    let list = list.ok_or_else(|| bad("host list is empty"))?;
    common::hosts(Some(&list.split_whitespace().collect::<Vec<_>>().join(",")))
}

async fn named(engine: &Engine, words: &[String]) -> Result<Vec<Job>, Failure> {
    let id = |word: &String| match word.split_once('=') {
        Some((key, id)) if ["job", "jobid"].contains(&key.to_lowercase().as_str()) => id.to_owned(),
        _ => word.clone(),
    };
    let specs = JobSpec::list(&words.iter().map(id).collect::<Vec<_>>())?;
    let jobs = common::find(engine, &specs).await?;
    match specs.iter().find(|spec| !jobs.iter().any(|job| spec.covers(job))) {
        Some(spec) => Err(bad(format!("Invalid job id specified for job {}", spec.id))),
        None if specs.is_empty() => Err(bad("name a job, such as 7 or 7_3")),
        None => Ok(jobs),
    }
}

async fn change(
    words: &[String],
    change: impl AsyncFn(&Engine, u64) -> Result<Job, ClientError>,
) -> Exit {
    let engine = Engine::resume().await?;
    let jobs = named(&engine, words).await?;
    each(&jobs, async |job| Ok(change(&engine, job.id).await.map(drop)?)).await
}

/// One job that cannot be changed does not spare the others. An array counts as changed if any of
/// its elements was, since they are seldom all in one state.
async fn each(jobs: &[Job], change: impl AsyncFn(&Job) -> Result<(), Failure>) -> Exit {
    let mut status = 0;
    for kin in jobs.chunk_by(|a, b| a.array_id.is_some() && a.array_id == b.array_id) {
        let mut failures = Vec::new();
        for job in kin {
            failures.extend(change(job).await.err());
        }
        if failures.len() == kin.len() {
            status = failures.swap_remove(0).report(1).min(1);
        }
    }
    Ok(status)
}

/// A job that requeues itself gets its TERM as soon as the answer, and must not see this call fail.
async fn outlasting_own_job(call: impl Future<Output = Exit>) -> Exit {
    let is_in_a_job = std::env::var_os("BERTH_JOB_ID").is_some();
    let _caught = is_in_a_job.then(|| signal(SignalKind::terminate())).transpose()?;
    call.await
}

async fn requeue_and_hold(engine: &Engine, id: u64) -> Result<Job, ClientError> {
    // A local job can be running again before a second call arrives.
    if let Engine::Local(local) = engine {
        return local.client.requeue_and_hold(id).await;
    }
    engine.requeue(id).await?;
    engine.hold(id).await
}

async fn update(words: &[String]) -> Exit {
    let is_id =
        |word: &String| ["jobid=", "job="].iter().any(|it| word.to_lowercase().starts_with(it));
    let (mut ids, mut settings): (Vec<_>, Vec<_>) = words.iter().cloned().partition(is_id);
    if settings.len() > 1 && settings[0].eq_ignore_ascii_case("job") {
        ids.extend(settings.drain(..2).skip(1));
    }
    if ids.is_empty() || settings.is_empty() {
        return Err(bad(
            "only jobs can be updated, as in `scontrol update JobId=7 TimeLimit=2:00:00`; for nodes there are `berth drain` and `berth resume`",
        ));
    }
    let engine = Engine::resume().await?;
    let jobs = named(&engine, &ids).await?;
    let site = engine.site().await?;
    each(&jobs, async |job| {
        let (update, warnings) = update::read(&settings, job, &site)?;
        warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        if update != Update::default() {
            engine.update(job.id, &update).await?;
        }
        Ok(())
    })
    .await
}
