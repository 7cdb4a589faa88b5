//! 48 worker processes share a server, and are killed and frozen while clients submit.
//!
//! `PROOF_ROUNDS` is the number of waves of faults.

mod audit;
mod journal;
mod work;

use crate::probe::{patiently, rounds};
use crate::support::*;
use journal::{Reader, Round, Writer};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{process, thread};
use taskloom::{NodeId, SharedMap};

const NODES: usize = 48;
const CLIENTS: usize = 6;
/// Longer than usual, since so many processes share the machine. The test holds if a starved node loses it anyway.
const LEASE: Duration = Duration::from_secs(5);

#[cfg(feature = "postgres")]
#[test]
#[ignore = "slow in a debug build"]
fn postgres() {
    kills_and_freezes_lose_nothing_and_break_no_limit_or_order(&Backend::postgres());
}

#[cfg(feature = "redis")]
#[test]
#[ignore = "slow in a debug build"]
fn redis() {
    kills_and_freezes_lose_nothing_and_break_no_limit_or_order(&Backend::redis());
}

fn kills_and_freezes_lose_nothing_and_break_no_limit_or_order(backend: &Backend) {
    let start = backend.child(|| be_node(backend));
    let (queue, file) = (backend.queue(1), tempfile::NamedTempFile::new().unwrap());
    paths(&queue).put("journal", &file.path().into()).unwrap();
    work::set_limits(&queue);
    work::HELD_BACK.iter().for_each(|kind| queue.pause(kind).unwrap());
    let mut fleet = Fleet { queue: &queue, start, processes: BTreeMap::new(), journal: Reader::open(file.path()) };

    let (clients, mut victims) = thread::scope(|scope| {
        // The clients stop when this is dropped, so also if a wave panics.
        let (going_on, stopped) = crossbeam_channel::bounded::<()>(0);
        let clients = Vec::from_iter((0..CLIENTS).map(|n| {
            let stopped = stopped.clone();
            let go_on = move || stopped.try_recv().is_err_and(|error| error.is_empty());
            scope.spawn(move || work::be_client(&patiently(|| open(backend)), &format!("client {n}"), go_on))
        }));
        // The whole fleet meets a backlog behind each limit, however slowly the clients submit.
        eventually(|| queue.counts(work::STRICT).unwrap().queued >= (CLIENTS * work::TURNS_AHEAD) as u64);
        fleet.fill_up();
        work::HELD_BACK.iter().for_each(|kind| patiently(|| queue.resume(kind)));
        let victims = Vec::from_iter((0..rounds(3)).flat_map(|_| fleet.suffer_a_wave()));
        drop(going_on);
        (Vec::from_iter(clients.into_iter().map(|client| client.join().unwrap())), victims)
    });
    eventually(|| queue.kinds().unwrap().iter().all(|kind| kind.counts.finished() == kind.counts.total()));
    let lease_holders = lease_holders(&queue);
    victims.retain(|node| lease_holders.contains(node));
    assert_eq!(victims, [], "a lost lease came back");

    let records = audit::counts_agree_with_listings(&queue);
    audit::the_store_has_exactly_what_was_acknowledged(&records, &clients);
    let entries = fleet.journal.entries();
    let counted = audit::rounds_that_counted(&records, entries, &lease_holders);
    assert!(counted.len() < entries.len(), "no fault caught a round");
    let most = audit::no_limit_was_exceeded(&records, &counted);
    audit::strict_groups_ran_in_order(&records, &counted);
    println!("{} tasks; at most {most} limited ones ran at once", records.len());
}

fn open(backend: &Backend) -> taskloom::Result<Queue> {
    builder(2).lease(LEASE).open(backend.location())
}

/// Where the nodes learn of the journal.
fn paths(queue: &Queue) -> SharedMap<PathBuf> {
    queue.shared_map("paths")
}

fn be_node(backend: &Backend) {
    let queue = patiently(|| open(backend));
    let journal = patiently(|| paths(&queue).get("journal")).unwrap();
    work::register(&queue, Writer::open(&journal));
    say(process::id());
    stay()
}

fn lease_holders(queue: &Queue) -> BTreeSet<NodeId> {
    patiently(|| queue.nodes()).iter().map(|node| node.id()).collect()
}

struct Fleet<'a> {
    queue: &'a Queue,
    start: Box<dyn Fn() -> Process + Sync>,
    /// Those that are neither killed nor frozen, by process id.
    processes: BTreeMap<u32, Process>,
    journal: Reader,
}

impl Fleet<'_> {
    fn fill_up(&mut self) {
        let new = Vec::from_iter((self.processes.len()..NODES).map(|_| (self.start)()));
        self.processes.extend(new.into_iter().map(|process| (process.hear(), process)));
    }

    /// Kills two nodes, freezes one for a moment, and freezes one until it is declared dead. Returns the three that
    /// lost their leases.
    fn suffer_a_wave(&mut self) -> [NodeId; 3] {
        let (paused, paused_in) = self.freeze_one_at_work();
        let (frozen, frozen_in) = self.freeze_one_at_work();
        let killed = [(); 2].map(|()| {
            let (process, round) = self.freeze_one_at_work();
            process.kill();
            round.node
        });
        self.thaw(paused, paused_in);

        let victims = [killed[0], killed[1], frozen_in.node];
        eventually(|| {
            thread::sleep(MOMENT);
            lease_holders(self.queue).is_disjoint(&victims.into())
        });
        self.thaw(frozen, frozen_in);
        self.fill_up();
        victims
    }

    /// Returns it with a round that it is in the middle of.
    fn freeze_one_at_work(&mut self) -> (Process, Round) {
        let mut caught = None;
        eventually(|| {
            let open = self.journal.open_rounds();
            let Some(round) = open.into_iter().find(|round| self.processes.contains_key(&round.process)) else {
                return false;
            };
            let process = self.processes.remove(&round.process).unwrap();
            process.freeze();
            if self.journal.open_rounds().contains(&round) {
                caught = Some((process, round));
            } else {
                self.thaw(process, round);
            }
            caught.is_some()
        });
        caught.unwrap()
    }

    fn thaw(&mut self, process: Process, round: Round) {
        process.thaw();
        self.processes.insert(round.process, process);
    }
}
