//! Scripts that were written for Slurm and LSF, and those schedulers' commands.

use serde_json::json;

use super::User;
use crate::harness::{SYSTEM, Site, eventually, pod};

const TWO_NODES: &str = r#"#!/bin/sh
#SBATCH -p gpu --nodes=2 --ntasks-per-node=2 --gpus-per-task=1 --output=train-%j.log
echo "script has $SLURM_NTASKS tasks in $SLURM_JOB_PARTITION"
srun sh -c 'echo "task $SLURM_PROCID on $SLURMD_NODENAME has $CUDA_VISIBLE_DEVICES"'
export head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -1)
nc -l -p 5000 <<END &
ping
END
srun sh -c '[ $SLURM_PROCID = 3 ] || exit 0
    until heard=$(nc "$head" 5000 </dev/null 2>/dev/null); do sleep 0.2; done; echo "heard $heard"'
exit 3
"#;

const ARRAY: &str = r#"#!/bin/sh
#BSUB -J "sweep[1-2]"
#BSUB -gpu "num=1:mig=2"
echo "$LSB_JOBNAME of $LSB_JOBID on $LSB_HOSTS, $(cat "$LSB_DJOB_HOSTFILE")"
blaunch "$LSB_HOSTS" echo launched
"#;

const CHECKPOINTS: &str = r#"#!/bin/sh
#SBATCH --time=2 --signal=B:USR1@100
trap 'echo warned; scontrol requeue $SLURM_JOB_ID' USR1
trap 'echo poked; exit 0' USR2
[ -z "$SLURM_RESTART_COUNT" ] || trap : USR1
echo "run ${SLURM_RESTART_COUNT:-0}"
while :; do sleep 1; done
"#;

const OVERRUNS: &str = r#"#!/bin/sh
#SBATCH --nodes=2 --signal=USR1@15
srun sh -c 'trap "echo warned" USR1; trap "echo stopped; exit" TERM; while :; do sleep 1 & wait; done'
"#;

#[track_caller]
fn printed(user: &User, line: &str) -> String {
    let said = user.shell(line);
    assert_eq!(said.status, 0, "{line}: {said:?}");
    said.stdout
}

#[track_caller]
fn sbatch(user: &User, line: &str) -> u64 {
    printed(user, &format!("sbatch --parsable {line}")).trim().parse().unwrap()
}

#[track_caller]
fn await_log(user: &User, id: u64, log: &str) {
    eventually(|| Some(user.ok(&format!("logs {id}"))).filter(|it| it != log).map_or(Ok(()), Err));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_slurm_script_runs_once_and_starts_its_tasks_on_every_node() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    user.write("train.sh", TWO_NODES);
    // The lab's nodes have too few CPUs for one to each task.
    let said = user.berth("submit --cpus 0.5 train.sh");
    assert!(said.stderr.contains("no output file is written"), "{said:?}");
    let id: u64 = said.stdout.trim().parse().unwrap();

    let log = user.ok(&format!("logs -f {id}"));
    let job = user.job(id);
    assert_eq!((&job["exit_code"], &job["queue"]), (&json!(3), &json!("a")), "{job} {log}");
    let task = |rank: usize| {
        let node = job["hosts"][rank / 2]["node"].as_str().unwrap();
        format!("task {rank} on {node} has {}", rank % 2)
    };
    let mut lines: Vec<&str> = log.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines[..2], ["heard ping", "script has 4 tasks in gpu"], "{log}");
    assert_eq!(lines[2..], [0, 1, 2, 3].map(task));
}

#[test]
#[ignore = "needs Kubernetes"]
fn steps_are_warned_and_then_stopped_at_the_time_limit() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    user.write("slow.sh", OVERRUNS);
    let id: u64 = user.ok("submit --cpus 0.5 --time 40s slow.sh").trim().parse().unwrap();
    assert_eq!(user.berth(&format!("wait {id}")).status, 124);
    let log = user.ok(&format!("logs {id}"));
    assert_eq!(log.matches("warned\n").count(), 2, "{log}");
    assert!(log.contains("stopped\n"), "{log}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn srun_outside_a_job_makes_one() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    assert_eq!(printed(&user, "echo hello | srun -N2 --label cat | sort"), "0: hello\n1: hello\n");
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_lsf_array_has_its_variables() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    user.write("sweep.sh", ARRAY);
    let reply = printed(&user, "bsub -m n2 <sweep.sh");
    let id: u64 = reply.split(['<', '>']).nth(1).unwrap().parse().unwrap();
    for index in [1, 2] {
        let log = user.ok(&format!("logs -f {}", id + index));
        assert_eq!(log, format!("sweep[{index}] of {id} on n2, n2\nlaunched\n"));
        assert_eq!(user.job(id + index)["devices"][0]["gi"]["slices"], 2);
    }
    assert_eq!(user.berth(&format!("wait {id}")).status, 0);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_script_hears_signals_and_requeues_itself() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    user.write("long.sh", CHECKPOINTS);
    let id = sbatch(&user, "long.sh");
    await_log(&user, id, "run 0\nwarned\nrun 1\n");
    assert_eq!(user.job(id)["restart_reason"]["code"], "requeued");
    printed(&user, &format!("scancel --batch --signal=USR2 {id}"));
    assert_eq!(user.berth(&format!("wait {id}")).status, 0);
    await_log(&user, id, "run 0\nwarned\nrun 1\npoked\n");
}

