//! The task storage contract. A store keeps records, ordered cells and tallies, and knows nothing of
//! what they mean.

mod key;

pub(crate) use key::{Key, Space};

use crate::task::record::Record;
use crate::task::{Direction, Name};
use crate::time::Time;
use crate::{Error, NodeId, Result, StoreFault, TaskId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::time::Duration;

/// The bytes of a cell.
pub(crate) type Value = SmallVec<[u8; 24]>;

/// The counters of one kind.
pub(crate) type Tally = [i64; 18];

pub(crate) trait Store: std::any::Any + Send + Sync + 'static {
    /// Runs a unit of work and applies all its writes or none, as if no other unit ran meanwhile.
    /// `work` may be run again; only the last run counts.
    ///
    /// There is one exception, here and in `read`. A unit that finds nothing in the store and only adds
    /// new tasks may commit during another, whose later reads then show those tasks.
    fn write(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>) -> Result<()>;

    /// Runs a unit of work that only reads. It sees every commit that was acknowledged before it began.
    fn read(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()>;

    /// The side of the store that faces other nodes, unless there can be none.
    fn shared(&self) -> Option<&dyn Shared>;
}

/// A store that outlives this process, and that other nodes may have open.
pub(crate) trait Shared {
    /// Blocks until another node has committed since the last call that said so, or for about
    /// `timeout`. Saying so in error is harmless. One thread calls this.
    fn wait_for_change(&self, timeout: Duration) -> Result<bool>;

    /// The longest wait for a change that would not hold up a shutdown, given `interrupt`.
    fn longest_wait(&self) -> Duration {
        Duration::from_millis(25)
    }

    /// Ends the wait for a change early, if the store can, because the node has closed.
    fn interrupt(&self) {}

    /// Shows that `node`'s process is alive for as long as the returned value is, if the store can.
    fn attend(&self, _node: NodeId) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }

    /// Whether `node`'s process is known to have died. If the store cannot tell, its lease decides.
    fn is_gone(&self, _node: NodeId) -> bool {
        false
    }

    /// Clears away what `attend` left of a node that has been declared dead.
    fn forget(&self, _node: NodeId) {}
}

/// What a unit of work reads from. It shows the store as it was before the unit's own writes.
/// Every read is a batch, so that a remote store needs one round trip for it.
pub(crate) trait Source {
    /// The time for this unit. A store with a clock of its own ignores `local`.
    fn now(&mut self, local: Time) -> Result<Time> {
        Ok(local)
    }

    /// A number that differs from that of this node's last unit if another node has committed since.
    fn foreign_version(&mut self) -> Result<u64>;

    /// Whether others wait for this unit. If not, a submit is checked only against what it has read, so
    /// it must not skip a read because the foreign version is unchanged.
    fn is_exclusive(&self) -> bool {
        true
    }

    /// How many times the store has been found without a commit that it had acknowledged to this
    /// node, as it may be after a failover.
    fn rollbacks(&self) -> u64 {
        0
    }

    /// Whether this node's last commit that was in doubt has turned out to have taken effect.
    fn was_doubtful_commit_stored(&self) -> bool {
        false
    }

    /// Takes `count` consecutive numbers, above 0 and above all that were committed before, and
    /// returns the first. A unit that fails may or may not give them back.
    fn reserve(&mut self, count: u64) -> Result<u64>;

    /// Calls `found` with each of these records that exists, in any order. `ids` is sorted and has no repeats.
    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()>;

    /// Like `records`, but the store may part with each one that is [bare](Record::bare), so that changing it
    /// needs no copy. The unit must then write it, remove it, or give it back as it was, however the unit ends.
    fn lend(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        self.records(ids, found)
    }

    fn give_back(&mut self, _record: Record) {}

    fn cells(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>>;

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>>;

    /// Says that the first of these cells is about to be read, and the rest may be, one by one.
    /// Only a remote store looks at them.
    fn expect_cells(&mut self, _keys: &mut dyn Iterator<Item = Key>) -> Result<()> {
        Ok(())
    }

    /// The same for walks.
    fn expect_walks(&mut self, _walks: &mut dyn Iterator<Item = Walk>) -> Result<()> {
        Ok(())
    }

    /// The records in the inbox, which `records` does not find and no index or tally has yet.
    ///
    /// A store may keep a small inbox, since filing costs about the same for one task as for many. A unit that only adds a
    /// few plain tasks puts them there, and the next unit that looks at any task files them.
    fn inbox(&mut self) -> Result<Vec<Record>> {
        Ok(Vec::new())
    }

    /// About how many more bytes of records the inbox takes.
    fn inbox_room(&mut self) -> Result<usize> {
        Ok(0)
    }

    /// The tallies of these kinds, or of all, in any order. A kind that was never tallied is left out.
    fn tallies(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Tally)>>;
}

/// Up to `limit` cells with keys in `from..to`, from one end. Both keys are in the same space.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Walk {
    pub from: Key,
    pub to: Key,
    pub direction: Direction,
    pub limit: usize,
}

impl Walk {
    /// The first cells whose keys begin with `prefix`.
    pub fn under(prefix: Key, limit: usize) -> Self {
        Self { to: prefix.end_of_prefix(), from: prefix, direction: Direction::Forward, limit }
    }
}

/// What a unit of work changes. No record or cell is named twice.
#[derive(Default)]
pub(crate) struct Writes {
    pub records: Vec<Record>,
    pub removed: Vec<TaskId>,
    /// `None` deletes the cell, which need not exist.
    pub cells: BTreeMap<Key, Option<Value>>,
    /// To be added to what is there.
    pub tallies: Vec<(Name, Tally)>,
    pub inbox: InboxChange,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum InboxChange {
    #[default]
    None,
    /// The records go into the inbox.
    Add,
    /// What was in the inbox has been filed.
    Clear,
}

impl Writes {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.removed.is_empty() && self.cells.is_empty() && self.tallies.is_empty()
    }
}

pub(crate) fn add_tally(sum: &mut Tally, delta: &Tally) {
    sum.iter_mut().zip(delta).for_each(|(sum, delta)| *sum += delta);
}

/// Appends the stored form of a record or of a cell's value to `bytes`.
#[inline]
pub(crate) fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) -> Result<()> {
    postcard::serialize_with_flavor(value, Appender(bytes)).map_err(|error| Error::Encode(error.to_string().into()))
}

/// Postcard's own ways to write to a borrowed buffer take a call for each byte.
struct Appender<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match bytes {
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(damaged)
}

/// The first of several values, and the bytes after it.
#[inline]
pub(crate) fn decode_first<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(damaged)
}

pub(crate) fn decode_all<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (value, rest) = decode_first(bytes)?;
        values.push(value);
        bytes = rest;
    }
    Ok(values)
}

pub(crate) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::store(StoreFault::Unusable, format_args!("the stored tasks are damaged: {what}"))
}
