//! What an autoscaler is asked for.

use serde_json::{Value, json};

use super::rig::Rig;
use super::{gang, gpus, priority};

/// Each request's stand-ins, as `COUNTxGPUS`.
fn asked(rig: &mut Rig) -> Vec<String> {
    let needs = rig.books.needs();
    let sets = needs
        .iter()
        .map(|need| need.stand_ins.iter().map(|(it, count)| format!("{count}x{}", it.gpus)));
    sets.map(|sets| Vec::from_iter(sets).join(" ")).collect()
}

/// One card, which is taken for good.
fn full(model: &str) -> Rig {
    let mut rig = Rig::new(&[&format!("{model}:1")]);
    rig.submit("holder", gpus(1), priority(9)).unwrap();
    rig
}

fn crowd(rig: &mut Rig, count: usize, limits: Value, more: Value) {
    for _ in 0..count {
        rig.create(&format!("p{}", rig.pods.len()), limits.clone(), more.clone());
    }
    rig.settle();
}

#[test]
fn shares_and_slices_are_packed_into_whole_gpus() {
    let one = |resource: &str, amount: &str| json!({resource: amount});
    for (crowds, expected) in [
        (vec![(10, one("aliyun.com/gpu-mem", "16"))], "1x1"),
        (
            vec![(4, one("nvidia.com/gpumem", "30000")), (4, one("nvidia.com/gpumem", "9000"))],
            "4x1",
        ),
        (vec![(8, one("berth.dev/gpu-percent", "25"))], "2x1"),
        (vec![(14, one("nvidia.com/mig-1g.5gb", "1"))], "2x1"),
        (vec![(8, one("nvidia.com/mig-1g.10gb", "1"))], "2x1"),
        (vec![(2, one("nvidia.com/mig-1g.5gb.me", "1"))], "2x1"),
        (vec![(6, one("berth.dev/mig-3-1", "1"))], "1x1"),
        (vec![(1, one("berth.dev/mig-3", "3"))], "1x2"),
        (vec![(1, one("berth.dev/mig-1", "1")), (1, one("nvidia.com/gpumem", "1000"))], "2x1"),
        (vec![(2, json!({"nvidia.com/gpu": "2", "nvidia.com/gpumem": "9000"}))], "1x2"),
        (vec![(4, json!({"nvidia.com/gpumem": "1000", "cpu": "6"}))], "2x1"),
        (vec![(3, gpus(1)), (1, gpus(8))], "3x1 1x8"),
    ] {
        let mut rig = full("a100-40gb");
        crowds
            .iter()
            .for_each(|(count, limits)| crowd(&mut rig, *count, limits.clone(), json!({})));
        assert_eq!(asked(&mut rig), [expected], "{crowds:?}");
    }
}

#[test]
fn with_no_node_at_all_a_large_card_is_assumed() {
    let mut rig = Rig::new(&[]);
    crowd(&mut rig, 24, json!({"aliyun.com/gpu-mem": "16"}), json!({}));
    assert_eq!(asked(&mut rig), ["1x1"]);
}

#[test]
fn pods_that_need_different_nodes_are_asked_for_apart_and_a_new_leader_agrees() {
    let mut rig = full("t4");
    crowd(&mut rig, 2, gpus(1), json!({}));
    crowd(&mut rig, 2, gpus(1), json!({"spec": {"nodeSelector": {"pool": "spot"}}}));
    assert_eq!(asked(&mut rig), ["2x1", "2x1"]);
    let before = rig.books.needs();
    rig.fail_over();
    assert_eq!(rig.books.needs(), before);
}

#[test]
fn nothing_is_asked_for_that_a_node_would_not_start() {
    let mut rig = full("t4");
    crowd(&mut rig, 1, gpus(1), priority(-11));
    crowd(&mut rig, 1, json!({"cpu": "99"}), json!({}));
    crowd(
        &mut rig,
        1,
        gpus(1),
        json!({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "x"}}]}}),
    );
    let half = json!({"metadata": {"labels": {"berth.dev/gang": "g"}, "annotations": {"berth.dev/gang-size": "2"}}});
    crowd(&mut rig, 1, gpus(8), half);
    assert_eq!(asked(&mut rig), [""; 0]);
}

#[test]
fn a_queue_is_asked_for_no_more_than_its_limit_leaves() {
    let mut rig = full("t4");
    crowd(&mut rig, 5, gpus(1), json!({"metadata": {"labels": {"berth.dev/queue": "b"}}}));
    assert_eq!(asked(&mut rig), ["1x1"]);
    rig.remove("holder");
    assert_eq!(asked(&mut rig), [""; 0]);
}

#[test]
fn a_gang_asks_for_what_is_not_free_unless_it_must_stay_together() {
    let within = json!({"metadata": {"annotations": {"berth.dev/within": "rack"}}});
    for (terms, expected) in [(json!({}), "1x2"), (within, "3x2")] {
        let mut rig = Rig::new(&["t4:2", "t4:2"]);
        gang(&mut rig, "job", &vec![gpus(2); 3], terms);
        assert_eq!(asked(&mut rig), [expected]);
    }
}
