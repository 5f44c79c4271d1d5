//! Sending a share's work through NVIDIA's Multi-Process Service.

use std::fs;
use std::path::Path;

use berth_api::OsText;

/// Any that a job inherits would aim it at some other daemon, or loosen its cap.
pub(crate) const VARIABLES: [&str; 2] =
    ["CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"];

/// A program that cannot reach the daemon runs without MPS and says nothing, so ask first.
pub(crate) fn check_daemon(pipe_directory: &Path) -> Result<(), String> {
    let pid =
        fs::read_to_string(pipe_directory.join("nvidia-cuda-mps-control.pid")).unwrap_or_default();
    if pid.trim().parse::<u32>().is_ok_and(|pid| Path::new(&format!("/proc/{pid}")).exists()) {
        return Ok(());
    }
    Err(format!(
        "no MPS control daemon is running in {}; start berth-mps.service",
        pipe_directory.display()
    ))
}

pub(crate) fn environment(
    pipe_directory: &Path,
    percent: u8,
    uuids: &[String],
) -> [(String, OsText); 3] {
    [
        (VARIABLES[0].to_owned(), pipe_directory.to_owned().into()),
        (VARIABLES[1].to_owned(), percent.to_string().into()),
        // The daemon numbers the cards in its own way.
        ("CUDA_VISIBLE_DEVICES".to_owned(), uuids.join(",").into()),
    ]
}
