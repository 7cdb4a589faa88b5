//! Refuses a size that is past its limit, and text that is no id.
//!
//! [`Error`] holds limits and ids, so their own files cannot return one.

use crate::{Error, Limit, Result, TaskId};
use std::str::FromStr;

impl Limit {
    pub(crate) fn check(self, size: usize) -> Result<()> {
        if size > self.max() {
            return Err(Error::TooLarge(self));
        }
        Ok(())
    }
}

impl FromStr for TaskId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(|_| Error::invalid(format!("{text:?} is not a task id; ids are whole numbers")))
    }
}
