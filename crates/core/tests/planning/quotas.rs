//! Queues: what they are guaranteed, what they may borrow, and what they may not pass.

use std::time::Duration;

use berth_core::ids::JobId;
use berth_core::policy::QueueSpec;

use crate::site::{Site, at, gpus, job};

fn guaranteed(name: &str, count: u64) -> QueueSpec {
    QueueSpec { guaranteed: gpus(count), ..QueueSpec::named(name) }
}

fn capped(name: &str, count: u64) -> QueueSpec {
    QueueSpec { most: gpus(count), ..QueueSpec::named(name) }
}

#[test]
fn idle_gpus_are_lent_and_taken_back_as_far_as_the_guarantee() {
    let mut site = Site::with_queues(4, [guaranteed("a", 2), guaranteed("b", 2)]);
    let a = site.submit_many(4, "--gpus 1 --queue a");
    assert_eq!(site.count_running(&a), 4);
    let b = site.submit_many(3, "--gpus 1 --queue b --priority 9");
    site.pass("1h");
    assert_eq!([site.count_running(&a), site.count_running(&b)], [2, 2]);
    assert_eq!(
        site.evictions,
        [
            "4 preempted for job 5, whose queue had lent it these GPUs",
            "3 preempted for job 6, whose queue had lent it these GPUs"
        ]
    );
}

#[test]
fn a_departments_guarantee_covers_its_teams_and_they_reclaim_from_each_other() {
    let queues = [guaranteed("lab/a", 2), guaranteed("lab/b", 2), guaranteed("ops", 2)];
    let mut site = Site::with_queues(6, queues);
    let ops = site.submit_many(6, "--gpus 1 --queue ops");
    let a = site.submit_many(6, "--gpus 1 --queue lab/a");
    site.pass("1h");
    assert_eq!([&ops, &a].map(|jobs| site.count_running(jobs)), [2, 4]);
    let b = site.submit_many(6, "--gpus 1 --queue lab/b");
    site.pass("1h");
    assert_eq!([&ops, &a, &b].map(|jobs| site.count_running(jobs)), [2, 2, 2]);
    assert_eq!(site.evictions.len(), 6);
}

#[test]
fn a_job_too_large_for_its_guarantee_does_not_hold_up_one_that_is_due() {
    let mut site = Site::with_queues(2, [guaranteed("a", 1), guaranteed("b", 2)]);
    site.submit("--gpus 2");
    site.submit("--gpus 2 --queue a");
    let due = site.submit("--gpus 2 --queue b");
    site.pass("1m");
    assert_eq!(site.start(due), Some(at("10s")));
}

#[test]
fn a_parents_limit_is_reclaimed_from_a_sibling_though_gpus_are_idle() {
    let queues = [capped("lab", 2), guaranteed("lab/a", 1), guaranteed("lab/b", 1)];
    let mut site = Site::with_queues(4, queues);
    let a = site.submit_many(3, "--gpus 1 --queue lab/a");
    assert_eq!(
        site.why(a[2]),
        "quota: queue lab may hold 2 GPUs; it holds 2, and this job needs 1"
    );
    let b = site.submit("--gpus 1 --queue lab/b");
    site.pass("1h");
    assert_eq!((site.count_running(&a), site.is_running(b), site.evictions.len()), (1, true, 1));
}

#[test]
fn a_limit_is_not_reclaimed_for_a_job_that_would_have_no_place() {
    let queues = [capped("lab", 1), QueueSpec::named("lab/a"), guaranteed("lab/b", 1)];
    let mut site = Site::with_queues(4, queues);
    site.submit("--cpus 8");
    site.submit_many(1, "--gpus 1 --queue lab/a");
    site.submit("--gpus 1 --cpus 1 --queue lab/b");
    site.pass("1h");
    assert_eq!(site.evictions, [""; 0]);
}

