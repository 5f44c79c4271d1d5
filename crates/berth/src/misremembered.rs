//! What to write in place of a command or a flag that Berth does not have there.

use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};

use crate::args::Line;

const COMMANDS: [(&[&str], &str); 7] = [
    (&["ls", "list", "ps", "status", "squeue"], "`berth jobs` lists jobs"),
    (&["kill", "stop", "rm", "delete", "scancel"], "`berth cancel` ends a job"),
    (&["info", "gpus", "sinfo"], "`berth nodes` shows the GPUs"),
    (&["shell", "salloc"], "`berth run --pty` gives a shell"),
    (&["sbatch", "bsub"], "`berth submit` takes such a script"),
    (&["srun"], "`berth run` runs a command"),
    (
        &["requeue", "rerun", "retry", "resubmit"],
        "submit it again; for an array, `berth jobs ID --failed --indices` gives the --array",
    ),
];

/// They are no aliases, since their values are written differently.
const SLURM_FLAGS: [(&[&str], &str); 9] = [
    (&["--gres", "--gpus-per-node", "-G"], "--gpus"),
    (&["--job-name", "-J"], "--name"),
    (&["--partition", "-p"], "--queue"),
    (&["--cpus-per-task", "-c"], "--cpus"),
    (&["--dependency"], "--after"),
    (&["--nodelist", "-w"], "--on"),
    (&["-t"], "--time"),
    (&["-o"], "--output"),
    (&["-N"], "--nodes"),
];

/// A better tip than the parser's own, where there is one.
pub fn tip(error: &clap::Error) -> Option<String> {
    let word = |kind| error.get(kind).map(ToString::to_string);
    let mut line = Line::command();
    line.build();
    // The first word of the command line that is a command.
    let mut words = std::env::args_os().skip(1).filter(|word| word != "help");
    let given = words.find_map(|word| line.find_subcommand(word));
    if error.kind() == ErrorKind::InvalidSubcommand && given.is_none() {
        return look_up(&COMMANDS, &word(ContextKind::InvalidSubcommand)?).map(str::to_owned);
    }
    let flag =
        word(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?;
    let (given, command) = given.map(|it| (it, it.get_name()))?;
    let has_similar = word(ContextKind::SuggestedArg).is_some();
    Some(match (command, flag.as_str(), look_up(&SLURM_FLAGS, &flag)) {
        ("run" | "submit" | "update", _, Some(own)) if has_flag(given, own) => {
            format!("here that is {own}")
        }
        ("run", "--array" | "--retry" | "--hold" | "--dry-run", _) => {
            "it is for `berth submit`".to_owned()
        }
        ("submit", "--pty", _) => "it is for `berth run`".to_owned(),
        ("cancel", "--all" | "-a" | "--me" | "--user" | "-u" | "--name", _) => {
            "choose them with `berth jobs`, as in berth cancel $(berth jobs --me --ids)".to_owned()
        }
        ("show" | "why" | "logs" | "update" | "attach", ..) if !flag.starts_with('-') => {
            format!("`berth {command}` takes one job")
        }
        _ if has_similar => return None,
        ("run" | "submit" | "exec", ..) => {
            format!("put -- before your program's own flags, or see `berth {command} -h`")
        }
        (
            "jobs" | "show" | "why" | "logs" | "wait" | "cancel" | "hold" | "release" | "update",
            ..,
        ) => {
            format!("see `berth {command} -h`")
        }
        _ => return None,
    })
}

fn has_flag(command: &clap::Command, flag: &str) -> bool {
    command.get_arguments().any(|argument| argument.get_long() == flag.strip_prefix("--"))
}

fn look_up(table: &[(&[&str], &'static str)], word: &str) -> Option<&'static str> {
    table.iter().find(|(words, _)| words.contains(&word)).map(|&(_, answer)| answer)
}
