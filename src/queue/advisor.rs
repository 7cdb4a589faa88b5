//! Advisors: policy, as a plain function chain around submit and execute.

use super::Context;
use crate::guard::{self, Shielded};
use crate::runtime::describe;
use crate::{Error, Failure, Json, Outcome, Result, Submission};
use std::sync::Arc;

/// Policy around every submit and every round. Its errors are real.
///
/// ```
/// use taskloom::{Advisor, Chain, Context, Failure, Json, Outcome, Queue, Submission};
///
/// struct House;
///
/// impl Advisor for House {
///     fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
///         if task.kind() == "refund" && task.key().is_none() {
///             return Err("a refund needs a key".into());
///         }
///         Ok(())
///     }
///
///     fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
///         let started = std::time::Instant::now();
///         let outcome = chain.proceed(ctx);
///         println!("task {} took {:?}", ctx.id(), started.elapsed());
///         outcome
///     }
/// }
///
/// let queue = Queue::builder().advisor(House).in_memory()?;
/// # Ok::<(), taskloom::Error>(())
/// ```
pub trait Advisor: Send + Sync + 'static {
    /// May change or reject any submission on this node, children, scheduled tasks and rows that were
    /// inserted with SQL too. The submitter gets the error as [`Error::Rejected`].
    fn before_submit(&self, _task: &mut Submission) -> Result<(), Failure> {
        Ok(())
    }

    /// Wraps every round. It may skip the handler, or call [`Chain::proceed`] more than once.
    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
        chain.proceed(ctx)
    }

    /// The lowest is outermost; equals go in the order in which they were added. It is asked once.
    fn order(&self) -> i32 {
        0
    }
}

impl<T: Advisor + ?Sized> Advisor for Arc<T> {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        T::before_submit(self, task)
    }

    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
        T::around_execute(self, ctx, chain)
    }

    fn order(&self) -> i32 {
        T::order(self)
    }
}

/// The outermost first.
pub(super) type Advisors = Arc<[Shielded<dyn Advisor>]>;
pub(super) type Handler = dyn Fn(&mut Context) -> Result<Outcome<Json>, Failure> + Send + Sync;

/// The advisors further in, and then the handler.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub(super) advisors: &'a [Shielded<dyn Advisor>],
    pub(super) handler: &'a Handler,
}

impl Chain<'_> {
    /// Runs the rest of the chain. A panic in it comes back as a failure.
    ///
    /// If the handler has run before in this round, it starts again from the last commit. It does not run again once it
    /// has [finished in a transaction of its own](Context::finish_in).
    #[inline]
    pub fn proceed(&self, ctx: &mut Context) -> Result<Outcome<Json>, Failure> {
        match self.advisors.split_first() {
            Some((advisor, advisors)) => {
                caught("an advisor", || advisor.around_execute(ctx, Chain { advisors, ..*self }))
            }
            None => match ctx.committed_output()? {
                Some(output) => Ok(Outcome::Done(output)),
                None => ctx.enter_handler(|ctx| caught("the handler", || (self.handler)(ctx))),
            },
        }
    }
}

impl std::fmt::Debug for Chain<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Chain").field("advisors", &self.advisors.len()).finish_non_exhaustive()
    }
}

pub(super) fn before_submit(advisors: &Advisors, submission: &mut Submission) -> Result<()> {
    let advised = advisors.iter().try_for_each(|advisor| caught("an advisor", || advisor.before_submit(submission)));
    advised.map_err(|failure| Error::Rejected(describe(failure)))
}

#[inline]
fn caught<T>(who: &str, code: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    guard::catch(code).unwrap_or_else(|panic| Err(format!("{who} panicked: {panic}").into()))
}
