//! The webhook that routes pods with GPUs to Berth.
