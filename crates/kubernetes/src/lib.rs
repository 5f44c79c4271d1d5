//! The Kubernetes engine, put together.
