//! The mounted cgroup trees, and this process's place in each.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access, getxattr};

use crate::{at, read, set};

/// Where the server goes in a cgroup that is delegated to it: on v2, a cgroup may hold processes
/// or hand controllers down, but not both.
const SERVER_LEAF: &str = "server";
/// `dmem` is for the GPU driver's own memory limit.
const V2_CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "dmem"];
const V1_CONTROLLERS: [&str; 6] = ["cpu", "cpuset", "memory", "devices", "pids", "freezer"];

#[derive(Debug)]
pub struct Hierarchy {
    pub is_unified: bool,
    pub mount: PathBuf,
    /// The server's cgroup.
    pub own: PathBuf,
    /// Those that cgroups below `own` can have.
    pub controllers: Vec<&'static str>,
    /// Whether systemd has handed `own` over, so that it may be changed.
    is_delegated: bool,
}

impl Hierarchy {
    /// Those in which this process may make cgroups. Changes nothing.
    pub fn writable() -> Vec<Self> {
        let mut all = Self::parse(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"));
        let may_write = |path: &Path| access(path, Access::WRITE_OK).is_ok();
        all.retain(|it| may_write(&it.own) && may_write(&it.own.join("cgroup.procs")));
        all
    }

    pub fn parse(memberships: &str, mounts: &str) -> Vec<Self> {
        let hierarchy = |membership: &str| {
            let (names, path) = membership.split_once(':')?.1.split_once(':')?;
            let (mount, own) = mounts.lines().find_map(|line| locate(line, names, path))?;
            if names.is_empty() {
                return Some(Self::unified(mount, own));
            }
            let controllers = among(&V1_CONTROLLERS, names);
            let is_useful = !controllers.is_empty();
            is_useful.then_some(Self {
                is_unified: false,
                mount,
                own,
                controllers,
                is_delegated: false,
            })
        };
        memberships.lines().filter_map(hierarchy).collect()
    }

    fn unified(mount: PathBuf, mut own: PathBuf) -> Self {
        if own.ends_with(SERVER_LEAF) && own.parent().is_some_and(is_delegated) {
            own.pop();
        }
        let is_delegated = is_delegated(&own);
        let offered = if is_delegated { "cgroup.controllers" } else { "cgroup.subtree_control" };
        let controllers = among(&V2_CONTROLLERS, &read(own.join(offered)));
        Self { is_unified: true, mount, own, controllers, is_delegated }
    }

    pub fn has(&self, controller: &str) -> bool {
        self.controllers.contains(&controller)
    }

    /// Makes the cgroup that holds the jobs' cgroups. Repeatable.
    pub fn make_parent(&self, parent: &Path) -> io::Result<()> {
        if self.is_delegated {
            let leaf = self.own.join(SERVER_LEAF);
            ensure(&leaf)?;
            // One that has just exited cannot be moved, and one that stays fails the next step.
            members(&self.own).into_iter().for_each(|pid| drop(set(&leaf, "cgroup.procs", pid)));
            self.hand_down(&self.own)?;
        }
        ensure(parent)?;
        if self.is_unified {
            self.hand_down(parent)?;
        } else if self.has("cpuset") {
            // A v1 cpuset starts empty, unless its parent says to copy.
            for file in ["cpuset.cpus", "cpuset.mems"] {
                set(parent, file, read(self.own.join(file)))?;
            }
            set(parent, "cgroup.clone_children", 1)?;
        }
        Ok(())
    }

    fn hand_down(&self, cgroup: &Path) -> io::Result<()> {
        let words: Vec<_> = self.controllers.iter().map(|name| format!("+{name}")).collect();
        set(cgroup, "cgroup.subtree_control", words.join(" "))
    }

    /// This user's cgroups called `name`, anywhere in the tree.
    pub fn search(&self, name: &str) -> Vec<PathBuf> {
        let user = rustix::process::geteuid().as_raw();
        let mut found = subtree(&self.mount);
        found.retain(|it| it.ends_with(name) && it.metadata().is_ok_and(|it| it.uid() == user));
        found
    }
}

/// The mount point and the cgroup's directory, if this line of `mountinfo` shows the cgroup.
fn locate(line: &str, controllers: &str, cgroup: &str) -> Option<(PathBuf, PathBuf)> {
    let (mount, source) = line.split_once(" - ")?;
    let is_its_tree = match source.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => controllers.is_empty(),
        ["cgroup", _, options] => {
            controllers.split(',').all(|name| options.split(',').any(|option| option == name))
        }
        _ => false,
    };
    let mut paths = mount.split(' ').skip(3).map(|path| path.replace("\\040", " "));
    let (root, point) = (paths.next()?, PathBuf::from(paths.next()?));
    let below = Path::new(cgroup).strip_prefix(root).ok()?;
    // A cgroup outside this namespace's root is shown with `..`.
    (is_its_tree && !below.starts_with("..")).then(|| (point.clone(), point.join(below)))
}

fn among(known: &[&'static str], list: &str) -> Vec<&'static str> {
    let is_listed = |name: &&str| list.split([',', ' ', '\n']).any(|word| word == *name);
    known.iter().copied().filter(is_listed).collect()
}

/// Whether systemd marks it as delegated, and to nobody but this process and its children.
fn is_delegated(cgroup: &Path) -> bool {
    let is_marked = |name: &str| {
        let mut value = [0];
        getxattr(cgroup, name, &mut value) == Ok(1) && value == *b"1"
    };
    let own_pid = std::process::id();
    let is_ours = |pid: i32| {
        pid as u32 == own_pid
            || read(format!("/proc/{pid}/status")).contains(&format!("\nPPid:\t{own_pid}\n"))
    };
    (is_marked("trusted.delegate") || is_marked("user.delegate"))
        && members(cgroup).into_iter().all(is_ours)
}

fn ensure(cgroup: &Path) -> io::Result<()> {
    match fs::create_dir(cgroup) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result.map_err(at(cgroup)),
    }
}

pub fn members(cgroup: &Path) -> Vec<i32> {
    read(cgroup.join("cgroup.procs")).lines().filter_map(|pid| pid.parse().ok()).collect()
}

pub fn children(cgroup: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path())
}

/// Parents come before their children.
pub fn subtree(root: &Path) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    let mut visited = 0;
    while let Some(cgroup) = found.get(visited) {
        found.extend(children(cgroup));
        visited += 1;
    }
    found
}
