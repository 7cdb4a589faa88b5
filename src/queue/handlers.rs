//! The kinds that a node handles or pulls.

use super::rest::Rest;
use super::{Context, Queue};
use crate::guard::Shielded;
use crate::task::{Name, RunPolicy};
use crate::{Failure, Json, Kind, Limit, Outcome};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub(super) type Handler = dyn Fn(&mut Context) -> Result<Outcome<Json>, Failure> + Send + Sync;

impl Queue {
    /// Runs `handler` for each task of this kind, and starts the pool if it is the first. A later
    /// handler for the same kind replaces it.
    ///
    /// An error or panic fails the attempt, and so does a stored input that does not decode.
    pub fn register<I, O>(
        &self,
        kind: Kind<I, O>,
        handler: impl Fn(&mut Context, I) -> Result<O, Failure> + Send + Sync + 'static,
    ) where
        I: DeserializeOwned,
        O: Serialize,
    {
        self.register_resumable(kind, move |ctx, input| handler(ctx, input).map(Outcome::Done));
    }

    /// Like [`register`](Self::register), for a handler that may suspend. A suspended task holds no
    /// thread, and runs again from the top when it wakes.
    ///
    /// ```
    /// use taskloom::{Kind, Outcome, Queue, Until};
    ///
    /// const FIB: Kind<u32, u64> = Kind::new("fib");
    ///
    /// let queue = Queue::builder().in_memory()?;
    /// queue.register_resumable(FIB, |ctx, n| {
    ///     if n < 2 {
    ///         return Ok(Outcome::Done(n.into()));
    ///     }
    ///     if ctx.is_resumed() {
    ///         return Ok(Outcome::Done(ctx.child_outputs(FIB).sum::<taskloom::Result<u64>>()?));
    ///     }
    ///     ctx.spawn(FIB.task(n - 1))?;
    ///     ctx.spawn(FIB.task(n - 2))?;
    ///     Ok(Outcome::Suspend(Until::children()))
    /// });
    /// assert_eq!(queue.submit(FIB.task(10))?.wait()?, 55);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn register_resumable<I, O>(
        &self,
        kind: Kind<I, O>,
        handler: impl Fn(&mut Context, I) -> Result<Outcome<O>, Failure> + Send + Sync + 'static,
    ) where
        I: DeserializeOwned,
        O: Serialize,
    {
        let untyped = move |ctx: &mut Context| {
            let input = ctx.decode_stored(ctx.record().input_json())?;
            Ok(match handler(ctx, input)? {
                Outcome::Done(output) => {
                    Outcome::Done(Json::encode(&output, Limit::Output).map_err(Failure::permanent)?)
                }
                Outcome::Suspend(until) => Outcome::Suspend(until),
            })
        };
        let handler: Arc<Shielded<Handler>> = Arc::new(Shielded::new(Box::new(untyped)));
        let node = self.node();
        if node.opener.check().is_ok() && node.is_open() {
            node.kinds.add(kind.name(), kind.policy, Some(handler));
            // There is no one to return this to, so `health` shows it.
            if let Err(error) = node.start_workers() {
                node.note_trouble(&error);
            }
        }
    }

    /// Like [`register`](Self::register), with a value for each worker, such as a connection that is
    /// not `Sync`.
    ///
    /// A worker calls `init` for its first task of this kind, and again after a panic. An error from
    /// `init` fails that attempt.
    ///
    /// ```
    /// use taskloom::rusqlite::Connection;
    /// use taskloom::{Kind, Queue};
    ///
    /// const EVAL: Kind<i64, i64> = Kind::new("eval");
    ///
    /// let queue = Queue::builder().in_memory()?;
    /// queue.register_with(
    ///     EVAL,
    ///     || Ok(Connection::open_in_memory()?),
    ///     |db, _ctx, n| Ok(db.query_row("SELECT ?1 + 1", [n], |row| row.get(0))?),
    /// );
    /// assert_eq!(queue.submit(EVAL.task(1))?.wait()?, 2);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn register_with<S: 'static, I, O>(
        &self,
        kind: Kind<I, O>,
        init: impl Fn() -> Result<S, Failure> + Send + Sync + 'static,
        handler: impl Fn(&mut S, &mut Context, I) -> Result<O, Failure> + Send + Sync + 'static,
    ) where
        I: DeserializeOwned,
        O: Serialize,
    {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let slot = NEXT.fetch_add(1, SeqCst);
        self.register(kind, move |ctx, input| {
            // It is out of the map while in use, so a panic, which may leave it broken, drops it.
            let kept = WORKER_STATES.with_borrow_mut(|states| states.remove(&slot));
            let mut state: Box<Shielded<S>> = match kept.and_then(|state| state.downcast().ok()) {
                Some(state) => state,
                None => Box::new(Shielded::new(Box::new(init()?))),
            };
            let result = handler(&mut state, ctx, input);
            WORKER_STATES.with_borrow_mut(|states| states.insert(slot, state));
            result
        });
    }
}

