//! Where MIG devices go.

use berth_core::allocation::Grant;
use berth_core::ids::JobId;
use berth_core::ledger::Conflict;
use berth_core::units::Mib;

use crate::machines::{a100, machine, mig_card, queue_on};
use crate::queue::{ANN, BOB, Queue};

#[test]
fn small_instances_leave_room_for_large_ones_in_any_order() {
    let mut queue = queue_on([a100()]);
    for flags in ["--mig 1", "--mig 2", "--mig 4"] {
        queue.start(flags);
    }
}

#[test]
fn a_3g_takes_the_half_that_wastes_no_slice() {
    let mut queue = queue_on([a100()]);
    let job = queue.submit("--mig 3");
    assert_eq!(queue.places(job), [(4, 0)]);
}

#[test]
fn a_partitioned_card_is_filled_before_an_empty_one() {
    let mut queue = queue_on([a100(), a100()]);
    for _ in 0..7 {
        assert_eq!(queue.start("--mig 1"), [0]);
    }
    assert_eq!(queue.start("--mig 7"), [1]);
}

#[test]
fn one_users_jobs_split_a_gi_and_its_memory() {
    let mut queue = queue_on([a100()]);
    let jobs = [queue.submit("--mig 4/1"), queue.submit("--mig 4/2")];
    assert_eq!(jobs.map(|job| queue.places(job)[0]), [(0, 0), (0, 2)]);
    assert_eq!(jobs.map(|job| queue.part(job).devices[0].memory), [Mib::gib(5), Mib::gib(10)]);
}

#[test]
fn two_users_never_share_a_gi() {
    let mut queue = queue_on([a100()]);
    let anns = queue.submit("--mig 4/1");
    let bobs = queue.enqueue(BOB, "--mig 4/1");
    queue.plan();
    assert!(queue.why(bobs).unwrap().starts_with("gpus_busy"));

    let mut ledger = queue.ledger().clone();
    let mut beside = queue.part(anns).clone();
    if let Grant::Mig(place) = &mut beside.devices[0].grant {
        place.ci.start = 1;
    }
    let beside = [beside];
    assert_eq!(ledger.book(JobId(9), BOB, &beside), Err(Conflict::Held { gpu: 0, holder: anns }));
    assert_eq!(ledger.book(JobId(9), ANN, &beside), Ok(()));

    queue.remove(anns);
    queue.plan();
    assert_eq!(queue.places(bobs), [(0, 0)]);
}

#[test]
fn slices_mean_the_same_on_boards_whose_profiles_are_named_differently() {
    let board = |name, unit_gb| machine(name, [mig_card("NVIDIA GB200", unit_gb)]);
    let mut queue = Queue::new([board("a", 23), board("b", 24)]);
    let job = queue.submit("--nodes 2 --mig 1");
    let sizes: Vec<Mib> = queue.running[&job].iter().map(|part| part.devices[0].memory).collect();
    assert_eq!(sizes, [Mib::gib(23), Mib::gib(24)]);
}
