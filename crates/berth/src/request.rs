//! The flags that `run` and `submit` share, and the submission that they make.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use berth_api::{Io, Job, OsText, Request, Submission};
use berth_core::mig::MigRequest;
use berth_core::units::{Mib, MilliCpus, parse_duration};
use berth_core::words::count;
use berth_gpu::virtual_gpus::VirtualSpec;
use rustix::fs::{Access, Mode};

use crate::failure::Failure;
use crate::output::note;

/// Below this, a CUDA context leaves a share little or nothing.
const SMALL_SHARE: Mib = Mib(512);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Request")]
pub struct RequestFlags {
    /// Devices per node: whole GPUs, or that many of --mig or --gpu-mem
    #[arg(long, value_name = "[MODEL[,MODEL]:]N", value_parser = parse_gpus, allow_negative_numbers = true)]
    gpus: Option<Gpus>,
    /// A MIG device, by slices (2, or 3/2 for GI/CI) or by profile (3g.20gb)
    #[arg(long, value_name = "GI[/CI]", allow_negative_numbers = true)]
    mig: Option<MigRequest>,
    /// A share of a GPU with this much memory, CUDA contexts included
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    gpu_mem: Option<Mib>,
    /// Run the share under MPS, with at most this percentage of the card's compute
    #[arg(long, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(1..=100))]
    mps: Option<u8>,
    /// Only cards with at least this much memory
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    min_gpu_mem: Option<Mib>,
    /// CPUs per node, which may be fractional [default: those near its GPUs, or 1 with no GPU]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    cpus: Option<MilliCpus>,
    /// Host memory per node
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    mem: Option<Mib>,
    /// Nodes; the command runs once on each
    #[arg(long, value_name = "N", value_parser = parse_count, allow_negative_numbers = true)]
    nodes: Option<usize>,
    /// A time limit, such as 90m or 2h30m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
    time: Option<Duration>,
    /// The job's name [default: the command's]
    #[arg(long)]
    name: Option<String>,
    /// Run in this container image, under Apptainer, Enroot or Podman
    #[arg(long)]
    image: Option<OsString>,
    /// Let the job be stopped and run again from its beginning, as after a GPU fault or a reboot
    #[arg(long, visible_alias = "requeue")]
    restartable: bool,
    /// Set a variable on top of your own environment; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<OsString>,
    /// Write output to this file, where %j is the job's number and %x its name
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Virtual GPUs for a server that has yet to start, such as dgx-h100 or a100-40gb:2
    #[arg(long = "virtual", value_name = "SPEC")]
    virtual_spec: Option<String>,
}

#[derive(Debug, Clone)]
struct Gpus {
    models: Option<String>,
    count: usize,
}

impl RequestFlags {
    /// The submission, checked as far as it can be without a server, and the job that it will be.
    pub fn submission(
        self,
        command: Vec<OsString>,
        script: Option<Vec<u8>>,
        io: Io,
    ) -> Result<(Submission, Job), Failure> {
        let has_kind = self.mig.is_some() || self.gpu_mem.is_some();
        if has_kind && self.gpus.as_ref().is_some_and(|gpus| gpus.count == 0) {
            return Err(Failure::BadInput(
                "--gpus 0 leaves no device for --mig or --gpu-mem; drop one of them".into(),
            ));
        }
        let virtual_spec = self.virtual_spec.as_deref().map(VirtualSpec::parse).transpose()?;
        let mut submission = Submission {
            name: self.name,
            request: Request {
                nodes: self.nodes.unwrap_or(1),
                gpus: self
                    .gpus
                    .as_ref()
                    .map_or(usize::from(self.min_gpu_mem.is_some()), |gpus| gpus.count),
                gpu_model: self.gpus.and_then(|gpus| gpus.models),
                mig: self.mig.map(|mig| mig.to_string()),
                gpu_memory_mib: self.gpu_mem.map(|size| size.0),
                compute_percent: self.mps,
                min_gpu_memory_mib: self.min_gpu_mem.map(|size| size.0),
                cpus: self.cpus.map(MilliCpus::as_cpus),
                memory_mib: self.mem.map(|size| size.0),
                time_limit_s: self.time.map(|limit| limit.as_secs()),
            },
            command: command.into_iter().map(OsText::from).collect(),
            script: script.map(OsText::from),
            directory: directory()?.into(),
            environment: environment(self.env)?,
            umask: umask(),
            output: self.output.map(checked_output).transpose()?.map(OsText::from),
            io,
            image: self.image.map(OsText::from),
            restartable: self.restartable,
            virtual_spec: virtual_spec.map(|spec| spec.to_string()),
        };
        let (job, _) = submission.settle()?;
        Ok((submission, job))
    }
}

