//! `berth sim`, on traces small enough to work out by hand.

mod files;
mod history;
mod reference;

use serde_json::{Value, json};

use crate::lab::Lab;

/// Job 3 fits beside job 1 and ends before job 2 could start. Job 4 is the shortest.
const SWF: &str = "; MaxProcs: 4
1  0 -1 100 3 -1 -1 3 100 -1 1 1 1 -1 -1 -1 -1 -1
2 10 -1  50 4 -1 -1 4  60 -1 1 2 1 -1 -1 -1 -1 -1
3 20 -1  30 1 -1 -1 1  40 -1 1 3 1 -1 -1 -1 -1 -1
4 30 -1  10 4 -1 -1 4  20 -1 1 4 1 -1 -1 -1 -1 -1
";
/// On 8 GPUs, the job of `speech` waits 3,000.5 seconds.
const PHILLY: &str = "timestamp,duration,num_gpus,cluster
2026-03-02 07:10:00,600,4,speech
2026-03-02 07:00:00,3600.5,8,vision
";
const NODES: &str = "sn,cpu_milli,memory_mib,gpu,model
big,64000,262144,2,P100
small,32000,262144,1,T4
";
const PODS: &str = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec
share,12000,16384,1,400,T4
pair,6000,12288,2,1000,P100|T4
large,4000,1024,1,700,
rest,4000,1024,1,600,
";
/// On one card, the second finds it taken, and the third arrives as the first leaves.
const MIG: &str = "name,arrival_s,duration_s,profile
first,0,100,7g.40gb
second,5,99.5,1g.5gb
third,100,50,4g.20gb
";

fn lab_with(trace: &str) -> Lab {
    let lab = Lab::new();
    lab.write("trace", trace);
    lab
}

/// The one line with which bad input is refused.
#[track_caller]
fn refusal(lab: &Lab, line: &str) -> String {
    let said = lab.berth(line);
    assert_eq!((said.status, &*said.stdout, said.stderr.lines().count()), (2, "", 1), "{said:?}");
    said.stderr
}

fn each(outcomes: &Value, field: &str) -> Value {
    outcomes.as_array().unwrap().iter().map(|outcome| outcome[field].clone()).collect()
}

#[test]
fn each_order_gives_the_waits_worked_out_by_hand() {
    let outcomes = lab_with(SWF).json("sim replay trace --policy fifo,easy,responsive");
    assert_eq!(each(&outcomes, "jobs"), json!([4, 4, 4]));
    assert_eq!(each(&outcomes, "mean_wait_s"), json!([92.5, 52.5, 42.5]));
    assert_eq!(each(&outcomes, "max_flow_s"), json!([160.0, 140.0, 150.0]));
    assert_eq!(outcomes[1]["mean_bounded_slowdown"], 4.45);
}

#[test]
fn the_planner_goes_by_limits_and_not_by_true_run_times() {
    // Job 3 still runs for 30 seconds, but might now delay job 2.
    let lab = lab_with(&SWF.replace("1  40", "1 400"));
    assert_eq!(lab.json("sim replay trace --policy easy")["users"]["3"]["mean_wait_s"], 130.0);
}