#[test]
#[ignore = "needs Kubernetes"]
fn slurms_commands_see_the_namespaces_jobs() {
    let site = Site::with_nodes("dgx-a100:2");
    let user = User::of(&site);
    let later = sbatch(&user, "-J later -p gpu --begin=now+1hour --wrap true");
    user.await_job(later, "/reason/code", "begin_time");
    assert_eq!(printed(&user, "squeue --me -h -o '%i %j %T'"), format!("{later} later PENDING\n"));
    let queues = user.json("queues");
    assert_eq!((&queues[0]["name"], &queues[0]["waiting_jobs"]), (&json!("a"), &json!(1)));

    let first = sbatch(&user, "--hold --array=1-2 --wrap true");
    let paired = sbatch(&user, &format!("--array=1-2 -d aftercorr:{first} --wrap true"));
    printed(&user, &format!("scancel {later} {first}_2"));
    assert_eq!(user.job(later)["state"], "cancelled");
    user.await_job(paired + 2, "/reason/code", "dependency_failed");
    assert_eq!(user.job(paired + 1)["reason"]["code"], "dependency");

    for (flag, node) in [("--nodelist", 1), ("--exclude", 0)] {
        let id = sbatch(&user, &format!("--gpus=2 {flag}={} --wrap true", site.node(1)));
        user.await_job(id, "/hosts/0/node", site.node(node));
    }
    for (flag, name) in
        [("--exclusive", "--exclusive"), ("--mem=0", "--mem=0"), ("-i data", "--input")]
    {
        let said = user.shell(&format!("sbatch {flag} --wrap true"));
        assert!(said.status == 1 && said.stderr.contains(name), "{said:?}");
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_jobs_account_reaches_only_that_job() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let other = user.submit("--cpus 0.1 -- sleep 600");
    let id = sbatch(&user, "--wrap 'echo ready; sleep 600'");
    await_log(&user, id, "ready\n");
    user.await_job(other, "/state", "running");
    assert_eq!(user.ok(&format!("exec {id} -- squeue -h -o %i")), format!("{id}\n"));

    let own = site.get(&format!("pod/berth-{id}-1-0"));
    let account = own["spec"]["serviceAccountName"].as_str().unwrap();
    let name = own["metadata"]["ownerReferences"][0]["name"].as_str().unwrap();
    let as_job = format!("--as system:serviceaccount:{}:{account}", site.namespace);
    let as_controller = format!("--as system:serviceaccount:{SYSTEM}:berth-scheduler");
    let grow = r#"--type=merge -p '{"spec":{"request":{"gpus":8}}}'"#;
    let may_enter = |job| {
        site.kubectl(&format!("{as_job} auth can-i create pods/berth-{job}-1-0 --subresource=exec"))
            .status
            == 0
    };
    assert_eq!((may_enter(id), may_enter(other)), (true, false));
    for (line, words) in [
        (format!("{as_job} patch berthjob {name} {grow}"), "only be cancelled or requeued"),
        (format!("{as_job} get berthjobs"), "cannot list"),
        (format!("{as_controller} exec berth-{id}-1-0 -- true"), "only to pass it on"),
        (format!("{as_controller} create serviceaccount spare"), "only for jobs"),
        (
            format!("{as_controller} create role {account}-9 --verb=create --resource=pods/exec"),
            "only one job",
        ),
    ] {
        let said = site.kubectl(&line);
        assert!(said.stderr.contains(words), "{line}: {said:?}");
    }
    let mut borrower = pod("borrower", json!({}));
    borrower["spec"]["serviceAccountName"] = account.into();
    assert!(site.send("create", &borrower).stderr.contains("only that job's pods"));

    user.berth(&format!("exec {id} -- scancel {id}"));
    user.await_job(id, "/state", "cancelled");
    site.ok(&format!("delete berthjob {name}"));
    site.ok(&format!("wait --for=delete serviceaccount/{account} role/{account}-1"));
}
