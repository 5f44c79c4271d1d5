//! How a job's script is run. It is handed to its interpreter rather than executed, which works on
//! a `noexec` mount too.
//!
//! `module` is a shell function, which a job inherits only if bash both exported it and runs the
//! script. Lmod and Environment Modules each keep its definition under `$MODULESHOME/init`.

use berth_api::OsText;

pub const DEFAULT_SHELL: &str = "/bin/sh";
const WITH_MODULES: &str =
    r#"if [ -r "$MODULESHOME/init/sh" ]; then . "$MODULESHOME/init/sh" || :; fi; . "$0""#;

/// The words that go before the script's path.
pub fn interpreter(script: &[u8], has_modules: bool) -> Vec<OsText> {
    // Linux reads a `#!` line as a program, and the rest as one argument.
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let line = first_line.strip_prefix(b"#!").map(<[u8]>::trim_ascii);
    let line = line.filter(|line| !line.is_empty()).unwrap_or(DEFAULT_SHELL.as_bytes());
    let mut words: Vec<_> =
        line.splitn(2, u8::is_ascii_whitespace).map(<[u8]>::trim_ascii).collect();
    let is_plain_shell = match words[..] {
        [b"/bin/sh" | b"/usr/bin/sh"] | [b"/usr/bin/env", b"sh"] => true,
        [b"/bin/sh" | b"/usr/bin/sh", [b'-', flags @ ..]] => {
            !flags.is_empty() && flags.iter().all(|flag| b"eux".contains(flag))
        }
        _ => false,
    };
    if has_modules && is_plain_shell {
        words.extend([b"-c", WITH_MODULES.as_bytes()]);
    }
    words.into_iter().map(|word| word.to_vec().into()).collect()
}

/// A value for `BASH_ENV`, which bash expands itself and then reads before any script.
pub const BASH_MODULES: &str = "$MODULESHOME/init/bash";
