//! Who is at the other end of a connection, and what they may do.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use berth_api::{Problem, ProblemKind};
use berth_store::JobRecord;
use nix::unistd::{Group, Uid, User, getgrouplist};

/// A directory service can be slow, and one command makes several connections.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    pub uid: u32,
    pub name: String,
    pub is_admin: bool,
}

#[derive(Debug)]
pub struct Callers {
    admin_group: Option<String>,
    known: Mutex<HashMap<u32, (Instant, Caller)>>,
}

impl Caller {
    pub fn must_be_admin(&self, action: &str) -> Result<(), Problem> {
        let refusal =
            || Problem::new(ProblemKind::Forbidden, format!("only an administrator may {action}"));
        self.is_admin.then_some(()).ok_or_else(refusal)
    }

    pub fn may_set_priority(&self, old: i32, new: i32) -> Result<(), Problem> {
        if new > old.max(0) { self.must_be_admin("raise a priority above 0") } else { Ok(()) }
    }

    pub fn must_own(&self, record: &JobRecord) -> Result<(), Problem> {
        let job = &record.job;
        let refusal = || {
            Problem::new(ProblemKind::Forbidden, format!("job {} belongs to {}", job.id, job.user))
        };
        (self.is_admin || self.uid == record.uid).then_some(()).ok_or_else(refusal)
    }
}

impl Callers {
    pub fn new(admin_group: Option<String>) -> Self {
        Self { admin_group, known: Mutex::default() }
    }

    pub fn remembered(&self, uid: u32) -> Option<Caller> {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .get(&uid)
            .filter(|(since, _)| since.elapsed() < REMEMBERED_FOR)
            .map(|(_, caller)| caller.clone())
    }

    /// Asks NSS, and so may block.
    pub fn look_up(&self, uid: u32) -> Caller {
        let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
        let is_admin = uid == 0
            || uid == Uid::effective().as_raw()
            || user
                .as_ref()
                .zip(self.admin_group.as_deref())
                .is_some_and(|(user, group)| is_member(user, group));
        let caller =
            Caller { uid, name: user.map_or_else(|| uid.to_string(), |user| user.name), is_admin };
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.insert(uid, (Instant::now(), caller.clone()));
        caller
    }
}

fn is_member(user: &User, group: &str) -> bool {
    let groups =
        CString::new(user.name.as_str()).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    let group = Group::from_name(group).ok().flatten();
    groups.zip(group).is_some_and(|(groups, group)| groups.contains(&group.gid))
}
