//! Kinds: the typed names of queues.

use super::{Name, NewTask, RunPolicy};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

/// Names a queue of tasks and fixes their input and output types.
///
/// ```
/// use std::time::Duration;
/// use taskloom::Kind;
///
/// const PING: Kind<String> = Kind::new("ping");
/// const FETCH: Kind<String, u16> = Kind::new("fetch").max_attempts(5).timeout(Duration::from_secs(30));
///
/// let task = FETCH.task("https://example.com".into()).priority(10);
/// ```
pub struct Kind<I, O = ()> {
    name: &'static str,
    pub(crate) policy: RunPolicy,
    types: PhantomData<fn(I) -> O>,
}

impl<I, O> Kind<I, O> {
    /// A kind with this name, which is stored with each task: 1 to 1,024 bytes.
    pub const fn new(name: &'static str) -> Self {
        Self { name, policy: RunPolicy { max_attempts: None, timeout: None, is_secret: false }, types: PhantomData }
    }

    /// A kind whose name is made at run time.
    ///
    /// Each distinct name is copied once, and the copy is kept until the process ends. So do not make names
    /// without end: to tell customers apart, give their tasks a [`group`](NewTask::group).
    ///
    /// ```
    /// let region = "eu";
    /// let sync = taskloom::Kind::<u64>::named(format!("sync-{region}"));
    /// assert_eq!(sync.name(), "sync-eu");
    /// ```
    pub fn named(name: impl AsRef<str>) -> Self {
        Self::new(intern(name.as_ref()))
    }

    /// How often a task is tried before it fails for good, unless it sets its own. The default is 1.
    #[must_use]
    pub const fn max_attempts(mut self, attempts: u32) -> Self {
        self.policy.max_attempts = Some(attempts);
        self
    }

    /// How long a round may take, unless the task sets its own. The default is no limit.
    #[must_use]
    pub const fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// Has the board, the command line and the [`Bridge`](crate::observe::Bridge) mask the inputs, outputs and state
    /// of this kind's tasks. Your own code still reads them, and they are stored as plain text.
    ///
    /// The mark goes into the store when a program that has it submits, registers or pulls the kind, and stays there.
    /// From then on it holds for every task of the kind, whoever submitted it and whenever.
    ///
    /// ```
    /// const RESET: taskloom::Kind<String> = taskloom::Kind::new("reset").secret();
    /// # let queue = taskloom::Queue::builder().in_memory()?;
    /// let id = queue.submit(RESET.task("hunter2".into()))?.id();
    ///
    /// let record = queue.get(id)?.unwrap();
    /// assert_eq!(record.input(RESET)?, "hunter2");
    /// assert_eq!(record.masked().input(RESET)?, "[secret]");
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    #[must_use]
    pub const fn secret(mut self) -> Self {
        self.policy.is_secret = true;
        self
    }

    /// The name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// A task of this kind, ready to submit or spawn.
    pub fn task(self, input: I) -> NewTask<I, O> {
        NewTask::with(Name::new_static(self.name), input, self.policy)
    }
}

/// The process's one copy of `name`.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock();
    if let Some(known) = names.get(name) {
        return known;
    }
    let copy: &'static str = Box::leak(name.into());
    names.insert(copy);
    copy
}

impl<I, O> Clone for Kind<I, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, O> Copy for Kind<I, O> {}

impl<I, O> AsRef<str> for Kind<I, O> {
    fn as_ref(&self) -> &str {
        self.name
    }
}

impl<I, O> fmt::Debug for Kind<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kind").field(&self.name).finish()
    }
}
