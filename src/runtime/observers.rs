//! Calls the listeners and the logger, so that neither ever holds up a commit.

use crate::guard::{self, Shielded};
use crate::rules::Effects;
use crate::threads::Role;
use crate::{Listener, TaskRecord, Transition};
use parking_lot::Mutex;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// Past either of these, claims and outside submits pause. What is already claimed still adds to them.
const MOST_WAITING: u64 = 16_384;
const MOST_BYTES: usize = 32 << 20;

enum Notice {
    Heard(Transition, TaskRecord),
    Warning(String),
}

pub(crate) struct Observers {
    pub role: Role,
    has_listeners: bool,
    listeners: Mutex<Vec<Shielded<dyn Listener>>>,
    backlog: Mutex<Backlog>,
    /// How many notices have been delivered.
    delivered: AtomicU64,
    behind: AtomicBool,
}

#[derive(Default)]
struct Backlog {
    notices: Vec<Notice>,
    /// How many have been posted, ever.
    posted: u64,
    /// The text of those that are not delivered yet, including the batch in hand.
    bytes: usize,
}

impl Observers {
    pub fn new(listeners: Vec<Shielded<dyn Listener>>, role: Role) -> Self {
        Self {
            role,
            has_listeners: !listeners.is_empty(),
            listeners: Mutex::new(listeners),
            backlog: Mutex::default(),
            delivered: AtomicU64::new(0),
            behind: AtomicBool::new(false),
        }
    }

    #[inline]
    pub fn has_listeners(&self) -> bool {
        self.has_listeners
    }

    pub fn is_behind(&self) -> bool {
        self.behind.load(SeqCst)
    }

    pub fn posted(&self) -> u64 {
        self.backlog.lock().posted
    }

    pub fn delivered(&self) -> u64 {
        self.delivered.load(SeqCst)
    }

    /// Lets go of the listeners, unless the thread has them, which then does so when it is done.
    pub fn release_if_idle(&self) {
        let idle = self.backlog.lock().posted == self.delivered();
        let listeners = self.listeners.try_lock().filter(|_| idle).map(|mut listeners| std::mem::take(&mut *listeners));
        drop(listeners);
    }

    pub fn announce(&self, effects: &mut Effects) {
        if let Some(heard) = effects.heard.take().filter(|heard| !heard.is_empty()) {
            self.post(heard.into_iter().map(|(transition, record)| Notice::Heard(transition, record)));
        }
        for (id, count) in &effects.mail_left {
            self.warn(format!(
                "task {id} left {count} of its messages unread, as they are not of the type that it asked for"
            ));
        }
        for id in &effects.damaged {
            self.warn(format!("the stored record of task {id} was damaged or missing"));
        }
        if effects.lost > 0 {
            self.warn(format!(
                "the stored records of {} tasks that had just been submitted were damaged",
                effects.lost
            ));
        }
        for (id, kind, report) in effects.failed.iter().filter(|_| log::max_level() >= log::Level::Warn) {
            self.warn(format!("task {id} of kind {kind:?} failed: {:?}", report.to_string()));
        }
    }

    /// Announces a transition that is not stored.
    #[inline]
    pub fn announce_live(&self, transition: Transition, record: &TaskRecord) {
        if self.has_listeners {
            self.post([Notice::Heard(transition, record.clone())].into_iter());
        }
    }

    pub fn warn(&self, line: String) {
        if log::max_level() >= log::Level::Warn {
            self.post([Notice::Warning(line)].into_iter());
        }
    }

    fn post(&self, notices: impl ExactSizeIterator<Item = Notice>) {
        let mut guard = self.backlog.lock();
        let backlog = &mut *guard;
        // The service sleeps only after it has found the backlog empty.
        let was_empty = backlog.notices.is_empty();
        backlog.posted += notices.len() as u64;
        backlog.notices.extend(notices.inspect(|notice| backlog.bytes += notice.weight()));
        self.judge(backlog);
        drop(guard);
        if was_empty || !self.role.is_started() {
            // If no thread can be had now, the next post tries again.
            let _ = self.role.start();
        }
    }

    /// Delivers what has been posted so far. Returns how many notices, and whether that has made it catch up.
    pub fn deliver(&self) -> (u64, bool) {
        let listeners = self.listeners.lock();
        let batch = {
            let mut backlog = self.backlog.lock();
            let room = Vec::with_capacity(backlog.notices.len());
            std::mem::replace(&mut backlog.notices, room)
        };
        let count = batch.len() as u64;
        let mut bytes = 0;
        for notice in batch {
            bytes += notice.weight();
            match notice {
                Notice::Warning(line) => guard::warn(format_args!("{line}")),
                Notice::Heard(transition, record) => {
                    for listener in listeners.iter() {
                        guard::shield("a listener", || listener.on_transition(transition, &record));
                    }
                }
            }
        }
        for listener in listeners.iter().filter(|_| count > 0) {
            guard::shield("a listener", || listener.on_batch_end());
        }
        let mut backlog = self.backlog.lock();
        backlog.bytes -= bytes;
        self.delivered.fetch_add(count, SeqCst);
        (count, self.judge(&backlog))
    }

    /// Works out whether the listeners are behind, and says whether that changed.
    fn judge(&self, backlog: &Backlog) -> bool {
        let is_behind = backlog.posted - self.delivered() > MOST_WAITING || backlog.bytes > MOST_BYTES;
        let has_changed = is_behind != self.is_behind();
        if has_changed {
            self.behind.store(is_behind, SeqCst);
        }
        has_changed
    }
}

impl Notice {
    fn weight(&self) -> usize {
        match self {
            Self::Heard(_, record) => record.0.weight(),
            Self::Warning(line) => line.len(),
        }
    }
}
