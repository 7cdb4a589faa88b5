//! Bytes whose order is the order of their parts.

use smallvec::SmallVec;

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(SmallVec<[u8; 48]>);

impl Key {
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }

    #[inline]
    pub fn byte(mut self, byte: u8) -> Self {
        self.0.push(byte);
        self
    }

    #[inline]
    pub fn number(self, number: u64) -> Self {
        self.bytes(&number.to_be_bytes())
    }

    /// Text that other parts may follow. Its length goes first, so that no name is a prefix of another.
    #[inline]
    pub fn name(self, name: &str) -> Self {
        let len = u16::try_from(name.len()).unwrap_or(u16::MAX);
        let [high, low] = len.to_be_bytes();
        self.byte(high).byte(low).bytes(name.as_bytes())
    }

    #[inline]
    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// The number that the key ends with.
    pub fn last_number(&self) -> u64 {
        self.0.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    /// The least key above this one.
    pub fn successor(self) -> Self {
        self.byte(0)
    }

    /// The least key above all that begin with this one.
    pub fn end_of_prefix(&self) -> Self {
        let mut end = self.clone().0;
        while let Some(last) = end.pop() {
            if last < u8::MAX {
                end.push(last + 1);
                break;
            }
        }
        Self(end)
    }
}

/// The derived one would copy a byte at a time.
impl Clone for Key {
    #[inline]
    fn clone(&self) -> Self {
        Self::from_bytes(self)
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