#[test]
fn small_jobs_cannot_keep_a_limit_too_full_for_a_large_one() {
    let mut site = Site::with_queues(8, [capped("lab", 2)]);
    site.submit("--gpus 1 --queue lab --time 1h");
    let large = site.submit("--gpus 2 --queue lab");
    let small = site.submit("--gpus 1 --queue lab --time 2h");
    assert_eq!(
        site.why(small),
        "priority: what is free is being kept for job 2, which is ahead in the queue"
    );
    site.pass("2h");
    assert_eq!(site.start(large), Some(at("1h")));
}

#[test]
fn each_user_has_a_cap_of_their_own() {
    let (most_per_user, most_jobs_per_user) = (gpus(2), Some(3));
    let queue = QueueSpec { most_per_user, most_jobs_per_user, ..QueueSpec::named("default") };
    let mut site = Site::with_queues(8, [queue]);
    let ann = site.submit_many(3, "--gpus 1");
    assert_eq!(
        site.why(ann[2]),
        "user_limit: a user may hold 2 GPUs in queue default; this one holds 2, and the job needs 1"
    );
    let bob = site.submit_many(4, "--gpu-mem 1G --bob");
    assert_eq!(site.why(bob[3]), "user_limit: a user may run 3 jobs at once in queue default");
    assert!(site.refusal("--gpus 3").starts_with("a user may hold 2 GPUs"));
    site.end(ann[0]);
    assert!(site.is_running(ann[2]));
}

#[test]
fn times_are_inherited_and_the_strictest_maximum_holds() {
    let hours = |count: u64| Some(Duration::from_secs(3600 * count));
    let lab = QueueSpec { default_time: hours(4), max_time: hours(8), ..QueueSpec::named("lab") };
    let quick = QueueSpec { max_time: hours(1), ..QueueSpec::named("lab/quick") };
    let slow = QueueSpec { max_time: hours(99), ..QueueSpec::named("lab/slow") };
    let mut site = Site::with_queues(1, [lab, quick, slow]);
    for (queue, limit) in [("lab/slow", hours(4)), ("lab/quick", hours(1)), ("default", None)] {
        let mut job = job(JobId(0), &format!("--queue {queue}"), site.now);
        site.planner.admit(&mut job).unwrap();
        assert_eq!(job.request.time_limit, limit);
    }
    assert_eq!(site.refusal("--queue lab/slow --time 9h"), "queue lab allows at most --time 8h");
    assert!(site.refusal("--queue lba").starts_with(r#"there is no queue "lba"; choose default"#));
    let running = site.submit("--queue lab/quick");
    assert!(site.planner.set_time_limit(running, hours(2).unwrap()).is_err());
}

#[test]
fn an_array_runs_no_wider_than_its_throttle_and_holds_nobody_up() {
    let mut site = Site::with_gpus(4);
    let array = site.submit_many(5, "--gpus 1 --throttle 2 --time 1h");
    assert_eq!(site.why(array[2]), "array_throttle: its array may run 2 jobs at once");
    let other = site.submit("--gpus 1");
    assert!(site.is_running(other));
    for running in [2, 2, 1, 0] {
        assert_eq!(site.count_running(&array), running);
        site.pass("1h");
    }
}

#[test]
fn a_new_policy_binds_waiting_jobs_and_spares_running_ones() {
    let mut site = Site::with_queues(4, [capped("lab", 2)]);
    let jobs = site.submit_many(4, "--gpus 1 --queue lab");
    site.reconfigure(|policy| policy.queues = vec![capped("lab", 1)]);
    site.end(jobs[0]);
    assert_eq!(site.count_running(&jobs), 1);
    site.reconfigure(|policy| policy.queues.clear());
    assert_eq!(site.count_running(&jobs), 3, "the jobs of a queue that is gone still run");
    assert!(site.refusal("--queue lab").starts_with("there is no queue"));
    assert_eq!(site.evictions, [""; 0]);
}
