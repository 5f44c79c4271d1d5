//! Everything done in the name of the job's user: opening their files and starting their programs.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use berth_api::OsText;
use nix::sys::signal::SigSet;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::supervisor::files::create_private;
use crate::supervisor::processes::Mark;
use crate::supervisor::{Assignment, Program, Status, Task};

const DEFAULT_SHELL: &str = "/bin/sh";
const PRIVATE_UMASK: u32 = 0o077;
/// Keeps a message to one line, and within the record.
const LONGEST_QUOTE: usize = 300;

/// A process's ends of its standard streams. A missing one is `/dev/null`.
#[derive(Default)]
pub struct Streams {
    pub stdin: Option<File>,
    pub stdout: Option<File>,
    pub stderr: Option<File>,
    pub is_terminal: bool,
}

pub struct Launcher<'a> {
    assignment: &'a Assignment,
    script: &'a Path,
    mark: Mark,
}

impl<'a> Launcher<'a> {
    pub fn new(assignment: &'a Assignment, script: &'a Path, mark: Mark) -> Self {
        Self { assignment, script, mark }
    }

    fn directory(&self) -> &Path {
        self.assignment.directory.as_ref()
    }

    /// It does not block, so that a FIFO with no reader cannot hang the supervisor.
    pub fn open_output(&self) -> Result<File, Status> {
        let output = &self.assignment.output;
        let path = self.directory().join(&output.path);
        let truncate = if output.append { 0 } else { libc::O_TRUNC };
        let mut options = File::options();
        options.append(true).create(true).mode(0o666);
        options.custom_flags(truncate | libc::O_NOCTTY | libc::O_NONBLOCK);

        set_umask(if output.is_users { self.assignment.umask } else { PRIVATE_UMASK });
        let file = options.open(&path);
        set_umask(PRIVATE_UMASK);
        file.map_err(|error| {
            Status::not_started(format!("cannot open the output file {}: {error}", quote(&path)))
        })
    }

    /// What each task runs. A script is handed to its interpreter rather than executed, which
    /// works on a `noexec` mount too.
    pub fn command(&self) -> Result<Vec<OsText>, Status> {
        match &self.assignment.program {
            Program::Command(words) => Ok(words.clone()),
            Program::Script { text, arguments } => {
                create_private(self.script, text.as_bytes()).map_err(|error| {
                    Status::not_started(format!("cannot save the job's script: {error}"))
                })?;
                let mut words = interpreter(text.as_bytes());
                words.push(self.script.to_owned().into());
                words.extend_from_slice(arguments);
                Ok(words)
            }
        }
    }

    pub fn shell(&self, task: &Task) -> OsText {
        let shell = self.environment(task).filter(|(name, _)| *name == "SHELL").last();
        let shell = shell.map(|(_, shell)| shell).filter(|shell| !shell.as_bytes().is_empty());
        shell.map_or_else(|| DEFAULT_SHELL.into(), OsText::clone)
    }

    fn environment<'t>(&'t self, task: &'t Task) -> impl Iterator<Item = (&'t String, &'t OsText)> {
        let variables = self.assignment.environment.iter().chain(&task.environment);
        variables.map(|(name, value)| (name, value))
    }

    /// Starts a process in a session of its own. The caller reaps it.
    pub fn spawn(
        &self,
        words: &[OsText],
        task: &Task,
        streams: &Streams,
        has_input: bool,
    ) -> Result<Pid, Status> {
        let (program, arguments) =
            words.split_first().ok_or_else(|| Status::not_started("the command is empty"))?;
        let setup = ChildSetup {
            supervisor: process::getpid(),
            mark: self.mark,
            umask: self.assignment.umask,
            cores: core_set(&task.cores),
            takes_terminal: has_input && streams.is_terminal,
        };
        let spawn = || {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(self.directory());
            command.env_clear().envs(self.environment(task));
            command.stdin(share(streams.stdin.as_ref().filter(|_| has_input))?);
            command.stdout(share(streams.stdout.as_ref())?).stderr(share(streams.stderr.as_ref())?);
            // SAFETY: the supervisor has one thread, and `apply` makes only system calls.
            unsafe { command.pre_exec(move || setup.apply()) }.spawn()
        };
        spawn()
            .map(|child| Pid::from_child(&child))
            .map_err(|error| self.diagnose(&error, program, task))
    }

    /// The child reports an error number but not the step that failed.
    fn diagnose(&self, error: &io::Error, program: &OsText, task: &Task) -> Status {
        if let Err(error) = self.directory().join(".").metadata() {
            let directory = quote(self.directory());
            return Status::not_started(format!("cannot enter the directory {directory}: {error}"));
        }
        let name = quote(program);
        let (code, message) = match Errno::from_io_error(error) {
            Some(Errno::NOENT) if !program.as_bytes().contains(&b'/') => {
                (127, format!("command {name} not found on the job's PATH"))
            }
            Some(Errno::NOENT) if self.directory().join(program).exists() => {
                (126, format!("cannot run {name}: its interpreter is missing"))
            }
            Some(Errno::NOENT) => (127, format!("command {name} not found")),
            Some(Errno::INVAL) if !task.cores.is_empty() => {
                (125, format!("cannot run {name}: none of the job's cores is available"))
            }
            Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) | None => {
                (125, format!("cannot start {name}: {error}"))
            }
            Some(_) => (126, format!("cannot run {name}: {error}")),
        };
        Status::NotStarted { code, message }
    }
}

/// What a process does to itself between `fork` and `exec`.
struct ChildSetup {
    supervisor: Pid,
    mark: Mark,
    umask: u32,
    cores: Option<CpuSet>,
    takes_terminal: bool,
}

impl ChildSetup {
    fn apply(&self) -> io::Result<()> {
        self.mark.bear();
        process::setsid()?;
        if self.takes_terminal {
            process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        if let Some(cores) = &self.cores {
            sched_setaffinity(None, cores)?;
        }
        set_umask(self.umask);
        // A change of user would clear this, so it comes after all else.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(self.supervisor) {
            return Err(Errno::SRCH.into());
        }
        Ok(SigSet::empty().thread_set_mask()?)
    }
}

fn set_umask(mask: u32) {
    process::umask(Mode::from_raw_mode(mask));
}

fn core_set(cores: &[u32]) -> Option<CpuSet> {
    let mut set = CpuSet::new();
    let numbers = cores.iter().map(|&core| core as usize);
    numbers.filter(|&core| core < CpuSet::MAX_CPU).for_each(|core| set.set(core));
    (!cores.is_empty()).then_some(set)
}

fn share(stream: Option<&File>) -> io::Result<Stdio> {
    stream.map_or_else(|| Ok(Stdio::null()), |stream| stream.try_clone().map(Stdio::from))
}

fn quote(text: impl AsRef<OsStr>) -> String {
    let text: String = text.as_ref().to_string_lossy().chars().take(LONGEST_QUOTE).collect();
    format!("{text:?}")
}

/// Reads a `#!` line as Linux does: a program, and the rest as one argument.
fn interpreter(script: &[u8]) -> Vec<OsText> {
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    match first_line.strip_prefix(b"#!").map(<[u8]>::trim_ascii) {
        None | Some([]) => vec![DEFAULT_SHELL.into()],
        Some(line) => {
            let words = line.splitn(2, u8::is_ascii_whitespace);
            words.map(|word| word.trim_ascii().to_vec().into()).collect()
        }
    }
}
