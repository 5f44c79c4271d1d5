//! Reaching the server: starting it when there is none, and outlasting its restarts.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use berth_api::client::{Client, ClientError};
use berth_api::{Job, Submission};
use berth_server::home::Home;

use crate::commands::serve::HOME_IS_TAKEN;
use crate::failure::{BAD_INPUT, Failure};
use crate::output::{PREFIX, note};

/// How long a command that is waiting on a job waits for a server that has gone away.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long another client's server may take to come up, or an old one to go.
const START_PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(50);

pub struct Connection {
    pub home: Home,
    pub client: Client,
}

impl Connection {
    pub fn locate() -> Result<Self, Failure> {
        let home = Home::locate()?;
        Ok(Self { client: Client::new(&home.socket()), home })
    }

    /// Starts the user's own server if none answers.
    pub async fn submit(&self, submission: &Submission) -> Result<Job, Failure> {
        let deadline = Instant::now() + START_PATIENCE;
        loop {
            match self.client.submit(submission).await {
                Err(error @ ClientError::NoServer(_)) if self.home.is_system() => {
                    return Err(Failure::Other(format!(
                        "{error}; start it with `sudo systemctl start berth`"
                    )));
                }
                Err(ClientError::NoServer(_)) if Instant::now() < deadline => {
                    if !self.start_server(submission.virtual_spec.as_deref())? {
                        tokio::time::sleep(RETRY).await;
                    }
                }
                Err(error @ ClientError::Interrupted(_)) => {
                    return Err(Failure::Other(format!(
                        "{error}; `berth jobs` will show whether it took the job"
                    )));
                }
                answer => return Ok(answer?),
            }
        }
    }

    /// False if another server holds the home: one that is still starting, or still stopping.
    fn start_server(&self, virtual_spec: Option<&str>) -> Result<bool, Failure> {
        let mut serve = Command::new(std::env::current_exe()?);
        serve
            .args(["serve", "--background"])
            .args(virtual_spec.map(|spec| format!("--virtual={spec}")));
        let mut server =
            serve.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;

        // It closes both streams when it is ready or has failed, and prints only if ready.
        let (mut complaint, mut greeting) = (String::new(), String::new());
        server.stderr.take().map(|mut stderr| stderr.read_to_string(&mut complaint)).transpose()?;
        server.stdout.take().map(|mut stdout| stdout.read_to_string(&mut greeting)).transpose()?;
        if !greeting.is_empty() {
            note(greeting.trim_end());
            return Ok(true);
        }
        let message = complaint.lines().last().unwrap_or("the server failed to start");
        let message = message.trim_start_matches(PREFIX).to_owned();
        match server.wait()?.code() {
            Some(HOME_IS_TAKEN) => Ok(false),
            Some(BAD_INPUT) => Err(Failure::BadInput(message)),
            _ => Err(Failure::Other(message)),
        }
    }

    /// Repeats `call` through an outage, since jobs outlive their server.
    pub async fn patiently<T>(
        &self,
        mut call: impl AsyncFnMut(&Client) -> Result<T, ClientError>,
    ) -> Result<T, Failure> {
        let mut last_seen = None;
        loop {
            let error = match call(&self.client).await {
                Err(error) if error.is_outage() => error,
                answer => return Ok(answer?),
            };
            if last_seen.is_none() {
                note("the server has gone away; waiting for it to come back");
            }
            let was_there = !matches!(error, ClientError::NoServer(_));
            let since = last_seen.filter(|_| !was_there).unwrap_or_else(Instant::now);
            if since.elapsed() > PATIENCE {
                return Err(error.into());
            }
            last_seen = Some(since);
            tokio::time::sleep(RETRY * 4).await;
        }
    }
}
