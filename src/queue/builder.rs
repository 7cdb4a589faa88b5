//! Setting up a queue.

use super::advisor::{self, Advisor, Advisors};
use super::owner::{Owner, Queue};
use crate::config::pools::ReservedPool;
use crate::guard::Shielded;
use crate::runtime::{Backoff, Policy, Runtime, default_backoff};
use crate::store::Store;
use crate::task::Status;
use crate::threads::{Driver, SystemDriver};
use crate::time::FOREVER;
use crate::{Config, Durability, Error, Listener, Result};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Sets up a [`Queue`]. A setting that makes no sense is refused when the queue is opened.
///
/// ```
/// use taskloom::{Durability, Queue};
/// # let dir = tempfile::tempdir().unwrap();
/// # let path = dir.path().join("jobs.db");
/// let queue = Queue::builder().workers(8).durability(Durability::ProcessCrash).open(path)?;
/// # Ok::<(), taskloom::Error>(())
/// ```
#[must_use]
pub struct Builder {
    pub(crate) settings: Config,
    pub(super) advisors: Vec<(i32, Shielded<dyn Advisor>)>,
    pub(super) listeners: Vec<Shielded<dyn Listener>>,
    pub(super) backoff: Shielded<Backoff>,
}

impl Queue {
    /// Begins to set up a queue.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Default for Builder {
    fn default() -> Self {
        Config::default().builder()
    }
}

impl Config {
    /// A builder with these settings, to add code to and then [open](Builder::open_configured).
    pub fn builder(self) -> Builder {
        let backoff: Box<Backoff> = Box::new(default_backoff);
        Builder { settings: self, advisors: Vec::new(), listeners: Vec::new(), backoff: Shielded::new(backoff) }
    }
}

impl Builder {
    /// The number of workers for the kinds that have no [`pool`](Self::pool) of their own: 1 to 4,096.
    /// The default is the number of CPUs.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers;
        self
    }

    /// Reserves 1 to 4,096 more workers for the kinds with these names. On this node those kinds run nowhere else,
    /// and nothing else runs there. It replaces an earlier pool with this name.
    ///
    /// ```
    /// // However many videos wait, an email finds a worker.
    /// let queue = taskloom::Queue::builder().workers(8).pool("mail", 2, ["email", "sms"]).in_memory()?;
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn pool(mut self, name: &str, workers: usize, kinds: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let kinds = kinds.into_iter().map(|kind| kind.as_ref().to_owned()).collect();
        self.settings.pools.0.insert(name.into(), ReservedPool { workers, kinds });
        self
    }

    /// What an acknowledged write survives. The default is [`Durability::PowerLoss`].
    pub fn durability(mut self, durability: Durability) -> Self {
        self.settings.durability = durability;
        self
    }

    /// How long this node's heartbeat may stand still before a peer takes its tasks: at least 100 ms.
    /// The default is 30 s. It does not limit how long a handler runs.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// While this many tasks are queued in the store, this node's [`submit`](Queue::submit) blocks and
    /// [`try_submit`](Queue::try_submit) hands the task back. The default is no cap.
    pub fn max_queued(mut self, tasks: u64) -> Self {
        self.settings.max_queued = Some(tasks);
        self
    }

    /// Purges each finished tree, of any kind in the store, this long after its root ended. By
    /// default a durable store deletes nothing.
    pub fn retention(mut self, age: Duration) -> Self {
        self.settings.retention = Some(age);
        self
    }

    /// A retention for tasks that have ended with this status, in place of the one for all. `None` keeps them for ever.
    ///
    /// A tree goes whole, after the longest retention that any of its tasks has. So a completed tree with a failed
    /// child is kept as long as a failure.
    ///
    /// ```
    /// # use taskloom::{Queue, Status};
    /// # const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);
    /// let queue = Queue::builder().retention(DAY).retention_for(Status::Failed, 30 * DAY).in_memory()?;
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn retention_for(mut self, status: Status, age: impl Into<Option<Duration>>) -> Self {
        let age = Some(age.into().unwrap_or(Duration::MAX));
        match status {
            Status::Completed => self.settings.retention_completed = age,
            Status::Failed => self.settings.retention_failed = age,
            Status::Cancelled => self.settings.retention_cancelled = age,
            Status::Queued | Status::Running | Status::Suspended => self.settings.has_retention_for_live_tasks = true,
        }
        self
    }

    /// How many finished tasks the memory store keeps, besides those of live trees. By default it keeps
    /// 100,000, or fewer if their inputs, outputs and state pass 64 MiB.
    pub fn keep_finished(mut self, tasks: u64) -> Self {
        self.settings.keep_finished = Some(tasks);
        self
    }

    /// When `failures` tasks of one group in a row go back for a retry, the node starts none of that group for
    /// `rest`. Tasks without a group rest their whole kind. The default is 100 failures and 1 s.
    pub fn rest_after(mut self, failures: u32, rest: Duration) -> Self {
        self.settings.rest_after = failures;
        self.settings.rest_for = rest;
        self
    }

    /// How long to wait after the attempt with this number, from 1, has failed. The default doubles
    /// from 200 ms to 5 minutes, with jitter.
    pub fn backoff(mut self, delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        self.backoff = Shielded::new(Box::new(delay));
        self
    }

    /// Adds an advisor.
    pub fn advisor(mut self, advisor: impl Advisor) -> Self {
        let order = advisor.order();
        let place = self.advisors.partition_point(|(other, _)| *other <= order);
        self.advisors.insert(place, (order, Shielded::new(Box::new(advisor))));
        self
    }

    /// Adds a listener.
    pub fn listener(mut self, listener: impl Listener) -> Self {
        self.listeners.push(Shielded::new(Box::new(listener)));
        self
    }

    /// Checks the settings, and only then opens the store.
    pub(crate) fn build(self, open: impl FnOnce(&Config) -> Result<Box<dyn Store>>) -> Result<Queue> {
        self.build_with(open, Arc::new(SystemDriver))
    }

    pub(crate) fn build_with(
        mut self,
        open: impl FnOnce(&Config) -> Result<Box<dyn Store>>,
        driver: Arc<dyn Driver>,
    ) -> Result<Queue> {
        self.settings.check().map_err(Error::invalid)?;
        for span in [&mut self.settings.lease, &mut self.settings.rest_for] {
            *span = FOREVER.min(*span);
        }
        let store = open(&self.settings)?;
        let advisors: Advisors = self.advisors.into_iter().map(|(_, advisor)| advisor).collect();
        let chain = advisors.clone();
        let policy =
            Policy { before_submit: Box::new(move |task| advisor::before_submit(&chain, task)), backoff: self.backoff };
        let runtime = Runtime::start(self.settings, store, driver, policy, self.listeners)?;
        Ok(Queue(Arc::new(Owner { runtime, advisors })))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
