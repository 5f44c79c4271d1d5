//! What must be the same on every engine. Each needs two nodes with a GPU, and a POSIX shell.

use serde_json::{Value, json};

use super::Said;

/// Somebody who uses one engine.
pub trait Engine {
    /// What every job needs there, such as an image.
    const FLAGS: &str = "";

    fn berth(&self, line: &str) -> Said;

    /// In the directory that commands run in.
    fn write(&self, name: &str, contents: &str);
}

pub fn check(engine: &impl Engine) {
    let user = User(engine);
    user.one_script_runs_unchanged();
    user.run_gives_the_commands_output_and_status();
    user.a_command_runs_once_on_each_node();
    user.arrays_and_dependencies();
    user.a_log_can_begin_near_its_end();
    user.hold_release_and_cancel();
    user.what_can_never_fit_is_refused();
}

struct User<'a, E>(&'a E);

impl<E: Engine> User<'_, E> {
    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let said = self.0.berth(line);
        assert_eq!(said.status, 0, "{line}: {said:?}");
        said.stdout
    }

    #[track_caller]
    fn submit(&self, line: &str) -> u64 {
        self.ok(&format!("submit {} {line}", E::FLAGS)).trim().parse().unwrap()
    }

    fn job(&self, id: u64) -> Value {
        serde_json::from_str(&self.ok(&format!("show {id} --json"))).unwrap()
    }

    /// Gives the job, and the sorted lines of its output.
    #[track_caller]
    fn finish(&self, id: u64, status: i32) -> (Value, Vec<String>) {
        let said = self.0.berth(&format!("wait {id}"));
        let mut lines: Vec<_> = self.ok(&format!("logs {id}")).lines().map(Into::into).collect();
        assert_eq!(said.status, status, "{said:?} {lines:?}");
        lines.sort_unstable();
        (self.job(id), lines)
    }

    fn one_script_runs_unchanged(&self) {
        self.0.write("portable.sh", include_str!("conformance.sh"));
        let (job, lines) = self.finish(self.submit("portable.sh -- 'two words'"), 3);
        let shown = json!([job["name"], job["state"], job["exit_code"], job["request"]["gpus"]]);
        assert_eq!(shown, json!(["portable", "failed", 3, 1]));
        let task = |rank: usize| {
            let node = &job["hosts"][rank]["node"];
            let device = job["devices"].as_array().unwrap().iter().find(|it| it["node"] == *node);
            let [node, uuid] = [node, &device.unwrap()["uuid"]].map(|it| it.as_str().unwrap());
            format!("task {rank} on {node} has {uuid}")
        };
        let script =
            ["script knows 2 names", "script portable ran once, with two words, on 2 nodes"];
        assert_eq!(lines, [script.map(String::from), [0, 1].map(task)].concat());
    }

    fn run_gives_the_commands_output_and_status(&self) {
        let command = r#"sh -c 'echo "$WORD [$CUDA_VISIBLE_DEVICES]"; exit 7'"#;
        let said = self.0.berth(&format!("run {} --env 'WORD=a, b' -- {command}", E::FLAGS));
        assert_eq!((said.status, said.stdout.as_str()), (7, "a, b []\n"), "{said:?}");
    }

    fn a_command_runs_once_on_each_node(&self) {
        let command = r#"sh -c 'echo "$NODE_RANK/$PET_NNODES $BERTH_NODE ${MASTER_ADDR:+meets}"'"#;
        let (job, lines) = self.finish(self.submit(&format!("--nodes 2 --gpus 1 -- {command}")), 0);
        let line = |rank: usize| {
            format!("{rank}/2 {} meets", job["hosts"][rank]["node"].as_str().unwrap())
        };
        assert_eq!(lines, [0, 1].map(line));
        assert_eq!(job["devices"].as_array().unwrap().len(), 2, "{job}");
    }

    fn arrays_and_dependencies(&self) {
        let array = self.submit("--array 1-2 -- sh -c 'echo $BERTH_ARRAY_ID $BERTH_ARRAY_INDEX'");
        let failure = self.submit(&format!("--after {array} -- sh -c 'exit 5'"));
        let never = self.submit(&format!("--after {failure} -- true"));
        let rescue = self.submit(&format!("--after failed:{failure} -- echo rescued"));
        assert_eq!(self.finish(rescue, 0).1, ["rescued"]);
        assert_eq!(self.ok(&format!("logs {array}_2")), format!("{array} 2\n"));
        assert_eq!(self.job(array)["array"]["succeeded"], 2);
        assert_eq!(self.job(failure)["exit_code"], 5);
        assert_ne!(self.0.berth(&format!("wait {never}")).status, 0);
        let never = self.job(never);
        assert_eq!([&never["state"], &never["reason"]["code"]], ["cancelled", "dependency_failed"]);
    }

    fn a_log_can_begin_near_its_end(&self) {
        let id = self.submit("-- seq 5");
        self.finish(id, 0);
        assert_eq!(self.ok(&format!("logs --tail 2 {id}")), "4\n5\n");
        assert_eq!(self.ok(&format!("logs --tail 1 --follow {id}")), "5\n");
    }

    fn hold_release_and_cancel(&self) {
        let [released, cancelled] = [(); 2].map(|()| self.submit("--hold -- echo released"));
        assert_eq!(self.job(released)["state"], "held");
        self.ok(&format!("release {released}"));
        self.ok(&format!("cancel {cancelled}"));
        assert_eq!(self.finish(released, 0).1, ["released"]);
        assert_eq!(self.0.berth(&format!("wait {cancelled}")).status, 143);
        assert_eq!(self.job(cancelled)["state"], "cancelled");
    }

    fn what_can_never_fit_is_refused(&self) {
        let said = self.0.berth(&format!("submit {} --gpus 64 -- true", E::FLAGS));
        assert_eq!((said.status, said.stdout.as_str()), (2, ""), "{said:?}");
    }
}
