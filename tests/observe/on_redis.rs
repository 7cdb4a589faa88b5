//! The bridge to a real Redis server, over a connection that fails at the worst time.

#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/redis.rs"]
mod server;

use crate::support::{Lines, PATIENCE};
use proxy::{Fault, Proxy};
use std::time::{Duration, Instant};
use taskloom::channel::PersistentChannels;
use taskloom::observe::Bridge;
use taskloom::{Durability, Kind, Listener, Queue, Transition};

#[test]
fn a_commit_in_doubt_is_stored_once_whether_its_request_or_its_reply_was_lost() {
    let (lines, server) = (Lines::global(), server::Server::start(""));
    let proxy = Proxy::start(format!("127.0.0.1:{}", server.port), Duration::ZERO);
    let channels = PersistentChannels::open_with(proxy.url(), Durability::ProcessCrash).unwrap();
    let bridge = Bridge::persistent(&channels, "all");
    let queue = Queue::builder().in_memory().unwrap();
    let task = queue.get(queue.submit(Kind::<()>::new("marked").task(())).unwrap().id()).unwrap().unwrap();
    let publish = || {
        bridge.on_transition(Transition::Submitted, &task);
        bridge.on_batch_end();
    };
    // This loads the script, so that the marked requests are ones that would run.
    publish();
    for (doubts, fault) in [Fault::LoseReply, Fault::LoseRequest].into_iter().enumerate() {
        proxy.trap("marked", fault, true);
        std::thread::scope(|scope| {
            scope.spawn(publish);
            let start = Instant::now();
            while lines.with("a commit was not confirmed").len() == doubts && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(5));
            }
            proxy.accept_again();
        });
        assert_eq!(lines.with("a commit was not confirmed").len(), doubts + 1);
        assert_eq!(channels.channel("all").last_seq().unwrap(), doubts as u64 + 2, "{fault:?}");
    }
}
