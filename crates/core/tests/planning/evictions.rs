//! Preemption, and moves that make room.

use std::collections::BTreeSet;

use berth_core::ids::JobId;
use berth_core::policy::{Policy, QueueSpec};

use crate::machines::{a100, machine};
use crate::site::{Site, at, nodes};

#[test]
fn a_victim_has_its_grace_and_then_waits_for_its_turn_again() {
    let mut site = Site::with_gpus(1);
    let low = site.submit("--gpus 1 --restartable");
    let high = site.submit("--gpus 1 --priority 1 --time 1h");
    assert_eq!(site.evictions, ["1 preempted for job 2, which has a higher priority"]);
    assert_eq!(site.why(high), "preempting: its place is being cleared of job 1");
    site.pass("2h");
    assert_eq!([site.start(high), site.start(low)], [Some(at("10s")), Some(at("1h10s"))]);
}

#[test]
fn only_a_restartable_job_or_one_in_a_preemptible_queue_gives_way() {
    let spare = QueueSpec { preemptible: true, ..QueueSpec::named("spare") };
    let mut site = Site::with_queues(3, [spare]);
    for flags in ["", "--queue spare", "--restartable --priority 1"] {
        site.submit(&format!("--gpus 1 {flags}"));
    }
    site.submit_many(3, "--gpus 1 --priority 1");
    site.pass("1h");
    assert_eq!(site.evictions, ["2 preempted for job 4, which has a higher priority"]);
}

#[test]
fn the_lowest_priority_goes_first_and_then_the_least_work_lost() {
    let mut site = Site::new(nodes(3, 1), Policy::default());
    for priority in [0, 0, 1] {
        site.submit(&format!("--gpus 1 --restartable --priority {priority}"));
        site.pass("1h");
    }
    site.submit_many(3, "--gpus 1 --priority 2");
    let victims: Vec<_> = site.evictions.iter().map(|eviction| &eviction[..1]).collect();
    assert_eq!(victims, ["2", "1", "3"]);
}

#[test]
fn nobody_is_evicted_in_vain() {
    let mut site = Site::with_gpus(4);
    site.submit("--gpus 1");
    site.submit("--gpus 2 --restartable");
    site.submit("--gpus 1 --restartable");
    site.pass("1h");
    let too_large = site.submit("--gpus 4 --priority 1");
    assert_eq!(site.evictions, [""; 0]);
    site.end(too_large);
    site.submit("--gpus 2 --priority 1");
    assert_eq!(site.evictions, ["2 preempted for job 5, which has a higher priority"]);
}

#[test]
fn a_slice_evicts_only_the_instances_in_its_way() {
    let mut site = Site::new([machine("box", [a100()])], Policy::default());
    let small = site.submit_many(7, "--mig 1 --restartable");
    let large = site.submit("--mig 2 --priority 1");
    site.pass("1h");
    assert_eq!((site.count_running(&small), site.is_running(large)), (5, true));
    assert_eq!(site.evictions.len(), 2);
}

#[test]
fn equal_jobs_never_take_turns_evicting_each_other() {
    let spare = QueueSpec { preemptible: true, ..QueueSpec::named("default") };
    let mut site = Site::new(nodes(3, 4), Policy { queues: vec![spare], ..Policy::default() });
    let submit = |user| site.submit(&format!("--gpus 1 --restartable --user {}", user / 6));
    let jobs: Vec<JobId> = (0..24).map(submit).collect();
    for _ in 0..72 {
        site.pass("1h");
        site.plan();
    }
    assert_eq!((site.count_running(&jobs[..12]), site.evictions.len()), (12, 0));

    let high = site.submit_many(24, "--gpus 1 --priority 1");
    site.pass("3d");
    site.plan();
    assert_eq!((site.count_running(&high), site.evictions.len()), (12, 12));
}

