//! `usage`.

use berth_api::UsageQuery;

use crate::engine::Engine;
use crate::failure::Exit;
use crate::output::{Format, note, print};
use crate::render::usage::{self as render, Table};
use crate::whose::Whose;

#[derive(Debug, clap::Args)]
pub struct Usage {
    /// A month (2026-03), a date, a time, an age (30d) or `all` [default: the month's start]
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// The same, and not itself included [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// Where days begin, such as Europe/Paris [default: the site's]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Give rows for each of these
    #[arg(long, value_parser = ["day", "week", "month"])]
    period: Option<String>,
    /// Any of user, queue and model, or none [default: user,queue]
    #[arg(long, value_name = "WHAT[,WHAT]")]
    by: Option<String>,
    #[command(flatten)]
    whose: Whose,
    /// Only this queue's, and those of the queues below it
    #[arg(long, short)]
    queue: Option<String>,
    /// List only the jobs that hold GPUs without using them
    #[arg(long, conflicts_with = "oversized")]
    idle: bool,
    /// List only the jobs that would have fitted in less
    #[arg(long)]
    oversized: bool,
    /// The most idle and oversized jobs [default: 10, or 1000 if only they are listed]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
}

impl Usage {
    pub async fn execute(self) -> Exit {
        let Self { since, until, time_zone, period, by, whose, queue, limit, .. } = self;
        let only = match (self.idle, self.oversized) {
            (true, _) => Some(Table::Idle),
            (_, true) => Some(Table::Oversized),
            _ => None,
        };
        let limit = limit.or(only.map(|_| 1000));
        let engine = Engine::locate().await?;
        let user = whose.name(&engine).await?;
        let query = UsageQuery { since, until, time_zone, period, by, user, queue, limit };
        if let Engine::Local(local) = &engine {
            local.ensure_served().await?.into_iter().for_each(note);
        }
        let usage = engine.usage(&query).await?;
        if self.csv {
            if usage.is_virtual {
                note("this includes virtual GPUs");
            }
            print(render::csv(&usage, only.unwrap_or(Table::Totals))?.trim_end_matches('\n'))?;
            return Ok(0);
        }
        match only {
            Some(Table::Idle) => self.format.print(&usage.idle, |_| render::idle(&usage)),
            Some(_) => self.format.print(&usage.oversized, |_| render::oversized(&usage)),
            None => self.format.print(&usage, render::all),
        }?;
        Ok(0)
    }
}
