use std::collections::HashSet;

use berth_core::inventory::MigMode;
use berth_core::mig::Slot;
use berth_gpu::virtual_gpus::VirtualDriver;
use berth_gpu::{Driver, DriverError};

use crate::driver_of;

pub fn with_mig_on(spec: &str) -> VirtualDriver {
    let mut driver = driver_of(spec);
    driver.set_mig_mode(0, true).unwrap();
    driver
}

fn carve(driver: &mut VirtualDriver, name: &str, start: u8) -> Result<u32, DriverError> {
    let geometry = driver.mig_geometry(0)?.unwrap();
    let profile = geometry.by_name(name).unwrap();
    let slot = Slot { start, size: profile.slots[0].size };
    driver.create_gpu_instance(0, profile.id, slot).map(|gi| gi.id)
}

fn is_invalid<T>(result: Result<T, DriverError>) -> bool {
    matches!(result, Err(DriverError::Other { .. }))
}

/// How many layouts of these profiles the driver allows, and how many of them leave no room.
pub fn count_layouts(model: &str, profile_ids: &[u32]) -> (u64, u64) {
    fn explore(driver: &mut VirtualDriver, moves: &[(u32, Slot)], from: usize) -> (u64, u64) {
        let (mut legal, mut maximal, mut full) = (1, 0, true);
        for (index, &(profile_id, slot)) in moves.iter().enumerate() {
            let Ok(gi) = driver.create_gpu_instance(0, profile_id, slot) else { continue };
            full = false;
            if index >= from {
                let beyond = explore(driver, moves, index + 1);
                (legal, maximal) = (legal + beyond.0, maximal + beyond.1);
            }
            driver.destroy_gpu_instance(0, gi.id).unwrap();
        }
        (legal, maximal + u64::from(full))
    }

    let mut driver = with_mig_on(model);
    let geometry = driver.mig_geometry(0).unwrap().unwrap();
    let moves: Vec<_> = profile_ids
        .iter()
        .flat_map(|&id| geometry.by_id(id).unwrap().slots.iter().map(move |&slot| (id, slot)))
        .collect();
    explore(&mut driver, &moves, 0)
}

#[test]
fn an_a100_has_nineteen_full_layouts() {
    assert_eq!(count_layouts("a100-40gb", &[19, 14, 9, 5, 0]), (298, 19));
}

#[test]
fn instances_need_mig_mode_and_hold_it_on() {
    let mut driver = driver_of("a100-40gb,t4");
    assert_eq!(driver.set_mig_mode(1, true), Err(DriverError::NotSupported));
    assert!(is_invalid(driver.mig_mode(2)));
    assert_eq!(carve(&mut driver, "1g.5gb", 0), Err(DriverError::NotSupported));

    driver.set_mig_mode(0, true).unwrap();
    assert_eq!(driver.mig_mode(0), Ok(MigMode::On));
    let gi = carve(&mut driver, "1g.5gb", 0).unwrap();
    let ci = driver.create_compute_instance(0, gi, 1, 0).unwrap().id;
    assert_eq!(driver.set_mig_mode(0, true), Ok(()));
    assert_eq!(driver.set_mig_mode(0, false), Err(DriverError::InUse));
    assert_eq!(driver.destroy_gpu_instance(0, gi), Err(DriverError::InUse));

    driver.destroy_compute_instance(0, gi, ci).unwrap();
    assert!(is_invalid(driver.destroy_compute_instance(0, gi, ci)));
    driver.destroy_gpu_instance(0, gi).unwrap();
    assert!(is_invalid(driver.destroy_gpu_instance(0, gi)));
    driver.set_mig_mode(0, false).unwrap();
    assert_eq!(driver.mig_mode(0), Ok(MigMode::Off));
}

