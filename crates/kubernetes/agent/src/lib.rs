//! The node agent: a DRA driver around the node crate.
