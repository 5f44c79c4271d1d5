//! Virtual GPUs.
