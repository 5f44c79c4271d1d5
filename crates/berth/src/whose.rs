//! `--user` and `--me`.

use berth_api::client::ClientError;

use crate::engine::Engine;

#[derive(Debug, clap::Args)]
pub struct Whose {
    /// Only this user's
    #[arg(long, short)]
    pub user: Option<String>,
    /// Only your own
    #[arg(long, conflicts_with = "user")]
    me: bool,
}

impl Whose {
    pub fn is_everybodys(&self) -> bool {
        self.user.is_none() && !self.me
    }

    pub async fn name(&self, engine: &Engine) -> Result<Option<String>, ClientError> {
        if self.me { engine.user().await.map(Some) } else { Ok(self.user.clone()) }
    }
}
