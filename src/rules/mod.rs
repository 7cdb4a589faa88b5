//! Every transition of a task, as a function of a unit of work and its time.
//!
//! A rule changes records; the indexes and tallies follow from them (see [`place`]). A rule that
//! refuses an operation does so before it writes, so that the others in its group can commit. Only
//! [`Error::Store`](crate::Error::Store) abandons the whole unit.

mod allowance;
#[cfg(test)]
pub(crate) mod audit;
pub(crate) mod cancel;
pub(crate) mod chores;
pub(crate) mod claim;
pub(crate) mod control;
mod effects;
pub(crate) mod feed;
pub(crate) mod firings;
mod groups;
mod isolation;
mod keys;
mod life;
pub(crate) mod locks;
pub(crate) mod mail;
mod merge;
pub(crate) mod nodes;
mod overlay;
mod place;
pub(crate) mod purge;
pub(crate) mod query;
pub(crate) mod requeue;
pub(crate) mod round;
mod runs;
pub(crate) mod schedules;
pub(crate) mod shared;
mod shares;
pub(crate) mod steps;
pub(crate) mod submit;
pub(crate) mod timers;
mod unit;
mod wait;
mod window;

pub(crate) use effects::Effects;
pub use effects::Transition;
pub(crate) use unit::{Task, Unit};

/// How many records one unit may spend on work that has no bound of its own. The crate's own tests take
/// small steps, so that a few tasks are enough to break such work off and resume it.
pub(crate) const STEP: usize = if cfg!(test) { 8 } else { 2048 };
