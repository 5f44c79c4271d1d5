//! The job commands, as a service account that has rights in one namespace only.

mod budgets;
mod conformance;
mod dashboard;
mod refusals;
mod scripts;
mod streams;
mod usage;
mod user;
mod volumes;
mod workflows;

use serde_json::json;

use self::user::{IMAGE, User};
use crate::harness::{Site, eventually};

/// Here-documents, since `nc` quits at its peer's end even if a pipe has yet to bring its own word.
const MEET: &str = r#"echo "$NODE_RANK/$PET_NNODES on $BERTH_NODE of $BERTH_NODES has $CUDA_VISIBLE_DEVICES"
if [ "$PET_NODE_RANK" = 0 ]; then
    echo "0 heard $(nc -l -p "$MASTER_PORT" <<END
ping
END
)"
else
    until heard=$(nc "$PET_MASTER_ADDR" "$MASTER_PORT" 2>/dev/null <<END
pong
END
); do sleep 0.2; done
    echo "1 heard $heard"
fi
"#;

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_starts_together_or_not_at_all_and_its_ranks_meet() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let rival = user.submit("--gpus 7 -- sh -c 'echo working; sleep 600'");
    user.write("meet.sh", MEET);
    let gang = user.submit("--nodes 2 --gpus 2 --cpus 0.1 meet.sh");
    user.await_job(rival, "/state", "running");
    user.await_job(gang, "/reason/code", "nodes");

    let why = user.json(&format!("why {gang}"));
    assert_eq!((&why["state"], &why["reason"]["code"]), (&json!("pending"), &json!("nodes")));
    let nodes =
        format!("get pods -l berth.dev/job={gang} -o 'jsonpath={{.items[*].spec.nodeName}}'");
    assert_eq!(site.ok(&nodes).trim(), "", "one node is free, but no rank may take it alone");
    assert_eq!(user.json("jobs").as_array().unwrap().len(), 2);

    user.ok(&format!("cancel {rival}"));
    let log = user.ok(&format!("logs -f {gang}"));
    let job = user.job(gang);
    assert_eq!((&job["state"], &job["exit_code"]), (&json!("succeeded"), &json!(0)), "{log}");
    assert_eq!(job["user"], site.namespace);
    assert_eq!(job["devices"].as_array().unwrap().len(), 4);
    let [first, second] = [0, 1].map(|rank| job["hosts"][rank]["node"].as_str().unwrap());
    assert_ne!(first, second);
    let mut lines: Vec<&str> = log.lines().collect();
    lines.sort_unstable();
    let greeting = |rank, node| format!("{rank}/2 on {node} of {first},{second} has 0,1");
    assert_eq!(lines, ["0 heard pong", &greeting(0, first), "1 heard ping", &greeting(1, second)]);

    assert_eq!(user.berth(&format!("wait {rival}")).status, 128 + 15);
    assert_eq!(user.job(rival)["state"], "cancelled");
    assert_eq!(user.ok(&format!("logs {rival}")), "working\n");
    assert_eq!(user.json("jobs"), json!([]));
    assert_eq!(user.json("jobs --all").as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs Kubernetes"]
fn each_way_of_ending_has_its_status() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let one_rank_fails = "--nodes 2 -- sh -c '[ $NODE_RANK = 0 ] && sleep 600; exit 7'";
    let cases = [
        (one_rank_fails, 7, "failed", json!(null)),
        ("--time 5s -- sleep 600", 124, "timed_out", json!("time_limit")),
        ("-- no-such-program", 127, "failed", json!("not_started")),
        (
            "--retry 1 -- sh -c 'echo $BERTH_RESTARTS; exit $((1 - BERTH_RESTARTS))'",
            0,
            "succeeded",
            json!(null),
        ),
    ];
    let ids = cases.each_ref().map(|(line, ..)| user.submit(&format!("--cpus 0.1 {line}")));
    for (id, (line, status, state, code)) in ids.into_iter().zip(cases) {
        assert_eq!(user.berth(&format!("wait {id}")).status, status, "{line}");
        let job = user.job(id);
        assert_eq!((&job["state"], &job["reason"]["code"]), (&json!(state), &code), "{job}");
    }
    assert_eq!(user.ok(&format!("logs {}", ids[3])), "0\n1\n");
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_evicted_job_is_queued_again_and_a_deleted_one_is_lost() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let id = user.submit("--mig 2 -- sleep 600");
    assert_eq!(user.await_job(id, "/state", "running")["devices"][0]["gi"]["slices"], 2);

    let name = format!("berth-{id}-1-0");
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", site.namespace);
    let create = site.command("kubectl", &format!("create --raw {path} -f -"));
    assert_eq!(crate::harness::run(create, &eviction.to_string()).status, 0);
    assert_eq!(user.await_job(id, "/restarts", 1)["restart_reason"]["code"], "preempted");
    user.await_job(id, "/state", "running");
    assert_eq!(user.ok(&format!("exec {id} -- sh -c 'echo $BERTH_RESTARTS'")), "1\n");

    site.ok(&format!("delete pods -l berth.dev/job={id} --wait=false"));
    assert_eq!(user.berth(&format!("wait {id}")).status, 125);
    assert_eq!(user.job(id)["state"], "lost");
}

