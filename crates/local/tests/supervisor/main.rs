//! Real supervisors running real processes. Given a role, this program plays the spawner, a
//! client or a server instead.
#![allow(clippy::unwrap_used)]

/// Lists a module's tests. One left out is reported as dead code.
macro_rules! trials {
    (ignored: $($name:ident),* $(,)?) => { trials!(true; $($name),*); };
    ($($name:ident),* $(,)?) => { trials!(false; $($name),*); };
    ($is_ignored:literal; $($name:ident),*) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            vec![$(libtest_mimic::Trial::test(stringify!($name), || {
                $name();
                Ok(())
            }).with_ignored_flag($is_ignored)),*]
        }
    };
}

mod batch;
mod confined;
mod crashes;
mod modules;
mod pipes;
mod rig;
mod terminals;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["play-spawner"] => berth_local::supervisor::spawner_main(),
        ["play-client", socket, session] => rig::play_client(socket, session),
        ["play-server", directory, round] => crashes::play_server(directory, round),
        _ => {
            let trials = [
                batch::trials,
                confined::trials,
                crashes::trials,
                modules::trials,
                pipes::trials,
                terminals::trials,
            ];
            let trials = trials.iter().flat_map(|trials| trials()).collect();
            libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
        }
    }
}
