//! A kind, as a listing shows it.

use super::{Counts, Limits};

/// What the store knows of one kind.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KindInfo {
    /// Its name.
    pub name: String,
    /// Its tasks.
    pub counts: Counts,
    /// Whether it is paused.
    pub paused: bool,
    /// Its limits.
    pub limits: Limits,
}
