//! Xids, ECC errors and lost cards: what each takes out, and for how long.

use std::fs;

use berth_core::ids::JobId;
use berth_node::{Incident, PrepareError, XidAction};
use fake_nvml::{Gpu, Process};

use crate::site::Site;

/// Each fault's card and jobs.
fn victims(incidents: Vec<Incident>) -> Vec<(usize, Vec<JobId>)> {
    let of = |incident| match incident {
        Incident::Fault { gpu, jobs, .. } => (gpu, jobs),
        other => panic!("{other:?} is no fault"),
    };
    incidents.into_iter().map(of).collect()
}

fn with_ecc(card: Gpu) -> Gpu {
    Gpu { uncorrected_errors: Some(2), ..card }
}

/// Jobs in the GIs at 0 and 4.
fn halves() -> (Site, [JobId; 2]) {
    let mut site = Site::of([with_ecc(Gpu::a100_40gb().mig_on())]);
    let jobs = [0, 4].map(|start| site.rig.start_at("3g.20gb", start));
    (site, jobs)
}

#[test]
fn a_lost_card_stops_only_its_jobs_and_the_others_are_still_heard() {
    let mut site = Site::of(vec![Gpu::t4(); 4]);
    let mut jobs = [(); 4].map(|()| site.rig.start("--gpus 1"));
    jobs.sort_by_key(|&job| site.rig.queue.gpus(job));
    assert_eq!(victims(site.after(|machine| machine.gpus[3].lost = true)), [(3, vec![jobs[3]])]);
    assert_eq!(site.looks(3), []);
    assert!(matches!(site.rig.node.resume(3), Err(PrepareError::OutOfService { gpu: 3, .. })));

    site.rig.end(jobs);
    let next = site.rig.start("--gpus 3");
    assert_eq!(victims(site.after(|machine| machine.raise_xid(1, 95, None))), [(1, vec![next])]);
}

#[test]
fn a_fatal_xid_takes_out_every_share_of_its_card_once() {
    let mut site = Site::of([Gpu::t4(), Gpu::t4()]);
    let shares = [(); 4].map(|()| site.rig.start("--gpu-mem 2G"));
    site.rig.start("--gpus 1");
    let message = "Xid 119, which needs a GPU reset or a reboot".to_owned();
    let raise = |machine: &mut fake_nvml::Machine| machine.raise_xid(0, 119, None);
    assert_eq!(site.after(raise), [Incident::Fault { gpu: 0, jobs: shares.into(), message }]);
    assert_eq!(site.after(raise), []);
    let next = site.rig.submit("--gpu-mem 2G");
    site.rig.assert_waits(next, "GPU 0 is out of service: Xid 119");
}

#[test]
fn an_xid_that_names_a_gi_takes_out_that_gi_alone() {
    let (mut site, [left, right]) = halves();
    assert_eq!(
        victims(site.after(|machine| machine.raise_xid(0, 109, Some(4)))),
        [(0, vec![right])]
    );
    site.rig.end([left, right]);
    site.restart();
    for flags in ["--gpus 1", "--gpu-mem 1G", "--mig 7"] {
        let job = site.rig.submit(flags);
        site.rig.assert_waits(job, "out of service: Xid 109 in the MIG instance at 4");
        site.rig.end([job]);
    }
    site.rig.start("--gpus 4 --mig 1");
    let waiting = site.rig.submit("--mig 3");
    assert_eq!((site.rig.prepared.len(), site.rig.refusals.len()), (1, 0));
    site.rig.node.resume(0).unwrap();
    site.rig.settle();
    site.rig.assert_runs(waiting);
}

#[test]
fn an_uncontained_xid_takes_out_the_card_whichever_gi_it_names() {
    let (mut site, jobs) = halves();
    assert_eq!(
        victims(site.after(|machine| machine.raise_xid(0, 95, Some(4)))),
        [(0, jobs.into())]
    );
    assert_eq!(site.out_of_service(), [0]);
}

#[test]
fn a_failed_gi_takes_out_the_card_once_mig_is_off() {
    let mut site = Site::of([Gpu::h100_80gb().mig_on().with_idle("3g.40gb", 4)]);
    site.after(|machine| machine.raise_xid(0, 48, Some(4)));
    assert!(site.out_of_service().is_empty());
    site.fake.edit(|machine| machine.gpus[0].reboot());
    site.reboot();
    assert_eq!(site.out_of_service(), [0]);
}

#[test]
fn a_restart_forgets_no_fault_and_a_reboot_only_those_that_it_mends() {
    let mut site = Site::of(vec![Gpu::t4(); 3]);
    site.after(|machine| {
        (0..).zip([69, 95, 74]).for_each(|(gpu, xid)| machine.raise_xid(gpu, xid, None));
    });
    site.restart();
    assert_eq!(site.out_of_service(), [1, 2]);

    // The faults follow their cards to other slots.
    site.fake.edit(|machine| (machine.gpus[0].bus, machine.gpus[2].bus) = (0x70, 0x01));
    site.reboot();
    assert_eq!(site.out_of_service(), [0]);
    site.rig.node.resume(0).unwrap();
    site.restart();
    assert!(site.out_of_service().is_empty());
}

#[test]
fn a_job_that_outlived_its_fault_and_its_server_is_stopped_by_the_next() {
    let mut site = Site::of([Gpu::t4()]);
    let job = site.rig.start("--gpus 1");
    site.after(|machine| machine.raise_xid(0, 95, None));
    site.restart_with(job);
    assert_eq!(victims(site.looks(2)), [(0, vec![]), (0, vec![job])]);
}

