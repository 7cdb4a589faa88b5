//! Watching the transitions that any node stores.

use crate::support::*;
use taskloom::Transition::{self, *};
use taskloom::{Change, Failure, Watch};

const JOB: Kind<u32, u32> = Kind::new("job");
const OTHER: Kind<u32, u32> = Kind::new("other");

fn next(watch: &mut Watch) -> Change {
    watch.next_timeout(PATIENCE).unwrap()
}

/// The transitions up to the next task's end. A claim that is slow to start is given back, and left out here.
fn until_terminal(watch: &mut Watch) -> Vec<(Transition, Status)> {
    let mut seen = Vec::new();
    while !matches!(seen.last(), Some((Terminal, _))) {
        let change = next(watch);
        assert_eq!((change.kind(), change.missed()), ("job", 0));
        seen.push((change.transition(), change.status()));
        if seen.ends_with(&[(Started, Status::Running), (Requeued, Status::Queued)]) {
            seen.truncate(seen.len() - 2);
        }
    }
    seen
}

/// Reads until `total` transitions have been seen or reported missed. Returns how many were missed, and the last.
fn account_for(watch: &mut Watch, total: u64) -> (u64, Change) {
    let (mut seen, mut missed) = (0, 0);
    loop {
        let change = next(watch);
        (seen, missed) = (seen + 1, missed + change.missed());
        if seen + missed >= total {
            assert_eq!(seen + missed, total);
            return (missed, change);
        }
    }
}

on_every_backend!(
    fn a_watch_sees_the_life_of_a_task_in_order(backend: &Backend) {
        let queue = backend.queue(1);
        queue.submit(OTHER.task(0)).unwrap();
        let mut watch = queue.watch().unwrap();
        queue.register(JOB, |ctx, n| {
            ctx.update_state(&n)?;
            if ctx.attempt() == 1 { Err(Failure::from("not yet").retry_after(Duration::ZERO)) } else { Ok(n) }
        });
        queue.submit(JOB.task(1).max_attempts(2)).unwrap();
        let mut life = until_terminal(&mut watch);
        life.dedup();
        let round = [(Started, Status::Running), (StateChanged, Status::Running)];
        let expected = [
            &[(Submitted, Status::Queued)][..],
            &round,
            &[(Requeued, Status::Queued)],
            &round,
            &[(Terminal, Status::Completed)],
        ];
        assert_eq!(life, expected.concat());
        assert!(matches!(watch.next_timeout(Duration::ZERO), Err(Error::TimedOut)));
    }

    fn a_large_batch_is_seen_whole(backend: &Backend) {
        let queue = backend.queue(1);
        let mut watch = queue.watch().unwrap();
        queue.submit_all((0..10_000).map(|n| JOB.task(n))).unwrap();
        for record in queue.records(JOB) {
            let change = next(&mut watch);
            assert_eq!((change.id(), change.missed()), (record.unwrap().id(), 0));
        }
    }

    fn what_does_not_fit_a_commit_is_counted_as_missed(backend: &Backend) {
        let queue = backend.queue(1);
        let mut watch = queue.watch().unwrap();
        queue.submit_all((0..5000).map(|n| [JOB, OTHER][n as usize % 2].task(n))).unwrap();
        let (missed, last) = account_for(&mut watch, 5000);
        assert!(missed > 0);
        assert_eq!(record(&queue, last.id()).input(OTHER).unwrap(), 4999);
    }

    fn a_watch_that_falls_behind_is_told_how_many_it_missed(backend: &Backend) {
        let queue = backend.queue(1);
        let mut watch = queue.watch().unwrap();
        let newest = (0..4200).map(|n| queue.submit(JOB.task(n)).unwrap().id()).collect::<Vec<_>>().pop();
        let (missed, last) = account_for(&mut watch, 4200);
        assert_eq!((missed, Some(last.id())), (4200 - 4096, newest));
    }

    fn a_watch_ends_with_its_queue(backend: &Backend) {
        let queue = backend.queue(1);
        let watch = queue.watch().unwrap();
        let reader = std::thread::spawn(move || watch.map(|change| change.unwrap().id()).collect::<Vec<_>>());
        let task = queue.submit(JOB.task(1)).unwrap();
        queue.shutdown(PATIENCE).unwrap();
        assert_eq!(reader.join().unwrap(), [task.id()]);
    }
);

on_shared_backends!(
    fn a_watch_sees_a_client_and_a_process_that_were_already_at_work(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.queue(1);
            queue.register(JOB, |_, n| Ok(n));
            stay()
        });
        let (_worker, client, observer) = (start(), backend.queue(1), backend.queue(1));
        output(&client.submit(JOB.task(1)).unwrap());
        for _ in 0..2 {
            let mut watch = observer.watch().unwrap();
            client.submit(JOB.task(2)).unwrap();
            let expected = [(Submitted, Status::Queued), (Started, Status::Running), (Terminal, Status::Completed)];
            assert_eq!(until_terminal(&mut watch), expected);
        }
    }

    fn racing_clients_are_each_seen_once(backend: &Backend) {
        let observer = backend.queue(1);
        let mut watch = observer.watch().unwrap();
        std::thread::scope(|scope| {
            for client in (0..4).map(|_| backend.queue(1)) {
                scope.spawn(move || (0..50).for_each(|n| drop(client.submit(JOB.task(n)).unwrap())));
            }
            let ids: std::collections::BTreeSet<_> = (0..200).map(|_| next(&mut watch).id()).collect();
            assert_eq!(ids, observer.records(JOB).map(|record| record.unwrap().id()).collect());
        });
    }
);
