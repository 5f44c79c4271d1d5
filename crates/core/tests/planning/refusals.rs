//! What is said to a request that can never fit.

use berth_core::inventory::MigMode;

use crate::machines::{a100, changed, machine, queue_on, t4};
use crate::queue::Queue;

#[track_caller]
fn refusal(queue: &Queue, flags: &str) -> String {
    queue.check(flags).unwrap_err().to_string()
}

#[test]
fn without_gpus_cpu_jobs_pass_and_others_hear_of_virtual_ones() {
    let queue = queue_on([]);
    assert_eq!(queue.check("--cpus 1"), Ok(()));
    assert!(refusal(&queue, "--gpus 1").ends_with("add --virtual dgx-a100"));
}

#[test]
fn each_refusal_names_the_nearest_request_that_fits() {
    let queue = queue_on([a100(), t4(), t4()]);
    for (flags, message) in [
        ("--gpus h100:1", "no GPU here is a \"h100\"; choose a100-40gb or t4"),
        ("--gpus 1 --min-gpu-mem 41G", "no card has 41 GiB of memory; the largest has 40 GiB"),
        (
            "--gpus t4:1 --gpu-mem 900G",
            "a share of 900 GiB fits on no card; the largest is --gpu-mem 15360MiB",
        ),
        (
            "--gpus t4:1 --mig 1",
            "MIG is not a feature of the t4; take a share with --gpu-mem, or a whole GPU with --gpus 1",
        ),
        ("--mig 4/3", "no GPU here offers --mig 4/3; choose 4/1, 4/2 or 4/4"),
        (
            "--mig 1g.18gb",
            "no GPU here offers --mig 1g.18gb; choose 1, 2, 3, 4, 7, 1g.5gb, 2g.10gb, 3g.20gb, 4g.20gb or 7g.40gb",
        ),
        ("--gpus t4:3", "no node has room for 3 whole t4 GPUs; the most is --gpus 2"),
        (
            "--gpus 7 --mig 2/1",
            "no node has room for 7 MIG devices of size 2/1; the most is --gpus 6",
        ),
        ("--cpus 8.5", "no suitable node has 8.5 CPUs; the most is --cpus 8"),
        ("--mem 1T", "no suitable node has 1 TiB of memory; the most is --mem 65536MiB"),
        ("--nodes 2", "only 1 node can hold this request, not 2; the most is --nodes 1"),
    ] {
        assert_eq!(refusal(&queue, flags), message);
    }
}

#[test]
fn a_card_in_the_wrong_mode_comes_with_the_command_that_changes_it() {
    let off = changed(a100(), |status| status.mig_mode = MigMode::Off);
    let message = refusal(&queue_on([t4(), off.clone()]), "--mig 1");
    assert!(message.contains("run `berth mig enable 1`, or set switch_mig_mode"), "{message}");

    let cluster = Queue::new([machine("a", []), machine("b", [a100()])]);
    for flags in ["--gpus 1", "--gpu-mem 1G"] {
        assert!(refusal(&cluster, flags).contains("run `berth mig disable b:0`"));
    }

    let switchable = changed(off, |status| status.may_switch_mig = true);
    assert_eq!(queue_on([switchable]).check("--mig 1"), Ok(()));
}

#[test]
fn a_waiting_job_learns_that_the_machine_has_changed() {
    let mut queue = queue_on([a100()]);
    let (first, second) = (queue.submit("--mig 7"), queue.submit("--mig 7"));
    queue.remove(first);
    queue.observe(0, changed(a100(), |status| status.mig_mode = MigMode::Off).1);
    queue.plan();
    assert!(queue.why(second).unwrap().starts_with("never_fits: MIG is off"));
}