#[test]
#[ignore = "needs Kubernetes"]
fn numbers_are_not_reused_by_a_new_leader() {
    let site = Site::alone();
    let user = User::of(&site);
    let running = user.submit("--gpus 1 -- sleep 600");
    let deleted = user.submit("--hold -- true");
    let before = user.await_job(running, "/state", "running");
    site.ok(&format!("delete berthjobs --field-selector status.id={deleted}"));

    let in_system = |line: &str| site.ok(&format!("-n {} {line}", crate::harness::SYSTEM));
    in_system("delete pods -l app.kubernetes.io/component=scheduler");
    in_system("rollout status deployment/berth-scheduler --timeout=2m");
    let next = eventually(|| {
        let said = user.berth(&format!("submit {IMAGE} --hold -- true"));
        said.stdout.trim().parse::<u64>().map_err(|_| said)
    });
    assert!(next > deleted);
    assert_eq!(user.job(running), before);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_job_has_its_adapters_its_cap_and_the_energy_of_its_pods() {
    let site = Site::on_kubelets();
    let user = User::of(&site);
    let told = "sh -c 'echo $BERTH_ADAPTERS $NCCL_IB_HCA'";
    let said = user.ok(&format!("run {IMAGE} --gpus 1 -- {told}"));
    let (adapters, nccl) = said.trim().split_once(' ').unwrap();
    assert_eq!(nccl, format!("={adapters}"));
    let said = user.ok(&format!("run {IMAGE} --gpus 1 --env NCCL_IB_HCA=own -- {told}"));
    assert!(said.ends_with(" own\n"), "{said}");

    let id = user.submit("--nodes 2 --gpus 1 --cpus 0.1 --power-cap 250 -- sleep 600");
    user.await_job(id, "/state", "running");
    // Virtual cards draw nothing, so this speaks for their agents.
    for (rank, joules) in [(0, "700"), (1, "200")] {
        let pod = format!("berth-{id}-1-{rank}");
        assert_eq!(site.grant(&pod).power_cap_w, Some(250));
        let energy = json!({"type": "berth.dev/Energy", "status": "True", "reason": "Joules", "message": joules});
        let patch = json!({"status": {"conditions": [energy]}});
        site.ok(&format!("patch pod {pod} --subresource=status -p '{patch}'"));
    }
    user.await_job(id, "/energy_j", 900);
    user.ok(&format!("cancel {id}"));
    assert_eq!(user.await_job(id, "/state", "cancelled")["energy_j"], 900);
}
