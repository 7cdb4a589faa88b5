//! Puts a node together, and starts its services as it comes to need them.

use super::handlers::{Handler, Handlers};
use super::node::{Node, Roles};
use super::observers::Observers;
use super::policy::Policy;
use super::pool::holdings::Pool;
use super::requests::Request;
use super::services::dispatcher::Dispatcher;
use super::services::heartbeat::Heartbeat;
use super::services::observer::Observer;
use super::services::scheduler::Scheduler;
use super::services::watchdog::Watchdog;
use super::services::watcher::Watcher;
use super::services::worker;
use crate::guard::Shielded;
use crate::rules::feed;
use crate::store::Store;
use crate::task::KindNames;
use crate::threads::ticker::Ticker;
use crate::threads::{Driver, Retries, Role, Threads};
use crate::{Config, Error, Listener, Result};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Instant;

#[derive(Clone)]
pub(crate) struct Runtime {
    pub node: Arc<Node>,
    pub(super) handlers: Arc<Handlers>,
}

impl Runtime {
    pub fn start(
        settings: Config,
        store: Box<dyn Store>,
        driver: Arc<dyn Driver>,
        policy: Policy,
        listeners: Vec<Shielded<dyn Listener>>,
    ) -> Result<Self> {
        let handlers = Arc::<Handlers>::default();
        let threads = Threads::new(driver.clone());
        let node = Arc::new_cyclic(|node| Node {
            roles: roles(node, &threads, handlers.clone()),
            observers: Observers::new(listeners, Role::new("observer", node, &threads, Observer)),
            pool: Pool::new(&settings),
            store,
            settings,
            policy,
            driver,
            threads: threads.clone(),
            committer: Default::default(),
            opener: Default::default(),
            life: Default::default(),
            kinds: Default::default(),
            intake: Default::default(),
            rests: Default::default(),
            waiters: Default::default(),
            requests: Default::default(),
            changes: Default::default(),
            blocked: Default::default(),
            secret_kinds: Default::default(),
        });
        node.requests.add(Request::Look);
        if node.settings.retentions().is_some() {
            node.roles.dispatcher.start()?;
        }
        Ok(Self { node, handlers })
    }

    /// Has the pool run this handler for the kind.
    pub fn register(&self, kind: KindNames, handler: Handler) -> Result<()> {
        let node = &self.node;
        self.check_open()?;
        let section = node.pool.section_of(kind);
        let handler = Arc::new(handler);
        for name in kind.all() {
            let mut replaced = None;
            node.kinds.add(name, |index, known| {
                replaced = self.handlers.set(index, handler.clone());
                known.is_handled = true;
                known.section = section;
            });
            drop(replaced);
        }
        self.start_workers(section).and(self.enlist()).inspect_err(|error| node.note_trouble(error))
    }

    /// Sees to it that the kind is marked as secret before this node touches any more of its tasks.
    pub fn keep_secret(&self, kind: &str) {
        let node = &self.node;
        if self.check_open().is_ok() && !node.secret_kinds.read().iter().any(|known| known == kind) {
            node.secret_kinds.write().push(kind.into());
            // The unit that is under way has begun without the mark.
            node.await_publication();
        }
    }

    /// Gets ready for callers to pull the kind by hand.
    pub fn expect_pulls(&self, kind: &str) -> Result<()> {
        self.check_open()?;
        let is_new = self.node.kinds.add(kind, |_, known| known.is_pulled = true);
        if is_new || !self.node.roles.dispatcher.is_started() { self.enlist() } else { Ok(()) }
    }

    /// Keeps a watch open until the ticker is dropped, so that a slow reader still learns exactly what it missed.
    pub fn keep_renewing(&self, watch: u64) -> Result<Ticker> {
        let node = self.node.clone();
        Ticker::start_loop("taskloom-watch", move |stop| {
            while !stop.wait(feed::LAPSE / 5) && node.life.is_open() {
                // A failure shows in `health`, and the next renewal tries again.
                let _ = node.write(move |unit| feed::watch(unit, watch, true));
            }
        })
    }

    fn check_open(&self) -> Result<()> {
        self.node.opener.check()?;
        if self.node.life.is_open() { Ok(()) } else { Err(Error::Closed) }
    }

    fn start_workers(&self, index: usize) -> Result<()> {
        let node = &self.node;
        let section = &node.pool.sections[index];
        let missing = || section.size.saturating_sub(section.workers.load(SeqCst));
        if missing() > 0 {
            node.roles.watchdog.start()?;
            let _one_at_a_time = node.pool.resizing.lock();
            (0..missing()).try_for_each(|_| worker::start(node, index, &self.handlers))?;
        }
        Ok(())
    }

    /// Starts what a node needs to hold a lease, and has the store told of its kinds.
    fn enlist(&self) -> Result<()> {
        let node = &self.node;
        node.roles.dispatcher.start()?;
        node.requests.add(Request::Beat);
        node.ask(Request::Look);
        if node.watches_peers() && !node.roles.heartbeat.is_started() {
            node.roles.heartbeat.start()?;
        }
        node.watch_store()
    }
}

fn roles(node: &Weak<Node>, threads: &Arc<Threads>, handlers: Arc<Handlers>) -> Roles {
    let retries = Retries::default;
    let dispatcher = move |node| Dispatcher { node, handlers: handlers.clone(), retries: retries(), alarm: None };
    let scheduler = move |node| Scheduler { node, retries: retries(), warned_of: Default::default() };
    let watcher = move |node| Watcher { node, retries: retries(), unswept: Vec::new(), next_sweep: Instant::now() };
    Roles {
        dispatcher: Role::new("dispatcher", node, threads, dispatcher),
        heartbeat: Role::new("heartbeat", node, threads, Heartbeat::new),
        scheduler: Role::new("scheduler", node, threads, scheduler),
        watchdog: Role::new("watchdog", node, threads, |node| Watchdog { node, looks: 0, idle_looks: 0 }),
        watcher: Role::new("watcher", node, threads, watcher),
    }
}
