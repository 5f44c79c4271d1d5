//! Queues, preemption, reservations, topology, notifications and `why`, from `berth.toml` to processes.

use std::collections::BTreeSet;
use std::fs;

use fake_nvml::Gpu;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::lab::{Lab, eventually, id};
use crate::nvml::install;

fn lab(spec: &str, settings: &str) -> Lab {
    let lab = Lab::new();
    configure(&lab, spec, settings);
    lab
}

fn configure(lab: &Lab, spec: &str, settings: &str) {
    lab.configure(&format!("virtual = {spec:?}\n{settings}"));
}

#[track_caller]
fn refusal(lab: &Lab, line: &str) -> String {
    let said = lab.berth(line);
    assert!(said.status != 0 && said.stderr.lines().count() == 1, "{said:?}");
    said.stderr
}

#[track_caller]
fn await_log(lab: &Lab, job: u64, text: &str) {
    eventually(|| Some(lab.ok(&format!("logs {job}"))).filter(|log| log == text).ok_or(text));
}

fn nodes_of(job: &Value) -> Vec<&str> {
    job["hosts"].as_array().unwrap().iter().map(|host| host["node"].as_str().unwrap()).collect()
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_queue_takes_back_what_it_lent_and_the_borrower_runs_again() {
    let lab = lab("t4:2", "[queues.vision]\nguaranteed_gpus = 1");
    lab.install(
        "train",
        "trap 'echo saved; exit 0' TERM; echo try $BERTH_RESTARTS; sleep 600 & wait",
    );
    let older = lab.start("--gpus 1");
    let borrower = lab.submit("--gpus 1 train");
    await_log(&lab, borrower, "try 0\n");

    let owner = id(&lab.start("--gpus 1 --queue vision"));
    let waiting = lab.job(borrower);
    assert_eq!((&waiting["state"], &waiting["restarts"]), (&json!("pending"), &json!(1)));
    assert_eq!(waiting["restart_reason"]["code"], "preempted");
    assert_eq!(lab.ok(&format!("logs {borrower}")), "try 0\nsaved\n");
    assert_eq!(lab.job(id(&older))["restarts"], 0);
    assert_eq!(lab.json("queues")[1]["gpus"], 1.0);

    lab.end(&[owner]);
    await_log(&lab, borrower, "try 0\nsaved\ntry 1\n");
}

#[test]
fn nobody_is_preempted_for_room_that_a_cancelled_job_is_leaving() {
    let lab = lab("t4:2", "[jobs]\ngrace = '10m'\n[queues.vision]\nguaranteed_gpus = 1");
    lab.install("linger", "trap '' TERM; echo up; until [ -e go ]; do sleep 0.05; done");
    let leaving = lab.submit("--gpus 1 linger");
    await_log(&lab, leaving, "up\n");
    let other = id(&lab.start("--gpus 1"));
    lab.ok(&format!("cancel {leaving}"));
    let owner = lab.queue("--gpus 1 --queue vision");
    lab.write("go", "");
    lab.await_state(owner, "running");
    assert_eq!(lab.job(other)["restarts"], 0);
}

#[test]
fn a_preempted_run_ends_and_says_why() {
    let lab = lab("t4:1", "[queues.spot]\npreemptible = true\npriority = -1");
    let (mut run, _output) =
        lab.spawn_until_output("run --gpus 1 --queue spot -- sh -c 'echo up; exec sleep 600'");
    let _input = run.stdin.take();
    lab.start("--gpus 1");
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert!(lab.await_reason(1, "preempted").contains("job 2"));
}

#[test]
fn a_restartable_job_is_moved_for_a_large_one() {
    let lab = lab("dgx-h100:2", "");
    let filler = id(&lab.start("--gpus 7"));
    let small = [(); 2].map(|()| id(&lab.start("--gpus 1 --restartable")));
    assert_ne!(nodes_of(&lab.job(small[0])), nodes_of(&lab.job(small[1])));
    lab.end(&[filler]);
    lab.start("--gpus 8");
    let both = small.map(|job| lab.await_state(job, "running"));
    assert_eq!(both.iter().filter(|job| job["restarts"] == 1).count(), 1);
    assert_eq!(nodes_of(&both[0]), nodes_of(&both[1]));
}

#[test]
fn settings_apply_as_soon_as_they_are_saved_and_a_mistake_changes_nothing() {
    let lab = lab("t4:4", "[queues.lab]\nmax_gpus = 1\ndefault_time = '1h'\nmax_time = '2h'");
    assert_eq!(lab.start("--gpus 1 --queue lab")["request"]["time_limit_s"], 3600);
    assert!(refusal(&lab, "submit --queue lab --time 3h -- true").contains("2h"));
    assert!(refusal(&lab, "submit --queue lap -- true").contains("lab"));
    let capped = lab.queue("--gpus 1 --queue lab");
    lab.await_reason(capped, "quota");
    lab.configure("");
    assert_eq!(lab.json("queues")[1]["max_gpus"], 1.0);

    configure(&lab, "t4:4", "[queues.lab]\nmax_gpu = 2");
    assert!(refusal(&lab, "reload").contains("line 3: unknown setting `max_gpu`"));
    assert_eq!(lab.json("queues")[1]["max_gpus"], 1.0);
    assert!(lab.berth("doctor").stdout.contains("keeps its earlier settings"));

    // As editors save.
    lab.write("new", "virtual = 't4:8'\n[queues.lab]\nmax_gpus = 2\n[queues.more]");
    fs::rename(lab.path("new"), lab.home().join("berth.toml")).unwrap();
    lab.queue("--queue more");
    lab.await_state(capped, "running");
    assert_eq!(lab.json("reload")["needs_restart"], json!(["virtual"]));
}

#[test]
fn fair_share_outlives_the_server() {
    let lab = lab("t4:1", "[queues.a]\nweight = 0.01\n[queues.b]\nweight = 0.01");
    lab.ok("run --gpus 1 --queue a -- sleep 0.2");
    lab.ok("shutdown");
    let blocker = id(&lab.start("--gpus 1"));
    let (served, unserved) = (lab.queue("--gpus 1 --queue a"), lab.queue("--gpus 1 --queue b"));
    lab.end(&[blocker]);
    lab.await_state(unserved, "running");
    assert_eq!(lab.job(served)["state"], "pending");
}

#[test]
fn a_gang_runs_inside_one_rack_or_waits_for_it() {
    let racks = "[topology]\nlevels = ['rack']\n[topology.domains]\nr1 = 'virtual-[1,3]'\nr2 = 'virtual-[2,4]'";
    let lab = lab("dgx-h100:4", racks);
    let said = lab.ok("run --nodes 2 --gpus 8 --within rack -- printenv BERTH_NODE_RANK");
    assert_eq!(said.lines().collect::<BTreeSet<_>>(), ["0", "1"].into());
    let first = lab.job(1);
    assert!(
        [["virtual-1", "virtual-3"], ["virtual-2", "virtual-4"]]
            .iter()
            .any(|rack| nodes_of(&first) == rack)
    );
    assert!(refusal(&lab, "submit --nodes 3 --gpus 8 --within rack -- true").contains("rack"));

    lab.ok("drain virtual-1");
    lab.ok("drain virtual-2");
    let gang = lab.queue("--nodes 2 --gpus 8 --within rack");
    lab.await_reason(gang, "topology");
    lab.ok("resume virtual-2");
    assert_eq!(nodes_of(&lab.await_state(gang, "running")), ["virtual-2", "virtual-4"]);
}

#[test]
fn why_gives_the_expected_start_and_a_request_that_starts_now() {
    let lab = lab("t4:4", "");
    let running = lab.start("--gpus 3 --time 2h");
    let free_at = time(&running["started_at"]) + jiff::SignedDuration::from_hours(2);
    let (large, follower) = (lab.queue("--gpus 4 --time 1h"), lab.queue("--after 1"));
    for job in [large, follower] {
        assert_eq!(time(&lab.json(&format!("why {job}"))["expected_start"]), free_at);
    }

    let long = lab.queue("--gpus 1 --time 5h");
    assert!(lab.await_reason(long, "priority").contains("job 2"));
    let advice = |job: u64| {
        let said = lab.ok(&format!("why {job}"));
        said.lines().last().unwrap().split_once("would start now: berth ").unwrap().1.to_owned()
    };
    assert_eq!(advice(large), "update 2 --gpus 1");
    lab.ok(&advice(long));
    lab.await_state(long, "running");
}

#[test]
fn a_reservation_keeps_its_gpus_for_its_users_across_a_restart() {
    let lab = lab("t4:2", "");
    lab.ok("run -- true");
    let me = lab.job(1)["user"].as_str().unwrap().to_owned();
    let made = lab.json(&format!("reserve demo --gpus 1 --users {me} --time 1h"));
    assert!(refusal(&lab, "reserve other --maintenance").contains("demo"));
    assert!(refusal(&lab, "reserve other --gpus 1 --users no-such-user").contains("no-such-user"));
    lab.start("--gpus 1");
    let outsider = lab.queue("--gpus 1");
    lab.kill_server();

    let insider = lab.start("--gpus 1 --reservation demo");
    assert_eq!(insider["devices"][0]["gpu"], made["places"][0]["gpus"][0]);
    assert_eq!(lab.json("reserve --list"), json!([made]));
    lab.end(&[id(&insider)]);
    assert!(lab.await_reason(outsider, "reservation").contains("demo"));
    assert!(lab.ok("nodes").contains("reserved: demo"));
    let late = lab.queue("--gpus 1 --reservation demo --hold");
    lab.ok("reserve --cancel demo");
    lab.await_state(outsider, "running");
    assert_eq!(lab.json(&format!("update {late} --time 1h"))["reservation"], Value::Null);
    assert!(
        refusal(&lab, "reserve typo --maintenance --start 2020-01-01 --force").contains("past")
    );
}

#[test]
fn maintenance_lets_in_only_what_ends_in_time_and_is_over_by_itself() {
    let lab = lab("t4:2", "");
    let endless = id(&lab.start("--gpus 1"));
    assert!(refusal(&lab, "reserve work --maintenance --start 1h").contains("--force"));
    lab.ok("reserve work --maintenance --start 1h --time 1h --force");
    lab.await_reason(lab.queue("--gpus 1 --time 61m"), "reservation");
    lab.ok("run --gpus 1 --time 50m -- true");

    let window = lab.json("reserve brief --maintenance --on 0,1 --time 2s --force");
    lab.ok("reserve --cancel work");
    let resumed = lab.await_job(endless, |job| job["restarts"] == 1 && job["state"] == "running");
    assert!(time(&resumed["started_at"]) >= time(&window["ends_at"]));
}

#[test]
fn the_notification_command_hears_of_ends_limits_and_faults() {
    let fake = install(vec![Gpu::t4()]);
    let lab = Lab::with_nvml(&fake);
    let [words, input] = ["words", "input"].map(|name| lab.path(name).display().to_string());
    lab.configure(&format!(
        "[notify]\ncommand = 'cat >>{input}; echo \"$BERTH_EVENT $BERTH_JOB_NAME$BERTH_GPU\" >>{words}'"
    ));
    lab.ok("run --name '$(exit 1); fine' -- true");
    lab.berth(&format!("wait {}", lab.submit("--array 1-3 --name sweep -- false")));
    lab.berth("run --time 2s --name slow -- sleep 600");
    fake.edit(|machine| machine.gpus[0].lost = true);
    let expected =
        "end $(exit 1); fine\nfailure sweep\ntime_limit slow\nfailure slow\ngpu_fault 0\n";
    eventually(|| Some(lab.read("words")).filter(|it| it == expected).ok_or(lab.read("words")));
    let second: Value = serde_json::from_str(lab.read("input").lines().nth(1).unwrap()).unwrap();
    assert_eq!(second["job"]["array"]["failed"], 3);
}
