//! What one run of a unit reads from the server, and whether that still hangs together.

use super::footprint::{Footprint, MOST_READS, Read};
use super::lock::Lock;
use super::query::{Answer, Cells, Query, Stamp};
use crate::backend::ordered::bundle::{self, Bundle};
use crate::backend::ordered::{Map, Walk, is_bulky};
use crate::backend::redis::link::{Link, Tried, Trouble};
use crate::backend::redis::server::Server;
use crate::store::{Counters, Key, Loaded, Situation, Value};
use crate::task::{Direction, Name};
use crate::time::Time;
use crate::{Error, Result, StoreFault, TaskId};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// An answer of up to this many bytes is worth fetching on a guess.
const SMALL: usize = 1024;
/// How many walks are kept to answer later ones from.
const KEPT_WALKS: usize = 64;
/// How long a reading of the server's clock serves units that only read.
const CLOCK_TRUSTED: Duration = Duration::from_secs(1);

/// The server's time as last seen, and an instant just before it.
#[derive(Default)]
pub(super) struct Clock(Mutex<Option<(Time, Instant)>>);

pub(super) enum Purpose {
    Read,
    Write { guess: Query, rollbacks: u64, doubtful_was_stored: bool },
}

pub(super) struct View<'a> {
    server: &'a Server,
    link: &'a mut Link,
    lock: &'a mut Lock,
    clock: &'a Clock,
    purpose: Purpose,
    footprint: Footprint,
    /// The time of the first round trip, and the stamp of the latest.
    seen: Option<(Time, Stamp)>,
    trouble: Option<Trouble>,
    /// Reserved, and not yet given out.
    spare: Range<u64>,
    cells: FxHashMap<Key, Option<Value>>,
    /// Those that were fetched on a guess.
    bundles: FxHashMap<u64, Option<Vec<u8>>>,
    walks: Vec<(Walk, Cells)>,

    /// `None` for a kind that has none.
    counters: FxHashMap<Name, Option<Counters>>,
    has_all_counters: bool,
}

impl<'a> View<'a> {
    pub fn new(server: &'a Server, link: &'a mut Link, lock: &'a mut Lock, clock: &'a Clock, purpose: Purpose) -> Self {
        Self {
            server,
            link,
            lock,
            clock,
            purpose,
            footprint: Footprint::default(),
            seen: None,
            trouble: None,
            spare: 0..0,
            cells: FxHashMap::default(),
            bundles: FxHashMap::default(),
            walks: Vec::new(),

            counters: FxHashMap::default(),
            has_all_counters: false,
        }
    }

    /// Judges what the run came to. `None` means that it must be run again.
    pub fn finish<T>(self, outcome: Result<T>) -> Tried<Option<(T, Footprint)>> {
        let (torn, moved) = (self.is_torn(), self.seen.is_some_and(|(_, stamp)| stamp != self.footprint.stamp));
        match (self.trouble, outcome) {
            (Some(trouble), _) => Err(trouble),
            _ if torn => Ok(None),
            // A task that was submitted between two reads may look like damage.
            (_, Err(_)) if moved && !self.lock.bars_all() => Ok(None),
            (_, outcome) => Ok(Some((outcome?, self.footprint))),
        }
    }

    fn is_torn(&self) -> bool {
        self.footprint.found_any && self.seen.is_some_and(|(_, stamp)| stamp.edit != self.footprint.stamp.edit)
    }

    /// Notes that the run relies on something that an edit could change, and stops it if one may have.
    fn rely(&mut self, found: bool) -> Result<()> {
        self.footprint.found_any |= found;
        if self.is_torn() { Err(broken_off()) } else { Ok(()) }
    }

