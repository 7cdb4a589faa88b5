//! Finds the primary, connects to it, and tries again when it moves or goes away.

use super::address::Address;
use super::fitness;
use super::link::{Link, REPLY_TIMEOUT};
use super::schema::{Presence, Schema, presence};
use crate::backend::remote::host::Host;
use crate::backend::remote::retry::{on_any_host, with_patience};
use crate::backend::remote::trouble::{Tried, Trouble};
use crate::{Durability, Error, Result, StoreFault};
use parking_lot::Mutex;
use std::time::Duration;

/// A store has three connections at most: the reader here, its session's, and its listener's.
pub(super) struct Server {
    pub address: Address,
    pub durability: Durability,
    pub schema: &'static Schema,
    /// The last to have answered is first.
    hosts: Mutex<Vec<Host>>,
    reader: Mutex<Option<Link>>,
}

/// Fails unless a queue or channels have made a store in the schema. It writes nothing.
pub(crate) fn require_store(address: &Address) -> Result<()> {
    let mut link = connect_to_primary(address, &Mutex::new(address.hosts.clone()), Durability::AsConfigured)?;
    if presence(&mut link, &address.schema)? == Presence::SomeStore {
        return Ok(());
    }
    let missing = format_args!("there are no taskloom tables in the schema {:?}", address.schema.plain);
    Err(link.peer.error(StoreFault::Missing, missing))
}

fn connect_to_primary(address: &Address, hosts: &Mutex<Vec<Host>>, durability: Durability) -> Tried<Link> {
    on_any_host(hosts, Duration::MAX, |host| {
        let mut link = Link::open(address, host)?;
        fitness::check(&mut link, durability)?;
        Ok(link)
    })
}

impl Server {
    /// Refuses an unfit server before anything is written to it, and makes the store if it is not there.
    pub fn open(address: Address, durability: Durability, schema: &'static Schema) -> Result<Self> {
        let hosts = Mutex::new(address.hosts.clone());
        let server = Self { address, durability, schema, hosts, reader: Mutex::default() };
        server.read(|_| Ok(())).map(|()| server)
    }

    /// A new connection to the primary, which has been found fit and has the store.
    pub fn connect(&self) -> Tried<Link> {
        let mut link = connect_to_primary(&self.address, &self.hosts, self.durability)?;
        self.schema.ensure(&mut link, &self.address.schema)?;
        Ok(link)
    }

    /// Runs `work` on the connection that all readers share. It is run again after trouble.
    pub fn read<T>(&self, mut work: impl FnMut(&mut Link) -> Tried<T>) -> Result<T> {
        with_patience(|| self.read_once(&mut work))
    }

    pub fn read_once<T>(&self, work: impl FnOnce(&mut Link) -> Tried<T>) -> Tried<T> {
        let taken = || Trouble::NotNow(Error::store(StoreFault::Busy, "other reads from PostgreSQL took too long"));
        let mut reader = self.reader.try_lock_for(REPLY_TIMEOUT).ok_or_else(taken)?;
        self.attempt(&mut reader, work)
    }

    /// Runs `work` on the connection in `slot`, or on a new one. A transaction that it leaves open is rolled back.
    pub fn attempt<T>(&self, slot: &mut Option<Link>, work: impl FnOnce(&mut Link) -> Tried<T>) -> Tried<T> {
        // The slot is empty meanwhile, so that a panic closes the connection and frees its locks.
        let mut link = slot.take().map_or_else(|| self.connect(), Ok)?;
        let outcome = work(&mut link);
        link.roll_back();
        let is_sound = matches!(outcome, Ok(_) | Err(Trouble::Final(_) | Trouble::Conflict(..)));
        if is_sound && !link.is_broken() {
            *slot = Some(link);
        }
        outcome
    }
}
