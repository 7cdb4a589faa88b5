//! What is particular to PostgreSQL, against real servers that the tests start.

mod addresses;
mod faults;
mod fitness;
mod leaps;
mod logins;
mod pooler;

#[path = "../support/process.rs"]
mod process;
#[path = "../support/proxy.rs"]
mod proxy;
mod publishing;
mod schemas;
#[allow(dead_code, unused_imports, unused_macros, reason = "the conformance suite uses the rest")]
#[path = "../conformance/support/mod.rs"]
mod support;
mod tasks;

use process::{PATIENCE, eventually};
use support::postgres::{self, Server, empty_store, shared_server};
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

/// Makes a role, with those of the manual's grants that are for it. Returns its connection.
fn role_from_manual(role: &str, schema: &str) -> postgres::Client {
    shared_server().run(&format!("CREATE ROLE {role} LOGIN"));
    let grants = include_str!("../../docs/postgres.md").lines().filter(|line| line.ends_with(&format!(" TO {role};")));
    shared_server().connect().run(&grants.collect::<String>().replace(" taskloom", &format!(" {schema}")));
    postgres::Client::connect(&shared_server().url().replace("app@", &format!("{role}@")))
}

fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}
