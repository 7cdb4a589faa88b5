//! What persistent channels promise on every store.

use crate::support::*;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;
use taskloom::channel::{Event, Retention};
use taskloom::{Error, Json, Limit};

on_every_store!(
    replay_runs_into_live_events_after_a_reopen,
    a_subscriber_that_falls_behind_loses_nothing,
    racing_publishers_on_two_openings_share_one_seq_space,
    a_close_delivers_what_another_opening_has_published,
    a_subscriber_can_publish_to_its_own_channel,
    an_iterator_times_out_and_then_goes_on,
    values_and_names_survive_unchanged,
    bad_events_names_and_cursors_are_refused,
    publish_all_streams_and_says_how_many_were_stored,
    an_undecodable_event_is_reported_and_blocks_nothing,
    pruning_tells_an_old_cursor_what_it_missed,
    seqs_go_on_after_everything_was_pruned,
    retention_by_age_spares_newer_events,
    retention_runs_on_an_interval_until_it_is_lifted,
    a_consumer_resumes_from_its_stored_cursor,
    a_consumers_cursor_is_stored_while_it_runs,
    a_dropped_iterator_repeats_only_the_event_in_hand,
    a_consumer_is_told_of_a_loss_even_after_a_restart,
    channels_are_listed_with_their_figures,
);

fn replay_runs_into_live_events_after_a_reopen(store: &Store) {
    assert_eq!(store.open::<u64>().channel("test").publish_all(1..=5000).unwrap(), 5000);
    let channel = store.open().channel("test");
    let (subscriber, record) = recorder();
    let subscription = channel.subscribe(10, subscriber).unwrap();
    (5001..=5300).for_each(|n| assert_eq!(channel.publish(n).unwrap(), n));
    drop(subscription);
    assert_eq!(finished(&record), unbroken(11..=5300));
}

fn a_subscriber_that_falls_behind_loses_nothing(store: &Store) {
    let channel = store.open().channel("test");
    let (subscriber, record, release) = stalling();
    let subscription = channel.subscribe(0, subscriber).unwrap();
    channel.publish(1).unwrap();
    assert_eq!(receive(&record), (1, 1, 0));
    channel.publish_all(2..=20_000).unwrap();
    drop(release);
    subscription.close().unwrap();
    assert_eq!(finished(&record), unbroken(2..=20_000));
}

fn racing_publishers_on_two_openings_share_one_seq_space(store: &Store) {
    let channels = [store.open::<u64>().channel("test"), store.open().channel("test")];
    let readers = channels.each_ref().map(|channel| channel.events(0).unwrap());
    thread::scope(|scope| {
        let readers = readers.map(|mut events| scope.spawn(move || take(&mut events, 800)));
        let publish =
            |t: u64| (t * 200..t * 200 + 200).map(|n| (channels[t as usize % 2].publish(n).unwrap(), n, 0)).collect();
        let publishers = [0, 1, 2, 3].map(|t| scope.spawn(move || -> Vec<Seen> { publish(t) }));
        let mut published = publishers.map(|each| each.join().unwrap()).concat();
        published.sort_unstable();
        assert_accounted(&published, 0, 800);
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), published));
    });
}

fn a_close_delivers_what_another_opening_has_published(store: &Store) {
    let (subscriber, record) = recorder();
    let subscription = store.open().channel("test").subscribe(0, subscriber).unwrap();
    let other = store.open::<u64>().channel("test");
    other.publish_all(1..=3).unwrap();
    subscription.close().unwrap();
    assert_eq!(finished(&record), unbroken(1..=3));
}

fn a_subscriber_can_publish_to_its_own_channel(store: &Store) {
    let channel = store.open::<u64>().channel("test");
    let mut events = channel.events(0).unwrap();
    let own = channel.clone();
    let count_up = move |event: &Event<u64>| (event.seq() + 1..=300).take(1).for_each(|n| _ = own.publish(n).unwrap());
    let _subscription = channel.subscribe(0, count_up).unwrap();
    channel.publish(1).unwrap();
    assert_eq!(take(&mut events, 300), unbroken(1..=300));
}

fn an_iterator_times_out_and_then_goes_on(store: &Store) {
    let channel = store.open::<u64>().channel("test");
    let mut events = channel.reader(0).filter(|&n| n == 3).events().unwrap();
    channel.publish(1).unwrap();
    assert!(matches!(events.next_timeout(Duration::from_millis(20)), Err(Error::TimedOut)));
    let reader = thread::spawn(move || seen(&events.next().unwrap().unwrap()));
    channel.publish_all([2, 3]).unwrap();
    assert_eq!(reader.join().unwrap(), (3, 3, 0));
}

