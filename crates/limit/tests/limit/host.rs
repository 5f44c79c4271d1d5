//! Installing the library, and handling ledgers from outside the job.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use berth_limit::{Ledger, environment, install};

use crate::job::{Machine, limit, stdout};

#[test]
fn the_library_is_installed_once_for_everybody_to_read() {
    let dir = tempfile::tempdir().unwrap();
    let directory = dir.path().join("lib");
    let first = install(&directory).unwrap().metadata().unwrap();
    assert_eq!(
        (first.mode() & 0o777, directory.metadata().unwrap().mode() & 0o777),
        (0o444, 0o755)
    );
    assert_eq!(install(&directory).unwrap().metadata().unwrap().ino(), first.ino());
    assert_eq!(directory.read_dir().unwrap().count(), 1);
    for name in ["my lib", "a:b", "$LIB"] {
        assert_eq!(install(&dir.path().join(name)).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn the_users_preloads_are_kept_but_not_another_jobs_interposer() {
    let users = OsStr::new("/old/libberth-limit-1.so:a.so  /b.so");
    let variables = environment(Path::new("/new.so"), Path::new("/a ledger"), Some(users));
    assert_eq!(variables[0], ("LD_PRELOAD".into(), "/new.so:a.so:/b.so".into()));
    assert_eq!(variables[1..], [(berth_limit::VARIABLES[0].into(), "/a ledger".into())]);
}

#[test]
fn a_damaged_or_replaced_ledger_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let [path, link, pipe] = ["ledger", "link", "pipe"].map(|name| dir.path().join(name));
    let file = Ledger::create(&path, &[limit("GPU-a", 1)]).unwrap();
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    symlink(&path, &link).unwrap();
    stdout(Command::new("mkfifo").arg(&pipe));
    assert!(Ledger::read(&link).is_err() && Ledger::read(&pipe).is_err());
    assert!(Ledger::create(&link, &[]).is_err());

    let good = fs::read(&path).unwrap();
    let endless = [&good[..8], &[0xff; 20000]].concat();
    for damaged in [&[][..], &good[..40], &good[1..], &endless] {
        fs::write(&path, damaged).unwrap();
        assert_eq!(Ledger::read(&path).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}

#[test]
fn a_process_that_cannot_use_its_ledger_says_so_and_runs() {
    let machine = Machine::new();
    let job = machine.job(200);
    let good = fs::read(&job.ledger).unwrap();
    fs::write(&job.ledger, &good[..100]).unwrap();
    let output = job.client("context alloc 500").output().unwrap();
    assert_eq!(output.stdout, b"context: ok\nalloc: ok\n");
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(warning.ends_with("is not capped\n") && warning.lines().count() == 1, "{warning}");
}
