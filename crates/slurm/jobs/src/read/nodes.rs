//! The nodes and who holds their GPUs: from Berth's server, or else as far as Slurm tells.

use std::iter::repeat_n;

use berth_api::{
    Device, DeviceKind, ForeignProcess, Gpu, GpuState, Holder, Job, JobState, MigMode, Node,
};
use berth_core::model::named_size;
use berth_core::words::one_of;
use berth_slurm_commands::{self as slurm, Job as Row};
use berth_slurm_link::names::GPU;

use super::{ask, ask_server};
use crate::files::Name;
use crate::{Cluster, Result};

/// More than any node has, even as MIG devices.
const MOST_GPUS: u64 = 1024;

impl Cluster {
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        match ask_server(|server| server.nodes()).await {
            Some(Ok(nodes)) => return Ok(nodes),
            Some(Err(error)) => (self.note)(&format!("{error}; this is only what Slurm knows")),
            None => {}
        }
        let nodes = ask(|slurm| slurm.nodes()).await?;
        let survey = self.survey_of(None, &Default::default()).await?;
        let mut berths: Vec<Job> = survey.berths_jobs().flat_map(|id| survey.members(id)).collect();
        berths.retain(|job| job.state == JobState::Running && !job.devices.is_empty());
        let is_known = |row: &Row| {
            let index = row.array.as_ref().and_then(|array| array.indices.first().copied());
            berths.iter().any(|job| Name::of(job) == Name { id: row.submitted_id(), index })
        };
        let has_gres = |row: &Row| !row.gres_per_node.is_empty() || !row.gres_per_job.is_empty();
        let others: Vec<&Row> = survey
            .rows()
            .filter(|row| row.state.holds_nodes() && has_gres(row) && !is_known(row))
            .collect();
        Ok(nodes.iter().map(|node| view(node, &berths, &others)).collect())
    }
}

fn view(node: &slurm::Node, berths: &[Job], others: &[&Row]) -> Node {
    let mut gpus = cards(node);
    for job in berths {
        for device in job.devices.iter().filter(|device| device.node == node.name) {
            if let Some(gpu) = card_of(&mut gpus, device) {
                gpu.booked_mib += device.memory_mib;
                gpu.holders.push(Holder {
                    job: job.id,
                    name: job.name.clone(),
                    user: job.user.clone(),
                    memory_mib: device.memory_mib,
                    gi_start: None,
                    ci: None,
                });
            }
        }
    }
    for gpu in gpus.iter_mut().filter(|gpu| gpu.state != GpuState::Free && gpu.holders.is_empty()) {
        let may_hold = |row: &&Row| {
            let has_whole =
                row.gres_per_node.iter().chain(&row.gres_per_job).any(|it| it.name == GPU);
            row.nodes.contains(&node.name) && has_whole == (gpu.state == GpuState::Whole)
        };
        let suspects: Vec<&Row> = others.iter().copied().filter(may_hold).collect();
        gpu.foreign_mib = gpu.capacity_mib;
        gpu.foreign_processes.push(foreign(&suspects));
    }
    let outage = || {
        let reason = node.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("Slurm has it {}{reason}", if node.is_down() { "down" } else { "drained" })
    };
    Node {
        name: node.name.clone(),
        is_virtual: false,
        outage: (!node.takes_jobs()).then(outage),
        degraded: None,
        location: Vec::new(),
        cpus: node.cpus.into(),
        free_cpus: node.cpus.saturating_sub(node.cpus_used).into(),
        memory_mib: node.memory_mib,
        free_memory_mib: node.memory_mib.saturating_sub(node.memory_used_mib),
        gpus,
    }
}

/// Slurm counts a static MIG device as a GPU, and knows a size only if the type's name has one.
fn cards(node: &slurm::Node) -> Vec<Gpu> {
    let of_gpus = node.gres.iter().filter(|gres| gres.name == GPU);
    let kinds = of_gpus.flat_map(|gres| repeat_n(&gres.kind, gres.count.min(MOST_GPUS) as usize));
    let card = |(index, kind): (usize, &Option<String>)| {
        let used = node.gres_used.iter().find(|gres| gres.cards.contains(&(index as u32)));
        let model = kind.clone().unwrap_or(GPU.into());
        let memory_mib = named_size(&model).unwrap_or(0) * 1024;
        Gpu {
            index,
            uuid: String::new(),
            product: model.clone(),
            model,
            state: match used {
                None => GpuState::Free,
                Some(gres) if gres.name == GPU => GpuState::Whole,
                Some(_) => GpuState::Shared,
            },
            outage: None,
            reservation: None,
            memory_mib,
            capacity_mib: memory_mib,
            booked_mib: 0,
            foreign_mib: 0,
            numa_node: None,
            mig_mode: MigMode::Unsupported,
            mig_units: None,
            instances: Vec::new(),
            holders: Vec::new(),
            foreign_processes: Vec::new(),
            reading: None,
        }
    };
    kinds.enumerate().map(card).collect()
}

/// Slurm's positions are the cards' indices, except on a node with static MIG devices.
fn card_of<'a>(gpus: &'a mut [Gpu], device: &Device) -> Option<&'a mut Gpu> {
    let could_be = |gpu: &&mut Gpu| match device.kind {
        DeviceKind::Share if gpu.state == GpuState::Shared => true,
        _ => {
            gpu.state == GpuState::Whole
                && gpu.holders.is_empty()
                && device.gi.as_ref().is_none_or(|gi| gpu.model.contains(&gi.profile))
        }
    };
    gpus.iter_mut().filter(could_be).min_by_key(|gpu| gpu.index != device.gpu)
}

/// Slurm's stable output says which cards are taken, but not which job has which.
fn foreign(suspects: &[&Row]) -> ForeignProcess {
    let (command, user) = match suspects {
        [] => ("a Slurm job".to_owned(), None),
        [only] => (format!("Slurm job {}", only.id), Some(only.user.clone())),
        several => (format!("Slurm job {}", one_of(several.iter().map(|row| row.id))), None),
    };
    ForeignProcess { pid: 0, command: Some(command), user, memory_mib: None }
}
