//! The commonest batch job: inputs in, results out, in order.

use super::submit::{Tickets, encode, store_all, store_in_chunks};
use super::{Queue, TaskHandle};
use crate::{Error, IntoTask, Kind, Result, Submission};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::fmt;

const IN_FLIGHT: usize = 4096;
/// However many may be in flight, a result is yielded after this many inputs have been read.
const LARGEST_REFILL: usize = 65_536;
const BYTES_IN_FLIGHT: usize = 32 << 20;

impl Queue {
    /// Runs a task for each input, and yields one result for each, in input order.
    ///
    /// Inputs are submitted as the results are taken, so there may be any number. A task that fails
    /// or is refused yields its error, and the rest go on. Dropping the iterator submits no more, and
    /// leaves those in flight to finish.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue};
    /// const SQUARE: Kind<u64, u64> = Kind::new("square");
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.register(SQUARE, |_, n| Ok(n * n));
    ///
    /// let squares: Vec<u64> = queue.map(SQUARE, 1..=4).collect::<Result<_, _>>()?;
    /// assert_eq!(squares, [1, 4, 9, 16]);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn map<I: Serialize, O, Inputs: IntoIterator<Item = I>>(
        &self,
        kind: Kind<I, O>,
        inputs: Inputs,
    ) -> Map<O, impl Iterator<Item = Result<Submission>> + use<I, O, Inputs>> {
        self.map_tasks(inputs.into_iter().map(move |input| kind.task(input)))
    }

    /// Like [`map`](Self::map), for tasks with options of their own. The items may be `Result`s; an error
    /// comes out in its place, as [`Error::Input`].
    ///
    /// With keys, a second run yields the stored results and does only what is left.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue};
    /// const LENGTH: Kind<String, usize> = Kind::new("length");
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.register(LENGTH, |_, word| Ok(word.len()));
    ///
    /// let tasks = ["one", "three", "one"].map(|word| LENGTH.task(word.into()).key(word));
    /// assert_eq!(queue.map_tasks(tasks).collect::<Result<Vec<_>, _>>()?, [3, 5, 3]);
    /// assert_eq!(queue.counts(LENGTH)?.total(), 2);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn map_tasks<I: Serialize, O, Tasks: IntoIterator<Item: IntoTask<I, O>>>(
        &self,
        tasks: Tasks,
    ) -> Map<O, impl Iterator<Item = Result<Submission>> + use<I, O, Tasks>> {
        let inputs = Some(tasks.into_iter().map(encode));
        Map { queue: self.clone(), inputs, flying: VecDeque::new(), bytes: 0, most: IN_FLIGHT }
    }
}

/// The results of [`Queue::map`] and [`Queue::map_tasks`].
#[must_use = "no task is submitted until results are taken"]
pub struct Map<O, Inputs> {
    queue: Queue,
    /// `None` once they have run out.
    inputs: Option<Inputs>,
    /// Each with the size of its input.
    flying: VecDeque<(Result<TaskHandle<O>>, usize)>,
    bytes: usize,
    most: usize,
}

impl<O, Inputs> Map<O, Inputs> {
    /// How many tasks may be submitted ahead of the result that is taken next. The default is 4,096,
    /// or fewer if their inputs pass 32 MiB. Lower it for large outputs.
    pub fn in_flight(mut self, tasks: usize) -> Self {
        self.most = tasks.max(1);
        self
    }
}

impl<O, Inputs: Iterator<Item = Result<Submission>>> Map<O, Inputs> {
    fn refill(&mut self) {
        let node = self.queue.node();
        let Some(inputs) = &mut self.inputs else { return };
        let room = (self.most - self.flying.len()).min(LARGEST_REFILL);
        // For each input that is read, its size or why it was refused.
        let (mut read, mut has_run_out) = (Vec::new(), false);
        let next_input = || {
            if self.bytes >= BYTES_IN_FLIGHT {
                return None;
            }
            let input = inputs.next().map(|input| input.and_then(|input| node.policy.advise(input)));
            has_run_out = input.is_none();
            let size = input.as_ref()?.as_ref().map(|submission| submission.input.len()).map_err(Error::clone);
            self.bytes += size.as_ref().unwrap_or(&0);
            read.push(size);
            input
        };
        let submissions = std::iter::from_fn(next_input).take(room).filter_map(Result::ok);
        let mut handles = Vec::new();
        let stored = store_in_chunks(node, submissions, |chunk| {
            store_all(node, chunk, Tickets::Wanted, |stored, ticket| {
                handles.extend(ticket.map(|ticket| TaskHandle::new(node, ticket, stored.is_new)));
            })
        });

        if has_run_out || matches!(stored, Err(Error::Closed)) {
            self.inputs = None;
        }
        let mut handles = handles.into_iter();
        let unstored = || stored.clone().err().unwrap_or(Error::Closed);
        self.flying.extend(read.into_iter().map(|size| match size {
            Ok(size) => (handles.next().ok_or_else(unstored), size),
            Err(refusal) => (Err(refusal), 0),
        }));
    }
}

impl<O: DeserializeOwned, Inputs: Iterator<Item = Result<Submission>>> Iterator for Map<O, Inputs> {
    type Item = Result<O>;

    fn next(&mut self) -> Option<Result<O>> {
        if self.queue.node().threads.include_current() {
            return self.inputs.take().map(|_| Err(Error::WouldDeadlock));
        }
        // Refilling at half empty lets many tasks share a commit.
        if self.flying.len() <= self.most / 2 && self.bytes <= BYTES_IN_FLIGHT / 2 {
            self.refill();
        }
        let (handle, size) = self.flying.pop_front()?;
        self.bytes -= size;
        Some(handle.and_then(|handle| handle.wait()))
    }
}

impl<O, Inputs> fmt::Debug for Map<O, Inputs> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").field("in_flight", &self.flying.len()).finish_non_exhaustive()
    }
}
