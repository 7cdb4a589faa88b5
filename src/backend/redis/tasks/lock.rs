//! The lock that lets a unit through when others keep getting there first.

use super::query::{Answer, LockAction, Query};
use crate::backend::redis::link::{Link, Tried, Trouble};
use crate::backend::redis::server::{PATIENCE, Server};
use crate::backend::redis::token;
use crate::time::Time;
use crate::{Error, StoreFault};
use crossbeam_channel::RecvTimeoutError;
use std::time::{Duration, Instant};

/// How often a thread renews the lock for a slow unit. The scripts let it lapse after 700 ms.
const RENEW_EVERY: Duration = Duration::from_millis(150);
const MOST_RUNS: u32 = 12;

/// How much a unit keeps out. Each run that does not stand asks for more.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Bar {
    Nothing,
    Edits,
    All,
}

/// One unit's dealings with the lock, over all its runs.
pub(super) struct Lock {
    pub id: u64,
    bar: Bar,
    only_reads: bool,
    /// Whether the server may have it under our id.
    held: bool,
    /// Whether this run has taken it yet.
    taken: bool,
    contended: bool,
}

impl Lock {
    pub fn for_write(from_the_start: bool) -> Self {
        let bar = if from_the_start { Bar::Edits } else { Bar::Nothing };
        Self { id: token(), bar, only_reads: false, held: false, taken: false, contended: false }
    }

    pub fn for_read() -> Self {
        Self { only_reads: true, ..Self::for_write(false) }
    }

    /// Whether the unit had to wait or run again.
    pub fn was_contended(&self) -> bool {
        self.contended
    }

    pub fn is_wanted(&self) -> bool {
        self.bar != Bar::Nothing
    }

    pub fn bars_all(&self) -> bool {
        self.bar == Bar::All
    }

    /// Calls `run` until it gives a value.
    pub fn until_it_stands<T>(
        &mut self,
        server: &Server,
        mut run: impl FnMut(&mut Self) -> Tried<Option<T>>,
    ) -> Tried<T> {
        let mut slow = false;
        for _ in 0..MOST_RUNS {
            let began = Instant::now();
            self.taken = false;
            if let Some(value) = if slow { renewing(server, self.id, || run(self)) } else { run(self) }? {
                return Ok(value);
            }
            // A slow run most likely let the lock lapse, which barring more would not cure.
            let lapsed = !slow && began.elapsed() > RENEW_EVERY;
            self.bar = if self.bar == Bar::Nothing || (lapsed && !self.bars_all()) { Bar::Edits } else { Bar::All };
            slow |= lapsed;
            self.contended = true;
        }
        Err(Error::store(StoreFault::Busy, "other nodes kept changing what this one had read from Redis").into())
    }

    /// Sends a query. The first of a run waits its turn for the lock, if that is wanted.
    pub fn ask(&mut self, server: &Server, link: &mut Link, query: &Query) -> Tried<(Time, Answer)> {
        let mut waiting: Option<(Time, Instant)> = None;
        loop {
            let since = waiting.map_or(Time(0), |(since, _)| since);
            let action = match self.bar {
                Bar::Edits if !self.taken => LockAction::BarEdits(since),
                Bar::All if !self.taken => LockAction::BarAll(since),
                Bar::Nothing if self.only_reads => LockAction::Ignore,
                _ => LockAction::Keep,
            };
            let (now, answer) = query.send(server, link, self.id, action)?;
            if let Some(answer) = answer {
                self.taken = true;
                self.held = self.is_wanted();
                return Ok((now, answer));
            }
            self.contended = true;
            let waited = waiting.get_or_insert((now, Instant::now())).1.elapsed();
            if waited > PATIENCE {
                return Err(link.peer.error(StoreFault::Busy, "other nodes held the lock for too long").into());
            }
            std::thread::sleep((waited / 8).clamp(Duration::from_micros(100), Duration::from_millis(5)));
        }
    }

    /// A commit that takes effect releases the lock itself.
    pub fn committed(&mut self) {
        self.held = false;
    }

    /// Gives the lock back, unless the unit is about to be run again on a new connection.
    pub fn release<T>(&mut self, server: &Server, link: &mut Link, outcome: Tried<T>) -> Tried<T> {
        if matches!(outcome, Ok(_) | Err(Trouble::Final(_))) && std::mem::take(&mut self.held) {
            Query::default().send(server, link, self.id, LockAction::Release)?;
        }
        outcome
    }
}

/// Keeps the lock for as long as `run` computes. If the process freezes, so does the renewal.
fn renewing<T>(server: &Server, id: u64, run: impl FnOnce() -> Tried<T>) -> Tried<T> {
    std::thread::scope(|scope| {
        let (_running, done) = crossbeam_channel::bounded::<()>(0);
        let renew = move || {
            while done.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout) {
                // If it fails, the lock lapses and the unit is run again.
                let _ = server.with_link(|link| Query::default().send(server, link, id, LockAction::Keep));
            }
        };
        std::thread::Builder::new().name("taskloom-renew".into()).spawn_scoped(scope, renew).map_err(Error::thread)?;
        run()
    })
}
