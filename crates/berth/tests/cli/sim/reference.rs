//! Public traces, against results that were reached without Berth.

use serde_json::Value;

use super::lab_with;

fn public(name: &str) -> String {
    let data = std::env::var("BERTH_TEST_DATA").expect("BERTH_TEST_DATA is unset");
    std::fs::read_to_string(format!("{data}/traces/{name}")).unwrap()
}

fn figure(outcome: &Value, name: &str) -> f64 {
    outcome[name].as_f64().unwrap()
}

#[test]
#[ignore = "needs BERTH_TEST_DATA"]
fn on_kth_easy_is_as_published_and_responsive_beats_the_best() {
    let lab = lab_with(&public("swf/KTH-SP2.swf"));
    let outcomes = lab.json("sim replay trace --policy easy,responsive");
    let (easy, responsive) = (&outcomes[0], &outcomes[1]);
    assert_eq!([&easy["jobs"], &responsive["jobs"]], [28_481; 2]);
    let slowdowns = [easy, responsive].map(|it| figure(it, "mean_bounded_slowdown"));
    assert!((slowdowns[0] - 92.58).abs() <= 0.3 && slowdowns[1] <= 43.0, "{slowdowns:?}");
    assert_eq!(figure(easy, "max_flow_s"), 309_231.0);
    assert!(figure(responsive, "max_flow_s") <= 541_044.0);
}

#[test]
#[ignore = "needs BERTH_TEST_DATA"]
fn helios_tenants_kept_apart_wait_as_in_a_separate_simulator() {
    let trace = public("helios/helios_venus_2vc_sept.csv");
    let total_wait = |(other_tenant, gpus): (&str, usize)| {
        let own: String =
            trace.split_inclusive('\n').filter(|it| !it.contains(other_tenant)).collect();
        let outcome = lab_with(&own).json(&format!("sim replay trace --gpus {gpus} --policy fifo"));
        figure(&outcome, "jobs") * figure(&outcome, "mean_wait_s")
    };
    let mean = [("vcvlY", 160), ("vcvGl", 16)].map(total_wait).iter().sum::<f64>() / 1867.0;
    assert!((mean / 10_883.0 - 1.0).abs() < 0.02, "{mean}");
}
