//! JSON text, as payloads, outputs, state, messages and events are kept.

mod buffered;
mod depth;
mod equivalence;
mod readable;

use crate::error::without_value;
use crate::{Error, Limit, Result};
use readable::Place;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::{fmt, io};

/// A value as JSON text. Clones are cheap, and the text is never encoded again.
///
/// ```
/// let json = taskloom::Json::new(&[1, 2])?;
/// assert_eq!(json.as_str(), "[1,2]");
/// assert_eq!(json.decode::<Vec<u8>>()?, [1, 2]);
/// # Ok::<(), taskloom::Error>(())
/// ```
///
/// Inside a tagged or untagged enum, or a flattened field, serde keeps the value but not the text. It is written
/// again as it is decoded, with its keys in order, and cannot hold a number beyond 64 bits.
#[derive(Clone, PartialEq, Eq)]
pub struct Json(SmolStr);

impl Json {
    /// Encodes a value. NaN, infinity, nesting past 127 levels and more than 16 MiB are refused.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Self::write(value, Limit::Payload, Place::Untyped)
    }

    /// Encodes a value that is to be stored, and decoded as its own type.
    pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, limit: Limit) -> Result<Self> {
        // Refusing an output would fail work that is done, and its text can still be read.
        let place = if limit == Limit::Output { Place::Untyped } else { Place::Plain };
        Self::write(value, limit, place)
    }

    fn write<T: Serialize + ?Sized>(value: &T, limit: Limit, place: Place) -> Result<Self> {
        let refuse = |why: &dyn fmt::Display| Error::Encode(why.to_string().into());
        let mut buffer = Bounded { bytes: SmallVec::new(), max: limit.max() };
        let mut is_suspect = false;
        let formatter = depth::Depth::new(limit, &mut is_suspect);
        let mut encoder = serde_json::Serializer::with_formatter(&mut buffer, formatter);
        value.serialize(&mut encoder).map_err(|error| match error.io_error_kind() {
            Some(io::ErrorKind::FileTooLarge) => Error::TooLarge(limit),
            _ => refuse(&error),
        })?;
        let text = str::from_utf8(&buffer.bytes).map_err(|error| refuse(&error))?;
        // serde_json writes NaN and infinity as `null`. Most values need no second look.
        if text.contains("null") || (is_suspect && place == Place::Plain) {
            readable::check(value, place).map_err(|error| refuse(&error))?;
        }
        // What every handler without an output returns.
        Ok(Self(if text == "null" { SmolStr::new_static("null") } else { text.into() }))
    }

    /// Holds text that may have been deserialized, rather than encoded, to the same limits.
    pub(crate) fn check(&self, limit: Limit) -> Result<()> {
        limit.check(self.len())?;
        depth::check(&self.0, depth::MOST).map_err(|error| Error::Encode(error.to_string().into()))
    }

    /// Takes text that is known to be JSON, such as that from a store, which only ever holds what `encode` made.
    pub(crate) fn stored(text: impl Into<SmolStr>) -> Self {
        Self(text.into())
    }

    /// Decodes the text.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(|error| Error::Decode(without_value(error).into()))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// With `serde_json` the text is embedded as it is; a binary format gets it as a string.
impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_str(&self.0);
        }
        let raw: &serde_json::value::RawValue = self.decode().map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return SmolStr::deserialize(deserializer).map(Self);
        }
        buffered::raw_value(deserializer).map(|raw| Self(raw.get().into()))
    }
}

/// Stops the encoder as soon as it passes the limit.
struct Bounded {
    bytes: SmallVec<[u8; 256]>,
    max: usize,
}

impl io::Write for Bounded {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.bytes.len() + bytes.len() > self.max {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
