//! Dependencies, against plain Boolean logic.
#![allow(clippy::unwrap_used, reason = "helpers of tests may panic too")]

use berth_core::dependency::{Condition, Dependency, Progress, SyntaxError, Term, Verdict};
use berth_core::ids::JobId;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const JOBS: usize = 5;

fn dependencies() -> impl Strategy<Value = Dependency> {
    let term = (select(&Condition::ALL[..]), 0..JOBS as u64)
        .prop_map(|(condition, job)| Dependency::On(Term { condition, job: JobId(job) }));
    term.prop_recursive(4, 24, 3, |part| {
        let parts = vec(part, 2..4);
        prop_oneof![parts.clone().prop_map(Dependency::All), parts.prop_map(Dependency::Any)]
    })
}

/// For each job, whether it started and whether it succeeded.
fn endings() -> impl Strategy<Value = Vec<(bool, bool)>> {
    vec(select(&[(true, true), (true, false), (false, false)][..]), JOBS)
}

fn holds(dependency: &Dependency, endings: &[(bool, bool)]) -> bool {
    match dependency {
        Dependency::All(parts) => parts.iter().all(|part| holds(part, endings)),
        Dependency::Any(parts) => parts.iter().any(|part| holds(part, endings)),
        Dependency::On(Term { condition, job }) => {
            let (started, succeeded) = endings[job.0 as usize];
            match condition {
                Condition::Ok => succeeded,
                Condition::Failed => !succeeded,
                Condition::Ended => true,
                Condition::Started => started,
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn news_in_any_order_leads_to_the_logical_answer(
        dependency in dependencies(),
        endings in endings(),
        order in Just(Vec::from_iter((0..JOBS).chain(0..JOBS))).prop_shuffle(),
    ) {
        let mut known = [Progress::default(); JOBS];
        let mut verdict = Verdict::Unmet(dependency.clone());
        for job in order {
            let Verdict::Unmet(rest) = &verdict else { break };
            let (has_started, succeeded) = endings[job];
            let is_over = known[job].has_started == has_started;
            known[job] = Progress { has_started, succeeded: is_over.then_some(succeeded) };
            verdict = rest.judge(&|id| if id.0 == job as u64 { known[job] } else { Progress::default() });

            // A server that starts now judges the whole from all that is known, and must agree.
            match (dependency.judge(&|id| known[id.0 as usize]), &verdict) {
                (Verdict::Never(_), Verdict::Never(missed)) => {
                    prop_assert!(!holds(&Dependency::On(*missed), &endings));
                }
                (afresh, _) => prop_assert_eq!(&afresh, &verdict),
            }
        }
        prop_assert!(!matches!(verdict, Verdict::Unmet(_)));
        prop_assert_eq!(verdict == Verdict::Met, holds(&dependency, &endings));
    }

    #[test]
    fn what_is_printed_reads_back(dependency in dependencies()) {
        prop_assert_eq!(dependency.to_string().parse(), Ok(dependency));
    }

    #[test]
    fn any_text_is_read_or_refused(
        words in vec(select(&["1", "ok:2", "(", ")", ",", "|", " or ", " ", ":", "é"][..]), 0..8),
    ) {
        if let Ok(dependency) = words.concat().parse::<Dependency>() {
            prop_assert_eq!(dependency.to_string().parse(), Ok(dependency));
        }
    }
}

#[test]
fn and_binds_more_tightly_than_or() {
    let read = |text: &str| text.parse::<Dependency>().unwrap();
    assert_eq!(read("1,2|ended:3"), read("(ok:1 AND ok:2) or ended:3"));
    assert_ne!(read("1,2|ended:3"), read("1,(2|ended:3)"));
}

#[test]
fn depth_and_size_are_bounded() {
    let read = |text: String| text.parse::<Dependency>().map(drop);
    assert_eq!(read("(".repeat(1_000_000)), Err(SyntaxError::TooDeep));
    assert_eq!(read("(".repeat(16) + "1" + &")".repeat(16)), Ok(()));
    assert_eq!(read("1,".repeat(999) + "1"), Ok(()));
    assert_eq!(read("1,".repeat(1000) + "1"), Err(SyntaxError::TooLarge));
}
