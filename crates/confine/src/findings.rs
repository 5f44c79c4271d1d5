//! What confinement is possible here, and how to get the rest.

use crate::Confiner;
use crate::confiner::Tree;

const AS_ROOT: &str = "run the server as root, with /sys/fs/cgroup writable";
const DELEGATED: &str = "run the server in a systemd unit with Delegate=yes";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub name: &'static str,
    pub works: bool,
    pub message: String,
}

impl Confiner {
    /// About devices, memory, CPUs and clean-up.
    pub fn findings(&self) -> Vec<Finding> {
        let with = |controller| self.trees.iter().find(|tree| tree.hierarchy.has(controller));
        let devices = match self.driver {
            Some(_) => finding(
                "devices",
                self.trees.iter().find(|tree| tree.filter.is_some()),
                "a job can open only its own GPUs",
                ("a job that ignores CUDA_VISIBLE_DEVICES can use any GPU", AS_ROOT),
            ),
            None => Finding {
                name: "devices",
                works: true,
                message: "there are no NVIDIA device nodes to guard".into(),
            },
        };
        vec![
            devices,
            finding(
                "memory",
                with("memory"),
                "a job is held to the host memory it asked for",
                ("a job can take more host memory than it asked for", DELEGATED),
            ),
            finding(
                "cpus",
                with("cpu").and(with("cpuset")),
                "a job is held to its CPUs",
                ("a job can use more CPU than it asked for", DELEGATED),
            ),
            finding(
                "clean-up",
                self.trees.iter().find(|tree| tree.tracks),
                "no process outlives its job",
                ("a process that hides can outlive a job whose supervisor was killed", DELEGATED),
            ),
        ]
    }
}

fn finding(
    name: &'static str,
    tree: Option<&Tree>,
    promise: &str,
    (risk, fix): (&str, &str),
) -> Finding {
    let message = match tree {
        Some(tree) if tree.hierarchy.is_unified => format!("{promise} (cgroup v2)"),
        Some(_) => format!("{promise} (cgroup v1)"),
        None => format!("{risk}; {fix}"),
    };
    Finding { name, works: tree.is_some(), message }
}
