//! The migration of tasks from storage format 1 to format 2.
//!
//! It is a series of bounded [`step`]s. Each is a unit of work on the new store that reads the old one through a
//! [`Source`], and saves how far it has come with its writes. Records go through the rules, so the indexes, counters
//! and groups follow from them. The old store is only read, and its driver removes it at the end.

mod cells;
mod chores;
pub(super) mod format1;
mod progress;
mod steps;
mod tasks;
mod trees;

pub(super) use format1::{Bundle, Cell, Source};
#[cfg(feature = "redis")]
pub(super) use progress::finished_mark;
pub(super) use steps::{Remaining, forget_progress, step};
