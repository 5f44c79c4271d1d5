//! When a waiting job should start, and what would start in its place now.

use berth_core::ids::JobId;
use berth_core::planner::Outlook;
use berth_core::policy::{Policy, QueueSpec};

use crate::machines::{a100, machine};
use crate::queue::request;
use crate::site::{Site, at, gpus, job, nodes, topology};

#[test]
fn the_expected_start_of_every_job_in_line_comes_true() {
    let mut site = Site::with_gpus(4);
    let submit = |(gpus, time)| site.submit(&format!("--gpus {gpus} --time {time}"));
    let jobs = [(3, "2h"), (4, "1h"), (2, "3h"), (3, "1h"), (1, "5h"), (4, "1h")].map(submit);
    let expected: Vec<_> = jobs[1..].iter().map(|&job| site.outlook(job).start.unwrap()).collect();
    assert_eq!(site.planner.clone().forecast_end(jobs[1], site.now), Some(at("3h")));
    site.pass("1d");
    assert_eq!(expected, jobs[1..].iter().map(|&job| site.start(job).unwrap()).collect::<Vec<_>>());
}

#[test]
fn behind_a_job_with_no_limit_the_start_is_unknown() {
    let mut site = Site::with_gpus(1);
    let jobs = site.submit_many(2, "--gpus 1 --cpus 8");
    assert_eq!(site.outlook(jobs[1]), Outlook::default());
    assert_eq!(site.planner.claimed_start(jobs[1]), None);
}

#[test]
fn the_largest_lesser_request_is_offered_and_does_start() {
    let plain = || Site::with_gpus(4);
    let three_nodes = Site::new(nodes(3, 1), Policy::default());
    let mig = Site::new([machine("box", [a100()])], Policy::default());
    let capped = Site::with_queues(8, [QueueSpec { most: gpus(4), ..QueueSpec::named("default") }]);
    for (mut site, running, wanted, offered) in [
        (plain(), "--gpus 1", "--gpus 4", "--gpus 3"),
        (plain(), "--cpus 5", "--gpus 1 --cpus 8", "--gpus 1 --cpus 3"),
        (plain(), "--mem 60G", "--mem 8G", "--mem 4G"),
        (plain(), "--gpus 4 --gpu-mem 10G", "--gpu-mem 8G", "--gpu-mem 5G"),
        (three_nodes, "--gpus 1", "--gpus 1 --nodes 3", "--gpus 1 --nodes 2"),
        (mig, "--mig 4", "--mig 4", "--mig 3"),
        (capped, "--gpus 2", "--gpus 4", "--gpus 2"),
    ] {
        site.submit(&format!("{running} --time 1h"));
        let job = site.submit(wanted);
        let outlook = Outlook { start: Some(at("1h")), alternatives: vec![request(offered)] };
        assert_eq!(site.outlook(job), outlook);
        site.end(job);
        let lesser = site.submit(offered);
        assert!(site.is_running(lesser), "{offered}");
    }
}

#[test]
fn a_job_that_is_too_long_for_a_gap_is_offered_the_time_that_fits() {
    let mut site = Site::with_gpus(2);
    site.submit("--gpus 1 --time 90m");
    site.submit("--gpus 2 --time 1h");
    let job = site.submit("--gpus 1 --time 4h");
    let alternatives = vec![request("--gpus 1 --time 90m")];
    assert_eq!(site.outlook(job), Outlook { start: Some(at("150m")), alternatives });
}

#[test]
fn a_job_that_a_new_topology_cannot_hold_is_told_so() {
    let policy = Policy { topology: topology("rack", &["a", "a"]), ..Policy::default() };
    let mut site = Site::new(nodes(2, 1), policy);
    site.submit("--gpus 1 --time 1h");
    let gang = site.submit("--gpus 1 --nodes 2 --within rack");
    site.reconfigure(|policy| policy.topology = topology("rack", &["a", "b"]));
    assert_eq!(
        site.why(gang),
        "never_fits: there are never 2 suitable nodes within one rack; the most is 1"
    );
    assert_eq!(site.outlook(gang).start, None);
}

#[test]
fn a_job_has_a_reason_even_before_it_is_planned() {
    let mut site = Site::with_gpus(1);
    site.planner.enqueue(job(JobId(1), "--gpus 1", site.now));
    assert_eq!(site.why(JobId(1)), "priority: it is about to be considered");
    assert_eq!(site.outlook(JobId(1)).start, Some(site.now));
}
