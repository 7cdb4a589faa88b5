//! A queue for tests: it runs on the caller's thread, with a clock that is moved by hand.

use super::node::{Clock, Node};
use super::threads::Worker;
use super::{Builder, Queue};
use crate::store::Store;
use crate::time::{FOREVER, Time};
use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

/// A queue in memory that starts no thread, so a test of a retry or a one-day wait is over at once.
///
/// It dereferences to [`Queue`]. Tasks run one at a time, and only inside [`run`](Self::run),
/// [`advance`](Self::advance), or a call that would block, such as `wait`. Such a call moves the clock
/// on from timer to timer, and fails if nothing is left that could end the wait.
///
/// ```
/// use std::time::Duration;
/// use taskloom::testing::TestQueue;
/// use taskloom::{Kind, Outcome, Status, Until};
///
/// const REMIND: Kind<(), String> = Kind::new("remind");
/// const DAY: Duration = Duration::from_secs(86_400);
///
/// let queue = TestQueue::new();
/// queue.register_resumable(REMIND, |ctx, ()| {
///     Ok(if ctx.is_resumed() { Outcome::Done("now".into()) } else { Outcome::Suspend(Until::elapsed(DAY)) })
/// });
/// let task = queue.submit(REMIND.task(()))?;
///
/// queue.advance(DAY / 2);
/// assert_eq!(queue.get(task.id())?.unwrap().status(), Status::Suspended);
/// assert_eq!(task.wait()?, "now");
/// # Ok::<(), taskloom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TestQueue(Queue);

impl TestQueue {
    pub(crate) fn over(builder: Builder, store: Box<dyn Store>) -> Result<Self> {
        let clock = Clock::Manual(Mutex::new((Time::now(), Instant::now())));
        builder.workers(1).build_with(|_| Ok(store), clock).map(Self)
    }

    /// Runs tasks and listeners until nothing is due, without moving the clock.
    pub fn run(&self) {
        run_due(self.0.node());
    }

    /// Moves the clock on, and runs each task at the time when it falls due on the way.
    ///
    /// Called from a handler, it only moves the clock, as if the handler had taken that long.
    pub fn advance(&self, span: Duration) {
        let node = self.0.node();
        if node.is_own_thread() {
            return pass(node, span);
        }
        // The wait is for nothing, so it ends by timing out.
        let _ = drive_until(node, Some(span), || Ok(None::<()>));
    }

    /// The time on the queue's clock. It starts at the real time.
    pub fn now(&self) -> SystemTime {
        self.0.node().clock.now().into()
    }

    /// Sets the wall clock, forwards or back, as an operator or a time service might. Nothing runs yet.
    pub fn set_time(&self, time: impl Into<SystemTime>) {
        let node = self.0.node();
        if let Clock::Manual(clocks) = &node.clock {
            clocks.lock().0 = time.into().into();
        }
        node.requests.look.store(true, SeqCst);
    }
}

impl std::ops::Deref for TestQueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

/// Runs everything that is due on this thread. Says whether the store changed.
pub(super) fn run_due(node: &Arc<Node>) -> bool {
    if node.is_own_thread() {
        return false;
    }
    let _one_driver = node.threads.driver.lock();
    let (mut worker, before) = (None, node.pulse.count());
    node.as_own_thread(|| {
        loop {
            let seen = node.pulse.count();
            // The memory store does not fail.
            let _ = node.take_turn();
            node.deliver();
            let _ = node.fire_schedules();
            if let Ok(pass) = node.pool.passes.try_recv() {
                while let Some((job, _)) = pass.next() {
                    worker.get_or_insert_with(|| Worker::new(node, 0)).work(node, job, node.clock.instant());
                }
            } else if node.pulse.count() == seen && node.alarm().is_none_or(|alarm| alarm > node.clock.instant()) {
                return seen != before;
            }
        }
    })
}

/// Runs tasks and moves the clock until `poll` gives a value.
pub(super) fn drive_until<T>(
    node: &Arc<Node>,
    timeout: Option<Duration>,
    mut poll: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = timeout.map(|timeout| node.clock.instant() + timeout.min(FOREVER));
    run_due(node);
    loop {
        node.admit()?;
        if let Some(value) = poll()? {
            return Ok(value);
        }
        if run_due(node) {
            continue;
        }
        let now = node.clock.instant();
        if deadline.is_some_and(|deadline| deadline <= now) {
            return Err(Error::TimedOut);
        }
        let timer = node.next_due().map(|due| due.since(node.clock.now()));
        let others = [node.end_of_rest(), deadline].into_iter().flatten().map(|at| at.saturating_duration_since(now));
        let stuck = || Error::invalid("the test queue would wait for ever: no task is due, and no timer is set");
        pass(node, others.chain(timer).min().ok_or_else(stuck)?);
        run_due(node);
    }
}

fn pass(node: &Node, span: Duration) {
    if let Clock::Manual(clocks) = &node.clock {
        let (span, mut clocks) = (span.min(FOREVER), clocks.lock());
        *clocks = (clocks.0.plus(span), clocks.1.checked_add(span).unwrap_or(clocks.1));
    }
    node.requests.look.store(true, SeqCst);
}
