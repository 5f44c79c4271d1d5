//! No sequence of submissions and exits yields an illegal layout or a double booking.
//!
//! The checks here use neither the ledger nor its masks. The driver is a second judge: an order
//! that it refuses fails the test.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use berth_core::allocation::{Device, Grant};
use berth_core::ids::{JobId, UserId};
use berth_core::mig::{MigGeometry, Slot};
use berth_gpu::virtual_gpus::model_ids;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::bench::Bench;
use crate::queue::request;
use crate::rig::Rig;

#[derive(Debug, Clone)]
enum Step {
    Submit(UserId, String),
    /// Whether it runs or waits.
    End(Index),
}

fn steps(geometries: &[&MigGeometry]) -> impl Strategy<Value = Vec<Step>> + use<> {
    let mut kinds: Vec<String> =
        ["", "--gpu-mem 1M", "--gpu-mem 5G", "--gpu-mem 14G"].map(str::to_owned).into();
    for gi in geometries.iter().flat_map(|geometry| &geometry.profiles) {
        kinds.push(format!("--mig {}", gi.name));
        kinds.extend(gi.compute.iter().map(|ci| format!("--mig {}/{}", gi.name, ci.slices)));
    }
    let extras = vec!["", "--time 1h", "--time 2h --cpus 0.7", "--cpus 24", "--mem 100G"];
    let submit = (0..3u32, select(vec![1, 1, 1, 1, 2, 3]), select(kinds), select(extras)).prop_map(
        |(user, count, kind, extra)| {
            Step::Submit(UserId(user), format!("--gpus {count} {kind} {extra}"))
        },
    );
    prop::collection::vec(prop_oneof![5 => submit, 4 => any::<Index>().prop_map(Step::End)], 1..80)
}

fn units(slot: Slot) -> Range<u8> {
    slot.start..slot.start + slot.size
}

fn are_apart(a: Slot, b: Slot) -> bool {
    !units(a).any(|unit| units(b).contains(&unit))
}

fn pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().flat_map(|(at, a)| items[..at].iter().map(move |b| (a, b)))
}

fn check_bookings(held: &[(UserId, Device)], capacity: u64) {
    for ((user_a, a), (user_b, b)) in pairs(held) {
        let may_coexist = match (a.grant, b.grant) {
            (Grant::Share, Grant::Share) => true,
            (Grant::Mig(a), Grant::Mig(b)) => {
                let is_one_gi = (user_a, a.profile_id, a.gi) == (user_b, b.profile_id, b.gi);
                are_apart(a.gi, b.gi) || (is_one_gi && are_apart(a.ci, b.ci))
            }
            _ => false,
        };
        assert!(may_coexist, "{a:?} and {b:?}");
    }
    let shares = held.iter().filter(|(_, device)| device.grant == Grant::Share);
    assert!(shares.map(|(_, device)| device.memory.0).sum::<u64>() <= capacity);
}

fn check_layout(bench: &Bench, gpu: usize, geometry: &MigGeometry) {
    let instances = bench.instances(gpu);
    assert!(pairs(&instances).all(|(a, b)| are_apart(a.slot, b.slot)));
    let profiles: Vec<_> =
        instances.iter().map(|gi| geometry.by_id(gi.profile_id).unwrap()).collect();
    for (gi, profile) in instances.iter().zip(&profiles) {
        assert!(profile.slots.contains(&gi.slot));
        assert!(
            profiles.iter().filter(|other| *other == profile).count() <= profile.max_count.into()
        );
        assert!((1..=profile.slices).contains(&gi.compute.iter().map(|ci| ci.slices).sum()));
    }
    assert!(profiles.iter().map(|profile| profile.slices).sum::<u8>() <= geometry.slices());
    assert!(profiles.iter().filter(|profile| profile.name.contains("+me")).count() <= 1);
}

fn check(rig: &Rig, bench: &Bench, jobs: &BTreeMap<JobId, UserId>) {
    assert_eq!(rig.refusals, [""; 0]);
    let mut held = vec![Vec::new(); rig.node.spec().gpus.len()];
    let mut core_time = BTreeMap::<u32, u64>::new();
    let statuses = rig.node.statuses();
    for (&job, &user) in jobs {
        let Some(prepared) = rig.prepared.get(&job) else {
            assert!(rig.queue.why(job).is_some(), "job {job} waits for no reason");
            continue;
        };
        let part = rig.queue.part(job);
        assert_eq!(part.cores.iter().map(|(_, time)| time.0).sum::<u64>(), part.cpus.0);
        part.cores.iter().for_each(|(core, time)| *core_time.entry(*core).or_default() += time.0);
        for (device, uuid) in part.devices.iter().zip(&prepared.uuids) {
            held[device.gpu].push((user, *device));
            let compute = bench.instances(device.gpu).into_iter().flat_map(|gi| gi.compute);
            let existing: BTreeSet<String> = compute.map(|ci| ci.uuid).collect();
            assert_eq!(existing.contains(uuid), device.mig_place().is_some());
            assert_eq!(statuses[device.gpu].mig_mode.is_on(), device.mig_place().is_some());
        }
    }
    assert!(core_time.values().all(|&time| time <= 1000));
    assert!(jobs.is_empty() || !rig.prepared.is_empty(), "jobs wait on an empty machine");
    for (gpu, (spec, status)) in rig.node.spec().gpus.iter().zip(&statuses).enumerate() {
        check_bookings(&held[gpu], spec.capacity().0);
        status.geometry.iter().for_each(|geometry| check_layout(bench, gpu, geometry));
    }
}

fn play(spec: &str, steps: Vec<Step>) {
    let bench = Bench::new(spec);
    let mut rig = Rig::on(&bench);
    let mut jobs = BTreeMap::new();
    for step in steps {
        match step {
            Step::Submit(user, flags) if rig.queue.check(&flags).is_ok() => {
                let job = rig.submit_as(user, &flags);
                jobs.insert(job, user);
                if rig.prepared.contains_key(&job) {
                    let wanted = request(&flags).shape.devices;
                    assert_eq!(rig.prepared[&job].uuids.len(), wanted);
                }
            }
            Step::End(index) if !jobs.is_empty() => {
                let job = *jobs.keys().nth(index.index(jobs.len())).unwrap();
                jobs.remove(&job);
                rig.end([job]);
            }
            _ => continue,
        }
        check(&rig, &bench, &jobs);
    }
}

fn explore(spec: &str, cases: u32) {
    let statuses = Rig::on_virtual(spec).node.statuses();
    let geometries: Vec<_> = statuses.iter().filter_map(|card| card.geometry.as_deref()).collect();
    let rng_seed = RngSeed::Fixed(spec.bytes().map(u64::from).sum());
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&steps(&geometries), |steps| {
        play(spec, steps);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("on {spec}: {failure}"));
}

#[test]
fn one_card_of_every_model_stays_legal() {
    model_ids().into_iter().for_each(|model| explore(model, 24));
}

#[test]
fn three_cards_of_every_model_stay_legal() {
    model_ids().into_iter().for_each(|model| explore(&format!("{model}:3"), 12));
}

#[test]
fn a_machine_of_mixed_models_stays_legal() {
    explore("a100-40gb,a30,t4,rtx-pro-6000,h200", 48);
}
