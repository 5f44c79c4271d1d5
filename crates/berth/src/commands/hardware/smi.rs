//! What `nvidia-smi` says, as a second opinion.

use std::io::ErrorKind;
use std::time::Duration;

use berth_api::{Gpu, MigMode};
use berth_core::words::count;
use tokio::process::Command;
use tokio::time::timeout;

use super::Outcome;
use super::Setback::{self, Doubtful, Failed, Untried};

/// The name is last, as it alone may hold a comma.
const QUERY: &str = "--query-gpu=uuid,memory.total,memory.used,mig.mode.current,name";
const PATIENCE: Duration = Duration::from_secs(120);

/// A figure is missing where `nvidia-smi` prints `[N/A]` or `[Insufficient Permissions]`.
struct Card {
    uuid: String,
    total_mib: Option<u64>,
    used_mib: Option<u64>,
    mig_mode: String,
    name: String,
}

pub async fn compare(gpus: &[Gpu]) -> Outcome {
    let cards = cards().await?;
    let found = count(gpus.len(), "GPU");
    if cards.len() != gpus.len() {
        return Err(Failed(format!("Berth finds {found}, and nvidia-smi {}", cards.len())));
    }
    let differences: Vec<String> = gpus.iter().zip(&cards).flat_map(differences).collect();
    if !differences.is_empty() {
        return Err(Failed(differences.join("; ")));
    }
    if let Some(index) = cards.iter().position(|card| card.total_mib.is_none()) {
        return Err(Doubtful(format!(
            "nvidia-smi gives no memory for GPU {index}; all else agrees"
        )));
    }
    Ok(format!("nvidia-smi agrees on {found}: order, UUIDs, names, memory and MIG mode"))
}

pub async fn used_mib(uuid: &str) -> Option<u64> {
    cards().await.ok()?.into_iter().find(|card| card.uuid == uuid)?.used_mib
}

fn differences((gpu, card): (&Gpu, &Card)) -> Vec<String> {
    let mig_mode = match gpu.mig_mode {
        MigMode::Unsupported => "N/A",
        MigMode::Off | MigMode::PendingOn => "Disabled",
        MigMode::On | MigMode::PendingOff => "Enabled",
    };
    // The two round differently.
    let total_mib = card.total_mib.filter(|total| total.abs_diff(gpu.memory_mib) > 1);
    let memory =
        [gpu.memory_mib, total_mib.unwrap_or(gpu.memory_mib)].map(|mib| format!("{mib} MiB"));
    let facts = [
        ("UUID", gpu.uuid.as_str(), card.uuid.as_str()),
        ("name", &gpu.product, &card.name),
        ("memory", &memory[0], &memory[1]),
        ("MIG mode", mig_mode, card.mig_mode.trim_matches(['[', ']'])),
    ];
    let describe = |(what, ours, theirs)| {
        format!("GPU {}'s {what} is {ours} to Berth and {theirs} to nvidia-smi", gpu.index)
    };
    facts.into_iter().filter(|(_, ours, theirs)| ours != theirs).map(describe).collect()
}

async fn cards() -> Result<Vec<Card>, Setback> {
    let mut command = Command::new("nvidia-smi");
    command.args([QUERY, "--format=csv,noheader,nounits"]).kill_on_drop(true);
    let output = match timeout(PATIENCE, command.output()).await {
        Err(_) => return Err(Failed(format!("nvidia-smi gave no answer in {PATIENCE:?}"))),
        Ok(Err(error)) if error.kind() == ErrorKind::NotFound => {
            return Err(Untried("nvidia-smi is not on PATH".into()));
        }
        Ok(output) => output?,
    };
    let text = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        // It complains on either stream.
        let text = text + String::from_utf8_lossy(&output.stderr);
        let cause = text.trim().lines().next().unwrap_or_default();
        return Err(Failed(format!("nvidia-smi failed ({}): {cause}", output.status)));
    }
    Ok(text.lines().filter_map(card).collect())
}

/// Warnings, such as of a corrupt infoROM, come among the rows.
fn card(line: &str) -> Option<Card> {
    let fields: Vec<&str> = line.splitn(5, ',').map(str::trim).collect();
    let [uuid, total, used, mig_mode, name] = fields[..] else { return None };
    Some(Card {
        uuid: uuid.to_owned(),
        total_mib: total.parse().ok(),
        used_mib: used.parse().ok(),
        mig_mode: mig_mode.to_owned(),
        name: name.to_owned(),
    })
}