#[test]
fn a_preemptor_does_not_share_cores_with_a_job_that_started_while_it_waited() {
    let mut site = Site::with_gpus(2);
    site.submit("--gpus 1 --cpus 1 --restartable");
    let high = site.submit("--gpus 2 --cpus 4 --priority 1");
    let other = site.submit("--cpus 3");
    site.pass("1m");
    let cores = [high, other].into_iter().flat_map(|job| &site.allocation(job)[0].cores);
    assert_eq!(cores.map(|(core, _)| core).collect::<BTreeSet<_>>().len(), 7);
}

/// Two nodes of two GPUs, each with one job that has `flags`.
fn fragmented(flags: &str) -> (Site, [JobId; 2]) {
    let mut site = Site::new(nodes(2, 2), Policy::default());
    let jobs = site.submit_many(4, &format!("--gpus 1 {flags}"));
    let on = |node| *jobs.iter().find(|&&job| site.nodes(job) == [node]).unwrap();
    let kept = [on(0), on(1)];
    jobs.iter().filter(|job| !kept.contains(job)).for_each(|&job| site.end(job));
    (site, kept)
}

#[test]
fn a_restartable_job_is_moved_to_make_room_for_a_large_one() {
    let (mut site, small) = fragmented("--restartable");
    let large = site.submit("--gpus 2");
    site.pass("1m");
    assert_eq!(site.evictions, [format!("{} moved to make room for job 5", small[1])]);
    assert_eq!([small[0], small[1], large].map(|job| site.nodes(job)[0]), [0, 0, 1]);
}

#[test]
fn a_job_is_not_moved_if_it_cannot_restart_will_soon_end_or_has_nowhere_to_go() {
    for flags in ["", "--restartable --time 9m"] {
        let (mut site, _) = fragmented(flags);
        site.submit("--gpus 2");
        assert_eq!(site.evictions, [""; 0]);
    }
    let mut site = Site::new(nodes(2, 2), Policy::default());
    site.submit_many(2, "--gpus 1 --cpus 5 --restartable");
    site.submit("--gpus 2 --cpus 4");
    assert_eq!(site.evictions, [""; 0]);
}

#[test]
fn a_large_cluster_spreads_its_searches_over_passes_and_misses_none() {
    let mut site = Site::new(nodes(40, 8), Policy::default());
    for _ in 0..320 {
        site.submit("--gpus 1 --restartable");
    }
    let urgent: Vec<JobId> = (0..6).map(|_| site.submit("--gpus 2 --priority 1")).collect();
    site.pass("11s");
    assert_eq!((site.count_running(&urgent), site.evictions.len()), (6, 12));
}

#[test]
fn nothing_is_kept_for_the_end_of_a_service_but_it_gives_way() {
    let mut site = Site::with_gpus(3);
    site.submit("--gpus 1 --service --restartable --protected");
    let service = site.submit("--gpus 1 --service --restartable");
    site.submit("--gpus 2 --priority 1 --meek");
    let small = site.submit("--gpus 1 --restartable");
    assert!(site.is_running(small) && site.evictions.is_empty());
    let urgent = site.submit("--gpus 2 --priority 2");
    site.pass("10s");
    assert_eq!([urgent, service].map(|job| site.is_running(job)), [true, false]);
}

#[test]
fn a_job_kept_to_some_nodes_starts_and_evicts_only_there() {
    let mut site = Site::new(nodes(3, 1), Policy::default());
    let low = site.submit("--gpus 1 --on n2 --restartable");
    let waiting = site.submit("--gpus 1 --on n2");
    assert_eq!(site.nodes(low), [2]);
    assert!(site.why(waiting).starts_with("gpus_busy"));
    let high = site.submit("--gpus 1 --on n2 --priority 1");
    site.pass("10s");
    assert_eq!(site.nodes(high), [2]);
    assert!(site.refusal("--gpus 1 --nodes 2 --on n0").contains("only 1 node"));
}
