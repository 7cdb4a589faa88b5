//! Opening the store that `--store` names.

use crate::fault::{Code, Fault, Result};
use std::path::PathBuf;
use taskloom::channel::PersistentChannels;
use taskloom::{Durability, Json, Queue};

pub struct Store(pub Option<PathBuf>);

impl Store {
    pub fn queue(&self) -> Result<Queue> {
        Ok(Queue::builder().durability(self.strongest()).open_existing(self.location()?)?)
    }

    pub fn channels(&self) -> Result<PersistentChannels<Json>> {
        Ok(PersistentChannels::open_existing(self.location()?, self.strongest())?)
    }

    /// For `submit`, whose caller may keep no other copy of what it is told is stored.
    pub fn create(&self, durability: Durability) -> Result<Queue> {
        Queue::builder().durability(durability).open(self.location()?).map_err(|error| {
            let mut fault = Fault::from(error);
            if fault.message.contains("Durability::") {
                fault.message += "; here that is --durability process-crash or as-configured";
            }
            fault
        })
    }

    fn location(&self) -> Result<&PathBuf> {
        self.0.as_ref().ok_or_else(|| Code::BadInput.because("pass --store FILE_OR_URL, or set TASKLOOM_STORE"))
    }

    /// A client chooses how a file is synced, but a server's persistence is its own, and no reason to lock
    /// its operator out.
    fn strongest(&self) -> Durability {
        let is_url = self.0.as_ref().is_some_and(|location| location.to_string_lossy().contains("://"));
        if is_url { Durability::AsConfigured } else { Durability::PowerLoss }
    }
}
