//! What is particular to PostgreSQL, against real servers that the tests start.

mod addresses;
mod faults;
mod fitness;
mod leaps;
mod logins;
mod pooler;
#[path = "../support/postgres.rs"]
mod postgres;
#[path = "../support/process.rs"]
mod process;
#[path = "../support/proxy.rs"]
mod proxy;
mod publishing;
mod schemas;

use postgres::{Server, empty_store, shared_server};
use process::{PATIENCE, eventually};
use taskloom::channel::{Events, PersistentChannel, PersistentChannels};
use taskloom::{Durability, Error, StoreFault};

fn open(url: &str) -> taskloom::Result<PersistentChannels<String>> {
    PersistentChannels::open(url)
}

#[track_caller]
fn channel(url: &str) -> PersistentChannel<String> {
    open(url).unwrap().channel("news")
}

#[track_caller]
fn publish(channel: &PersistentChannel<String>, text: &str) -> u64 {
    channel.publish(text.into()).unwrap()
}

/// Checks the next events, and that none was missed before them.
#[track_caller]
fn assert_reads(events: &mut Events<String>, expected: &[&str]) {
    for &text in expected {
        let event = events.next_timeout(PATIENCE).unwrap();
        assert_eq!((&**event.value(), event.missed()), (text, 0));
    }
}

#[track_caller]
fn assert_works(url: &str) {
    let news = channel(url);
    let seq = publish(&news, "hello");
    assert_reads(&mut news.events(seq - 1).unwrap(), &["hello"]);
}

/// All that an error shows.
fn shown(error: &Error) -> String {
    format!("{error} {error:?} {:#}", anyhow::Error::from(error.clone()))
}

/// Checks that the store failed in this way, and returns all that the error shows.
#[track_caller]
fn assert_fault<T>(outcome: taskloom::Result<T>, fault: StoreFault, complaint: &str) -> String {
    let error = outcome.map(drop).unwrap_err();
    assert!(matches!(&error, Error::Store(error) if error.fault() == fault), "{error:?}");
    assert!(error.to_string().contains(complaint), "{error}");
    shown(&error)
}

fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}
