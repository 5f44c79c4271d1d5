//! The few lines of shell that stand before a command that must not begin at once, and the files
//! that they use. A plain submitted command runs without them, and so needs no shell in its image.

use berth_api::Io;

use crate::spec::Spec;

pub const SHELL: &str = "/bin/sh";
/// Read-only, and filled from the pod's annotations.
pub const GIVEN: &str = "/.berth/given";
pub const SCRIPT_FILE: &str = "script";
pub const PEERS_FILE: &str = "peers";
/// Holds the process id of each session's command. The job's own is named `MAIN`.
pub const SESSIONS: &str = "/.berth/sessions";
pub const MAIN: &str = "main";

/// What a client sends to let the command begin. A terminal does not echo a Ctrl-D.
pub fn go_ahead(io: Io) -> u8 {
    if io == Io::Terminal { END_OF_INPUT } else { b'\n' }
}

pub const END_OF_INPUT: u8 = 4;

/// Only the first rank of a terminal job has a client.
pub fn io_of(spec: &Spec, rank: usize) -> Io {
    if spec.io == Io::Terminal && rank > 0 { Io::Batch } else { spec.io }
}

/// A command waits for its client, so that no output is missed, and for the rest of its gang.
pub fn job(spec: &Spec, rank: usize) -> Vec<String> {
    let mut command = spec.command.clone();
    if let Some(script) = &spec.script {
        let shell = (!script.starts_with("#!")).then(|| SHELL.to_owned());
        command.splice(..1, shell.into_iter().chain([format!("{GIVEN}/{SCRIPT_FILE}")]));
    }
    let mut steps = match io_of(spec, rank) {
        Io::Batch => Vec::new(),
        Io::Pipes => vec![note_pid(MAIN), "read -r _ || exit 125".to_owned()],
        Io::Terminal => vec![note_pid(MAIN), "read -r _".to_owned()],
    };
    steps.extend((spec.request.nodes > 1).then(meet_peers));
    if steps.is_empty() { command } else { after(&steps, command) }
}

/// A further command in a running job, or with none, a shell.
pub fn exec(spec: &Spec, session: &str, command: Vec<String>) -> Vec<String> {
    let mut steps = vec![note_pid(session)];
    steps.extend((spec.request.nodes > 1).then(meet_peers));
    if command.is_empty() {
        steps.push(format!(r#"set -- "$(command -v bash || echo {SHELL})""#));
    }
    after(&steps, command)
}

/// Each session's command leads a process group.
pub fn signal(session: &str, number: i32) -> Vec<String> {
    let kill = format!(r#"read -r pid <{SESSIONS}/{session} && kill -{number} "-$pid""#);
    vec![SHELL.to_owned(), "-c".to_owned(), kill]
}

fn note_pid(session: &str) -> String {
    format!("echo $$ >{SESSIONS}/{session}")
}

fn meet_peers() -> String {
    let peers = format!("{GIVEN}/{PEERS_FILE}");
    let wait = format!("until [ -s {peers} ]; do sleep 0.2; done");
    format!(r#"{wait}; while read -r berth_line; do export "$berth_line"; done <{peers}"#)
}

/// The user's words are only ever arguments.
fn after(steps: &[String], command: Vec<String>) -> Vec<String> {
    let script = format!(r#"{}; exec "$@""#, steps.join("; "));
    [SHELL, "-c", &script, "berth"].map(str::to_owned).into_iter().chain(command).collect()
}
