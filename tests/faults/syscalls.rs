//! What the system calls show: the order of writes, syncs and acknowledgements, and the effect of their failing.

use crate::probe::*;
use crate::support::*;
use std::collections::HashMap;
use std::{fs, thread};
use taskloom::channel::PersistentChannels;
use taskloom::{Durability, StoreFault, listener_fn};

const ECHO: Kind<String, String> = Kind::new("echo");
const INBOX: Kind<()> = Kind::new("inbox");
const THREADS: usize = 3;
const EACH: usize = 15;
/// How many things [`acknowledge`] says for each number.
const WAYS: usize = 8;

/// Runs `part` in a child under strace, and returns the trace.
fn trace(backend: &Backend, options: &[&str], part: impl FnOnce()) -> String {
    let log = format!("{}.trace", backend.location());
    let strace = [&["strace", "-f", "-qq", "-y", "-s", "8192", "-o", &log], options].concat();
    let status = backend.child_under(&strace, part)().exit_status();
    assert!(status.success(), "the child ended with {status}");
    fs::read_to_string(log).unwrap()
}

/// Stores values that each hold a mark of their own, and says the mark whenever it is told that one is stored.
fn acknowledge(backend: &Backend, durability: Durability) {
    let listener = listener_fn(|_, task| task.output(ECHO).into_iter().for_each(say));
    let queue = backend.open(builder(2).durability(durability).listener(listener));
    let client = backend.open(builder(1).durability(durability));
    let events = PersistentChannels::<String>::open_with(backend.location(), durability).unwrap().channel("events");
    let subscription = events.subscribe(0, |event| say(event.value())).unwrap();
    queue.register(ECHO, |_, input| Ok(input.replace("input", "output")));
    let inbox = queue.submit(INBOX.task(())).unwrap().id();
    let caller = |thread: usize| {
        for n in 0..EACH {
            let mark = |what| format!("@{what}-{thread}-{n}@");
            let node = [&queue, &client][n % 2];
            let task = node.submit(ECHO.task(mark("input"))).unwrap();
            say(mark("input"));
            say(output(&task));
            node.submit_all([Kind::<String>::new("idle").task(mark("batch"))]).unwrap();
            say(mark("batch"));
            node.notify(inbox, &mark("message")).unwrap();
            say(mark("message"));
            events.publish(mark("event")).unwrap();
            say(mark("event"));
            node.shared_map("map").put(&format!("{thread}-{n}"), &mark("entry")).unwrap();
            say(mark("entry"));
        }
    };
    thread::scope(|scope| (0..THREADS).for_each(|thread| _ = scope.spawn(move || caller(thread))));
    idle(&queue);
    subscription.close().unwrap();
}

/// How many marks were said after the thread that first wrote them to the WAL had synced it, and how many before.
fn synced_and_early(durability: Durability) -> (usize, usize) {
    let backend = Backend::sqlite();
    let trace = trace(&backend, &["-e", "trace=write,pwrite64,fsync,fdatasync"], || acknowledge(&backend, durability));
    // Each mark that was written, with the thread whose sync it still waits for.
    let mut marks = HashMap::<&str, Option<&str>>::new();
    let mut unfinished = HashMap::new();
    let (mut synced, mut early) = (0, 0);
    for line in trace.lines() {
        let (thread, text) = line.split_once(' ').unwrap();
        let resumed = text.trim_start().starts_with("<...");
        let call = if resumed { unfinished[thread] } else { text.trim_start() };
        unfinished.insert(thread, call);
        let on_wal = call.split_once('>').is_some_and(|(start, _)| start.ends_with("-wal"));
        if call.starts_with("pwrite64(") && on_wal {
            call.split('@').for_each(|mark| _ = marks.entry(mark).or_insert(Some(thread)));
        } else if (call.starts_with("fsync(") || call.starts_with("fdatasync(")) && on_wal && text.ends_with("= 0") {
            marks.values_mut().for_each(|waits_for| _ = waits_for.take_if(|writer| *writer == thread));
        } else if let Some(mark) = call.split('@').nth(1).filter(|_| call.starts_with("write(1<") && !resumed) {
            *if marks.get(mark) == Some(&None) { &mut synced } else { &mut early } += 1;
        }
    }
    (synced, early)
}

#[test]
#[ignore = "needs strace"]
fn under_power_loss_nothing_is_acknowledged_before_its_sync() {
    assert_eq!(synced_and_early(Durability::PowerLoss), (THREADS * EACH * WAYS, 0));
}

/// This shows that the test above can fail.
#[test]
#[ignore = "needs strace"]
fn under_process_crash_acknowledgements_do_not_wait_for_a_sync() {
    let (synced, early) = synced_and_early(Durability::ProcessCrash);
    assert!(early > synced, "{early} early, {synced} synced");
}

/// A process that is killed between its write and its sync leaves a commit that the next one recovers.
#[test]
#[ignore = "needs strace"]
fn a_commit_that_a_dead_process_never_synced_is_synced_before_it_is_acknowledged() {
    let backend = Backend::sqlite();
    let trace = trace(&backend, &["-e", "trace=write,fsync,fdatasync"], || {
        let dead = format!("{}.dead", backend.location());
        let queue = builder(1).open(&dead).unwrap();
        queue.register(INBOX, |_, ()| Ok(()));
        let task = queue.submit(INBOX.task(())).unwrap();
        output(&task);
        queue.shutdown(PATIENCE).unwrap();
        for suffix in ["", "-wal"] {
            fs::copy(format!("{dead}{suffix}"), format!("{}{suffix}", backend.location())).unwrap();
        }
        let queue = Queue::builder().open(backend.location()).unwrap();
        output(&queue.handle(INBOX, task.id()).unwrap());
        say("@stored@");
    });
    let mut before = trace.split_once("@stored@").unwrap().0.lines();
    assert!(before.any(|line| line.contains("sync(") && line.contains(".db-wal>")));
}

/// Has some of a client's system calls fail, and checks what it is told against what is stored.
fn assert_reported(injection: &str, expected: StoreFault) {
    let backend = Backend::sqlite();
    trace(&backend, &["-e", "trace=pwrite64,fsync,fdatasync", "-e", injection], || {
        let queue = Queue::builder().open(backend.location()).unwrap();
        let results = Vec::from_iter((0..100).map(|n| queue.submit(ECHO.task(n.to_string()))));
        let stored = Vec::from_iter(queue.records(ECHO).map(|task| task.unwrap().input(ECHO).unwrap()));
        assert!(results.iter().any(Result::is_err) && results[99].is_ok());
        for (n, result) in results.into_iter().enumerate() {
            let is_stored = stored.contains(&n.to_string());
            if result.is_ok() {
                assert!(is_stored);
            } else {
                assert_eq!(fault(result), expected);
                assert!(!is_stored || expected == StoreFault::InDoubt);
            }
        }
    });
    assert_intact(&backend);
}

#[test]
#[ignore = "needs strace"]
fn a_write_whose_sync_fails_is_in_doubt() {
    assert_reported("inject=fsync,fdatasync:error=EIO:when=30..33", StoreFault::InDoubt);
}

#[test]
#[ignore = "needs strace"]
fn a_write_that_finds_no_space_is_told_that_the_store_is_full() {
    assert_reported("inject=pwrite64:error=ENOSPC:when=80..85", StoreFault::Full);
}
