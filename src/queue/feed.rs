//! Watching the transitions of every node of the store.

use super::Queue;
use super::node::Node;
use crate::rules::feed::{self, Position, Streak};
use crate::task::Name;
use crate::{Error, NodeId, Result, Status, TaskId, Transition};
use crossbeam_channel::{RecvTimeoutError, Sender};
use serde::Serialize;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

impl Queue {
    /// The transitions that any node stores from now on, in the order of their commits.
    ///
    /// Other processes need no change to take part. While a watch is open, each commit writes a little
    /// more; with none, nothing is written. A watch never holds anyone up: one that is more than 4,096
    /// commits behind loses the oldest, and [`Change::missed`] says how many.
    ///
    /// It sees only what is stored. So a claim stands for [`Transition::Started`], a claim that is given
    /// back for [`Transition::Requeued`], and state is reported when it is saved.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue, Status, Transition};
    /// const PING: Kind<()> = Kind::new("ping");
    /// # let queue = Queue::builder().in_memory()?;
    /// let mut watch = queue.watch()?;
    /// let task = queue.submit(PING.task(()))?;
    ///
    /// let change = watch.next().unwrap()?;
    /// assert_eq!((change.id(), change.transition()), (task.id(), Transition::Submitted));
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn watch(&self) -> Result<Watch> {
        let node = self.node().clone();
        let (id, lapses) = (NodeId::random().0, node.store.shared().is_some());
        let position = self.steer(None, move |unit| feed::watch(unit, id, lapses))?;
        let mut watch = Watch { node, id, position, unread: VecDeque::new(), renewer: None };
        if lapses {
            watch.renewer = Some(start_renewer(watch.node.clone(), id)?);
        }
        Ok(watch)
    }
}

/// Renewal has its own thread, so that a slow reader still learns exactly what it missed.
fn start_renewer(node: Arc<Node>, id: u64) -> Result<(Sender<()>, JoinHandle<()>)> {
    let (stop, stopped) = crossbeam_channel::bounded(0);
    let renew = move || {
        while stopped.recv_timeout(feed::LAPSE / 5) == Err(RecvTimeoutError::Timeout) && node.is_open() {
            // A failure shows in `health`, and the next renewal tries again.
            let _ = node.write(move |unit| feed::watch(unit, id, true));
        }
    };
    let thread = std::thread::Builder::new().name("taskloom-watch".into()).spawn(renew);
    Ok((stop, thread.map_err(Error::thread)?))
}

/// A blocking iterator over every node's transitions; see [`Queue::watch`].
///
/// It ends when its queue shuts down, and goes on after an error of the store.
pub struct Watch {
    node: Arc<Node>,
    id: u64,
    position: Position,
    /// Each with how many transitions were lost just before it.
    unread: VecDeque<(u64, Streak)>,
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Watch {
    /// The next change, or [`Error::TimedOut`], or [`Error::Closed`] once the queue has shut down.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Change> {
        self.next_within(Some(timeout))
    }

    fn next_within(&mut self, timeout: Option<Duration>) -> Result<Change> {
        loop {
            if let Some(change) = self.pop() {
                return Ok(change);
            }
            let poll = || self.node.read(|unit| feed::read(unit, self.position));
            let (streaks, position) = match self.node.block_until(timeout, poll) {
                Err(Error::Closed) => poll()?.ok_or(Error::Closed)?,
                found => found?,
            };
            (self.unread, self.position) = (streaks.into(), position);
        }
    }

    fn pop(&mut self) -> Option<Change> {
        let (missed, streak) = self.unread.front_mut()?;
        let Streak { first: id, kind, transition, status, len } = streak.clone();
        let change = Change { id, kind, transition, status, missed: std::mem::take(missed) };
        if len > 1 {
            (streak.first, streak.len) = (TaskId(id.0 + 1), len - 1);
        } else {
            self.unread.pop_front();
        }
        Some(change)
    }
}

impl Iterator for Watch {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Result<Change>> {
        Some(self.next_within(None)).filter(|next| !matches!(next, Err(Error::Closed)))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewer.take() {
            drop(stop);
            let _ = thread.join();
        }
        let id = self.id;
        // If the store cannot be told, the watcher lapses.
        let _ = self.node.write(move |unit| {
            feed::unwatch(unit, id);
            Ok(())
        });
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

/// One transition of one task, on any node. It serializes with its methods' names as its fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    id: TaskId,
    kind: Name,
    transition: Transition,
    status: Status,
    missed: u64,
}

impl Change {
    /// The task.
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// The name of its kind.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// What happened to it.
    pub fn transition(&self) -> Transition {
        self.transition
    }

    /// The status that it had afterwards.
    pub fn status(&self) -> Status {
        self.status
    }

    /// How many transitions this watch lost just before this one. If the watch could not reach the
    /// store for 10 s, nobody counted, and that gap counts as one.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;
    use crate::store::{Key, Space, Walk, Writes};
    use crate::testing::TestQueue;

    const PING: Kind<()> = Kind::new("ping");

    fn cells(queue: &Queue) -> usize {
        let mut count = 0;
        let walks = [Space::Mark, Space::Feed].map(|space| Walk::under(Key::new(space), usize::MAX));
        let read = queue.node().store.read(&mut |source| source.walk(&walks).map(|found| count = found.concat().len()));
        read.map(|()| count).unwrap()
    }

    #[test]
    fn nothing_is_left_once_the_last_watch_is_dropped() {
        let queue = TestQueue::new();
        let (first, second) = (queue.watch().unwrap(), queue.watch().unwrap());
        queue.submit(PING.task(())).unwrap();
        drop(first);
        assert_eq!(cells(&queue), 2);
        drop(second);
        queue.submit(PING.task(())).unwrap();
        assert_eq!(cells(&queue), 0);
    }

    #[test]
    fn a_watch_goes_on_after_the_store_has_lost_commits() {
        let queue = TestQueue::new();
        let (mut watch, store) = (queue.watch().unwrap(), &queue.node().store);
        queue.submit(PING.task(())).unwrap();
        let (marks, mut earlier) = ([Walk::under(Key::new(Space::Mark), usize::MAX)], Vec::new());
        store.read(&mut |source| source.walk(&marks).map(|found| earlier = found.concat())).unwrap();
        (0..3).for_each(|_| drop(queue.submit(PING.task(())).unwrap()));
        assert_eq!(watch.by_ref().take(4).flatten().count(), 4);

        let restored = || earlier.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect();
        store.write(&mut |_| Ok(Writes { cells: restored(), ..Writes::default() })).unwrap();
        assert!(matches!(watch.next_timeout(Duration::ZERO), Err(Error::TimedOut)));
        let task = queue.submit(PING.task(())).unwrap();
        let change = watch.next_timeout(Duration::ZERO).unwrap();
        assert_eq!((change.id(), change.missed()), (task.id(), 1));
    }

    #[test]
    fn a_watcher_that_stops_renewing_is_cleared_away_and_told_if_it_returns() {
        let queue = TestQueue::new();
        let mut watch = queue.watch().unwrap();
        let id = watch.id;
        let renew = || queue.steer(None, move |unit| feed::watch(unit, id, true)).unwrap();
        renew();
        queue.submit(PING.task(())).unwrap();
        queue.advance(feed::LAPSE * 2);
        queue.submit(PING.task(())).unwrap();
        assert_eq!(cells(&queue), 0);

        renew();
        let task = queue.submit(PING.task(())).unwrap();
        let change = watch.next_timeout(Duration::ZERO).unwrap();
        assert_eq!((change.id(), change.missed()), (task.id(), 1));
    }
}
