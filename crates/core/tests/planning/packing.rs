//! Choosing between nodes.

use berth_core::allocation::Part;
use berth_core::ids::{GpuId, JobId, NodeId};
use berth_core::inventory::NodeSpec;
use berth_core::ledger::{Ledger, NodeBook, Term};
use berth_core::packing::{Narrowed, Packer, Packing};
use berth_core::place::Ask;
use berth_core::request::Shape;
use berth_core::room::Room;
use berth_core::units::{Mib, MilliCpus, Time};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::machines::{Card, Machine, a100, card, changed, machine, t4};
use crate::queue::{ANN, request};

struct Cluster {
    ledger: Ledger,
    packer: Packer,
    jobs: Vec<Part>,
}

impl Cluster {
    fn new(packing: Packing, machines: impl IntoIterator<Item = Machine>) -> Self {
        let mut ledger = Ledger::default();
        for (spec, statuses) in machines {
            ledger.add_node(spec, statuses);
        }
        Self { ledger, packer: Packer::new(packing), jobs: Vec::new() }
    }

    fn learn(&mut self, flags: &str, copies: usize) {
        self.packer.learn(&self.ledger, &request(flags).shape, copies);
    }

    fn offer(&mut self, shape: &Shape, narrowed: &Narrowed) -> Option<Part> {
        for node in self.ledger.take_changes().into_keys() {
            self.packer.update(&self.ledger, node);
        }
        self.packer.learn(&self.ledger, shape, 1);
        let part = self.packer.choose(&self.ledger, Ask { shape, user: ANN }, narrowed, Time(0))?;
        let (id, term) = (JobId(self.jobs.len() as u64), Term { start: Time(0), end: Time::NEVER });
        self.ledger.book(id, ANN, std::slice::from_ref(&part), term).unwrap();
        self.jobs.push(part.clone());
        Some(part)
    }

    /// The node and the cards.
    fn start(&mut self, flags: &str) -> (usize, Vec<usize>) {
        let part = self.offer(&request(flags).shape, &Narrowed::new()).unwrap();
        (part.node.0, part.devices.iter().map(|device| device.gpu).collect())
    }
}

fn node_of(count: usize, card: Card) -> Machine {
    machine("node", vec![card; count])
}

/// Its shares, in MiB, read as thousandths.
fn unit_card() -> Card {
    card("Unit", 1000)
}

#[test]
fn the_first_jobs_fill_one_node_before_the_next() {
    let mut cluster = Cluster::new(Packing::Adaptive, vec![node_of(4, t4()); 3]);
    let jobs = ["--gpus 1", "--gpu-mem 4G", "--gpu-mem 8G", "--gpus 2"];
    let placed = jobs.map(|flags| cluster.start(flags));
    assert_eq!(placed, [(0, vec![0]), (0, vec![1]), (0, vec![1]), (0, vec![2, 3])]);
}

#[test]
fn a_gap_is_kept_for_the_size_that_fills_it() {
    // Best fit would put the 300 beside the 600, and leave 100 that nothing can use.
    for (packing, beside_400) in [(Packing::Adaptive, true), (Packing::BestFit, false)] {
        let mut cluster = Cluster::new(packing, vec![node_of(200, unit_card())]);
        let mut on_card = |gpu: usize, flags: &str| {
            let mut room = cluster.ledger.node(NodeId(0)).room().clone();
            room.gpus = (0..200)
                .map(|at| if at == gpu { room.gpus[at].clone() } else { Default::default() })
                .collect();
            cluster.offer(&request(flags).shape, &[(NodeId(0), room)].into()).unwrap();
        };
        on_card(0, "--gpu-mem 600M");
        on_card(1, "--gpu-mem 400M");
        for size in [300, 400, 600] {
            cluster.learn(&format!("--gpu-mem {size}M"), 100);
        }
        assert_eq!(cluster.start("--gpu-mem 300M").1 != [0], beside_400);
    }
}

