//! Creation, eviction and listing of in-memory channels.

use crate::support::*;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;
use taskloom::channel::{ChannelRegistry, RegistryListener};

const HOUR: Duration = Duration::from_secs(3600);

/// Sends `+name` for a creation and `-name` for an eviction.
struct News(Sender<String>);

impl RegistryListener for News {
    fn on_created(&self, name: &str) {
        _ = self.0.send(format!("+{name}"));
    }

    fn on_evicted(&self, name: &str) {
        _ = self.0.send(format!("-{name}"));
    }
}

#[test]
fn channels_come_into_being_on_first_use_and_are_listed() {
    let registry = ChannelRegistry::new();
    assert!(registry.get("b").is_none());
    assert_eq!(["b", "a", "b"].map(|name| registry.channel(name).publish(())), [1, 1, 2]);
    let _events = registry.get("a").unwrap().events(0).unwrap();
    let listed: Vec<_> = registry.list().into_iter().map(|info| (info.name, info.last_seq, info.subscribers)).collect();
    assert_eq!(listed, [("a".into(), 1, 1), ("b".into(), 2, 0)]);
}

#[test]
fn eviction_spares_channels_with_a_handle_a_subscriber_or_recent_use() {
    let registry = ChannelRegistry::<u64>::new();
    let handle = registry.channel("held");
    let subscription = registry.channel("subscribed").subscribe(0, |_| ()).unwrap();
    let events = registry.channel("iterated").events(0).unwrap();
    registry.channel("idle").publish(1);
    assert_eq!(registry.evict_idle(HOUR), 0);
    assert_eq!(registry.evict_idle(Duration::ZERO), 1);
    assert!(registry.get("idle").is_none());
    drop((handle, subscription, events));
    assert_eq!(registry.evict_idle(Duration::MAX), 0);
    assert_eq!(registry.evict_idle(Duration::ZERO), 3);
}

#[test]
fn a_cursor_from_before_an_eviction_is_told_exactly_what_it_missed() {
    let registry = ChannelRegistry::new();
    (1..=10).for_each(|n| _ = registry.channel("old").publish(n));
    registry.evict_idle(Duration::ZERO);
    let channel = registry.channel("old");
    assert_eq!(channel.publish(11), 11);
    for cursor in [0, 4, 10] {
        assert_eq!(drain(&mut channel.events(cursor).unwrap()), [(11, 11, 10 - cursor)]);
    }
    assert_eq!(registry.channel("new").publish(1), 1);
}

#[test]
fn seqs_are_not_reused_even_after_the_eviction_is_forgotten() {
    let registry = ChannelRegistry::new();
    (1..=10).for_each(|n| _ = registry.channel("old").publish(n));
    registry.evict_idle(Duration::ZERO);
    (0..100_001).for_each(|n| _ = registry.channel(n.to_string()).publish(n));
    assert_eq!(registry.evict_idle(Duration::ZERO), 100_001);
    let (old, new) = (registry.channel("old"), registry.channel("new"));
    assert_eq!(old.publish(11), 11);
    assert_eq!(drain(&mut old.events(4).unwrap()), [(11, 11, 6)]);
    let seq = new.publish(0);
    assert_eq!(drain(&mut new.events(0).unwrap()), [(seq, 0, 0)]);
}

#[test]
fn automatic_eviction_is_heard_and_its_thread_ends_with_the_registry() {
    let (sender, news) = mpsc::channel();
    let builder = ChannelRegistry::builder().listener(Arc::new(News(sender)));
    let registry = builder.evict_after(Duration::from_millis(5)).build().unwrap();
    registry.channel("a").publish(());
    assert_eq!([receive(&news), receive(&news)], ["+a", "-a"]);
    drop(registry);
    assert_eq!(news.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn racing_publishes_and_evictions_keep_seqs_and_news_in_order() {
    let (sender, news) = mpsc::channel();
    let registry = ChannelRegistry::builder().listener(News(sender)).build().unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..2000 {
                    registry.channel("a").publish(());
                    registry.evict_idle(Duration::ZERO);
                }
            });
        }
    });
    assert_eq!(registry.channel("a").last_seq(), 8000);
    let news: Vec<_> = news.try_iter().collect();
    assert!(news.len() >= 3 && news.iter().zip(["+a", "-a"].iter().cycle()).all(|(heard, due)| heard == due));
}

#[test]
fn a_listener_can_call_the_registry_and_panic() {
    struct Meddler(OnceLock<ChannelRegistry<String>>);
    impl RegistryListener for Meddler {
        fn on_created(&self, name: &str) {
            self.0.get().unwrap().channel("created").publish(name.into());
            panic!("in a listener");
        }
    }
    let meddler = Arc::new(Meddler(OnceLock::new()));
    let registry = ChannelRegistry::builder().listener(meddler.clone()).build().unwrap();
    meddler.0.set(registry.clone()).unwrap();
    registry.channel("a");
    let heard = drain(&mut registry.channel("created").events(0).unwrap());
    assert_eq!(heard, [(1, "a".into(), 0), (2, "created".into(), 0)]);
}
