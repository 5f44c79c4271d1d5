//! A ResourceClaim.

use berth_kube_objects::grant::Grant;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimSpec};

use crate::order::Reference;

#[derive(Debug)]
pub(crate) struct ClaimRecord {
    pub reference: Reference,
    /// The UID of the pod for which it was made.
    pub owner: Option<String>,
    pub finalizers: Vec<String>,
    pub grant: Option<Grant>,
    /// What it asks for, while nobody has answered it and it is not being deleted.
    pub question: Option<ResourceClaimSpec>,
}

impl ClaimRecord {
    pub fn new(claim: ResourceClaim) -> Self {
        let (reference, grant) = (super::reference(&claim), Grant::of(&claim));
        let ResourceClaim { metadata, spec, status } = claim;

        let is_open = metadata.deletion_timestamp.is_none()
            && status.is_none_or(|status| status.allocation.is_none());
        Self {
            reference,
            owner: super::controller(&metadata),
            finalizers: metadata.finalizers.unwrap_or_default(),
            grant,
            question: is_open.then_some(spec),
        }
    }
}
