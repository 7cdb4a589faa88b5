//! A subscriber's thread, and the handle that ends it.

use super::Event;
use super::source::{Closer, OnError, Source};
use crate::threads::ticker::{self, Stop};
use crate::{BoxError, Error, Report, Result, guard};
use crossbeam_utils::CachePadded;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long a close waits for a subscriber that makes no progress. Waiting for ever would let one
/// hung subscriber, or two that close each other, hang the program.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// The first and the longest pause before a failed store is read again, or a failed event is tried again.
const RETRY: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(2)];

/// Keeps a subscriber running. Dropping it is the same as [`close`](Self::close).
#[must_use = "dropping it ends the subscription"]
pub struct Subscription(Option<Running>);

struct Running {
    closer: Closer,
    progress: Arc<CachePadded<Progress>>,
    ended: Stop,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Progress {
    /// The seq that the subscriber was last given.
    seq: AtomicU64,
    closing: AtomicBool,
    cancelled: AtomicBool,
    /// Why the thread ended with events undelivered or its cursor not stored.
    failure: OnceLock<Error>,
}

impl Subscription {
    pub(super) fn start<E: 'static>(
        mut source: Box<dyn Source<E>>,
        mut subscriber: impl FnMut(&Event<E>) -> Result<(), BoxError> + Send + 'static,
        mut on_error: Option<OnError>,
    ) -> Result<Self> {
        let closer = source.closer();
        let progress = Arc::<CachePadded<Progress>>::default();
        let (alive, ended) = Stop::new();
        let shared = progress.clone();
        let thread = ticker::spawn("taskloom-subscriber", move || {
            let delivered = deliver(&mut *source, &mut subscriber, &mut on_error, &shared);
            if let Err(error) = delivered.and(source.finish()) {
                shared.failure.get_or_init(|| error);
            }
            drop(source);
            guard::shield("the Drop of a subscriber", || drop(subscriber));
            guard::shield("the Drop of a subscriber", || drop(on_error));
            drop(alive);
        })?;
        Ok(Self(Some(Running { closer, progress, ended, thread })))
    }

    /// Delivers what has been published so far, and waits for the subscriber's thread to end.
    ///
    /// Called by the subscriber itself, it returns at once and the rest is delivered afterwards.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if the subscriber spends 5 s on one event; its thread is left to finish
    /// alone. The store's error if it kept events from being delivered or a cursor from being stored.
    /// [`Error::Unhandled`] if a named consumer fails an event meanwhile; its cursor stays before that event.
    pub fn close(mut self) -> Result<()> {
        self.end()
    }

    /// Like [`close`](Self::close), but delivers nothing after the event in hand. A named consumer
    /// gets the rest when it next subscribes.
    pub fn cancel(mut self) -> Result<()> {
        if let Some(running) = &self.0 {
            running.progress.cancelled.store(true, Ordering::Release);
        }
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        let Some(Running { closer, progress, ended, thread }) = self.0.take() else { return Ok(()) };
        progress.closing.store(true, Ordering::Release);
        closer();
        if thread.thread().id() == thread::current().id() {
            return Ok(());
        }
        // Cuts short a pause between retries.
        thread.thread().unpark();
        loop {
            let before = progress.seq.load(Ordering::Relaxed);
            if ended.wait(CLOSE_TIMEOUT) {
                ticker::join(thread);
                return progress.failure.get().cloned().map_or(Ok(()), Err);
            }
            if progress.seq.load(Ordering::Relaxed) == before {
                return Err(Error::TimedOut);
            }
        }
    }
}

/// Runs until the source is closed and drained, or fails while it is being closed.
fn deliver<E>(
    source: &mut dyn Source<E>,
    subscriber: &mut impl FnMut(&Event<E>) -> Result<(), BoxError>,
    on_error: &mut Option<OnError>,
    progress: &Progress,
) -> Result<()> {
    let [first_pause, longest_pause] = RETRY;
    let mut pause = first_pause;
    while !progress.cancelled.load(Ordering::Acquire) {
        let handled = match source.next(None) {
            Ok(None) => break,
            Ok(Some(event)) => {
                progress.seq.store(event.seq(), Ordering::Relaxed);
                call(subscriber, event).or_else(|reason| reject(source, &reason))
            }
            Err(error) => Err(error),
        };
        match handled {
            Ok(()) => pause = first_pause,
            Err(error @ Error::Undecodable { seq, .. }) => {
                progress.seq.store(seq, Ordering::Relaxed);
                report(on_error, &error);
            }
            Err(error @ Error::Unhandled { .. }) if progress.cancelled.load(Ordering::Acquire) => {
                report(on_error, &error)
            }
            Err(error) if progress.closing.load(Ordering::Acquire) => return Err(error),
            Err(error) => {
                report(on_error, &error);
                thread::park_timeout(pause);
                pause = longest_pause.min(pause * 2);
            }
        }
    }
    Ok(())
}

/// Fails with what the subscriber did. Its error's `Display` and `Drop` are user code too.
fn call<E>(subscriber: &mut impl FnMut(&Event<E>) -> Result<(), BoxError>, event: &Event<E>) -> Result<(), String> {
    let outcome = guard::catch(|| subscriber(event).map_err(|error| format!("failed: {}", Report::of(&*error))));
    outcome.unwrap_or_else(|panic| Err(format!("panicked: {panic}")))
}

/// Fails if the event will come again.
fn reject<E>(source: &mut dyn Source<E>, reason: &str) -> Result<()> {
    source.reject(&format!("its subscriber {reason}"))?;
    guard::warn(format_args!("a subscriber {}", reason.escape_debug()));
    Ok(())
}

fn report(on_error: &mut Option<OnError>, error: &Error) {
    match (on_error, error) {
        (Some(hear), _) => drop(guard::shield("a subscriber's on_error", || hear(error))),
        // The reason is left out because a user's `Deserialize` may quote the event.
        (None, Error::Undecodable { channel, seq, .. }) => {
            guard::warn(format_args!("event {seq} of channel {channel:?} no longer decodes, and was skipped"));
        }
        (None, Error::Unhandled { .. }) => guard::warn(format_args!("{error}; it will try again")),
        (None, _) => guard::warn(format_args!("a subscriber will try its store again: {error}")),
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            guard::warn(format_args!("a dropped subscription did not finish: {error}"));
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
