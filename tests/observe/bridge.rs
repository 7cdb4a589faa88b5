//! The bridge, to ephemeral and to persistent channels.

use crate::support::{Lines, PATIENCE, run_full_life};
use parking_lot::Mutex;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use taskloom::Transition::{self, *};
use taskloom::channel::{
    Append, ChannelRegistry, ChannelStore, Events, PersistentChannels, Retention, Span, Step, StoredEvent,
};
use taskloom::observe::{Bridge, TaskEvent};
use taskloom::{Json, Kind, Listener, NewTask, Queue, Result, Status, StoreError, StoreFault, listener_fn};

const NUMBER: Kind<u32> = Kind::new("number");
const LIFE: [Transition; 9] =
    [Submitted, Started, Requeued, Started, StateChanged, Suspended, Woken, Started, Terminal];

fn take(events: Result<Events<TaskEvent>>, count: u64) -> Vec<TaskEvent> {
    let mut events = events.unwrap();
    (0..count).map(|_| events.next_timeout(PATIENCE).unwrap().value().clone()).collect()
}

fn stored(channels: &PersistentChannels<TaskEvent>, name: &str) -> Vec<TaskEvent> {
    let channel = channels.channel(name);
    take(channel.events(0), channel.last_seq().unwrap())
}

fn transitions(events: &[TaskEvent]) -> Vec<Transition> {
    events.iter().map(TaskEvent::transition).collect()
}

fn run_numbers(listener: impl Listener, count: u32) -> Queue {
    let queue = Queue::builder().listener(listener).in_memory().unwrap();
    queue.register(NUMBER, |_, _| Ok(()));
    queue.submit_all((0..count).map(|n| NUMBER.task(n))).unwrap();
    assert_eq!(queue.wait_idle_timeout(PATIENCE).unwrap().completed, u64::from(count));
    queue
}

#[test]
fn a_whole_life_is_published_in_order_with_each_record_as_it_was() {
    let registry = ChannelRegistry::new();
    run_full_life(&Queue::builder().listener(Bridge::ephemeral(&registry, "all")).in_memory().unwrap(), "life");
    let channel = registry.channel("all");
    let events = take(channel.events(0), channel.last_seq());
    assert_eq!(transitions(&events), LIFE);
    let statuses = [0, 1, 5, 8].map(|at| events[at].task().status());
    assert_eq!(statuses, [Status::Queued, Status::Running, Status::Suspended, Status::Completed]);
}

