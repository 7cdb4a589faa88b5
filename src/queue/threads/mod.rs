//! The node's threads, each started when it is first needed.
//!
//! | Thread | Job |
//! |---|---|
//! | workers | run rounds |
//! | dispatcher | takes the node's turn when no caller or worker does, and ends the shutdown |
//! | minder | timeouts, hooks, and taking back what has not started; it never waits for the store |
//! | keeper | the heartbeat, and declaring peers dead |
//! | watcher | notices other nodes' commits |
//! | observer | calls listeners and the logger |
//! | scheduler | takes due firings through the advisors |

mod dispatcher;
mod keeper;
mod minder;
mod observer;
mod scheduler;
mod watcher;
mod worker;

pub(super) use observer::Observers;
pub(super) use worker::Worker;

use super::node::{Bell, Node};
use super::pool::Thread;
use crate::{Error, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

thread_local! {
    /// The address of the node that this thread belongs to.
    static OWNER: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Threads {
    pub dispatcher: Role,
    pub keeper: Role,
    pub watcher: Role,
    minder: Role,
    observer: Role,
    scheduler: Role,
    /// Held by the caller who is running a test queue.
    pub driver: Mutex<()>,
    minder_dozes: AtomicBool,
    workers: AtomicUsize,
    /// Each thread holds a clone, so `gone` disconnects when the node has closed and all have ended.
    alive: Mutex<Option<Sender<()>>>,
    gone: Receiver<()>,
}

/// A thread of which there is one.
#[derive(Default)]
pub(super) struct Role {
    started: AtomicBool,
    bell: Bell,
}

impl Role {
    #[inline]
    pub fn ring(&self) {
        self.bell.ring();
    }
}

impl Default for Threads {
    fn default() -> Self {
        let (alive, gone) = crossbeam_channel::bounded(0);
        Self {
            dispatcher: Role::default(),
            keeper: Role::default(),
            watcher: Role::default(),
            minder: Role::default(),
            observer: Role::default(),
            scheduler: Role::default(),
            driver: Mutex::default(),
            minder_dozes: AtomicBool::new(false),
            workers: AtomicUsize::new(0),
            alive: Mutex::new(Some(alive)),
            gone,
        }
    }
}

impl Threads {
    /// Whether the node has work of its own, unlike a plain client.
    #[inline]
    pub fn is_dispatching(&self) -> bool {
        self.dispatcher.started.load(SeqCst)
    }

    pub fn note_worker_gone(&self) {
        self.workers.fetch_sub(1, SeqCst);
    }

    /// How many threads the pool has.
    pub fn workers(&self) -> usize {
        self.workers.load(SeqCst)
    }

    /// Call after `Pool::outstanding` has risen. The minder says that it dozes and then looks at that.
    pub fn rouse_minder(&self) {
        if self.minder_dozes.load(SeqCst) {
            self.minder.ring();
        }
    }

    /// Wakes every thread, to find that the node has closed.
    pub fn dismiss(&self) {
        self.alive.lock().take();
        [&self.dispatcher, &self.keeper, &self.watcher, &self.minder, &self.observer, &self.scheduler]
            .into_iter()
            .for_each(Role::ring);
    }

    /// Waits until the node has closed and its threads have ended. Says whether they have.
    pub fn join(&self, deadline: Instant) -> bool {
        self.gone.recv_deadline(deadline) == Err(RecvTimeoutError::Disconnected)
    }
}

impl Node {
    pub fn is_own_thread(&self) -> bool {
        OWNER.get() == std::ptr::from_ref(self).addr()
    }

    /// Runs `work` as one of the node's own threads.
    pub fn as_own_thread<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = OWNER.replace(std::ptr::from_ref(self).addr());
        let value = work();
        OWNER.set(outer);
        value
    }

    pub fn start_dispatcher(self: &Arc<Self>) -> Result<()> {
        self.requests.look.store(true, SeqCst);
        self.start(&self.threads.dispatcher, "dispatcher", dispatcher::run)
    }

    /// Starts what a node needs to hold a lease, and has the store told of its kinds.
    pub fn enlist(self: &Arc<Self>) -> Result<()> {
        self.requests.beat.store(true, SeqCst);
        self.start_dispatcher()?;
        if self.store.shared().is_some() {
            self.start(&self.threads.keeper, "keeper", keeper::run)?;
        }
        self.watch_store()
    }

    pub fn start_workers(self: &Arc<Self>) -> Result<()> {
        let threads = &self.threads;
        self.start(&threads.minder, "minder", minder::run)?;
        let mut spawned = Ok(());
        let alive = threads.alive.lock();
        while spawned.is_ok() && threads.workers() < self.settings.workers {
            spawned = self.start_worker(&alive);
        }
        drop(alive);
        self.enlist().and(spawned)
    }

    /// Starts a thread in the place of each overdue round's, as far as there are desks for them.
    ///
    /// Only a commit's leader may call it. Limits count on a pool's size, so what was claimed for a smaller one goes back.
    pub fn start_spares(self: &Arc<Self>) {
        let alive = self.threads.alive.lock();
        for desk in self.pool.desks() {
            let mut state = desk.state.lock();
            let is_overdue = state.current.as_ref().is_some_and(|round| round.is_overdue);
            if is_overdue && state.thread == Thread::Working && self.threads.workers() < 2 * self.settings.workers {
                state.thread = Thread::Replaced;
                drop(state);
                self.pool.take_back(true);
                // If no thread can be had, the pool is one short until the next handler is registered.
                let _ = self.start_worker(&alive);
            }
        }
    }

    fn start_worker(self: &Arc<Self>, alive: &Option<Sender<()>>) -> Result<()> {
        let Some(index) = self.pool.occupy_desk() else { return Ok(()) };
        let spawned = self.spawn(&format!("worker-{index}"), alive.clone(), move |node| worker::run(node, index));
        match spawned {
            Ok(()) => _ = self.threads.workers.fetch_add(1, SeqCst),
            Err(_) => self.pool.desks()[index].state.lock().thread = Thread::None,
        }
        spawned
    }

    /// Has other nodes' commits noticed, for as long as anything here is waiting for one.
    pub fn watch_store(self: &Arc<Self>) -> Result<()> {
        if self.store.shared().is_none() {
            return Ok(());
        }
        self.start(&self.threads.watcher, "watcher", watcher::run)
    }

    /// Starts the role's thread if it has none, and rings it.
    fn start(self: &Arc<Self>, role: &Role, name: &str, run: fn(&Arc<Self>)) -> Result<()> {
        if !role.started.load(SeqCst) && !role.started.swap(true, SeqCst) {
            let alive = self.threads.alive.lock().clone();
            self.spawn(name, alive, run).inspect_err(|_| role.started.store(false, SeqCst))?;
        }
        role.ring();
        Ok(())
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        alive: Option<Sender<()>>,
        run: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> Result<()> {
        if self.clock.is_manual() {
            return Ok(());
        }
        let node = self.clone();
        let thread = std::thread::Builder::new().name(format!("taskloom-{name}")).spawn(move || {
            node.as_own_thread(|| run(&node));
            drop(node);
            drop(alive);
        });
        thread.map(drop).map_err(Error::thread)
    }
}

/// The pauses between tries of a store that fails: from 5 ms, doubling to half a second.
pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(Duration::from_millis(5)), |pause| Some((*pause * 2).min(Duration::from_millis(500))))
}
