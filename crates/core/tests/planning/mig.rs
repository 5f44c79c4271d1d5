//! Where MIG devices go.

use berth_core::allocation::{Grant, Part};
use berth_core::ids::{GpuId, JobId, NodeId, UserId};
use berth_core::inventory::MigMode;
use berth_core::ledger::{Conflict, Ledger, NodeBook, Term};
use berth_core::packing::{Narrowed, Packer, Packing};
use berth_core::place::Ask;
use berth_core::room::Room;
use berth_core::units::{Mib, Time};

use crate::machines::{Card, a100, changed, machine, mig_card, queue_on};
use crate::queue::{ANN, BOB, Queue, request};

const UNLIMITED: Term = Term { start: Time(0), end: Time::NEVER };

/// The packer and its ledger, with no queue before them.
struct Cluster {
    ledger: Ledger,
    packer: Packer,
    narrowed: Narrowed,
    now: Time,
    last_id: u64,
}

impl Cluster {
    fn new(packing: Packing, nodes: impl IntoIterator<Item = Vec<Card>>) -> Self {
        let mut ledger = Ledger::default();
        for (number, cards) in nodes.into_iter().enumerate() {
            let (spec, statuses) = machine(&format!("n{number}"), cards);
            ledger.add_node(spec, statuses);
        }
        let packer = Packer::new(packing);
        Self { ledger, packer, narrowed: Narrowed::new(), now: Time(0), last_id: 0 }
    }

    /// Nodes of one A100 each.
    fn of(nodes: usize) -> Self {
        Self::new(Packing::Adaptive, vec![vec![a100()]; nodes])
    }

    fn choose(&mut self, user: UserId, flags: &str) -> Option<Part> {
        for node in self.ledger.take_changes().into_keys() {
            self.packer.update(&self.ledger, node);
        }
        let shape = &request(flags).shape;
        self.packer.learn(&self.ledger, shape, 1);
        self.packer.choose(&self.ledger, Ask { shape, user }, &self.narrowed, self.now)
    }

    /// The node that Ann's request would get, and the start of its first GI.
    fn spot(&mut self, flags: &str) -> (usize, u8) {
        let part = self.choose(ANN, flags).unwrap();
        (part.node.0, part.devices[0].mig_place().unwrap().gi.start)
    }

    fn book(&mut self, user: UserId, part: &Part, term: Term) -> JobId {
        self.last_id += 1;
        self.ledger.book(JobId(self.last_id), user, std::slice::from_ref(part), term).unwrap();
        JobId(self.last_id)
    }

    fn run_on(&mut self, node: usize, flags: &str, term: Term) {
        let node = self.ledger.node(NodeId(node));
        let part = Ask { shape: &request(flags).shape, user: ANN }.place(node, node.room());
        self.book(ANN, &part.unwrap(), term);
    }
}

/// The same numbers below `bound` for the same seed.
fn dice(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    }
}

#[test]
fn small_instances_leave_room_for_large_ones_in_any_order() {
    let mut queue = queue_on([a100()]);
    for flags in ["--mig 1", "--mig 2", "--mig 4"] {
        queue.start(flags);
    }
}

#[test]
fn a_3g_takes_the_half_that_wastes_no_slice() {
    let mut queue = queue_on([a100()]);
    let job = queue.submit("--mig 3");
    assert_eq!(queue.places(job), [(4, 0)]);
}

#[test]
fn a_partitioned_card_is_filled_before_an_empty_one() {
    let mut queue = queue_on([a100(), a100()]);
    for _ in 0..7 {
        assert_eq!(queue.start("--mig 1"), [0]);
    }
    assert_eq!(queue.start("--mig 7"), [1]);
}

#[test]
fn one_users_jobs_split_a_gi_and_its_memory() {
    let mut queue = queue_on([a100()]);
    let jobs = [queue.submit("--mig 4/1"), queue.submit("--mig 4/2")];
    assert_eq!(jobs.map(|job| queue.places(job)[0]), [(0, 0), (0, 2)]);
    assert_eq!(jobs.map(|job| queue.part(job).devices[0].memory), [Mib::gib(5), Mib::gib(10)]);
}

#[test]
fn two_users_never_share_a_gi() {
    let mut queue = queue_on([a100()]);
    let anns = queue.submit("--mig 4/1");
    let bobs = queue.enqueue(BOB, "--mig 4/1");
    queue.plan();
    assert!(queue.why(bobs).unwrap().starts_with("gpus_busy"));

    let mut ledger = queue.ledger().clone();
    let mut beside = queue.part(anns).clone();
    if let Grant::Mig(place) = &mut beside.devices[0].grant {
        place.ci.start = 1;
    }
    let beside = [beside];
    assert_eq!(
        ledger.book(JobId(9), BOB, &beside, UNLIMITED),
        Err(Conflict::Held { gpu: 0, holder: anns })
    );
    assert_eq!(ledger.book(JobId(9), ANN, &beside, UNLIMITED), Ok(()));

    queue.remove(anns);
    queue.plan();
    assert_eq!(queue.places(bobs), [(0, 0)]);
}

#[test]
fn slices_mean_the_same_on_boards_whose_profiles_are_named_differently() {
    let board = |name, unit_gb| machine(name, [mig_card("NVIDIA GB200", unit_gb)]);
    let mut queue = Queue::new([board("a", 23), board("b", 24)]);
    let job = queue.submit("--nodes 2 --mig 1");
    let sizes: Vec<Mib> = queue.running[&job].iter().map(|part| part.devices[0].memory).collect();
    assert_eq!(sizes, [Mib::gib(23), Mib::gib(24)]);
}

