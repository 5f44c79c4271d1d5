//! Whether the container runtime has CDI. One without it starts a pod with no GPU, and says nothing.

use std::fs;

use berth_node::Host;

const DEFAULT_CONFIG: &str = "/etc/containerd/config.toml";

/// What is known to be wrong with a runtime whose version is, say, `containerd://1.7.24`.
pub fn lack_of_cdi(version: &str, host: &Host) -> Option<String> {
    let (name, number) = version.split_once("://")?;
    let mut parts = number.trim_start_matches('v').split('.').map(|part| part.parse::<u32>().ok());
    let release = (parts.next()??, parts.next()??);
    let too_old =
        |least| Some(format!("{name} {number} has no CDI; upgrade it to {least} or later"));
    match name {
        "cri-o" if release < (1, 23) => too_old("1.23"),
        "containerd" if release < (1, 7) => too_old("1.7"),
        "containerd" => {
            let configs = host.pids().filter_map(|pid| config_of(host, pid));
            let verdicts = configs.map(|(path, text)| {
                let is_on = text.and_then(|text| enables_cdi(&text, release >= (2, 0)));
                (is_on == Some(false)).then_some(path)
            });
            // There may be several, such as Docker's, and any of them could be the kubelet's.
            let path = verdicts.collect::<Option<Vec<_>>>()?.pop()?;
            Some(format!("containerd has CDI off; set enable_cdi = true in {path} and restart it"))
        }
        _ => None,
    }
}

/// If the process is a containerd: its configuration's path and, if that can be known, its text.
fn config_of(host: &Host, pid: u32) -> Option<(String, Option<String>)> {
    host.read(pid, "comm").filter(|name| name.trim_end() == "containerd")?;
    let arguments = host.read(pid, "cmdline")?;
    let mut words = arguments.split(['\0', '=']);
    let named = words.find(|word| matches!(*word, "-c" | "--config")).and(words.next());
    let path = named.unwrap_or(DEFAULT_CONFIG);
    let text = match fs::read_to_string(host.proc_dir.join(format!("{pid}/root/{path}"))) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && named.is_none() => {
            Some(String::new())
        }
        text => text.ok(),
    };
    Some((path.to_owned(), text))
}

/// `None` where another file may have the last word.
fn enables_cdi(config: &str, by_default: bool) -> Option<bool> {
    let value = |key: &str| {
        let settings = config.lines().filter_map(|line| line.split('#').next()?.split_once('='));
        let mut own = settings.filter(|(name, _)| name.trim().rsplit('.').next() == Some(key));
        own.next().map(|(_, value)| value.trim())
    };
    let stands_alone = value("imports").is_none_or(|files| files == "[]");
    stands_alone.then(|| value("enable_cdi").map_or(by_default, |value| value == "true"))
}
