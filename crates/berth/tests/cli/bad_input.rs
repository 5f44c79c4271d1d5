//! Mistakes get one line, exit status 2 and no job.

use serde_json::json;

use crate::lab::Lab;

fn refusal(lab: &Lab, line: &str) -> String {
    let said = lab.berth(line);
    assert_eq!(
        (said.status, said.stdout.as_str(), said.stderr.lines().count()),
        (2, "", 1),
        "{line}: {said:?}"
    );
    format!("$ berth {line}\n{}\n", said.stderr.replace(lab.home().to_str().unwrap(), "HOME"))
}

#[test]
fn each_mistake_is_named_with_the_choices() {
    let lab = Lab::with_virtual("a100-40gb:1,t4:1");
    lab.ok("run -- true");
    lab.write("train.py", "print(1)");
    let transcript = [
        "submit --mig 5 -- true",
        "submit --mig 2/3 -- true",
        "submit --mig 4/3 -- true",
        "submit --mig 3g.40gb -- true",
        "submit --mig 1 --gpus t4 -- true",
        "submit --mig 1 --gpu-mem 1G -- true",
        "submit --gpu-mem 900G -- true",
        "submit --gpu-mem 512 -- true",
        "submit --gpus -1 -- true",
        "submit --gpus 3 -- true",
        "submit --gpus h100:1 -- true",
        "submit --min-gpu-mem 80G -- true",
        "submit --cpus 65 -- true",
        "submit --mem 1T -- true",
        "submit --nodes 2 -- true",
        "submit --time 90 -- true",
        "submit --gpu 1 -- true",
        "submit --output missing/log -- true",
        "submit --virtual dgx-z9 -- true",
        "submit --gpus 1",
        "submit python train.py",
        "submit train.py",
        "run --gpus 1",
        "run \u{2013}-gpus 1 true",
        "show 99",
        "cancel all",
        "mig enable 2",
        "mig enable first",
        "job",
    ];
    insta::assert_snapshot!(transcript.map(|line| refusal(&lab, line)).concat());
    assert_eq!(lab.json("jobs --all").as_array().unwrap().len(), 1);
}

#[test]
fn a_typo_in_the_settings_stops_the_server_from_starting() {
    let lab = Lab::new();
    lab.configure("[gpus]\nmax_shares = 4\n");
    for line in ["submit -- true", "run -- true", "serve"] {
        let said = refusal(&lab, line);
        assert!(
            said.contains("HOME/berth.toml, line 2: unknown setting `max_shares`")
                && said.contains("`max_sharers`"),
            "{said}"
        );
    }
    assert!(refusal(&lab, "serve --config absent.toml").contains("absent.toml: No such file"));
}

#[test]
fn a_dry_run_needs_no_server() {
    let lab = Lab::new();
    let line = "submit --dry-run --json --name tune --gpus A100,h100:2 --mig 2c.3g.20gb --time 1.5h -- true";
    let job: serde_json::Value = serde_json::from_str(&lab.ok(line)).unwrap();
    assert_eq!((&job["id"], &job["name"]), (&json!(null), &json!("tune")));
    let request = ["nodes", "gpus", "gpu_model", "mig", "gpu_memory_mib", "time_limit_s"]
        .map(|key| &job["request"][key]);
    assert_eq!(json!(request), json!([1, 2, "A100,h100", "3g.20gb/2", null, 5400]));
    assert_eq!(lab.server_pid(), None);
}

#[test]
fn habits_from_other_tools_are_answered_with_berths_words() {
    let lab = Lab::new();
    for (line, ending) in [
        ("ps", "`berth jobs` lists jobs"),
        ("run --gres=gpu:1 -- true", "here that is --gpus"),
        ("submit --job-name a job.sh", "here that is --name"),
        ("update 1 -t 5", "here that is --time"),
        ("update 1 --gres=gpu:1", "here that is --gpus"),
        ("update 1 -o out", "see `berth update -h`"),
        ("run --retry 1 -- true", "it is for `berth submit`"),
        (
            "submit job.sh --lr 3",
            "put -- before your program's own flags, or see `berth submit -h`",
        ),
        ("cancel --all", "berth cancel $(berth jobs --me --ids)"),
        ("show 1 2", "`berth show` takes one job"),
        ("show 1_[2-3]", "name one job, or one element, as in 7_3"),
        ("cancel 1.batch", "write a job's number, as `berth jobs` shows it"),
        ("help ps", "`berth jobs` lists jobs"),
        ("logs -x 3 1", "see `berth logs -h`"),
        ("jobs --state done", "cancelled, timed_out or lost"),
        ("jobs --ids --host a,b", "--ids and --indices take one host"),
        ("run --gpus 0.5 -- true", "for a part of a GPU, use --gpu-mem or --mig"),
        ("run --gpus 0,1 -- true", "write how many GPUs; Berth chooses which"),
        ("submit --output %A/%a.log -- true", "keep % to the file's own name"),
    ] {
        let said = refusal(&lab, line);
        assert!(said.trim_end().ends_with(ending), "{said}");
    }
}

#[test]
fn a_command_that_cannot_run_comes_with_its_fix() {
    let lab = Lab::new();
    lab.write("plain.sh", "#!/bin/sh\ntrue\n");
    lab.install("windows.sh", "");
    lab.write("windows.sh", "#!/bin/sh\r\ntrue\r\n");
    for (command, status, fix) in [
        ("plain.sh", 127, "put ./ before its name"),
        ("./plain.sh", 126, "chmod +x"),
        ("./windows.sh", 126, "Windows line ends"),
        ("'python train.py'", 127, "leave out the quotes"),
        ("RATE=3 python", 127, "--env NAME=VALUE"),
    ] {
        let said = lab.berth(&format!("run -- {command}"));
        assert!(said.status == status && said.stderr.contains(fix), "{command}: {said:?}");
    }
}

#[test]
fn update_offers_no_defaults() {
    let lab = Lab::new();
    assert!(lab.ok("submit -h").contains("The queue to wait in [default: default]"));
    let help = lab.ok("update -h");
    assert!(help.contains("The queue to wait in\n") && !help.contains("[default:"), "{help}");
}
