//! What a store of format 1 provides.

use crate::Result;
use crate::store::Key;

/// How many tasks or cells one step takes.
pub(crate) const MOST_ITEMS: usize = 2048;
/// A step takes no more once it has this many bytes of text or of cells.
pub(crate) const MOST_BYTES: usize = 4 << 20;

pub(crate) type Cell = (Key, Vec<u8>);

/// The stored records of up to 8 tasks with neighbouring ids. What is missing is empty.
#[derive(Default)]
pub(crate) struct Bundle {
    pub records: Vec<u8>,
    /// Later forms of those records. Only SQLite has them.
    pub updates: Vec<u8>,
}

pub(crate) trait Source {
    /// One for each number.
    fn bundles(&self, numbers: &[u64]) -> Result<Vec<Bundle>>;

    /// The values of these cells of text.
    fn texts(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>>;

    /// The first cells with keys in `from..to`, as many as a step takes. It is empty only if there are none.
    /// The keys all have the same first byte.
    fn cells(&self, from: &[u8], to: &[u8]) -> Result<Vec<Cell>>;

    /// The records that no bundle or index has yet.
    fn inbox(&self) -> Result<Vec<u8>>;
}
