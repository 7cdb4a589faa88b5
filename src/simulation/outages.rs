//! One story that touches every rule, told with real threads while each store call in turn fails.

use super::faults::{Fault, Faults};
use super::fixture::{Backend, Fixture};
use super::{Run, seeds};
use crate::store::{Address, Family};
use crate::testing::TestQueue;
use crate::{Context, Error, Failure, Filter, Kind, Limits, NewTask, Outcome, Queue, Result, Schedule, Status};
use crate::{TaskHandle, TaskId, Until};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_millis(2);

/// Its height, and whom each leaf writes to. It counts its leaves.
const TREE: Kind<(u8, TaskId), u32> = Kind::new("tree");
const MAILBOX: Kind<(), u32> = Kind::new("mailbox");
const FLAKY: Kind<(), u32> = Kind::new("flaky").max_attempts(2);
const WAITER: Kind<(), u32> = Kind::new("waiter");
const STUBBORN: Kind<()> = Kind::new("stubborn");
const PLAIN: Kind<()> = Kind::new("plain");
const TICK: Kind<()> = Kind::new("tick");
const PULLED: Kind<()> = Kind::new("pulled");

fn tree(ctx: &mut Context, (height, mailbox): (u8, TaskId)) -> Result<Outcome<u32>, Failure> {
    if ctx.is_resumed() {
        return Ok(Outcome::Done(ctx.child_outputs(TREE).sum::<Result<_>>()?));
    }
    if height == 0 {
        ctx.notify(mailbox, &1)?;
        let name = ctx.id().to_string();
        return Ok(Outcome::Done(ctx.tree_map().put_if_absent(&name, &())?.into()));
    }
    for spawned in ctx.state()?.unwrap_or(0)..2 {
        ctx.spawn(TREE.task((height - 1, mailbox)))?;
        ctx.update_state(&(spawned + 1))?;
        ctx.checkpoint()?;
    }
    Ok(Outcome::Suspend(Until::children()))
}

fn register(queue: &Queue, steps: Arc<AtomicU32>) {
    queue.register_resumable(TREE, tree);
    queue.register_resumable(MAILBOX, |ctx, ()| {
        let sum = ctx.state()?.unwrap_or(0) + ctx.messages::<u32>()?.iter().sum::<u32>();
        ctx.update_state(&sum)?;
        Ok(if sum >= 4 { Outcome::Done(sum) } else { Outcome::Suspend(Until::notified()) })
    });
    queue.register(FLAKY, move |ctx, ()| {
        let step = ctx.step("count", || Ok(steps.fetch_add(1, SeqCst) + 1))?;
        if ctx.attempt() == 1 { Err("as planned".into()) } else { Ok(step) }
    });
    queue.register_resumable(WAITER, |ctx, ()| {
        if let Some(id) = ctx.state()? {
            return Ok(Outcome::Done(ctx.output_of(FLAKY, id)?));
        }
        ctx.try_lock("door", PATIENCE)?.ok_or("the lock is taken")?.release()?;
        let id = ctx.submit(FLAKY.task(()).key("awaited").group("g").after(MOMENT))?;
        ctx.update_state(&id)?;
        Ok(Outcome::Suspend(Until::tasks([id])))
    });
    queue.register(STUBBORN, |ctx, ()| {
        if ctx.state::<bool>()?.is_none() {
            ctx.spawn(PLAIN.task(()).after(PATIENCE * 60))?;
            ctx.update_state(&true)?;
            ctx.checkpoint()?;
            ctx.update_state(&false)?;
            eventually(|| ctx.should_stop().then_some(()));
        }
        Ok(())
    });
    [PLAIN, TICK].into_iter().for_each(|kind| queue.register(kind, |_, ()| Ok(())));
}

/// Makes a call that is safe to repeat until the store takes it.
#[track_caller]
fn insist<T>(mut call: impl FnMut() -> Result<T>) -> T {
    eventually(|| match call() {
        Err(Error::Store(_)) => None,
        answer => Some(answer),
    })
    .unwrap()
}

#[track_caller]
pub(super) fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "work did not resume");
        std::thread::sleep(MOMENT);
    }
}

fn submit<I: Serialize + Clone, O>(queue: &Queue, task: NewTask<I, O>) -> TaskHandle<O> {
    insist(|| queue.submit(task.clone().key("the one")))
}

#[track_caller]
fn output<O: DeserializeOwned>(task: &TaskHandle<O>) -> O {
    task.wait_timeout(PATIENCE).unwrap()
}

/// Leaves a task claimed by a node whose process has died.
fn strand_a_task(fixture: &Fixture) -> TaskId {
    let faults = Arc::<Faults>::default();
    let queue = TestQueue::over(Queue::builder(), fixture.store_with(&faults)).unwrap();
    queue.submit(PLAIN.task(())).unwrap();
    let leased = queue.pop(PLAIN).unwrap().unwrap();
    fixture.common.gone.lock().extend(leased.record().node());
    faults.crash();
    leased.id()
}

fn is_of_a_node(address: &Address) -> bool {
    Family::Lease.has(address.as_ref()) || Family::NodeKind.has(address.as_ref())
}

