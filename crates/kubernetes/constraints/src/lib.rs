//! On which nodes Kubernetes' own rules let a pod run.
