//! What a pod was admitted with, and the claim that records it.
//!
//! The webhook names the pod's entry for its claim after the unit in force. A pod's resources and
//! entries cannot change, so the size can always be worked out again, and the claim checked by it.

use berth_core::units::Mib;
use berth_server::config::GpuMemUnit;
use k8s_openapi::api::core::v1::{Container, PodResourceClaim, PodSpec};
use k8s_openapi::api::resource::v1::{
    DeviceClaim, DeviceClaimConfiguration, DeviceRequest, ExactDeviceRequest,
    OpaqueDeviceConfiguration, ResourceClaimSpec,
};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde_json::json;

use crate::demand::{Demand, DemandError, Kind, MOST_DEVICES};
use crate::names;

/// How the name of Berth's entry in `spec.resourceClaims` begins.
pub const ENTRY_PREFIX: &str = "berth-unit-";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Admitted {
    /// What the pod holds from its start to its end.
    pub total: Demand,
    pub containers: Vec<Portion>,
}

/// One container's part of the whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Portion {
    pub container: String,
    /// Its request's name in the claim.
    pub request: String,
    pub demand: Demand,
    /// Where its devices begin in the pod's list. Shares all lie on the same cards.
    pub first: usize,
}

pub fn entry_name(unit: Mib) -> String {
    format!("{ENTRY_PREFIX}{}mib", unit.0)
}

/// Berth's entry among the pod's claims, with the unit that the pod was admitted under.
pub fn entry(pod: &PodSpec) -> Option<(&PodResourceClaim, Mib)> {
    pod.resource_claims.iter().flatten().find_map(|entry| {
        let GpuMemUnit(unit) = entry.name.strip_prefix(ENTRY_PREFIX)?.to_owned().try_into().ok()?;
        Some((entry, unit))
    })
}

/// Whether an init container goes on running beside the others.
pub fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

impl Admitted {
    /// `None` if no container asks for a GPU. An init container uses what later ones will.
    pub fn of(pod: &PodSpec, unit: Mib) -> Result<Option<Self>, DemandError> {
        let init = pod.init_containers.iter().flatten().map(|it| (it, is_sidecar(it)));
        let all = init.chain(pod.containers.iter().map(|container| (container, true)));
        let mut containers: Vec<Portion> = Vec::new();
        let (mut staying, mut peak) = (0, 0);
        for (container, stays) in all {
            let Some(demand) = Demand::of(container, unit)? else { continue };
            if let Some(first) = containers.first().filter(|it| !it.demand.adds_to(&demand)) {
                return Err(DemandError::Mixed(first.demand.clone(), demand));
            }
            let first = if demand.is_share() { 0 } else { staying as usize };
            peak = peak.max(staying + demand.amount());
            staying += if stays { demand.amount() } else { 0 };
            let (container, request) = (container.name.clone(), format!("r{}", containers.len()));
            containers.push(Portion { container, request, demand, first });
        }
        if containers.iter().map(|portion| portion.demand.devices).sum::<usize>() > MOST_DEVICES {
            return Err(DemandError::TooMany);
        }
        let total = containers.first().map(|portion| portion.demand.with_amount(peak));
        Ok(total.map(|total| Self { total, containers }))
    }

    /// The same pod always gives the same spec, so a claim is honest if it equals this.
    pub fn claim_spec(&self) -> ResourceClaimSpec {
        let request = |portion: &Portion| DeviceRequest {
            name: portion.request.clone(),
            exactly: Some(ExactDeviceRequest {
                allocation_mode: Some("ExactCount".to_owned()),
                count: Some(portion.demand.devices as i64),
                device_class_name: names::DRIVER.to_owned(),
                ..ExactDeviceRequest::default()
            }),
            ..DeviceRequest::default()
        };
        let size = |portion: &Portion| {
            let parameters = match &portion.demand.kind {
                Kind::Whole => json!({"kind": "whole"}),
                Kind::Mig(mig) => json!({"kind": "mig", "mig": mig.to_string()}),
                Kind::Share(memory) => json!({"kind": "share", "memoryMiB": memory.0}),
                Kind::Percent(percent) => json!({"kind": "share", "percent": percent}),
            };
            DeviceClaimConfiguration {
                requests: Some(vec![portion.request.clone()]),
                opaque: Some(opaque(parameters)),
            }
        };
        let devices = DeviceClaim {
            requests: Some(self.containers.iter().map(request).collect()),
            config: Some(self.containers.iter().map(size).collect()),
            constraints: None,
        };
        ResourceClaimSpec { devices: Some(devices) }
    }
}

