//! Subscribers, filters and events that panic, or that call back into their own channel.

use crate::support::*;
use std::sync::{Arc, Mutex, mpsc};
use taskloom::Error;
use taskloom::channel::{Channel, ChannelRegistry, Event, Reader, Subscription};

/// Makes a test of each function for ephemeral channels and for each store. It gets a reader of the seqs 1 to 5.
macro_rules! on_both_kinds {
    ($($test:ident),* $(,)?) => {
        mod ephemeral {
            $(#[test] fn $test() {
                let channel = taskloom::channel::ChannelRegistry::new().channel("test");
                (1..=5).for_each(|n| _ = channel.publish(n));
                super::$test(channel.reader(0));
            })*
        }
        mod persistent {
            $(fn $test(store: &crate::support::Store) {
                let channel = store.open().channel("test");
                channel.publish_all(1..=5).unwrap();
                super::$test(channel.reader(0));
            })*
            crate::support::on_every_store!($($test),*);
        }
    };
}

on_both_kinds!(
    a_subscriber_that_panics_gets_the_next_event,
    a_filter_that_panics_skips_the_event,
    a_subscriber_can_drop_its_own_subscription,
    a_subscriber_whose_drop_panics_still_closes,
);

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("in Drop");
    }
}

fn a_subscriber_that_panics_gets_the_next_event(reader: Reader<u64>) {
    let (mut record, recorded) = recorder();
    let subscriber = move |event: &Event<u64>| {
        record(event);
        panic!("in a subscriber");
    };
    reader.subscribe(subscriber).unwrap().close().unwrap();
    assert_eq!(finished(&recorded), unbroken(1..=5));
}

fn a_filter_that_panics_skips_the_event(reader: Reader<u64>) {
    let mut events = reader.filter(|&n| n >= 4 || panic!("in a filter")).events().unwrap();
    assert_eq!(drain(&mut events), unbroken(4..=5));
}

fn a_subscriber_can_drop_its_own_subscription(reader: Reader<u64>) {
    let (hand_over, own) = mpsc::channel::<Subscription>();
    let (mut record, recorded) = recorder();
    let subscriber = move |event: &Event<u64>| {
        if event.seq() == 2 {
            receive(&own).close().unwrap();
        }
        record(event);
    };
    hand_over.send(reader.subscribe(subscriber).unwrap()).unwrap();
    // This ends only when the subscriber's thread does.
    assert_eq!(recorded.iter().collect::<Vec<_>>(), unbroken(1..=5));
}

fn a_subscriber_whose_drop_panics_still_closes(reader: Reader<u64>) {
    let bombs = (Bomb, Bomb);
    let (in_filter, in_subscriber) = bombs;
    let reader = reader.filter(move |_| size_of_val(&in_filter) == 0);
    assert!(reader.subscribe(move |_| _ = size_of_val(&in_subscriber)).unwrap().close().is_ok());
}

#[test]
fn a_live_filter_can_panic_publish_and_close_its_subscription() {
    let channel = ChannelRegistry::new().channel("test");
    let slot = Arc::new(Mutex::new(None::<Subscription>));
    let (own, own_slot) = (channel.clone(), slot.clone());
    let filter = move |word: &&str| match *word {
        "panic" => panic!("in a filter"),
        "publish" => own.publish("inner") > 0,
        "close" => own_slot.lock().unwrap().take().unwrap().close().is_ok(),
        _ => true,
    };
    let (subscriber, record) = recorder();
    *slot.lock().unwrap() = Some(channel.reader(0).filter(filter).subscribe(subscriber).unwrap());
    assert_eq!(["panic", "publish", "close", "late"].map(|word| channel.publish(word)), [1, 3, 4, 5]);
    assert_eq!(finished(&record), [(2, "inner", 0), (3, "publish", 0)]);
}

#[test]
fn events_whose_drop_panics_harm_neither_publisher_nor_subscriber() {
    let registry = ChannelRegistry::builder().ring(2).subscriber_capacity(64).build().unwrap();
    let channel = registry.channel("test");
    let (sender, seqs) = mpsc::channel();
    let subscription = channel.subscribe(0, move |event| sender.send(event.seq()).unwrap()).unwrap();
    let filtered = channel.reader(0).filter(|_| true).events().unwrap();
    (1..=20).for_each(|seq| assert_eq!(channel.publish(Bomb), seq));
    subscription.close().unwrap();
    assert_eq!(finished(&seqs), Vec::from_iter(1..=20));
    drop((filtered, channel));
    assert_eq!(registry.evict_idle(std::time::Duration::ZERO), 1);
}

#[test]
fn an_event_can_publish_from_its_drop() {
    struct Echo(Option<Channel<Echo>>);
    impl Drop for Echo {
        fn drop(&mut self) {
            self.0.iter().for_each(|channel| _ = channel.publish(Echo(None)));
        }
    }
    let channel = ChannelRegistry::builder().ring(1).subscriber_capacity(1).build().unwrap().channel("test");
    channel.publish(Echo(Some(channel.clone())));
    channel.publish(Echo(None));
    assert_eq!(channel.last_seq(), 3);
}

#[test]
fn serde_that_panics_costs_only_its_own_event() {
    #[derive(Clone, Debug, PartialEq)]
    struct Touchy(u64);
    impl serde::Serialize for Touchy {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            assert_ne!(self.0, 0);
            self.0.serialize(serializer)
        }
    }
    impl<'de> serde::Deserialize<'de> for Touchy {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            u64::deserialize(deserializer).map(|n| if n == 1 { panic!("in Deserialize") } else { Self(n) })
        }
    }
    let channel = Store::memory().open().channel("test");
    assert!(std::thread::scope(|scope| scope.spawn(|| channel.publish(Touchy(0))).join()).is_err());
    assert_eq!(channel.publish_all([Touchy(1), Touchy(2)]).unwrap(), 2);
    let mut events = channel.events(0).unwrap();
    assert!(matches!(events.next(), Some(Err(Error::Undecodable { seq: 1, .. }))));
    assert_eq!(drain(&mut events), [(2, Touchy(2), 1)]);
}

#[test]
fn the_error_for_an_event_that_does_not_decode_does_not_quote_it() {
    let channels = taskloom::channel::PersistentChannels::in_memory();
    channels.channel("c").publish("hunter2").unwrap();
    let error = channels.typed::<u64>().channel("c").events(0).unwrap().next().unwrap().unwrap_err().to_string();
    assert!(error.contains("expected u64") && !error.contains("hunter2"), "{error}");
}
