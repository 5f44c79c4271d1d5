//! What a waiting pod demands of any node, even one that does not exist yet.

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

/// Those fields of its spec, as JSON text, which is small and can be compared.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Placement(Box<str>);

impl Placement {
    pub fn of(spec: &PodSpec) -> Self {
        let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        let fields = json!({
            "nodeSelector": spec.node_selector,
            "affinity": {"nodeAffinity": affinity},
            "tolerations": spec.tolerations,
        });
        Self(fields.to_string().into())
    }

    pub fn to_spec(&self) -> Value {
        serde_json::from_str(&self.0).expect("it was written as JSON")
    }
}