fn tell_the_story(backend: &Backend, faults: &Arc<Faults>) {
    let fixture = Fixture::new(backend);
    fixture.common.model.lock().claims_ahead = true;
    let stranded = strand_a_task(&fixture);
    let builder = || Queue::builder().workers(3).lease(Duration::from_millis(300)).backoff(|_| MOMENT);
    let [worker, client] = [(); 2].map(|()| builder().build(|_| Ok(fixture.store_with(faults))).unwrap());
    // The test watches the model, so that its own looks are not among the calls.
    let has = |kind: &str, status| {
        let model = fixture.common.model.lock();
        model.records.values().any(|task| task.kind == kind && Status::of(task.phase) == status).then_some(())
    };
    let steps = Arc::<AtomicU32>::default();
    register(&worker, steps.clone());

    insist(|| client.set_limits(FLAKY, Limits::new().concurrency_per_group(1).rate(1, MOMENT)));
    insist(|| client.pause(TREE));
    insist(|| client.schedule("tick", Schedule::every(MOMENT * 5).forbid_overlap(), TICK.task(())));
    let mailbox = submit(&worker, MAILBOX.task(()));
    let (tree, waiter) = (submit(&client, TREE.task((2, mailbox.id()))), submit(&client, WAITER.task(())));
    let stubborn = submit(&client, STUBBORN.task(()));
    insist(|| client.resume(TREE));
    eventually(|| has(TICK.name(), Status::Completed));
    insist(|| client.remove_schedule("tick"));

    // It has no key, so only the error can say whether to try again.
    while let Err(error) = client.submit(PULLED.task(())) {
        if error.is_in_doubt() && has(PULLED.name(), Status::Queued).is_some() {
            break;
        }
    }
    let leased = insist(|| worker.pop_timeout(PULLED, PATIENCE)).unwrap();
    assert!(matches!(leased.finish(()), Ok(()) | Err(Error::Store(_))));
    eventually(|| has(PULLED.name(), Status::Completed));

    eventually(|| fixture.common.model.lock().records[&stubborn.id()].extra().children.map(drop));
    insist(|| client.cancel(stubborn.id()));
    assert!(matches!(stubborn.wait_timeout(PATIENCE), Err(Error::Cancelled(_))));
    eventually(|| has(PLAIN.name(), Status::Cancelled));
    insist(|| client.requeue(stubborn.id()));
    output(&insist(|| client.handle(STUBBORN, stubborn.id())));
    // Its child came back with it, and would wait for an hour.
    let child = insist(|| client.children(stubborn.id(), None, 1)).records[0].id();
    insist(|| client.cancel(child));
    output(&insist(|| worker.handle(PLAIN, stranded)));
    assert_eq!([output(&tree), output(&mailbox), output(&waiter), steps.load(SeqCst)], [4, 4, 1, 1]);

    insist(|| worker.wait_idle_timeout(PATIENCE));
    let records = fixture.audit();
    let count = |kind| records.iter().filter(|record| record.kind() == kind).count();
    assert_eq!(["tree", "flaky", "plain", "pulled"].map(count), [7, 1, 2, 1]);
    for record in &records {
        let planned = usize::from(record.kind() == FLAKY.name());
        assert_eq!((record.failures().len(), record.unread_messages()), (planned, 0), "{:?}", record.0);
    }
    insist(|| client.purge(&Filter::new()));
    eventually(|| fixture.read(super::audit::leftovers).iter().all(is_of_a_node).then_some(()));
    assert!(fixture.audit().is_empty(), "only the worker's lease is left");
    assert_eq!(worker.shutdown(PATIENCE).unwrap().unfinished, []);
}

/// Threads make the order and number of calls vary a little. With at least as many rounds as there
/// are calls, each is failed in each way; fewer rounds are spread over them.
fn fail_each_call(backend: &Backend, rounds: u64) {
    let faults = Arc::<Faults>::default();
    tell_the_story(backend, &faults);
    let (calls, seeds) = (faults.calls.load(SeqCst), seeds(rounds));
    let stride = (calls / seeds.len().max(1) as u64).max(1);
    println!("the story makes about {calls} calls");
    for (round, seed) in seeds.enumerate() {
        let call = seed.wrapping_add(round as u64 * (stride - 1)) % calls;
        let midway = Fault::Midway(fastrand::Rng::with_seed(seed).u32(..10));
        for fault in [Fault::Refused, midway, Fault::Lost, Fault::Unanswered] {
            let _run = Run(format!("{fault:?} at call {call} of {calls}"));
            let faults = Arc::<Faults>::default();
            faults.fail_after(call, fault);
            tell_the_story(backend, &faults);
        }
    }
}

#[test]
fn no_failed_call_loses_or_doubles_work_among_nodes() {
    fail_each_call(&Backend::SharedMemory, 8);
}

#[test]
fn no_failed_call_loses_or_doubles_work_on_sqlite() {
    fail_each_call(&Backend::Sqlite, 3);
}

#[cfg(feature = "redis")]
#[test]
fn no_failed_call_loses_or_doubles_work_on_redis() {
    fail_each_call(&Backend::redis(), 2);
}

#[cfg(feature = "postgres")]
#[test]
fn no_failed_call_loses_or_doubles_work_on_postgres() {
    fail_each_call(&Backend::Postgres, 2);
}

#[test]
fn running_each_unit_twice_changes_nothing() {
    for backend in Backend::shared() {
        let faults = Arc::<Faults>::default();
        faults.repeats.store(true, SeqCst);
        tell_the_story(&backend, &faults);
    }
}
