//! Leased locks with fencing numbers.

use super::{Context, Queue};
use crate::id::call_number;
use crate::rules::workflow::locks;
use crate::runtime::Access;
use crate::task::{Name, check_name};
use crate::{Error, Result};
use std::fmt;
use std::time::Duration;

impl Queue {
    /// Takes the lock with this name for `lease`, or returns `None` if it is held, on any node.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let queue = taskloom::Queue::builder().in_memory()?;
    /// let minute = Duration::from_secs(60);
    /// let lock = queue.try_lock("reindex", minute)?.expect("it is free");
    /// assert!(queue.try_lock("reindex", minute)?.is_none());
    ///
    /// let fence = lock.fence();
    /// lock.release()?;
    /// assert!(queue.try_lock("reindex", minute)?.is_some_and(|next| next.fence() > fence));
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn try_lock(&self, name: &str, lease: Duration) -> Result<Option<Lock>> {
        Lock::acquire(Access::outside(self.node()), name, lease)
    }
}

impl Context {
    /// See [`Queue::try_lock`]. To wait for a lock without holding a worker, suspend for a while and try again.
    pub fn try_lock(&self, name: &str, lease: Duration) -> Result<Option<Lock>> {
        Lock::acquire(self.access(), name, lease)
    }
}

/// A lock that is held until it is released or dropped, or its lease runs out.
///
/// A lease can run out under a holder that is still at work, and a jump of the clock either way may
/// end it early. So whatever the lock guards should refuse a [`fence`](Self::fence) lower than one it has seen.
#[must_use = "a lock that is dropped is released"]
pub struct Lock {
    access: Access,
    name: Name,
    fence: u64,
    released: bool,
}

impl Lock {
    fn acquire(access: Access, name: &str, lease: Duration) -> Result<Option<Self>> {
        check_name("lock", name)?;
        if lease.is_zero() {
            return Err(Error::invalid("the lease of a lock must be above zero"));
        }
        let (sent, call) = (Name::new(name), call_number());
        let fence = access.write(move |unit| locks::acquire(unit, &sent, call, lease))?;
        Ok(fence.map(|fence| Self { access, name: name.into(), fence, released: false }))
    }

    /// A number above that of every earlier holder.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Begins the lease again. Returns `false` if it had run out and someone else has taken the lock since.
    /// It may also do so once the lease has been over for a minute.
    pub fn renew(&self) -> Result<bool> {
        let (name, fence) = (self.name.clone(), self.fence);
        self.access.write(move |unit| locks::renew(unit, &name, fence))
    }

    /// Frees the lock, unless someone else has it by now. After an error it is free when its lease runs out.
    pub fn release(mut self) -> Result<()> {
        self.give_back()
    }

    fn give_back(&mut self) -> Result<()> {
        self.released = true;
        let (name, fence) = (self.name.clone(), self.fence);
        self.access.write_at_any_stage(move |unit| locks::release(unit, &name, fence))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !self.released {
            // It tries once: the lease covers a failure.
            self.access = Access::outside(&self.access.node);
            let _ = self.give_back();
        }
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").field("name", &self.name).field("fence", &self.fence).finish()
    }
}
