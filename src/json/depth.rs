//! Stops the encoder at nesting that the decoder would refuse.

use crate::Limit;
use serde_json::ser::Formatter;
use std::io::{self, Write};

/// `serde_json` refuses the 128th level.
pub(super) const MOST: usize = 127;

/// Writes compact JSON, and counts the arrays and objects that are open.
pub(super) struct Depth {
    open: usize,
    limit: Limit,
}

impl Depth {
    pub fn new(limit: Limit) -> Self {
        Self { open: 0, limit }
    }

    #[inline]
    fn open<W: Write + ?Sized>(&mut self, writer: &mut W, bracket: &[u8]) -> io::Result<()> {
        if self.open == MOST {
            return Err(too_deep());
        }
        self.open += 1;
        writer.write_all(bracket)
    }

    #[inline]
    fn close<W: Write + ?Sized>(&mut self, writer: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.open = self.open.saturating_sub(1);
        writer.write_all(bracket)
    }
}

impl Formatter for Depth {
    fn begin_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"]")
    }

    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b"}")
    }

    fn write_raw_fragment<W: Write + ?Sized>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        writer.write_all(fragment.as_bytes())?;
        // An event must be able to carry a record, whose payloads are text that may itself be at the limit.
        let room = if self.limit == Limit::Event { MOST } else { MOST - self.open };
        check(fragment, room)
    }
}

/// Refuses valid JSON text with more than this many levels.
pub(super) fn check(text: &str, levels: usize) -> io::Result<()> {
    // Each level takes two bytes.
    if text.len() / 2 > levels && deepest(text) > levels { Err(too_deep()) } else { Ok(()) }
}

fn too_deep() -> io::Error {
    io::Error::other(format!("it is nested more than {MOST} levels deep"))
}

/// How many levels valid JSON text has.
fn deepest(text: &str) -> usize {
    let (mut bytes, mut in_string, mut open, mut most) = (text.bytes(), false, 0_usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !in_string => {
                open += 1;
                most = most.max(open);
            }
            b']' | b'}' if !in_string => open = open.saturating_sub(1),
            _ => {}
        }
    }
    most
}
