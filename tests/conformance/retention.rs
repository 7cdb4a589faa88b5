//! What a store keeps, and for how long.

use crate::support::*;
use taskloom::Filter;

const NOTE: Kind<u32> = Kind::new("note");
const ROOT: Kind<u32> = Kind::new("root");
const LEAF: Kind<u32> = Kind::new("leaf");

/// Runs a root that ends at once, and leaves children that nothing runs yet.
fn plant(queue: &Queue, leaves: u32) -> TaskId {
    queue.register(ROOT, |ctx, leaves| Ok((0..leaves).try_for_each(|n| ctx.spawn(LEAF.task(n)).map(drop))?));
    let root = queue.submit(ROOT.task(leaves)).unwrap();
    output(&root);
    root.id()
}

on_every_backend!(
    fn a_retention_purges_a_tree_only_once_all_of_it_has_ended(backend: &Backend) {
        let queue = backend.open(builder(1).retention(MOMENT));
        let root = plant(&queue, 3000);
        note_inputs(&queue, NOTE);
        let later = queue.submit(NOTE.task(0).key("k")).unwrap();
        eventually(|| queue.get(later.id()).unwrap().is_none());
        assert_eq!(record(&queue, root).status(), Status::Completed);
        assert!(queue.submit(NOTE.task(0).key("k")).unwrap().is_new(), "a key goes with its task");
        note_inputs(&queue, LEAF);
        eventually(|| queue.kinds().unwrap().iter().all(|kind| kind.counts.total() == 0));
        assert!(queue.list(&Filter::new(), None, 10).unwrap().records.is_empty());
    }
);

on_shared_backends!(
    fn a_durable_store_deletes_nothing_by_itself(backend: &Backend) {
        let queue = backend.open(builder(1).keep_finished(1));
        note_inputs(&queue, NOTE);
        queue.submit_all((0..200).map(|n| NOTE.task(n))).unwrap();
        idle(&queue);
        drop(queue);
        assert_eq!(backend.queue(1).records(NOTE).map(Result::unwrap).count(), 200);
    }
);

#[test]
fn the_memory_store_keeps_the_newest_finished_tasks_and_says_when_it_has_dropped_some() {
    let queue = Backend::memory().open(builder(1).keep_finished(10));
    note_inputs(&queue, NOTE);
    let tasks = Vec::from_iter((0..50).map(|n| queue.submit(NOTE.task(n)).unwrap()).inspect(output));
    assert!(matches!(queue.get(tasks[39].id()), Err(Error::Forgotten)));
    assert!(matches!(queue.handle(NOTE, tasks[0].id()), Err(Error::Forgotten)));
    let mut records = queue.records(NOTE);
    assert!(matches!(records.next(), Some(Err(Error::Forgotten))));
    assert_eq!(Vec::from_iter(records.map(|record| record.unwrap().input(NOTE).unwrap())), Vec::from_iter(40..50));
    assert_eq!(queue.counts(NOTE).unwrap().completed, 50);
}

#[test]
fn the_memory_store_keeps_a_live_tree_whole() {
    let queue = Backend::memory().open(builder(1).keep_finished(0));
    let root = plant(&queue, 100);
    (0..99).for_each(|_| assert!(queue.take(LEAF).unwrap().is_some()));
    assert_eq!(queue.children(root, None, 1000).unwrap().records.len(), 100);
    assert_eq!(queue.take(LEAF).unwrap(), Some(99));
    eventually(|| queue.list(&Filter::new(), None, 10).unwrap().records.is_empty());
    assert_eq!(queue.counts(LEAF).unwrap().completed, 100);
}

#[test]
fn the_memory_store_keeps_100_000_finished_tasks_by_default() {
    let queue = Backend::memory().queue(1);
    queue.register(NOTE, |_, _| Ok(()));
    let first = queue.submit(NOTE.task(0)).unwrap().id();
    for (more, kept) in [(99_999, true), (5000, false)] {
        queue.submit_all((0..more).map(|n| NOTE.task(n))).unwrap();
        idle(&queue);
        assert_eq!(queue.get(first).is_ok(), kept);
    }
}

