//! The commonest batch job: inputs in, results out, in order.

use super::submit::{Rest, Tickets, encode, next_chunk};
use super::{Queue, TaskHandle};
use crate::{Error, IntoTask, Kind, Result, Submission};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::VecDeque;
use std::fmt;

const IN_FLIGHT: usize = 4096;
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
        // A refused input does not end the chunk, or each would cost a commit.
        let (room, mut refused, mut taken) = (self.most - self.flying.len(), Vec::new(), 0);
        let mut submissions = inputs.take(room).filter_map(|input| {
            let place = self.flying.len() + taken;
            taken += 1;
            input.and_then(|input| node.advise(input)).map_err(|error| refused.push((place, error))).ok().map(Ok)
        });
        let (chunk, end) = next_chunk(&mut submissions, room);
        let mut sizes = chunk.iter().map(|submission| submission.input.len()).collect::<Vec<_>>().into_iter();
        let stored = node.store_all(chunk, Tickets::Wanted, |stored, ticket| {
            let size = sizes.next().unwrap_or(0);
            self.bytes += size;
            self.flying.extend(ticket.map(|ticket| (Ok(TaskHandle::new(ticket, stored.is_new)), size)));
        });
        if let Err(error) = &stored {
            self.flying.extend(sizes.map(|_| (Err(error.clone()), 0)));
        }
        if (matches!(end, Ok(Rest::None)) && taken < room) || matches!(stored, Err(Error::Closed)) {
            self.inputs = None;
        }
        refused.into_iter().for_each(|(place, error)| self.flying.insert(place, (Err(error), 0)));
    }
}

impl<O: DeserializeOwned, Inputs: Iterator<Item = Result<Submission>>> Iterator for Map<O, Inputs> {
    type Item = Result<O>;

    fn next(&mut self) -> Option<Result<O>> {
        if self.queue.node().is_own_thread() {
            return self.inputs.take().map(|_| Err(Error::WouldDeadlock));
        }
        // Refilling at half empty lets many tasks share a commit.
        if self.flying.len() <= self.most / 2 && self.bytes < BYTES_IN_FLIGHT {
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