thread_local!(static WORKER_STATES: RefCell<HashMap<u64, Box<dyn Any>>> = RefCell::default());

/// Drops this thread's states, so that they are gone by the time that a shutdown returns.
pub(super) fn drop_worker_states() {
    drop(WORKER_STATES.take());
}

/// A kind keeps its index for the life of the node.
#[derive(Default)]
pub(super) struct Kinds {
    all: RwLock<Vec<Known>>,
    /// Changes with `all`, so that workers can keep a copy.
    version: AtomicU64,
}

#[derive(Clone)]
pub(super) struct Known {
    pub name: Name,
    pub policy: RunPolicy,
    /// `None` for a kind that is only pulled by hand.
    pub handler: Option<Arc<Shielded<Handler>>>,
    pub pulled: bool,
    pub rest: Arc<Rest>,
}

impl Kinds {
    /// Returns the kind's rest, and whether the kind is new.
    pub fn add(&self, name: &str, policy: RunPolicy, handler: Option<Arc<Shielded<Handler>>>) -> (Arc<Rest>, bool) {
        let mut all = self.all.write();
        let found = all.iter().position(|known| known.name == name);
        let index = found.unwrap_or(all.len());
        if found.is_none() {
            all.push(Known { name: name.into(), policy, handler: None, pulled: false, rest: Arc::default() });
        }
        let known = &mut all[index];
        known.pulled |= handler.is_none();
        let replaced = handler.and_then(|handler| {
            self.version.fetch_add(1, SeqCst);
            known.policy = policy;
            known.handler.replace(handler)
        });
        let rest = known.rest.clone();
        // The old handler's `Drop` is user code.
        drop(all);
        drop(replaced);
        (rest, found.is_none())
    }

    pub fn with<T>(&self, look: impl FnOnce(&[Known]) -> T) -> T {
        look(&self.all.read())
    }

    pub fn names(&self) -> Vec<Name> {
        self.with(|all| all.iter().map(|known| known.name.clone()).collect())
    }

    /// The names of those that have a handler.
    pub fn handled(&self) -> Vec<Name> {
        self.with(|all| all.iter().filter(|known| known.handler.is_some()).map(|known| known.name.clone()).collect())
    }

    /// Brings a worker's copy up to date.
    #[inline]
    pub fn refresh(&self, copy: &mut (u64, Vec<Known>)) {
        let version = self.version.load(SeqCst);
        if copy.0 != version {
            *copy = (version, self.with(<[Known]>::to_vec));
        }
    }

    /// Lets go of the handlers, and of any `Queue` that they hold.
    pub fn release(&self) {
        let handlers: Vec<_> = self.all.write().iter_mut().map(|known| known.handler.take()).collect();
        self.version.fetch_add(1, SeqCst);
        drop(handlers);
    }
}