#[test]
fn more_gpus_are_shown_beside_the_unchanged_run() {
    let lab = lab_with(PHILLY);
    insta::assert_snapshot!(lab.ok("sim replay trace --gpus 8 --add-gpus 8"), @r"
    Simulated replay of 2 jobs on 1 node with 8 GPUs

    All jobs
    Policy  Jobs  Mean wait  P95 wait  Slowdown  Max flow    Used  Evictions
    fair       2        25m     50m1s      3.50        1h  92.86%          0
    fair*      2         0s        0s      1.00        1h  54.17%          0
    * With 8 more GPUs.
    Flow is wait plus run. Slowdown is the mean of flow over run.

    Mean wait by queue
    Queue   Jobs   fair  fair*
    speech     1  50m1s     0s
    vision     1     0s     0s
    ");
}

#[test]
fn a_quota_is_reclaimed_and_a_cap_refuses() {
    let lab = lab_with(PHILLY);
    let quota = lab.json("sim replay trace --gpus 8 --quota speech=4");
    assert_eq!(quota["changes"], "speech guaranteed 4 GPUs");
    assert_eq!(quota["unchanged"]["queues"]["speech"]["mean_wait_s"], 3000.5);
    assert_eq!(quota["queues"]["speech"]["mean_wait_s"], 10.0, "the evicted job's grace");
    assert_eq!(quota["queues"]["vision"]["mean_wait_s"], 1210.0, "it begins again");
    assert_eq!(quota["evictions"], 1);

    let capped = lab.berth("sim replay trace --gpus 8 --cap vision=4");
    assert!(capped.stderr.contains("under fair*, 1 job could not run (2)"), "{capped:?}");
    assert!(refusal(&lab, "sim replay trace --cap visoin=4").contains("speech or vision"));
}

#[test]
fn settings_give_the_order_and_the_queues() {
    let lab = lab_with(PHILLY);
    lab.write("a.toml", "[scheduling]\norder = 'easy'\n[queues.vision]\nmax_time = '20m'");
    let outcome = lab.json("sim replay trace --gpus 8 --config a.toml");
    assert_eq!((&outcome["policy"], &outcome["timed_out"]), (&json!("easy"), &json!(1)));
    assert_eq!(outcome["queues"]["speech"]["mean_wait_s"], 600.0);
    assert!(refusal(&lab, "sim replay trace --config absent.toml").contains("absent.toml"));
}

#[test]
fn since_leaves_out_earlier_jobs() {
    let lab = lab_with(PHILLY);
    for since in ["5m", "2026-03-02T07:05", "'02.03.2026 07:05'"] {
        let outcome = lab.json(&format!("sim replay trace --gpus 8 --since {since}"));
        assert_eq!((&outcome["jobs"], &outcome["max_flow_s"]), (&json!(1), &json!(600.0)));
    }
    assert!(refusal(&lab, "sim replay trace --since 2027-01-01").contains("2026-03-02T07:10"));
}

#[test]
fn slurm_accounting_is_read_with_all_its_quirks() {
    let lab = lab_with(
        "JobID|User|SubmitLine|Submit|Start|Elapsed|Timelimit|State|NodeList|ReqMem|AllocTRES
7|ann|sbatch --wrap \"a | b\"|2026-03-02T09:00:00|2026-03-02T09:00:00|1-01:00:00|2-00:00:00|\
COMPLETED|n[1-2]|2800Mc|cpu=8,gres/gpu:a100=16,gres/gpu=16,node=2
7.batch|||2026-03-02T09:00:00|2026-03-02T09:00:00|1-01:00:00||COMPLETED|n1||cpu=4,gres/gpu=8,node=1
4744528_255|bo|sbatch x|2026-03-02T10:00:00|2026-03-03T10:00:00|01:00:00|UNLIMITED|\
CANCELLED by 1001|n1|64Gn|cpu=4,gres/gpu=2,node=1
4744528_[256-300]|bo|sbatch x|2026-03-02T10:00:00|None|00:00:00|Partition_Limit|\
CANCELLED by 1001|None assigned|2800Mc|
",
    );
    let outcome = lab.json("sim replay trace");
    assert_eq!((&outcome["jobs"], &outcome["gpus"]), (&json!(2), &json!(16)));
    assert_eq!(outcome["users"]["ann"]["max_flow_s"], 90_000.0);
    assert_eq!(outcome["users"]["bo"]["mean_wait_s"], 86_400.0);
    let notes = lab.berth("sim replay trace").stderr;
    assert!(notes.contains("1 step left out") && notes.contains("1 job never started"), "{notes}");
}

#[test]
fn pods_go_where_they_fit_or_are_refused() {
    let lab = lab_with(PODS);
    lab.write("nodes", NODES);
    let command = "sim pack --nodes nodes --pods trace";
    assert_eq!(lab.json(&format!("{command} --placements out"))["allocated_percent"], 100.0);
    assert_eq!(
        lab.read("out"),
        "name,node,gpus\nshare,small,0\npair,big,0|1\nlarge,,\nrest,small,0\n"
    );
    assert_eq!(each(&lab.json(&format!("{command} --policy all")), "placed"), json!(vec![3; 5]));
    assert!(refusal(&lab, &format!("{command} --policy all --placements out")).contains("single"));
    assert!(refusal(&lab, &format!("{command} --policy bestfit")).contains("best-fit"));
}

#[test]
fn a_mig_request_starts_on_arrival_or_never() {
    let lab = lab_with(MIG);
    let outcome = lab.json("sim mig trace --virtual a100-40gb --placements out");
    assert_eq!(outcome["work_served_percent"], 100.0 * 900.0 / 999.5);
    assert_eq!(lab.read("out"), "name,gpu,start\nfirst,0,0\nsecond,,\nthird,0,0\n");
    assert!(refusal(&lab, "sim mig trace --virtual t4").contains("none of these GPUs has MIG"));
}

#[test]
fn names_stay_text_in_the_page_and_on_the_terminal() {
    let lab = lab_with(&PHILLY.replace("speech", "<script>\u{1b}[2J"));
    let table = lab.ok("sim replay trace --gpus 8 --quota '<script>\u{1b}[2J=4' --report page");
    assert!(table.contains("<script>\\u{1b}[2J") && !table.contains('\u{1b}'), "{table}");
    let page = lab.read("page");
    assert!(page.contains("<td>&lt;script&gt;") && !page.contains("<script"), "{page}");
    assert_eq!(page.matches("role=\"img\"").count(), 2);
}
