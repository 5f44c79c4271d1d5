//! Phrases for jobs and GPUs, so that tables and pages say the same.

use berth_core::units::{Mib, Span};
use berth_core::words::{all_of, count, number_ranges};
use jiff::Timestamp;

use crate::{
    Array, ComputeInstance, Device, DeviceKind, Gpu, GpuState, Holder, Job, MigMode, Request,
};

pub fn asked(request: &Request) -> String {
    let model = request.gpu_model.as_ref().map(|model| format!("{model} ")).unwrap_or_default();
    let times = if request.gpus > 1 { format!("{} x ", request.gpus) } else { String::new() };
    let devices = match (&request.mig, request.gpu_memory_mib) {
        (Some(mig), _) => Some(format!("{times}{model}MIG {mig}")),
        (_, Some(share)) => Some(format!("{times}{model}{} share", Mib(share))),
        _ => (request.gpus > 0).then(|| count(request.gpus, &format!("{model}GPU"))),
    };
    let cpus = request.cpus.or(devices.is_none().then_some(1.0)).map(|cpus| count(cpus, "CPU"));
    let alone = request.all_cpus.then(|| "exclusive".to_owned());
    let each = [devices, cpus, alone].into_iter().flatten().collect::<Vec<_>>().join(", ");
    if request.nodes > 1 { format!("{} nodes of {each}", request.nodes) } else { each }
}

/// Why a job waits or has failed. A list shows where the others are instead.
pub fn why(job: &Job) -> Option<String> {
    let status = || job.exit_code.filter(|&code| code != 0).map(|it| format!("exit status {it}"));
    job.reason.as_ref().map(|reason| reason.message.clone()).or_else(status)
}

/// What a job got, in a few words.
pub fn placement(job: &Job) -> String {
    let nodes = all_of(job.hosts.iter().map(|host| &host.node));
    let Some(first) = job.devices.first().filter(|_| job.hosts.len() == 1) else { return nodes };
    let mut gpus: Vec<u32> = job.devices.iter().map(|device| device.gpu as u32).collect();
    gpus.dedup();
    let cards = card(first, number_ranges(gpus));
    match (first.kind, job.devices.len()) {
        (DeviceKind::Mig, many @ 2..) => format!("{cards}, {}", count(many, "MIG device")),
        _ if job.devices.iter().any(|device| device.model != first.model) => {
            all_of(job.devices.iter().map(|device| card(device, device.gpu) + &part(device)))
        }
        _ => cards + &part(first),
    }
}

pub fn card(device: &Device, index: impl std::fmt::Display) -> String {
    let card = format!("{}GPU {index}", if device.is_virtual { "virtual " } else { "" });
    if device.model == Device::UNKNOWN_MODEL { card } else { format!("{card} ({})", device.model) }
}

pub fn part(device: &Device) -> String {
    let memory = Mib(device.memory_mib);
    match (&device.gi, &device.ci) {
        (Some(gi), Some(ci)) => {
            format!(", MIG {}, {memory}", mig_place(&gi.profile, gi.start, gi.slices, *ci))
        }
        _ if device.kind == DeviceKind::Share => format!(", share of {memory}"),
        _ => String::new(),
    }
}

/// `3g.20gb at 4`, or for a part of that GI, `2c.3g.20gb at 4+0`.
pub fn mig_place(profile: &str, start: u8, slices: u8, ci: ComputeInstance) -> String {
    if ci.slices < slices {
        format!("{}c.{profile} at {start}+{}", ci.slices, ci.start)
    } else {
        format!("{profile} at {start}")
    }
}

/// `2 running and 8 pending`.
pub fn tally(array: &Array) -> String {
    let counts = [
        (array.succeeded, "succeeded"),
        (array.failed, "failed"),
        (array.cancelled, "cancelled"),
        (array.running, "running"),
        (array.pending, "pending"),
        (array.held, "held"),
    ];
    let present = counts.into_iter().filter(|&(number, _)| number > 0);
    all_of(present.map(|(number, state)| format!("{number} {state}")))
}

pub fn elapsed(job: &Job) -> Option<Span> {
    let span = job.ended_at.unwrap_or_else(Timestamp::now).duration_since(job.started_at?);
    Some(Span(span.try_into().unwrap_or_default()))
}

/// What a job has of a card.
pub fn holding(gpu: &Gpu, holder: &Holder) -> String {
    let instance = gpu.instances.iter().find(|instance| Some(instance.start) == holder.gi_start);
    match instance.zip(holder.ci) {
        Some((gi, ci)) => mig_place(&gi.profile, gi.start, gi.slices, ci),
        None => Mib(holder.memory_mib).to_string(),
    }
}

pub fn is_partitioned(gpu: &Gpu) -> bool {
    gpu.state == GpuState::Partitioned || (gpu.state == GpuState::Free && !gpu.instances.is_empty())
}

pub fn occupancy(gpu: &Gpu) -> String {
    let unbooked = Mib(gpu.capacity_mib.saturating_sub(gpu.booked_mib + gpu.foreign_mib));
    match gpu.state {
        _ if gpu.outage.is_some() => "out of service".to_owned(),
        GpuState::Whole => "whole".to_owned(),
        GpuState::Partitioned => "MIG".to_owned(),
        GpuState::Free if matches!(gpu.mig_mode, MigMode::On | MigMode::PendingOff) => {
            "free, MIG on".to_owned()
        }
        GpuState::Free if gpu.foreign_mib == 0 => "free".to_owned(),
        GpuState::Shared if gpu.capacity_mib == 0 => "shared".to_owned(),
        GpuState::Free | GpuState::Shared => format!("{unbooked} free"),
    }
}

/// As `--volume` takes them.
pub fn volumes(job: &Job) -> Option<String> {
    let each = Vec::from_iter(job.volumes.iter().map(ToString::to_string));
    (!each.is_empty()).then(|| each.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_is_named_with_its_model_if_that_is_known() {
        let of = |model| {
            let device = serde_json::json!({"node": "n1", "gpu": 0, "uuid": "", "kind": "whole",
                "memory_mib": 0, "model": model, "virtual": false});
            card(&serde_json::from_value(device).unwrap(), 0)
        };
        assert_eq!(["t4", Device::UNKNOWN_MODEL].map(of), ["GPU 0 (t4)", "GPU 0"]);
    }
}
