//! A file in which one bit has flipped.

use crate::probe::*;
use crate::support::*;
use fastrand::Rng;
use parking_lot::Mutex;
use std::fs;
use std::time::Instant;
use taskloom::{Filter, Limits};

const KINDS: [Kind<String>; 3] = [Kind::new("plain"), Kind::new("grouped"), Kind::new("keyed")];
const EACH: usize = 8;
const TASKS: u64 = (KINDS.len() * EACH) as u64;

/// The bytes of a closed store in which some tasks have ended and the rest are waiting.
fn specimen(backend: &Backend) -> Vec<u8> {
    let queue = backend.queue(1);
    let [plain, grouped, keyed] = KINDS;
    queue.set_limits(grouped, Limits::new().concurrency_per_group(1)).unwrap();
    queue.submit_all((0..EACH).map(|n| plain.task("x".repeat(n * 70)))).unwrap();
    queue.submit_all((0..EACH).map(|n| grouped.task(n.to_string()).group((n % 2).to_string()))).unwrap();
    queue.submit_all((0..EACH).map(|n| keyed.task(n.to_string()).key(n.to_string()))).unwrap();
    KINDS.into_iter().for_each(|kind| _ = queue.take(kind).unwrap().unwrap());
    drop(queue);
    fs::read(backend.location()).unwrap()
}

/// Returns once every task has ended, or with the error that says why not.
fn work_off(location: &str) -> taskloom::Result<()> {
    let queue = builder(2).open(location)?;
    queue.list(&Filter::new(), None, 1000)?;
    queue.submit(KINDS[0].task("late".into()))?;
    KINDS.into_iter().for_each(|kind| queue.register(kind, |_, _| Ok(())));
    let began = Instant::now();
    let outcome = loop {
        if let Some(error) = queue.health().error {
            break Err(error);
        }
        match queue.wait_idle_timeout(MOMENT) {
            Err(Error::TimedOut) => assert!(began.elapsed() < PATIENCE, "it has stalled, and its health is good"),
            other => break other,
        }
    };
    _ = queue.shutdown(Duration::ZERO);
    let counts = outcome?;
    assert_eq!(counts.completed + counts.failed, TASKS + 1, "tasks have gone without a word");
    Ok(())
}

#[test]
fn after_any_flipped_bit_the_tasks_end_or_an_error_says_why() {
    static FLIP: Mutex<String> = Mutex::new(String::new());
    let backend = Backend::sqlite();
    let start = backend.child(|| {
        // The library catches panics on its own threads.
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("after a flip of {}: {panic}", FLIP.lock());
            std::process::exit(1);
        }));
        let whole = specimen(&backend);
        // Most of the file is empty space.
        let in_use: Vec<_> = (1..whole.len()).filter(|&at| whole[at] != 0 || whole[at - 1] != 0).collect();
        let mut rng = Rng::with_seed(seed());
        let mut finished = 0;
        for _ in 0..rounds(400) {
            let at = in_use[rng.usize(..in_use.len())];
            let bit = rng.u8(..8);
            let mut bytes = whole.clone();
            bytes[at] ^= 1 << bit;
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("tasks.db");
            fs::write(&path, bytes).unwrap();
            *FLIP.lock() = format!("bit {bit} of byte {at}");
            finished += u64::from(work_off(path.to_str().unwrap()).is_ok());
        }
        assert!(finished > 0, "no flip was survived");
    });
    assert!(start().wait().success());
}
