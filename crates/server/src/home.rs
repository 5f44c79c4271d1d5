//! Where a server keeps its state.

use std::env;
use std::path::{Path, PathBuf};

use berth_core::ids::JobId;

const SYSTEM_STATE: &str = "/var/lib/berth";
const SYSTEM_CONFIG: &str = "/etc/berth/berth.toml";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    directory: PathBuf,
    config: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot tell where to keep Berth's state; set BERTH_HOME to a directory")]
pub struct NoHome;

impl Home {
    /// `BERTH_HOME`, else the system server's if one is installed, else the user's own.
    pub fn locate() -> Result<Self, NoHome> {
        if let Some(directory) = variable("BERTH_HOME") {
            let directory = std::path::absolute(directory).map_err(|_| NoHome)?;
            return Ok(Self { config: directory.join("berth.toml"), directory });
        }
        if Path::new(SYSTEM_STATE).is_dir() {
            return Ok(Self { directory: SYSTEM_STATE.into(), config: SYSTEM_CONFIG.into() });
        }
        let xdg = |name, default| {
            let directory = variable(name).filter(|path| path.is_absolute());
            directory
                .or_else(|| Some(env::home_dir()?.join(default)))
                .map(|path| path.join("berth"))
                .ok_or(NoHome)
        };
        // Machines that share a home directory must not share a database.
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(Self {
            directory: xdg("XDG_STATE_HOME", ".local/state")?.join(host),
            config: xdg("XDG_CONFIG_HOME", ".config")?.join("berth.toml"),
        })
    }

    /// The system server is started by systemd, never by a client.
    pub fn is_system(&self) -> bool {
        self.directory == Path::new(SYSTEM_STATE)
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn config(&self) -> &Path {
        &self.config
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.join("berth.sock")
    }

    pub fn database(&self) -> PathBuf {
        self.directory.join("berth.db")
    }

    pub fn lock(&self) -> PathBuf {
        self.directory.join("server.lock")
    }

    /// Where a server that a client started writes its own messages.
    pub fn server_log(&self) -> PathBuf {
        self.directory.join("server.log")
    }

    pub fn logs(&self) -> PathBuf {
        self.directory.join("logs")
    }

    pub fn log(&self, job: JobId) -> PathBuf {
        self.logs().join(format!("{job}.log"))
    }

    /// For the engine's own files.
    pub fn runs(&self) -> PathBuf {
        self.directory.join("runs")
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