fn values_and_names_survive_unchanged(store: &Store) {
    let value = |len| (0.1 + 0.2, u128::MAX, i64::MIN, "\0'é\u{1F9F5}\n".repeat(len));
    let names = ["", "a", "a\0b", "A", "1", "1.0", "'; DROP TABLE x; --"];
    let channels = store.open::<(f64, u128, i64, String)>();
    for name in names {
        assert_eq!(channels.channel(name).publish_all([0, 30, 20_000, 1].map(value)).unwrap(), 4);
    }
    let channel = store.open::<(f64, u128, i64, String)>().channel("a\0b");
    assert!(take(&mut channel.events(0).unwrap(), 4).into_iter().map(|seen| seen.1).eq([0, 30, 20_000, 1].map(value)));
    let raw = channels.typed::<Json>().channel("").events(0).unwrap().next().unwrap().unwrap();
    assert_eq!(raw.value(), &Json::new(&value(0)).unwrap());
    assert_eq!(channels.list().count(), names.len());
}

fn bad_events_names_and_cursors_are_refused(store: &Store) {
    let channels = store.open::<f64>();
    let channel = channels.channel("test");
    assert!(matches!(channel.publish(f64::NAN), Err(Error::Encode(_))));
    let huge = channels.typed().channel("test").publish("x".repeat(16 << 20));
    assert!(matches!(huge, Err(Error::TooLarge(Limit::Event))));
    assert!(matches!(channel.events(1), Err(Error::FutureCursor { cursor: 1, last_seq: 0 })));
    assert!(matches!(channel.set_cursor("reader", u64::MAX), Err(Error::FutureCursor { .. })));
    let long = "n".repeat(1025);
    assert!(matches!(channels.channel(&long).publish(1.0), Err(Error::TooLarge(Limit::Name))));
    assert!(matches!(channels.channel(&long).events(0), Err(Error::TooLarge(Limit::Name))));
    assert!(matches!(channel.consumer(long).events(), Err(Error::TooLarge(Limit::Name))));
    assert_eq!((channels.list().count(), channel.info().unwrap().subscribers), (0, 0));
}

fn publish_all_streams_and_says_how_many_were_stored(store: &Store) {
    let channel = store.open::<f64>().channel("test");
    // One chunk is filled while another is stored.
    let values = (0..10_000).map(|n| {
        assert!(n % 1000 != 0 || n - channel.last_seq().unwrap() < 2 * 2048, "too many are held in memory");
        if n == 9000 { f64::NAN } else { n as f64 }
    });
    assert!(matches!(channel.publish_all(values), Err(Error::Batch { stored: 9000, .. })));
    assert_eq!(channel.publish_all([]).unwrap(), 9000);

    let large = store.open::<String>().channel("large");
    let values = (0..12).map(|n| {
        assert!(n - large.last_seq().unwrap() < 2 * 2, "too many bytes are held in memory");
        "x".repeat(600_000)
    });
    assert_eq!(large.publish_all(values).unwrap(), 12);
}

fn an_undecodable_event_is_reported_and_blocks_nothing(store: &Store) {
    let channels = store.open::<Option<u64>>();
    channels.channel("test").publish_all([Some(1), None, Some(3), None]).unwrap();
    let (sender, errors) = mpsc::channel();
    let (subscriber, record) = recorder::<u64>();
    let reader = channels.typed().channel("test").reader(0).on_error(move |error| sender.send(error.clone()).unwrap());
    reader.subscribe(subscriber).unwrap().close().unwrap();
    assert_eq!(finished(&record), [(1, 1, 0), (3, 3, 1)]);
    assert!(matches!(finished(&errors)[..], [Error::Undecodable { seq: 2, .. }, Error::Undecodable { seq: 4, .. }]));
}

fn pruning_tells_an_old_cursor_what_it_missed(store: &Store) {
    let channels = store.open::<u64>();
    let channel = channels.channel("test");
    channel.publish_all(1..=5000).unwrap();
    channels.channel("other").publish_all(1..=5).unwrap();
    assert_eq!(channels.prune(Retention::FOREVER).unwrap(), 0);
    assert_eq!(channel.prune(Retention::count(2)).unwrap(), 4998);
    assert_eq!(channel.info().unwrap().first_seq, 4999);
    assert_eq!(drain(&mut channel.events(10).unwrap()), [(4999, 4999, 4988), (5000, 5000, 0)]);
    assert_eq!(drain(&mut channels.channel("other").events(0).unwrap()), unbroken(1..=5));
}

