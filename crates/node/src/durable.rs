//! Writing files that outlast a crash.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// A crash leaves either the old contents or the new.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let draft = path.with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(contents)?;
    file.sync_all()?;
    fs::rename(draft, &path)?;
    path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
}
