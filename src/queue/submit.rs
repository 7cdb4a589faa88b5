//! Submitting tasks from outside a round.

use super::node::{Node, Ticket};
use super::{Queue, TaskHandle};
use crate::rules::query;
use crate::rules::submit::{self, Stored};
use crate::{Error, IntoTask, NewTask, Result, Submission, Submitted};
use serde::Serialize;
use std::fmt;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A chunk is stored when it has this many tasks or bytes, or when its iterator is this slow.
const CHUNK_TASKS: usize = 4096;
const CHUNK_BYTES: usize = 4 << 20;
const CHUNK_TIME: Duration = Duration::from_millis(100);

impl Queue {
    /// Stores a task, as firmly as the queue's [`Durability`](crate::Durability) says, and returns a handle for it.
    ///
    /// It blocks while the queue is at its [cap](crate::Builder::max_queued) or a listener is far
    /// behind. After an error the task is not stored, unless [`Error::is_in_doubt`].
    pub fn submit<I: Serialize, O>(&self, task: NewTask<I, O>) -> Result<TaskHandle<O>> {
        let node = self.node();
        let mut handle = None;
        node.store_all(vec![node.advise(task.encode()?)?], Tickets::Wanted, |stored, ticket| {
            handle = ticket.map(|ticket| TaskHandle::new(ticket, stored.is_new));
        })?;
        handle.ok_or(Error::Closed)
    }

    /// Like [`submit`](Self::submit), but where that would block, this hands the task back.
    pub fn try_submit<I: Serialize, O>(&self, task: NewTask<I, O>) -> Result<TaskHandle<O>, TrySubmitError<I, O>> {
        let node = self.node();
        let batch = Arc::new(vec![node.advise(task.encode()?)?]);
        match node.store_some(&batch, 0, Tickets::Wanted)?.pop() {
            Some((stored, Some(ticket))) => Ok(TaskHandle::new(ticket, stored.is_new)),
            _ => Err(TrySubmitError::Full(Box::new(task))),
        }
    }

    /// Stores every task of an iterator of any length, in bounded memory and in chunks that each
    /// commit whole. The items may be `Result`s.
    ///
    /// It stops at the first error, with [`Error::Batch`]: all the tasks before a bad one are stored.
    /// Give the tasks keys, and running the batch again does just what is left. The iterator is read on
    /// this thread, while another may be storing the chunk before.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue};
    /// use std::io::BufRead;
    ///
    /// const COUNT: Kind<String, usize> = Kind::new("count");
    /// # let queue = Queue::builder().in_memory()?;
    /// let lines = "a b\nc d e\na b\n".as_bytes().lines();
    /// let submitted = queue.submit_all(lines.map(|line| line.map(|line| COUNT.task(line.clone()).key(line))))?;
    /// assert_eq!((submitted.new, submitted.existing), (2, 1));
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn submit_all<I: Serialize, O>(
        &self,
        tasks: impl IntoIterator<Item = impl IntoTask<I, O>>,
    ) -> Result<Submitted> {
        let node = self.node();
        let mut submissions = tasks.into_iter().map(|task| node.advise(encode(task)?));
        let mut read = || next_chunk(&mut submissions, CHUNK_TASKS);
        let mut submitted = Submitted::default();
        let mut store = |(chunk, rest): Chunk| {
            let stored = node.store_all(chunk, Tickets::None, |stored, _| {
                *if stored.is_new { &mut submitted.new } else { &mut submitted.existing } += 1;
            });
            match stored.and(rest) {
                Ok(Rest::Ready | Rest::Slow) => None,
                Ok(Rest::None) => Some(Ok(submitted)),
                Err(error) => Some(Err(Error::Batch { stored: submitted.total(), source: Arc::new(error) })),
            }
        };
        // Another thread would not have the rights of the queue's own, nor drive a test queue.
        let may_overlap = !node.is_own_thread() && !node.clock.is_manual();
        loop {
            let end = match read() {
                chunk @ (_, Ok(Rest::Ready)) if may_overlap => store_while_reading(chunk, &mut read, &mut store),
                chunk => store(chunk),
            };
            if let Some(end) = end {
                return end;
            }
        }
    }
}

