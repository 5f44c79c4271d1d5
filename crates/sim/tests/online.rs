//! A place may depend only on what came before it.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

use berth_core::packing::Packing;
use berth_gpu::virtual_gpus::VirtualSpec;
use berth_sim::{Cluster, Source, mig, pack};

const REQUESTS: usize = 300;
const CUTS: [usize; 3] = [5, 60, 200];

/// The same pick for the same seed, row and list.
fn pick<T: Copy>(seed: usize, row: usize, list: &[T]) -> T {
    let mixed = ((seed * REQUESTS + row) as u64).pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    list[(mixed >> 40) as usize % list.len()]
}

fn csv(header: &str, rows: usize, row: impl Fn(usize) -> String) -> Source {
    let rows: String = (0..rows).map(|at| format!("r{at},{}\n", row(at))).collect();
    Source::new("test", format!("{header}\n{rows}").as_bytes())
}

fn pod_places(seed: usize, pods: usize, packing: fn(&pack::Experiment) -> Packing) -> Vec<u8> {
    let nodes = csv("sn,cpu_milli,memory_mib,gpu,model", 30, |at| {
        pick(seed, at, &["96000,400000,8,A", "32000,128000,4,B", "16000,64000,2,B"]).to_owned()
    });
    let pods = csv("name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec", pods, |at| {
        let gpus = ["0,0,", "1,200,", "1,330,", "1,470,", "1,810,B", "1,1000,", "2,1000,"];
        format!("{},8000,{}", pick(seed, at, &[2000, 4000, 12_000]), pick(seed, at, &gpus))
    });
    let experiment = pack::Experiment::read(&nodes, &pods).unwrap();
    experiment.placements(&experiment.run("", packing(&experiment), &|| ()))
}

fn survives_cutting(seed: usize, packing: fn(&pack::Experiment) -> Packing) -> bool {
    let whole = pod_places(seed, REQUESTS, packing);
    CUTS.iter().all(|&cut| whole.starts_with(&pod_places(seed, cut, packing)))
}

#[test]
fn cutting_a_pod_list_short_changes_no_earlier_place() {
    for seed in 0..3 {
        assert!(survives_cutting(seed, |_| Packing::Adaptive), "seed {seed}");
    }
}

#[test]
fn cutting_a_pod_list_short_exposes_a_policy_that_reads_ahead() {
    assert!(!survives_cutting(0, |pods| Packing::Fgd(pods.shapes().cloned().collect())));
}

#[test]
fn a_mig_place_depends_on_no_later_request_and_no_later_end() {
    const INTERVAL_S: usize = 60;
    let places = |requests: usize| {
        let trace = csv("name,arrival_s,duration_s,profile", requests, |at| {
            let profiles = ["1g.5gb", "1g.10gb", "2g.10gb", "3g.20gb", "4g.20gb", "7g.40gb"];
            let until_cut = (requests - at) * INTERVAL_S;
            let duration = pick(1, at, &[30, 200, 500, 900, 2000]).min(until_cut);
            format!("{},{duration},{}", at * INTERVAL_S, pick(1, at, &profiles))
        });
        let cluster = Cluster::from_virtual(&VirtualSpec::parse("a100-40gb:6").unwrap()).unwrap();
        let experiment = mig::Experiment::read(&trace, cluster).unwrap();
        experiment.placements(&experiment.run("", Packing::Adaptive, &|| ()))
    };
    let whole = places(REQUESTS);
    for cut in CUTS {
        assert!(whole.starts_with(&places(cut)), "cut at {cut}");
    }
}
