//! `logs`.

use std::cell::RefCell;
use std::collections::VecDeque;

use berth_api::Milestone;

use crate::engine::{Engine, LogPlace};
use crate::failure::Exit;
use crate::job_name::{self, JobName};
use crate::output::{note, pass_on};
use crate::render;

#[derive(Debug, clap::Args)]
pub struct Logs {
    #[arg(help = job_name::ONE)]
    id: JobName,
    /// Go on until the job ends
    #[arg(long, short)]
    follow: bool,
    /// Begin with the last N lines
    #[arg(long, short = 'n', value_name = "N", allow_negative_numbers = true)]
    tail: Option<usize>,
}

impl Logs {
    pub async fn execute(self) -> Exit {
        let engine = Engine::locate().await?;
        let job = self.id.find(&engine).await?;
        if !job.has_reached(Milestone::Started) && job.array.is_none() {
            note(render::job::verdict(&job));
        }
        let mut place = LogPlace::default();
        if let Some(most) = self.tail {
            let last = RefCell::new(LastLines { most, lines: VecDeque::new() });
            let keep = |data: &[u8]| {
                last.borrow_mut().add(data);
                Ok(())
            };
            engine.copy_log_from(job.id, &mut place, false, keep).await?;
            pass_on(&Vec::from(last.into_inner().lines).concat())?;
        }
        if self.follow || self.tail.is_none() {
            engine.copy_log_from(job.id, &mut place, self.follow, pass_on).await?;
        }
        Ok(0)
    }
}

/// As `tail` counts them: the last need not have ended.
struct LastLines {
    most: usize,
    lines: VecDeque<Vec<u8>>,
}

impl LastLines {
    fn add(&mut self, data: &[u8]) {
        for piece in data.split_inclusive(|&byte| byte == b'\n') {
            match self.lines.back_mut().filter(|last| !last.ends_with(b"\n")) {
                Some(unfinished) => unfinished.extend_from_slice(piece),
                None => self.lines.push_back(piece.to_vec()),
            }
            if self.lines.len() > self.most {
                self.lines.pop_front();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_are_the_same_however_the_log_is_cut() {
        for size in 1..=12 {
            let tail = |most| {
                let mut last = LastLines { most, lines: VecDeque::new() };
                b"one\n\ntwo\nend".chunks(size).for_each(|chunk| last.add(chunk));
                String::from_utf8(Vec::from(last.lines).concat()).unwrap()
            };
            assert_eq!([0, 1, 3, 9].map(tail), ["", "end", "\ntwo\nend", "one\n\ntwo\nend"]);
        }
    }
}
