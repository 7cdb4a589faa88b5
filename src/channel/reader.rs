//! The two ways to read either kind of channel: a callback on its own thread, or a blocking iterator.

use super::source::{Filter, OnError, Source};
use super::{Event, Subscription};
use crate::{BoxError, Error, Result, time};
use std::fmt;
use std::time::Duration;

type Open<E> = Box<dyn FnOnce(Option<Filter<E>>) -> Result<Box<dyn Source<E>>> + Send>;

/// Says how to read a channel. Nothing is read until [`subscribe`](Self::subscribe) or [`events`](Self::events).
///
/// ```
/// let numbers = taskloom::channel::ChannelRegistry::<u32>::new().channel("numbers");
/// let mut even = numbers.reader(0).filter(|n| n % 2 == 0).events()?;
/// numbers.publish(7);
/// numbers.publish(8);
/// let event = even.next_timeout(std::time::Duration::ZERO)?;
/// assert_eq!((event.seq(), *event.value(), event.missed()), (2, 8, 0));
/// # Ok::<(), taskloom::Error>(())
/// ```
#[must_use = "nothing is read until `subscribe` or `events` is called"]
pub struct Reader<E> {
    open: Open<E>,
    filter: Option<Filter<E>>,
    on_error: Option<OnError>,
}

impl<E: Send + Sync + 'static> Reader<E> {
    pub(super) fn new(open: impl FnOnce(Option<Filter<E>>) -> Result<Box<dyn Source<E>>> + Send + 'static) -> Self {
        Self { open: Box::new(open), filter: None, on_error: None }
    }

    /// Delivers only the events that `wanted` accepts, with their seqs unchanged. An event must pass every
    /// filter that is given. If one panics, a named consumer tries the event again, and any other reader skips it.
    ///
    /// On a [`Channel`](super::Channel) it runs inside `publish`, before the subscriber's queue, so
    /// that unwanted events cannot push out wanted ones. Keep it quick.
    pub fn filter(mut self, wanted: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.filter = Some(Filter::chain(self.filter.take(), wanted));
        self
    }

    /// Hears, on the subscriber's thread, of a stored event that is skipped as [`Error::Undecodable`],
    /// and of what will be tried again: a store that fails, or an [`Error::Unhandled`] event. Without it they are logged at warn.
    ///
    /// [`events`](Self::events) yields these errors instead.
    pub fn on_error(mut self, hear: impl FnMut(&Error) + Send + 'static) -> Self {
        self.on_error = Some(Box::new(hear));
        self
    }

    /// Calls `subscriber` with each event in order, on a thread of its own. If it panics, that is logged.
    /// A named consumer then gets the same event again, with back-off, and any other reader gets the next.
    pub fn subscribe(self, mut subscriber: impl FnMut(&Event<E>) + Send + 'static) -> Result<Subscription> {
        self.try_subscribe(move |event| {
            subscriber(event);
            Ok(())
        })
    }

    /// Like [`subscribe`](Self::subscribe), for a subscriber that can fail. An error counts as a panic does.
    ///
    /// ```
    /// let ports = taskloom::channel::PersistentChannels::<String>::in_memory().channel("ports");
    /// ports.publish_all(["80", "eighty"].map(String::from))?;
    /// let opener = ports.consumer("opener").try_subscribe(|event| {
    ///     println!("opening {}", event.value().parse::<u16>()?);
    ///     Ok(())
    /// })?;
    /// assert!(matches!(opener.close(), Err(taskloom::Error::Unhandled { seq: 2, .. })));
    /// assert_eq!(ports.cursor("opener")?, 1);
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    pub fn try_subscribe(
        self,
        subscriber: impl FnMut(&Event<E>) -> Result<(), BoxError> + Send + 'static,
    ) -> Result<Subscription> {
        Subscription::start((self.open)(self.filter)?, subscriber, self.on_error)
    }

    /// Reads the events on the caller's thread.
    pub fn events(self) -> Result<Events<E>> {
        (self.open)(self.filter).map(Events)
    }
}

impl<E> fmt::Debug for Reader<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("filtered", &self.filter.is_some()).finish_non_exhaustive()
    }
}

/// A blocking iterator over a channel's events. It never ends; drop it to unsubscribe.
///
/// Only a persistent channel yields errors, and reading can go on after any of them: after
/// [`Error::Undecodable`] with the next event, and after [`Error::Unhandled`] or a failure of the store from
/// the same place.
#[must_use = "dropping it unsubscribes"]
pub struct Events<E>(Box<dyn Source<E>>);

impl<E> Events<E> {
    /// The next event, or [`Error::TimedOut`] if there is none within `timeout`.
    pub fn next_timeout(&mut self, timeout: Duration) -> Result<Event<E>> {
        self.0.next(Some(time::deadline(timeout)))?.cloned().ok_or(Error::Closed)
    }

    /// Unsubscribes, and stores a named consumer's cursor as past the last event that was returned.
    ///
    /// A plain drop leaves that one event to be delivered again, since its handling may have failed.
    pub fn close(mut self) -> Result<()> {
        self.0.finish()
    }
}

impl<E> Iterator for Events<E> {
    type Item = Result<Event<E>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next(None).map(Option::<&Event<E>>::cloned).transpose()
    }
}

impl<E> fmt::Debug for Events<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
