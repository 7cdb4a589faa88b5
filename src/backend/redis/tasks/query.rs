//! One round trip of a unit of work: what is asked, and what comes back.

use crate::Result;
use crate::backend::ordered::Walk;
use crate::backend::redis::link::{Link, Tried};
use crate::backend::redis::script::{Script, script};
use crate::backend::redis::server::Server;
use crate::store::{self, Counters, Key, Value};
use crate::task::{Direction, Name};
use crate::time::Time;
use std::sync::LazyLock;

static READ: LazyLock<Script> = script!("allow-oom", "tasks", "tasks_read");
/// For a round trip that neither touches the lock nor reserves, so that it runs on a server that takes no writes.
static READ_ONLY: LazyLock<Script> = script!("no-writes", "tasks", "tasks_read");

#[derive(Default)]
pub(super) struct Query {
    pub reserve: u64,
    pub all_counters: bool,
    pub counters: Vec<Name>,
    pub bundles: Vec<u64>,
    pub cells: Vec<Key>,
    pub walks: Vec<Walk>,
}

/// What a round trip does about the lock.
#[derive(Clone, Copy)]
pub(super) enum LockAction {
    /// The unit only reads, and has not asked for it.
    Ignore,
    /// Renews it, if the unit has it.
    Keep,
    /// Takes it against edits, or else joins the line as of this time.
    BarEdits(Time),
    /// The same, against plain submits too.
    BarAll(Time),
    Release,
}

/// The tokens of the last edit and of the last commit of any sort.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    pub edit: u64,
    pub version: u64,
}

pub(super) struct Answer {
    pub stamp: Stamp,
    /// The last of the numbers reserved.
    pub sequence: u64,
    pub counters: Vec<(Name, Counters)>,
    pub bundles: Vec<Option<Bytes>>,
    pub cells: Vec<Option<Value>>,
    pub walks: Vec<Cells>,
}

pub(super) type Cells = Vec<(Key, Value)>;

type Bytes = Vec<u8>;
type Found = Vec<Option<Bytes>>;
type Raw = (u64, u64, u64, Vec<(String, Bytes)>, Found, Found, Found, Vec<[Found; 2]>);

impl Query {
    /// Returns the server's time, and the answer unless the lock is to be waited for.
    pub fn send(
        &self,
        server: &Server,
        link: &mut Link,
        holder: u64,
        lock: LockAction,
    ) -> Tried<(Time, Option<Answer>)> {
        let script = if matches!(lock, LockAction::Ignore) { &READ_ONLY } else { &READ };
        let mut call = server.keys.call(link, script);
        call.arg(holder).arg(match lock {
            LockAction::Ignore => ("ignore", 0),
            LockAction::Keep => ("keep", 0),
            LockAction::BarEdits(since) => ("edits", since.0),
            LockAction::BarAll(since) => ("all", since.0),
            LockAction::Release => ("release", 0),
        });
        call.arg(self.reserve).arg(self.all_counters).list(self.counters.iter().map(Name::as_str));
        call.list(self.bundles.iter()).list(self.cells.iter().map(|key| &key[..]));
        call.list(self.walks.iter().map(|Walk { from, to, direction, limit }| {
            (&from[..], &to[..], *direction == Direction::Backward, i64::try_from(*limit).unwrap_or(i64::MAX))
        }));
        let (now, raw): (u64, Option<Raw>) = link.run(&call)?;
        Ok((Time(now), raw.map(|raw| self.decode(raw)).transpose()?))
    }

    fn decode(&self, (edit, version, sequence, all, some, bundles, cells, walks): Raw) -> Result<Answer> {
        let some = self.counters.iter().cloned().zip(some).filter_map(|(kind, counters)| Some((kind, counters?)));
        let counters = all.into_iter().map(|(kind, counters)| (kind.into(), counters)).chain(some);
        let cell = |cell| match cell {
            (Some::<Bytes>(key), Some(value)) => Ok((Key::from_bytes(&key), Value::from_vec(value))),
            _ => Err(store::damaged("the index names a cell that is missing")),
        };
        let walks = walks.into_iter().map(|[keys, values]| keys.into_iter().zip(values).map(cell).collect());
        Ok(Answer {
            stamp: Stamp { edit, version },
            sequence,
            counters: counters
                .map(|(kind, counters)| Ok((kind, decode_counters(&counters)?)))
                .collect::<Result<_>>()?,
            bundles,
            cells: cells.into_iter().map(|value| value.map(Value::from_vec)).collect(),
            walks: walks.collect::<Result<_>>()?,
        })
    }
}

/// Counters are stored as doubles, which Lua can add, and which are exact up to 2^53.
pub(super) fn encode_counters(counters: &Counters) -> Bytes {
    counters.0.iter().flat_map(|&count| (count as f64).to_le_bytes()).collect()
}

fn decode_counters(bytes: &[u8]) -> Result<Counters> {
    let counts: Vec<_> = bytes.as_chunks().0.iter().map(|&count| f64::from_le_bytes(count) as i64).collect();
    counts.try_into().map(Counters).map_err(|_| store::damaged("a kind's counters have the wrong size"))
}
