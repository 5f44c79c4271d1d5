//! Whose turn it is: priorities, fair share and backfill.

use std::time::Duration;

use berth_core::planner::Planner;
use berth_core::policy::{Order, Policy, QueueSpec};

use crate::machines::{a100, machine, t4};
use crate::queue::{ANN, BOB, ledger_of};
use crate::site::{Site, at, nodes};

fn ordered(gpus: usize, order: Order) -> Site {
    Site::new(nodes(1, gpus), Policy { order, ..Policy::default() })
}

/// Queues jobs for the only GPU, and gives the index of the one that gets it.
fn winner(site: &mut Site, rivals: &[&str]) -> usize {
    let blocker = site.submit("--gpus 1 --user 7");
    let jobs: Vec<_> =
        rivals.iter().map(|flags| site.submit(&format!("--gpus 1 {flags}"))).collect();
    site.end(blocker);
    jobs.iter().position(|&job| site.is_running(job)).unwrap()
}

#[test]
fn a_jobs_priority_adds_to_its_queues() {
    let site = || Site::with_queues(1, [QueueSpec { priority: 5, ..QueueSpec::named("urgent") }]);
    assert_eq!(winner(&mut site(), &["", "--priority 4", "--queue urgent"]), 2);
    assert_eq!(winner(&mut site(), &["--priority 6", "--queue urgent --priority 2"]), 1);
}

#[test]
fn each_order_picks_its_own_first() {
    for (order, first) in [(Order::Fair, 2), (Order::Responsive, 1), (Order::Easy, 0)] {
        let mut site = ordered(1, order);
        site.submit("--gpus 1 --time 1h");
        site.pass("1h");
        assert_eq!(winner(&mut site, &["--time 3h", "--time 1h", "--time 2h --bob"]), first);
    }
}

#[test]
fn past_use_fades() {
    for (pause, first) in [("1d", 1), ("21d", 0)] {
        let mut site = Site::with_gpus(1);
        site.submit("--gpus 1 --time 4h");
        site.pass(pause);
        site.submit("--gpus 1 --time 1h --bob");
        site.pass("1h");
        assert_eq!(winner(&mut site, &["", "--bob"]), first, "after {pause}");
    }
}

#[test]
fn past_use_outlives_a_new_policy_and_a_new_planner() {
    let mut site = Site::with_gpus(1);
    site.submit("--gpus 1 --time 4h");
    site.pass("4h");
    site.reconfigure(|policy| policy.grace *= 2);
    let past = site.planner.past_use(site.now);
    site.planner = Planner::new(ledger_of(nodes(1, 1)), site.policy.clone());
    site.planner.recall(&past, site.now);
    assert_eq!(winner(&mut site, &["", "--bob"]), 1);
}

#[test]
fn a_slice_or_a_share_counts_as_its_fraction_of_a_gpu() {
    let machines = [machine("mig", [a100()]), machine("plain", [t4(), t4()])];
    let mut site = Site::new(machines, Policy::default());
    site.submit("--gpus t4:1 --user 1");
    site.submit("--mig 3");
    site.submit("--gpus t4:1 --gpu-mem 3G --bob");
    site.pass("1h");
    let users = site.planner.past_use(site.now).users;
    let part = |at: usize| (users[at].0, (100.0 * users[at].1 / users[0].1).round());
    assert_eq!([part(1), part(2)], [(ANN, 43.0), (BOB, 20.0)]);
}

#[test]
fn busy_queues_are_served_in_proportion_to_their_weights() {
    let queue = |name, weight| QueueSpec { weight, ..QueueSpec::named(name) };
    let mut site = Site::with_queues(4, [queue("a", 3.0), queue("b", 1.0)]);
    let jobs =
        ["a", "b"].map(|name| site.submit_many(80, &format!("--gpus 1 --time 1h --queue {name}")));
    site.pass("19h30m");
    let started = jobs.map(|jobs| jobs.iter().filter_map(|&job| site.start(job)).count());
    assert_eq!(started, [60, 20]);
}

#[test]
fn only_a_job_that_ends_in_time_may_fill_a_gap() {
    for (order, fills) in [(Order::Fair, true), (Order::Easy, true), (Order::Fifo, false)] {
        let mut site = ordered(2, order);
        site.submit("--gpus 1 --time 2h");
        let large = site.submit("--gpus 2 --time 1h");
        assert_eq!(site.planner.claimed_start(large), Some(at("2h")));
        let [long, endless, short] =
            ["--time 121m", "", "--time 2h"].map(|time| site.submit(&format!("--gpus 1 {time}")));
        assert_eq!([long, endless, short].map(|job| site.is_running(job)), [false, false, fills]);
        site.pass("3h");
        assert_eq!(site.start(large), Some(at("2h")));
    }
}

#[test]
fn a_long_job_may_have_what_the_first_in_line_will_not_need() {
    let mut site = Site::with_gpus(4);
    site.submit("--gpus 2 --time 1h");
    let large = site.submit("--gpus 3");
    let small = site.submit_many(2, "--gpus 1");
    assert_eq!(site.count_running(&small), 1);
    site.pass("1h");
    assert_eq!(site.start(large), Some(at("1h")));
}

#[test]
fn a_stream_of_small_jobs_from_new_users_does_not_starve_a_large_one() {
    for order in [Order::Fair, Order::Responsive, Order::Easy] {
        let mut site = ordered(4, order);
        site.reconfigure(|policy| policy.patience = Some(Duration::from_secs(5 * 3600)));
        site.submit("--gpus 1 --time 1h");
        site.pass("1m");
        let large = site.submit("--gpus 4 --time 9h");
        for user in 0..100 {
            site.submit(&format!("--gpus 1 --time 1h --user {user}"));
            site.pass("10m");
        }
        assert!(site.start(large).is_some_and(|start| start <= at("6h1m")), "{order:?}");
    }
}

#[test]
fn a_new_policy_does_not_make_a_users_whole_backlog_overdue() {
    let mut site = Site::with_gpus(1);
    let ann = site.submit_many(40, "--gpus 1 --time 1h");
    site.pass("30h");
    let bob = site.submit("--gpus 1 --bob");
    site.reconfigure(|policy| policy.grace *= 2);
    site.pass("1h");
    assert_eq!((site.count_running(&ann), site.is_running(bob)), (0, true));
}

#[test]
fn a_job_far_back_takes_a_freed_gpu_that_those_ahead_cannot_use() {
    let machines = [machine("large", [t4(), t4()]), machine("small", [t4()])];
    let mut site = Site::new(machines, Policy { order: Order::Easy, ..Policy::default() });
    for flags in ["--gpus 2", "--gpus 1 --time 1h", "--gpus 2"] {
        site.submit(flags);
    }
    let last = site.submit("--gpus 1");
    site.pass("2h");
    assert_eq!(site.start(last), Some(at("1h")));
}
