//! Which claims are served, and which are refused.

use std::fs;

use berth_kube_agent::Order;
use berth_kube_objects::grant::Grant;
use fake_nvml::Gpu;
use k8s_openapi::api::resource::v1::ResourceClaim;
use serde_json::json;

use crate::rig::{NODE, Rig};

#[test]
fn only_the_schedulers_grant_for_this_node_and_this_claim_counts() {
    let rig = Rig::new([Gpu::t4()]);
    let honest = rig.claim("a", &[json!({"nvidia.com/gpu": "1"})], &[rig.card(0)]);
    let refusal =
        |claim: &ResourceClaim, uid, node| Order::of(claim, uid, node).unwrap_err().to_string();
    assert_eq!(refusal(&honest, "earlier", NODE), "the claim has been deleted");
    assert_eq!(refusal(&honest, "a", "other"), "the claim was allocated on the node box");

    let edited = |pointer: &str, value| {
        let mut claim = serde_json::to_value(&honest).unwrap();
        *claim.pointer_mut(pointer).unwrap() = value;
        refusal(&serde_json::from_value(claim).unwrap(), "a", NODE)
    };
    let config = "/status/allocation/devices/config/0";
    assert!(edited(&format!("{config}/source"), json!("FromClaim")).contains("did not allocate"));
    assert!(edited("/status/reservedFor", json!([])).contains("reserved for no pod"));
    let too_much = Grant::of(&honest).unwrap().devices[0].memory_mib + 1;
    for request in [
        json!({"name": "r0", "devices": [1]}),
        json!({"name": "r0", "devices": []}),
        json!({"name": "../r0", "devices": [0]}),
        json!({"name": "r0", "devices": [0], "memoryMiB": too_much}),
    ] {
        let refusal = edited(&format!("{config}/opaque/parameters/requests/0"), request);
        assert!(refusal.contains("does not hold"), "{refusal}");
    }
}

#[test]
fn nothing_is_booked_twice_until_it_is_unprepared() {
    let mut rig = Rig::new([Gpu::t4(), Gpu::t4()]);
    rig.prepare(rig.share("a", &[10_000]));
    rig.prepare(rig.whole("b", 1));
    assert_eq!(rig.refusal(rig.whole("c", 0)), "GPU 0 is held by another pod");
    assert_eq!(rig.refusal(rig.whole("c", 1)), "GPU 1 is held by another pod");
    assert!(rig.refusal(rig.share("c", &[5000])).contains("left to share"));
    assert!(rig.refusal(rig.share("a", &[100])).contains("earlier allocation"));

    for claim in ["a", "a", "b", "never-prepared", "..", ""] {
        rig.steward.unprepare(claim).unwrap();
    }
    assert_eq!(rig.remains(), 0);
    rig.prepare(rig.whole("c", 0));
    rig.prepare(rig.whole("d", 1));
}

#[test]
fn a_card_that_has_left_is_refused_for_good() {
    let mut rig = Rig::new([Gpu::t4()]);
    let mut order = rig.whole("a", 0);
    order.grant.devices[0].uuid = "GPU-gone".to_owned();
    let refusal = rig.steward.prepare(&order).unwrap_err();
    assert_eq!(
        (refusal.to_string().as_str(), refusal.may_pass()),
        ("the node has no GPU GPU-gone", false)
    );
}

#[test]
fn a_claim_whose_files_cannot_be_written_holds_nothing() {
    let mut rig = Rig::new([Gpu::t4()]);
    fs::remove_dir(rig.site.path("cdi")).unwrap();
    assert!(rig.refusal(rig.share("a", &[1000])).contains("gpu.berth.dev-a.json"));
    fs::create_dir(rig.site.path("cdi")).unwrap();
    assert_eq!((rig.remains(), rig.steward.orders().count()), (0, 0));
    rig.prepare(rig.whole("b", 0));
}

#[test]
fn a_vanished_claim_is_dropped_once_its_processes_have_ended() {
    let mut rig = Rig::new([Gpu::t4()]);
    let order = rig.prepare(rig.whole("a", 0));
    rig.site.write("proc/70/cgroup", "3:memory:/kubepods/besteffort/poda-uid/1f\n");
    assert!(!rig.steward.abandon(&order).unwrap());
    fs::remove_dir_all(rig.site.path("proc/70")).unwrap();
    assert!(rig.steward.abandon(&order).unwrap());
    rig.prepare(rig.whole("b", 0));
}