#[test]
fn an_unreadable_fault_file_keeps_new_work_off_each_card_until_it_is_resumed() {
    for contents in ["", "{\"version\": 1, \"gp", "{\"version\": 2, \"gpus\": {}}"] {
        let mut site = Site::of([Gpu::t4(), Gpu::t4()]);
        let job = site.rig.start("--gpus 1");
        fs::write(site.fault_file(), contents).unwrap();
        site.restart_with(job);
        assert_eq!(victims(site.looks(1)), [(0, vec![]), (1, vec![])]);
        assert!(site.rig.status().fault.unwrap().contains("faults.json cannot be read"));
        site.rig.node.resume(0).unwrap();
        site.restart();
        assert_eq!(site.out_of_service(), [1]);
        let copy = fs::read_to_string(site.fault_file().with_extension("damaged"));
        assert_eq!(copy.unwrap(), contents);
    }
}

#[test]
fn a_fault_that_cannot_be_written_holds_and_is_written_later() {
    let mut site = Site::of([Gpu::t4()]);
    let dir = site.fake.dir().join("later");
    site.configure(|settings| settings.fault_file = Some(dir.join("faults.json")));
    site.after(|machine| machine.raise_xid(0, 95, None));
    assert_eq!(site.out_of_service(), [0]);
    fs::create_dir(dir).unwrap();
    site.looks(1);
    site.restart();
    assert_eq!(site.out_of_service(), [0]);
}

#[test]
fn an_applications_xid_stops_a_job_only_if_no_other_could_have_caused_it() {
    let mut site = Site::of([Gpu::t4()]);
    let raise = |site: &mut Site| victims(site.after(|machine| machine.raise_xid(0, 31, None)));
    let [first, second] = [(); 2].map(|()| site.rig.start("--gpu-mem 2G"));
    assert_eq!(raise(&mut site), []);

    // It is the leaver's, though no look came between.
    site.fake.edit(|machine| machine.raise_xid(0, 31, None));
    site.rig.end([second]);
    assert_eq!(site.looks(1), []);

    site.root(first, 100, &[101]);
    site.run(Process::new(101, 500));
    site.bench.spawn(200, 1, "stranger");
    site.run(Process::new(200, 500));
    site.looks(1);
    site.fake.edit(|machine| machine.gpus[0].remove_process(200));
    assert_eq!(raise(&mut site), []);
    assert_eq!(raise(&mut site), [(0, vec![first])]);
    assert!(site.out_of_service().is_empty());
}

#[test]
fn an_applications_xid_in_a_shared_gi_stops_the_job_in_the_ci_it_names() {
    let mut site = Site::of([Gpu::a100_40gb().mig_on()]);
    let jobs = [(); 2].map(|()| site.rig.start("--mig 7/1"));
    assert_eq!(site.after(|machine| machine.raise_xid(0, 13, Some(0))), []);
    let (gi, ci) = site.rig.queue.places(jobs[1])[0];
    let found = site.after(|machine| machine.raise_xid_in(0, 13, gi.into(), ci.into()));
    assert_eq!(victims(found), [(0, vec![jobs[1]])]);
}

#[test]
fn a_fault_between_looks_names_the_job_it_ended_and_refuses_the_next() {
    let mut site = Site::of([Gpu::t4(), Gpu::t4()]);
    let job = site.rig.start("--gpus 1");
    site.fake.edit(|machine| {
        machine.gpus[0].lost = true;
        machine.raise_xid(1, 62, None);
    });
    site.rig.end([job]);
    let next = site.rig.submit("--gpus 1");
    site.rig.assert_waits(next, "out of service");
    assert_eq!(victims(site.rig.node.take_incidents()), [(0, vec![job]), (1, vec![])]);
}

#[test]
fn the_table_can_be_overridden_and_ignores_what_it_does_not_list() {
    let mut site = Site::of([Gpu::t4()]);
    site.rig.start("--gpus 1");
    site.configure(|settings| {
        settings.xids = [(109, XidAction::Ignore), (43, XidAction::Drain)].into()
    });
    for (xid, incidents) in [(109, 0), (45, 0), (999, 0), (43, 1)] {
        assert_eq!(site.after(|machine| machine.raise_xid(0, xid, None)).len(), incidents, "{xid}");
    }
}

#[test]
fn a_new_ecc_error_takes_out_the_card_unless_an_xid_contains_it() {
    let (mut site, [left, right]) = halves();
    assert_eq!(site.looks(1), []);
    let contained = site.after(|machine| {
        machine.raise_double_bit_ecc(0);
        machine.raise_xid(0, 94, Some(0));
    });
    assert_eq!((victims(contained), site.out_of_service()), (vec![(0, vec![left])], vec![]));
    site.looks(5);
    let unheard = site.after(|machine| machine.gpus[0].uncorrected_errors = Some(4));
    assert_eq!((victims(unheard), site.out_of_service()), (vec![(0, vec![right])], vec![0]));
    site.rig.node.resume(0).unwrap();
    assert_eq!((site.looks(1), site.out_of_service()), (vec![], vec![]));
}

#[test]
fn the_drivers_recovery_action_holds_for_as_long_as_the_driver_says() {
    let mut site = Site::of([Gpu::h100_80gb()]);
    let job = site.rig.start("--gpus 1");
    let mut ask =
        |action| victims(site.after(|machine| machine.gpus[0].recovery_action = Some(action)));
    assert_eq!(
        [0, 5, 4, 1].map(&mut ask),
        [vec![], vec![], vec![(0, vec![])], vec![(0, vec![job])]]
    );
    assert!(site.rig.node.resume(0).is_err());
    site.after(|machine| machine.gpus[0].recovery_action = Some(0));
    assert!(site.out_of_service().is_empty());
}
