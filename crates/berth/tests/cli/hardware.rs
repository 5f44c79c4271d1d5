//! `doctor --hardware`, on stand-ins for NVML, CUDA, `nvidia-smi` and PyTorch.

use std::fs;
use std::process::Stdio;

use berth_api::Check;
use berth_api::Verdict::{self, Failed, Ok as Passed, Warning};
use fake_cuda::{Card, FakeCuda};
use fake_nvml::{FakeNvml, Gpu, Machine};
use rustix::process::Signal;

use crate::lab::{Lab, Said, eventually, signal};

const LIMITS: [&str; 2] = ["limit", "limit, expandable"];

struct Bench {
    lab: Lab,
    nvml: FakeNvml,
    cuda: FakeCuda,
}

struct Report(Vec<Check>);

impl Bench {
    /// Only `nvidia-smi` is on its `PATH`. `differ` changes what CUDA says of each card.
    fn new(gpus: Vec<Gpu>, differ: impl Fn(&mut Card)) -> Self {
        let nvml = FakeNvml::install(Machine::new(gpus));
        let card = |gpu: &Gpu| {
            let mut card = Card::new(gpu.total_mib - gpu.reserved_mib);
            card.uuid.clone_from(&gpu.uuid);
            differ(&mut card);
            card
        };
        let cuda = FakeCuda::without_nvml(nvml.state().gpus.iter().map(card).collect());
        let mut lab = Lab::new();
        lab.set("LD_LIBRARY_PATH", std::env::join_paths([nvml.dir(), cuda.dir()]).unwrap());
        for (variable, directory) in [("PATH", "bin"), ("PYTHONPATH", "lib"), ("TMPDIR", "tmp")] {
            fs::create_dir(lab.path(directory)).unwrap();
            lab.set(variable, lab.path(directory));
        }
        lab.write("lib/torch.py", include_str!("hardware/torch.py"));
        let bench = Self { lab, nvml, cuda };
        bench.smi_prints(&bench.smi_rows());
        bench
    }

    /// Installs `python3`, which runs these shell commands first.
    fn with_python(self, first: &str) -> Self {
        let python = std::env::var("BERTH_TEST_PYTHON").expect("BERTH_TEST_PYTHON should be set");
        self.lab.install("bin/python3", &format!("{first}\nexec '{python}' \"$@\""));
        self
    }

    fn smi_rows(&self) -> String {
        let row = |gpu: &Gpu| {
            let mig = gpu.mig.as_ref().map(|mig| if mig.current { "Enabled" } else { "Disabled" });
            format!(
                "{}, {}, 0, {}, {}\n",
                gpu.uuid,
                gpu.total_mib,
                mig.unwrap_or("[N/A]"),
                gpu.name
            )
        };
        self.nvml.state().gpus.iter().map(row).collect()
    }

    fn smi_prints(&self, rows: &str) {
        self.lab.install("bin/nvidia-smi", &format!("printf %s '{rows}'"));
    }

    fn check(&self, flags: &str) -> Report {
        let report = Report::from(self.lab.berth(&format!("doctor --hardware --json {flags}")));
        assert_eq!(fs::read_dir(self.lab.path("tmp")).unwrap().count(), 0, "it left files");
        report
    }
}

impl From<Said> for Report {
    fn from(said: Said) -> Self {
        let checks: Vec<Check> = serde_json::from_str(&said.stdout).expect(&said.stderr);
        assert_eq!(said.status, i32::from(checks.iter().any(|check| check.verdict == Failed)));
        Self(checks)
    }
}

impl Report {
    #[track_caller]
    fn has(&self, name: &str, verdict: Verdict, text: &str) -> &Self {
        let is_it = |check: &Check| {
            check.name == name && check.verdict == verdict && check.message.contains(text)
        };
        assert!(self.0.iter().any(is_it), "no {verdict:?} {name} with {text:?} in {:#?}", self.0);
        self
    }
}

