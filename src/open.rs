//! Turns a path or URL into a backend: the one place that names them all.

use crate::{Error, Result};
use std::path::Path;

/// Where a durable store is.
pub(crate) enum Location<'a> {
    Sqlite(&'a Path),
}

impl<'a> Location<'a> {
    /// Anything that does not begin with a URL scheme is the path of a SQLite file.
    pub fn parse(location: &'a Path) -> Result<Self> {
        let scheme = location.to_str().and_then(|text| text.split_once("://")).map(|(scheme, _)| scheme);
        match scheme {
            None => Ok(Self::Sqlite(location)),
            // Only the scheme is shown: the rest may hold a password.
            Some(scheme) => {
                Err(Error::invalid(format!("there is no store for {scheme:?} URLs; give the path of a SQLite file")))
            }
        }
    }
}
