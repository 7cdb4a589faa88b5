//! The commonest batch job: inputs in, results out, in order.

use super::submit::{Rest, Tickets, next_chunk};
use super::{Queue, TaskHandle};
use crate::{Error, Kind, Result};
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
    pub fn map<I, O, Inputs: IntoIterator<Item = I>>(
        &self,
        kind: Kind<I, O>,
        inputs: Inputs,
    ) -> Map<I, O, Inputs::IntoIter> {
        let inputs = Some(inputs.into_iter());
        Map { queue: self.clone(), kind, inputs, flying: VecDeque::new(), bytes: 0, most: IN_FLIGHT }
    }
}

/// The results of [`Queue::map`].
#[must_use = "no task is submitted until results are taken"]
pub struct Map<I, O, Inputs> {
    queue: Queue,
    kind: Kind<I, O>,
    /// `None` once they have run out.
    inputs: Option<Inputs>,
    /// Each with the size of its input.
    flying: VecDeque<(Result<TaskHandle<O>>, usize)>,
    bytes: usize,
    most: usize,
}

impl<I, O, Inputs> Map<I, O, Inputs> {
    /// How many tasks may be submitted ahead of the result that is taken next. The default is 4,096,
    /// or fewer if their inputs pass 32 MiB. Lower it for large outputs.
    pub fn in_flight(mut self, tasks: usize) -> Self {
        self.most = tasks.max(1);
        self
    }
}

impl<I: Serialize, O, Inputs: Iterator<Item = I>> Map<I, O, Inputs> {
    fn refill(&mut self) {
        let node = self.queue.node();
        let Some(inputs) = &mut self.inputs else { return };
        let mut submissions = inputs.map(|input| node.advise(self.kind.task(input).encode()?));
        let (chunk, end) = next_chunk(&mut submissions, self.most - self.flying.len());
        let mut sizes = chunk.iter().map(|submission| submission.input.len()).collect::<Vec<_>>().into_iter();
        let stored = node.store_all(chunk, Tickets::Wanted, |stored, ticket| {
            let size = sizes.next().unwrap_or(0);
            self.bytes += size;
            self.flying.extend(ticket.map(|ticket| (Ok(TaskHandle::new(ticket, stored.is_new)), size)));
        });
        if let Err(error) = &stored {
            self.flying.extend(sizes.map(|_| (Err(error.clone()), 0)));
        }
        if matches!(end, Ok(Rest::None)) || matches!(stored, Err(Error::Closed)) {
            self.inputs = None;
        }
        self.flying.extend(end.err().map(|error| (Err(error), 0)));
    }
}

impl<I: Serialize, O: DeserializeOwned, Inputs: Iterator<Item = I>> Iterator for Map<I, O, Inputs> {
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

impl<I, O, Inputs> fmt::Debug for Map<I, O, Inputs> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").field("kind", &self.kind).field("in_flight", &self.flying.len()).finish_non_exhaustive()
    }
}