fn one_t4() -> Bench {
    Bench::new(vec![Gpu::t4()], |_| {})
}

#[test]
fn no_gpu_is_a_failure_and_virtual_ones_do_not_count() {
    let lab = Lab::with_virtual("dgx-a100");
    lab.ok("run -- true");
    Report::from(lab.berth("doctor --hardware --json")).has("discovery", Failed, "there is no GPU");
}

#[test]
fn discovery_is_compared_with_nvidia_smi() {
    let bench = Bench::new(vec![Gpu::t4(), Gpu::a30()], |_| {});
    let rows = bench.smi_rows();
    bench.check("").has("discovery", Passed, "2 GPUs").has("whole gpu", Warning, "not tried");
    for (old, new, verdict, text) in [
        ("15360", "15000", Failed, "GPU 0's memory is 15360 MiB to Berth and 15000 MiB"),
        ("A30", "A40", Failed, "GPU 1's name"),
        ("Disabled", "Enabled", Failed, "GPU 1's MIG mode"),
        ("GPU-", "GPU-0", Failed, "GPU 0's UUID"),
        (rows.lines().next().unwrap(), "", Failed, "finds 2 GPUs, and nvidia-smi 1"),
        ("24576", "[Insufficient Permissions]", Warning, "no memory for GPU 1"),
    ] {
        bench.smi_prints(&rows.replace(old, new));
        bench.check("").has("discovery", verdict, text);
    }
    bench.lab.install("bin/nvidia-smi", "echo 'version mismatch'; exit 18");
    bench.check("").has("discovery", Failed, "version mismatch");
    fs::remove_file(bench.lab.path("bin/nvidia-smi")).unwrap();
    bench.check("").has("discovery", Warning, "not tried");
}

