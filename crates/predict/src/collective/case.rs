//! A row of `--batch`.

use berth_core::words::squeezed;

use super::{Algorithm, Group, Operation, Size, Unbacked, seconds, seconds_with};
use crate::InputError;
use crate::batch::Row;
use crate::calibration::Calibration;
use crate::hardware::{Gpu, Network, System, Transport};

/// The columns that a batch must have. Where others are silent, the GPU's reference design speaks.
pub const COLUMNS: [&str; 4] = ["collective", "gpu", "gpus", "bytes"];

#[derive(Debug, Clone, PartialEq)]
pub struct Case {
    pub system: System,
    pub operation: Operation,
    pub bytes: f64,
    pub group: Group,
    /// The one that NCCL was told to use.
    pub algorithm: Option<Algorithm>,
    pub unbacked: Vec<Unbacked>,
}

impl Case {
    pub fn read(row: &Row<'_>) -> Result<Self, InputError> {
        Self::at_site(row, None)
    }

    /// With a site's factors, and its adapters as far as the row is silent.
    pub fn at_site(row: &Row<'_>, site: Option<&Calibration>) -> Result<Self, InputError> {
        let operation = row.require("collective", Row::parsed)?;
        let bytes = match row.text("bytes").and_then(|text| text.parse().ok()) {
            Some(Size(bytes)) => bytes as f64,
            None => row.require("bytes", Row::number)?,
        };
        if bytes > Size::MOST.0 as f64 {
            return Err(row.error("bytes", "no GPU holds so many"));
        }
        let gpus = row.require("gpus", Row::count)?;
        if gpus == 0 {
            return Err(row.error("gpus", "it must be 1 or more"));
        }
        let name = row.text("gpu").ok_or_else(|| row.error("gpu", "it needs a value"))?;
        let (mut system, unbacked) = Unbacked::system(name).map_err(|why| row.error("gpu", why))?;
        let mut unbacked = Vec::from_iter(unbacked);
        match row.count("nvlink_domain_gpus")? {
            Some(0 | 1) if gpus > 1 => {
                system = system.without_nvlink();
                unbacked = vec![Unbacked::Gpu(format!("{name} without NVLink"))];
            }
            Some(0 | 1) | None => {}
            Some(domain_gpus) => {
                let gpus_per_node = system.gpus_per_node.min(domain_gpus);
                system = System { domain_gpus, gpus_per_node, ..system };
            }
        }
        let nodes = row.count("nodes")?.unwrap_or(gpus.div_ceil(system.gpus_per_node));
        if !(1..=gpus).contains(&nodes) {
            return Err(row.error("nodes", format!("{gpus} GPUs cannot be in {nodes} nodes")));
        }
        let per_node = gpus.div_ceil(nodes);
        // The row's nodes need not be the reference design's.
        let is_new_rack = system.gpu != Gpu::Gb200 && system.domain_gpus > system.gpus_per_node;
        if is_new_rack || per_node > system.gpus_per_node {
            system.gpus_per_node = per_node;
        }
        if Group::packed(&system.using(per_node), gpus).domains > 1 {
            system.nics_per_node = system.gpus_per_node;
            site.inspect(|site| site.equip(&mut system));
            unbacked.extend(read_network(row, &mut system)?);
        }
        if let Some(site) = site {
            system = site.scale(system).map_err(|why| row.error("gpu", why))?;
        }
        let algorithm = read_algorithm(row)?;
        system.nvls =
            algorithm == Some(Algorithm::Nvls) || read_switch(row, "nvls")? != Some(false);
        system.sharp =
            algorithm == Some(Algorithm::Sharp) || read_switch(row, "ib_sharp")? == Some(true);
        let system = system.using(per_node);
        let group = Group::packed(&system, gpus);
        if seconds_with(Algorithm::Sharp, &system, operation, bytes, group).is_some() {
            unbacked.push(Unbacked::Sharp);
        }
        Ok(Self { system, operation, bytes, group, algorithm, unbacked })
    }

    /// As in NCCL, an algorithm that cannot do the operation gives way to one that can.
    pub fn seconds(&self) -> f64 {
        let Self { ref system, operation, bytes, group, algorithm, .. } = *self;
        let forced = algorithm.and_then(|it| seconds_with(it, system, operation, bytes, group));
        forced.unwrap_or_else(|| seconds(system, operation, bytes, group))
    }
}

impl Unbacked {
    /// The system that a system's or a GPU's name stands for, and whether it borrows its constants.
    pub fn system(name: &str) -> Result<(System, Option<Self>), InputError> {
        match name.parse() {
            Ok(system) => Ok((system, None)),
            Err(_) => Ok((System::of_kin(name)?, Some(Self::Gpu(name.to_owned())))),
        }
    }
}

fn read_network(row: &Row<'_>, system: &mut System) -> Result<Option<Unbacked>, InputError> {
    let name = row.text("network").filter(|name| squeezed(name) != "none");
    // Beside a network's name, 0 can only mean that the figure is not known.
    let is_given = |figure: f64| figure > 0.0 || name.is_none();
    let nics = row.count("nics_per_node")?.filter(|&nics| is_given(nics.into()));
    system.nics_per_node = nics.unwrap_or(system.nics_per_node);
    system.nic_gbps = row.number("nic_gbps")?.filter(|&it| is_given(it)).unwrap_or(system.nic_gbps);
    let lacking =
        |column| Err(row.error(column, "NVLink does not join these GPUs, so they need a network"));
    if system.nics_per_node == 0 {
        return lacking("nics_per_node");
    }
    if system.nic_gbps < 0.001 {
        return lacking("nic_gbps");
    }
    let Some(name) = name else { return Ok(None) };
    let transport = name.parse().ok();
    system.network = Network::of(transport.unwrap_or(Transport::Roce));
    Ok(transport.is_none().then(|| Unbacked::Network(name.to_owned())))
}

/// As `NCCL_ALGO` has it. A protocol after it, as in `Ring/LL128`, is taken for the quickest.
fn read_algorithm(row: &Row<'_>) -> Result<Option<Algorithm>, InputError> {
    const NAMES: [(&str, Option<Algorithm>); 9] = [
        ("collnet", Some(Algorithm::Sharp)),
        ("sharp", Some(Algorithm::Sharp)),
        ("nvls", Some(Algorithm::Nvls)),
        ("tree", Some(Algorithm::Tree)),
        ("ring", Some(Algorithm::Ring)),
        ("auto", None),
        ("default", None),
        ("direct", None),
        ("pat", None),
    ];
    // A list leaves the choice to NCCL.
    let Some(text) = row.text("algo").filter(|text| !text.contains([',', '^'])) else {
        return Ok(None);
    };
    let name = squeezed(text);
    let found = NAMES.iter().find(|known| name.contains(known.0)).map(|known| known.1);
    found.ok_or_else(|| row.error("algo", "choose auto, ring, tree, nvls or collnet"))
}

/// 2 is `NCCL_NVLS_ENABLE`'s default.
fn read_switch(row: &Row<'_>, column: &str) -> Result<Option<bool>, InputError> {
    match row.text(column).map(squeezed).as_deref() {
        Some("yes" | "y" | "true" | "on" | "1" | "enabled") => Ok(Some(true)),
        Some("no" | "n" | "false" | "off" | "0" | "disabled" | "none") => Ok(Some(false)),
        Some("default" | "2") | None => Ok(None),
        Some(_) => Err(row.error(column, "choose yes, no or default")),
    }
}
