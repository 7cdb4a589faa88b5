//! What the stores on a server share: the meaning of a failure, trying again, commits that take effect once, and
//! units of work that overlap.

pub(super) mod host;

pub(super) mod news;
pub(super) mod random;
pub(super) mod retry;
pub(super) mod session;
pub(super) mod tasks;
pub(super) mod trouble;
