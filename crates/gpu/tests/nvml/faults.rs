//! Calls that fail, stall, or are missing from an older driver.

use std::time::Duration;

use berth_core::units::Mib;
use berth_gpu::{Driver, DriverError};
use fake_nvml::{Call, Change, Code, Gpu, Machine, Process};

use crate::{ONE_G, slot, start, start_one};

fn without(functions: &[&str], gpu: Gpu) -> Machine {
    functions.iter().copied().fold(Machine::new(vec![gpu]), Machine::without_function)
}

#[test]
fn an_older_driver_answers_through_its_older_calls() {
    let newer = [
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetCpuAffinityWithinScope",
        "nvmlDeviceGetMemoryAffinity",
        "nvmlDeviceGetComputeRunningProcesses_v3",
        "nvmlDeviceGetMPSComputeRunningProcesses_v3",
        "nvmlDeviceGetMigMode",
    ];
    let card = Gpu::t4().on_numa_node(0, 0..2).with_process(Process::new(5, 100));
    let (_fake, mut nvml) = start(without(&newer, card));

    let card = nvml.discover().unwrap().cards.remove(0);
    assert_eq!(card.unreadable, None);
    assert_eq!((card.spec.numa_node, &card.spec.near_cores[..]), (None, &[0, 1][..]));
    // The reserve cannot be told from other use, but the room that is left is right.
    assert_eq!(card.spec.capacity() - nvml.used_memory(0).unwrap(), Mib(14_812));
    assert_eq!(nvml.processes(0).unwrap()[0].pid, 5);
    assert_eq!(nvml.mig_geometry(0), Ok(None));
}

#[test]
fn a_driver_that_cannot_describe_instances_does_not_call_the_card_empty() {
    for function in
        ["nvmlDeviceGetGpuInstanceProfileInfoV", "nvmlGpuInstanceGetComputeInstanceProfileInfoV"]
    {
        let card = Gpu::a100_40gb().mig_on().with_idle("1g.5gb", 0);
        let (_fake, mut nvml) = start(without(&[function], card));
        assert_eq!(nvml.instances(0), Err(DriverError::NotSupported));
    }
}

#[test]
fn a_driver_that_cannot_place_compute_instances_still_lists_them() {
    let placing = [
        "nvmlGpuInstanceGetComputeInstancePossiblePlacements",
        "nvmlGpuInstanceCreateComputeInstanceWithPlacement",
    ];
    let card = Gpu::a100_40gb().mig_on().with_instance("2g.10gb", 0, &[(1, 0)]);
    let (_fake, mut nvml) = start(without(&placing, card));
    let gi = nvml.instances(0).unwrap().remove(0);
    assert_eq!(gi.compute.len(), 1);
    assert_eq!(nvml.create_compute_instance(0, gi.id, 1, 1), Err(DriverError::NotSupported));
}

#[test]
fn a_failed_call_is_named_and_logged_and_changes_nothing() {
    let (fake, mut nvml) = start_one(Gpu::a100_40gb().mig_on());
    let function = "nvmlDeviceCreateGpuInstanceWithPlacement";
    fake.edit(|machine| machine.fail(function, Code::Timeout, 1));

    let error = nvml.create_gpu_instance(0, ONE_G, slot(3, 1)).unwrap_err();
    assert_eq!(error, DriverError::Other { call: function, message: "Timeout".to_owned() });
    nvml.create_gpu_instance(0, ONE_G, slot(3, 1)).unwrap();
    let change = Change::CreateGi { profile_id: ONE_G, start: 3 };
    assert_eq!(
        fake.calls(),
        [Err(Code::Timeout), Ok(())].map(|result| Call { gpu: 0, change, result })
    );
}

#[test]
fn an_instance_that_cannot_be_read_back_is_not_left_behind() {
    let (fake, mut nvml) = start_one(Gpu::a100_40gb().mig_on());
    fake.edit(|machine| {
        machine.fail("nvmlGpuInstanceGetInfo", Code::Unknown, 1);
        machine.fail("nvmlDeviceGetUUID", Code::Unknown, 1);
    });
    nvml.create_gpu_instance(0, ONE_G, slot(0, 1)).unwrap_err();
    let gi = nvml.create_gpu_instance(0, ONE_G, slot(1, 1)).unwrap();
    nvml.create_compute_instance(0, gi.id, 1, 0).unwrap_err();
    assert_eq!(fake.state().gpus[0].layout(), "1g.5gb@1[]");
}

#[test]
fn a_failure_while_reading_profiles_is_not_remembered() {
    let (fake, mut nvml) = start_one(Gpu::a30().mig_on());
    fake.edit(|machine| machine.fail("nvmlDeviceGetGpuInstanceProfileInfoV", Code::Unknown, 1));
    nvml.mig_geometry(0).unwrap_err();
    assert_eq!(nvml.mig_geometry(0).unwrap().unwrap().profiles.len(), 5);
}

#[test]
fn a_process_list_that_never_fits_is_given_up_on() {
    let (fake, mut nvml) = start_one(Gpu::t4());
    let function = "nvmlDeviceGetComputeRunningProcesses_v3";
    fake.edit(|machine| machine.fail(function, Code::InsufficientSize, u32::MAX));
    assert!(matches!(nvml.processes(0), Err(DriverError::Other { call, .. }) if call == function));
}

#[test]
fn a_delayed_call_can_be_caught_before_it_acts() {
    let (fake, mut nvml) = start_one(Gpu::a100_40gb().mig_on());
    let gi = nvml.create_gpu_instance(0, ONE_G, slot(0, 1)).unwrap();
    let function = "nvmlGpuInstanceCreateComputeInstanceWithPlacement";
    fake.edit(|machine| machine.delay(function, Duration::from_secs(600)));

    let carving = std::thread::spawn(move || nvml.create_compute_instance(0, gi.id, 1, 0));
    fake.wait_until(|machine| machine.delayed_calls == 1);
    assert_eq!(fake.state().gpus[0].layout(), "1g.5gb@0[]");
    fake.edit(Machine::clear_faults);
    carving.join().unwrap().unwrap();
    assert_eq!(fake.state().gpus[0].layout(), "1g.5gb@0[1c@0]");
}
