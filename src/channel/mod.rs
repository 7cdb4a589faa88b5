//! Named channels of events, which any number of subscribers can replay and then follow live.
//!
//! Each event has a *seq*, which counts from 1 within its channel. A *cursor* is the last seq that
//! a reader has seen, so 0 asks for everything.
//!
//! | | [`ChannelRegistry`] | [`PersistentChannels`] |
//! |---|---|---|
//! | Events are | any `Send + Sync` value, in memory | JSON in a [`ChannelStore`] |
//! | Replay reaches | the newest 2,048 | all that a [`Retention`] has kept |
//! | A slow subscriber | loses the oldest, and is told how many | catches up from the store |
//!
//! ```
//! use taskloom::channel::ChannelRegistry;
//!
//! let tokens = ChannelRegistry::new().channel("tokens");
//! tokens.publish("Hello");
//! let subscription = tokens.subscribe(0, |event| println!("{} {}", event.seq(), event.value()))?;
//! tokens.publish("world");
//! subscription.close()?; // Both have been printed.
//! # Ok::<(), taskloom::Error>(())
//! ```

mod chunk;
mod ephemeral;
mod event;
mod info;
mod persistent;
mod reader;
mod source;
mod subscription;
mod waker;

pub use ephemeral::{Channel, ChannelRegistry, RegistryBuilder, RegistryListener};
pub use event::Event;
pub use info::{ChannelInfo, Span};
pub use persistent::{Append, ChannelStore, PersistentChannel, PersistentChannels, Retention, Step, StoredEvent};
pub use reader::{Events, Reader};
pub use subscription::Subscription;
