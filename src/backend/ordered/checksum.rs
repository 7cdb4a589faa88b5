//! A CRC-32 after stored bytes, in little-endian order.

pub(crate) const LEN: usize = 4;

#[inline]
pub(crate) fn of(bytes: &[u8]) -> [u8; LEN] {
    crc32fast::hash(bytes).to_le_bytes()
}

/// The bytes before the checksum, if it is theirs.
#[inline]
pub(crate) fn verify(stored: &[u8]) -> Option<&[u8]> {
    let (bytes, checksum) = stored.split_last_chunk()?;
    (of(bytes) == *checksum).then_some(bytes)
}
