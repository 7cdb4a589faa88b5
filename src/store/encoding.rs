//! The stored form of cells' values, and of the parts of records.

use crate::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

/// The bytes of a cell.
pub(crate) type Value = SmallVec<[u8; 32]>;

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Value> {
    let mut bytes = Value::new();
    encode_into(value, &mut bytes).map(|()| bytes)
}

#[inline]
pub(crate) fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut impl std::io::Write) -> Result<()> {
    postcard::to_io(value, bytes).map(drop).map_err(|error| Error::Encode(error.to_string().into()))
}

#[inline]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(damaged)
}

/// The first of several values, and the bytes after it.
#[inline]
pub(crate) fn decode_first<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(damaged)
}

#[cold]
pub(crate) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::damage(format_args!("the stored tasks are damaged: {what}"))
}
