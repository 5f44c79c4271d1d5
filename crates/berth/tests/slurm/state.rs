//! Reading and changing jobs on an unmodified cluster.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{Cluster, Layout, Login, Said, eventually};

const UNTIL_GO: &str = "sh -c 'echo one; until [ -e go ]; do sleep 0.2; done; echo two; exit 7'";

fn outcome(job: &Value) -> Value {
    json!([job["state"], job["reason"]["code"]])
}

fn await_forgotten(user: &Login) {
    eventually(|| {
        Some(user.shell("squeue -h -t all")).filter(String::is_empty).ok_or("remembered")
    });
}

#[track_caller]
fn refused(user: &Login, line: &str, words: &str) {
    let said = user.berth(line);
    assert!(said.status != 0 && said.stderr.contains(words), "{line}: {said:?}");
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn a_job_is_followed_and_changed_through_its_life() {
    let cluster = Cluster::unmodified();
    let (alice, bob) = (cluster.login("alice"), cluster.login("bob"));
    // Neither the user's own defaults nor Berth's shims may come between Berth and Slurm.
    alice.shell("mkdir shims; for name in squeue scontrol scancel; do ln -s $(which berth) shims/$name; done");
    let path = format!("{}/shims:{}", alice.directory().display(), alice.shell("printf $PATH"));
    let alice = alice.with("PATH", &path).with("SQUEUE_USERS", "root").with("SCANCEL_STATE", "S");

    let id = alice.submit(&format!("--hold --gpus 1 --time 10m -- {UNTIL_GO}"));
    assert_eq!(outcome(&alice.job(id)), json!(["held", "held"]));
    let job = alice.json(&format!("update {id} --name other --time 5m --gpus 2"));
    assert_eq!(json!([job["name"], job["request"]["time_limit_s"]]), json!(["other", 300]));
    refused(&alice, &format!("update {id} --mig 1"), "submit it again");
    alice.ok(&format!("release {id}"));
    alice.await_job(id, |job| job["devices"].as_array().unwrap().len() == 2);
    refused(&alice, &format!("hold {id}"), "has started");
    refused(&bob, &format!("cancel {id}"), "does not permit");
    refused(&bob, &format!("logs {id}"), "did not submit");

    let next = alice.submit(&format!("--after {id} -- true"));
    eventually(|| {
        Some(alice.ok(&format!("why {next}")))
            .filter(|it| it.contains("(Slurm: Dependency)"))
            .ok_or(next)
    });
    assert_eq!(alice.json(&format!("hold {next}"))[0]["state"], "held");
    alice.ok(&format!("cancel {next}"));
    assert_eq!(alice.job(next)["reason"]["message"], "cancelled by alice");

    let mut follower = alice.command(&format!("berth logs -f {id}"));
    let follower = follower.stdout(Stdio::piped()).spawn().unwrap();
    eventually(|| Some(alice.ok(&format!("logs {id}"))).filter(|it| it == "one\n").ok_or(id));
    alice.write("go", "");
    assert_eq!(alice.berth(&format!("wait {id}")).status, 7);
    assert_eq!(Said::from(follower.wait_with_output().unwrap()).stdout, "one\ntwo\n");
    assert_eq!(alice.json("jobs"), json!([]));
    assert_eq!(alice.json("jobs --all --limit 1")[0]["id"], next);

    refused(&alice, "show 4000000", "there is no job");
    refused(&alice, "drain n1", "scontrol update");
    refused(&alice, "attach", "berth exec");
    assert!(alice.ok("doctor").contains("unmodified"));
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn native_jobs_are_foreign_use_whatever_their_names() {
    let cluster = Cluster::up(Layout::uniform());
    let (alice, bob) = (cluster.login("alice"), cluster.login("bob"));
    let hostile = "a|b\n9|9|N/A|0|root|RUNNING|\u{1b}[2J";
    let native = bob.sbatch(&format!(
        "-w n1 --gres=gpu:3 -t 60 -J '{hostile}' --comment '{hostile}' --wrap 'sleep 600'"
    ));
    cluster.await_slurm_state(native, "RUNNING");
    let own = alice.submit("--on n1 --gpus 1 --time 2h -- sleep 600");
    alice.await_job(own, |job| job["devices"][0]["gpu"] == 3);

    assert_eq!(alice.job(native)["name"], hostile);
    assert!(!alice.ok(&format!("show {native}")).contains('\u{1b}'));
    assert_eq!(alice.json("jobs").as_array().unwrap().len(), 1);
    assert_eq!(alice.ok(&format!("jobs {own} {native} --ids")), format!("{native}\n{own}\n"));
    assert_eq!(alice.ok(&format!("jobs {own} {native} --me --ids")), format!("{own}\n"));
    let gpus = &alice.json("nodes")[0]["gpus"];
    assert_eq!(gpus[0]["foreign_processes"][0]["user"], "bob");
    assert_eq!(
        json!([gpus[3]["holders"][0]["job"], gpus[3]["foreign_processes"]]),
        json!([own, []])
    );
    assert!(alice.ok("nodes").contains(&format!("outside Berth: Slurm job {native} (bob)")));

    let waiting = alice.submit("--on n1 --gpus 2 --time 1h -- true");
    let why = eventually(|| {
        let why = alice.json(&format!("why {waiting}"));
        if why["expected_start"].is_string() { Ok(why) } else { Err(why) }
    });
    assert_eq!(outcome(&why), json!(["pending", "resources"]));
    let queue = &alice.json("queues")[0];
    assert_eq!(
        json!([queue["running_jobs"], queue["waiting_jobs"], queue["gpus"]]),
        json!([2, 1, 4.0])
    );
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn an_array_is_the_sum_of_its_elements_even_once_slurm_forgets() {
    let cluster = Cluster::up(Layout::uniform().slurm_conf("MinJobAge=2"));
    let alice = cluster.login("alice");
    let id = alice.submit(
        "--hold --array 1-5%2 -- sh -c 'echo $BERTH_ARRAY_INDEX; [ $BERTH_ARRAY_INDEX != 4 ]'",
    );
    assert!(alice.ok("jobs").contains(&format!("{id}_[1-5]")));
    alice.ok(&format!("cancel {id}_5"));
    let mut waiter = alice.command(&format!("berth wait '{id}_[1-4]' 2>said")).spawn().unwrap();
    assert!(alice.await_file("said").contains(&format!("job {id}_1 waits")));
    alice.ok(&format!("release {id}"));
    assert_eq!(waiter.wait().unwrap().code(), Some(1));
    assert_eq!(alice.berth(&format!("wait {id}")).status, 1);
    refused(&alice, &format!("wait '{id}_[5-6]'"), "no element 6");

    await_forgotten(&alice);
    let array = &alice.job(id)["array"];
    assert_eq!(json!([array["succeeded"], array["failed"], array["cancelled"]]), json!([3, 1, 1]));
    assert_eq!(alice.job(array["first_failure"].as_u64().unwrap())["array_index"], 4);
    assert_eq!(alice.ok(&format!("logs {id}_2")), "2\n");
    assert_eq!(alice.ok(&format!("jobs {id} --failed --indices")), "4-5\n");
    refused(&alice, &format!("show {id}_6"), "no element 6");

    alice.shell("find .local/state/berth -exec touch -d '40 days ago' {} +");
    assert_eq!(alice.json("jobs --all"), json!([]));
    assert_eq!(alice.shell("find .local/state/berth/slurm -type f"), "");
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn an_outside_scancel_a_time_limit_and_a_lost_node_each_end_a_job_their_way() {
    let cluster = Cluster::up(Layout::uniform().slurm_conf("MinJobAge=15"));
    let (alice, root) = (cluster.login("alice"), cluster.root());
    let [cancelled, timed_out, lost] =
        ["n1", "n2", "n3"].map(|node| alice.submit(&format!("--on {node} --time 1h -- sleep 600")));
    for id in [cancelled, timed_out, lost] {
        alice.await_state(id, "running");
    }
    let unseen = alice.submit("--hold -- true");
    root.shell(&format!(
        "scancel {cancelled} {unseen}; scontrol update JobId={timed_out} EndTime=now+2"
    ));
    cluster.lose("n3");
    let give_up = || root.shell("scontrol update NodeName=n3 State=DOWN Reason=lost");
    give_up();

    let ends = [
        (cancelled, 143, json!(["cancelled", "cancelled"])),
        (lost, 125, json!(["lost", "lost"])),
        (timed_out, 124, json!(["timed_out", "time_limit"])),
    ];
    for (id, status, _) in &ends {
        assert_eq!(alice.berth(&format!("wait {id}")).status, *status);
    }
    // A last reply of the node's can have put it back in service.
    give_up();
    assert_eq!(alice.json("nodes")[2]["outage"], "Slurm has it down: lost");
    await_forgotten(&alice);
    for (id, _, end) in ends {
        assert_eq!(outcome(&alice.job(id)), end);
    }
    assert_eq!(alice.job(unseen)["state"], "cancelled");
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn waiting_asks_seldom_and_outlasts_the_controller() {
    let cluster = Cluster::up(Layout::uniform().slurm_conf("MessageTimeout=3"));
    let alice = cluster.login("alice");
    let ids = [(); 6].map(|()| alice.submit(&format!("-- {UNTIL_GO}")));
    for id in ids {
        alice.await_state(id, "running");
    }
    alice.shell("mkdir counted; printf '#!/bin/sh\\ndate +%%s >>asked\\nexec /usr/bin/squeue \"$@\"' >counted/squeue; chmod +x counted/*");
    let ids = ids.map(|id| id.to_string()).join(" ");
    let mut waiter = alice.command(&format!("PATH=$PWD/counted:$PATH berth wait {ids} 2>said"));
    let mut waiter = waiter.spawn().unwrap();
    let asked: Vec<u64> = eventually(|| {
        let asked: Vec<_> = alice.read("asked").lines().map(|at| at.parse().unwrap()).collect();
        if asked.len() >= 8 { Ok(asked) } else { Err(asked) }
    });
    assert!(asked[7] - asked[0] >= 5, "{asked:?}");

    cluster.stop_slurmctld();
    refused(&alice, "jobs", "controller does not answer");
    assert!(alice.await_file("said").contains("waiting for it to come back"));
    alice.write("go", "");
    cluster.start_slurmctld();
    assert_eq!(waiter.wait().unwrap().code(), Some(7));
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn a_job_is_signalled_and_requeued_through_the_shims() {
    let cluster = Cluster::up(Layout::uniform());
    let alice = cluster.login("alice");
    alice.shell(
        "mkdir shims; for name in scontrol scancel; do ln -s $(which berth) shims/$name; done",
    );
    let id = alice.submit(
        "--restartable -- sh -c 'trap \"echo heard >signal\" USR1; echo run >>runs; while :; do sleep 0.2; done'",
    );
    alice.await_file("runs");
    alice.shell(&format!("shims/scancel --full --signal USR1 {id}"));
    alice.await_file("signal");
    alice.shell(&format!("shims/scontrol requeue {id}"));
    alice.await_job(id, |job| {
        job["state"] == "running" && job["restarts"] == 1 && job["reason"].is_null()
    });
    eventually(|| Some(alice.read("runs")).filter(|it| it == "run\nrun\n").ok_or(id));
}

#[test]
#[ignore = "needs real Slurm: .ci/run slurm"]
fn the_submitters_environment_is_kept_only_while_a_job_may_run() {
    const ORDERS: &str = ".local/state/berth/slurm/lab/orders";
    let cluster = Cluster::up(Layout::uniform().slurm_conf("MinJobAge=2"));
    let alice = cluster.login("alice");
    let orders = || alice.shell(&format!("ls {ORDERS}"));
    alice.write("job.sh", "#!/bin/sh\ntrue\n");
    let waiting = alice.submit("--hold --array 1-2 job.sh");
    let kept = orders();
    assert_eq!(kept.lines().count(), 2);

    alice.ok(&format!("wait {}", alice.submit("--array 1-2 job.sh")));
    alice.ok(&format!("cancel {}", alice.submit("--hold job.sh")));
    alice.ok(&format!("cancel {waiting}_1"));
    assert_eq!(orders(), kept);

    alice.submit("--restartable job.sh");
    alice.shell(&format!("scancel {}", alice.submit("--hold job.sh")));
    // As a submission that was cut short leaves it. The job that waits is as old.
    alice.shell(&format!("cd {ORDERS}; touch 0.json; touch -d '40 days ago' *"));
    eventually(|| {
        alice.ok("jobs");
        Some(orders()).filter(|it| *it != kept).map_or(Ok(()), Err)
    });
    alice.ok(&format!("release {waiting}_2"));
    alice.ok(&format!("wait {waiting}_2"));
    assert_eq!(orders(), "");
}
