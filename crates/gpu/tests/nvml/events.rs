//! Events: none is lost while the driver can help it, and no queue leaks.

use berth_gpu::{Driver, Event};
use fake_nvml::{Code, Gpu, Machine};

use crate::{start, start_one};

fn xid(xid: u32) -> Event {
    Event::Xid { xid, gi_id: None, ci_id: None }
}

#[test]
fn events_survive_letting_go_and_a_change_of_mode() {
    let with_ecc = Gpu { uncorrected_errors: Some(0), ..Gpu::t4() };
    let (fake, mut nvml) = start(Machine::new(vec![Gpu::a100_40gb(), with_ecc]));
    nvml.discover().unwrap();
    fake.edit(|machine| machine.raise_xid(0, 13, None));
    nvml.let_go();
    assert_eq!(fake.state().open_event_sets(), 0);
    for (on, number) in [(true, 31), (false, 43)] {
        nvml.set_mig_mode(0, on).unwrap();
        fake.edit(|machine| machine.raise_xid(0, number, None));
    }
    fake.edit(|machine| machine.raise_double_bit_ecc(1));
    assert_eq!(nvml.take_events(0), [13, 31, 43].map(xid));
    assert_eq!((nvml.take_events(1), nvml.take_events(0)), (vec![Event::DoubleBitEcc], vec![]));
    drop(nvml);
    assert_eq!(fake.state().open_event_sets(), 0);
}

#[test]
fn a_queue_that_fails_is_replaced() {
    let (fake, mut nvml) = start_one(Gpu::t4());
    fake.edit(|machine| machine.fail("nvmlDeviceRegisterEvents", Code::Unknown, 1));
    nvml.discover().unwrap();
    fake.edit(|machine| machine.fail("nvmlEventSetWait_v2", Code::Unknown, 1));
    assert_eq!((nvml.take_events(0), nvml.take_events(0)), (vec![], vec![]));
    fake.edit(|machine| machine.raise_xid(0, 79, None));
    assert_eq!((nvml.take_events(0), fake.state().open_event_sets()), (vec![xid(79)], 1));
}

#[test]
fn a_storm_is_read_a_part_at_a_time() {
    let (fake, mut nvml) = start_one(Gpu::t4());
    nvml.discover().unwrap();
    fake.edit(|machine| (0..300).for_each(|_| machine.raise_xid(0, 13, None)));
    assert_eq!([(); 3].map(|()| nvml.take_events(0).len()), [256, 44, 0]);
}
