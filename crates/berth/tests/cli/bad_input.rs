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
