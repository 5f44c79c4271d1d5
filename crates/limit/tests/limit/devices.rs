//! Which limit applies to which device.

use berth_limit::DeviceLimit;
use fake_cuda::{Card, FakeCuda};

use crate::job::{Job, MIB, limit, stdout};

fn two_cards() -> (FakeCuda, [String; 2]) {
    let cards = [Card::new(16384), Card::new(16384)];
    (FakeCuda::install(cards.to_vec()), cards.map(|card| card.uuid))
}

#[test]
fn limits_follow_their_cards_when_a_launcher_reorders_or_narrows_the_list() {
    let (fake, [first, second]) = two_cards();
    let mut job = Job::new(&fake, &[limit(&second, 2000), limit(&first, 1000)]);
    assert_eq!(job.run("total device 1 total"), "total: 2000 MiB; total: 1000 MiB");
    job.visible = format!("{first},{second}");
    assert_eq!(job.run("total device 1 total"), "total: 1000 MiB; total: 2000 MiB");
    job.visible = "0".into();
    assert_eq!(job.run("context fill 1"), "fill: 900 MiB");
    assert_eq!(job.usage().peak_bytes, [0, 1000 * MIB]);
}

#[test]
fn a_uuid_that_the_driver_does_not_know_is_matched_by_its_place_in_the_list() {
    let (fake, _) = two_cards();
    let named = |name: &str, mib| DeviceLimit { visible_as: name.into(), ..limit("virtual", mib) };
    let mut job = Job::new(&fake, &[named("a", 1000), named("b", 2000)]);
    for (visible, mib) in [("a,b", 1000), ("b,a", 2000), ("b", 2000), ("1", 2000), ("0", 1000)] {
        job.visible = visible.into();
        assert_eq!(job.run("total"), format!("total: {mib} MiB"), "{visible}");
    }
    let mut unset = job.client("device 1 total");
    assert_eq!(stdout(unset.env_remove("CUDA_VISIBLE_DEVICES")), "total: 2000 MiB\n");
}

#[test]
fn a_device_without_a_limit_is_left_alone() {
    let (fake, [first, second]) = two_cards();
    let mut job = Job::new(&fake, &[limit(&second, 1000)]);
    job.visible = format!("{first},{second}");
    assert_eq!(job.run("context async 32 vmm 52 fill 100"), "fill: 16200 MiB");
}

/// Project-HAMi/HAMi-core#187
#[test]
fn memory_is_charged_where_its_properties_put_it() {
    let (fake, [first, second]) = two_cards();
    let job = Job::new(&fake, &[limit(&first, 1000), limit(&second, 1000)]);
    assert_eq!(job.run("context host-vmm 5000 host-pool 5000 device 1 vmm 300 pool 64"), "");
    assert_eq!(job.usage().peak_bytes, [100 * MIB, 364 * MIB]);
}
