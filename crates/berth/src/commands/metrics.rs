//! `metrics`.

use berth_metrics::{ALERT_RULES, GRAFANA_DASHBOARD};

use crate::failure::Exit;
use crate::output::print;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Metrics {
    /// Print alert rules, for Prometheus' rule_files
    Rules,
    /// Print a dashboard, for Grafana to import
    #[command(alias = "dashboard")]
    Grafana,
}

impl Metrics {
    pub fn execute(self) -> Exit {
        let file = match self {
            Self::Rules => ALERT_RULES,
            Self::Grafana => GRAFANA_DASHBOARD,
        };
        print(file.trim_end())?;
        Ok(0)
    }
}