#[test]
fn a_missing_card_or_python_is_bad_input() {
    let bench = one_t4();
    for (flag, text) in [("--gpu 3", "choose 0"), ("--python nowhere", "\"nowhere\"")] {
        let said = bench.lab.berth(&format!("doctor --hardware {flag}"));
        assert!(said.status == 2 && said.stderr.contains(text), "{said:?}");
    }
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn a_sound_machine_passes_and_is_left_as_it_was() {
    let bench = Bench::new(vec![Gpu::a30().mig_on(), Gpu::a30()], |_| {}).with_python("");
    let report = bench.check("");
    report.has("whole gpu", Passed, "GPU 1 alone");
    for name in LIMITS {
        report.has(name, Passed, "share of 4096 MiB on GPU 1, and its neighbour went on");
    }
    assert_eq!(bench.nvml.calls(), []);
    assert!(bench.lab.server_pid().is_none());
    // Its server has let go of the cards.
    bench.lab.ok("run --gpus 1 -- /bin/true");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn the_running_server_is_used_on_the_card_asked_for() {
    let bench = Bench::new(vec![Gpu::t4(); 3], |_| {}).with_python("");
    let busy = bench.lab.await_state(bench.lab.submit("--gpus 1 -- /bin/sleep 600"), "running");
    assert_eq!(busy["devices"][0]["gpu"], 0);
    bench.check("--gpu 2").has("whole gpu", Passed, "GPU 2").has("limit", Passed, "GPU 2");
    bench.check("--gpu 0").has("whole gpu", Warning, "not tried: GPU 0: it is in use");
    assert_eq!(bench.lab.job(2)["name"], "hardware-check");
    eventually(|| Some(bench.lab.json("jobs")).filter(|jobs| jobs[1].is_null()).ok_or("jobs left"));
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn a_job_on_the_wrong_card_or_without_cuda_fails() {
    let bench = Bench::new(vec![Gpu::t4()], |card| card.uuid = Card::new(0).uuid).with_python("");
    bench.check("").has("whole gpu", Failed, "a job given GPU 0, which is GPU-");
    fs::write(bench.cuda.dir().join("libcuda.so.1"), "").unwrap();
    let report = bench.check("");
    for name in ["whole gpu", "limit", "interposer"] {
        report.has(name, Failed, "libcuda.so.1");
    }
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn a_limit_that_is_missing_early_or_starves_the_neighbour_fails() {
    let unlimited = one_t4().with_python("unset LD_PRELOAD").check("");
    unlimited.has("interposer", Warning, "not tried");
    let with_memory =
        |mib| Bench::new(vec![Gpu::t4()], |card| card.memory_mib = mib).with_python("").check("");
    let (tiny, small) = (with_memory(2000), with_memory(3500));
    tiny.has("whole gpu", Failed, "only allocated");
    for name in LIMITS {
        unlimited.has(name, Failed, "was not stopped");
        tiny.has(name, Failed, "stopped early");
        small.has(name, Failed, "the neighbour: RuntimeError: CUDA out of memory");
    }
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn what_pytorch_cannot_do_is_not_a_pass() {
    let bench = one_t4().with_python("");
    let torch = bench.lab.read("lib/torch.py");
    bench.lab.write("lib/torch.py", torch + "_expandable = False\n");
    bench.check("").has("limit", Passed, "").has(LIMITS[1], Warning, "no expandable segments");
    bench.lab.write("lib/torch.py", "raise ModuleNotFoundError(name='torch')");
    bench.check("").has("whole gpu", Passed, "").has("limit", Warning, "has no PyTorch");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn a_high_cost_and_uncounted_memory_are_remarked_on() {
    let bench = one_t4().with_python("");
    for (slow_ns, verdict) in [(5200, Passed), (9000, Warning)] {
        let clock = format!(
            "import itertools, os, time
step = {slow_ns} if os.getenv('LD_PRELOAD') else 5000
time.perf_counter_ns = itertools.count(0, step * 1000).__next__"
        );
        bench.lab.write("lib/sitecustomize.py", clock);
        let text = format!("{slow_ns} ns with the interposer and 5000 ns without");
        bench.check("").has("interposer", verdict, &text);
    }
    bench.lab.write("used", "0\n");
    let row = bench.smi_rows().replace(", 0,", ", $used,");
    let growing = format!("read used < used; echo $((used + 5000)) > used; echo \"{row}\"");
    bench.lab.install("bin/nvidia-smi", &growing);
    bench.check("").has("limit", Warning, "but nvidia-smi saw 5000 MiB");
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn mig_is_carved_on_request_and_turned_off_again() {
    let bench = Bench::new(vec![Gpu::a30()], |_| {}).with_python("");
    // The stand-in for CUDA knows nothing of instances, and shows the job the whole card.
    bench.check("--mig").has("mig", Failed, "which is MIG-").has("mig mode", Passed, "off");

    let cards = bench.cuda.dir().join("cards").display().to_string();
    let learn =
        format!("case $BERTH_GPU_UUIDS in MIG-*) echo $BERTH_GPU_UUIDS 5952 100 > {cards}; esac");
    let bench = bench.with_python(&learn);
    bench.check("--mig").has("mig", Passed, "a 1g.6gb of GPU 0 alone");
    assert!(!bench.nvml.state().gpus[0].is_mig_on());
}

#[test]
#[ignore = "needs BERTH_TEST_PYTHON"]
fn ctrl_c_still_restores_mig_mode() {
    let stall = "case $BERTH_GPU_UUIDS in MIG-*) echo > stalled; exec /bin/sleep 600; esac";
    let bench = Bench::new(vec![Gpu::a30()], |_| {}).with_python(stall);
    let mut doctor = bench.lab.command("doctor --hardware --mig --json");
    let doctor = doctor.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| fs::metadata(bench.lab.path("stalled")));
    assert!(bench.nvml.state().gpus[0].is_mig_on());
    signal(&doctor, Signal::INT);
    let report = Report::from(Said::from(doctor.wait_with_output().unwrap()));
    report.has("hardware", Failed, "interrupted").has("mig mode", Passed, "off");
    assert!(!bench.nvml.state().gpus[0].is_mig_on());
}