    fn fetch(&mut self, query: &Query) -> Result<Answer> {
        let sent = Instant::now();
        let (now, answer) = self.lock.ask(self.server, self.link, query).map_err(|trouble| {
            self.trouble.get_or_insert(trouble);
            broken_off()
        })?;
        if !self.lock.is_wanted() {
            *self.clock.0.lock() = Some((now, sent));
        }
        match &mut self.seen {
            None => {
                self.seen = Some((now, answer.stamp));
                self.footprint.stamp = answer.stamp;
            }
            Some((_, latest)) if *latest == answer.stamp => {}
            Some((_, latest)) => {
                // This answer may show a task that was just submitted, and no later one may hide it.
                *latest = answer.stamp;
                self.bundles.clear();
                self.walks.clear();

                self.counters.clear();
                self.has_all_counters = false;
            }
        }
        if query.reserve > 0 {
            self.spare = answer.sequence + 1 - query.reserve..answer.sequence + 1;
            self.server.highest.fetch_max(answer.sequence, Relaxed);
        }
        let room = KEPT_WALKS - self.walks.len();
        let walks = query.walks.iter().zip(&answer.walks).take(room);
        let cheap = walks.filter(|(walk, cells)| !is_bulky(&walk.from) || is_small(cells));
        self.walks.extend(cheap.map(|(walk, cells)| (walk.clone(), cells.clone())));
        self.counters.extend(query.counters.iter().map(|kind| (kind.clone(), None)));
        self.counters.extend(answer.counters.iter().map(|(kind, counters)| (kind.clone(), Some(*counters))));
        self.has_all_counters |= query.all_counters;
        Ok(answer)
    }

    fn fetch_and_keep(&mut self, query: Query) -> Result<()> {
        let Answer { cells, bundles, .. } = self.fetch(&query)?;
        self.cells.extend(query.cells.into_iter().zip(cells));
        self.bundles.extend(query.bundles.into_iter().zip(bundles));
        Ok(())
    }

    fn note(&mut self, read: impl FnOnce() -> Read) {
        if matches!(self.purpose, Purpose::Write { .. }) && self.footprint.reads.len() < MOST_READS {
            self.footprint.reads.push(read());
        }
    }

    /// The result of `walk`, if it lies within what an earlier one covered.
    fn recall(&self, walk: &Walk) -> Option<Cells> {
        self.walks.iter().find_map(|(earlier, cells)| {
            if earlier == walk {
                return Some(cells.clone());
            }
            let forward = earlier.direction == Direction::Forward && walk.direction == Direction::Forward;
            if !forward || walk.from < earlier.from || walk.from >= earlier.to {
                return None;
            }
            let rest = &cells[cells.partition_point(|(key, _)| *key < walk.from)..];
            let within = &rest[..rest.partition_point(|(key, _)| *key < walk.to)];
            let saw_the_end = within.len() < rest.len() || (cells.len() < earlier.limit && walk.to <= earlier.to);
            (saw_the_end || within.len() >= walk.limit).then(|| within[..within.len().min(walk.limit)].to_vec())
        })
    }

    fn now(&mut self) -> Result<Time> {
        if let Some((now, _)) = self.seen {
            return Ok(now);
        }
        let guess = match &mut self.purpose {
            Purpose::Write { guess, .. } => std::mem::take(guess),
            Purpose::Read => match self.clock.0.lock().filter(|(_, at)| at.elapsed() < CLOCK_TRUSTED) {
                Some((time, at)) => return Ok(time.plus(at.elapsed())),
                None => Query::default(),
            },
        };
        self.fetch_and_keep(guess)?;
        let (now, _) = self.seen.unwrap_or_default();
        if matches!(self.purpose, Purpose::Read) {
            // Nothing has been read yet, so an edit before the next round trip does no harm.
            self.seen = None;
        }
        Ok(now)
    }
}

