//! Shares that use CUDA, on a stand-in driver whose contexts cost 100 MiB.

use fake_cuda::{Card, FakeCuda, Route};

use crate::lab::{Lab, eventually};

fn cuda(mib: u64) -> FakeCuda {
    FakeCuda::install(vec![Card::new(mib)])
}

fn await_log(lab: &Lab, job: u64) -> String {
    eventually(|| {
        Some(lab.ok(&format!("logs {job}"))).filter(|log| log.ends_with("hold\n")).ok_or(job)
    })
}

#[test]
fn a_share_runs_out_at_its_limit_however_it_finds_the_driver() {
    let (lab, cuda) = (Lab::with_virtual("t4"), cuda(15_360));
    for (job, route) in (1..).zip([Route::Linked, Route::Dlsym, Route::ProcAddress]) {
        let said = lab.berth(&format!(
            "run --gpu-mem 1G -- {:?} context alloc 924 alloc 1 check",
            cuda.client(route)
        ));
        assert_eq!(said.stdout, "context: ok\nalloc: ok\nalloc: out of memory\n");
        assert!(said.stderr.contains("ran out of GPU memory at its limit of 1 GiB"), "{said:?}");
        let job = lab.job(job);
        assert_eq!(
            [&job["reason"]["code"], &job["devices"][0]["limit"]],
            ["gpu_out_of_memory", "interposer"]
        );
    }
}

#[test]
fn jobs_that_start_together_each_get_their_own_limit() {
    let (lab, cuda) = (Lab::with_virtual("v100-32gb"), cuda(32_768));
    let client = cuda.client(Route::ProcAddress);
    for sizes in [[1024, 30_480], [30_480, 1024]] {
        lab.submit("-- true");
        lab.ok("drain 0");
        let jobs = sizes
            .map(|mib| lab.submit(&format!("--gpu-mem {mib}M -- {client:?} context fill 4 hold")));
        lab.ok("resume 0");
        for (job, mib) in jobs.into_iter().zip(sizes) {
            assert!(await_log(&lab, job).contains(&format!("fill: {} MiB", mib - 100)));
        }
        lab.end(&jobs);
    }
}

#[test]
fn sixty_four_limited_jobs_share_one_card() {
    let (lab, cuda) = (Lab::with_virtual("v100-32gb"), cuda(32_768));
    let line = format!("--gpu-mem 500M -- {:?} context fill 10 hold", cuda.client(Route::Dlsym));
    for job in [(); 64].map(|()| lab.submit(&line)) {
        assert!(await_log(&lab, job).contains("fill: 400 MiB"));
    }
}

#[test]
fn only_devices_that_are_shared_get_the_interposer() {
    let mut lab = Lab::new();
    lab.set("BERTH_HOME", lab.path("a home with spaces"));
    for (job, (request, limit)) in
        (1..).zip([("--gpus 1", "whole"), ("--mig 3", "gi"), ("--mig 3/1", "interposer")])
    {
        let maps = lab.ok(&format!("run --virtual a100-40gb {request} -- cat /proc/self/maps"));
        assert_eq!(maps.contains("libberth-limit"), limit == "interposer");
        assert_eq!(lab.job(job)["devices"][0]["limit"], limit);
    }
    assert!(lab.ok("show 3").contains("the CUDA interposer\n"), "no watchdog sees a virtual card");
}
