//! Removing a persistent channel.

use crate::support::*;
use std::thread;
use taskloom::channel::{PersistentChannels, Retention};

on_every_store!(
    a_channel_goes_with_its_events_and_cursors,
    neighbours_with_similar_names_are_left_alone,
    seqs_are_not_used_again_and_old_cursors_stay_good,
    running_readers_go_on_with_the_next_event,
    a_new_reader_gets_no_removed_event_from_a_running_one,
    a_new_channel_begins_above_removed_ones_and_can_be_pruned,
    publishing_during_removals_never_repeats_a_seq,
);

fn names(channels: &PersistentChannels<u64>) -> Vec<String> {
    channels.list().map(|info| info.unwrap().name).collect()
}

fn a_channel_goes_with_its_events_and_cursors(store: &Store) {
    let chat = store.open::<u64>().channel("chat");
    chat.publish_all(1..=5000).unwrap();
    chat.set_cursor("mailer", 4000).unwrap();
    assert!(chat.remove().unwrap());
    assert!(names(&store.open()).is_empty());
    assert_eq!((chat.last_seq().unwrap(), chat.cursor("mailer").unwrap()), (0, 0));
    assert!(drain(&mut chat.events(0).unwrap()).is_empty());
    assert!(chat.remove().unwrap(), "removing it twice is no error");
}

fn neighbours_with_similar_names_are_left_alone(store: &Store) {
    let channels = store.open::<u64>();
    let (removed, kept) = (["a*", "a?", "[a]", "a\\", "a", ""], ["a:", "ab", "abc"]);
    for name in removed.iter().chain(&kept) {
        channels.channel(name).publish(1).unwrap();
        channels.channel(name).set_cursor("mailer", 1).unwrap();
    }
    for channel in removed.map(|name| channels.channel(name)) {
        assert!(channel.remove().unwrap());
        assert_eq!(channel.cursor("mailer").unwrap(), 0, "{channel:?}");
    }
    assert_eq!(names(&channels), kept);
    for channel in kept.map(|name| channels.channel(name)) {
        assert_eq!(channel.cursor("mailer").unwrap(), 1, "{channel:?}");
        assert_eq!(channel.publish(2).unwrap(), 2);
        assert_eq!(take(&mut channel.events(0).unwrap(), 2), unbroken(1..=2));
    }
}

fn seqs_are_not_used_again_and_old_cursors_stay_good(store: &Store) {
    let chat = store.open::<u64>().channel("chat");
    chat.publish_all(1..=3).unwrap();
    assert!(chat.remove().unwrap());
    let chat = store.open::<u64>().channel("chat");
    let mut early = chat.events(3).unwrap();
    assert!(matches!(chat.events(4), Err(taskloom::Error::FutureCursor { .. })));
    assert_eq!(chat.publish(4).unwrap(), 4);
    for events in [&mut early, &mut chat.events(0).unwrap(), &mut chat.events(2).unwrap()] {
        assert_eq!(take(events, 1), unbroken(4..=4));
    }
}

fn running_readers_go_on_with_the_next_event(store: &Store) {
    let chat = store.open::<u64>().channel("chat");
    let mut readers = [chat.events(0).unwrap(), store.open().channel("chat").events(0).unwrap()];
    chat.publish_all(1..=2).unwrap();
    for events in &mut readers {
        assert_eq!(take(events, 2), unbroken(1..=2));
    }
    assert!(chat.remove().unwrap());
    chat.publish(3).unwrap();
    for events in &mut readers {
        assert_eq!(take(events, 1), unbroken(3..=3));
    }
}

fn a_new_reader_gets_no_removed_event_from_a_running_one(store: &Store) {
    let chat = store.open::<u64>().channel("chat");
    let _running = chat.events(0).unwrap();
    chat.publish_all(1..=2).unwrap();
    assert!(chat.remove().unwrap());
    chat.publish(3).unwrap();
    assert_eq!(drain(&mut chat.events(0).unwrap()), unbroken(3..=3));
}

fn a_new_channel_begins_above_removed_ones_and_can_be_pruned(store: &Store) {
    let channels = store.open::<u64>();
    channels.channel("long").publish_all(1..=9).unwrap();
    channels.channel("short").publish(1).unwrap();
    assert!(channels.channel("long").remove().unwrap());
    assert!(channels.channel("short").remove().unwrap());
    let new = channels.channel("new");
    assert_eq!(new.publish_all(10..=12).unwrap(), 12);
    assert_eq!(new.info().unwrap().first_seq, 10);
    assert_eq!(new.prune(Retention::count(1)).unwrap(), 2);
    assert_eq!(drain(&mut new.events(0).unwrap()), [(12, 12, 2)]);
}

fn publishing_during_removals_never_repeats_a_seq(store: &Store) {
    let [published, removed] = [(); 2].map(|()| store.open::<u64>().channel("chat"));
    thread::scope(|scope| {
        let publisher = scope.spawn(|| (1..=200).for_each(|seq| assert_eq!(published.publish(seq).unwrap(), seq)));
        eventually(|| {
            removed.remove().unwrap();
            publisher.is_finished()
        });
    });
}
