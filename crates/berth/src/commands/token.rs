//! `token`.

use std::time::Duration;

use berth_api::{NewToken, TokenKind};
use berth_core::units::parse_duration;

use crate::connection::Connection;
use crate::failure::Exit;
use crate::output::{Format, note};
use crate::render;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Token {
    /// Make a token that acts as you, and print it
    Create {
        /// What it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        name: String,
        /// Let it read /metrics, and do nothing else
        #[arg(long, visible_alias = "read-only")]
        metrics: bool,
        /// How long it lasts, such as 30d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration, allow_hyphen_values = true)]
        expires_in: Option<Duration>,
        #[command(flatten)]
        format: Format,
    },
    /// List your tokens and signed-in browsers; an administrator sees everybody's
    List(Format),
    /// Make tokens stop working
    Revoke {
        /// As `berth token list` has them
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
}

impl Token {
    pub async fn execute(self) -> Exit {
        let connection = Connection::locate()?;
        connection.ensure_served().await?;
        let client = connection.client;
        match self {
            Self::Create { name, metrics, expires_in, format } => {
                let kind = if metrics { TokenKind::Metrics } else { TokenKind::Api };
                let lifetime_s = expires_in.map(|time| time.as_secs());
                let issued = client.create_token(&NewToken { name, kind, lifetime_s }).await?;
                let id = &issued.token.id;
                note(match &issued.url {
                    Some(url) => format!("token {id} is for {url}, and is shown only this once"),
                    None => format!("token {id} will work once the server has --listen"),
                });
                format.print(&issued, |issued| issued.secret.clone())?;
            }
            Self::List(format) => {
                format.print(&client.tokens().await?, |all| render::tokens(all))?
            }
            Self::Revoke { ids, format } => {
                // One mistaken id must not leave the others working.
                let mut answers = Vec::new();
                for id in ids {
                    answers.push(client.revoke_token(&id).await);
                }
                let revoked = answers.into_iter().collect::<Result<Vec<_>, _>>()?;
                format.print(&revoked, |_| String::new())?;
            }
        }
        Ok(0)
    }
}