#[test]
fn jobs_without_gpus_leave_the_cpus_that_gpus_need() {
    let mut cluster = Cluster::new(Packing::Adaptive, [node_of(4, t4()), node_of(1, t4())]);
    cluster.learn("--gpus 1 --cpus 2", 10);
    assert_eq!(cluster.start("--cpus 4").0, 1);
}

#[test]
fn a_model_that_others_insist_on_is_left_to_them() {
    for (wanted, other) in [("t4", 1), ("unit", 0)] {
        let mut cluster = Cluster::new(Packing::Adaptive, [machine("mixed", [t4(), unit_card()])]);
        cluster.learn(&format!("--gpus {wanted}:1"), 5);
        assert_eq!(cluster.start("--gpus 1").1, [other]);
    }
}

#[test]
fn the_largest_node_is_kept_for_a_job_like_none_yet_seen() {
    let (spec, statuses) = node_of(8, t4());
    let largest = (NodeSpec { memory: Mib::gib(512), ..spec }, statuses);
    let machines = [largest].into_iter().chain(vec![node_of(8, t4()); 20]);
    let mut cluster = Cluster::new(Packing::Adaptive, machines);
    cluster.learn("--gpus 1", 200);
    (0..160).for_each(|_| drop(cluster.start("--gpus 1")));
    assert_eq!(cluster.start("--gpus 8 --mem 500G").0, 0);
}

#[test]
fn old_demand_is_forgotten() {
    let mut cluster = Cluster::new(Packing::Adaptive, [node_of(1, t4()), node_of(1, unit_card())]);
    (0..100).for_each(|_| cluster.learn("--gpus unit:1", 500));
    (0..10).for_each(|_| cluster.learn("--gpus t4:1", 500));
    assert_eq!(cluster.start("--gpus 1").0, 1);
}

#[test]
fn mig_is_turned_off_only_when_no_other_card_will_do() {
    let switchable = changed(a100(), |status| status.may_switch_mig = true);
    let mut cluster = Cluster::new(Packing::Adaptive, [node_of(1, switchable), node_of(2, t4())]);
    let nodes = ["--gpus 1", "--gpu-mem 15G", "--gpus 1"].map(|flags| cluster.start(flags).0);
    assert_eq!(nodes, [1, 1, 0]);
}

#[test]
fn baselines_choose_as_their_names_say() {
    let sizes = [2, 1, 4];
    for (packing, node) in [(Packing::FirstFit, 0), (Packing::BestFit, 1), (Packing::WorstFit, 2)] {
        let mut cluster = Cluster::new(packing, sizes.map(|count| node_of(count, t4())));
        assert_eq!(cluster.start("--gpus 1").0, node);
    }
    // Only on the node with three does a pair remain.
    let pairs = Packing::Fgd(vec![request("--gpus 2").shape]);
    let mut cluster = Cluster::new(pairs, [node_of(2, t4()), node_of(3, t4())]);
    assert_eq!(cluster.start("--gpus 1").0, 1);
}

#[test]
fn the_one_node_that_fits_is_found_among_many_that_nearly_do() {
    for roomy in 0..40 {
        let machines = (0..40).map(|at| {
            let (spec, statuses) = node_of(1, t4());
            let memory = Mib::gib(if at == roomy { 64 } else { 1 });
            (NodeSpec { cpus: MilliCpus::whole(8 + at), memory, ..spec }, statuses)
        });
        let mut cluster = Cluster::new(Packing::Adaptive, machines);
        assert_eq!(cluster.start("--gpus 1 --mem 2G").0 as u64, roomy);
    }
}

#[derive(Debug, Clone)]
enum Event {
    /// With a bit for each node that is narrowed.
    Arrive(String, u8),
    Leave(usize),
    Cordon(usize, bool),
    AddNode,
}

