//! Finds the primary that has our keys, connects to it, and tries again when it moves or goes away.

use super::address::{Address, Sentinel};
use super::link::{Link, Tried, Trouble};
use super::script::{Keys, Schema};
use super::{fitness, history};
use crate::backend::remote::host::Host;
pub(super) use crate::backend::remote::retry::PATIENCE;
use crate::backend::remote::retry::{on_any_host, with_patience};
use crate::{Durability, Error, Result, StoreFault};
use parking_lot::Mutex;
use redis::Value;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A primary that Sentinel has replaced takes writes, which are then lost, until it is told. So a
/// Sentinel is asked this often.
const SENTINEL_CHECK: Duration = Duration::from_secs(1);
/// When no Sentinel answers, the next try is put off for this many times as long as that took, so that few calls are
/// held up.
const SENTINEL_BACKOFF: u32 = 10;
/// A cluster may have a great many hosts, so one attempt goes through them for only this long.
const HOST_SEARCH: Duration = Duration::from_secs(1);
const IDLE_LINKS: usize = 8;

pub(super) struct Server {
    pub keys: Keys,
    pub address: Address,
    /// The highest number that this process has had from the sequence, or as the seq of an event.
    pub highest: AtomicU64,
    durability: Durability,
    /// Those of the URL and those that a cluster has named, with the last to have answered first.
    hosts: Mutex<Vec<Host>>,
    /// The primary as a Sentinel last named it.
    named: Mutex<Option<Host>>,
    /// When to ask a Sentinel again. The caller that asks holds this meanwhile.
    next_check: Mutex<Instant>,
    idle: Mutex<Vec<Link>>,
}

impl Server {
    pub fn new(address: Address, durability: Durability, schema: &'static Schema) -> Self {
        Self {
            keys: Keys::new(schema, &address),
            hosts: Mutex::new(address.hosts.clone()),
            address,
            highest: AtomicU64::new(0),
            durability,
            named: Mutex::default(),
            next_check: Mutex::new(Instant::now() + SENTINEL_CHECK),
            idle: Mutex::default(),
        }
    }

    /// Refuses an unfit server before anything is written to it.
    pub fn open(address: Address, durability: Durability, schema: &'static Schema) -> Result<Self> {
        let server = Self::new(address, durability, schema);
        server.with_link(|_| Ok(())).map(|()| server)
    }

    /// Fails unless our keys or `others` exist.
    pub fn require_keys_or(&self, others: &Keys) -> Result<()> {
        self.on_primary(|host| {
            let mut link = Link::to_server(&self.address, host)?;
            let found: u32 = link.ask(redis::cmd("EXISTS").arg(&self.keys.names[0]).arg(&others.names[0]))?;
            let missing = format_args!("there are no taskloom keys with the prefix {:?}", self.address.prefix);
            if found == 0 { Err(link.peer.error(StoreFault::Missing, missing).into()) } else { Ok(()) }
        })
        .map_err(Error::from)
    }

    /// Runs `work` on a spare connection. It is run again after trouble.
    pub fn with_link<T>(&self, work: impl FnMut(&mut Link) -> Tried<T>) -> Result<T> {
        let mut link = None;
        let outcome = self.persist(&mut link, work);
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_LINKS {
            idle.extend(link);
        }
        outcome
    }

    /// Runs `work` on the connection in `slot`, and on new ones for as long as there is hope and patience.
    pub fn persist<T>(&self, slot: &mut Option<Link>, mut work: impl FnMut(&mut Link) -> Tried<T>) -> Result<T> {
        with_patience(|| {
            let link = slot.take().or_else(|| self.idle.lock().pop()).filter(|link| self.may_reuse(link));
            let outcome = link.map_or_else(|| self.connect(), Ok).and_then(|link| work(slot.insert(link)));
            if !matches!(outcome, Ok(_) | Err(Trouble::Final(_))) {
                *slot = None;
                self.idle.lock().clear();
            }
            outcome
        })
    }

    /// A connection that may only read serves one call, so that the next tries again to record the history.
    fn may_reuse(&self, link: &Link) -> bool {
        link.unrecorded.is_none() && !self.is_deposed(&link.peer.host)
    }

    /// A new connection to the primary, which has been found fit.
    pub fn connect(&self) -> Tried<Link> {
        self.on_primary(|host| self.greet(host))
    }

    fn on_primary<T>(&self, attempt: impl Fn(&Host) -> Tried<T>) -> Tried<T> {
        match &self.address.sentinel {
            Some(sentinel) => attempt(&self.ask_sentinels(sentinel)?),
            None => on_any_host(&self.hosts, HOST_SEARCH, |host| match attempt(host) {
                Err(Trouble::Moved(owner, _)) => attempt(&owner),
                outcome => outcome,
            }),
        }
    }

    fn greet(&self, host: &Host) -> Tried<Link> {
        let mut link = Link::to_server(&self.address, host)?;
        // A cluster redirects this, so that only the node with our keys is judged.
        link.ask::<()>(redis::cmd("EXISTS").arg(&self.keys.names[0]))?;
        let fit = fitness::check(&mut link, self.durability)?;
        history::check_and_record(&mut link, &self.keys, &fit, self.highest.load(Relaxed))?;
        if fit.clustered {
            self.learn_cluster(&mut link);
        }
        Ok(link)
    }

    /// Notes the cluster's nodes, so that it can be found when those of the URL are gone.
    fn learn_cluster(&self, link: &mut Link) {
        let Ok(ranges) = link.ask::<Vec<Value>>(redis::cmd("CLUSTER").arg("SLOTS")) else { return };
        let nodes = ranges.iter().filter_map(Value::as_sequence).flatten().filter_map(Value::as_sequence);
        let learnt = nodes.filter_map(|node| {
            let name: Option<String> = redis::from_redis_value_ref(node.first()?).ok()?;
            Some(link.peer.sibling(&name.unwrap_or_default(), redis::from_redis_value_ref(node.get(1)?).ok()?))
        });
        let mut hosts = vec![link.peer.host.clone()];
        for host in learnt.chain(self.address.hosts.iter().cloned()) {
            if !hosts.contains(&host) {
                hosts.push(host);
            }
        }
        *self.hosts.lock() = hosts;
    }

    fn ask_sentinels(&self, sentinel: &Sentinel) -> Tried<Host> {
        let primary = on_any_host(&self.hosts, Duration::MAX, |host| {
            let mut link = Link::to_sentinel(&self.address, host, sentinel)?;
            let named = link.ask(redis::cmd("SENTINEL").arg("get-master-addr-by-name").arg(&sentinel.master))?;
            let unknown = format_args!("this Sentinel knows no master {:?}", sentinel.master);
            match named {
                Some((name, port)) => Ok(Host { name, port }),
                None => Err(Trouble::NotNow(link.peer.error(StoreFault::Unavailable, unknown))),
            }
        })?;
        *self.named.lock() = Some(primary.clone());
        Ok(primary)
    }

    /// Whether Sentinel has put another server in this one's place.
    fn is_deposed(&self, host: &Host) -> bool {
        let Some(sentinel) = &self.address.sentinel else { return false };
        if let Some(mut next_check) = self.next_check.try_lock()
            && *next_check <= Instant::now()
        {
            let began = Instant::now();
            let pause = match self.ask_sentinels(sentinel) {
                Ok(_) => SENTINEL_CHECK,
                Err(_) => SENTINEL_CHECK.max(began.elapsed() * SENTINEL_BACKOFF),
            };
            *next_check = Instant::now() + pause;
        }
        self.named.lock().as_ref().is_some_and(|primary| primary != host)
    }
}
