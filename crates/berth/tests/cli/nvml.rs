//! Cards that the server takes for real.

use fake_nvml::{FakeNvml, Gpu, Machine, Process};

use crate::devices::one_card_serves_each_kind_in_turn;
use crate::lab::{Lab, eventually, id};

const MAY_SWITCH: &str = "[gpus]\nswitch_mig_mode = true";

pub fn install(gpus: Vec<Gpu>) -> FakeNvml {
    FakeNvml::install(Machine::new(gpus))
}

#[test]
fn seven_idle_instances_give_way_only_as_needed() {
    let card =
        (0..7).fold(Gpu::a100_40gb().mig_on(), |card, start| card.with_idle("1g.5gb", start));
    let fake = install(vec![card]);
    let lab = Lab::with_nvml(&fake);
    lab.configure(MAY_SWITCH);
    one_card_serves_each_kind_in_turn(&lab, || {
        let layout = "4g.20gb@0[4c@0] 1g.5gb@4[1c@0] 1g.5gb@5[1c@0] 1g.5gb@6[1c@0]";
        assert_eq!(fake.state().gpus[0].layout(), layout);
    });
    assert!(!fake.state().gpus[0].is_mig_on());
}

#[test]
fn a_card_is_asked_for_its_profiles_when_the_first_mig_job_comes() {
    let fake = install(vec![Gpu::a30()]);
    let lab = Lab::with_nvml(&fake);
    lab.configure(MAY_SWITCH);
    let unknown = lab.berth("run --mig 3 -- true");
    assert!(unknown.status != 0 && unknown.stderr.contains("choose 1, 2, 4"), "{unknown:?}");
    assert_eq!(lab.start("--mig 2")["devices"][0]["gi"]["profile"], "2g.12gb");
}

#[test]
fn mig_mode_is_left_alone_until_an_administrator_asks() {
    let me = std::process::id();
    let fake = install(vec![Gpu::a100_40gb().with_process(Process::new(me, 700))]);
    let lab = Lab::with_nvml(&fake);
    lab.ok("run -- true");
    assert!(lab.berth("run --mig 1 -- true").stderr.contains("`berth mig enable 0`"));
    let blocked = lab.berth("mig enable 0");
    assert!(
        blocked.status == 1 && blocked.stderr.contains(&format!("process {me}")),
        "{blocked:?}"
    );

    fake.edit(|machine| machine.gpus[0].remove_process(me));
    lab.ok("mig enable 0");
    lab.ok("run --mig 1 -- true");
}

#[test]
fn work_outside_berth_is_named_and_waited_for() {
    let me = std::process::id();
    let fake = install(vec![Gpu::a100_40gb().with_process(Process::new(me, 20 << 10))]);
    let lab = Lab::with_nvml(&fake);
    let job = lab.queue("--gpu-mem 30G");
    assert!(lab.await_reason(job, "foreign_use").contains(&format!("process {me}")));
    assert!(lab.ok("nodes").contains(&format!("outside Berth: process {me}")));
    fake.edit(|machine| machine.gpus[0].remove_process(me));
    lab.await_state(job, "running");
}

#[test]
fn a_jobs_own_process_is_not_taken_for_a_stranger() {
    let fake = install(vec![Gpu::v100_32gb()]);
    let lab = Lab::with_nvml(&fake);
    lab.submit("--gpu-mem 16G -- sh -c 'echo $$ > pid; exec sleep 600'");
    let pid = eventually(|| lab.read("pid").trim().parse());
    fake.edit(|machine| machine.gpus[0].add_process(Process::new(pid, 15 << 10)));
    lab.start("--gpu-mem 15G");
    assert_eq!(lab.json("nodes")[0]["gpus"][0]["foreign_mib"], 0);
}

#[test]
fn two_servers_never_book_one_card() {
    let fake = install(vec![Gpu::t4()]);
    let (first, second) = (Lab::with_nvml(&fake), Lab::with_nvml(&fake));
    let holder = first.start("--gpus 1");
    let latecomer = second.queue("--gpus 1");
    let pid = first.server_pid().unwrap().as_raw_nonzero().to_string();
    assert!(second.await_reason(latecomer, "out_of_service").contains(&pid));
    first.end(&[id(&holder)]);
    first.ok("shutdown");
    second.await_state(latecomer, "running");
}
