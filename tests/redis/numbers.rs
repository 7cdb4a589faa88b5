//! The sequence that ids and fences come from.

use crate::faults::behind_proxy;
use crate::support::redis::Server;
use crate::*;
use std::thread;

const META: &str = "{taskloom}:tasks:meta";

#[track_caller]
fn assert_sequence_is_digits(server: &Server) {
    let sequence: String = server.run(&format!("HGET {META} sequence"));
    assert!(sequence.parse::<u64>().is_ok(), "{sequence}");
}

/// Redis 7.2.0 to 7.2.4 write a round Lua number with an exponent.
#[test]
fn the_leap_after_a_restart_is_stored_in_digits() {
    let mut server = Server::start("");
    client(&server.url()).submit(DOUBLE.task(1)).unwrap();
    server.restart();
    let queue = client(&server.url());
    assert_sequence_is_digits(&server);
    assert_eq!(queue.submit(DOUBLE.task(2)).unwrap().id().to_string(), "2000000001");
}

#[test]
fn a_sequence_that_was_stored_with_an_exponent_is_healed() {
    let server = Server::start("");
    let open_before = client(&server.url());
    for (stored, next_id, queue) in [("2e+9", "2000000001", Some(open_before)), ("4e+9", "4000000001", None)] {
        server.run::<()>(&format!("HSET {META} sequence {stored}"));
        let queue = queue.unwrap_or_else(|| client(&server.url()));
        assert_eq!(queue.submit(DOUBLE.task(1)).unwrap().id().to_string(), next_id);
        assert_sequence_is_digits(&server);
    }
}

#[test]
fn a_lock_that_shares_its_commit_with_a_submit_gets_a_fence_above_every_earlier_one() {
    const LOCK: &str = "the fenced one";
    let (server, proxy) = behind_proxy();
    let (slow, other) = (client(&proxy.url()), client(&server.url()));
    let submit = |text: &str| slow.submit_all([NOTE.task(text.into())]).unwrap();
    // Calls share a commit if they arrive while another is in flight. Nothing tells when they have, so it may take
    // several tries.
    eventually(|| {
        thread::scope(|scope| {
            let (in_flight, shared) = (proxy.pause("in flight"), proxy.pause("beside the lock"));
            scope.spawn(|| submit("in flight"));
            in_flight.request();
            let later = scope.spawn(|| slow.try_lock(LOCK, DAY).unwrap().unwrap().fence());
            scope.spawn(|| submit("beside the lock"));
            thread::yield_now();
            drop(in_flight);
            let request = shared.request();
            // The first mention says that the lock was free, and the second takes it.
            if request.matches(LOCK).count() < 2 {
                return false;
            }
            let earlier = other.try_lock(LOCK, DAY).unwrap().unwrap().fence();
            drop(shared);
            let later = later.join().unwrap();
            assert!(later > earlier, "the fence went from {earlier} to {later}");
            true
        })
    });
}
