//! What is said to a job that waits.

use berth_core::inventory::{ForeignProcess, GpuStatus, MigMode, SeenInstance};
use berth_core::mig::Slot;
use berth_core::units::Mib;

use crate::machines::{a100, changed, machine, mig_card, queue_on, t4};
use crate::queue::Queue;

/// Submits each in turn, and gives the reason of the last.
#[track_caller]
fn why_last(mut queue: Queue, requests: &[&str]) -> String {
    let jobs: Vec<_> = requests.iter().map(|flags| queue.submit(flags)).collect();
    queue.why(jobs[jobs.len() - 1]).unwrap()
}

fn add_process(status: &mut GpuStatus, command: &str, is_graphics: bool) {
    status.foreign_memory += Mib(300);
    status.foreign_processes.push(ForeignProcess {
        pid: 77,
        command: Some(command.to_owned()),
        user: Some("eve".to_owned()),
        memory: Some(Mib(300)),
        is_graphics,
    });
}

#[test]
fn what_berths_own_jobs_hold_is_counted() {
    for (requests, reason) in [
        (["--gpus 3", "--gpus 1"], "gpus_busy: needs 1 whole GPU, and none is free"),
        (["--gpus 2", "--gpus 2"], "gpus_busy: needs 2 whole GPUs, and only 1 is free"),
        (
            ["--gpus 1", "--gpus 3 --gpu-mem 1G"],
            "gpus_busy: needs 3 shares of 1 GiB, and only 2 are free",
        ),
        (
            ["--cpus 7", "--gpus 1 --cpus 2"],
            "cpus: needs 2 CPUs, and the most free on a suitable node is 1",
        ),
        (
            ["--mem 60G", "--mem 8G"],
            "memory: needs 8 GiB of memory, and the most free on a suitable node is 4 GiB",
        ),
    ] {
        assert_eq!(why_last(queue_on(vec![t4(); 3]), &requests), reason);
    }
}

#[test]
fn a_gang_counts_the_nodes_that_are_free() {
    let queue = Queue::new([machine("a", [t4()]), machine("b", [t4()])]);
    let reason = why_last(queue, &["--gpus 1", "--nodes 2 --gpus 1"]);
    assert_eq!(reason, "nodes: needs 2 nodes at once, and only 1 is free");
}

#[test]
fn free_room_may_be_kept_for_an_earlier_job() {
    assert_eq!(
        why_last(queue_on(vec![t4(); 2]), &["--gpus 1", "--gpus 2", "--gpus 1"]),
        "priority: what is free is being kept for job 2, which is ahead in the queue"
    );
}

#[test]
fn a_fault_is_quoted() {
    let card = changed(a100(), |status| status.fault = Some("it is on fire".to_owned()));
    let reason = why_last(queue_on([card]), &["--mig 1"]);
    assert_eq!(reason, "out_of_service: GPU 0 is out of service: it is on fire");
}

#[test]
fn foreign_work_keeps_whole_jobs_off_a_card_but_a_desktop_does_not() {
    let busy = changed(t4(), |status| add_process(status, "python", false));
    assert_eq!(
        why_last(queue_on([busy]), &["--gpus 1"]),
        "foreign_use: 300 MiB of GPU 0 is in use outside Berth, by process 77 (python, eve, 300 MiB)"
    );
    let desktop = changed(t4(), |status| add_process(status, "Xorg", true));
    assert_eq!(queue_on([desktop]).start("--gpus 1"), [0]);
}

#[test]
fn memory_that_no_visible_process_holds_keeps_whole_jobs_off_too() {
    let card = changed(t4(), |status| status.foreign_memory = Mib::gib(9));
    let reason = why_last(queue_on([card]), &["--gpus 1"]);
    assert_eq!(reason, "foreign_use: 9 GiB of GPU 0 is in use outside Berth");
}

#[test]
fn an_instance_in_foreign_use_is_blamed_even_if_no_process_shows() {
    let slot = Slot { start: 0, size: 8 };
    let card = changed(a100(), |status| {
        status.instances.push(SeenInstance { profile_id: 0, slot, is_foreign: true });
    });
    let reason = why_last(queue_on([card]), &["--mig 1"]);
    assert_eq!(reason, "foreign_use: part of GPU 0 is in use outside Berth");
}

#[test]
fn a_pending_or_failed_change_of_mode_is_explained() {
    let pending = changed(a100(), |status| status.mig_mode = MigMode::PendingOn);
    assert_eq!(
        why_last(queue_on([pending]), &["--mig 1"]),
        "mig_mode: GPU 0 must change MIG mode first: the change waits for a GPU reset or a reboot"
    );
    let failed = changed(a100(), |status| {
        status.may_switch_mig = true;
        status.switch_failure = Some("it is in use".to_owned());
    });
    let reason = why_last(queue_on([failed]), &["--gpus 1"]);
    assert_eq!(reason, "mig_mode: GPU 0 must change MIG mode first: it is in use");
}

#[test]
fn a_card_that_could_never_serve_is_not_blamed() {
    let broken = changed(a100(), |status| status.fault = Some("lost".to_owned()));
    let other = mig_card("NVIDIA A100-SXM4-80GB", 10);
    let reason = why_last(queue_on([broken, other]), &["--mig 7g.80gb", "--mig 7g.80gb"]);
    assert_eq!(reason, "gpus_busy: needs 1 MIG device of size 7g.80gb, and none is free");
}
