//! Requests written as annotations. They become resources, which a quota counts and nobody can edit.

use std::collections::BTreeMap;

use berth_core::mig::MigSyntaxError;
use berth_core::units::Mib;
use berth_kube_objects::demand::{MOST_DEVICES, is_gpu_resource, mig_resource};
use berth_kube_objects::{names, quantity};
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// KAI's names.
const MEMORY: &str = "gpu-memory";
const FRACTION: &str = "gpu-fraction";
const DEVICES: &str = "gpu-fraction-num-devices";
const CONTAINER: &str = "gpu-fraction-container-name";

const SIZES: [&str; 3] = [MEMORY, FRACTION, names::MIG_SIZE];

type Annotations = BTreeMap<String, String>;
type Amounts = BTreeMap<String, u64>;

#[derive(Debug, thiserror::Error)]
pub enum AnnotationError {
    #[error("the annotations {0} and {1} are different ways to ask for a GPU; keep one")]
    TwoWays(&'static str, &'static str),
    #[error("the annotation {0} and the resource {1} ask for different things; keep one")]
    Conflict(&'static str, String),
    #[error("the annotation {0} must be a whole number from 1 to {1}")]
    Number(&'static str, u64),
    #[error("the annotation {FRACTION} must be a number from 0.01 to 1")]
    Fraction,
    #[error("the annotation {name}: {0}", name = names::MIG_SIZE)]
    Mig(#[from] MigSyntaxError),
    #[error("the annotation {DEVICES} needs {MEMORY} or {FRACTION} beside it")]
    NoSize,
    #[error("the annotation {CONTAINER} names {0:?}, but the pod has no such container")]
    NoContainer(String),
}

/// Gives a warning if the request had to be rounded.
pub fn move_into_resources(
    annotations: &Annotations,
    pod: &mut PodSpec,
) -> Result<Option<String>, AnnotationError> {
    let mut sizes =
        SIZES.into_iter().filter_map(|name| Some((name, annotations.get(name)?.trim())));
    let (source, size) = match (sizes.next(), sizes.next()) {
        (Some((one, _)), Some((other, _))) => return Err(AnnotationError::TwoWays(one, other)),
        (Some(only), None) => only,
        (None, _) if annotations.contains_key(DEVICES) => return Err(AnnotationError::NoSize),
        (None, _) => return Ok(None),
    };
    let devices = annotations.get(DEVICES).map(|text| number(DEVICES, text, MOST_DEVICES as u64));
    let (devices, mut warning) = (devices.transpose()?.unwrap_or(1), None);
    let share = |resource: &str, amount| {
        let cards = (devices > 1).then(|| (names::GPU.to_owned(), devices));
        cards.into_iter().chain([(resource.to_owned(), amount)]).collect()
    };
    let wanted: Amounts = match source {
        MEMORY => share(names::GPU_MEMORY_MIB, number(MEMORY, size, Mib::MAX.0)?),
        FRACTION => {
            let thousandths = quantity::millis(&Quantity(size.to_owned()));
            let thousandths = thousandths.filter(|it| (10..=1000).contains(it));
            let thousandths = thousandths.ok_or(AnnotationError::Fraction)? as u64;
            // Rounded down, so that fractions which add up to one still fit a card.
            let percent = thousandths / 10;
            warning = (!thousandths.is_multiple_of(10))
                .then(|| format!("{FRACTION} {size} is rounded down to {percent}% of a GPU"));
            share(names::GPU_PERCENT, percent)
        }
        _ => [(mig_resource(&size.parse()?), devices)].into(),
    };

    let Some(container) = recipient(pod, annotations.get(CONTAINER), &wanted)? else {
        return Ok(None);
    };
    let present = gpu_amounts(container);
    if let Some((other, _)) = present.into_iter().find(|(name, it)| wanted.get(name) != Some(it)) {
        return Err(AnnotationError::Conflict(source, other));
    }
    let resources = container.resources.get_or_insert_default();
    for list in [&mut resources.limits, &mut resources.requests] {
        let quantities = wanted.iter().map(|(name, it)| (name.clone(), Quantity(it.to_string())));
        list.get_or_insert_default().extend(quantities);
    }
    Ok(warning)
}

fn number(annotation: &'static str, text: &str, most: u64) -> Result<u64, AnnotationError> {
    let number = text.trim().parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or(AnnotationError::Number(annotation, most))
}

/// The container named, or else the first. Another webhook may have put a sidecar in front since
/// this one last saw the pod, so one that has the resources already goes before the first.
fn recipient<'a>(
    pod: &'a mut PodSpec,
    name: Option<&String>,
    wanted: &Amounts,
) -> Result<Option<&'a mut Container>, AnnotationError> {
    let Some(name) = name else {
        let served = pod.containers.iter().position(|it| gpu_amounts(it) == *wanted);
        return Ok(pod.containers.get_mut(served.unwrap_or(0)));
    };
    let named = crate::pod::containers(pod).find(|container| container.name == *name);
    named.map(Some).ok_or_else(|| AnnotationError::NoContainer(name.clone()))
}

fn gpu_amounts(container: &Container) -> Amounts {
    let limits = container.resources.iter().flat_map(|it| it.limits.iter().flatten());
    let amounts = limits.filter_map(|(name, it)| Some((name.clone(), quantity::units(it)?)));
    amounts.filter(|(name, amount)| *amount > 0 && is_gpu_resource(name)).collect()
}
