//! A disk with no room, made by a limit on the size of a child process's files.

use crate::probe::*;
use crate::support::*;
use crate::workload::{self, SUM};
use fastrand::Rng;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::collections::BTreeSet;
use taskloom::channel::PersistentChannels;

const NOTE: Kind<(u64, String)> = Kind::new("note");

/// Runs `part` in a child in which a write past the limit fails, rather than ending the process.
fn with_a_small_disk(backend: &Backend, part: impl FnOnce()) {
    let status = backend.child_under(&["sh", "-c", r#"trap '' XFSZ; exec "$@""#, "sh"], part)().wait();
    assert!(status.success(), "the child ended with {status}");
}

/// Runs `work` while no file can be written past this many bytes.
fn with_room<T>(bytes: u64, work: impl FnOnce() -> T) -> T {
    let (before, ceiling) = getrlimit(Resource::RLIMIT_FSIZE).unwrap();
    setrlimit(Resource::RLIMIT_FSIZE, bytes, ceiling).unwrap();
    // The limit would cut a panic's message short if that goes to a file.
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    setrlimit(Resource::RLIMIT_FSIZE, before, ceiling).unwrap();
    result.expect("it panicked while the disk was full")
}

/// The numbers that were acknowledged, and those that were certainly refused.
#[derive(Default)]
struct Ledger {
    next: u64,
    stored: BTreeSet<u64>,
    refused: BTreeSet<u64>,
}

impl Ledger {
    /// Says whether the write was acknowledged.
    fn write<T>(&mut self, write: impl FnOnce(u64) -> taskloom::Result<T>) -> bool {
        self.next += 1;
        match write(self.next) {
            Ok(_) => return self.stored.insert(self.next),
            Err(error) if error.is_in_doubt() => {}
            Err(Error::Store(_)) => _ = self.refused.insert(self.next),
            Err(error) => panic!("{error}"),
        }
        false
    }

    fn assert_agrees_with(&self, found: impl Iterator<Item = u64>) {
        let mut once = BTreeSet::new();
        found.for_each(|number| assert!(once.insert(number), "{number} is there twice"));
        assert!(once.is_superset(&self.stored) && once.is_disjoint(&self.refused));
    }
}

#[test]
fn a_disk_that_fills_fails_no_task_and_work_resumes_when_there_is_room() {
    let backend = Backend::sqlite();
    with_a_small_disk(&backend, || {
        let queue = Queue::builder().workers(2).open(backend.location()).unwrap();
        let events = PersistentChannels::<(u64, String)>::open(backend.location()).unwrap().channel("events");
        workload::install(&queue);
        let ran = note_inputs(&queue, NOTE);
        let (mut rng, mut tasks, mut published) = (Rng::with_seed(seed()), Ledger::default(), Ledger::default());
        for _ in 0..rounds(4) {
            let tree = queue.submit(SUM.task((0, 40))).unwrap();
            with_room(rng.u64(40_000..600_000), || {
                let mut refusals = 0;
                while refusals < 5 {
                    let text = "x".repeat(rng.usize(..20_000));
                    refusals += u32::from(!tasks.write(|n| queue.submit(NOTE.task((n, text.clone())))));
                    refusals += u32::from(!published.write(|n| events.publish((n, text))));
                }
                assert_eq!(queue.counts(SUM).unwrap().failed, 0, "reads go on");
            });
            assert_eq!(output(&tree), 780);
            assert!(tasks.write(|n| queue.submit(NOTE.task((n, String::new())))));
            assert!(published.write(|n| events.publish((n, String::new()))));
        }
        queue.remove_schedule("ticks").unwrap();
        assert_eq!((idle(&queue).failed, queue.health().is_ok()), (0, true));
        tasks.assert_agrees_with(ran.all().into_iter().map(|(n, _)| n));
        let all = events.events(0).unwrap().take(events.last_seq().unwrap() as usize);
        published.assert_agrees_with(all.map(|event| event.unwrap().value().0));
    });
    assert_intact(&backend);
}

#[test]
fn an_outcome_waits_for_room_and_health_says_why() {
    let backend = Backend::sqlite();
    with_a_small_disk(&backend, || {
        let queue = backend.queue(1);
        let gate = hold_at_gate(&queue, NOTE);
        let task = queue.submit(NOTE.task((0, String::new()))).unwrap();
        gate.await_arrivals(1);
        with_room(0, || {
            gate.open();
            eventually(|| queue.health().error.is_some());
            assert!(matches!(task.wait_timeout(MOMENT), Err(Error::TimedOut)), "nobody is told before it is stored");
        });
        output(&task);
        assert_eq!(gate.await_arrivals(1), 1);
    });
}

#[test]
fn a_store_whose_creation_ran_out_of_room_opens_once_there_is_some() {
    let backend = Backend::sqlite();
    with_a_small_disk(&backend, || {
        let mut refusals = 0;
        for room in (0..80_000).step_by(3001) {
            let path = format!("{}.{room}", backend.location());
            let first = with_room(room, || builder(1).open(&path)?.submit(SUM.task((0, 1))).map(|task| task.id()));
            let queue = builder(1).open(&path).unwrap();
            match first {
                Ok(id) => assert_eq!(record(&queue, id).status(), Status::Queued),
                Err(error) => refusals += u32::from(matches!(error, Error::Store(_))),
            }
            queue.submit(SUM.task((0, 1))).unwrap();
        }
        assert!(refusals > 10);
    });
}
