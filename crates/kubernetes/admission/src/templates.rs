//! The templates from which Kubernetes makes each pod's claim: one for each size in a namespace.

use berth_kube_objects::watch::Key;
use k8s_openapi::api::resource::v1::{
    ResourceClaimSpec, ResourceClaimTemplate, ResourceClaimTemplateSpec,
};
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use uuid::Uuid;

use crate::mirror::Mirror;

const LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "berth");
/// Enough to replace a template while another replica does the same.
const ATTEMPTS: usize = 4;

pub struct Templates {
    client: Client,
    known: Mirror<ResourceClaimTemplate>,
}

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("cannot make the pod's ResourceClaimTemplate: {0}")]
    Api(#[from] kube::Error),
    #[error("the ResourceClaimTemplate {0} is not Berth's and will not go; remove its finalizers")]
    Stuck(String),
}

pub fn name(spec: &ResourceClaimSpec) -> String {
    let hash = Uuid::new_v5(&Uuid::nil(), &serde_json::to_vec(spec).unwrap_or_default());
    format!("berth-{:016x}", hash.as_u64_pair().1)
}

impl Templates {
    pub fn follow(client: Client) -> Self {
        Self { known: Mirror::follow(Api::all(client.clone()), LABEL), client }
    }

    /// Sees to it that the template with the [`name`] of `spec` exists, and says just that.
    pub async fn ensure(
        &self,
        namespace: &str,
        spec: &ResourceClaimSpec,
    ) -> Result<(), TemplateError> {
        let name = name(spec);
        if self.known.get(&Key::new(namespace, &name)).is_some_and(|it| it.spec.spec == *spec) {
            return Ok(());
        }
        let wanted = ResourceClaimTemplate {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some([(LABEL.0.to_owned(), LABEL.1.to_owned())].into()),
                ..ObjectMeta::default()
            },
            spec: ResourceClaimTemplateSpec { metadata: None, spec: spec.clone() },
        };
        let api = Api::<ResourceClaimTemplate>::namespaced(self.client.clone(), namespace);
        for _ in 0..ATTEMPTS {
            let outcome = match api.get_opt(&name).await? {
                Some(found) if found.spec.spec == *spec => return Ok(()),
                // A template cannot be edited, only replaced.
                Some(found) => {
                    let only_it = Preconditions { uid: found.uid(), resource_version: None };
                    let params = DeleteParams::default().preconditions(only_it);
                    api.delete(&name, &params).await.map(|_| false)
                }
                None => api.create(&PostParams::default(), &wanted).await.map(|_| true),
            };
            match outcome {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(TemplateError::Stuck(name))
    }
}