/// Spawns a child with the rest of its input, if there is any, and then ends as its first letter says.
const CHAIN: Kind<String> = Kind::new("chain");

fn run_chains<const N: usize>(queue: &Queue, chains: [&str; N]) -> [TaskId; N] {
    queue.register(CHAIN, |ctx, chain| {
        if chain.len() > 1 && !ctx.record().has_children() {
            ctx.spawn(CHAIN.task(chain[1..].into()))?;
            ctx.checkpoint()?;
        }
        if chain.starts_with('f') && ctx.record().failures().is_empty() { Err("it fails once".into()) } else { Ok(()) }
    });
    let roots = chains.map(|chain| queue.submit(CHAIN.task(chain.into())).unwrap().id());
    idle(queue);
    roots
}

fn is_kept(queue: &Queue, id: TaskId) -> bool {
    queue.get(id).unwrap().is_some()
}

on_every_backend!(
    fn a_tree_with_a_failure_anywhere_is_kept_as_long_as_a_failure(backend: &Backend) {
        let queue = backend.open(builder(1).retention(MOMENT).retention_for(Status::Failed, DAY));
        let cancelled = queue.submit(NOTE.task(0)).unwrap().id();
        queue.cancel(cancelled).unwrap();
        let kept = run_chains(&queue, ["f", "fc", "cf", "ccf"]);
        let [completed, tree] = run_chains(&queue, ["c", "cc"]);
        eventually(|| ![cancelled, completed, tree].iter().any(|&id| is_kept(&queue, id)));
        assert_eq!(kept.map(|id| is_kept(&queue, id)), [true; 4]);

        // Once its failure has been made good, a tree is like any other.
        let child = |id| queue.children(id, None, 1).unwrap().records[0].id();
        assert!(queue.requeue(child(child(kept[3]))).unwrap());
        eventually(|| !is_kept(&queue, kept[3]));
        assert_eq!(kept.map(|id| is_kept(&queue, id)), [true, true, true, false]);
    }

    fn many_kept_trees_hold_up_the_purge_of_no_other(backend: &Backend) {
        let queue = backend.open(builder(1).retention_for(Status::Completed, Duration::ZERO));
        queue.register(LEAF, |_, _| Err("no".into()));
        queue.register(ROOT, |ctx, n| Ok(ctx.spawn(LEAF.task(n)).map(drop)?));
        queue.submit_all((0..2500).map(|n| ROOT.task(n))).unwrap();
        idle(&queue);
        let [last] = run_chains(&queue, ["c"]);
        eventually(|| !is_kept(&queue, last));
        assert_eq!((queue.counts(ROOT).unwrap().completed, queue.counts(LEAF).unwrap().failed), (2500, 2500));
    }
);

#[test]
fn each_tree_goes_when_the_longest_retention_among_its_tasks_is_over() {
    let builder = builder(1).retention(2 * DAY).retention_for(Status::Failed, 4 * DAY);
    let queue = taskloom::testing::TestQueue::with(builder.retention_for(Status::Cancelled, None)).unwrap();
    let cancelled = queue.submit(NOTE.task(0)).unwrap().id();
    queue.cancel(cancelled).unwrap();
    let [completed, failed, mixed] = run_chains(&queue, ["cc", "f", "cf"]);
    let kept_after = |span| {
        queue.advance(span);
        [completed, failed, mixed, cancelled].map(|id| is_kept(&queue, id))
    };
    assert_eq!(kept_after(DAY), [true; 4]);
    assert_eq!(kept_after(2 * DAY), [false, true, true, true]);
    assert_eq!(kept_after(2 * DAY), [false, false, false, true]);
}

#[test]
fn a_retention_for_live_tasks_is_refused() {
    assert!(matches!(builder(1).retention_for(Status::Queued, DAY).in_memory(), Err(Error::Invalid(_))));
}