#[test]
fn gpu_instances_keep_to_their_slots() {
    let mut driver = with_mig_on("a100-40gb");
    carve(&mut driver, "3g.20gb", 4).unwrap();
    assert_eq!(carve(&mut driver, "3g.20gb", 4), Err(DriverError::NoRoom));
    assert_eq!(carve(&mut driver, "1g.10gb", 6), Err(DriverError::NoRoom));
    assert!(is_invalid(carve(&mut driver, "2g.10gb", 1)));
    assert!(is_invalid(driver.create_gpu_instance(0, 9, Slot { start: 0, size: 3 })));
    // 2 is the 3g's enum value, not its id.
    let by_enum = driver.create_gpu_instance(0, 2, Slot { start: 0, size: 4 });
    assert_eq!(by_enum, Err(DriverError::NotSupported));

    carve(&mut driver, "1g.5gb+me", 1).unwrap();
    assert_eq!(carve(&mut driver, "1g.5gb+me", 0), Err(DriverError::NoRoom));
    let starts: Vec<u8> = driver.instances(0).unwrap().iter().map(|gi| gi.slot.start).collect();
    assert_eq!(starts, [1, 4]);
}

#[test]
fn media_engines_go_to_one_instance() {
    let mut driver = with_mig_on("a30");
    carve(&mut driver, "1g.6gb+me", 0).unwrap();
    assert_eq!(carve(&mut driver, "2g.12gb+me", 2), Err(DriverError::NoRoom));
    carve(&mut driver, "2g.12gb", 2).unwrap();
}

#[test]
fn compute_instances_keep_inside_their_gpu_instance() {
    let mut driver = with_mig_on("a100-40gb");
    let four = carve(&mut driver, "4g.20gb", 0).unwrap();
    let three = carve(&mut driver, "3g.20gb", 4).unwrap();
    assert_eq!(driver.create_compute_instance(0, four, 3, 0), Err(DriverError::NotSupported));
    assert_eq!(driver.create_compute_instance(0, three, 4, 0), Err(DriverError::NotSupported));
    assert!(is_invalid(driver.create_compute_instance(0, three, 2, 1)));
    assert!(is_invalid(driver.create_compute_instance(0, three, 1, 4)));
    assert!(is_invalid(driver.create_compute_instance(0, 99, 1, 0)));

    let last = driver.create_compute_instance(0, three, 1, 2).unwrap();
    let first = driver.create_compute_instance(0, three, 2, 0).unwrap();
    assert_eq!(driver.create_compute_instance(0, three, 1, 1), Err(DriverError::NoRoom));
    assert_ne!(first.id, last.id);
    assert_eq!(driver.instances(0).unwrap()[1].compute, [first, last]);
}

#[test]
fn a_mig_uuid_follows_from_the_card_and_the_place() {
    let uuid = |driver: &mut VirtualDriver, profile, gi_start, slices, ci_start| {
        let gi = carve(driver, profile, gi_start).unwrap();
        driver.create_compute_instance(0, gi, slices, ci_start).unwrap().uuid
    };
    let fresh = || with_mig_on("h100-80gb");
    let mut crowded = fresh();
    carve(&mut crowded, "1g.10gb", 0).unwrap();
    let before_restart = uuid(&mut crowded, "3g.40gb", 4, 1, 0);
    assert_eq!(uuid(&mut fresh(), "3g.40gb", 4, 1, 0), before_restart);
    assert_eq!(before_restart.split('-').map(str::len).collect::<Vec<_>>(), [3, 8, 4, 4, 4, 12]);
    assert!(before_restart.starts_with("MIG-"));

    let distinct = HashSet::from([
        before_restart,
        uuid(&mut fresh(), "3g.40gb", 4, 1, 1),
        uuid(&mut fresh(), "3g.40gb", 4, 2, 0),
        uuid(&mut fresh(), "3g.40gb", 0, 1, 0),
        uuid(&mut fresh(), "2g.20gb", 4, 1, 0),
        uuid(&mut with_mig_on("a100-80gb"), "3g.40gb", 4, 1, 0),
    ]);
    assert_eq!(distinct.len(), 6);
}
