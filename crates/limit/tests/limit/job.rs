//! A limited job, set up as the engine would.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use berth_limit::{DeviceLimit, Ledger, Usage};
use fake_cuda::{Card, FakeCuda, Route};
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;

pub fn limit(uuid: &str, mib: u64) -> DeviceLimit {
    DeviceLimit { uuid: uuid.into(), visible_as: uuid.into(), bytes: mib * MIB }
}

/// A card of 16 GiB, on which a context costs 100 MiB.
pub struct Machine {
    pub fake: FakeCuda,
    pub uuid: String,
}

impl Machine {
    pub fn new() -> Self {
        let card = Card::new(16384);
        Self { uuid: card.uuid.clone(), fake: FakeCuda::install(vec![card]) }
    }

    pub fn job(&self, mib: u64) -> Job<'_> {
        Job::new(&self.fake, &[limit(&self.uuid, mib)])
    }
}

pub struct Job<'a> {
    fake: &'a FakeCuda,
    pub route: Route,
    pub visible: String,
    pub library: PathBuf,
    pub ledger: PathBuf,
    _dir: TempDir,
}

impl<'a> Job<'a> {
    pub fn new(fake: &'a FakeCuda, limits: &[DeviceLimit]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let ledger = dir.path().join("ledger");
        Ledger::create(&ledger, limits).unwrap();
        let visible: Vec<_> = limits.iter().map(|limit| limit.visible_as.as_str()).collect();
        let library = berth_limit::install(&fake.dir().join("interposer")).unwrap();
        let route = Route::ProcAddress;
        Self { fake, route, visible: visible.join(","), library, ledger, _dir: dir }
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(berth_limit::environment(&self.library, &self.ledger, None));
        command.env("CUDA_VISIBLE_DEVICES", &self.visible);
        command
    }

    pub fn client(&self, commands: &str) -> Command {
        let mut client = self.command(self.fake.client(self.route));
        client.args(commands.split(' '));
        client
    }

    /// The client's results, less those that are just `ok`.
    pub fn run(&self, commands: &str) -> String {
        notable(stdout(&mut self.client(commands)).lines())
    }

    pub fn start(&self, commands: &str) -> Running {
        let mut client = self.client(commands);
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = client.spawn().unwrap();
        Running { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn usage(&self) -> Usage {
        Ledger::read(&self.ledger).unwrap()
    }
}

/// Killed with SIGKILL when dropped.
pub struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Running {
    /// Its notable results up to where it next holds, waits or churns.
    pub fn results(&mut self) -> String {
        let lines = (&mut self.output).lines().map(Result::unwrap);
        let lines: Vec<_> = lines.take_while(|line| line.contains(':')).collect();
        notable(lines.iter().map(String::as_str))
    }

    /// A child that is reading the input lives until that is dropped.
    pub fn kill_leaving_input(mut self) -> Option<ChildStdin> {
        self.child.stdin.take()
    }

    pub fn resume(&mut self) {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn notable<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.filter(|line| !line.ends_with(": ok")).collect::<Vec<_>>().join("; ")
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
