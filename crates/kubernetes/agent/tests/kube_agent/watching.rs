//! Which pods are stopped, and why.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fake_nvml::{Gpu, Process};

use crate::rig::Rig;

fn stops(rig: &mut Rig) -> Vec<String> {
    let stops = rig.steward.take_stops().into_iter();
    stops.map(|stop| format!("{} {:?}: {}", stop.pod, stop.cause, stop.message)).collect()
}

#[test]
fn a_pod_that_stays_over_its_share_is_stopped_and_its_neighbour_is_not() {
    let mut rig = Rig::new([Gpu::t4()]);
    rig.prepare(rig.share("greedy", &[1024, 1024]));
    rig.prepare(rig.share("modest", &[4096]));
    let mut rig = rig.restart();
    rig.run_in("modest", Process::new(70, 4000));
    rig.run_in("greedy", Process::new(71, 1024));
    rig.run_in("greedy", Process::new(72, 2048));
    // A cgroup of its own making does not pass the bill on.
    rig.site.write("proc/72/cgroup", "0::/kubepods/podgreedy-uid/1f/podmodest-uid\n");
    (0..2).for_each(|_| rig.refresh_after(2));
    assert_eq!(stops(&mut rig), [""; 0]);
    (0..3).for_each(|_| rig.refresh_after(2));
    let message = "team/greedy OverLimit: stopped by the watchdog \
        for using 3 GiB of GPU memory, over its limit of 2 GiB";
    assert_eq!(stops(&mut rig), [message]);
}

#[test]
fn a_pod_that_alters_its_ledger_is_stopped() {
    let mut rig = Rig::new([Gpu::t4()]);
    // The count of refusals and the peak, which are the pod's to write; the limit; past the end.
    for (pod, offset) in [("counts", 16), ("peaks", 40), ("raises", 32), ("grows", 1 << 20)] {
        rig.prepare(rig.share(pod, &[1000]));
        let ledger = File::options().write(true).open(rig.containers(pod)[0].ledger().unwrap());
        ledger.unwrap().write_all_at(&[0x7f; 8], offset).unwrap();
    }
    (0..2).for_each(|_| rig.refresh_after(2));
    let message =
        |pod| format!("team/{pod} OverLimit: it altered the file that holds its GPU memory limit");
    assert_eq!(stops(&mut rig), ["grows", "raises"].map(message));
}

#[test]
fn a_fault_stops_the_pod_that_it_strikes_and_stays_until_resumed() {
    let mut rig = Rig::new([Gpu::a100_40gb().mig_on()]);
    rig.prepare(rig.mig("struck", "3g.20gb", 4, 3));
    rig.prepare(rig.mig("spared", "2g.10gb", 0, 2));
    rig.site.nvml.edit(|machine| machine.raise_xid(0, 48, Some(4)));
    // The pod dies of it before the next look.
    rig.steward.unprepare("struck").unwrap();
    let stopped = stops(&mut rig);
    assert!(
        matches!(&stopped[..], [it] if it.starts_with("team/struck Fault: GPU 0 of box: Xid 48")),
        "{stopped:?}"
    );

    let mut rig = rig.restart();
    assert_eq!(stops(&mut rig), [""; 0]);
    assert_eq!(rig.steward.inventory().statuses[0].failed_slots.len(), 1);
    assert!(rig.refusal(rig.mig("next", "3g.20gb", 4, 3)).contains("out of service: Xid 48"));
    rig.steward.resume(0).unwrap();
    rig.prepare(rig.mig("next", "3g.20gb", 4, 3));
}

#[test]
fn a_card_that_was_lost_while_no_agent_ran_stops_its_pod() {
    let mut rig = Rig::new([Gpu::t4(), Gpu::t4()]);
    rig.prepare(rig.whole("a", 0));
    rig.prepare(rig.whole("b", 1));
    let site = rig.kill();
    site.nvml.edit(|machine| machine.gpus[1].lost = true);
    let stopped = stops(&mut site.start());
    assert!(matches!(&stopped[..], [it] if it.starts_with("team/b Fault")), "{stopped:?}");
}
