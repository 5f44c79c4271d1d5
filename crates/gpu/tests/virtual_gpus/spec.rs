use std::collections::HashSet;

use berth_core::inventory::{Link, MigMode};
use berth_core::units::Mib;
use berth_gpu::Driver;
use berth_gpu::virtual_gpus::{VirtualSpec, model_ids};

use crate::{assert_refused, driver_of, machines};

#[test]
fn every_spelling_prints_in_one_form() {
    for (text, canonical) in [
        ("DGX-H100:1", "dgx-h100"),
        (" gb200-tray : 018 ", "gb200-tray:18"),
        ("A100-40GB", "a100-40gb:1"),
        ("t4, T4:2, rtx4090,t4", "t4:3,rtx4090:1,t4:1"),
    ] {
        let spec = VirtualSpec::parse(text).unwrap();
        assert_eq!(spec.to_string(), canonical);
        assert_eq!(VirtualSpec::parse(canonical).unwrap(), spec);
    }
}

#[test]
fn mistakes_get_one_line_with_the_choices() {
    for text in ["", "h100:8", "t4,", "dgx\nh100", "src"] {
        assert_refused(text, "dgx-a100, dgx-h100, dgx-b200, gb200-tray");
        assert_refused(text, &model_ids().join(", "));
    }
    for text in ["t4:0", "t4:-1", "t4:", "t4:1.5", "t4:65", "t4:2:2", "t4:99999999999999999999"] {
        assert_refused(text, "from 1 to 64, as in t4:2");
    }
    assert_refused("dgx-h100:10001", "from 1 to 10000");
    assert_refused("t4:64,a30", "at most 64 GPUs, not 65");
    assert_refused("dgx-h100,t4", "dgx-h100 is a whole machine");
    assert_refused("t4,dgx-h100", "dgx-h100 is a whole machine");
    assert_refused("absent.xml", "\"absent.xml\" cannot be read");
    assert_refused("./src", "is not a regular file");
}

#[test]
fn each_model_answers_to_its_own_id_alone() {
    for id in model_ids() {
        let mut driver = driver_of(id);
        let card = driver.discover().unwrap().cards.remove(0);
        let mut accepted = model_ids();
        accepted.retain(|other| card.spec.model.matches(other));
        assert_eq!(accepted, [id]);
        assert!(card.spec.capacity() < card.spec.total_memory, "{id}");
        let has_mig = driver.mig_geometry(0).unwrap().is_some();
        assert_eq!(has_mig, !["t4", "v100-32gb", "rtx4090"].contains(&id));
        let mode = if has_mig { MigMode::Off } else { MigMode::Unsupported };
        assert_eq!(driver.mig_mode(0), Ok(mode));
    }
}

#[test]
fn a_v100_holds_two_hundred_small_shares_and_a_large_one() {
    let cards = driver_of("v100-32gb").discover().unwrap().cards;
    assert!(cards[0].spec.capacity() >= Mib(200 * 128) + Mib::gib(2));
}

#[test]
fn named_machines_have_their_own_hosts() {
    for (id, cpus, gib, gpus, model, nvlinks) in [
        ("dgx-a100", 256, 2048, 8, "a100-80gb", 12),
        ("dgx-h100", 224, 2048, 8, "h100-80gb", 18),
        ("dgx-b200", 224, 2048, 8, "b200", 18),
        ("gb200-tray", 144, 960, 4, "gb200", 18),
    ] {
        let mut machine = machines(id).remove(0);
        let found = machine.driver.discover().unwrap();
        assert_eq!((machine.cpus, machine.memory, found.cards.len()), (cpus, Mib::gib(gib), gpus));
        assert_eq!(found.links.between(0, gpus - 1), Link::NvLink(nvlinks));
        for card in found.cards {
            assert!(card.spec.model.matches(model));
            assert!(card.spec.near_cores.iter().all(|&core| core < cpus));
        }
    }
    let first = driver_of("dgx-a100").discover().unwrap().cards.remove(0).spec;
    assert_eq!(first.numa_node, Some(3));
    assert_eq!(first.near_cores, (48..64).chain(176..192).collect::<Vec<_>>());
}

#[test]
fn loose_cards_sit_in_pairs_on_two_sockets() {
    let nodes = |spec| -> Vec<u32> {
        let cards = driver_of(spec).discover().unwrap().cards;
        cards.iter().filter_map(|card| card.spec.numa_node).collect()
    };
    assert_eq!(nodes("t4:2"), [0, 0]);
    assert_eq!(nodes("t4:3"), [0, 0, 1]);
    assert_eq!(nodes("t4:6"), [0, 0, 0, 0, 1, 1]);

    let mut machine = machines("rtx4090:6,t4:2").remove(0);
    let found = machine.driver.discover().unwrap();
    assert_eq!((machine.cpus, machine.memory), (256, Mib::gib(2048)));
    assert_eq!([1, 2, 4].map(|b| found.links.between(0, b)), [Link::Pix, Link::Node, Link::Sys]);
    assert_eq!(found.cards[6].spec.model.id(), "t4");
    assert_eq!(found.cards[6].spec.near_cores, (128..256).collect::<Vec<_>>());
}

#[test]
fn machines_have_their_own_names_and_uuids() {
    let mut uuids = HashSet::new();
    for (index, mut machine) in machines("dgx-h100:12").into_iter().enumerate() {
        assert_eq!(machine.name, format!("virtual-{}", index + 1));
        uuids.extend(machine.driver.discover().unwrap().cards.into_iter().map(|c| c.spec.uuid));
    }
    assert_eq!(uuids.len(), 96);
    // Stored allocations name their cards by UUID, so it must outlast an upgrade.
    assert!(uuids.contains("GPU-e3c27d0e-3892-5c99-b167-c4c07f1f622e"));
}