/// Stores each chunk on another thread while this one reads the next, until the iterator ends or slows
/// down, or `store` gives a value.
fn store_while_reading<T: Send>(
    first: Chunk,
    mut read: impl FnMut() -> Chunk,
    mut store: impl FnMut(Chunk) -> Option<T> + Send,
) -> Option<T> {
    let mut next = Some(first);
    let end = thread::scope(|scope| {
        let (sender, chunks) = crossbeam_channel::bounded(0);
        let storer = thread::Builder::new().name("taskloom-submitter".into());
        let storer = storer.spawn_scoped(scope, || chunks.into_iter().find_map(&mut store)).ok()?;
        while let Some(chunk) = next.take() {
            let more = matches!(chunk.1, Ok(Rest::Ready));
            next = (sender.send(chunk).is_ok() && more).then(&mut read);
        }
        drop(sender);
        storer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // A chunk is left only if there was no thread to be had.
    end.or_else(|| store(next?))
}

pub(super) fn encode<I: Serialize, O>(task: impl IntoTask<I, O>) -> Result<Submission> {
    task.into_task().map_err(|error| Error::Input(error.into()))?.encode()
}

/// Whether an iterator may have more.
pub(super) enum Rest {
    /// The chunk was full before its time was up.
    Ready,
    Slow,
    None,
}

/// Submissions, and what came after the last.
type Chunk = (Vec<Submission>, Result<Rest>);

pub(super) fn next_chunk(submissions: &mut impl Iterator<Item = Result<Submission>>, most: usize) -> Chunk {
    let (mut chunk, mut bytes, began) = (Vec::with_capacity(submissions.size_hint().0.min(most)), 0, Instant::now());
    while chunk.len() < most && bytes < CHUNK_BYTES {
        match submissions.next() {
            Some(Ok(submission)) => {
                bytes += submission.input.len();
                chunk.push(submission);
            }
            Some(Err(error)) => return (chunk, Err(error)),
            None => return (chunk, Ok(Rest::None)),
        }
        // The clock costs as much as a small task, so a fast iterator is timed less and less often.
        if (chunk.len() < 64 || chunk.len().is_multiple_of(64)) && began.elapsed() > CHUNK_TIME {
            return (chunk, Ok(Rest::Slow));
        }
    }
    (chunk, Ok(Rest::Ready))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tickets {
    Wanted,
    None,
}

impl Node {
    /// Stores all of `batch`, waiting for room where it must, and tells `each` of every task in order.
    pub(super) fn store_all(
        self: &Arc<Self>,
        batch: Vec<Submission>,
        tickets: Tickets,
        mut each: impl FnMut(Stored, Option<Arc<Ticket>>),
    ) -> Result<()> {
        let (batch, mut done) = (Arc::new(batch), 0);
        let mut store = || {
            for (stored, ticket) in self.store_some(&batch, done, tickets)? {
                each(stored, ticket);
                done += 1;
            }
            Ok((done == batch.len()).then_some(()))
        };
        store()?.map_or_else(|| self.block_until(None, store), Ok)
    }

    /// Stores as many from `from` on as there is room for.
    fn store_some(
        self: &Arc<Self>,
        batch: &Arc<Vec<Submission>>,
        from: usize,
        tickets: Tickets,
    ) -> Result<Vec<(Stored, Option<Arc<Ticket>>)>> {
        self.admit()?;
        let outside = !self.is_own_thread();
        if from == batch.len() || (outside && self.observers.is_behind()) {
            return Ok(Vec::new());
        }
        let (batch, cap) = (batch.clone(), self.settings.max_queued.filter(|_| outside));
        let stored = self.write_then(
            move |unit| {
                let room = submit::room(unit, cap)?;
                let stored = submit::submit(unit, batch[from..].iter().map(|submission| (None, submission)), room)?;
                let found = stored.iter().filter(|stored| !stored.is_new && tickets == Tickets::Wanted);
                let results = query::results(unit, &found.map(|stored| stored.id).collect::<Vec<_>>())?;
                Ok((stored, results))
            },
            move |node, (stored, results)| {
                let mut results = results.into_iter();
                let mut ticket = |stored: Stored| {
                    let ticket = node.ticket(stored.id);
                    if let Some(result) = (!stored.is_new).then(|| results.next()).flatten().flatten() {
                        ticket.resolve(result);
                    }
                    ticket
                };
                stored
                    .into_iter()
                    .map(|stored| (stored, (tickets == Tickets::Wanted).then(|| ticket(stored))))
                    .collect()
            },
        )?;
        if tickets == Tickets::Wanted {
            // The tasks are stored, so this is no time to fail. A wait tries again, and reports it.
            let _ = self.watch_store();
        }
        Ok(stored)
    }
}

/// Why [`Queue::try_submit`] did not store a task.
#[non_exhaustive]
pub enum TrySubmitError<I, O> {
    /// There is no room now. Here is the task.
    Full(Box<NewTask<I, O>>),
    /// It failed as [`Queue::submit`] would have.
    Other(Error),
}

impl<I, O> From<Error> for TrySubmitError<I, O> {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl<I, O> fmt::Debug for TrySubmitError<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(task) => f.debug_tuple("Full").field(task).finish(),
            Self::Other(error) => f.debug_tuple("Other").field(error).finish(),
        }
    }
}

impl<I, O> fmt::Display for TrySubmitError<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full(_) => f.write_str("the queue is full"),
            Self::Other(error) => error.fmt(f),
        }
    }
}

impl<I, O> std::error::Error for TrySubmitError<I, O> {}
