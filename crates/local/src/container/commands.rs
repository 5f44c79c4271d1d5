//! Each runtime's command line, up to the job's own command.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStringExt;
use std::process::Command;
use std::{env, process};

use berth_api::OsText;
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capability_is_in_bounding_set};

use super::image::Image;
use super::{Container, Mount, Runtime};

/// These describe the host's files or devices, and would mislead a program in an image.
const HOST_VARIABLES: [&str; 10] = [
    "HOME",
    "HOSTNAME",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NVIDIA_VISIBLE_DEVICES",
    "PATH",
    "PWD",
    "SHELL",
    "TMPDIR",
    "XDG_RUNTIME_DIR",
];

/// Enroot has no option for a directory.
const IN_DIRECTORY: [&str; 3] = ["/bin/sh", "-c", r#"cd "$0" && exec "$@""#];

pub(super) fn apptainer(
    command: &mut Command,
    container: &Container,
    image: &Image,
) -> Result<(), String> {
    // Without --no-eval a shell would expand the variables' values.
    command.args(["--quiet", "exec", "--no-eval", "--pwd"]).arg(&container.directory);
    if !container.gpu_uuids.is_empty() {
        command.arg("--nv");
    }
    if geteuid().is_root() {
        // It asks for every capability, and fails where root has been denied one.
        let denied = CapabilitySet::all().iter_names();
        for (name, _) in denied.filter(|&(_, one)| capability_is_in_bounding_set(one) == Ok(false))
        {
            command.arg(format!("--drop-caps=CAP_{name}"));
        }
    } else if File::options().read(true).write(true).open("/dev/fuse").is_err() {
        command.arg("--unsquash");
    }
    for mount in &container.mounts {
        command.arg("--mount").arg(csv_mount(Runtime::Apptainer, mount)?);
    }
    for (name, value) in &container.variables {
        command.env(format!("APPTAINERENV_{name}"), value);
    }
    command.arg(image.name_for(Runtime::Apptainer));
    Ok(())
}

pub(super) fn enroot(
    command: &mut Command,
    container: &Container,
    image: &Image,
) -> Result<(), String> {
    command.args(["start", "--rw"]);
    if !container.is_confined && !container.gpu_uuids.is_empty() {
        command.env("ENROOT_RESTRICT_DEV", "y");
    }
    for Mount { path, is_writable } in &container.mounts {
        refuse_any(
            b" \t\n\r\x0b\x0c:\\",
            "white space, a colon or a backslash",
            Runtime::Enroot,
            path,
        )?;
        let access: &[u8] = if *is_writable { b"rw" } else { b"ro" };
        let options = [b"x-create=auto,rbind,", access].concat();
        let fields = [path.as_bytes(), path.as_bytes(), b"none", &options];
        command.arg("--mount").arg(OsString::from_vec(fields.join(&b':')));
    }
    // It keeps the environment in a file, one variable to a line.
    let is_one_line = |value: &OsStr| !value.as_encoded_bytes().contains(&b'\n');
    // Its hook prefers the caller's value to the container's.
    let visible = if container.gpu_uuids.is_empty() {
        "void".to_owned()
    } else {
        container.gpu_uuids.join(",")
    };
    command.env("NVIDIA_VISIBLE_DEVICES", &visible);
    pass_environment(command, container, is_one_line);
    command.arg("--env").arg(format!("NVIDIA_VISIBLE_DEVICES={visible}"));
    if env::var_os("NVIDIA_DRIVER_CAPABILITIES").is_none() {
        command.args(["--env", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"]);
    }
    command.arg(image.name_for(Runtime::Enroot)).args(IN_DIRECTORY).arg(&container.directory);
    Ok(())
}

pub(super) fn podman(
    command: &mut Command,
    container: &Container,
    image: &Image,
) -> Result<(), String> {
    // Either systemd or a cgroup of its own would take the container out of the job's.
    command.args(["--cgroup-manager=cgroupfs", "run", "--cgroups=disabled", "--rm"]);
    // Without an init the command would be process 1, which ignores TERM.
    command.args(["--init", "--interactive", "--entrypoint=", "--log-driver=none"]);
    command.args(["--network=host", "--ipc=host", "--security-opt=label=disable"]);
    // `berth exec` starts further containers for the same task.
    command.arg(format!("--name=berth-{}-{}", container.name, process::id()));
    if io::stdin().is_terminal() {
        command.args(["--tty", "--detach-keys="]);
    }
    if !geteuid().is_root() {
        command.args(["--userns=keep-id", "--group-add=keep-groups"]);
    }
    for uuid in &container.gpu_uuids {
        command.arg(format!("--device=nvidia.com/gpu={uuid}"));
    }
    for device in &container.devices {
        refuse_any(b":", "a colon", Runtime::Podman, device)?;
        command.arg("--device").arg(device);
    }
    for mount in &container.mounts {
        command.arg("--mount").arg(csv_mount(Runtime::Podman, mount)?);
    }
    pass_environment(command, container, |_| true);
    // CUDA images ask for all, which NVIDIA's older hook would grant.
    command.args(["--env", "NVIDIA_VISIBLE_DEVICES=void"]);
    command.arg("--workdir").arg(&container.directory).arg(image.name_for(Runtime::Podman));
    Ok(())
}

/// For the runtimes that pass on nothing by themselves, and show only the job's own GPUs.
fn pass_environment(command: &mut Command, container: &Container, can_pass: fn(&OsStr) -> bool) {
    let is_berths = |name: &str| container.variables.iter().any(|(own, _)| own == name);
    // By name alone, since anyone can read a command line.
    for (name, _) in env::vars_os().filter(|(_, value)| can_pass(value)) {
        let Some(name) = name.to_str().filter(|name| is_identifier(name)) else { continue };
        if !HOST_VARIABLES.contains(&name) && !is_berths(name) {
            command.args(["--env", name]);
        }
    }
    for (name, value) in container.variables.iter().filter(|(_, value)| can_pass(value.as_ref())) {
        let mut setting = OsString::from(format!("{name}="));
        let is_numbered = value.as_bytes().first().is_some_and(u8::is_ascii_digit);
        if name == "CUDA_VISIBLE_DEVICES" && is_numbered && !container.gpu_uuids.is_empty() {
            let from_zero = (0..container.gpu_uuids.len()).map(|number| number.to_string());
            setting.push(from_zero.collect::<Vec<_>>().join(","));
        } else {
            setting.push(value);
        }
        command.arg("--env").arg(setting);
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Apptainer and Podman both read `--mount` as a line of CSV.
fn csv_mount(runtime: Runtime, mount: &Mount) -> Result<OsString, String> {
    refuse_any(b"\n\r", "a line break", runtime, &mount.path)?;
    let pieces: Vec<&[u8]> = mount.path.as_bytes().split(|&byte| byte == b'"').collect();
    let path = pieces.join(&b"\"\""[..]);
    let access: &[u8] = if mount.is_writable { b"" } else { b",ro" };
    let line = [b"type=bind,\"source=", &path[..], b"\",\"destination=", &path, b"\"", access];
    Ok(OsString::from_vec(line.concat()))
}

fn refuse_any(bytes: &[u8], what: &str, runtime: Runtime, path: &OsText) -> Result<(), String> {
    if path.as_bytes().iter().any(|byte| bytes.contains(byte)) {
        let path = path.lossy();
        return Err(format!("{runtime} cannot mount {path:?}, which has {what}; rename it"));
    }
    Ok(())
}
