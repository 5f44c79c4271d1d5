//! Which whole GPUs a job gets.

use berth_core::inventory::{Link, MigMode};

use crate::machines::{a100, card, changed, linked, on_numa_nodes, queue_on, t4};

#[test]
fn an_nvlink_bridge_beats_a_pcie_switch() {
    let mut queue = linked(vec![t4(); 4], |a, b| match (a, b) {
        (0, 1) | (2, 3) => Link::Pix,
        (1, 3) => Link::NvLink(4),
        _ => Link::Sys,
    });
    assert_eq!(queue.start("--gpus 2"), [1, 3]);
    assert_eq!(queue.start("--gpus 2"), [0, 2]);
}

#[test]
fn more_nvlinks_beat_fewer() {
    let mut queue = linked(vec![t4(); 3], |a, b| Link::NvLink((a + b) as u8));
    assert_eq!(queue.start("--gpus 2"), [1, 2]);
}

#[test]
fn single_gpus_leave_bridged_pairs_intact() {
    let mut queue =
        linked(vec![t4(); 5], |a, b| if a / 2 == b / 2 { Link::NvLink(12) } else { Link::Phb });
    assert_eq!(queue.start("--gpus 1"), [4]);
    assert_eq!(queue.start("--gpus 1"), [0]);
    assert_eq!(queue.start("--gpus 1"), [1]);
    assert_eq!(queue.start("--gpus 2"), [2, 3]);
}

#[test]
fn the_nearest_pcie_path_wins() {
    let paths = [Link::Node, Link::Pix, Link::Phb, Link::Pxb];
    let mut queue =
        linked(vec![t4(); 8], |a, b| if a / 2 == b / 2 { paths[a / 2] } else { Link::Sys });
    for pair in [[2, 3], [6, 7], [4, 5], [0, 1]] {
        assert_eq!(queue.start("--gpus 2"), pair);
    }
}

#[test]
fn without_links_a_job_stays_on_one_numa_node() {
    assert_eq!(queue_on(on_numa_nodes(&[0, 1, 1, 0, 1])).start("--gpus 3"), [1, 2, 4]);
}

#[test]
fn like_cards_beat_better_linked_unlike_ones() {
    let cards = vec![t4(), card("NVIDIA L4", 23_034), t4()];
    let mut queue = linked(cards, |a, b| if (a, b) == (0, 1) { Link::Pix } else { Link::Sys });
    assert_eq!(queue.start("--gpus 2"), [0, 2]);
}

#[test]
fn unlike_cards_are_mixed_when_nothing_else_is_free() {
    assert_eq!(queue_on([t4(), card("NVIDIA L4", 23_034)]).start("--gpus 2"), [0, 1]);
}

#[test]
fn model_and_size_narrow_the_choice() {
    let mut queue = queue_on([t4(), card("NVIDIA L4", 23_034), card("NVIDIA H100", 81_559)]);
    assert_eq!(queue.start("--gpus 1 --min-gpu-mem 80G"), [2]);
    assert_eq!(queue.start("--gpus v100,l4:1"), [1]);
}

#[test]
fn islands_are_found_among_sixteen_cards() {
    let mut queue =
        linked(vec![t4(); 16], |a, b| if a % 4 == b % 4 { Link::NvLink(6) } else { Link::Phb });
    assert_eq!(queue.start("--gpus 1"), [0]);
    assert_eq!(queue.start("--gpus 4"), [1, 5, 9, 13]);
    assert_eq!(queue.start("--gpus 3"), [4, 8, 12]);
}

#[test]
fn a_card_that_needs_no_change_of_mode_goes_first() {
    let on = changed(a100(), |status| status.may_switch_mig = true);
    let off = changed(on.clone(), |status| status.mig_mode = MigMode::Off);
    assert_eq!(queue_on([on.clone(), off.clone()]).start("--gpus 1"), [1]);
    assert_eq!(queue_on([off, on]).start("--mig 1"), [1]);
}