#[test]
fn a_lone_instance_keeps_room_for_a_4g_whatever_has_been_learnt() {
    for learnt in ["--mig 1", "--mig 2", "--mig 3", "--mig 4", "--mig 7"] {
        let mut cluster = Cluster::of(1);
        cluster.packer.learn(&cluster.ledger, &request(learnt).shape, 100_000);
        let starts = ["--mig 1", "--mig 2", "--mig 3"].map(|flags| cluster.spot(flags).1);
        assert_eq!(starts, [6, 4, 4], "after {learnt}");
    }
}

#[test]
fn places_are_kept_for_the_profile_lately_in_demand() {
    let mut cluster = Cluster::of(2);
    // A 1g costs either a place for a 2g on node 0, or one for a 3g on node 1.
    cluster.run_on(0, "--mig 3", UNLIMITED);
    cluster.run_on(0, "--mig 2", UNLIMITED);
    cluster.run_on(1, "--mig 4", UNLIMITED);
    for (learnt, spot) in [("--mig 2", (1, 6)), ("--mig 3", (0, 2)), ("--mig 2", (1, 6))] {
        cluster.packer.learn(&cluster.ledger, &request(learnt).shape, 1000);
        assert_eq!(cluster.spot("--mig 1"), spot, "after {learnt}");
    }
}

#[test]
fn a_card_that_may_soon_be_empty_is_left_to_drain() {
    let hours = |count: i64| Time::from_secs(count * 3600);
    let old = UNLIMITED;
    let young = Term { start: hours(9), ..old };
    let nearly_over = Term { end: hours(11), ..old };
    for (terms, node) in [([young, old], 1), ([old, young], 0), ([nearly_over, young], 1)] {
        let mut cluster = Cluster { now: hours(10), ..Cluster::of(2) };
        cluster.run_on(0, "--mig 4", terms[0]);
        cluster.run_on(1, "--mig 4", terms[1]);
        assert_eq!(cluster.spot("--mig 3"), (node, 4), "{terms:?}");
    }
}

#[test]
fn the_one_good_card_is_found_among_many() {
    let mut cluster = Cluster::of(200);
    cluster.run_on(150, "--mig 4/1", UNLIMITED);
    assert_eq!(cluster.spot("--mig 3"), (150, 4));
    assert_eq!(cluster.spot("--mig 4/2"), (150, 0));
    cluster.narrowed.insert(NodeId(150), Room::default());
    assert_eq!(cluster.spot("--mig 3"), (0, 4));
}

#[test]
fn a_mode_is_switched_only_for_want_of_an_equal_card() {
    let off = changed(a100(), |status| {
        (status.mig_mode, status.may_switch_mig) = (MigMode::Off, true);
    });
    let mut cluster = Cluster::new(Packing::Adaptive, [vec![off], vec![a100()]]);
    assert_eq!(cluster.spot("--mig 1").0, 1);
    cluster.ledger.cordon(GpuId { node: NodeId(1), index: 0 }, Some("repair".into()));
    assert_eq!(cluster.spot("--mig 1").0, 0);
}

#[test]
fn each_baseline_takes_the_first_position_on_the_card_it_is_named_for() {
    for (packing, spot) in
        [(Packing::FirstFit, (0, 0)), (Packing::BestFit, (1, 4)), (Packing::WorstFit, (2, 0))]
    {
        let mut cluster = Cluster::new(packing, vec![vec![a100()]; 3]);
        cluster.run_on(0, "--mig 1", UNLIMITED);
        cluster.run_on(1, "--mig 4", UNLIMITED);
        assert_eq!(cluster.spot("--mig 1"), spot);
    }
}

#[test]
fn a_request_is_refused_only_if_it_fits_nowhere() {
    let sizes = ["1", "2", "3", "4", "7", "3/1", "4/2", "2g.20gb"];
    for seed in 0..4 {
        let mut roll = dice(seed);
        let boards = [a100(), mig_card("NVIDIA H100 80GB HBM3", 10)];
        let nodes = (0..24).map(|node| vec![boards[node % 2].clone(); 1 + node % 3]);
        let mut cluster = Cluster::new(Packing::Adaptive, nodes);
        let (mut running, mut refused) = (Vec::new(), 0);
        for step in 0..600 {
            cluster.now = Time::from_secs(step);
            if roll(5) < 2 && !running.is_empty() {
                let (job, part) = running.swap_remove(roll(running.len()));
                cluster.ledger.release(job, &[part]);
            }
            let closed = NodeId(roll(24));
            cluster.narrowed = Narrowed::from([(closed, Room::default())]);
            let (model, size) = (["", "", "h100:"][roll(3)], sizes[roll(sizes.len())]);
            let flags = format!("--gpus {model}{} --mig {size} --cpus 1", 1 + roll(3));
            let ask = Ask { shape: &request(&flags).shape, user: [ANN, BOB][roll(2)] };
            let fits = |node: &NodeBook| node.id() != closed && ask.fits(node.spec(), node.room());
            let Some(part) = cluster.choose(ask.user, &flags) else {
                assert!(!cluster.ledger.nodes().iter().any(fits), "seed {seed}: {flags}");
                refused += 1;
                continue;
            };
            assert!(fits(cluster.ledger.node(part.node)), "seed {seed}: {flags}");
            assert_eq!(part.devices.len(), ask.shape.devices, "seed {seed}: {flags}");
            let term = Term { start: cluster.now, ..UNLIMITED };
            running.push((cluster.book(ask.user, &part, term), part));
        }
        assert!(refused > 0, "seed {seed} never filled the cluster");
    }
}
