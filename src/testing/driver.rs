//! Runs a node's services on the caller's thread, with clocks that are moved by hand.

use crate::runtime::{Node, Request};
use crate::threads::{Driver, Service, Signal, Step};
use crate::time::{FOREVER, Time};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

pub(super) struct TestDriver {
    pub node: OnceLock<Weak<Node>>,
    clocks: Mutex<(Time, Instant)>,
    /// Held by the caller who is running them.
    services: Mutex<Vec<Driven>>,
    /// Those that have been started since they last ran.
    new: Mutex<Vec<Driven>>,
}

struct Driven {
    service: Box<dyn Service>,
    signal: Arc<Signal>,
    /// The signal's count before its last step, and what that returned.
    last: (u64, Step),
}

impl TestDriver {
    pub fn new() -> Self {
        let clocks = Mutex::new((Time::now(), Instant::now()));
        Self { node: OnceLock::new(), clocks, services: Mutex::default(), new: Mutex::default() }
    }

    pub fn pass(&self, span: Duration) {
        let span = span.min(FOREVER);
        let now = self.instant();
        self.set_clocks(self.now().plus(span), now.checked_add(span).unwrap_or(now));
    }

    pub fn set_clocks(&self, wall: Time, steady: Instant) {
        *self.clocks.lock() = (wall, steady);
        self.node.get().and_then(Weak::upgrade).inspect(|node| node.ask(Request::Look));
    }

    /// Steps the services until none has anything to do. Returns when work is next due.
    fn run_due(&self) -> Option<Instant> {
        let mut services = self.services.lock();
        // A back-off lasts until the next call.
        services.iter_mut().for_each(|driven| driven.last.1 = Step::IDLE);
        loop {
            services.append(&mut self.new.lock());
            services.retain_mut(|driven| {
                if !matches!(driven.last.1, Step::BackOff(_)) {
                    driven.last = (driven.signal.count(), driven.service.step());
                }
                !matches!(driven.last.1, Step::Done)
            });
            let now = self.instant();
            let has_more = |Driven { signal, last: (seen, step), .. }: &Driven| {
                let is_due =
                    matches!(*step, Step::Wait { due, recheck } if due.into_iter().chain(recheck).any(|at| at <= now));
                is_due || (signal.count() != *seen && !matches!(step, Step::BackOff(_)))
            };
            if !services.iter().any(has_more) && self.new.lock().is_empty() {
                let due = |driven: &Driven| if let Step::Wait { due, .. } = driven.last.1 { due } else { None };
                return services.iter().filter_map(due).min();
            }
        }
    }
}

impl Driver for TestDriver {
    fn now(&self) -> Time {
        self.clocks.lock().0
    }

    fn instant(&self) -> Instant {
        self.clocks.lock().1
    }

    fn is_real_time(&self) -> bool {
        false
    }

    fn start(&self, _name: &str, signal: Arc<Signal>, service: Box<dyn Service>) -> Result<()> {
        self.new.lock().push(Driven { service, signal, last: (0, Step::IDLE) });
        Ok(())
    }

    fn catch_up(&self) {
        self.run_due();
    }

    fn wait(&self, signal: &Signal, seen: u64, deadline: Option<Instant>) -> Result<()> {
        let due = self.run_due();
        if signal.count() == seen {
            let stuck = || Error::invalid("the test queue would wait for ever: no task is due, and no timer is set");
            let next = due.into_iter().chain(deadline).min().ok_or_else(stuck)?;
            self.pass(next.saturating_duration_since(self.instant()));
            self.run_due();
        }
        Ok(())
    }
}
