//! The time that the interposer adds to a call, against the bare fake driver in the same run.

use std::error::Error;
use std::process::Command;

use berth_limit::{DeviceLimit, Ledger};
use fake_cuda::{Card, FakeCuda, Route};

const CALLS: &str = "100000";
const ROUNDS: usize = 21;

fn main() -> Result<(), Box<dyn Error>> {
    let card = Card::new(16384);
    let fake = FakeCuda::install(vec![card.clone()]);
    let library = berth_limit::install(&fake.dir().join("interposer"))?;
    let ledger = fake.dir().join("ledger");
    let limit = DeviceLimit { uuid: card.uuid.clone(), visible_as: card.uuid, bytes: 1 << 30 };
    Ledger::create(&ledger, &[limit])?;

    println!("Nanoseconds a call: medians of {ROUNDS} alternating rounds of {CALLS}");
    println!("{:16} {:>6} {:>8} {:>6}", "", "bare", "limited", "added");
    let plain = ("time", ["cuMemAlloc", "cuMemFree"]);
    for (command, calls) in [plain, ("time-async", ["cuMemAllocAsync", "cuMemFreeAsync"])] {
        let [mut bare, mut limited] =
            [(); 2].map(|()| Command::new(fake.client(Route::ProcAddress)));
        bare.args(["context", command, CALLS]);
        limited.args(bare.get_args()).envs(berth_limit::environment(&library, &ledger, None));
        let rounds = (0..ROUNDS).map(|_| Ok([measure(&mut bare)?, measure(&mut limited)?]));
        let rounds = rounds.collect::<Result<Vec<_>, Box<dyn Error>>>()?;
        for (index, call) in calls.into_iter().enumerate() {
            let [bare, limited] =
                [0, 1].map(|side| median(rounds.iter().map(|it| it[side][index])));
            println!("{call:16} {bare:6.0} {limited:8.0} {:6.0}", limited - bare);
        }
    }
    Ok(())
}

/// The time to allocate, and the time to free.
fn measure(client: &mut Command) -> Result<[f64; 2], Box<dyn Error>> {
    let output = String::from_utf8(client.output()?.stdout)?;
    let times = output.lines().nth(1).and_then(|line| line.split_once(' '));
    let (allocate, free) = times.ok_or("the client failed")?;
    Ok([allocate.parse()?, free.parse()?])
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
