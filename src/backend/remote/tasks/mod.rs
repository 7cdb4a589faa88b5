//! Units of work on a server: they run in this process, side by side with other nodes', and are checked as they commit.
//!
//! **Safety** rests on that check alone. A commit stands only if each record and cell that its unit has read is
//! unchanged. Nothing else is checked, because the server makes the changes that need not conflict: it cuts tasks out of
//! the ranges of the index, adds to counters and lanes, and appends to the feed.
//!
//! **Progress** rests on three things, which all lapse if their holder goes quiet:
//!
//! - Ready tasks that a unit has taken are *reserved*, and other units pass over them.
//! - A unit that has lost a race *locks* what it needs and runs again. It waits for all its locks at once, while it
//!   holds nothing, so no two wait for each other.
//! - One that keeps losing, as a bulk cancel does against busy workers, closes the *gate* of its tasks' kinds.
//!   No other unit moves such tasks meanwhile.

mod cache;
mod clock;
mod commit;
mod connection;
mod contention;
mod cuts;
mod groups;
mod incoming;
mod protocol;
mod runs;
mod seen;
mod view;

pub(crate) use clock::Clock;
pub(crate) use commit::{Commit, Expected, RecordEdit, Write};
pub(crate) use connection::{Connection, WriteConnection};
#[cfg(feature = "postgres")]
pub(crate) use protocol::Take;
#[cfg(feature = "redis")]
pub(crate) use protocol::Values;
pub(crate) use protocol::{Answer, Found, Item, Query};
#[cfg(feature = "postgres")]
pub(crate) use protocol::{IncomingAnswer, IncomingQuery};
pub(crate) use runs::{Writer, read};
