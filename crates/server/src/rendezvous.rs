//! The variables by which the ranks of a multi-node job find each other, the same on every engine.
//!
//! torchrun reads each of its flags from a `PET_` variable. Other launchers read the plain names.

use berth_api::Request;

pub type Variable = (&'static str, String);

/// Where rank 0 may listen.
pub fn master(address: &str, port: u16) -> impl Iterator<Item = Variable> + use<> {
    let address = ["MASTER_ADDR", "PET_MASTER_ADDR"].map(|name| (name, address.to_owned()));
    address
        .into_iter()
        .chain(["MASTER_PORT", "PET_MASTER_PORT"].map(|name| (name, port.to_string())))
}

/// Nothing, for a job on one node.
pub fn place(request: &Request, rank: usize) -> impl Iterator<Item = Variable> + use<> {
    let all = [
        ("NNODES", request.nodes),
        ("PET_NNODES", request.nodes),
        ("NODE_RANK", rank),
        ("PET_NODE_RANK", rank),
        ("PET_NPROC_PER_NODE", request.gpus.max(1)),
    ];
    let is_wanted = request.nodes > 1;
    all.into_iter().filter(move |_| is_wanted).map(|(name, number)| (name, number.to_string()))
}
