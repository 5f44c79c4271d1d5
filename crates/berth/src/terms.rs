//! The flags that `update` shares with `run` and `submit`: what a job asks for, and where it queues.

use std::time::Duration;

use berth_api::{Request, Update};
use berth_core::mig::MigRequest;
use berth_core::request::IoRates;
use berth_core::topology::Segment;
use berth_core::traffic::{Traffic, TrafficError};
use berth_core::units::{Mib, MilliCpus, parse_count, parse_duration};

use crate::failure::Failure;

#[derive(Debug, Clone, clap::Args)]
pub struct Terms {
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
    /// Hold each whole GPU to this many watts while the job runs
    #[arg(long, value_name = "WATTS", value_parser = parse_watts, allow_negative_numbers = true)]
    power_cap: Option<u32>,
    /// Book this much of a file system's bandwidth for each node, as in scratch:2GB/s
    #[arg(long, value_name = "NAME:RATE[,...]")]
    io: Option<IoRates>,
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
    pub name: Option<String>,
    /// The queue to wait in [default: default]
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
    /// Higher goes first; only administrators may go above 0
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// Run in this reservation
    #[arg(long, value_name = "NAME")]
    pub reservation: Option<String>,
    /// Keep all nodes in one domain of this level of the topology, such as rack
    #[arg(long, value_name = "LEVEL")]
    within: Option<String>,
    /// Like --within, but spread out after waiting for a while
    #[arg(long, value_name = "LEVEL")]
    prefer: Option<String>,
    /// Take nodes in groups of N, each inside one domain [default level: the innermost]
    #[arg(long, value_name = "N[:LEVEL]")]
    segment: Option<Segment>,
    /// What each step sends, as in all-reduce:4GiB,compute=800ms, so that the fastest nodes are chosen
    #[arg(long, value_name = "TRAFFIC", value_parser = parse_comm)]
    comm: Option<String>,
    /// Use only these nodes, as in gpu[01-04],big
    #[arg(long, value_name = "NODES")]
    on: Option<String>,
    /// Keep off these nodes
    #[arg(long, value_name = "NODES")]
    not_on: Option<String>,
    /// Only whole GPUs of which every two are joined by NVLink
    #[arg(long)]
    nvlink: bool,
    /// Take every CPU of each node, and unless with --mig or --gpu-mem every GPU
    #[arg(long, conflicts_with = "cpus")]
    exclusive: bool,
}

#[derive(Debug, Clone)]
pub struct Gpus {
    pub models: Option<String>,
    pub count: usize,
}

impl Terms {
    pub fn request(&self) -> Result<Request, Failure> {
        let has_kind = self.mig.is_some() || self.gpu_mem.is_some();
        if has_kind && self.gpus.as_ref().is_some_and(|gpus| gpus.count == 0) {
            return Err(Failure::BadInput(
                "--gpus 0 leaves no device for --mig or --gpu-mem; drop one of them".into(),
            ));
        }
        let gpus = self.gpus.as_ref();
        Ok(Request {
            nodes: self.nodes.unwrap_or(1),
            gpus: gpus.map_or(usize::from(self.min_gpu_mem.is_some()), |gpus| gpus.count),
            gpu_model: gpus.and_then(|gpus| gpus.models.clone()),
            mig: self.mig.as_ref().map(MigRequest::to_string),
            gpu_memory_mib: self.gpu_mem.map(|size| size.0),
            compute_percent: self.mps,
            min_gpu_memory_mib: self.min_gpu_mem.map(|size| size.0),
            cpus: self.cpus.map(MilliCpus::as_cpus),
            memory_mib: self.mem.map(|size| size.0),
            time_limit_s: self.time.map(|limit| limit.as_secs()),
            within: self.within.clone(),
            prefer: self.prefer.clone(),
            segment_size: self.segment.as_ref().map(|segment| segment.size),
            segment_level: self.segment.as_ref().and_then(|segment| segment.level.clone()),
            on: self.on.clone(),
            not_on: self.not_on.clone(),
            nvlink: self.nvlink,
            power_cap_w: self.power_cap,
            io_bytes_per_s: self
                .io
                .as_ref()
                .filter(|rates| !rates.is_empty())
                .map(|rates| rates.0.iter().map(|(name, rate)| (name.clone(), rate.0)).collect()),
            comm: self.comm.clone().filter(|text| !text.is_empty()),
            all_cpus: self.exclusive,
            all_memory: false,
        })
    }

    /// `--gpus`, `--mig` and `--gpu-mem` mean something only together, so one replaces them all.
    pub fn update(self) -> Result<Update, Failure> {
        let names_devices = self.gpus.is_some() || self.mig.is_some() || self.gpu_mem.is_some();
        let mut request = self.request()?.fields();
        request.retain(|field, value| match field.as_str() {
            "gpus" | "gpu_model" | "mig" | "gpu_memory_mib" => names_devices,
            "compute_percent" | "min_gpu_memory_mib" | "power_cap_w" => {
                names_devices || !value.is_null()
            }
            "nodes" => self.nodes.is_some(),
            "all_cpus" => self.exclusive || self.cpus.is_some(),
            "all_memory" => self.mem.is_some(),
            "nvlink" => self.nvlink,
            "io_bytes_per_s" => self.io.is_some(),
            "comm" => self.comm.is_some(),
            "segment_level" => self.segment.is_some(),
            _ => !value.is_null(),
        });
        for level in request.values_mut().filter(|value| *value == "") {
            level.take();
        }
        let Self { name, queue, priority, reservation, .. } = self;
        Ok(Update { name, queue, priority, reservation, request })
    }
}

pub fn parse_gpus(text: &str) -> Result<Gpus, String> {
    let (models, count) = match text.rsplit_once(':') {
        Some((models, count)) => (Some(models), count),
        None if text.starts_with(char::is_alphabetic) => (Some(text), "1"),
        None => (None, text),
    };
    let is_numbers =
        |mark| count.split(mark).all(|part| part.bytes().all(|it| it.is_ascii_digit()));
    let count = count.parse().map_err(|_| match () {
        () if count.contains('.') && is_numbers('.') => {
            "for a part of a GPU, use --gpu-mem or --mig"
        }
        () if count.contains(',') && is_numbers(',') => "write how many GPUs; Berth chooses which",
        () => "write a count from 0, or models and a count, such as 2 or a100,h100:2",
    })?;
    Ok(Gpus { models: models.map(str::to_owned), count })
}

/// Empty, to drop it from a job.
fn parse_comm(text: &str) -> Result<String, TrafficError> {
    if text.is_empty() { Ok(String::new()) } else { Ok(text.parse::<Traffic>()?.to_string()) }
}

fn parse_watts(text: &str) -> Result<u32, &'static str> {
    let number = text.strip_suffix(['W', 'w']).unwrap_or(text);
    number.trim_end().parse().map_err(|_| "write a whole number of watts, such as 300")
}
