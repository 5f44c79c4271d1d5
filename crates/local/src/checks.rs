//! What `berth doctor` says of this machine.

use std::collections::BTreeMap;

use berth_api::{Check, Verdict};
use berth_confine::Confiner;
use berth_core::inventory::MigMode;
use berth_core::words::{all_of, count};
use berth_node::Node;
use berth_server::config::{Config, GpuSelection};

use crate::mps;

pub(crate) fn of_machine(nodes: &[Node], confiner: &Confiner, config: &Config) -> Vec<Check> {
    let Some(node) = nodes.first() else { return Vec::new() };
    let mut checks = vec![gpus(nodes, node)];
    checks.extend(mig(node, config));
    for finding in confiner.findings() {
        checks.push(Check::new(
            finding.name,
            if finding.works { Verdict::Ok } else { Verdict::Warning },
            finding.message,
        ));
    }
    if node.needs_watching() {
        let message = match confiner.denies_logins() {
            true => "only jobs can open the GPUs",
            false => "anybody can use the GPUs outside Berth; see `berth deny-logins`",
        };
        checks.push(Check::new("logins", Verdict::Ok, message));
    }
    checks.extend(config.gpus.mps_pipe_directory.as_deref().map(
        |directory| match mps::check_daemon(directory) {
            Ok(()) => Check::new("mps", Verdict::Ok, directory.to_string_lossy()),
            Err(message) => Check::new("mps", Verdict::Warning, message),
        },
    ));
    checks
}

fn gpus(nodes: &[Node], first: &Node) -> Check {
    let mut models: BTreeMap<&str, usize> = BTreeMap::new();
    for gpu in nodes.iter().flat_map(|node| &node.spec().gpus) {
        *models.entry(gpu.model.id()).or_default() += 1;
    }
    let cards = all_of(models.iter().map(|(model, count)| format!("{count} x {model}")));
    let (verdict, message) = match (first.driver_error(), first.driver_version()) {
        _ if first.spec().is_virtual => {
            (Verdict::Ok, format!("{cards}, virtual, in {}", count(nodes.len(), "node")))
        }
        (None, Some(version)) if !models.is_empty() => {
            (Verdict::Ok, format!("{cards}, driver {version}"))
        }
        (error, _) => {
            let cause =
                error.map_or_else(|| "the driver lists no GPU".to_owned(), ToString::to_string);
            (
                Verdict::Warning,
                format!("{cause}; CPU jobs run, and --virtual dgx-a100 gives virtual GPUs"),
            )
        }
    };
    Check::new("gpus", verdict, message)
}

fn mig(node: &Node, config: &Config) -> Option<Check> {
    let statuses = node.statuses();
    if let Some(GpuSelection::Only(gpus)) = &config.gpus.switch_mig_mode
        && let Some(gpu) = gpus.iter().find(|&&gpu| gpu >= statuses.len())
    {
        return Some(Check::new(
            "mig",
            Verdict::Warning,
            format!("switch_mig_mode names GPU {gpu}, which is not there"),
        ));
    }
    let capable: Vec<_> =
        statuses.iter().filter(|status| status.mig_mode != MigMode::Unsupported).collect();
    let on = capable.iter().filter(|status| status.mig_mode.is_on()).count();
    let switching = capable.iter().filter(|status| status.may_switch_mig).count();
    let (verdict, message) = match capable.len() {
        0 => return None,
        _ if !node.spec().is_virtual && !rustix::process::geteuid().is_root() => (
            Verdict::Warning,
            "the driver lets only root carve instances; run the server as root".to_owned(),
        ),
        all if switching == all => (Verdict::Ok, "switched on and off as jobs need".to_owned()),
        all => (
            Verdict::Ok,
            format!("on for {on} of {} at start; `berth mig` switches it", count(all, "GPU")),
        ),
    };
    Some(Check::new("mig", verdict, message))
}
