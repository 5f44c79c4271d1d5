//! Traces as people save them, and as they spoil them.

use super::{MIG, NODES, PHILLY, PODS, SWF, refusal};
use crate::lab::Lab;

const HELIOS: &str = "job_id,user,tenant,submit_time,num_chips,duration_s
1,ann,vision,5835000000,16,24.5
2,bo,speech,5842000000,8,100
";
const SACCT: &str = "JobID,User,Submit,Elapsed,NCPUS
1,ann,2026-03-02T09:00:00,01:00:00,8
2,bo,2026-03-02T09:10:00,1-00:00:00,4
";
const REPLAY: &str = "sim replay trace --gpus 16";
const REPLAY_SWF: &str = "sim replay trace --policy easy";
const PLACE_MIG: &str = "sim mig trace --virtual a100-40gb";
const PACK_PODS: &str = "sim pack --nodes nodes --pods trace";
const PACK_NODES: &str = "sim pack --nodes trace --pods pods";

fn lab() -> Lab {
    let lab = Lab::new();
    for (name, text) in [("nodes", NODES), ("pods", PODS), ("philly", PHILLY)] {
        lab.write(name, text);
    }
    lab
}

fn as_any_text(clean: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    vec![
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
        format!("Jobs in March 2026\n\n{}", clean.replace('\n', "\n\n")).into(),
        format!("```\n{clean}```\n").into(),
    ]
}

fn as_a_table(clean: &str) -> Vec<Vec<u8>> {
    let (header, rows) = clean.split_once('\n').unwrap();
    let reversed = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",") + "\n";
    let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\"|\""));
    vec![
        clean.lines().map(quoted).collect::<String>().into(),
        clean.replace(',', ";").replace(".5;", ",5;").replace(".5\n", ",5\n").into(),
        clean.replace(',', "\t").into(),
        format!("{}\n,,,\n{rows}", header.to_uppercase().replace('_', " ")).into(),
        clean.lines().map(reversed).collect::<String>().into(),
    ]
}

fn assert_read_alike(command: &str, clean: &str, saved: impl IntoIterator<Item = Vec<u8>>) {
    let lab = lab();
    lab.write("trace", clean);
    let expected = lab.json(command);
    for bytes in saved {
        lab.write("trace", &bytes);
        assert_eq!(lab.json(command), expected, "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn every_table_gives_the_clean_files_result() {
    for (command, clean) in [
        (REPLAY, PHILLY),
        (REPLAY, HELIOS),
        ("sim replay trace", SACCT),
        (PLACE_MIG, MIG),
        (PACK_PODS, PODS),
        (PACK_NODES, NODES),
        ("sim replay philly --cluster trace", "vc,node num\nspeech,1\nvision,2\n"),
    ] {
        assert_read_alike(command, clean, [as_any_text(clean), as_a_table(clean)].concat());
    }
}

#[test]
fn an_swf_file_gives_the_clean_ones_result() {
    let mut saved = as_any_text(SWF);
    saved.extend(
        ["\t", ";", ","].map(|separator| SWF.replace(" -1", &format!("{separator}-1")).into()),
    );
    assert_read_alike(REPLAY_SWF, SWF, saved);
}

#[test]
fn numbers_and_dates_may_be_spelt_in_any_way_that_has_one_meaning() {
    let clean = PHILLY.replace(',', ";");
    let numbers = ["3,600.5", "3.600,5", "3\u{a0}600,5", "3'600.5", "3600,500", "3.6005E+3"];
    let dates = ["2026/03/02", "02.03.2026", "2 Mar 2026"];
    let numbers = numbers.map(|number| clean.replace("3600.5", number));
    let dates = dates.map(|date| clean.replacen("2026-03-02", date, 1));
    let saved = numbers.into_iter().chain(dates).map(String::into_bytes);
    assert_read_alike("sim replay trace --gpus 8", &clean, saved);
}

#[test]
fn a_bad_row_is_named_by_line_and_column() {
    let lab = lab();
    for (command, trace, place) in [
        (REPLAY, PHILLY.replace("3600.5", "\"3,600\""), "line 3, column duration"),
        (
            REPLAY,
            PHILLY.replace(',', ";").replace(";600", ";1.000").replace(".5", ",5"),
            "line 2, column duration",
        ),
        (REPLAY, PHILLY.replace("2026-03-02", "02/03/2026"), "line 2, column timestamp"),
        (REPLAY, PHILLY.replace(",8,vision", ""), "line 3, column num_gpus"),
        (REPLAY, PHILLY.replace("3600.5", "3600,5"), "line 3, column 5"),
        (REPLAY, PHILLY.replace("speech", "\"speech"), "line 2, column cluster"),
        (REPLAY, format!("Title\r\n\r\n{HELIOS}\n3,cy,x,0,1.5,1"), "line 7, column num_chips"),
        (REPLAY, SACCT.replace("01:00:00", "soon"), "line 2, column Elapsed"),
        (REPLAY_SWF, SWF.replace("1  0 -1 100 3 -1", "1 0 x 100"), "line 2, column 17"),
        (PLACE_MIG, MIG.replace("1g.5gb", "5g.5gb"), "line 3, column profile"),
        (PACK_PODS, PODS.replace("rest", "pair"), "line 5, column name"),
        (PACK_NODES, NODES.replace("64000", "64.000"), "line 2, column cpu_milli"),
        (PACK_NODES, format!("{NODES}Total,96000,524288,3,\n"), "line 4, column sn"),
    ] {
        lab.write("trace", &trace);
        let message = refusal(&lab, command);
        assert!(message.starts_with(&format!("berth: trace, {place}: ")), "{message}{trace}");
    }
}

#[test]
fn an_absurd_number_is_refused_in_every_kind_of_field() {
    let lab = lab();
    for (command, clean, field) in [
        (REPLAY, PHILLY, "3600.5"),
        (REPLAY, HELIOS, "5835000000"),
        (REPLAY, HELIOS, "16"),
        (REPLAY, SACCT, "8"),
        (REPLAY_SWF, SWF, "100"),
        (REPLAY_SWF, SWF, "4"),
        (PLACE_MIG, MIG, "99.5"),
        (PACK_PODS, PODS, "12000"),
        (PACK_NODES, NODES, "262144"),
    ] {
        for absurd in ["NaN", "inf", "-7", "1e308", "18446744073709551616"] {
            lab.write("trace", clean.replacen(field, absurd, 1));
            assert!(refusal(&lab, command).contains(&format!("{absurd:?} is not")), "{field}");
        }
    }
}
