//! Three processes share a file and are killed at random moments. `PROOF_ROUNDS` is the number of kills.

use crate::probe::*;
use crate::support::*;
use crate::workload::{self, BEAT, GATHER, IN_LINE, SUM, TICK};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use std::thread;
use taskloom::Durability;
use taskloom::channel::{PersistentChannel, PersistentChannels};

/// What a child was told is stored.
#[derive(Debug, Serialize, Deserialize)]
enum Ack {
    Tree(TaskId, (u64, u64)),
    InLine(TaskId),
    Completed(TaskId),
    Message(TaskId, u64),
    Event(u64, u64),
}

fn events(backend: &Backend, durability: Durability) -> PersistentChannel<u64> {
    patiently(|| PersistentChannels::open_with(backend.location(), durability)).channel("events")
}

/// Its lease never runs out, so only a death moves a task.
fn node(backend: &Backend, durability: Durability) -> Queue {
    patiently(|| builder(2).lease(DAY).durability(durability).open(backend.location()))
}

fn work_until_killed(backend: &Backend) {
    let tell = |ack: Ack| say(serde_json::to_string(&ack).unwrap());
    // The seq of its first event gives each child choices of its own.
    let mut rng = Rng::with_seed(seed() ^ patiently(|| events(backend, Durability::ProcessCrash).publish(0)) << 32);
    let durability = if rng.bool() { Durability::PowerLoss } else { Durability::ProcessCrash };
    let (queue, events) = (node(backend, durability), events(backend, durability));
    workload::install(&queue);
    let gatherer = patiently(|| queue.submit(GATHER.task(()))).id();
    for message in 0.. {
        let (from, leaves, value) = (rng.u64(..1000), rng.u64(1..8), rng.u64(..));
        let tree = patiently(|| queue.submit(SUM.task((from, from + leaves))));
        tell(Ack::Tree(tree.id(), (from, from + leaves)));
        patiently(|| queue.notify(gatherer, &message));
        tell(Ack::Message(gatherer, message));
        tell(Ack::InLine(patiently(|| queue.submit(IN_LINE.task(()).group(rng.u8(..3).to_string()))).id()));
        tell(Ack::Event(patiently(|| events.publish(value)), value));
        tree.wait().unwrap();
        tell(Ack::Completed(tree.id()));
    }
}

/// Opens the file for the moment only, so that it has to be recovered when all the children are dead.
fn assert_stored(backend: &Backend, acks: &[Ack]) {
    let (queue, events) = (node(backend, Durability::ProcessCrash), events(backend, Durability::ProcessCrash));
    for ack in acks {
        match *ack {
            Ack::Tree(id, range) => assert_eq!(record(&queue, id).input(SUM).unwrap(), range),
            Ack::InLine(id) => assert_eq!(record(&queue, id).kind(), IN_LINE.name()),
            Ack::Completed(id) => assert_eq!(record(&queue, id).status(), Status::Completed),
            Ack::Message(to, _) => assert_eq!(record(&queue, to).kind(), GATHER.name()),
            Ack::Event(seq, value) => {
                let event = events.events(seq - 1).unwrap().next_timeout(PATIENCE).unwrap();
                assert_eq!((event.seq(), *event.value()), (seq, value));
            }
        }
    }
}

/// Runs what is left, and checks every task in the store. Returns how many there are.
fn finish_and_audit(backend: &Backend, acks: &[Ack]) -> u64 {
    let queue = node(backend, Durability::ProcessCrash);
    let all = |kind: &str| queue.records(kind).map(Result::unwrap);
    all(GATHER.name()).for_each(|task| _ = queue.notify(task.id(), &None::<u64>).unwrap());
    workload::install(&queue);
    eventually(|| queue.counts(TICK).unwrap().total() >= 2);
    queue.remove_schedule("ticks").unwrap();
    let counts = idle(&queue);

    for kind in queue.kinds().unwrap() {
        let check = |task: &taskloom::TaskRecord| assert_eq!(task.status(), Status::Completed, "{task:?}");
        let records = all(&kind.name).inspect(check).count() as u64;
        assert_eq!((kind.counts.completed, kind.counts.total()), (records, records));
    }
    let mut nodes_of_trees = 0;
    for root in all(SUM.name()).filter(|task| task.parent().is_none()) {
        let (from, to) = root.input(SUM).unwrap();
        assert_eq!(root.output(SUM).unwrap(), (from..to).sum::<u64>());
        nodes_of_trees += 2 * (to - from) - 1;
    }
    assert_eq!(queue.counts(SUM).unwrap().total(), nodes_of_trees, "no child was doubled");
    for gathered in all(GATHER.name()).map(|task| task.output(GATHER).unwrap()) {
        assert!(gathered.iter().copied().eq(0..gathered.len() as u64), "{gathered:?}");
    }
    for ack in acks {
        if let Ack::Message(to, message) = *ack {
            assert!(record(&queue, to).output(GATHER).unwrap().contains(&message));
        }
    }
    let firings = Vec::from_iter(all(TICK.name()).map(|task| task.scheduled_for().unwrap()));
    assert!(firings.windows(2).all(|pair| pair[0] + BEAT == pair[1]), "a firing is missing or doubled");

    let events = events(backend, Durability::ProcessCrash);
    let last = events.last_seq().unwrap();
    assert!(events.events(0).unwrap().take(last as usize).map(|event| event.unwrap().seq()).eq(1..=last));
    eventually(|| queue.nodes().unwrap().len() == 1);
    counts.total()
}

#[test]
fn nothing_acknowledged_is_lost_when_processes_are_killed_at_random() {
    let backend = Backend::sqlite();
    let start = backend.child(|| work_until_killed(&backend));
    let (mut rng, mut acks, mut kills) = (Rng::with_seed(seed()), Vec::new(), 0);
    let mut children = Vec::new();
    while kills < rounds(30) {
        children.resize_with(3, &start);
        rng.shuffle(&mut children);
        // Most are killed at work, and some while they open the file.
        let lines = if rng.u8(..5) == 0 { 0 } else { rng.u8(1..8) };
        let mut said = Vec::from_iter((0..lines).map(|_| children[0].hear::<String>()));
        thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        let victims = if rng.u8(..10) == 0 || kills + 3 >= rounds(30) { 3 } else { 1 };
        said.extend(children.drain(..victims).flat_map(Process::kill));
        kills += victims as u64;

        let new = Vec::from_iter(said.iter().map(|line| serde_json::from_str(line).unwrap()));
        assert_stored(&backend, &new);
        acks.extend(new);
        if kills % 100 < victims as u64 {
            assert_intact(&backend);
            println!("{kills} kills");
        }
    }
    let tasks = finish_and_audit(&backend, &acks);
    assert_stored(&backend, &acks);
    assert_intact(&backend);
    println!("seed {}: {kills} kills, {} acknowledgements, {tasks} tasks", seed(), acks.len());
}
