//! A named consumer passes no event that it has not finished.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use taskloom::Error;
use taskloom::channel::{Event, PersistentChannel};

on_every_store!(
    an_event_is_tried_again_after_a_panic,
    an_event_is_tried_again_after_an_error,
    an_event_that_does_not_decode_waits_for_a_version_that_can_read_it,
    ending_while_an_event_fails_leaves_the_cursor_before_it,
    an_event_is_tried_again_after_a_filter_panics,
    an_iterator_that_is_unwound_repeats_the_event_in_hand,
);

fn five_events(store: &Store) -> PersistentChannel<u64> {
    let channel = store.open().channel("test");
    channel.publish_all(1..=5).unwrap();
    channel
}

fn an_event_is_tried_again_after_a_panic(store: &Store) {
    let channel = five_events(store);
    let (sender, seqs) = mpsc::channel();
    let mut tries = 0;
    let subscriber = move |event: &Event<u64>| {
        sender.send(event.seq()).unwrap();
        if event.seq() == 4 {
            tries += 1;
            assert!(tries > 2);
        }
    };
    let subscription = channel.consumer("mailer").subscribe(subscriber).unwrap();
    eventually(|| channel.cursor("mailer").unwrap() == 5);
    subscription.close().unwrap();
    assert_eq!(finished(&seqs), [1, 2, 3, 4, 4, 4, 5]);
}

fn an_event_is_tried_again_after_an_error(store: &Store) {
    let channel = five_events(store);
    channel.prune(taskloom::channel::Retention::count(2)).unwrap();
    let (mut record, recorded) = recorder();
    let (sender, errors) = mpsc::channel();
    let mut outcomes = vec![Err("no mail server".into())];
    let consumer = channel.consumer("mailer").on_error(move |error| sender.send(error.clone()).unwrap());
    let subscription = consumer.try_subscribe(move |event| {
        record(event);
        outcomes.pop().unwrap_or(Ok(()))
    });
    assert!(matches!(receive(&errors), Error::Unhandled { seq: 4, reason, .. } if reason.contains("no mail server")));
    subscription.unwrap().close().unwrap();
    assert_eq!(finished(&recorded), [(4, 4, 3), (4, 4, 3), (5, 5, 0)]);
    assert_eq!(channel.cursor("mailer").unwrap(), 5);
}

fn an_event_that_does_not_decode_waits_for_a_version_that_can_read_it(store: &Store) {
    let newer = store.open::<Option<u64>>().channel("test");
    newer.publish_all([Some(1), None, Some(3)]).unwrap();
    let (subscriber, recorded) = recorder::<u64>();
    let older = store.open().channel("test").consumer("mailer").subscribe(subscriber).unwrap();
    assert!(matches!(older.close(), Err(Error::Unhandled { seq: 2, .. })));
    assert_eq!(finished(&recorded), unbroken(1..=1));
    assert_eq!(drain(&mut newer.consumer("mailer").events().unwrap()), [(2, None, 0), (3, Some(3), 0)]);
}

fn ending_while_an_event_fails_leaves_the_cursor_before_it(store: &Store) {
    let channel = five_events(store);
    let stuck = || {
        let (sender, seqs) = mpsc::channel();
        let subscriber = move |event: &Event<u64>| {
            sender.send(event.seq()).unwrap();
            assert_ne!(event.seq(), 4);
        };
        let subscription = channel.consumer("mailer").subscribe(subscriber).unwrap();
        while receive(&seqs) != 4 {}
        (subscription, seqs)
    };
    let (subscription, _seqs) = stuck();
    let error = subscription.close().unwrap_err().to_string();
    assert!(error.contains("event 4") && error.contains("mailer"), "{error}");
    assert_eq!(channel.cursor("mailer").unwrap(), 3);

    let (subscription, _seqs) = stuck();
    subscription.cancel().unwrap();
    assert_eq!(drain(&mut channel.consumer("mailer").events().unwrap()), unbroken(4..=5));
}

fn an_event_is_tried_again_after_a_filter_panics(store: &Store) {
    let channel = five_events(store);
    let has_panicked = AtomicBool::new(false);
    let filter = move |&n: &u64| n != 4 || has_panicked.swap(true, SeqCst) || panic!("in a filter");
    let mut events = channel.consumer("mailer").filter(filter).filter(|_| true).events().unwrap();
    assert_eq!(take(&mut events, 3), unbroken(1..=3));
    assert!(events.next_timeout(PATIENCE).unwrap_err().to_string().contains("in a filter"));
    assert_eq!(take(&mut events, 2), unbroken(4..=5));
}

fn an_iterator_that_is_unwound_repeats_the_event_in_hand(store: &Store) {
    let channel = five_events(store);
    let events = channel.consumer("mailer").events().unwrap();
    assert!(std::thread::spawn(|| events.for_each(|event| assert_ne!(event.unwrap().seq(), 4))).join().is_err());
    assert_eq!(channel.cursor("mailer").unwrap(), 3);
}
