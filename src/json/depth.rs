//! Stops the encoder at nesting that the decoder would refuse, and notes what calls for a closer look.

use crate::Limit;
use serde_json::ser::{CompactFormatter, Formatter};
use std::io::{self, Write};

/// `serde_json` refuses the 128th level.
pub(super) const MOST: usize = 127;

/// Writes compact JSON, and counts the arrays and objects that are open.
pub(super) struct Depth<'a> {
    open: usize,
    limit: Limit,
    in_string: bool,
    /// Set by anything that a tagged enum might not be able to carry.
    is_suspect: &'a mut bool,
}

impl<'a> Depth<'a> {
    pub fn new(limit: Limit, is_suspect: &'a mut bool) -> Self {
        Self { open: 0, limit, in_string: false, is_suspect }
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

/// These are written inside a string only as a map's key.
macro_rules! suspect_as_key {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method<W: Write + ?Sized>(&mut self, writer: &mut W, value: $type) -> io::Result<()> {
            *self.is_suspect |= self.in_string;
            CompactFormatter.$method(writer, value)
        }
    )*};
}

impl Formatter for Depth<'_> {
    suspect_as_key! {
        write_bool(bool) write_i8(i8) write_i16(i16) write_i32(i32) write_i64(i64)
        write_u8(u8) write_u16(u16) write_u32(u32) write_u64(u64)
    }

    fn write_i128<W: Write + ?Sized>(&mut self, writer: &mut W, value: i128) -> io::Result<()> {
        *self.is_suspect = true;
        CompactFormatter.write_i128(writer, value)
    }

    fn write_u128<W: Write + ?Sized>(&mut self, writer: &mut W, value: u128) -> io::Result<()> {
        *self.is_suspect = true;
        CompactFormatter.write_u128(writer, value)
    }

    #[inline]
    fn begin_string<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.in_string = true;
        CompactFormatter.begin_string(writer)
    }

    #[inline]
    fn end_string<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.in_string = false;
        CompactFormatter.end_string(writer)
    }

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
        *self.is_suspect |= self.open > 0;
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
