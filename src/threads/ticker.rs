//! Threads that their owners wait for, and one that repeats a job until it is dropped.

use crate::{Error, Result, time};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use std::convert::Infallible;
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(Error::thread)
}

/// Waits for `thread` to end, unless it is this one.
pub(crate) fn join(thread: JoinHandle<()>) {
    if thread.thread().id() != thread::current().id() {
        // Every call into user code is guarded, so there is no panic to pass on.
        let _ = thread.join();
    }
}

/// A signal that is given once, by dropping the sender that came with it.
pub(crate) struct Stop(Receiver<Infallible>);

impl Stop {
    pub fn new() -> (Sender<Infallible>, Self) {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        (sender, Self(receiver))
    }

    /// Waits for up to `span`, and says whether it has been given.
    pub fn wait(&self, span: Duration) -> bool {
        self.0.recv_deadline(time::deadline(span)) == Err(RecvTimeoutError::Disconnected)
    }
}

/// A thread that repeats a job. Dropping it signals the job and waits for it.
pub(crate) struct Ticker(Option<(Sender<Infallible>, JoinHandle<()>)>);

impl Ticker {
    /// Shorter pauses would only spin.
    const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

    /// Runs `job` at once and then after every pause.
    pub fn start(name: &str, pause: Duration, job: impl Fn(&Stop) + Send + 'static) -> Result<Self> {
        Self::start_loop(name, move |stop| {
            job(stop);
            while !stop.wait(pause.max(Self::SHORTEST_PAUSE)) {
                job(stop);
            }
        })
    }

    /// Runs a loop that keeps its own pace, and ends when it is told to stop.
    pub fn start_loop(name: &str, repeat: impl FnOnce(&Stop) + Send + 'static) -> Result<Self> {
        let (running, stop) = Stop::new();
        let thread = spawn(name, move || repeat(&stop))?;
        Ok(Self(Some((running, thread))))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            join(thread);
        }
    }
}
