//! The storage contract on top of an ordered map, for the stores that are no more than that.
//!
//! Such a store implements [`Map`], calls [`run`] for each unit of work, and applies the [`Changes`] that come back.

pub(super) mod bundle;
pub(super) mod checksum;
mod codec;
mod feed;
mod layout;
mod map;
mod overlay;
mod pending;
mod ranges;
mod ready;
mod scan;
mod stream;
mod texts;
mod transaction;

pub(crate) use layout::is_bulky;
pub(crate) use map::{Changes, Map, Staging, Walk};
pub(crate) use transaction::run;
