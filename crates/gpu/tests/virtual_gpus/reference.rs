//! Checks against MIG tables and `nvidia-smi` reports that others published.

use berth_core::inventory::MigMode::{Off, On, Unsupported};
use berth_core::mig::{CiProfile, GiProfile, Slot};
use berth_core::units::Mib;
use berth_gpu::virtual_gpus::model_ids;
use berth_gpu::{Driver, DriverError};
use serde_json::Value;

use crate::driver::count_layouts;
use crate::report::{summary, with_file};
use crate::{assert_refused, driver_of};

fn data(name: &str) -> String {
    format!("{}/gpu/{name}", std::env::var("BERTH_TEST_DATA").expect("BERTH_TEST_DATA is unset"))
}

fn tables() -> Value {
    serde_json::from_slice(&std::fs::read(data("mig-geometry.json")).unwrap()).unwrap()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn number<T: TryFrom<u64>>(value: &Value) -> T {
    value.as_u64().and_then(|number| number.try_into().ok()).unwrap()
}

fn slots(row: &Value) -> Vec<Slot> {
    let size = number(&row["placement_size"]);
    list(&row["placement_starts"]).map(|start| Slot { start: number(start), size }).collect()
}

fn gi_profile(row: &Value, ci_tables: &Value) -> GiProfile {
    let compute = list(&ci_tables[row["ci_table"].as_str().unwrap()]).map(|ci| {
        assert_eq!(slots(ci).len(), number::<usize>(&ci["max_count"]), "slots alone limit CIs");
        CiProfile { slices: number(&ci["compute_slices"]), slots: slots(ci) }
    });
    GiProfile {
        id: number(&row["profile_id"]),
        name: row["name"].as_str().unwrap().to_owned(),
        slices: number(&row["compute_slices"]),
        memory: Mib(number(&row["memory_mib"])),
        max_count: number(&row["max_count"]),
        slots: slots(row),
        compute: compute.collect(),
    }
}

#[test]
#[ignore = "needs BERTH_TEST_DATA"]
fn the_catalogue_agrees_with_the_published_tables() {
    let tables = tables();
    let mut unchecked = model_ids();
    for model in list(&tables["models"]) {
        let id = model["id"].as_str().unwrap();
        unchecked.retain(|other| *other != id);
        let mut driver = driver_of(id);
        let geometry = driver.mig_geometry(0).unwrap().unwrap();
        let rows = list(&model["gi_profiles"]).map(|row| gi_profile(row, &tables["ci_tables"]));
        assert_eq!(geometry.profiles, rows.collect::<Vec<_>>(), "{id}");
        assert_eq!(geometry.units(), number::<u8>(&model["placement_units"]), "{id}");
        assert_eq!(geometry.slices(), number::<u8>(&model["compute_slices"]), "{id}");
        if let Some(total) = model["total_memory_mib"].as_u64() {
            assert_eq!(driver.discover().unwrap().cards[0].spec.total_memory, Mib(total), "{id}");
        }
    }
    assert_eq!(unchecked, ["t4", "v100-32gb", "rtx4090"]);
}

#[test]
#[ignore = "needs BERTH_TEST_DATA"]
fn the_driver_allows_exactly_the_published_layouts() {
    let tables = tables();
    for model in list(&tables["models"]) {
        let id = model["id"].as_str().unwrap();
        let families: &[&str] = match id {
            "a30" => &["a30_plain"],
            "rtx-pro-6000" => &["rtx_pro_6000_plain"],
            _ => &[
                "seven_slice_classic",
                "seven_slice_with_double_memory_1g",
                "seven_slice_all_profiles",
            ],
        };
        for family in families {
            let row = &tables["layout_counts"][family];
            let profile_ids: Vec<u32> = list(&row["profile_ids"]).map(number).collect();
            let expected =
                (number(&row["legal_layouts_including_empty"]), number(&row["maximal_layouts"]));
            assert_eq!(count_layouts(id, &profile_ids), expected, "{id}, {family}");
        }
    }
}

#[test]
#[ignore = "needs BERTH_TEST_DATA"]
fn every_captured_report_loads_or_is_explained() {
    let files = std::fs::read_dir(data("")).unwrap().map(|entry| entry.unwrap().file_name());
    let names: Vec<_> = files.map(|name| name.into_string().unwrap()).collect();
    let (reports, others): (Vec<_>, Vec<_>) = names.iter().partition(|n| n.starts_with("qx-"));
    assert_eq!(reports.len(), 7, "each report needs its expected values below");
    for name in others {
        assert_refused(&data(name), "save one with `nvidia-smi -q -x");
    }

    for (name, count, product, total, reserved, mode) in [
        ("qx-a100-40gb-x1.xml", 1, "NVIDIA A100-SXM4-40GB", 40_960, 518, Off),
        ("qx-h100-x8.xml", 8, "NVIDIA H100 80GB HBM3", 81_559, 480, Off),
        ("qx-gb200-x4-fabric.xml", 4, "NVIDIA GB200", 189_471, 742, Off),
        ("qx-t4-x1.xml", 1, "Tesla T4", 15_360, 448, Unsupported),
        ("qx-rtx3080.xml", 1, "NVIDIA GeForce RTX 3080", 10_240, 397, Unsupported),
    ] {
        let expected = vec![(product.to_owned(), total, reserved, Ok(mode)); count];
        assert_eq!(summary(&mut driver_of(&data(name))), expected, "{name}");
    }

    assert_eq!(
        summary(&mut driver_of(&data("qx-MOCK-gb200-one-lost.xml"))),
        [
            ("NVIDIA GB200".to_owned(), 196_608, 1024, Ok(Off)),
            ("NVIDIA GB200".to_owned(), 0, 0, Err(DriverError::GpuLost)),
        ]
    );

    // This one holds a single GPU of four, and loads once corrected as the message says.
    let partial = data("qx-a100-80gb-mig-on.xml");
    assert_refused(&partial, "declares 4 GPUs but holds 1");
    let xml = std::fs::read_to_string(partial).unwrap().replace(">4</attached", ">1</attached");
    assert_eq!(
        summary(&mut with_file(xml, driver_of)),
        [("NVIDIA A100-SXM4-80GB".to_owned(), 81_920, 869, Ok(On))]
    );
}
