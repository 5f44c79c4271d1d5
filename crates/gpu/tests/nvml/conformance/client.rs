//! Each test builds a machine, and the function of the same name in `client.py` examines it.

use std::process::Command;
use std::time::Duration;

use berth_gpu::Driver;
use fake_nvml::{Client, FakeNvml, Gpu, Machine, MemoryLimit, Peer, Process};

use super::{python, run};
use crate::start_one;

fn client(fake: &FakeNvml, check: &str) -> Command {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nvml/conformance/client.py");
    let mut command = python();
    command.args([script, check]).env("LD_LIBRARY_PATH", fake.dir()).env_remove("PYTHONOPTIMIZE");
    command
}

fn examine(machine: Machine, check: &str) {
    run(&mut client(&FakeNvml::install(machine), check));
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn life_cycle() {
    let fake = FakeNvml::install(Machine::new(vec![Gpu::a100_40gb()]));
    run(&mut client(&fake, "life_cycle"));
    let results: Vec<_> = fake.calls().into_iter().map(|call| call.result).collect();
    assert_eq!(results, [Ok(()); 8]);
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn refusals() {
    let card = Gpu::a100_40gb().mig_on().with_busy("3g.20gb", 4, 100).with_idle("1g.5gb+me", 0);
    examine(
        Machine::new(vec![card, Gpu::a100_40gb(), Gpu { lost: true, ..Gpu::t4() }]),
        "refusals",
    );
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn mode_changes() {
    let watched = |gpu| Gpu { monitors: 1, ..gpu };
    let ampere = Gpu::a100_40gb();
    let gpus = vec![ampere.clone().passthrough(), watched(ampere), watched(Gpu::h100_80gb())];
    examine(Machine::new(gpus), "mode_changes");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn without_root() {
    examine(Machine::new(vec![Gpu::a30().mig_on()]).unprivileged(), "without_root");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn memory_and_processes() {
    let plain = Gpu::t4()
        .with_process(Process::new(11, 1000))
        .with_process(Process { mib: None, ..Process::new(12, 0) })
        .with_process(Process { client: Client::Graphics, ..Process::new(13, 30) })
        .with_process(Process { client: Client::Mps, ..Process::new(14, 4) });
    let sliced = Gpu::h100_80gb().mig_on().with_busy("2g.20gb", 4, 15);
    examine(Machine::new(vec![plain, sliced]), "memory_and_processes");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn topology() {
    let near = Gpu::v100_32gb().on_numa_node(0, 0..4).behind(&[0, 0]);
    let far = Gpu::v100_32gb().on_numa_node(1, [4, 65]);
    let mut machine =
        Machine::new(vec![near.clone(), near, far]).with_bridge(0, 1, 1).with_nvswitch(1);
    machine.gpus[0].nvlinks.push(Peer::Down);
    examine(machine, "topology");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn health() {
    let card = Gpu::a100_40gb().mig_on().with_idle("3g.20gb", 4);
    let card = Gpu { uncorrected_errors: Some(0), recovery_action: Some(4), ..card };
    let fake = FakeNvml::install(Machine::new(vec![card, Gpu::t4()]));
    fake.edit(|machine| machine.raise_xid(0, 13, None));
    // The client asks for the name once it is listening.
    fake.edit(|machine| machine.delay("nvmlDeviceGetName", Duration::from_secs(60)));
    std::thread::scope(|scope| {
        scope.spawn(|| run(&mut client(&fake, "health")));
        fake.wait_until(|machine| machine.delayed_calls > 0);
        fake.edit(|machine| {
            machine.raise_xid_in(0, 94, 4, 0);
            machine.raise_double_bit_ecc(0);
            machine.clear_faults();
        });
    });
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn memory_limits() {
    let machine = Machine::new(vec![Gpu::t4(), Gpu::a30().mig_on()]).with_memory_limits();
    let fake = FakeNvml::install(machine);
    run(&mut client(&fake, "memory_limits"));
    let left = MemoryLimit { gpu: 0, cgroup: fake.dir().into(), soft: 1 << 20, hard: 2 << 20 };
    assert_eq!(fake.state().memory_limits, [left]);
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON with nvidia-ml-py"]
fn churn() {
    let (fake, mut nvml) = start_one(Gpu::a100_40gb().mig_on());
    for _ in 0..10 {
        let mut child = client(&fake, "churn").spawn().unwrap();
        fake.wait_until(|machine| machine.calls.len() >= 5);
        child.kill().unwrap();
        child.wait().unwrap();

        // The state is unlocked and agrees with the log, where creations and removals alternate.
        let calls = fake.calls().len();
        let left = nvml.instances(0).unwrap();
        assert_eq!(left.len(), calls % 2);
        left.iter().for_each(|gi| nvml.destroy_gpu_instance(0, gi.id).unwrap());
        fake.edit(|machine| machine.calls.clear());
    }
}
