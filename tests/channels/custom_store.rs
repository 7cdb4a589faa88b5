//! A user's own `ChannelStore`, and how channels ride out its failures.

use crate::support::*;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;
use taskloom::channel::{
    Append, ChannelStore, PersistentChannel, PersistentChannels, Retention, Span, Step, StoredEvent,
};
use taskloom::{Error, Json, Result, StoreError, StoreFault};

/// A store of one channel that keeps everything, with switches that break it.
#[derive(Default)]
struct Tape {
    events: Mutex<Vec<Json>>,
    /// The number of batches in each commit.
    commits: Mutex<Vec<usize>>,
    reads: AtomicUsize,
    reads_fail: AtomicBool,
    replies_are_lost: AtomicBool,
    panics: AtomicBool,
}

struct Deck(Arc<Tape>);

impl ChannelStore for Deck {
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>> {
        assert!(!self.0.panics.load(SeqCst), "in append");
        self.0.commits.lock().unwrap().push(batches.len());
        // A slow disk.
        thread::sleep(Duration::from_millis(1));
        let mut events = self.0.events.lock().unwrap();
        let append = |batch: &Append| {
            events.extend(batch.events.iter().cloned());
            events.len() as u64
        };
        let seqs = batches.iter().map(append).collect();
        if self.0.replies_are_lost.load(SeqCst) {
            return Err(StoreError::new(StoreFault::InDoubt, "the reply was lost").into());
        }
        Ok(seqs)
    }

    fn read(&self, _: &str, after_seq: u64, step: Step) -> Result<Vec<StoredEvent>> {
        assert!(!self.0.panics.load(SeqCst), "in read");
        self.0.reads.fetch_add(1, SeqCst);
        if self.0.reads_fail.load(SeqCst) {
            return Err(StoreError::new(StoreFault::Unavailable, "the tape is jammed").into());
        }
        let events = self.0.events.lock().unwrap();
        let ahead = events.iter().zip(1..).skip(after_seq as usize).take(step.events);
        Ok(ahead.map(|(json, seq)| StoredEvent { seq, json: json.as_str().into() }).collect())
    }

    fn spans(&self, channels: &[&str]) -> Result<Vec<Span>> {
        Ok(vec![Span { pruned: 0, last_seq: self.0.events.lock().unwrap().len() as u64 }; channels.len()])
    }

    fn channels(&self, _: Option<&str>, _: usize) -> Result<Vec<(String, Span)>> {
        Err(StoreError::new(StoreFault::Unavailable, "a tape has no index").into())
    }

    fn prune(&self, _: &str, _: Retention, _: Step) -> Result<u64> {
        Ok(0)
    }

    fn cursor(&self, _: &str, _: &str) -> Result<u64> {
        Ok(0)
    }

    fn set_cursor(&self, _: &str, _: &str, _: u64) -> Result<()> {
        Err(StoreError::new(StoreFault::Full, "a tape has no room for cursors").into())
    }

    fn wait_for_others(&self, timeout: Duration) -> Result<bool> {
        thread::park_timeout(timeout);
        Ok(false)
    }
}

fn tape() -> (Arc<Tape>, PersistentChannel<u64>) {
    let tape = Arc::<Tape>::default();
    (tape.clone(), PersistentChannels::with_store(Deck(tape)).channel("tape"))
}

#[test]
fn publishes_from_many_threads_share_commits() {
    let (tape, channel) = tape();
    let shared = || tape.commits.lock().unwrap().iter().any(|&batches| batches > 1);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| eventually(|| channel.publish(0).is_ok() && shared()));
        }
    });
    assert_eq!(tape.commits.lock().unwrap().iter().sum::<usize>() as u64, channel.last_seq().unwrap());
}

#[test]
fn a_subscriber_outlasts_a_store_that_fails_or_panics() {
    let (tape, channel) = tape();
    channel.publish_all(1..=3).unwrap();
    for switch in [&tape.reads_fail, &tape.panics] {
        switch.store(true, SeqCst);
        let ((sender, errors), (subscriber, record)) = (mpsc::channel(), recorder());
        let reader = channel.reader(0).on_error(move |error| sender.send(error.clone()).unwrap());
        let _subscription = reader.subscribe(subscriber).unwrap();
        assert!(matches!(receive(&errors), Error::Store(_)));
        switch.store(false, SeqCst);
        assert_eq!([(); 3].map(|()| receive(&record)).to_vec(), unbroken(1..=3));
    }
}

#[test]
fn a_close_says_when_the_store_kept_it_from_finishing() {
    let (tape, channel) = tape();
    channel.publish(1).unwrap();
    let fault = |closed| if let Err(Error::Store(error)) = closed { Some(error.fault()) } else { None };
    assert_eq!(fault(channel.consumer("mailer").subscribe(|_| ()).unwrap().close()), Some(StoreFault::Full));
    tape.reads_fail.store(true, SeqCst);
    assert_eq!(fault(channel.subscribe(0, |_| ()).unwrap().close()), Some(StoreFault::Unavailable));
}

#[test]
fn an_event_whose_reply_was_lost_still_reaches_subscribers() {
    let (tape, channel) = tape();
    let mut events = channel.events(0).unwrap();
    tape.replies_are_lost.store(true, SeqCst);
    assert!(channel.publish(1).unwrap_err().is_in_doubt());
    assert_eq!(take(&mut events, 1), unbroken(1..=1));
}

#[test]
fn a_panic_in_append_fails_only_that_publish() {
    let (tape, channel) = tape();
    tape.panics.store(true, SeqCst);
    assert!(matches!(channel.publish(1), Err(Error::Store(_))));
    tape.panics.store(false, SeqCst);
    assert_eq!(channel.publish(1).unwrap(), 1);
}

#[test]
fn readers_of_one_channel_share_one_read() {
    let (tape, channel) = tape();
    channel.publish_all(1..=1000).unwrap();
    let readers: Vec<_> = (0..50).map(|_| channel.events(0).unwrap()).collect();
    thread::scope(|scope| {
        for mut events in readers {
            scope.spawn(move || assert_eq!(take(&mut events, 1000), unbroken(1..=1000)));
        }
    });
    assert_eq!(tape.reads.load(SeqCst), 1);
}

#[test]
fn a_store_that_cannot_remove_channels_says_so() {
    let (_tape, channel) = tape();
    channel.publish(1).unwrap();
    assert!(matches!(channel.remove(), Err(Error::Invalid(why)) if why.contains("remove_if_empty")));
}

#[test]
fn a_listing_ends_with_its_error() {
    let listed: Vec<_> = PersistentChannels::<u64>::with_store(Deck(Arc::default())).list().collect();
    assert!(matches!(listed[..], [Err(Error::Store(_))]));
}
