//! Tells the process that opened a store from a child that was forked from it.

use crate::{Error, Result};

/// The process that made this value. A forked child has none of its threads, and must not use its connections.
#[derive(Default)]
pub(crate) struct Opener(forkguard::Guard);

impl Opener {
    #[inline]
    pub fn check(&self) -> Result<()> {
        // A guard forgets a fork once it has reported it, so a copy is asked.
        if self.0.clone().detected_fork() {
            return Err(Error::invalid("the store was opened before this process was forked; open it after the fork"));
        }
        Ok(())
    }
}
