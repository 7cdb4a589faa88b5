//! Which tasks a listing or a bulk operation takes, and the pages of a listing.

use super::{Name, Status, TaskRecord};
use crate::Error;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// Selects tasks by kind, status and age. The default selects all.
///
/// ```
/// # use std::time::Duration;
/// use taskloom::{Filter, Status};
///
/// let stale = Filter::new().kind("email").status(Status::Failed).older_than(Duration::from_secs(3600));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    pub(crate) kind: Option<Name>,
    pub(crate) status: Option<Status>,
    pub(crate) age: Option<Duration>,
    pub(crate) direction: Direction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Direction {
    #[default]
    Forward,
    Backward,
}

impl Filter {
    /// Selects every task.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only tasks of this kind.
    pub fn kind(self, kind: impl AsRef<str>) -> Self {
        Self { kind: Some(kind.as_ref().into()), ..self }
    }

    /// Only tasks with this status.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Only tasks that ended at least this long ago, or, if they have not ended, were submitted so long ago.
    pub fn older_than(self, age: Duration) -> Self {
        Self { age: Some(age), ..self }
    }

    /// Lists in reverse.
    pub fn newest_first(self) -> Self {
        Self { direction: Direction::Backward, ..self }
    }
}

/// One page of a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The records. A page is cut short, even to none, to bound its work and its size.
    pub records: Vec<TaskRecord>,
    /// Where the next page begins, or `None` at the end.
    pub next: Option<Cursor>,
    /// Whether the memory store has dropped finished tasks that the listing might have held.
    pub forgotten: bool,
    /// The tasks that belong on this page, but whose records are damaged or missing.
    pub damaged: Vec<crate::TaskId>,
}

/// A position in a listing, for the same filter only. It prints as text that is safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(pub(crate) [u64; 3]);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0.map(u64::to_be_bytes).as_flattened()))
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut numbers = [[0; 8]; 3];
        hex::decode_to_slice(text, numbers.as_flattened_mut())
            .map_err(|_| Error::invalid("that is not a cursor from a listing"))?;
        Ok(Self(numbers.map(u64::from_be_bytes)))
    }
}
