//! Listeners: observation, after the fact.

use crate::{TaskRecord, Transition};
use std::sync::Arc;

/// Hears every transition that this node makes, in order for each task, with the record as it was then.
///
/// Listeners run on a thread of their own and may call the queue, but not wait on it. All but starts
/// and state changes are stored before they are heard. A slow listener pauses claims and submits
/// rather than lose anything, except that it may hear only the last of a burst of state changes.
///
/// ```
/// use taskloom::{Listener, Queue, TaskRecord};
///
/// struct Ends;
///
/// impl Listener for Ends {
///     fn on_terminal(&self, task: &TaskRecord) {
///         println!("task {} is {}", task.id(), task.status());
///     }
/// }
///
/// let queue = Queue::builder().listener(Ends).in_memory()?;
/// # Ok::<(), taskloom::Error>(())
/// ```
pub trait Listener: Send + Sync + 'static {
    /// The task was stored, or queued again by a submit with its key.
    fn on_submitted(&self, _task: &TaskRecord) {}

    /// A round began.
    fn on_started(&self, _task: &TaskRecord) {}

    /// The handler set its state.
    fn on_state_changed(&self, _task: &TaskRecord) {}

    /// The task began to wait.
    fn on_suspended(&self, _task: &TaskRecord) {}

    /// Its wait is over.
    fn on_woken(&self, _task: &TaskRecord) {}

    /// It went back: for a retry, after a crash or shutdown, or by hand.
    fn on_requeued(&self, _task: &TaskRecord) {}

    /// It completed, failed for good or was cancelled.
    fn on_terminal(&self, _task: &TaskRecord) {}

    /// Hears every transition, and by default calls the method for it.
    fn on_transition(&self, transition: Transition, task: &TaskRecord) {
        match transition {
            Transition::Submitted => self.on_submitted(task),
            Transition::Started => self.on_started(task),
            Transition::StateChanged => self.on_state_changed(task),
            Transition::Suspended => self.on_suspended(task),
            Transition::Woken => self.on_woken(task),
            Transition::Requeued => self.on_requeued(task),
            Transition::Terminal => self.on_terminal(task),
        }
    }

    /// Follows each batch of transitions, which under load has thousands. A listener that buffers
    /// flushes here: [`wait_idle`](crate::Queue::wait_idle) and a shutdown wait for it.
    fn on_batch_end(&self) {}
}

macro_rules! forward {
    ($($method:ident)*) => {$(
        fn $method(&self, task: &TaskRecord) {
            T::$method(self, task);
        }
    )*};
}

impl<T: Listener + ?Sized> Listener for Arc<T> {
    forward!(on_submitted on_started on_state_changed on_suspended on_woken on_requeued on_terminal);

    fn on_transition(&self, transition: Transition, task: &TaskRecord) {
        T::on_transition(self, transition, task);
    }

    fn on_batch_end(&self) {
        T::on_batch_end(self);
    }
}

/// A listener that hands every transition to a closure.
///
/// ```
/// let listener = taskloom::listener_fn(|transition, task| println!("{}: {transition:?}", task.id()));
/// let queue = taskloom::Queue::builder().listener(listener).in_memory()?;
/// # Ok::<(), taskloom::Error>(())
/// ```
pub fn listener_fn(hear: impl Fn(Transition, &TaskRecord) + Send + Sync + 'static) -> impl Listener {
    struct Closure<F>(F);

    impl<F: Fn(Transition, &TaskRecord) + Send + Sync + 'static> Listener for Closure<F> {
        fn on_transition(&self, transition: Transition, task: &TaskRecord) {
            self.0(transition, task);
        }
    }

    Closure(hear)
}
