//! What holds a job to its memory and its devices: the driver's limit and the watchdog.

use std::fs;
use std::os::unix::fs::symlink;

use berth_core::units::Mib;
use berth_node::Enforcement::{Device, Driver, Interposer};
use berth_node::Incident;
use fake_nvml::{Gpu, Machine, MemoryLimit, Process};

use crate::rig::Rig;
use crate::site::Site;

#[test]
fn a_share_that_stays_over_its_limit_is_reported_once_and_a_passing_peak_never() {
    let mut site = Site::of([Gpu::t4()]);
    let [job, neighbour] = [(); 2].map(|()| site.rig.start("--gpu-mem 1G"));
    site.root(job, 100, &[101, 102]);
    site.root(neighbour, 200, &[201]);
    site.run(Process::new(201, 1024));
    site.run(Process::new(101, 600));
    for (mib, looks) in [(3000, 2), (424, 5), (425, 2)] {
        site.run(Process::new(102, mib));
        assert_eq!(site.looks(looks), []);
    }
    let caught = Incident::OverLimit { job, gpu: 0, used: Mib(1025), limit: Mib(1024) };
    assert_eq!((site.looks(1), site.looks(5)), (vec![caught], vec![]));
    assert_eq!(site.rig.node.peak_memory(job), Some(Mib(3600)));
}

#[test]
fn a_part_of_a_gi_is_watched_and_a_whole_one_is_not() {
    let mut site = Site::of([Gpu::a100_40gb().mig_on()]);
    let jobs = ["--mig 3/1", "--mig 3"].map(|flags| site.rig.start(flags));
    for (job, pid) in jobs.into_iter().zip([101, 201]) {
        site.root(job, pid - 1, &[pid]);
        let (gi, ci) = site.rig.queue.places(job)[0];
        site.run(Process::new(pid, 20_000).at(gi.into(), ci.into()));
    }
    let caught = Incident::OverLimit { job: jobs[0], gpu: 0, used: Mib(20_000), limit: Mib(6656) };
    assert_eq!(site.looks(3), [caught]);
}

#[test]
fn no_job_is_blamed_for_a_process_that_may_be_anothers() {
    let mut site = Site::of([Gpu::t4()]);
    let job = site.rig.start("--gpu-mem 1G");
    site.bench.spawn(200, 1, "stranger");
    site.run(Process::new(200, 2000));
    site.run(Process::new(300, 2000));
    assert_eq!(site.looks(4), [], "the job's root is unknown");
    site.root(job, 100, &[101]);
    assert_eq!(site.looks(4), [], "one is a stranger, and the other cannot be seen");

    let namespaces = site.bench.host().proc_dir.join("self/ns");
    fs::create_dir_all(&namespaces).unwrap();
    symlink("pid:[4026532200]", namespaces.join("pid")).unwrap();
    site.run(Process::new(101, 2000));
    assert_eq!(site.looks(4), [], "the pids are another namespace's");
    site.fake.edit(|machine| machine.gpus[0].remove_process(300));
    assert_eq!(site.looks(3).len(), 1);
}

#[test]
fn the_drivers_limit_is_set_again_after_a_restart_and_lifted_at_release() {
    let mut site = Site::new(Machine::new(vec![Gpu::t4(); 2]).with_memory_limits());
    let cgroup = site.fake.dir().to_owned();
    let job = site.rig.start("--gpus 2 --gpu-mem 2G");
    let limit = |gpu| MemoryLimit { gpu, cgroup: cgroup.clone(), soft: 2 << 30, hard: 2 << 30 };
    for is_adopted in [false, true, false] {
        if is_adopted {
            site.restart_with(job);
        }
        assert_eq!(site.rig.node.limit_memory(job, Some(&cgroup)), [Driver, Driver]);
        assert_eq!(site.fake.state().memory_limits, [limit(0), limit(1)]);
    }
    site.rig.node.release(job);
    assert_eq!(site.fake.state().memory_limits, []);
}

#[test]
fn the_interposer_serves_wherever_the_driver_will_not() {
    let plain = || Machine::new(vec![Gpu::a100_40gb()]);
    let able = || plain().with_memory_limits();
    let share = "--gpu-mem 1G";
    for (machine, flags, cgroup, expected) in [
        (able(), "--gpus 1", Some("."), Device),
        (able(), "--mig 3", Some("."), Device),
        (able(), "--mig 3/2", Some("."), Interposer),
        (able(), share, None, Interposer),
        (able(), share, Some("missing"), Interposer),
        (able().unprivileged(), share, Some("."), Interposer),
        (able().without_function("nvmlDeviceSetMemoryLimits_v1"), share, Some("."), Interposer),
        (plain(), share, Some("."), Interposer),
    ] {
        let mut site = Site::new(machine);
        let job = site.rig.start(flags);
        let cgroup = cgroup.map(|name| site.fake.dir().join(name));
        assert_eq!(site.rig.node.limit_memory(job, cgroup.as_deref()), [expected], "{flags}");
        assert_eq!(site.fake.state().memory_limits, []);
    }
    let mut rig = Rig::on_virtual("t4");
    let job = rig.start(share);
    assert_eq!(rig.node.limit_memory(job, Some("/".as_ref())), [Interposer]);
}

#[test]
fn a_confined_job_counts_its_cards_from_zero() {
    let mut site = Site::of(vec![Gpu::a100_40gb(); 4]);
    site.configure(|settings| settings.confines_devices = true);
    for (flags, visible) in [("--gpus 1", "0"), ("--gpus 2 --gpu-mem 1G", "0,1"), ("--mig 1", "0")]
    {
        let job = site.rig.start(flags);
        assert_eq!(site.rig.variable(job, "CUDA_VISIBLE_DEVICES"), Some(visible));
        assert_eq!(site.rig.prepared[&job].visible_as.join(","), visible);
    }
    let job = site.rig.start("--gpus 2 --mig 1");
    assert_eq!(site.rig.prepared[&job].visible_as, site.rig.prepared[&job].uuids);
}

#[test]
fn a_job_is_given_the_minor_that_its_card_has_after_a_change_of_mode() {
    let mut site = Site::of([Gpu { minor_after_switch: Some(9), ..Gpu::a100_40gb() }]);
    let job = site.rig.start("--mig 1");
    assert_eq!(site.rig.prepared[&job].access[0].minor, 9);
}
