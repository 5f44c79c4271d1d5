//! Jobs beside each other, and processes within a job.

use fake_cuda::Route;

use crate::job::{MIB, Machine, Running, stdout};

/// AliyunContainerService/gpushare-scheduler-extender#76 and Project-HAMi/HAMi#404
#[test]
fn a_greedy_job_leaves_its_neighbour_its_share_whichever_starts_first() {
    let machine = Machine::new();
    for limits in [[1024, 5000], [5000, 1024]] {
        let jobs = limits.map(|mib| machine.job(mib));
        let mut running = Vec::new();
        for (job, mib) in jobs.iter().zip(limits) {
            let mut process = job.start("context fill 1 hold");
            assert_eq!(process.results(), format!("fill: {} MiB", mib - 100));
            running.push(process);
        }
    }
}

#[test]
fn sixty_four_jobs_fill_one_card_exactly() {
    let machine = Machine::new();
    let jobs: Vec<_> = (0..64).map(|_| machine.job(256)).collect();
    let mut running: Vec<_> = jobs.iter().map(|job| job.start("context fill 1 hold")).collect();
    running.iter_mut().for_each(|process| assert_eq!(process.results(), "fill: 156 MiB"));
    assert_eq!(machine.job(256).run("context"), "context: out of memory");
}

#[test]
fn four_processes_race_for_one_limit() {
    let machine = Machine::new();
    for route in [Route::Linked, Route::Dlsym, Route::ProcAddress] {
        let mut job = machine.job(16000);
        job.route = route;
        let mut running = [(); 4].map(|()| job.start("context wait fill 1 hold"));
        running.iter_mut().for_each(|process| assert_eq!(process.results(), ""));
        running.iter_mut().for_each(Running::resume);
        let filled =
            |process: &mut Running| process.results().split(' ').nth(1)?.parse::<u64>().ok();
        assert_eq!(running.iter_mut().map(filled).sum::<Option<u64>>(), Some(16000 - 4 * 100));
        assert_eq!(job.usage().peak_bytes, [16000 * MIB]);
    }
}

#[test]
fn a_forked_child_shares_the_limit_and_takes_only_its_own_charge_with_it() {
    assert_eq!(
        Machine::new().job(1000).run("context alloc 300 fork free context fill 1 exit fill 1"),
        "free: error 1; fill: 500 MiB; fill: 600 MiB"
    );
}

#[test]
fn a_child_does_not_keep_its_dead_parents_charge_alive() {
    let machine = Machine::new();
    let job = machine.job(1000);
    let mut parent = job.start("context alloc 800 fork wait exit");
    assert_eq!(parent.results(), "");
    let _childs_input = parent.kill_leaving_input();
    assert_eq!(job.run("context fill 1"), "fill: 900 MiB");
}

/// Project-HAMi/HAMi-core#248
#[test]
fn a_process_killed_in_the_middle_of_an_update_holds_nobody_up_and_is_refunded() {
    let machine = Machine::new();
    let job = machine.job(1000);
    let rounds = 50;
    let mut sibling = job.start(&format!("context{}", " wait alloc 900 free".repeat(rounds + 1)));
    assert_eq!(sibling.results(), "");
    for _ in 0..rounds {
        // One always fits and the other never does, so it spends its time sweeping.
        let mut victims = ["context churn 300", "context churn 950"].map(|it| job.start(it));
        victims.iter_mut().for_each(|victim| assert_eq!(victim.results(), ""));
        drop(victims);
        sibling.resume();
        assert_eq!(sibling.results(), "");
    }
}

#[test]
fn the_peak_leaves_out_processes_that_have_ended() {
    let machine = Machine::new();
    let job = machine.job(4000);
    assert_eq!(job.run("context fork context alloc 1000 exit alloc 500"), "");
    assert_eq!(job.usage().peak_bytes, [1200 * MIB]);
}

#[test]
fn threads_leave_nothing_behind() {
    assert_eq!(Machine::new().job(1000).run("context threads 8 fill 1"), "fill: 900 MiB");
}

#[test]
#[ignore = "needs unshare, and user namespaces"]
fn processes_in_different_pid_namespaces_share_one_limit() {
    let machine = Machine::new();
    let job = machine.job(1000);
    let mut outside = job.start("context alloc 300 hold");
    assert_eq!(outside.results(), "");
    let mut inside = job.command("unshare");
    inside.args(["--map-root-user", "--pid", "--fork"]).arg(machine.fake.client(job.route));
    inside.args(["context", "fill", "1"]);
    for _ in 0..2 {
        assert_eq!(stdout(&mut inside), "context: ok\nfill: 500 MiB\n");
    }
}
