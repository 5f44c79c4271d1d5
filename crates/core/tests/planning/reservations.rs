//! GPUs set aside in advance, and nodes set aside for maintenance.

use std::time::Duration;

use berth_core::planner::{Reservation, ReserveError};

use crate::queue::{ANN, BOB, request};
use crate::site::{Site, at, reservation};

#[test]
fn a_node_drains_for_maintenance_and_is_used_until_then() {
    let mut site = Site::with_gpus(2);
    site.planner.reserve(reservation("repair", "2h", "3h", &[]), false).unwrap();
    let [long, short] = ["--gpus 1 --time 3h", "--gpus 1 --time 2h"].map(|it| site.submit(it));
    assert_eq!(
        site.why(long),
        "reservation: what is free is set aside for the reservation \"repair\", \
         which begins before this job would end"
    );
    assert_eq!(site.outlook(long).start, Some(at("3h")));
    let longer = site.planner.set_time_limit(short, Duration::from_secs(7201));
    assert_eq!(
        longer.unwrap_err().to_string(),
        r#"the job would run into the reservation "repair""#
    );
    site.pass("150m");
    assert!(site.why(long).ends_with(r#"the reservation "repair""#));
    site.pass("1h");
    assert_eq!([site.start(short), site.start(long)], [Some(at("0s")), Some(at("3h"))]);
}

#[test]
fn reserved_gpus_serve_their_users_on_time_and_nobody_else() {
    let mut site = Site::with_gpus(4);
    let class = reservation("class", "1h", "2h", &[BOB]);
    let places = site.planner.find_reservable(&request("--gpus 2"), class.term).unwrap();
    site.planner.reserve(Reservation { places, ..class }, false).unwrap();
    let ann = site.submit_many(4, "--gpus 1 --priority 9");
    let bob = site.submit_many(3, "--gpus 1 --bob --reservation class --time 1h");
    assert_eq!(site.why(bob[0]), r#"reservation: its reservation "class" has not begun"#);
    site.end(ann[0]);
    site.end(ann[3]);
    site.end(ann[2]);
    site.pass("1h");
    assert_eq!([site.start(bob[0]), site.start(bob[1])], [Some(at("1h")); 2]);
    assert_eq!(site.why(bob[2]), r#"reservation: its reservation "class" has too little free"#);
    assert!(site.refusal("--reservation class").starts_with("you have no reservation"));
    assert_eq!(
        site.refusal("--gpus 3 --bob --reservation class"),
        r#"the reservation "class" is too small for this request"#
    );
}

#[test]
fn a_running_job_gives_way_only_to_force_and_only_when_the_time_comes() {
    let mut site = Site::with_gpus(1);
    let job = site.submit("--gpus 1");
    let repair = reservation("repair", "1h", "2h", &[]);
    let refused = site.planner.reserve(repair.clone(), false);
    assert_eq!(refused, Err(ReserveError::JobsInTheWay(vec![job])));
    site.planner.reserve(repair, true).unwrap();
    site.pass("59m");
    assert_eq!(site.evictions, [""; 0]);
    site.pass("2h");
    assert_eq!(site.evictions, [r#"1 stopped for the reservation "repair""#]);
    assert_eq!(site.start(job), Some(at("2h")));
}

#[test]
fn reservations_may_touch_but_not_overlap() {
    let mut site = Site::with_gpus(1);
    let mut reserve =
        |name, start, end| site.planner.reserve(reservation(name, start, end, &[]), false);
    assert_eq!(reserve("a", "1h", "2h"), Ok(()));
    assert_eq!(reserve("a", "5h", "6h"), Err(ReserveError::NameTaken("a".to_owned())));
    assert_eq!(reserve("b", "119m", "3h"), Err(ReserveError::Overlap("a".to_owned())));
    assert_eq!(reserve("b", "2h", "3h"), Ok(()));
}

#[test]
fn a_job_has_no_right_to_anothers_reservation_of_the_same_name() {
    let mut site = Site::with_gpus(1);
    site.planner.reserve(reservation("demo", "1h", "2h", &[ANN]), false).unwrap();
    let job = site.submit("--gpus 1 --reservation demo");
    site.planner.cancel_reservation("demo").unwrap();
    site.planner.reserve(reservation("demo", "1h", "2h", &[BOB]), false).unwrap();
    site.pass("90m");
    assert!(!site.is_running(job));
    site.planner.cancel_reservation("demo").unwrap();
    site.plan();
    assert!(site.is_running(job));
}

#[test]
fn a_preemptor_waits_for_its_reservation_if_that_is_made_anew() {
    let mut site = Site::with_gpus(1);
    site.submit("--gpus 1 --restartable --time 30m");
    site.planner.reserve(reservation("demo", "1h", "2h", &[ANN]), false).unwrap();
    let job = site.submit("--gpus 1 --reservation demo --priority 1");
    site.planner.cancel_reservation("demo").unwrap();
    site.plan();
    site.planner.reserve(reservation("demo", "3h", "4h", &[ANN]), false).unwrap();
    site.pass("3h");
    assert_eq!((site.evictions.len(), site.start(job)), (1, Some(at("3h"))));
}