#[test]
fn a_persistent_bridge_shares_the_queues_file_and_is_read_after_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("jobs.db");
    let bridge = Bridge::persistent(&PersistentChannels::open(&path).unwrap(), "all");
    let id = run_full_life(&Queue::builder().listener(Arc::new(bridge)).open(&path).unwrap(), "life");

    let events = stored(&PersistentChannels::open(&path).unwrap(), "all");
    assert_eq!(transitions(&events), LIFE);
    assert_eq!((events[8].task().id(), events[8].task().output_json().unwrap().as_str()), (id, r#""secret output""#));
}

#[test]
fn the_text_that_the_bridge_stores_is_the_events_own_json() {
    let (registry, channels) = (ChannelRegistry::new(), PersistentChannels::in_memory());
    let builder = Queue::builder().listener(Bridge::ephemeral(&registry, "all"));
    let queue = builder.listener(Bridge::persistent(&channels, "all")).in_memory().unwrap();
    // No payload is nested more deeply than this one, and its event is deeper still.
    let deepest: Json = serde_json::from_str(&("[".repeat(127) + &"]".repeat(127))).unwrap();
    queue.submit(NewTask::untyped("\"é\n", deepest).key("\0").group("\\").priority(-1).after(PATIENCE)).unwrap();
    run_full_life(&queue, "life");

    let mut texts = channels.typed::<Json>().channel("all").events(0).unwrap();
    for event in take(registry.channel("all").events(0), 1 + LIFE.len() as u64) {
        assert_eq!(texts.next_timeout(PATIENCE).unwrap().value().as_str(), serde_json::to_string(&event).unwrap());
        channels.channel("by hand").publish(event).unwrap();
    }
}

#[test]
fn a_route_and_a_filter_pick_the_channel_and_the_events() {
    let route = |task: &taskloom::TaskRecord| match task.input(NUMBER).unwrap() {
        0 => None,
        1 => panic!("on purpose"),
        n => Some(format!("rest-{}", n % 2)),
    };
    let (registry, channels) = (ChannelRegistry::new(), PersistentChannels::in_memory());
    run_numbers(Bridge::ephemeral_routed(&registry, route).only(|transition, _| transition == Terminal), 5);
    run_numbers(Bridge::persistent_routed(&channels, route).only(|t, _| t != Started).only(|t, _| t != Submitted), 5);
    for all in [registry.list(), channels.list().map(Result::unwrap).collect()] {
        let all: Vec<_> = all.iter().map(|info| (&*info.name, info.last_seq)).collect();
        assert_eq!(all, [("rest-0", 2), ("rest-1", 1)]);
    }
}

#[test]
fn a_hung_viewer_holds_nothing_up_and_is_told_what_it_missed() {
    const TASKS: u32 = 20_000;
    let registry = ChannelRegistry::new();
    let ((release, released), (count, counted)) = (mpsc::channel::<()>(), mpsc::channel());
    let viewer = registry.channel("all").subscribe(0, move |event| {
        let _ = released.recv();
        count.send((1, event.missed())).unwrap();
    });
    run_numbers(Bridge::ephemeral(&registry, "all"), TASKS);
    drop(release);
    viewer.unwrap().close().unwrap();
    let (seen, missed) = counted.try_iter().fold((0, 0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
    assert!(missed > 0 && seen + missed == 3 * u64::from(TASKS), "{seen} seen, {missed} missed");
}

#[test]
fn an_event_past_the_limit_is_abridged_and_its_neighbours_are_whole() {
    const ECHO: Kind<String, String> = Kind::new("echo");
    let channels = PersistentChannels::in_memory();
    let queue = Queue::builder().listener(Bridge::persistent(&channels, "all")).in_memory().unwrap();
    queue.register(ECHO, |ctx, text| Ok(ctx.update_state("small").map(|()| text)?));
    queue.submit(ECHO.task("x".repeat(9 << 20))).unwrap();
    queue.wait_idle_timeout(PATIENCE).unwrap();

    let events = stored(&channels, "all");
    assert_eq!(events.iter().map(TaskEvent::is_abridged).collect::<Vec<_>>(), [false, false, false, true]);
    let task = events[3].task();
    assert_eq!((task.status(), task.state().unwrap()), (Status::Completed, Some("small".to_owned())));
    assert_eq!(task.output_json().unwrap().as_str(), r#"{"omitted_bytes":9437186}"#);
}

#[test]
fn a_channel_name_past_the_limit_costs_only_its_own_events_and_is_warned_of() {
    let (lines, channels) = (Lines::global(), PersistentChannels::in_memory());
    let route = |task: &taskloom::TaskRecord| Some("n".repeat(if task.input(NUMBER).unwrap() == 1 { 2000 } else { 1 }));
    run_numbers(Bridge::persistent_routed(&channels, route), 3);
    assert_eq!(stored(&channels, "n").len(), 6);
    assert_eq!(lines.with("the name is over the limit").len(), 3);
}

#[test]
fn a_wrapper_that_hides_the_end_of_a_batch_loses_nothing() {
    let channels = PersistentChannels::in_memory();
    let bridge = Bridge::persistent(&channels, "all");
    let queue = run_numbers(listener_fn(move |transition, task| bridge.on_transition(transition, task)), 2);
    queue.shutdown(PATIENCE).unwrap();
    assert_eq!(stored(&channels, "all").len(), 6);
}

/// Keeps the size of each commit, after failing with each of `faults`.
#[derive(Clone, Default)]
struct Ledger {
    faults: Arc<Mutex<Vec<StoreFault>>>,
    commits: Arc<Mutex<Vec<usize>>>,
}

impl ChannelStore for Ledger {
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>> {
        if let Some(fault) = self.faults.lock().pop() {
            return Err(StoreError::new(fault, format_args!("the ledger is {fault:?}")).into());
        }
        self.commits.lock().push(batches.iter().map(|batch| batch.events.len()).sum());
        Ok(vec![0; batches.len()])
    }

    fn read(&self, _: &str, _: u64, _: Step) -> Result<Vec<StoredEvent>> {
        unreachable!("the bridge only appends")
    }

    fn spans(&self, _: &[&str]) -> Result<Vec<Span>> {
        unreachable!("the bridge only appends")
    }

    fn channels(&self, _: Option<&str>, _: usize) -> Result<Vec<(String, Span)>> {
        unreachable!("the bridge only appends")
    }

    fn prune(&self, _: &str, _: Retention, _: Step) -> Result<u64> {
        unreachable!("the bridge only appends")
    }

    fn cursor(&self, _: &str, _: &str) -> Result<u64> {
        unreachable!("the bridge only appends")
    }

    fn set_cursor(&self, _: &str, _: &str, _: u64) -> Result<()> {
        unreachable!("the bridge only appends")
    }
}

/// Submits 1,000 tasks at once, each routed to a channel of its own, and returns the commits.
fn commits_after(faults: &[StoreFault]) -> Vec<usize> {
    let ledger = Ledger { faults: Arc::new(faults.to_vec().into()), ..Ledger::default() };
    let channels = PersistentChannels::with_store(ledger.clone());
    let bridge = Bridge::persistent_routed(&channels, |task| Some(task.id().to_string()));
    let queue = taskloom::testing::TestQueue::with(Queue::builder().listener(bridge)).unwrap();
    queue.submit_all((0..1000).map(|n| NUMBER.task(n))).unwrap();
    queue.advance(Duration::ZERO);
    ledger.commits.lock().clone()
}

#[test]
fn a_batch_is_one_commit_however_many_channels_it_is_for() {
    assert_eq!(commits_after(&[]), [1000]);
}

#[test]
fn an_outage_loses_nothing_and_is_warned_of_once() {
    let lines = Lines::global();
    assert_eq!(commits_after(&[StoreFault::Full, StoreFault::Unavailable, StoreFault::Busy]), [1000]);
    assert_eq!(lines.with("the bridge is waiting for its store: \"the ledger").len(), 1);
}

#[test]
fn a_store_that_can_never_be_used_does_not_stop_the_queue() {
    let lines = Lines::global();
    assert_eq!(commits_after(&[StoreFault::Unusable; 1000]), [0; 0]);
    assert!(lines.with("the bridge dropped 1000 of its events")[0].contains("the ledger is Unusable"));
}

/// A store of one channel, whose commits are in doubt: each of `outcomes` says whether one was stored.
#[derive(Clone, Default)]
struct Doubtful {
    outcomes: Arc<Mutex<Vec<bool>>>,
    events: Arc<Mutex<Vec<Json>>>,
}

impl ChannelStore for Doubtful {
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>> {
        let Some(batch) = batches.first() else { return Ok(Vec::new()) };
        let outcome = self.outcomes.lock().pop();
        let mut events = self.events.lock();
        if outcome != Some(false) {
            events.extend(batch.events.iter().cloned());
        }
        match outcome {
            Some(_) => Err(StoreError::new(StoreFault::InDoubt, "the reply was lost").into()),
            None => Ok(vec![events.len() as u64]),
        }
    }

    fn read(&self, _: &str, after_seq: u64, _: Step) -> Result<Vec<StoredEvent>> {
        let next = self.events.lock().get(after_seq as usize).cloned();
        Ok(Vec::from_iter(next.map(|json| StoredEvent { seq: after_seq + 1, json: json.as_str().into() })))
    }

    fn spans(&self, _: &[&str]) -> Result<Vec<Span>> {
        Ok(vec![Span { pruned: 0, last_seq: self.events.lock().len() as u64 }])
    }

    fn channels(&self, _: Option<&str>, _: usize) -> Result<Vec<(String, Span)>> {
        unreachable!("the bridge does not list")
    }

    fn prune(&self, _: &str, _: Retention, _: Step) -> Result<u64> {
        unreachable!("the bridge does not prune")
    }

    fn cursor(&self, _: &str, _: &str) -> Result<u64> {
        unreachable!("the bridge is no consumer")
    }

    fn set_cursor(&self, _: &str, _: &str, _: u64) -> Result<()> {
        unreachable!("the bridge is no consumer")
    }
}

#[test]
fn a_commit_that_was_in_doubt_is_stored_exactly_once() {
    let store = Doubtful::default();
    let bridge = Bridge::persistent(&PersistentChannels::with_store(store.clone()), "all");
    let queue = Queue::builder().in_memory().unwrap();
    let task = queue.get(queue.submit(NUMBER.task(0)).unwrap().id()).unwrap().unwrap();
    // The batches are all alike, so that an earlier one could be taken for the one in doubt.
    for (round, outcomes) in [&[true][..], &[false], &[], &[true, false], &[false, false]].into_iter().enumerate() {
        *store.outcomes.lock() = outcomes.to_vec();
        bridge.on_transition(Submitted, &task);
        bridge.on_transition(Started, &task);
        bridge.on_batch_end();
        assert_eq!(store.events.lock().len(), 2 * (round + 1), "{outcomes:?}");
    }
}

#[test]
fn events_that_an_unusable_store_refused_are_stored_once_it_is_mended() {
    let ledger = Ledger { faults: Arc::new(vec![StoreFault::Unusable; 2].into()), ..Ledger::default() };
    let bridge = Bridge::persistent(&PersistentChannels::with_store(ledger.clone()), "all");
    let queue = Queue::builder().in_memory().unwrap();
    let task = queue.get(queue.submit(NUMBER.task(0)).unwrap().id()).unwrap().unwrap();
    for _ in 0..3 {
        bridge.on_transition(Submitted, &task);
        bridge.on_batch_end();
    }
    assert_eq!(ledger.commits.lock().iter().sum::<usize>(), 3);
}

#[test]
fn an_unusable_store_costs_the_oldest_events_once_two_commits_wait() {
    let ledger = Ledger { faults: Arc::new(vec![StoreFault::Unusable; 3].into()), ..Ledger::default() };
    let bridge = Bridge::persistent(&PersistentChannels::with_store(ledger.clone()), "all");
    let queue = Queue::builder().in_memory().unwrap();
    let task = queue.get(queue.submit(NUMBER.task(0)).unwrap().id()).unwrap().unwrap();
    (0..2 * 4096 + 7).for_each(|_| bridge.on_transition(Submitted, &task));
    bridge.on_batch_end();
    assert_eq!(*ledger.commits.lock(), [4096, 7]);
}
