//! What the stores on a server share.

pub(crate) mod news;
pub(crate) mod tasks;
