//! What a process has heard of others' commits, and not yet acted on. Any number of messages become one look.

use crate::store::Topics;
use parking_lot::{Condvar, Mutex};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct News {
    /// Each with when it is to be acted on.
    waiting: Mutex<Vec<(Instant, Topics)>>,
    raised: Condvar,
}

impl News {
    /// Past this, as when nobody waits for news, items are merged.
    const MOST_ITEMS: usize = 16;

    pub fn raise(&self, topics: Topics) {
        self.raise_after(Duration::ZERO, topics);
    }

    pub fn raise_after(&self, delay: Duration, mut topics: Topics) {
        let mut waiting = self.waiting.lock();
        let mut due = Instant::now() + delay;
        if let Some((other_due, other)) = (waiting.len() == Self::MOST_ITEMS).then(|| waiting.pop()).flatten() {
            due = due.max(other_due);
            topics.add(other);
        }
        waiting.push((due, topics));
        self.raised.notify_all();
    }

    /// Blocks until there is news, or until `deadline`.
    pub fn wait(&self, deadline: Instant) -> Option<Topics> {
        let mut waiting = self.waiting.lock();
        loop {
            let now = Instant::now();
            let mut news: Option<Topics> = None;
            for (_, topics) in waiting.extract_if(.., |(due, _)| *due <= now) {
                news.get_or_insert_default().add(topics);
            }
            if news.is_some() || now >= deadline {
                return news;
            }
            let next = waiting.iter().map(|&(due, _)| due).fold(deadline, Instant::min);
            self.raised.wait_until(&mut waiting, next);
        }
    }
}
