//! Seeded mixtures of every operation, after which nothing may be stuck and the books must balance.

use crate::support::*;
use fastrand::Rng;
use std::collections::HashMap;
use taskloom::{Context, Filter, Limits, NewTask};

/// The input is a seed for what the task does, and how many levels may grow below it.
type Job = Kind<(u64, u8)>;

const KINDS: [Job; 2] = [Kind::new("a"), Kind::new("b")];
const TICK: Duration = Duration::from_millis(2);
const SEEDS: u64 = 8;

fn task(rng: &mut Rng, levels: u8) -> NewTask<(u64, u8)> {
    let task = KINDS[rng.usize(..2)].task((rng.u64(..), levels)).priority(rng.i32(0..3)).max_attempts(rng.u32(1..3));
    let task = if rng.bool() { task.group(rng.u8(..3).to_string()) } else { task };
    if rng.u8(..5) == 0 { task.after(TICK) } else { task }
}

fn limits(rng: &mut Rng) -> Limits {
    let mut limits = Limits::new();
    for _ in 0..rng.u8(..4) {
        let count = rng.u32(1..4);
        limits = match rng.u8(..5) {
            0 => limits.concurrency(count),
            1 => limits.concurrency_per_node(count),
            2 => limits.concurrency_per_group(count),
            3 => limits.rate(count * 3, TICK),
            _ => limits.rate_per_group(count, TICK),
        };
    }
    limits
}

fn behave(ctx: &mut Context, (seed, levels): (u64, u8)) -> Result<Outcome<()>, Failure> {
    let rng = &mut Rng::with_seed(seed + u64::from(ctx.attempt()) % 2);
    if ctx.is_resumed() {
        ctx.messages::<u8>()?;
        return Ok(Outcome::Done(()));
    }
    let mut started = Vec::new();
    for _ in 0..rng.u8(..=levels) {
        let task = task(rng, levels - 1);
        started.push(if rng.u8(..4) == 0 { ctx.submit(task)? } else { ctx.spawn(task)? });
    }
    if rng.u8(..4) == 0 {
        ctx.update_state(&"x".repeat(rng.usize(..800)))?;
        ctx.checkpoint()?;
    }
    Ok(match rng.u8(..8) {
        0 => return Err("bad luck".into()),
        1 => Outcome::Suspend(Until::children()),
        2 => Outcome::Suspend(Until::children().or_notified()),
        3 => Outcome::Suspend(Until::tasks(started)),
        4 => Outcome::Suspend(Until::elapsed(TICK).or_notified()),
        _ => Outcome::Done(()),
    })
}

/// Applies one operation. The task that it names may have been purged.
fn meddle(queue: &Queue, rng: &mut Rng) -> taskloom::Result<()> {
    let kind = KINDS[rng.usize(..2)];
    let recent = queue.list(&Filter::new().newest_first(), None, 30)?.records;
    let id = rng.choice(recent).map(|record| record.id());
    match (rng.u8(..24), id) {
        (0..=2, Some(id)) => queue.cancel(id).map(drop),
        (3..=4, Some(id)) => queue.requeue(id).map(drop),
        (5..=6, Some(id)) => queue.notify(id, &0).map(drop),
        (7..=8, _) => queue.set_limits(kind, limits(rng)),
        (9, _) => queue.pause(kind),
        (10..=11, _) => queue.resume(kind),
        (12, _) => queue.purge(&Filter::new().kind(kind)).map(drop),
        (13, _) => queue.requeue_all(&Filter::new().kind(kind)).map(drop),
        (14, _) => queue.cancel_all(&Filter::new().kind(kind).status(Status::Suspended)).map(drop),
        (15, _) => queue.pop_many(KINDS[1], 3).map(drop),
        (16..=18, _) => queue.submit(task(rng, 2).key(rng.u8(..5).to_string())).map(drop),
        _ => queue.submit_all((0..rng.u8(..6)).map(|_| task(rng, 3))).map(drop),
    }
}

fn mix(nodes: &[Queue], seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    nodes.iter().for_each(|node| KINDS.into_iter().for_each(|kind| node.register_resumable(kind, behave)));
    for _ in 0..100 {
        let done = meddle(&nodes[rng.usize(..nodes.len())], rng);
        assert!(matches!(done, Ok(()) | Err(Error::NotFound(_))), "seed {seed}: {done:?}");
    }
    let queue = &nodes[0];
    KINDS.into_iter().for_each(|kind| queue.resume(kind).unwrap());
    eventually(|| idle(queue).queued == 0);
    let counts = idle(queue);
    assert_eq!(counts.finished(), counts.total(), "seed {seed}");

    let mut tally = HashMap::<_, u64>::new();
    let records = KINDS.into_iter().flat_map(|kind| queue.records(kind));
    records.for_each(|record| *tally.entry(record.unwrap().status()).or_default() += 1);
    let ends = [Status::Completed, Status::Failed, Status::Cancelled];
    let on_record = ends.map(|status| tally.get(&status).copied().unwrap_or(0));
    assert_eq!(on_record, [counts.completed, counts.failed, counts.cancelled], "seed {seed}");
    assert_eq!((queue.purge(&Filter::new()).unwrap(), idle(queue).total()), (counts.total(), 0), "seed {seed}");
}

fn node(backend: &Backend) -> Queue {
    backend.open(eager(2).rest_after(100, TICK))
}

on_every_backend!(
    fn any_mixture_on_one_node_ends_with_its_books_in_balance(backend: &Backend) {
        let nodes = [node(backend)];
        (0..SEEDS).for_each(|seed| mix(&nodes, seed));
    }
);

on_shared_backends!(
    fn any_mixture_across_nodes_ends_with_its_books_in_balance(backend: &Backend) {
        let nodes = [node(backend), node(backend)];
        (1000..1000 + SEEDS).for_each(|seed| mix(&nodes, seed));
    }
);
