//! The listener that publishes transitions on channels.

use super::TaskEvent;
use super::outbox::Outbox;
use crate::channel::{Channel, ChannelRegistry, PersistentChannels};
use crate::{Listener, TaskRecord, Transition};
use std::fmt;

type Route = Box<dyn Fn(&TaskRecord) -> Option<String> + Send + Sync>;
type Wanted = Box<dyn Fn(Transition, &TaskRecord) -> bool + Send + Sync>;

/// A [`Listener`] that publishes each transition as a [`TaskEvent`]. Subscribers have threads of their
/// own, so a slow or hung one never slows the queue. The tasks of a [secret](crate::Kind::secret) kind are masked.
///
/// ```
/// use taskloom::channel::ChannelRegistry;
/// use taskloom::observe::Bridge;
/// use taskloom::{Kind, Queue, Transition};
///
/// const PING: Kind<()> = Kind::new("ping");
///
/// let registry = ChannelRegistry::new();
/// let queue = Queue::builder().listener(Bridge::ephemeral(&registry, "tasks")).in_memory()?;
/// let id = queue.submit(PING.task(()))?.id();
///
/// let event = registry.channel("tasks").events(0)?.next().unwrap()?;
/// assert_eq!((event.value().transition(), event.value().task().id()), (Transition::Submitted, id));
/// # Ok::<(), taskloom::Error>(())
/// ```
#[must_use]
pub struct Bridge {
    target: Target,
    wanted: Option<Wanted>,
}

enum Target {
    Channel(Channel<TaskEvent>),
    Registry(ChannelRegistry<TaskEvent>, Route),
    StoredChannel(Outbox, String),
    Store(Outbox, Route),
}

impl Bridge {
    /// Publishes on the in-memory channel of this name.
    pub fn ephemeral(registry: &ChannelRegistry<TaskEvent>, name: impl AsRef<str>) -> Self {
        Self::to(Target::Channel(registry.channel(name)))
    }

    /// Publishes on the in-memory channel that `route` names for each task, or nowhere if it names none.
    ///
    /// If there is no end to the names, have the registry [evict](crate::channel::RegistryBuilder::evict_after).
    pub fn ephemeral_routed(
        registry: &ChannelRegistry<TaskEvent>,
        route: impl Fn(&TaskRecord) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::to(Target::Registry(registry.clone(), Box::new(route)))
    }

    /// Stores events, payloads included, on the persistent channel of this name. A batch of them shares a commit.
    ///
    /// They are stored just after the transitions themselves, so a crash can lose the last few. While the
    /// channels' store is down the bridge waits for it, which in the end pauses the queue as any slow
    /// listener does. A commit that was in doubt is looked for before it is repeated.
    pub fn persistent(channels: &PersistentChannels<TaskEvent>, name: impl Into<String>) -> Self {
        Self::to(Target::StoredChannel(Outbox::new(channels), name.into()))
    }

    /// Like [`persistent`](Self::persistent), on the channel that `route` names for each task, if any.
    pub fn persistent_routed(
        channels: &PersistentChannels<TaskEvent>,
        route: impl Fn(&TaskRecord) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::to(Target::Store(Outbox::new(channels), Box::new(route)))
    }

    /// Publishes only the transitions that `wanted` picks.
    pub fn only(self, wanted: impl Fn(Transition, &TaskRecord) -> bool + Send + Sync + 'static) -> Self {
        let wanted: Wanted = match self.wanted {
            Some(earlier) => Box::new(move |transition, task| earlier(transition, task) && wanted(transition, task)),
            None => Box::new(wanted),
        };
        Self { wanted: Some(wanted), ..self }
    }

    fn to(target: Target) -> Self {
        Self { target, wanted: None }
    }
}

impl Listener for Bridge {
    fn on_transition(&self, transition: Transition, task: &TaskRecord) {
        if self.wanted.as_ref().is_some_and(|wanted| !wanted(transition, task)) {
            return;
        }
        let event = || TaskEvent::new(transition, task.clone().masked());
        match &self.target {
            Target::Channel(channel) => _ = channel.publish(event()),
            Target::Registry(registry, route) => _ = route(task).map(|name| registry.channel(name).publish(event())),
            Target::StoredChannel(outbox, name) => outbox.add(name, &event()),
            Target::Store(outbox, route) => _ = route(task).map(|name| outbox.add(&name, &event())),
        }
    }

    fn on_batch_end(&self) {
        if let Target::StoredChannel(outbox, _) | Target::Store(outbox, _) = &self.target {
            outbox.flush();
        }
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bridge").finish_non_exhaustive()
    }
}