pub(crate) fn opaque(parameters: serde_json::Value) -> OpaqueDeviceConfiguration {
    OpaqueDeviceConfiguration {
        driver: names::DRIVER.to_owned(),
        parameters: RawExtension(parameters),
    }
}

impl Demand {
    fn is_share(&self) -> bool {
        matches!(self.kind, Kind::Share(_) | Kind::Percent(_))
    }

    /// What containers add up: the size of a share, or else devices.
    fn amount(&self) -> u64 {
        match self.kind {
            Kind::Share(Mib(amount)) | Kind::Percent(amount) => amount,
            Kind::Whole | Kind::Mig(_) => self.devices as u64,
        }
    }

    fn with_amount(&self, amount: u64) -> Self {
        match self.kind {
            Kind::Share(_) => Self { kind: Kind::Share(Mib(amount)), ..*self },
            Kind::Percent(_) => Self { kind: Kind::Percent(amount), ..*self },
            Kind::Whole | Kind::Mig(_) => Self { devices: amount as usize, ..self.clone() },
        }
    }

    fn adds_to(&self, other: &Self) -> bool {
        self.with_amount(0) == other.with_amount(0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn admit(pod: Value) -> Result<Option<Admitted>, DemandError> {
        Admitted::of(&serde_json::from_value(pod).unwrap(), Mib(128))
    }

    fn container(limits: Value) -> Value {
        json!({"name": "main", "resources": {"limits": limits}})
    }

    #[test]
    fn each_project_is_understood() {
        for (limits, meaning) in [
            (json!({"nvidia.com/gpu": "2"}), "2 x whole GPU"),
            (json!({"aliyun.com/gpu-mem": "16"}), "1 x share of 2048 MiB"),
            (json!({"nvidia.com/gpu": "2", "nvidia.com/gpumem": "3k"}), "2 x share of 3000 MiB"),
            (json!({"nvidia.com/gpumem-percentage": "50"}), "1 x share of 50%"),
            (json!({"nvidia.com/mig-1g.5gb.me": "1", "nvidia.com/gpu": "0"}), "1 x MIG 1g.5gb+me"),
            (json!({"nvidia.com/mig-1c.3g.20gb": "1"}), "1 x MIG 3g.20gb/1"),
            (json!({"berth.dev/mig-3-2": "2"}), "2 x MIG 3/2"),
        ] {
            let admitted = admit(json!({"containers": [container(limits)]})).unwrap().unwrap();
            assert_eq!(admitted.total.to_string(), meaning);
        }
        assert_eq!(admit(json!({"containers": [container(json!({"cpu": "1"}))]})), Ok(None));
    }

    #[test]
    fn init_containers_borrow_and_sidecars_add() {
        let gpus = |count: &str| container(json!({"nvidia.com/gpu": count}));
        let mut sidecar = gpus("1");
        sidecar["restartPolicy"] = "Always".into();
        let pod =
            json!({"initContainers": [sidecar, gpus("4")], "containers": [gpus("1"), gpus("2")]});
        let admitted = admit(pod).unwrap().unwrap();
        assert_eq!(admitted.total.devices, 5);
        assert!(admitted.containers.iter().map(|portion| portion.first).eq([0, 1, 1, 2]));

        let share = |units: &str| container(json!({"aliyun.com/gpu-mem": units}));
        let pod = json!({"initContainers": [share("2")], "containers": [share("1"), share("2")]});
        assert_eq!(admit(pod).unwrap().unwrap().total.to_string(), "1 x share of 384 MiB");
    }

    #[test]
    fn what_is_ambiguous_or_absurd_is_named() {
        let one = |limits| admit(json!({"containers": [container(limits)]})).unwrap_err();
        let both = one(json!({"nvidia.com/gpu": "1", "nvidia.com/mig-1g.5gb": "1"}));
        assert!(matches!(both, DemandError::TwoWays(..)));
        assert!(matches!(one(json!({"aliyun.com/gpu-mem": "1E"})), DemandError::Amount { .. }));
        assert!(matches!(one(json!({"berth.dev/mig-5": "1"})), DemandError::Mig { .. }));
        let mixed = [json!({"nvidia.com/gpu": "1"}), json!({"nvidia.com/gpumem": "1"})];
        assert!(matches!(
            admit(json!({"containers": mixed.map(container)})),
            Err(DemandError::Mixed(..))
        ));
    }
}
