//! What jobs are given.

use serde_json::{Value, json};

use crate::lab::{Lab, eventually, id};

/// The start of the GI and of the CI, for each of a job's devices.
fn places(job: &Value) -> Value {
    let devices = job["devices"].as_array().unwrap();
    devices.iter().map(|device| json!([device["gi"]["start"], device["ci"]["start"]])).collect()
}

/// `after_first` looks at the card while only the first job is on it.
pub fn one_card_serves_each_kind_in_turn(lab: &Lab, after_first: impl FnOnce()) {
    let four = lab.start("--mig 4/4");
    assert_eq!(places(&four), json!([[0, 0]]));
    after_first();

    let two_of_three = lab.start("--mig 3/2");
    let device = &two_of_three["devices"][0];
    assert_eq!(device["gi"], json!({"profile": "3g.20gb", "start": 4, "slices": 3}));
    assert_eq!(device["ci"], json!({"start": 0, "slices": 2}));
    assert_eq!((&device["kind"], &device["memory_mib"]), (&json!("mig"), &json!(13_312)));
    assert!(device["uuid"].as_str().unwrap().starts_with("MIG-"));

    let one_of_three = lab.start("--mig 3/1");
    assert_eq!(places(&one_of_three), json!([[4, 2]]));
    assert_ne!(one_of_three["devices"][0]["uuid"], device["uuid"]);

    let waiting = lab.queue("--mig 1");
    assert_eq!(
        lab.await_reason(waiting, "gpus_busy"),
        "needs 1 MIG device of size 1, and none is free"
    );
    lab.end(&[waiting, id(&four), id(&two_of_three), id(&one_of_three)]);

    let pairs = lab.start("--gpus 4 --mig 2/1");
    assert_eq!(places(&pairs), json!([[0, 0], [0, 1], [2, 0], [2, 1]]));
    let whole = lab.queue("--gpus 1");
    lab.await_reason(whole, "gpus_busy");
    lab.end(&[id(&pairs)]);
    assert_eq!(lab.await_state(whole, "running")["devices"][0]["kind"], "whole");
    assert_eq!(lab.json("nodes")[0]["gpus"][0]["mig_mode"], "off");
}

#[test]
fn a_virtual_card_serves_each_kind_in_turn() {
    one_card_serves_each_kind_in_turn(&Lab::with_virtual("a100-40gb:1"), || {});
}

#[test]
fn two_hundred_small_shares_run_beside_a_large_one() {
    let lab = Lab::with_virtual("v100-32gb:1");
    let wait = "-- sh -c 'echo $BERTH_JOB_ID >> running; exec sleep 600'";
    lab.submit(&format!("--gpu-mem 2GiB {wait}"));
    for _ in 0..200 {
        lab.submit(&format!("--gpu-mem 128MiB {wait}"));
    }
    eventually(|| {
        Some(lab.read("running").lines().count()).filter(|&count| count == 201).ok_or("starting")
    });
    let gpu = &lab.json("nodes")[0]["gpus"][0];
    assert_eq!(gpu["booked_mib"], 200 * 128 + 2048);

    let left = gpu["capacity_mib"].as_u64().unwrap() - (200 * 128 + 2048);
    lab.start(&format!("--gpu-mem {left}MiB"));
    lab.await_reason(lab.queue("--gpu-mem 1MiB"), "gpu_memory");
}

#[test]
fn a_job_is_told_its_own_devices_and_no_others() {
    let mut lab = Lab::with_virtual("t4:1,a100-40gb:2");
    lab.set("CUDA_VISIBLE_DEVICES", "7");
    lab.set("BERTH_GPU_UUIDS", "GPU-stale");
    let show = r#"-- sh -c 'echo "$BERTH_JOB_ID [$CUDA_VISIBLE_DEVICES] [$BERTH_GPU_UUIDS]"'"#;
    assert_eq!(lab.ok(&format!("run {show}")), "1 [] []\n");

    let seen = lab.ok(&format!("run --gpus a100:2 {show}"));
    let uuid = |job: u64, device: usize| {
        lab.job(job)["devices"][device]["uuid"].as_str().unwrap().to_owned()
    };
    assert_eq!(seen, format!("2 [1,2] [{},{}]\n", uuid(2, 0), uuid(2, 1)));
    assert_eq!(lab.ok(&format!("run --mig 1 {show}")), format!("3 [{0}] [{0}]\n", uuid(3, 0)));
}

#[test]
fn nodes_draws_slices_and_shares_with_their_holders() {
    let lab = Lab::with_virtual("a100-40gb:2,t4:1");
    let idle = lab.start("--mig 2");
    for request in [
        "--mig 2/1 --name 'tune\x1b[2J'",
        "--gpus t4 --gpu-mem 4G --name infer",
        "--gpus 1 --cpus 6",
    ] {
        lab.start(request);
    }
    lab.start("--mig 1");
    lab.end(&[id(&idle)]);
    let user = idle["user"].as_str().unwrap();
    insta::assert_snapshot!(lab.ok("nodes").replace(&format!("  {user}  "), "  USER  "));
}

#[test]
fn mig_enable_drains_the_card_and_then_switches_it() {
    let lab = Lab::new();
    lab.configure("virtual = 'a100-40gb:1'\n[gpus]\nswitch_mig_mode = false");
    let share = lab.start("--gpu-mem 1G");
    let refusal = lab.berth("submit --mig 1 -- true");
    assert!(refusal.status == 2 && refusal.stderr.contains("`berth mig enable 0`"), "{refusal:?}");

    let outage = || lab.json("nodes")[0]["gpus"][0]["outage"].as_str().map(str::to_owned);
    let mut abandoned = lab.command("mig enable 0").spawn().unwrap();
    eventually(|| outage().ok_or("in service"));
    abandoned.kill().and_then(|()| abandoned.wait()).unwrap();
    eventually(|| outage().map_or(Ok(()), Err));

    let mut enable = lab.command("mig enable 0").spawn().unwrap();
    eventually(|| outage().ok_or("in service"));
    let latecomer = lab.queue("--gpu-mem 1G");
    assert!(lab.await_reason(latecomer, "out_of_service").contains("MIG is being turned on"));
    lab.end(&[latecomer, id(&share)]);
    assert!(enable.wait().unwrap().success());

    lab.ok("run --mig 1 -- true");
    assert!(lab.berth("submit --gpus 1 -- true").stderr.contains("`berth mig disable 0`"));
    lab.ok("mig disable 0");
    lab.ok("run --gpus 1 -- true");
}

#[test]
fn a_command_runs_once_on_each_of_its_nodes() {
    let lab = Lab::with_virtual("dgx-h100:2");
    let said = lab.berth("run --nodes 2 --gpus 8 -- sh -c 'echo $BERTH_NODE_RANK $BERTH_NODE'");
    let mut lines: Vec<&str> = said.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["0 virtual-1", "1 virtual-2"]);
    assert!(said.stderr.contains("16 GPUs in all"), "{said:?}");
}

#[test]
fn only_a_job_on_several_nodes_is_told_where_its_ranks_meet() {
    let lab = Lab::with_virtual("dgx-h100:2");
    let echo = "sh -c 'echo $PET_NODE_RANK $NNODES $PET_NPROC_PER_NODE $MASTER_ADDR:$MASTER_PORT'";
    let said = lab.ok(&format!("run --nodes 2 --gpus 4 -- {echo}"));
    let mut lines: Vec<&str> = said.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["0 2 4 127.0.0.1:29501", "1 2 4 127.0.0.1:29501"]);
    assert_eq!(lab.ok(&format!("run --gpus 4 -- {echo}")), ":\n");
}
