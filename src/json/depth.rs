//! Stops the encoder at nesting that the decoder would refuse.

use serde_json::ser::Formatter;
use std::io::{self, Write};

/// `serde_json` refuses the 128th level.
const MOST: u8 = 127;

/// Writes compact JSON, and counts the arrays and objects that are open.
#[derive(Default)]
pub(super) struct Depth(u8);

impl Depth {
    #[inline]
    fn open<W: Write + ?Sized>(&mut self, writer: &mut W, bracket: &[u8]) -> io::Result<()> {
        if self.0 == MOST {
            return Err(io::Error::other(format!("it is nested more than {MOST} levels deep")));
        }
        self.0 += 1;
        writer.write_all(bracket)
    }

    #[inline]
    fn close<W: Write + ?Sized>(&mut self, writer: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.0 = self.0.saturating_sub(1);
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
}
