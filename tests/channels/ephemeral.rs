//! Replay, overflow, filters and closing on in-memory channels.

use crate::support::*;
use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};
use taskloom::channel::{Channel, ChannelRegistry};
use taskloom::{Error, Limit};

fn channel() -> Channel<u64> {
    ChannelRegistry::new().channel("test")
}

fn publish(channel: &Channel<u64>, seqs: RangeInclusive<u64>) {
    seqs.for_each(|seq| assert_eq!(channel.publish(seq), seq));
}

#[test]
fn replay_runs_into_live_events_and_a_drop_delivers_them_all() {
    let channel = channel();
    publish(&channel, 1..=300);
    let (subscriber, record) = recorder();
    let subscription = channel.subscribe(100, subscriber).unwrap();
    publish(&channel, 301..=2000);
    drop(subscription);
    assert_eq!(finished(&record), unbroken(101..=2000));
    assert_eq!(channel.info().subscribers, 0);
}

#[test]
fn the_ring_replays_2048_events_and_tells_of_the_rest() {
    let channel = channel();
    publish(&channel, 1..=5000);
    assert_eq!((channel.info().first_seq, channel.info().last_seq), (2953, 5000));
    let seen = drain(&mut channel.events(10).unwrap());
    assert_eq!((seen.len(), seen[0]), (2048, (2953, 2953, 2942)));
    assert_accounted(&seen, 10, 5000);
}

#[test]
fn a_stalled_subscriber_loses_the_oldest_and_holds_up_nobody() {
    let channel = channel();
    let (subscriber, record, release) = stalling();
    let subscription = channel.subscribe(0, subscriber).unwrap();
    publish(&channel, 1..=1);
    assert_eq!(receive(&record), (1, 1, 0));
    publish(&channel, 2..=100_000);
    drop(release);
    subscription.close().unwrap();
    let seen = finished(&record);
    assert_accounted(&seen, 1, 100_000);
    assert!((4096..4096 + 300).contains(&seen.len()), "{} were kept", seen.len());
    assert_eq!(channel.info().dropped, 99_999 - seen.len() as u64);
}

#[test]
fn a_reader_that_is_a_whole_queue_behind_loses_nothing() {
    for start in [0, 1, 100, 127, 128, 255, 5000] {
        let channel = channel();
        publish(&channel, 1..=start);
        let mut events = channel.events(start).unwrap();
        publish(&channel, start + 1..=start + 4096);
        assert_eq!(drain(&mut events), unbroken(start + 1..=start + 4096));
    }
}

#[test]
fn the_smallest_capacities_still_deliver_the_newest_event() {
    let channel = ChannelRegistry::builder().ring(0).subscriber_capacity(1).build().unwrap().channel("test");
    publish(&channel, 1..=3);
    let mut events = channel.events(0).unwrap();
    assert_eq!(drain(&mut events), []);
    publish(&channel, 4..=6);
    assert_eq!(drain(&mut events), [(6, 6, 5)]);
}

#[test]
fn a_capacity_of_zero_or_beyond_reason_is_refused() {
    for capacity in [0, usize::MAX] {
        let refused = ChannelRegistry::<u64>::builder().subscriber_capacity(capacity).build().unwrap_err();
        assert!(refused.to_string().contains("subscriber_capacity"), "{refused}");
    }
}

#[test]
fn a_future_cursor_and_an_overlong_name_are_refused() {
    let channel = channel();
    publish(&channel, 1..=3);
    assert!(matches!(channel.events(4), Err(Error::FutureCursor { cursor: 4, last_seq: 3 })));
    assert!(matches!(channel.subscribe(u64::MAX, |_| ()), Err(Error::FutureCursor { .. })));
    assert_eq!(channel.info().subscribers, 0);
    let overlong = ChannelRegistry::<u64>::new().channel("n".repeat(1025));
    assert!(matches!(overlong.events(0), Err(Error::TooLarge(Limit::Name))));
}

#[test]
fn a_flood_of_unwanted_events_cannot_push_out_wanted_ones() {
    let channel = channel();
    publish(&channel, 1..=1500);
    let mut events = channel.reader(0).filter(|n| n % 500 == 0).filter(|n| n % 200 == 0).events().unwrap();
    publish(&channel, 1501..=50_000);
    let wanted: Vec<_> = (1..=50).map(|n| (n * 1000, n * 1000, 0)).collect();
    assert_eq!(drain(&mut events), wanted);
}

