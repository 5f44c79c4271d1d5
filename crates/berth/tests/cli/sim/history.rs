//! Replays of what a server has run.

use serde_json::{Value, json};

use super::{lab_with, refusal};
use crate::lab::Lab;

/// A job of one GPU that ran from 09:00 to 09:10.
fn job(id: u64, changes: Value) -> Value {
    let mut job = json!({
        "id": id, "user": format!("user{id}"), "queue": "default", "request": {"gpus": 1},
        "submitted_at": "2026-03-02T09:00:00Z",
        "started_at": "2026-03-02T09:00:00Z",
        "ended_at": "2026-03-02T09:10:00Z",
    });
    job.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    job
}

fn waits(gpus: usize, first: Value, second: Value) -> [Value; 2] {
    let lab = lab_with(&json!([job(1, first), job(2, second)]).to_string());
    let outcome = lab.json(&format!("sim replay trace --gpus {gpus}"));
    ["user1", "user2"].map(|user| outcome["users"][user]["mean_wait_s"].clone())
}

#[test]
fn priorities_throttles_and_dependencies_are_replayed() {
    assert_eq!(waits(1, json!({}), json!({})), [0.0, 600.0]);
    assert_eq!(waits(1, json!({}), json!({"priority": 5})), [600.0, 0.0]);
    assert_eq!(waits(1, json!({}), json!({"eligible_at": "2026-03-02T09:09:00Z"})), [0.0, 60.0]);
    let element = json!({"array_id": 9, "array_throttle": 1});
    assert_eq!(waits(8, element.clone(), element), [0.0, 600.0]);
}

#[test]
fn a_job_that_ended_before_it_began_is_named() {
    let lab = lab_with(&json!([job(7, json!({"ended_at": "2026-03-01T09:00:00Z"}))]).to_string());
    assert!(refusal(&lab, "sim replay trace").contains("job 7: its ended_at is before"));
}

#[test]
fn a_server_is_replayed_on_its_own_machines_and_settings() {
    let lab = Lab::new();
    lab.configure("virtual = 't4:2'\n[scheduling]\norder = 'easy'\n[queues.vision]");
    let first = lab.submit("--gpus 2 --queue vision -- true");
    let array = lab.submit(&format!("--gpus 1 --array 1-2%1 --after {first} -- true"));
    lab.ok(&format!("wait {array}"));
    lab.start("--gpus 1");
    let element = lab.job(array + 1);
    let moment = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(moment(&element["eligible_at"]) >= moment(&lab.job(first)["ended_at"]));
    assert_eq!(element["array_throttle"], 1);

    let live = lab.json("sim replay");
    assert_eq!(
        [&live["policy"], &live["gpus"], &live["jobs"]],
        [&json!("easy"), &json!(2), &json!(3)]
    );
    assert_eq!(live["queues"]["vision"]["jobs"], 1);
    assert!(lab.berth("sim replay").stderr.contains("1 job never started or had not ended"));

    lab.write("saved", lab.ok("jobs --all --json"));
    assert_eq!(lab.json("sim replay saved --config home/berth.toml --virtual t4:2"), live);

    lab.write("new.toml", "[queues.vision]\nmax_gpus = 1");
    let tried = lab.json("sim replay --config new.toml");
    assert_eq!((&tried["unchanged"], &tried["jobs"]), (&live, &json!(2)));
}
