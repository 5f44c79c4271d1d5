//! A new node takes over jobs that are already running.

use berth_core::ids::JobId;
use berth_core::units::Mib;
use berth_gpu::DriverError;

use crate::bench::Bench;
use crate::foreign::foreign_pids;
use crate::queue::ANN;
use crate::rig::Rig;

/// Starts a job, and replaces the node with one that has not heard of it.
fn restarted(bench: &Bench, flags: &str, meanwhile: impl FnOnce()) -> (Rig, JobId) {
    let mut old = Rig::on(bench);
    let job = old.start(flags);
    let (part, prepared) = (old.queue.part(job).clone(), old.prepared[&job].clone());
    drop(old);
    meanwhile();
    bench.get().calls.clear();
    let mut new = Rig::on(bench);
    new.wait_for_locks();
    assert_eq!(new.node.adopt(job, ANN, &part), Ok(prepared));
    assert_eq!(new.queue.adopt(ANN, flags, part), job);
    assert_eq!(bench.count("create") + bench.count("destroy") + bench.count("set"), 0);
    (new, job)
}

#[test]
fn a_virtual_card_gets_its_instances_back() {
    let mut old = Rig::on_virtual("a100-40gb");
    let jobs = [old.start("--mig 3/2"), old.start("--mig 3/1"), old.start("--gpus 2 --mig 2")];
    let mut new = Rig::on_virtual("a100-40gb");
    for job in jobs.into_iter().rev() {
        assert_eq!(new.node.adopt(job, ANN, old.queue.part(job)).unwrap(), old.prepared[&job]);
    }
    assert_eq!(new.layout(), old.layout());
}

#[test]
fn an_adopted_jobs_processes_are_its_own_and_a_strangers_stay_foreign() {
    for flags in ["--gpus 1", "--gpu-mem 4G", "--mig 7/1"] {
        let bench = Bench::new("a100-40gb");
        let (mut rig, job) = restarted(&bench, flags, || {
            for (pid, parent) in [(10, 1), (11, 10), (12, 11), (77, 1)] {
                bench.spawn(pid, parent, "python");
            }
            // The last is the job's as a PID namespace shows it.
            [12, 77, 900_001].into_iter().for_each(|pid| bench.open(pid, 1000, Some(0)));
        });
        rig.node.set_root_process(job, 10);
        assert_eq!(foreign_pids(&rig), [77], "{flags}");
    }
}

#[test]
fn an_adopted_jobs_unlisted_memory_is_not_counted_twice() {
    let bench = Bench::new("t4");
    let (mut rig, _) = restarted(&bench, "--gpu-mem 7G", || bench.get().hidden_memory = Mib(7000));
    rig.refresh_after(2);
    rig.start("--gpu-mem 7G");
}

#[test]
fn a_job_on_a_card_that_has_failed_is_still_booked() {
    let bench = Bench::new("t4");
    let mut old = Rig::on(&bench);
    let job = old.start("--gpus 1");
    bench.fail(0, "*", DriverError::GpuLost);
    old.node.release(job);
    old.node.refresh();
    assert!(old.node.adopt(job, ANN, old.queue.part(job)).is_ok());
    assert!(old.node.adopt(JobId(9), ANN, old.queue.part(job)).is_err());
}