/// A flag pasted from a web page would otherwise be taken for the command or the script.
pub fn check_first_word(words: &[OsString]) -> Result<(), Failure> {
    let word = words.first().map(|word| word.to_string_lossy()).unwrap_or_default();
    match berth_text::typographic_character(&word.chars().take(1).collect::<String>()) {
        Some(found) => Err(Failure::BadInput(format!("in {word}, {found}"))),
        None => Ok(()),
    }
}

/// Points out what an accepted request may not have meant.
pub fn remark_on(request: &Request) {
    if let Some(share) = request.gpu_memory_mib.map(Mib).filter(|&share| share < SMALL_SHARE) {
        note(format!(
            "warning: a CUDA context alone takes hundreds of MiB, so a share of {share} may be too small"
        ));
    }
    if request.nodes > 1 && request.gpus > 0 {
        let (each, all) = (count(request.gpus, "GPU"), request.gpus * request.nodes);
        note(format!("{} nodes with {each} each: {all} GPUs in all", request.nodes));
    }
}

fn parse_gpus(text: &str) -> Result<Gpus, String> {
    let (models, count) = match text.rsplit_once(':') {
        Some((models, count)) => (Some(models), count),
        None if text.starts_with(char::is_alphabetic) => (Some(text), "1"),
        None => (None, text),
    };
    let count = count
        .parse()
        .map_err(|_| "write a count from 0, or models and a count, such as 2 or a100,h100:2")?;
    Ok(Gpus { models: models.map(str::to_owned), count })
}

fn parse_count(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|&count| count > 0).ok_or("write a whole number from 1")
}

/// The directory as the user's shell names it, symbolic links and all.
fn directory() -> Result<PathBuf, Failure> {
    let identity = |path: &PathBuf| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    let real = env::current_dir().map_err(|error| {
        Failure::BadInput(format!("the current directory is unusable: {error}"))
    })?;
    let named = env::var_os("PWD").map(PathBuf::from);
    Ok(named
        .filter(|named| named.is_absolute() && identity(named) == identity(&real))
        .unwrap_or(real))
}

fn environment(settings: Vec<OsString>) -> Result<BTreeMap<String, OsText>, Failure> {
    let own =
        env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value.into()));
    let mut environment: BTreeMap<String, OsText> =
        own.filter(|(name, _)| !name.contains('=')).collect();
    for setting in settings {
        let mut halves = setting.as_bytes().splitn(2, |&byte| byte == b'=');
        let name = String::from_utf8_lossy(halves.next().unwrap_or_default()).into_owned();
        match halves.next() {
            _ if name == "CUDA_VISIBLE_DEVICES" => {
                return Err(Failure::BadInput(format!(
                    "--env {name}: Berth sets it; ask for devices with --gpus"
                )));
            }
            Some(value) => drop(environment.insert(name, value.to_vec().into())),
            None if environment.contains_key(&name) => {}
            None => {
                return Err(Failure::BadInput(format!(
                    "--env {name}: it is not set here; write {name}=VALUE"
                )));
            }
        }
    }
    Ok(environment)
}

/// A job that cannot open its output fails only once its turn has come, perhaps hours from now.
fn checked_output(path: PathBuf) -> Result<PathBuf, Failure> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let mistake = match parent {
        _ if path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/") => {
            format!("it is a directory; name a file, such as {}", path.join("%j.log").display())
        }
        Some(parent) if !parent.is_dir() => {
            format!("there is no directory {}; create it first", parent.display())
        }
        _ if rustix::fs::access(
            if path.exists() { &path } else { parent.unwrap_or(".".as_ref()) },
            Access::WRITE_OK,
        )
        .is_err() =>
        {
            "you may not write there".to_owned()
        }
        _ => return Ok(path),
    };
    Err(Failure::BadInput(format!("--output {}: {mistake}", path.display())))
}

fn umask() -> u32 {
    let mask = rustix::process::umask(Mode::empty());
    rustix::process::umask(mask);
    mask.as_raw_mode()
}
