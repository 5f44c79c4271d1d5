use std::os::unix::fs::PermissionsExt;

use berth_api::JobState;

use super::*;

fn record(id: u64, user: &str, state: JobState) -> JobRecord {
    JobRecord {
        job: Job { id, user: user.into(), state, ..Job::default() },
        ..JobRecord::default()
    }
}

fn put(store: &mut Store, records: &[JobRecord]) {
    let transaction = store.transaction().unwrap();
    records.iter().for_each(|record| transaction.put_job(record).unwrap());
    transaction.commit().unwrap();
}

#[test]
fn only_committed_changes_are_there_after_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("berth.db");
    let mut store = Store::open(&path).unwrap();
    let running = record(2, "o'brien", JobState::Running);
    put(&mut store, &[record(1, "a", JobState::Failed), running.clone()]);
    store.transaction().unwrap().put_job(&record(3, "a", JobState::Pending)).unwrap();
    drop(store);

    let store = Store::open(&path).unwrap();
    assert_eq!(store.unfinished_jobs().unwrap(), [running]);
    assert_eq!(store.last_job_id().unwrap(), 2);
    assert_eq!(store.job(u64::MAX).unwrap(), None);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn history_gives_the_newest_jobs_oldest_first() {
    let directory = tempfile::tempdir().unwrap();
    let mut store = Store::open(&directory.path().join("berth.db")).unwrap();
    let users = ["a", "b", "a", "a"];
    put(
        &mut store,
        &(1..)
            .zip(users)
            .map(|(id, user)| record(id, user, JobState::Succeeded))
            .collect::<Vec<_>>(),
    );
    let ids = |user, limit| {
        store.finished_jobs(user, limit).unwrap().iter().map(|job| job.id).collect::<Vec<_>>()
    };
    assert_eq!(ids(None, None), [1, 2, 3, 4]);
    assert_eq!(ids(Some("a"), Some(2)), [3, 4]);
}

#[test]
fn a_newer_database_is_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("berth.db");
    Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();
    let before = std::fs::read(&path).unwrap();
    assert!(matches!(Store::open(&path), Err(StoreError::Newer { found: 999, .. })));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}
