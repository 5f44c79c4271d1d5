//! `reserve`.

use std::time::Duration;

use berth_api::client::Client;
use berth_api::{NewReservation, Request, ReservedPlace};
use berth_core::hostlist;
use berth_core::units::{parse_count, parse_duration};
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use super::nodes::find_target;
use crate::connection::Connection;
use crate::failure::{Exit, Failure};
use crate::output::{Format, note};
use crate::render;
use crate::terms::{Gpus, parse_gpus};

#[derive(Debug, clap::Args)]
pub struct Reserve {
    /// What jobs give to --reservation
    #[arg(required_unless_present_any = ["list", "cancel"])]
    name: Option<String>,
    /// Who may run jobs in it
    #[arg(long, value_name = "USER[,USER]", value_delimiter = ',')]
    users: Vec<String>,
    /// Keep all jobs off it; every node, unless --on or --gpus says which
    #[arg(long, conflicts_with = "users")]
    maintenance: bool,
    /// Whole GPUs per node, which Berth chooses
    #[arg(long, value_name = "[MODEL[,MODEL]:]N", value_parser = parse_gpus)]
    gpus: Option<Gpus>,
    /// How many nodes to take --gpus from
    #[arg(long, value_name = "N", value_parser = parse_count, requires = "gpus")]
    nodes: Option<usize>,
    /// Keep those nodes in one domain of this level
    #[arg(long, value_name = "LEVEL", requires = "gpus")]
    within: Option<String>,
    /// These nodes or GPUs, such as gpu[1-4] or gpu5:[0,1]
    #[arg(long, value_name = "LIST", conflicts_with = "gpus")]
    on: Option<String>,
    /// A local time (2026-03-01T09:00, or the next 09:00), or a wait (2h) [default: now]
    #[arg(long, value_name = "WHEN", value_parser = parse_start)]
    start: Option<Timestamp>,
    /// How long it lasts [default: until cancelled]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    time: Option<Duration>,
    /// Stop and requeue the jobs that are still in its way when it begins
    #[arg(long)]
    force: bool,
    /// List the reservations
    #[arg(long, conflicts_with_all = ["name", "cancel"])]
    list: bool,
    /// End a reservation
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    cancel: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Reserve {
    pub async fn execute(self) -> Exit {
        let client = Connection::resume()?.client;
        if let Some(name) = &self.cancel {
            self.format.print(&client.end_reservation(name).await?, |_| String::new())?;
        } else if self.list {
            let all = client.reservations().await?;
            if all.is_empty() && !self.format.json {
                note("no reservations");
            }
            self.format.print(&all, |all| render::scheduling::reservations(all))?;
        } else {
            let made = client.reserve(&self.wanted(&client).await?).await?;
            let table = |made: &_| render::scheduling::reservations(std::slice::from_ref(made));
            self.format.print(&made, table)?;
        }
        Ok(0)
    }

    async fn wanted(&self, client: &Client) -> Result<NewReservation, Failure> {
        let bad = |message: &str| Err(Failure::BadInput(message.to_owned()));
        if self.users.is_empty() && !self.maintenance {
            return bad("say whom it is for, with --users or --maintenance");
        }
        let named = hostlist::expand(self.on.as_deref().unwrap_or_default())
            .map_err(|cause| Failure::BadInput(format!("--on: {cause}")))?;
        if named.is_empty() && self.gpus.is_none() && (!self.maintenance || self.on.is_some()) {
            return bad("say what to reserve, with --gpus or --on");
        }
        let nodes = client.nodes().await?;
        let place = |text: &String| {
            let (node, gpu) = find_target(&nodes, text)?;
            Ok(ReservedPlace { node: node.name.clone(), gpus: gpu.map(|gpu| vec![gpu]) })
        };
        Ok(NewReservation {
            name: self.name.clone().unwrap_or_default(),
            starts_at: self.start,
            duration_s: self.time.map(|time| time.as_secs()),
            users: self.users.clone(),
            request: self.gpus.as_ref().map(|gpus| Request {
                nodes: self.nodes.unwrap_or(1),
                gpus: gpus.count,
                gpu_model: gpus.models.clone(),
                within: self.within.clone(),
                ..Request::default()
            }),
            places: named.iter().map(place).collect::<Result<_, Failure>>()?,
            force: self.force,
        })
    }
}

fn parse_start(text: &str) -> Result<Timestamp, &'static str> {
    let (now, zone) = (Timestamp::now(), TimeZone::system());
    let local = |time: DateTime| zone.to_timestamp(time).ok();
    let next = |time: Time| {
        let today = zone.to_datetime(now).date();
        let days = [Some(today), today.tomorrow().ok()].into_iter().flatten();
        days.filter_map(|day| local(day.to_datetime(time))).find(|&start| start > now)
    };
    let wait = || now.checked_add(parse_duration(text.trim_start_matches('+')).ok()?).ok();
    let start = match text.trim() {
        "now" => Some(now),
        dated if dated.matches('-').count() > 1 => {
            dated.parse().ok().or_else(|| local(dated.parse().ok()?))
        }
        clock if clock.contains(':') => format!("{clock:0>5}").parse().ok().and_then(next),
        _ => wait(),
    };
    start.ok_or("write a time such as 2026-03-01T09:00 or 09:00, or a wait such as 2h")
}
