//! The unit of work: records as the rules read and change them, until they are written all at once.

mod cells;
pub(crate) mod groups;
mod ids;
mod records;
mod secrets;
mod settle;
mod texts;
pub(crate) mod window;

pub(crate) use ids::Task;
pub(crate) use records::{ChangedRange, Unit};
