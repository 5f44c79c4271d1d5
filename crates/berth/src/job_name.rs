//! A job as users name it: `7`, or for an element of an array, `7_3` or `7[3]`.

use std::str::FromStr;

use berth_api::client::ClientError;

use crate::engine::Engine;

#[derive(Debug, Clone, Copy)]
pub struct JobName {
    id: u64,
    index: Option<u32>,
}

impl JobName {
    pub async fn id(self, engine: &Engine) -> Result<u64, ClientError> {
        match self.index {
            Some(index) => Ok(engine.element(self.id, index).await?.id),
            None => Ok(self.id),
        }
    }
}

impl FromStr for JobName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let element = text.split_once('_').or_else(|| text.strip_suffix(']')?.split_once('['));
        let (id, index) = element.map_or((text, None), |(id, index)| (id, Some(index)));
        match (id.parse(), index.map(str::parse).transpose()) {
            (Ok(id), Ok(index)) => Ok(Self { id, index }),
            _ => Err("write a job's number, as `berth jobs` shows it"),
        }
    }
}
