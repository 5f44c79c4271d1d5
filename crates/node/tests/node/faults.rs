//! Drivers that fail, and cards that another server has.

use berth_core::allocation::{Device, Grant};
use berth_core::ids::JobId;
use berth_core::units::Mib;
use berth_gpu::DriverError;
use berth_node::MigSwitching;

use crate::bench::Bench;
use crate::queue::ANN;
use crate::rig::{Rig, part_of};

fn glitch() -> DriverError {
    DriverError::Other { call: "nvmlSomething", message: "Unknown Error".to_owned() }
}

#[test]
fn a_failed_carve_leaves_no_empty_gi_and_is_retried_ever_more_slowly() {
    let bench = Bench::new("a100-40gb");
    bench.fail(0, "create_ci", glitch());
    let mut rig = Rig::on(&bench);
    let job = rig.submit("--mig 2");
    rig.assert_waits(job, "could not create a compute instance on GPU 0: nvmlSomething failed");
    assert_eq!(bench.instances(0), []);
    for _ in 0..15 {
        rig.refresh_after(1);
    }
    assert_eq!(rig.refusals.len(), 5);
    bench.mend();
    rig.refresh_after(60);
    rig.assert_runs(job);
}

#[test]
fn no_failing_call_makes_the_planner_repeat_itself_or_spoils_the_card() {
    for call in
        ["mig_mode", "instances", "processes", "create_gi", "create_ci", "destroy_ci", "destroy_gi"]
    {
        for error in [glitch(), DriverError::NoPermission, DriverError::InUse, DriverError::NoRoom]
        {
            let bench = Bench::partitioned("a100-40gb", &[("1g.5gb", 0)]);
            let mut rig = Rig::on(&bench);
            bench.fail(0, call, error);
            let job = rig.submit("--mig 7");
            assert_eq!(rig.refusals.len(), 1, "{call}");
            rig.assert_waits(job, "GPU 0");
            bench.mend();
            rig.refresh_after(60);
            rig.assert_runs(job);
        }
    }
}

#[test]
fn a_failure_on_the_second_card_leaves_the_first_unbooked() {
    let bench = Bench::new("t4:2");
    let mut node = bench.node(MigSwitching::Never);
    bench.fail(1, "*", DriverError::GpuLost);
    let whole = |gpu| Device { gpu, memory: Mib(1), grant: Grant::Whole };
    assert!(node.prepare(JobId(1), ANN, &part_of([whole(0), whole(1)])).is_err());
    let [(1, status)] = &node.take_changes()[..] else { panic!("only GPU 1 has changed") };
    assert_eq!(status.fault.as_deref(), Some("the GPU has fallen off the bus"));
    assert_eq!(node.take_changes(), []);
    assert!(node.prepare(JobId(1), ANN, &part_of([whole(0)])).is_ok());
}

#[test]
fn reads_that_keep_failing_are_a_fault_until_they_work_again() {
    let bench = Bench::new("t4");
    let mut rig = Rig::on(&bench);
    bench.fail(0, "processes", glitch());
    for is_faulty in [false, false, true, true] {
        rig.refresh_after(2);
        assert_eq!(rig.status().fault.is_some(), is_faulty);
    }
    bench.mend();
    rig.refresh_after(2);
    rig.start("--gpus 1");
}

#[test]
fn a_machine_whose_driver_fails_still_runs_cpu_jobs() {
    let bench = Bench::new("t4");
    bench.fail(0, "discover", glitch());
    let mut rig = Rig::on(&bench);
    assert_eq!((rig.node.driver_error(), rig.node.needs_watching()), (Some(&glitch()), false));
    rig.start("--cpus 1");
}

#[test]
fn a_card_belongs_to_one_server_until_that_one_stops() {
    let bench = Bench::new("a100-40gb");
    let mut first = bench.node(MigSwitching::All);
    let mut second = Rig::on(&bench);
    let job = second.submit("--mig 1");
    // More than the lock's backlog holds.
    for _ in 0..300 {
        first.refresh();
        second.refresh_after(2);
    }
    second.assert_waits(job, &format!("Berth server (process {}, run by ", std::process::id()));
    assert!(second.node.set_mig_mode(0, true).is_err());

    drop(first);
    second.wait_for_locks();
    second.assert_runs(job);
}
