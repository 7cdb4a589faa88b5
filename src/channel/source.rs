//! What a reader needs of either kind of channel, and the filter that it gives one.

use super::Event;
use crate::guard::Guarded;
use crate::{Error, Result, guard};
use std::sync::Arc;
use std::time::Instant;

/// One reader's stream of events.
pub(super) trait Source<E>: Send {
    /// Blocks for the next event, and takes the one before it as handled. `None` means closed and
    /// drained. After an error it can be called again.
    fn next(&mut self, deadline: Option<Instant>) -> Result<Option<&Event<E>>>;

    /// A function for any thread, which ends the stream after what has been published by then.
    fn closer(&self) -> Closer;

    /// Hears that the last event was not handled. A named consumer goes back to before it, and fails with
    /// [`Error::Unhandled`]. Any other reader goes on.
    fn reject(&mut self, _reason: &str) -> Result<()> {
        Ok(())
    }

    /// Takes the last event as handled, unless it was rejected.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(super) type Closer = Box<dyn FnOnce() + Send + Sync>;
pub(super) type OnError = Box<dyn FnMut(&Error) + Send>;
type Predicate<E> = Box<dyn Fn(&E) -> bool + Send + Sync>;

/// A user's filter.
pub(super) struct Filter<E>(Arc<Guarded<Predicate<E>>>);

impl<E: 'static> Filter<E> {
    /// One that wants what both `earlier` and `wanted` do.
    pub fn chain(earlier: Option<Self>, wanted: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        let predicate: Predicate<E> = match earlier {
            Some(earlier) => Box::new(move |value| (earlier.0)(value) && wanted(value)),
            None => Box::new(wanted),
        };
        Self(Arc::new(Guarded::new(predicate)))
    }
}

impl<E> Filter<E> {
    /// A panic turns the event down.
    pub fn wants(&self, value: &E) -> bool {
        guard::shield("a channel filter", || (self.0)(value)).unwrap_or(false)
    }

    /// Fails with the message of a panic.
    pub fn try_wants(&self, value: &E) -> Result<bool, String> {
        guard::catch(|| (self.0)(value))
    }
}

impl<E> Clone for Filter<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
