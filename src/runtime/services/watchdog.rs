//! Looks after running rounds and queued tasks. It never waits for the store, so timeouts and hooks work while that
//! is down.

use crate::runtime::node::Node;
use crate::runtime::pool::section::Section;
use crate::runtime::pool::slot::{Current, OVERDUE_AFTER, Slot};
use crate::runtime::requests::Request;
use crate::threads::{Service, Step};

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(10);
/// Live state is stored for other nodes every this many looks.
const PROGRESS_LOOKS: u32 = 5;
/// It waits for its signal after this many looks without work, so that a trickle of tasks need not wake it for each.
const IDLE_LOOKS: u32 = 20;

pub(crate) struct Watchdog {
    pub node: Arc<Node>,
    pub looks: u32,
    pub idle_looks: u32,
}

impl Service for Watchdog {
    fn step(&mut self) -> Step {
        let node = &self.node;
        if node.life.is_closed() {
            return Step::Done;
        }
        self.idle_looks = if node.pool.outstanding.load(SeqCst) == 0 { self.idle_looks + 1 } else { 0 };
        if self.idle_looks > IDLE_LOOKS {
            self.idle_looks = 0;
            return Step::IDLE;
        }
        self.looks = self.looks.wrapping_add(1);
        let now = node.driver.instant();
        if node.pool.take_back(Some(now)) {
            node.roles.dispatcher.notify();
        }
        for section in &node.pool.sections {
            section.slots().iter().for_each(|slot| self.look_at(section, slot, now));
        }
        Step::Pause(INTERVAL)
    }
}

impl Watchdog {
    fn look_at(&self, section: &Section, slot: &Slot, now: Instant) {
        let node = &self.node;
        node.raise_due_stops(slot, now);
        slot.call_due_hooks();
        if let Some(id) = slot.mark_if_overdue() {
            let line =
                format!("task {id} is overdue: its handler still runs {OVERDUE_AFTER:?} after it was asked to stop");
            node.observers.warn(line);
            node.ask(Request::Beat);
        }
        let may_wait = section.collect_by.lock().is_some_and(|by| now < by) && section.queued() > 0;
        let state = slot.state.lock();
        if section.needs_spare(&state) {
            node.ask(Request::Spares);
        }
        if self.looks.is_multiple_of(PROGRESS_LOOKS) && matches!(state.current, Some(Current { unsaved: Some(_), .. }))
        {
            node.ask(Request::SaveProgress);
        } else if !state.finished.is_empty() && !may_wait {
            node.roles.dispatcher.notify();
        }
    }
}
