//! Which cores a job gets.

use crate::machines::{on_numa_nodes, queue_on};
use crate::queue::Queue;

fn cores(queue: &mut Queue, flags: &str) -> Vec<(u32, u64)> {
    let job = queue.submit(flags);
    queue.part(job).cores.iter().map(|&(core, time)| (core, time.0)).collect()
}

#[test]
fn cores_lie_near_the_gpu_until_those_run_out() {
    let mut queue = queue_on(on_numa_nodes(&[1, 1]));
    assert_eq!(cores(&mut queue, "--gpus 1 --cpus 3"), [(4, 1000), (5, 1000), (6, 1000)]);
    assert_eq!(cores(&mut queue, "--gpus 1 --cpus 2"), [(0, 1000), (7, 1000)]);
}

#[test]
fn cores_are_divided_between_the_gpus() {
    let given = cores(&mut queue_on(on_numa_nodes(&[0, 1])), "--gpus 2 --cpus 4");
    assert_eq!(given, [0, 1, 4, 5].map(|core| (core, 1000)));
}

#[test]
fn fractions_share_a_core_and_leave_the_others_whole() {
    let mut queue = queue_on([]);
    assert_eq!(cores(&mut queue, "--cpus 0.5"), [(0, 500)]);
    assert_eq!(cores(&mut queue, "--cpus 1.25"), [(0, 250), (1, 1000)]);
}

#[test]
fn scattered_time_is_gathered() {
    let mut queue = queue_on([]);
    for _ in 0..8 {
        queue.submit("--cpus 0.75");
    }
    assert_eq!(cores(&mut queue, "--cpus 1"), [0, 1, 2, 3].map(|core| (core, 250)));
}
