//! Results on standard output, escaped.

use crate::fault::Result;
use crate::text;
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

pub struct Output {
    pub wants_json: bool,
    stdout: BufWriter<StdoutLock<'static>>,
}

impl Output {
    pub fn new(wants_json: bool) -> Self {
        Self { wants_json, stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()) }
    }

    pub fn line(&mut self, line: impl Display) -> Result {
        Ok(writeln!(self.stdout, "{}", text::escaped(&line.to_string()))?)
    }

    pub fn json(&mut self, value: &impl Serialize) -> Result {
        let json = serde_json::to_string(value).map_err(io::Error::from)?;
        Ok(writeln!(self.stdout, "{}", text::json_line(&json))?)
    }

    /// One result, in the form that was asked for.
    pub fn either(&mut self, value: &impl Serialize, line: impl Display) -> Result {
        if self.wants_json { self.json(value) } else { self.line(line) }
    }

    pub fn flush(&mut self) -> Result {
        Ok(self.stdout.flush()?)
    }
}
