//! What one process is charged for.

use berth_limit::Usage;
use fake_cuda::{Card, FakeCuda, Route};

use crate::job::{Job, MIB, Machine, limit};

#[test]
fn every_kind_of_allocation_is_refused_at_the_limit_and_not_before_by_every_route() {
    let machine = Machine::new();
    let plain =
        ["alloc", "managed", "array", "array-2d", "async", "pool", "graph", "captured", "vmm"];
    let kinds =
        plain.map(|kind| (kind, 960)).into_iter().chain([("pitched", 480), ("mipmap", 640)]);
    for (kind, most) in kinds {
        for route in Route::ALL {
            let mut job = machine.job(1060);
            job.route = route;
            let over = most + 1;
            let commands = format!("context {kind} {over} {kind} {most} info alloc 1 free fill 1");
            let expected = format!(
                "{kind}: out of memory; info: 0 of 1060 MiB free; \
                 alloc: out of memory; fill: 960 MiB"
            );
            assert_eq!(job.run(&commands), expected, "{route:?}");
        }
    }
}

#[test]
fn the_first_refusal_is_explained_and_all_are_counted() {
    let machine = Machine::new();
    let job = machine.job(1024);
    let output = job.client("context alloc 900 alloc 50 alloc 60 free").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "berth: refused 50 MiB of GPU memory: this job's limit is 1024 MiB, and it holds 1000 MiB\n"
    );
    assert_eq!(job.usage(), Usage { peak_bytes: vec![1000 * MIB], refusals: 2 });
}

#[test]
fn memory_queries_describe_the_share() {
    assert_eq!(
        Machine::new().job(1024).run("total context alloc 24 info nvml"),
        "total: 1024 MiB; info: 900 of 1024 MiB free; nvml: 900 of 1024 MiB free"
    );
}

#[test]
fn an_allocation_that_the_driver_refuses_costs_nothing() {
    let machine = Machine::new();
    let job = machine.job(20000);
    let results = job.run("context alloc 17000 async 17000 vmm 17000 alloc 16284");
    assert_eq!(results, "alloc: out of memory; async: out of memory; vmm: out of memory");
    assert_eq!(job.usage().refusals, 0);
}

#[test]
fn a_context_is_charged_once_and_refunded_with_its_allocations() {
    let machine = Machine::new();
    let job = machine.job(1000);
    let free =
        |commands: &str| job.run(&format!("{commands} nvml")).replace(" of 1000 MiB free", "");
    assert_eq!(free("context context alloc 50 release"), "nvml: 850");
    assert_eq!(free("context context alloc 50 release release"), "nvml: 1000");
    assert_eq!(free("context alloc 50 reset context"), "nvml: 900");
    assert_eq!(free("context alloc 50 create array 20"), "nvml: 730");
    assert_eq!(free("context alloc 50 create array 20 destroy"), "nvml: 850");
    assert_eq!(free("context alloc 850 create"), "create: out of memory; nvml: 50");
    assert_eq!(machine.job(99).run("context"), "context: out of memory");
}

#[test]
fn a_context_that_cannot_be_measured_costs_256_mib() {
    let card = Card::new(16384);
    let fake = FakeCuda::without_nvml(vec![card.clone()]);
    assert_eq!(Job::new(&fake, &[limit(&card.uuid, 1024)]).run("context fill 1"), "fill: 768 MiB");
}

#[test]
fn a_pool_costs_what_it_reserves() {
    let machine = Machine::new();
    let job = machine.job(200);
    assert_eq!(job.run("context pool 1 info"), "info: 68 of 200 MiB free");
    assert_eq!(job.run("context async 64 free async 60 info"), "info: 36 of 200 MiB free");
    // 97 MiB would fit, but not the 128 that the pool grows to.
    assert_eq!(job.run("context async 97 fill 1"), "async: out of memory; fill: 100 MiB");
}

/// Project-HAMi/HAMi-core#93
#[test]
fn frees_reach_the_driver_whether_or_not_the_address_is_known() {
    assert_eq!(
        Machine::new().job(1024).run("context pool 512 info free free-unknown fill 1"),
        "info: 412 of 1024 MiB free; free-unknown: error 1; fill: 924 MiB"
    );
}

#[test]
fn virtual_memory_is_refunded_after_its_last_handle_and_mapping() {
    let machine = Machine::new();
    let job = machine.job(1000);
    let left = |commands: &str| job.run(&format!("context vmm 500 map {commands} fill 1"));
    assert_eq!(left("free"), "fill: 400 MiB");
    assert_eq!(left("unmap"), "fill: 400 MiB");
    assert_eq!(left("free unmap"), "fill: 900 MiB");
    assert_eq!(left("free retain unmap"), "fill: 400 MiB");
    assert_eq!(left("free retain unmap free"), "fill: 900 MiB");
}