#[test]
fn a_filtered_subscriber_counts_only_wanted_events_as_missed() {
    let channel = ChannelRegistry::builder().subscriber_capacity(2).build().unwrap().channel("test");
    let mut events = channel.reader(0).filter(|n| n % 10 == 0).events().unwrap();
    publish(&channel, 1..=55);
    assert_eq!(drain(&mut events), [(40, 40, 3), (50, 50, 0)]);
    assert_eq!(channel.info().dropped, 3);
}

#[test]
fn memory_is_bounded_behind_stalled_readers_and_freed_at_the_end() {
    /// Not `Clone`.
    struct Counted(usize, #[expect(dead_code, reason = "held to be counted")] Arc<()>);
    let alive = Arc::new(());
    let channel = ChannelRegistry::new().channel("test");
    let readers = (channel.events(0), channel.reader(0).filter(|event: &Counted| event.0.is_multiple_of(100)).events());
    (0..100_000).for_each(|n| _ = channel.publish(Counted(n, alive.clone())));
    assert!(Arc::strong_count(&alive) < 4096 + 1000 + 300);
    drop((channel, readers));
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn an_iterator_times_out_and_then_goes_on() {
    let channel = channel();
    for mut events in [channel.events(0).unwrap(), channel.reader(0).filter(|_| true).events().unwrap()] {
        drain(&mut events);
        let start = Instant::now();
        assert!(matches!(events.next_timeout(Duration::from_millis(20)), Err(Error::TimedOut)));
        assert!(start.elapsed() >= Duration::from_millis(20));
        let reader = thread::spawn(move || events.next_timeout(Duration::MAX).unwrap().seq());
        let seq = channel.publish(0);
        assert_eq!(reader.join().unwrap(), seq);
    }
}

#[test]
fn no_wake_up_is_lost_in_a_long_rally() {
    let (ping, pong) = (channel(), channel());
    let answer = pong.clone();
    let _echo = ping.subscribe(0, move |event| _ = answer.publish(*event.value())).unwrap();
    let mut answers = pong.events(0).unwrap();
    for n in 1..=2000 {
        ping.publish(n);
        assert_eq!(take(&mut answers, 1), [(n, n, 0)]);
    }
}

#[test]
fn racing_publishers_give_every_subscriber_the_same_order() {
    let channel = channel();
    let (subscriber, record) = recorder();
    let subscription = channel.subscribe(0, subscriber).unwrap();
    let mut filtered = channel.reader(0).filter(|_| true).events().unwrap();
    let mut published: Vec<Seen> = thread::scope(|scope| {
        let publish = |first| (first..first + 1000).map(|n| (channel.publish(n), n, 0)).collect::<Vec<_>>();
        [0, 1000, 2000, 3000].map(|first| scope.spawn(move || publish(first))).map(|each| each.join().unwrap()).concat()
    });
    published.sort_unstable();
    drop(subscription);
    assert_eq!(finished(&record), published);
    assert_eq!(drain(&mut filtered), published);
}

#[test]
fn cancel_delivers_nothing_after_the_event_in_hand() {
    let channel = channel();
    publish(&channel, 1..=100);
    let (subscriber, record, release) = stalling();
    let subscription = channel.subscribe(0, subscriber).unwrap();
    receive(&record);
    let canceller = thread::spawn(move || subscription.cancel());
    eventually(|| channel.info().subscribers == 0);
    drop(release);
    canceller.join().unwrap().unwrap();
    assert_eq!(finished(&record), []);
}

#[test]
fn closing_a_hung_subscriber_returns_and_it_still_gets_what_was_queued() {
    let channel = channel();
    publish(&channel, 1..=200);
    let (subscriber, record, release) = stalling();
    let subscription = channel.subscribe(0, subscriber).unwrap();
    assert_eq!(receive(&record), (1, 1, 0));
    assert!(matches!(subscription.close(), Err(Error::TimedOut)));
    publish(&channel, 201..=210);
    drop(release);
    assert_eq!(record.iter().collect::<Vec<_>>(), unbroken(2..=200));
}

#[test]
fn a_subscriber_can_publish_to_its_own_channel() {
    let channel = channel();
    let (own, (done, end)) = (channel.clone(), mpsc::channel());
    let count_up = move |event: &taskloom::channel::Event<u64>| match *event.value() {
        10_000 => done.send(seen(event)).unwrap(),
        n => _ = own.publish(n + 1),
    };
    let _subscription = channel.subscribe(0, count_up).unwrap();
    channel.publish(1);
    assert_eq!(receive(&end), (10_000, 10_000, 0));
}
