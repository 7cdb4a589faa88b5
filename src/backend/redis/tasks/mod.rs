//! Tasks on Redis: units of work that run in this process, and are checked when they commit.
//!
//! A commit is a *plain submit* if its unit found nothing in the store, only adds new tasks, and took
//! numbers from the sequence only for their ids. Any other is an *edit*, and leaves a new token in `edit`.
//! A unit stands if `edit` is the same at each of its round trips and at its commit, and if the cells that
//! it found missing still are. So edits are serial, and a plain submit waits for nobody: it changes nothing
//! that another unit has read, though that unit's later reads may show it. Two units that both found a key
//! free cannot both commit.
//!
//! Safety rests on that check alone. The lock is there for progress: a unit that lost a race takes it,
//! and while it is held other edits are turned down. It lapses when its holder goes quiet.

mod commit;
mod footprint;
mod lock;
mod migration;
mod query;
mod read_ahead;
mod view;

use super::link::Link;
use super::script::Schema;
use super::server::Server;
use super::session::Session;
use super::wake::Wake;
use super::{Address, token};
use crate::backend::ordered;
use crate::store::{Peers, Sharing, Store, Topics, Transaction};
use crate::{Durability, Result};
use commit::Commit;
use lock::Lock;
use parking_lot::Mutex;
use read_ahead::ReadAhead;
use std::sync::Arc;
use std::time::{Duration, Instant};
use view::{Clock, Purpose, View};

pub(super) const SCHEMA: Schema = Schema {
    name: "tasks",
    format: "2",
    earlier: &[migration::OLD, migration::UNDER_WAY],
    keys: &["bundles", "values", "order", "counters", "waiters"],
};

/// For this long after it met another node's edit, a node's edits begin with the lock.
const CONTENDED: Duration = Duration::from_millis(250);

pub(crate) struct RedisTasks {
    server: Arc<Server>,
    writer: Mutex<WriteSide>,
    clock: Clock,
    wake: Wake,
}

struct WriteSide {
    session: Session,
    read_ahead: ReadAhead,
    contended_at: Option<Instant>,
    /// Whether the last unit was an edit, as the next then is likely to be.
    edited: bool,
}

impl RedisTasks {
    pub fn open(address: Address, durability: Durability) -> Result<Self> {
        let tasks = Self::with_schema(address.clone(), durability, &SCHEMA)?;
        if migration::is_needed(&tasks.server)? {
            let outcome = Self::with_schema(address, durability, &migration::SCHEMA)
                .and_then(|migrating| migration::run(&migrating, &migrating.server, SCHEMA.format));
            // If another process has finished it, ours has failed for that very reason.
            if migration::is_needed(&tasks.server)? {
                outcome?;
            }
        }
        Ok(tasks)
    }

    fn with_schema(address: Address, durability: Durability, schema: &'static Schema) -> Result<Self> {
        let server = Arc::new(Server::open(address, durability, schema)?);
        let writer =
            WriteSide { session: Session::new(), read_ahead: ReadAhead::default(), contended_at: None, edited: false };
        Ok(Self { wake: Wake::new(server.clone()), writer: Mutex::new(writer), clock: Clock::default(), server })
    }

    fn view<'a>(&'a self, link: &'a mut Link, lock: &'a mut Lock, purpose: Purpose) -> View<'a> {
        View::new(&self.server, link, lock, &self.clock, purpose)
    }
}

impl Store for RedisTasks {
    fn write(&self, work: &mut dyn FnMut(&mut dyn Transaction) -> Result<()>) -> Result<()> {
        let WriteSide { session, read_ahead, contended_at, edited } = &mut *self.writer.lock();
        let mut lock = Lock::for_write(*edited && contended_at.is_some_and(|at| at.elapsed() < CONTENDED));

        let reply = session.write(&self.server, &self.wake, |writer| {
            let outcome = lock.until_it_stands(&self.server, |lock| {
                let purpose = Purpose::Write {
                    guess: read_ahead.guess(),
                    rollbacks: writer.rollbacks(),
                    doubtful_was_stored: writer.was_doubtful_commit_stored(),
                };
                let mut view = self.view(writer.link, lock, purpose);
                let writes = ordered::run(&mut view, work);
                let Some((writes, footprint)) = view.finish(writes)? else { return Ok(None) };
                read_ahead.note(&footprint);
                if writes.is_empty() {
                    *edited = false;
                    return Ok(Some(Vec::new()));
                }
                let commit = Commit::new(&writes, &footprint);
                *edited = !commit.only_adds;
                if *edited {
                    read_ahead.note_edit(&writes)
                } else {
                    read_ahead.forget_edit()
                }
                let reply = commit.send(writer, lock, token())?;
                Ok(Some(reply).filter(|reply| !reply.is_empty()))
            });
            lock.release(&self.server, writer.link, outcome)
        });
        if lock.was_contended() {
            *contended_at = Some(Instant::now());
        }
        reply.map(drop)
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Transaction) -> Result<()>) -> Result<()> {
        let mut lock = Lock::for_read();
        self.server.with_link(|link| {
            let outcome = lock.until_it_stands(&self.server, |lock| {
                let mut view = self.view(link, lock, Purpose::Read);
                let done = ordered::run(&mut view, work);
                Ok(view.finish(done)?.map(drop))
            });
            lock.release(&self.server, link, outcome)
        })
    }

    fn sharing(&self) -> Sharing<'_> {
        Sharing::Shared(self)
    }
}

impl Peers for RedisTasks {
    fn wait_for_change(&self, timeout: Duration) -> Result<Option<Topics>> {
        self.wake.wait(timeout)
    }
}
