//! Reads storage format 1, which never changes.
//!
//! Where format 2 stores a type or a cell in the same way, it is read with today's type or copied as it is. Whoever
//! changes one of those must write its old form down here. The fixtures of format 1 fail otherwise.

pub(super) mod cells;
pub(super) mod index;
pub(super) mod records;
mod source;
mod submission;

pub(crate) use source::{Bundle, Cell, MOST_BYTES, MOST_ITEMS, Source};
pub(super) use submission::Submission;
