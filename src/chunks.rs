//! Stores the items of an iterator in chunks, and holds none back for long when the iterator blocks.

use crate::{Error, Result};
use parking_lot::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

/// How long an item waits for others to share its chunk.
const LINGER: Duration = Duration::from_millis(50);

/// A chunk is full when it reaches either of these.
#[derive(Clone, Copy)]
pub(crate) struct ChunkSize {
    pub items: usize,
    /// `items` rises to this in a long stream, where random keys make a larger commit cheaper for each.
    pub items_at_length: usize,
    pub bytes: usize,
}

/// Reads `items` on this thread, and has `store` called with each chunk on another. Reading
/// ends once `store` has failed.
pub(crate) fn store_in_background<T: Send>(
    items: impl Iterator<Item = T>,
    bytes_of: fn(&T) -> usize,
    size: ChunkSize,
    mut store: impl FnMut(Vec<T>) -> Result<()> + Send,
) -> Result<()> {
    if items.size_hint().1.is_some_and(|most| most <= 1) {
        return store_inline(items, bytes_of, size, store);
    }
    let handover =
        Handover { size, state: Mutex::new(State { chunk: Chunk::new(), closed: false }), changed: Condvar::new() };
    thread::scope(|scope| {
        let storer = thread::Builder::new().name("taskloom-submitter".into()).spawn_scoped(scope, || {
            let _closer = Closer(&handover);
            std::iter::from_fn(|| handover.take()).try_for_each(&mut store)
        });
        let storer = storer.map_err(Error::thread)?;
        let closer = Closer(&handover);
        for item in items {
            let bytes = bytes_of(&item);
            if !handover.put(item, bytes) {
                break;
            }
        }
        drop(closer);
        storer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The same on this thread alone, so a chunk waits until it is full.
pub(crate) fn store_inline<T>(
    items: impl Iterator<Item = T>,
    bytes_of: fn(&T) -> usize,
    size: ChunkSize,
    mut store: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let mut chunk = Chunk::new();
    for item in items {
        let bytes = bytes_of(&item);
        chunk.push(item, bytes);
        if chunk.is_full(size) {
            store(chunk.take())?;
        }
    }
    if chunk.items.is_empty() { Ok(()) } else { store(chunk.items) }
}

struct Chunk<T> {
    items: Vec<T>,
    bytes: usize,
    /// How many items came before these.
    earlier: usize,
}

impl<T> Chunk<T> {
    fn new() -> Self {
        Self { items: Vec::new(), bytes: 0, earlier: 0 }
    }

    fn push(&mut self, item: T, bytes: usize) {
        self.items.push(item);
        self.bytes += bytes;
    }

    fn is_full(&self, size: ChunkSize) -> bool {
        self.items.len() >= (self.earlier / 4).clamp(size.items, size.items_at_length) || self.bytes >= size.bytes
    }

    fn take(&mut self) -> Vec<T> {
        let count = self.items.len();
        let next = Self { items: Vec::with_capacity(count), bytes: 0, earlier: self.earlier + count };
        std::mem::replace(self, next).items
    }
}

/// The chunk that the reader is filling and the storer takes next.
struct Handover<T> {
    size: ChunkSize,
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    chunk: Chunk<T>,
    /// One of the two threads is done.
    closed: bool,
}

impl<T> Handover<T> {
    /// Blocks while the chunk is full. Says whether the storer takes more.
    fn put(&self, item: T, bytes: usize) -> bool {
        let mut state = self.state.lock();
        state.chunk.push(item, bytes);
        if state.chunk.items.len() == 1 || state.chunk.is_full(self.size) {
            self.changed.notify_one();
            self.changed.wait_while(&mut state, |state| state.chunk.is_full(self.size) && !state.closed);
        }
        !state.closed
    }

    fn take(&self) -> Option<Vec<T>> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.chunk.items.is_empty() && !state.closed);
        self.changed.wait_while_for(&mut state, |state| !state.chunk.is_full(self.size) && !state.closed, LINGER);
        self.changed.notify_one();
        Some(state.chunk.take()).filter(|items| !items.is_empty())
    }
}

/// Releases the other thread, even after a panic.
struct Closer<'a, T>(&'a Handover<T>);

impl<T> Drop for Closer<'_, T> {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.changed.notify_one();
    }
}