fn seqs_go_on_after_everything_was_pruned(store: &Store) {
    store.open::<u64>().channel("test").publish_all(1..=10).unwrap();
    assert_eq!(store.open::<u64>().prune(Retention::count(0)).unwrap(), 10);
    let channel = store.open::<u64>().channel("test");
    let mut events = channel.events(3).unwrap();
    assert_eq!(drain(&mut events), []);
    assert_eq!(channel.publish(11).unwrap(), 11);
    assert_eq!(drain(&mut events), [(11, 11, 7)]);
}

fn retention_by_age_spares_newer_events(store: &Store) {
    let channel = store.open::<u64>().channel("test");
    channel.publish_all(1..=10).unwrap();
    assert_eq!(channel.prune(Retention::age(Duration::MAX)).unwrap(), 0);
    assert_eq!(channel.prune(Retention::count(8).and_age(Duration::from_secs(3600))).unwrap(), 2);
    eventually(|| channel.prune(Retention::count(100).and_age(Duration::from_millis(20))).unwrap() == 8);
}

fn retention_runs_on_an_interval_until_it_is_lifted(store: &Store) {
    let channels = store.open::<u64>();
    let channel = channels.channel("test");
    channels.set_retention(Retention::count(3), Duration::from_millis(2)).unwrap();
    for last in [10, 20] {
        channel.publish_all(last - 9..=last).unwrap();
        eventually(|| channel.info().unwrap().first_seq == last - 2);
    }
    channels.set_retention(Retention::FOREVER, Duration::ZERO).unwrap();
    (21..=200).for_each(|n| _ = channel.publish(n).unwrap());
    assert_eq!(drain(&mut channel.events(17).unwrap()), unbroken(18..=200));
}

fn a_consumer_resumes_from_its_stored_cursor(store: &Store) {
    let consume = |name: &str| {
        let (subscriber, record) = recorder();
        store.open().channel("test").consumer(name).subscribe(subscriber).unwrap().close().unwrap();
        finished(&record)
    };
    let channel = store.open::<u64>().channel("test");
    channel.publish_all(1..=5).unwrap();
    assert_eq!(consume("mailer"), unbroken(1..=5));
    channel.publish_all(6..=8).unwrap();
    assert_eq!((consume("mailer"), consume("mailer")), (unbroken(6..=8), vec![]));
    assert_eq!(consume("indexer"), unbroken(1..=8));
    for cursor in [6, 0] {
        channel.set_cursor("mailer", cursor).unwrap();
        assert_eq!(consume("mailer"), unbroken(cursor + 1..=8));
    }
}

fn a_consumers_cursor_is_stored_while_it_runs(store: &Store) {
    let channel = store.open::<u64>().channel("test");
    let _subscription = channel.consumer("mailer").filter(|&n| n < 15).subscribe(|_| ()).unwrap();
    for last in [10, 20] {
        channel.publish_all(last - 9..=last).unwrap();
        eventually(|| channel.cursor("mailer").unwrap() == last);
    }
}

fn a_dropped_iterator_repeats_only_the_event_in_hand(store: &Store) {
    let channel = store.open::<u64>().channel("test");
    channel.publish_all(1..=10).unwrap();
    assert_eq!(take(&mut channel.consumer("mailer").events().unwrap(), 3), unbroken(1..=3));
    let mut events = channel.consumer("mailer").events().unwrap();
    assert_eq!(take(&mut events, 3), unbroken(3..=5));
    events.close().unwrap();
    assert_eq!(channel.cursor("mailer").unwrap(), 5);
}

fn a_consumer_is_told_of_a_loss_even_after_a_restart(store: &Store) {
    let channel = store.open::<u64>().channel("test");
    channel.publish_all(1..=10).unwrap();
    channel.prune(Retention::count(0)).unwrap();
    channel.consumer("mailer").subscribe(|_| ()).unwrap().close().unwrap();
    channel.publish(11).unwrap();
    assert_eq!(drain(&mut channel.consumer("mailer").events().unwrap()), [(11, 11, 10)]);
}

fn channels_are_listed_with_their_figures(store: &Store) {
    let channels = store.open::<u64>();
    let name = |n| format!("{n:04}");
    (0..1100).rev().for_each(|n| _ = channels.channel(name(n)).publish_all(0..=n % 3).unwrap());
    let _events = channels.channel(name(7)).events(0).unwrap();
    let listed = channels.list().map(Result::unwrap).map(|info| (info.name, info.last_seq, info.subscribers));
    assert!(listed.eq((0..1100).map(|n| (name(n), n % 3 + 1, usize::from(n == 7)))));
}
