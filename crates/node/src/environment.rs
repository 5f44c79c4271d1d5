//! The variables that tell a job what it was given.

use berth_core::allocation::Part;
use berth_core::inventory::NodeSpec;
use berth_core::units::MilliCpus;

/// Every variable that a node may set. A job must not inherit any of them from its submitter.
pub const JOB_VARIABLES: [&str; 8] = [
    "BERTH_GPU_UUIDS",
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "BERTH_NODE",
    "BERTH_CPUS",
    "BERTH_CORES",
    "BERTH_GPU_MEMORY_MIB",
    "BERTH_VIRTUAL",
];

/// CUDA numbers the first `numbered` cards as Berth does.
pub(crate) fn for_job(
    node: &NodeSpec,
    part: &Part,
    uuids: &[String],
    numbered: usize,
) -> Vec<(String, String)> {
    // CUDA does not take a list that mixes integers and UUIDs.
    let by_number =
        part.devices.iter().all(|device| device.mig_place().is_none() && device.gpu < numbered);
    let visible =
        if by_number { list(part.devices.iter().map(|device| device.gpu)) } else { list(uuids) };
    let values: [Option<String>; JOB_VARIABLES.len()] = [
        Some(list(uuids)),
        Some("PCI_BUS_ID".to_owned()),
        Some(visible),
        Some(node.name.clone()),
        (part.cpus > MilliCpus::ZERO).then(|| part.cpus.to_string()),
        (!part.cores.is_empty()).then(|| list(part.cores.iter().map(|(core, _)| core))),
        (!part.devices.is_empty()).then(|| list(part.devices.iter().map(|device| device.memory.0))),
        node.is_virtual.then(|| "1".to_owned()),
    ];
    let named = JOB_VARIABLES.into_iter().zip(values);
    named.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