impl Map for View<'_> {
    fn situation(&mut self, _local: Time) -> Result<Situation> {
        let now = self.now()?;
        Ok(match self.purpose {
            Purpose::Read => Situation { now, ..Situation::default() },
            Purpose::Write { rollbacks, doubtful_was_stored, .. } => {
                Situation { now, rollbacks, doubtful_commit_was_stored: doubtful_was_stored, may_forget: false }
            }
        })
    }

    fn new_numbers(&mut self, count: u64) -> Result<u64> {
        if self.spare.end - self.spare.start < count {
            // A unit that reserves again and again takes more each time, and so needs few round trips.
            let earlier = self.footprint.reserved_count();
            self.fetch(&Query { reserve: count + earlier, ..Query::default() })?;
        }
        let first = self.spare.start;
        self.spare.start += count;
        match self.footprint.reserved.last_mut() {
            Some(last) if last.end == first => last.end += count,
            _ => self.footprint.reserved.push(first..first + count),
        }
        Ok(first)
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Loaded)) -> Result<()> {
        let numbers = bundle::group(ids).map(|(number, _)| number);
        let known: Option<Vec<_>> = numbers.map(|number| self.bundles.get(&number).cloned()).collect();
        let bundles = match known {
            Some(bundles) => bundles,
            None => {
                let bundles = bundle::group(ids).map(|(number, _)| number).collect();
                self.fetch(&Query { bundles, ..Query::default() })?.bundles
            }
        };
        self.rely(true)?;
        for ((_, ids), bytes) in bundle::group(ids).zip(bundles) {
            Bundle(&bytes.unwrap_or_default()).read(ids, found);
        }
        Ok(())
    }

    fn values(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        let cells: Vec<_> = keys.iter().filter(|&key| !self.cells.contains_key(key)).cloned().collect();
        if !cells.is_empty() {
            self.fetch_and_keep(Query { cells, ..Query::default() })?;
        }
        let values: Vec<_> = keys.iter().map(|key| self.cells.get(key).cloned().flatten()).collect();
        for (key, value) in keys.iter().zip(&values) {
            if value.is_none() {
                self.footprint.missing.insert(key.clone());
            }
            if keys.len() <= MOST_READS && value.as_ref().is_none_or(|value| value.len() <= SMALL) {
                self.note(|| Read::Cell(key.clone()));
            }
        }
        self.rely(values.iter().any(Option::is_some)).map(|()| values)
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Cells>> {
        let known: Option<Vec<_>> = walks.iter().map(|walk| self.recall(walk)).collect();
        let found = match known {
            Some(found) => found,
            None => self.fetch(&Query { walks: walks.to_vec(), ..Query::default() })?.walks,
        };
        if walks.len() <= MOST_READS {
            let small = walks.iter().zip(&found).filter(|(_, cells)| is_small(cells));
            small.for_each(|(walk, _)| self.note(|| Read::Walk(walk.clone())));
        }
        self.rely(true).map(|()| found)
    }

    fn counters(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Counters)>> {
        let known = kinds.is_some_and(|kinds| kinds.iter().all(|kind| self.counters.contains_key(kind)));
        if !known && !self.has_all_counters {
            let counters = kinds.unwrap_or_default().to_vec();
            self.fetch(&Query { all_counters: kinds.is_none(), counters, ..Query::default() })?;
        }
        match kinds {
            Some(kinds) => kinds.iter().for_each(|kind| self.note(|| Read::Counters(kind.clone()))),
            None => self.note(|| Read::AllCounters),
        }
        self.rely(true)?;
        let counters = |kind: &Name| Some((kind.clone(), (*self.counters.get(kind)?)?));
        Ok(match kinds {
            Some(kinds) => kinds.iter().filter_map(counters).collect(),
            None => self.counters.keys().filter_map(counters).collect(),
        })
    }
}

fn is_small(cells: &Cells) -> bool {
    cells.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() <= SMALL
}

/// Makes the rules abandon the run. [`View::finish`] knows the real reason, so no caller sees this.
fn broken_off() -> Error {
    Error::store(StoreFault::Busy, "the unit of work was broken off")
}
