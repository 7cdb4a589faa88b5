//! What the stores on a server share: the meaning of a failure, trying again, and commits that take effect once.

pub(super) mod host;
#[cfg(feature = "postgres")]
pub(super) mod news;
pub(super) mod random;
pub(super) mod retry;
pub(super) mod session;
pub(super) mod trouble;
