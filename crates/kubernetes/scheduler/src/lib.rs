//! The scheduler: the planner, fed from the Kubernetes API.
