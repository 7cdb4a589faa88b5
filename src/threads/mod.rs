//! Starting, waking and ending threads. Nothing here knows of tasks or events.

mod driver;
mod roles;
mod signal;
pub(crate) mod ticker;

pub(crate) use driver::{Driver, Retries, Service, Step, SystemDriver};
pub(crate) use roles::{Role, Threads};
pub(crate) use signal::Signal;
