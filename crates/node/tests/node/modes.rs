//! Turning MIG on and off.

use berth_core::inventory::MigMode;
use berth_gpu::DriverError;
use berth_node::{MigSwitching, Settings};

use crate::bench::{Bench, partition};
use crate::queue::ANN;
use crate::rig::Rig;

#[test]
fn real_cards_change_mode_only_where_the_settings_allow() {
    let mut rig = Rig::new(Bench::new("a100-40gb:2").node(MigSwitching::Default));
    assert!(rig.queue.check("--mig 1").unwrap_err().to_string().contains("berth mig enable 0"));
    rig.node.reconfigure(&Settings {
        switch_mig_mode: MigSwitching::Only(vec![1]),
        ..Settings::default()
    });
    rig.settle();
    let job = rig.start("--mig 1");
    assert_eq!((rig.queue.gpus(job), rig.status().mig_mode), (vec![1], MigMode::Off));
}

#[test]
fn the_node_refuses_a_change_that_was_forbidden_after_the_plan() {
    let mut rig = Rig::on_virtual("a100-40gb");
    let job = rig.queue.submit("--mig 1");
    rig.node.reconfigure(&Settings { switch_mig_mode: MigSwitching::Never, ..Settings::default() });
    let refusal = rig.node.prepare(job, ANN, rig.queue.part(job)).unwrap_err();
    assert_eq!(refusal.to_string(), "GPU 0 cannot turn MIG on: switch_mig_mode does not allow it");
}

#[test]
fn a_change_that_needs_a_reset_is_reported_as_pending_and_not_tried_again() {
    for driver_shows_it in [true, false] {
        let bench = Bench::new("a100-40gb");
        bench.get().keeps_pending = driver_shows_it;
        bench.fail(0, "set_mig_mode", DriverError::ResetRequired);
        let mut rig = Rig::on(&bench);
        let job = rig.submit("--mig 1");
        rig.refresh_after(3600);
        rig.assert_waits(job, "mig_mode: GPU 0 must change MIG mode first: the change waits for");
        assert_eq!((rig.status().mig_mode, bench.count("set_mig_mode")), (MigMode::PendingOn, 1));

        bench.get().pending.clear();
        partition(&mut bench.get().cards, &[]);
        rig.refresh_after(2);
        rig.assert_runs(job);
    }
}

#[test]
fn the_node_lets_go_of_a_card_that_it_holds_open_itself() {
    let bench = Bench::new("h100-80gb");
    bench.get().is_held_open = true;
    Rig::on(&bench).start("--mig 1");
    assert_eq!(bench.count("set_mig_mode"), 2);
}

#[test]
fn a_card_held_open_by_a_monitor_is_tried_a_few_times_and_again_after_a_minute() {
    let bench = Bench::new("a100-40gb");
    bench.fail(0, "set_mig_mode", DriverError::InUse);
    let mut rig = Rig::on(&bench);
    let job = rig.submit("--mig 1");
    rig.assert_waits(job, "stop monitors such as DCGM");
    assert_eq!((bench.count("let_go"), rig.status().mig_mode), (3, MigMode::Off));

    bench.mend();
    rig.refresh_after(58);
    rig.assert_waits(job, "mig_mode");
    rig.refresh_after(2);
    rig.assert_runs(job);
}

#[test]
fn an_undescribed_card_is_probed_and_its_profiles_are_remembered() {
    let bench = Bench::new("a30");
    bench.get().hides_geometry_while_off = true;
    let mut rig = Rig::on(&bench);
    let too_large = rig.submit("--mig 7");
    rig.assert_waits(too_large, "never_fits: no GPU here offers --mig 7; choose 1, 2, 4");
    rig.start("--gpus 1");
    rig.refresh_after(2);
    assert!(rig.status().geometry.is_some());
}

#[test]
fn an_administrator_is_told_what_is_in_the_way() {
    let bench = Bench::partitioned("a100-40gb", &[("3g.20gb", 4)]);
    let mut rig = Rig::new(bench.node(MigSwitching::Never));
    let job = rig.start("--mig 4");
    let refusal = |rig: &mut Rig, gpu| rig.node.set_mig_mode(gpu, false).unwrap_err().to_string();
    assert_eq!(refusal(&mut rig, 0), "GPU 0 cannot change MIG mode while it is held by job 1");
    assert_eq!(refusal(&mut rig, 1), "the node has no GPU 1");
    assert_eq!(rig.node.set_mig_mode(0, true), Ok(()));
    rig.end([job]);

    bench.spawn(77, 1, "jupyter");
    bench.open(77, 500, Some(4));
    let message = refusal(&mut rig, 0);
    assert!(message.starts_with("GPU 0 is in use outside Berth, by process 77 (jupyter, "));
    assert_eq!(bench.count("destroy"), 0);

    bench.close(77);
    bench.fail(0, "set_mig_mode", DriverError::ResetRequired);
    assert!(refusal(&mut rig, 0).ends_with("off: the change waits for a GPU reset or a reboot"));
    bench.mend();
    assert_eq!(rig.node.set_mig_mode(0, false), Ok(()));
    assert_eq!(rig.status().mig_mode, MigMode::Off);
}
