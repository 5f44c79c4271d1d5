//! Getting the interposer into a job.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::layout::{CONTAINER_LEDGER, LEDGER_VARIABLE};

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/interposer.so"));
const NAME_PREFIX: &str = "libberth-limit-";

/// The variables, besides `LD_PRELOAD`, that a job must not inherit from another.
pub const VARIABLES: &[&str] = &[LEDGER_VARIABLE];

/// Puts the interposer in `directory`, readable by everybody, unless it is already there.
///
/// Its name follows from its content, so running jobs keep their version through an upgrade.
/// A directory that `LD_PRELOAD` cannot name is refused.
pub fn install(directory: &Path) -> io::Result<PathBuf> {
    let directory = std::path::absolute(directory)?;
    if directory.as_os_str().as_bytes().iter().any(|byte| is_separator(byte) || *byte == b'$') {
        let problem = format!(
            "LD_PRELOAD cannot name a file in {}; use a path with no space, colon or dollar sign",
            directory.display()
        );
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    let library = directory.join(format!("{NAME_PREFIX}{}.so", env!("INTERPOSER_HASH")));
    if library.exists() {
        return Ok(library);
    }

    DirBuilder::new().recursive(true).mode(0o755).create(&directory)?;
    fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
    let mut draft = NamedTempFile::new_in(&directory)?;
    draft.write_all(IMAGE)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o444))?;
    draft.as_file().sync_all()?;
    draft.persist(&library)?;
    Ok(library)
}

/// The variables that hold a job to the limits in `ledger`, an absolute path.
///
/// `LD_PRELOAD` comes first. It names `library`, then the user's own libraries less any
/// interposer inherited from another job.
pub fn environment(
    library: &Path,
    ledger: &Path,
    users_preload: Option<&OsStr>,
) -> Vec<(String, OsString)> {
    let users = users_preload.unwrap_or_default().as_bytes().split(is_separator);
    let mut libraries = vec![library.as_os_str().as_bytes()];
    libraries.extend(users.filter(|path| !path.is_empty() && !is_interposer(path)));
    vec![
        ("LD_PRELOAD".into(), OsString::from_vec(libraries.join(&b':'))),
        (LEDGER_VARIABLE.into(), ledger.into()),
    ]
}

/// Where to mount a ledger so that it holds a container's processes, whatever their environment.
pub fn container_ledger() -> &'static Path {
    Path::new(OsStr::from_bytes(CONTAINER_LEDGER.to_bytes()))
}

/// The dynamic linker splits `LD_PRELOAD` at these, and has no way to escape them.
fn is_separator(byte: &u8) -> bool {
    matches!(byte, b' ' | b':')
}

fn is_interposer(path: &[u8]) -> bool {
    let name = Path::new(OsStr::from_bytes(path)).file_name().unwrap_or_default();
    name.as_bytes().starts_with(NAME_PREFIX.as_bytes())
}
