//! Starts a node's services when they are first needed, and knows when all have ended.

use super::driver::{Driver, Service, Step};
use super::signal::Signal;
use crate::Result;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Instant;

thread_local! {
    /// The address of the `Threads` that this thread is one of.
    static OWNER: Cell<usize> = const { Cell::new(0) };
}

pub(crate) struct Threads {
    driver: Arc<dyn Driver>,
    running: AtomicUsize,
    /// Notified when a service ends.
    pub ended: Signal,
}

impl Threads {
    pub fn new(driver: Arc<dyn Driver>) -> Arc<Self> {
        Arc::new(Self { driver, running: AtomicUsize::new(0), ended: Signal::default() })
    }

    pub fn start(self: &Arc<Self>, name: &str, signal: Arc<Signal>, service: Box<dyn Service>) -> Result<()> {
        self.running.fetch_add(1, SeqCst);
        self.driver.start(name, signal, Box::new(Running { service: Some(service), threads: self.clone() }))
    }

    pub fn have_ended(&self) -> bool {
        self.running.load(SeqCst) == 0
    }

    /// Whether the caller is a handler, a listener or anything else that the node itself runs.
    pub fn include_current(&self) -> bool {
        OWNER.get() == std::ptr::from_ref(self).addr()
    }

    /// Runs `work` as one of them.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = OWNER.replace(std::ptr::from_ref(self).addr());
        let value = work();
        OWNER.set(outer);
        value
    }
}

struct Running {
    service: Option<Box<dyn Service>>,
    threads: Arc<Threads>,
}

impl Service for Running {
    fn step(&mut self) -> Step {
        self.threads.enter(|| self.service.as_mut().map_or(Step::Done, |service| service.step()))
    }

    fn sleep(&mut self, signal: &Signal, seen: u64, deadline: Option<Instant>) {
        self.service.iter_mut().for_each(|service| service.sleep(signal, seen, deadline));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It lets go of the node first, so that the store is closed once a dropped queue has waited for it.
        self.threads.enter(|| self.service = None);
        self.threads.running.fetch_sub(1, SeqCst);
        self.threads.ended.notify();
    }
}

/// A service of which a node has one.
pub(crate) struct Role {
    name: &'static str,
    threads: Arc<Threads>,
    /// Gives `None` once its owner has gone.
    make: Box<dyn Fn() -> Option<Box<dyn Service>> + Send + Sync>,
    is_started: AtomicBool,
    signal: Arc<Signal>,
}

impl Role {
    /// The service is made for `owner` when it starts, so that until then it does not keep that alive.
    pub fn new<Owner: Send + Sync + 'static, S: Service + 'static>(
        name: &'static str,
        owner: &Weak<Owner>,
        threads: &Arc<Threads>,
        make: impl Fn(Arc<Owner>) -> S + Send + Sync + 'static,
    ) -> Self {
        let owner = owner.clone();
        let make = Box::new(move || Some(Box::new(make(owner.upgrade()?)) as Box<dyn Service>));
        Self { name, threads: threads.clone(), make, is_started: AtomicBool::new(false), signal: Arc::default() }
    }

    #[inline]
    pub fn is_started(&self) -> bool {
        self.is_started.load(SeqCst)
    }

    #[inline]
    pub fn notify(&self) {
        self.signal.notify();
    }

    /// Starts it unless it has been, and notifies it.
    pub fn start(&self) -> Result<()> {
        let is_new = !self.is_started() && !self.is_started.swap(true, SeqCst);
        if let Some(service) = is_new.then(&self.make).flatten() {
            let started = self.threads.start(self.name, self.signal.clone(), service);
            started.inspect_err(|_| self.is_started.store(false, SeqCst))?;
        }
        self.notify();
        Ok(())
    }
}
