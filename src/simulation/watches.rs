//! What watches leave in the store, and how they go on after it has lost something.

use super::fixture::{Backend, Fixture};
use crate::rules::feed;
use crate::store::address::{self, Fact};
use crate::store::{FeedChange, Writes};
use crate::testing::TestQueue;
use crate::{Error, Kind, Watch};
use std::time::Duration;

const PING: Kind<()> = Kind::new("ping");

fn stage() -> (Fixture, TestQueue) {
    let fixture = Fixture::new(&Backend::Memory);
    let queue = fixture.node();
    (fixture, queue)
}

/// Whether the store knows of any watch, and how many entries its feed has.
fn stored(fixture: &Fixture) -> (bool, usize) {
    fixture.read(|unit| {
        let is_watched = unit.cells.get::<()>(address::fact(Fact::Watches))?.is_some();
        Ok((is_watched, unit.cells.transaction.feed(0, 100)?.entries.len()))
    })
}

#[track_caller]
fn assert_told_of_a_gap(queue: &TestQueue, watch: &mut Watch) {
    let task = queue.submit(PING.task(())).unwrap();
    let change = watch.next_timeout(Duration::ZERO).unwrap();
    assert_eq!((change.id(), change.missed()), (task.id(), 1));
}

#[test]
fn nothing_is_left_once_the_last_watch_is_dropped() {
    let (fixture, queue) = stage();
    let [first, second] = [(); 2].map(|()| queue.watch().unwrap());
    queue.submit(PING.task(())).unwrap();
    drop(first);
    assert_eq!(stored(&fixture), (true, 1));
    drop(second);
    queue.submit(PING.task(())).unwrap();
    assert_eq!(stored(&fixture), (false, 0));
}

#[test]
fn a_watch_goes_on_after_the_store_has_lost_commits() {
    let (fixture, queue) = stage();
    let mut watch = queue.watch().unwrap();
    queue.submit(PING.task(())).unwrap();
    let (_, first) = fixture.read(|unit| unit.cells.transaction.feed(0, 1)).entries.remove(0);
    (0..3).for_each(|_| drop(queue.submit(PING.task(())).unwrap()));
    assert_eq!(watch.by_ref().take(4).flatten().count(), 4);

    for feed in [FeedChange::Clear, FeedChange::Append { transitions: 1, entry: first }] {
        let writes = || Writes { feed: feed.clone(), ..Writes::default() };
        fixture.store().write(&mut |transaction| transaction.save(writes()).map(drop)).unwrap();
    }
    assert!(matches!(watch.next_timeout(Duration::ZERO), Err(Error::TimedOut)));
    assert_told_of_a_gap(&queue, &mut watch);
}

#[test]
fn a_watcher_that_stops_renewing_is_cleared_away_and_told_if_it_returns() {
    let (fixture, queue) = stage();
    let mut watch = queue.watch().unwrap();
    let watches = fixture.read(|unit| unit.cells.get::<(u64, Vec<(u64, bool)>)>(address::fact(Fact::Watches)));
    let (id, _) = watches.unwrap().1[0];
    let renew = || {
        *fixture.common.clock.lock() = Some(queue.now().into());
        fixture.write(|unit| feed::watch(unit, id, true).map(drop));
        fixture.common.clock.lock().take();
    };
    renew();
    queue.submit(PING.task(())).unwrap();
    queue.advance(feed::LAPSE * 2);
    queue.submit(PING.task(())).unwrap();
    assert_eq!(stored(&fixture), (false, 0));

    renew();
    assert_told_of_a_gap(&queue, &mut watch);
}
