//! Shares of a GPU's memory.

use berth_core::units::Mib;

use crate::machines::{card, queue_on, t4};

#[test]
fn shares_never_add_up_to_more_than_the_card() {
    let mut queue = queue_on([card("NVIDIA A40", 46_068)]);
    let jobs: Vec<_> = (0..24).map(|_| queue.submit("--gpu-mem 2000M")).collect();
    assert_eq!(queue.running.len(), 23);
    assert_eq!(
        queue.why(jobs[23]).unwrap(),
        "gpu_memory: needs 2000 MiB of GPU memory, and the most free on one card is 68 MiB"
    );
    queue.remove(jobs[0]);
    queue.plan();
    assert_eq!(queue.gpus(jobs[23]), [0]);
}

#[test]
fn the_drivers_reserve_is_not_handed_out() {
    let mut card = t4();
    card.0.reserved_memory = Mib(448);
    let mut queue = queue_on([card]);
    queue.start("--gpu-mem 7680M");
    let second = queue.submit("--gpu-mem 7680M");
    assert!(queue.why(second).unwrap().ends_with("the most free on one card is 7232 MiB"));
}

#[test]
fn unequal_cards_each_count_at_their_own_size() {
    let mut queue = queue_on([card("Small", 10_240), card("Large", 20_480)]);
    assert_eq!(queue.start("--gpu-mem 15G"), [1]);
    assert_eq!(
        queue.check("--gpu-mem 25G").unwrap_err().to_string(),
        "a share of 25 GiB fits on no card; the largest is --gpu-mem 20480MiB"
    );
}

#[test]
fn shares_fill_the_tightest_card_and_leave_idle_ones_whole() {
    let mut queue = queue_on(vec![t4(); 3]);
    assert_eq!(queue.start("--gpu-mem 8G"), [0]);
    assert_eq!(queue.start("--gpu-mem 12G"), [1]);
    assert_eq!(queue.start("--gpu-mem 2G"), [1]);
    assert_eq!(queue.start("--gpus 2 --gpu-mem 1G"), [0, 1]);
    assert_eq!(queue.start("--gpus 1"), [2]);
}

#[test]
fn the_sharer_cap_spills_to_the_next_card_and_then_holds_jobs() {
    let mut queue = queue_on(vec![t4(); 2]);
    queue.ledger_mut().set_max_sharers(Some(2));
    for gpu in [0, 0, 1, 1] {
        assert_eq!(queue.start("--gpu-mem 1M"), [gpu]);
    }
    let fifth = queue.submit("--gpu-mem 1M");
    assert_eq!(
        queue.why(fifth).unwrap(),
        "sharer_limit: GPU 0 has the memory, but already serves its limit of 2 shares"
    );
    queue.ledger_mut().set_max_sharers(None);
    queue.plan();
    assert_eq!(queue.gpus(fifth), [0]);
}