fn event() -> impl Strategy<Value = Event> {
    let models = prop::sample::select(vec!["", "", "t4:", "t4,a100:", "unit:", "new:"]);
    let share = prop::option::of(prop_oneof![1..1000_u64, 1..20_000_u64]);
    let arrival = (models, 0..4_usize, share, 0..4_u64, 0..30_u64, any::<u8>()).prop_map(
        |(models, gpus, share, cpus, gib, narrowed)| {
            let mut flags = format!("--gpus {models}{gpus} --mem {}M", 1 + gib * 1024);
            flags.extend(share.map(|mib| format!(" --gpu-mem {mib}M")));
            flags.extend((cpus > 0).then(|| format!(" --cpus {cpus}")));
            Event::Arrive(flags, narrowed)
        },
    );
    prop_oneof![
        12 => arrival,
        8 => any::<usize>().prop_map(Event::Leave),
        2 => (0..4_usize, any::<bool>()).prop_map(|(node, is_on)| Event::Cordon(node, is_on)),
        1 => Just(Event::AddNode),
    ]
}

/// Half the CPUs, and not the first card.
fn narrow(node: &NodeBook) -> (NodeId, Room) {
    let mut room = node.room().clone();
    room.cpus.0 /= 2;
    room.gpus.iter_mut().take(1).for_each(|gpu| *gpu = Default::default());
    (node.id(), room)
}

fn check_arrival(cluster: &mut Cluster, shape: &Shape, mask: u8) {
    let nodes = cluster.ledger.nodes().to_vec();
    let narrowed: Narrowed =
        nodes.iter().filter(|node| mask >> (node.id().0 % 8) & 1 == 1).map(narrow).collect();
    let room = |node: &NodeBook| narrowed.get(&node.id()).unwrap_or(node.room()).clone();
    let ask = Ask { shape, user: ANN };
    let Some(part) = cluster.offer(shape, &narrowed) else {
        return assert!(!nodes.iter().any(|node| ask.fits(node.spec(), &room(node))));
    };
    let node = &nodes[part.node.0];
    let mut given = room(node);
    for (index, gpu) in given.gpus.iter_mut().enumerate() {
        if part.devices.iter().all(|device| device.gpu != index) {
            *gpu = Default::default();
        }
    }
    assert!(ask.fits(node.spec(), &given) && part.devices.len() == shape.devices);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_fits_is_placed_within_the_room_offered(
        events in prop::collection::vec(event(), 100),
        max_sharers in prop::option::of(1..4_usize),
    ) {
        let fgd = Packing::Fgd(vec![request("--gpus 1").shape, request("--gpu-mem 300M").shape]);
        for packing in [Packing::Adaptive, Packing::FirstFit, Packing::BestFit, Packing::WorstFit, fgd] {
            let switchable = changed(a100(), |status| status.may_switch_mig = true);
            let mixed = machine("mixed", [t4(), a100(), unit_card(), switchable]);
            let machines = [mixed, node_of(4, t4()), node_of(4, t4()), node_of(2, unit_card()), node_of(0, t4())];
            let mut cluster = Cluster::new(packing, machines);
            cluster.ledger.set_max_sharers(max_sharers);
            for event in &events {
                match *event {
                    Event::Arrive(ref flags, mask) => check_arrival(&mut cluster, &request(flags).shape, mask),
                    Event::Leave(pick) => {
                        let id = pick % cluster.jobs.len().max(1);
                        let parts = cluster.jobs.get(id..=id).unwrap_or_default();
                        cluster.ledger.release(JobId(id as u64), parts);
                    }
                    Event::Cordon(node, is_on) => {
                        let reason = is_on.then(|| "repair".to_owned());
                        cluster.ledger.cordon(GpuId { node: NodeId(node), index: 1 }, reason.clone());
                        cluster.ledger.cordon_node(NodeId(node + 1), reason);
                    }
                    Event::AddNode => {
                        let (spec, statuses) = node_of(2, card("New", 24_000));
                        cluster.ledger.add_node(spec, statuses);
                    }
                }
            }
        }
    }
}
