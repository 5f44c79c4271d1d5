//! Cards that serve whole, MIG and share jobs in turn.

use std::collections::BTreeSet;

use berth_core::allocation::{Device, Grant};
use berth_core::ids::JobId;
use berth_core::inventory::MigMode;
use berth_core::units::Mib;

use crate::bench::Bench;
use crate::queue::{ANN, BOB};
use crate::rig::{Rig, part_of};

/// On one A100-40GB. `first_layout` is what the first job leaves on the card.
pub fn walk_through(rig: &mut Rig, first_layout: &str) {
    let four = rig.start("--mig 4/4");
    assert_eq!(rig.layout(), first_layout);
    let (two, one) = (rig.start("--mig 3/2"), rig.start("--mig 3/1"));
    assert_eq!([four, two, one].map(|job| rig.queue.places(job)[0]), [(0, 0), (4, 0), (4, 2)]);
    assert_eq!(rig.layout(), "4g.20gb@0 3g.20gb@4");
    let late = rig.submit("--mig 1");
    rig.assert_waits(late, "gpus_busy: needs 1 MIG device of size 1, and none is free");
    rig.end([four, two, one, late]);

    let quad = rig.start("--gpus 4 --mig 2/1");
    assert_eq!(rig.queue.places(quad), [(0, 0), (0, 1), (2, 0), (2, 1)]);
    assert_eq!(rig.layout(), "2g.10gb@0 2g.10gb@2 3g.20gb@4");
    assert_eq!(BTreeSet::from_iter(&rig.prepared[&quad].uuids).len(), 4);
    rig.end([quad]);

    let whole = rig.start("--gpus 1");
    assert_eq!(rig.prepared[&whole].uuids, [rig.node.spec().gpus[0].uuid.clone()]);
    assert_eq!((rig.status().mig_mode, rig.layout().as_str()), (MigMode::Off, ""));
    assert_eq!(rig.refusals, [""; 0]);
}

#[test]
fn a_virtual_card_is_carved_for_each_job_and_then_given_whole() {
    walk_through(&mut Rig::on_virtual("a100-40gb:1"), "4g.20gb@0");
}

#[test]
fn two_hundred_small_shares_run_beside_a_large_one() {
    let mut rig = Rig::on_virtual("v100-32gb:1");
    rig.start("--gpu-mem 2GiB");
    for _ in 0..200 {
        rig.start("--gpu-mem 128MiB");
    }
    for _ in 0..50 {
        rig.submit("--gpu-mem 128MiB");
    }
    let given = |&job| rig.variable(job, "BERTH_GPU_MEMORY_MIB").unwrap().parse::<u64>().unwrap();
    assert_eq!(Mib(rig.prepared.keys().map(given).sum()), rig.node.spec().gpus[0].capacity());
}

#[test]
fn scattered_instances_make_a_large_job_wait_and_its_half_is_kept_clear() {
    let bench = Bench::partitioned("a100-40gb", &[]);
    let mut rig = Rig::on(&bench);
    let [.., at_five] = [0, 1, 5].map(|start| rig.start_at("1g.5gb", start));
    let large = rig.submit("--mig 3");
    rig.assert_waits(
        large,
        "fragmented: needs 1 MIG device of size 3; GPU 0 has 4 slices free, but scattered",
    );
    assert_eq!(bench.count("create_gi"), 3);

    let small = [rig.start("--mig 1"), rig.start("--mig 1")];
    assert_eq!(small.map(|job| rig.queue.places(job)[0].0), [2, 3]);
    let third = rig.submit("--mig 1");
    rig.assert_waits(third, "priority");
    rig.end([at_five]);
    assert_eq!(rig.queue.places(large), [(4, 0)]);
}

#[test]
fn repartitioning_replaces_only_idle_instances() {
    let layout = [("1g.5gb", 0), ("1g.5gb", 1), ("2g.10gb", 2), ("3g.20gb", 4)];
    let bench = Bench::partitioned("a100-40gb", &layout);
    let before = bench.instances(0);
    let mut rig = Rig::on(&bench);
    rig.start_at("1g.5gb", 0);
    rig.start("--gpus 6 --mig 1");
    assert_eq!(rig.layout().matches("1g.5gb").count(), 7);
    assert_eq!(bench.instances(0)[..2], before[..2]);
    assert_eq!((bench.count("destroy_gi"), bench.count("create_gi")), (2, 5));
}

#[test]
fn an_idle_instance_is_reused_as_it_stands_by_any_user() {
    let bench = Bench::new("a100-40gb");
    let mut rig = Rig::on(&bench);
    let first = rig.start("--mig 2");
    let uuids = rig.prepared[&first].uuids.clone();
    rig.end([first]);
    let second = rig.submit_as(BOB, "--mig 2");
    assert_eq!(rig.prepared[&second].uuids, uuids);
    assert_eq!((bench.count("create"), bench.count("destroy")), (2, 0));
}

#[test]
fn a_gi_is_kept_while_its_compute_instances_are_cut_anew() {
    let bench = Bench::partitioned("a100-40gb", &[("4g.20gb", 0)]);
    let mut rig = Rig::on(&bench);
    rig.start("--mig 4/2");
    rig.start("--mig 4/1");
    let slices: Vec<u8> = bench.instances(0)[0].compute.iter().map(|ci| ci.slices).collect();
    assert_eq!((slices, bench.count("destroy_gi")), (vec![2, 1], 0));
}

#[test]
fn an_idle_instance_elsewhere_gives_up_the_media_engines() {
    let mut rig = Rig::on(&Bench::partitioned("a30", &[("1g.6gb", 2), ("1g.6gb+me", 3)]));
    rig.start_at("2g.12gb+me", 0);
    assert_eq!(rig.layout(), "2g.12gb+me@0 1g.6gb@2");
}

#[test]
fn a_double_booking_is_refused_even_if_ordered() {
    let mut rig = Rig::on_virtual("t4:2");
    let first = rig.start("--gpu-mem 1G");
    let whole = |gpu| Device { gpu, memory: Mib(1), grant: Grant::Whole };
    let mut order = |job, devices: &[Device]| {
        rig.node.prepare(job, ANN, &part_of(devices)).map(drop).map_err(|error| error.to_string())
    };
    let large = Device { gpu: 0, memory: Mib::gib(14), grant: Grant::Share };
    assert_eq!(order(JobId(8), &[whole(1), whole(0)]).unwrap_err(), "GPU 0 is held by job 1");
    assert_eq!(order(JobId(8), &[large]).unwrap_err(), "GPU 0 has only 13888 MiB left to share");
    assert_eq!(order(JobId(8), &[whole(2)]).unwrap_err(), "the node has no GPU 2");
    assert_eq!(order(first, &[whole(1)]).unwrap_err(), "job 1 is already booked on the node");
    assert_eq!(order(JobId(8), &[whole(1)]), Ok(()));
}
