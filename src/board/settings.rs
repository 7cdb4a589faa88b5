//! What a board serves, where, and to whom.

use super::Stream;
use crate::channel::ChannelInfo;
use crate::{Json, Queue, Result, TaskId};
use std::net::SocketAddr;

pub(super) struct Settings {
    pub queue: Queue,
    pub address: SocketAddr,
    pub token: Option<String>,
    pub sources: Vec<Source>,
    pub offers: Vec<Offer>,
}

/// A registry or a store of channels, whatever its event type.
pub(super) struct Source {
    pub persistent: bool,
    pub list: Box<dyn Fn() -> Result<Vec<ChannelInfo>> + Send + Sync>,
    /// Takes a channel's name and a client's cursor. Looking for a channel does not create it.
    pub open: Box<OpenStream>,
}

type OpenStream = dyn Fn(&str, Option<&str>) -> Result<Option<Stream>> + Send + Sync;
type Submit = dyn Fn(&Queue, &Json) -> Result<TaskId> + Send + Sync;

/// A kind that visitors may submit.
pub(super) struct Offer {
    pub kind: String,
    pub example: Result<Json>,
    pub submit: Box<Submit>,
}
