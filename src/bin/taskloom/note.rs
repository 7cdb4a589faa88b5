//! Notes on standard error, escaped and without secrets.

use crate::text;
use std::fmt::Display;
use std::io::{self, Write};

/// If standard error is gone, there is nobody to tell.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text::escaped(&text::without_secrets(line.to_string())));
}
