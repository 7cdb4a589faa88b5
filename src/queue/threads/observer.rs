//! Calls the listeners and the logger, so that neither ever holds up a commit.

use crate::guard::{self, Shielded};
use crate::queue::Listener;
use crate::queue::node::Node;
use crate::rules::Effects;
use crate::{TaskRecord, Transition};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// Past either of these, claims and outside submits pause. What is already claimed still adds to them.
const MOST_WAITING: u64 = 16_384;
const MOST_BYTES: usize = 32 << 20;
/// After a smaller batch the thread pauses to let the next one gather. If it kept up with each notice, the
/// workers would pay to wake it for each, and it would wake every blocked caller in turn.
const FULL_BATCH: u64 = 1024;
const GATHER: Duration = Duration::from_micros(250);

enum Notice {
    Heard(Transition, TaskRecord),
    Warning(String),
}

pub(crate) struct Observers {
    has_listeners: bool,
    listeners: Mutex<Vec<Shielded<dyn Listener>>>,
    inbox: Mutex<Inbox>,
    /// How many notices have been delivered.
    delivered: AtomicU64,
    behind: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    notices: Vec<Notice>,
    /// How many have been posted, ever.
    posted: u64,
    /// The text of those that are not delivered yet, including the batch in hand.
    bytes: usize,
}

impl Observers {
    pub fn new(listeners: Vec<Shielded<dyn Listener>>) -> Self {
        Self {
            has_listeners: !listeners.is_empty(),
            listeners: Mutex::new(listeners),
            inbox: Mutex::default(),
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
        self.inbox.lock().posted
    }

    pub fn delivered(&self) -> u64 {
        self.delivered.load(SeqCst)
    }

    /// Lets go of the listeners, unless the thread has them, which then does so when it is done.
    pub fn release_if_idle(&self) {
        let idle = self.inbox.lock().posted == self.delivered();
        let listeners = self.listeners.try_lock().filter(|_| idle).map(|mut listeners| std::mem::take(&mut *listeners));
        drop(listeners);
    }

    /// Says whether that changed.
    fn judge(&self, inbox: &Inbox) -> bool {
        let behind = inbox.posted - self.delivered() > MOST_WAITING || inbox.bytes > MOST_BYTES;
        behind != self.is_behind() && self.behind.swap(behind, SeqCst) != behind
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

impl Node {
    pub fn announce(self: &Arc<Self>, effects: &mut Effects) {
        if let Some(heard) = effects.heard.take().filter(|heard| !heard.is_empty()) {
            self.post(heard.into_iter().map(|(transition, record)| Notice::Heard(transition, record)));
        }
        for (id, count) in &effects.mail_left {
            self.warn(format!(
                "task {id} left {count} of its messages unread, as they are not of the type that it asked for"
            ));
        }
        if !effects.failed.is_empty() && log::max_level() >= log::Level::Warn {
            let line = |(id, kind, report): &(_, _, Arc<crate::Report>)| {
                Notice::Warning(format!("task {id} of kind {kind:?} failed: {:?}", report.to_string()))
            };
            self.post(effects.failed.iter().map(line));
        }
    }

    /// Announces a transition that is not stored.
    pub fn announce_live(self: &Arc<Self>, transition: Transition, record: TaskRecord) {
        self.post([Notice::Heard(transition, record)].into_iter());
    }

    pub fn warn(self: &Arc<Self>, line: String) {
        if log::max_level() >= log::Level::Warn {
            self.post([Notice::Warning(line)].into_iter());
        }
    }

    fn post(self: &Arc<Self>, notices: impl ExactSizeIterator<Item = Notice>) {
        let mut guard = self.observers.inbox.lock();
        let inbox = &mut *guard;
        // The thread sleeps only after it has found the inbox empty.
        let was_empty = inbox.notices.is_empty();
        inbox.posted += notices.len() as u64;
        inbox.notices.extend(notices.inspect(|notice| inbox.bytes += notice.weight()));
        self.observers.judge(inbox);
        drop(guard);
        if was_empty || !self.threads.observer.started.load(SeqCst) {
            // If no thread can be had now, the next post tries again.
            let _ = self.start(&self.threads.observer, "observer", run);
        }
    }

    /// Delivers what has been posted so far. Says whether there was anything.
    pub fn deliver(&self) -> bool {
        let observers = &self.observers;
        let listeners = observers.listeners.lock();
        let batch = {
            let mut inbox = observers.inbox.lock();
            let room = Vec::with_capacity(inbox.notices.len());
            std::mem::replace(&mut inbox.notices, room)
        };
        let (count, mut bytes) = (batch.len() as u64, 0);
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
        if count == 0 {
            return false;
        }
        for listener in listeners.iter() {
            guard::shield("a listener", || listener.on_batch_end());
        }
        let mut inbox = observers.inbox.lock();
        inbox.bytes -= bytes;
        observers.delivered.fetch_add(count, SeqCst);
        if observers.judge(&inbox) {
            self.threads.dispatcher.ring();
        }
        drop(inbox);
        self.pulse.beat();
        true
    }
}

fn run(node: &Arc<Node>) {
    loop {
        // Read first: what was posted before the node closed is then delivered below.
        let closed = node.is_closed();
        let mut delivered = node.observers.delivered();
        while node.deliver() {
            let before = std::mem::replace(&mut delivered, node.observers.delivered());
            if delivered - before < FULL_BATCH {
                std::thread::sleep(GATHER);
            }
        }
        if closed {
            return node.observers.release_if_idle();
        }
        node.threads.observer.bell.wait(None);
    }
}
