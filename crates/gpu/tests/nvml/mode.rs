use berth_core::inventory::MigMode;
use berth_gpu::{Driver, DriverError};
use fake_nvml::{Change, Gpu, Machine, Process};

use crate::{start, start_one};

#[test]
fn an_idle_card_switches_both_ways() {
    for gpu in [Gpu::a100_40gb(), Gpu::h100_80gb()] {
        let (_fake, mut nvml) = start_one(gpu);
        for (on, mode) in [(true, MigMode::On), (false, MigMode::Off)] {
            assert_eq!(nvml.set_mig_mode(0, on), Ok(()));
            assert_eq!(nvml.mig_mode(0), Ok(mode));
        }
    }
}

#[test]
fn a_passthrough_card_stays_pending_until_the_reboot() {
    for (gpu, on, pending, settled) in [
        (Gpu::a100_40gb(), true, MigMode::PendingOn, MigMode::On),
        (Gpu::a100_40gb().mig_on(), false, MigMode::PendingOff, MigMode::Off),
    ] {
        let (fake, mut nvml) = start_one(gpu.passthrough());
        assert_eq!(nvml.set_mig_mode(0, on), Err(DriverError::ResetRequired));
        assert_eq!(nvml.mig_mode(0), Ok(pending));
        assert_eq!(fake.calls().len(), 1);
        fake.edit(|machine| machine.gpus[0].reboot());
        assert_eq!(nvml.mig_mode(0), Ok(settled));
    }
}

#[test]
fn a_change_that_a_client_blocks_leaves_nothing_pending() {
    for gpu in [Gpu::a100_40gb(), Gpu::h100_80gb()] {
        let (fake, mut nvml) = start_one(gpu.with_process(Process::new(7, 100)));
        assert_eq!(nvml.set_mig_mode(0, true), Err(DriverError::InUse));
        assert_eq!(nvml.mig_mode(0), Ok(MigMode::Off));

        fake.edit(|machine| {
            machine.gpus[0].remove_process(7);
            machine.gpus[0].monitors = 1;
        });
        assert_eq!(nvml.set_mig_mode(0, true), Err(DriverError::InUse));

        fake.edit(|machine| machine.gpus[0].monitors = 0);
        assert_eq!(nvml.set_mig_mode(0, true), Ok(()));
        assert_eq!(fake.state().attempts(|change| change == Change::SetMigMode { on: true }), 3);
    }
}

#[test]
fn mig_stays_on_while_an_instance_exists() {
    let (_fake, mut nvml) = start_one(Gpu::a30().mig_on().with_instance("1g.6gb", 0, &[]));
    assert_eq!(nvml.set_mig_mode(0, false), Err(DriverError::InUse));
    assert_eq!(nvml.mig_mode(0), Ok(MigMode::On));
}

#[test]
fn switching_needs_root_and_a_card_with_mig() {
    let (_fake, mut nvml) = start(Machine::new(vec![Gpu::a30(), Gpu::t4()]).unprivileged());
    assert_eq!(nvml.set_mig_mode(0, true), Err(DriverError::NoPermission));
    assert_eq!(nvml.set_mig_mode(1, true), Err(DriverError::NotSupported));
}

#[test]
fn geometry_appears_with_mig_and_outlasts_it() {
    let (_fake, mut nvml) = start_one(Gpu::h100_80gb());
    assert_eq!(nvml.mig_geometry(0), Ok(None));
    nvml.set_mig_mode(0, true).unwrap();
    nvml.set_mig_mode(0, false).unwrap();
    nvml.let_go();
    nvml.discover().unwrap();
    assert_eq!(nvml.mig_geometry(0).unwrap().unwrap().profiles.len(), 7);
    assert_eq!(nvml.instances(0), Ok(vec![]));
}

#[test]
fn letting_go_closes_the_library_and_the_next_call_reopens_it() {
    let (fake, mut nvml) = start_one(Gpu::a30());
    nvml.discover().unwrap();
    nvml.let_go();
    nvml.let_go();
    assert_eq!(fake.state().shutdowns, 1);
    assert_eq!(nvml.mig_mode(0), Ok(MigMode::Off));
    drop(nvml);
    assert_eq!(fake.state().shutdowns, 2);
}
