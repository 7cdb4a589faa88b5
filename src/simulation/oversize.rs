//! Writes that the store has no room for.

use super::faults::Faults;
use super::fixture::{Backend, Fixture};
use super::outages::eventually;
use crate::{Error, Failure, Kind, Queue};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const PAD: Kind<usize, String> = Kind::new("pad");
const LONGEST: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_round_that_the_store_will_not_take_fails_only_its_task() {
    for backend in Backend::shared() {
        let fixture = Fixture::new(&backend);
        let faults = Arc::<Faults>::default();
        *faults.longest_text.lock() = Some(LONGEST);
        let queue = Queue::builder().workers(2).build(|_| Ok(fixture.store_with(&faults))).unwrap();
        let lengths = (0..200).map(|n| if n == 100 { 2 * LONGEST } else { n });
        let mut tasks: Vec<_> = lengths.map(|len| queue.submit(PAD.task(len)).unwrap()).collect();
        let too_large = tasks.remove(100);
        queue.register(PAD, |_, len| Ok("x".repeat(len)));

        tasks[0].wait_timeout(PATIENCE).unwrap();
        let node = queue.health().node;
        tasks.iter().for_each(|task| _ = task.wait_timeout(PATIENCE).unwrap());
        let result = too_large.wait_timeout(PATIENCE).map(drop);
        assert!(matches!(&result, Err(Error::Failed { .. })), "{result:?}");
        eventually(|| queue.health().is_ok().then_some(()));
        assert_eq!(queue.health().node, node, "the node has kept its lease");
        fixture.audit();
    }
}

#[test]
fn live_state_that_the_store_will_not_take_holds_up_nothing() {
    for backend in Backend::shared() {
        let fixture = Fixture::new(&backend);
        let faults = Arc::<Faults>::default();
        *faults.longest_text.lock() = Some(LONGEST);
        let queue = Queue::builder().workers(1).build(|_| Ok(fixture.store_with(&faults))).unwrap();
        let tasks = [2 * LONGEST, 1].map(|len| queue.submit(PAD.task(len)).unwrap());
        queue.register(PAD, |ctx, len| {
            ctx.update_state(&"x".repeat(len))?;
            if len > LONGEST { Err(Failure::from("it fails with its state uncommitted")) } else { Ok(String::new()) }
        });
        assert!(matches!(tasks[0].wait_timeout(PATIENCE), Err(Error::Failed { .. })));
        tasks[1].wait_timeout(PATIENCE).unwrap();
    }
}

#[test]
fn a_first_pull_from_a_full_store_is_an_error() {
    for backend in Backend::shared() {
        let fixture = Fixture::new(&backend);
        let faults = Arc::<Faults>::default();
        let queue = Queue::builder().build(|_| Ok(fixture.store_with(&faults))).unwrap();
        queue.submit(PAD.task(1)).unwrap();
        faults.is_full.store(true, SeqCst);
        assert!(matches!(queue.pop(PAD), Err(Error::Store(_))));
        faults.is_full.store(false, SeqCst);
        assert!(queue.pop(PAD).unwrap().is_some());
    }
}

#[test]
fn the_time_for_which_the_store_is_full_is_no_silence_of_a_peer() {
    const LEASE: Duration = Duration::from_millis(600);
    let fixture = Fixture::new(&Backend::shared().into_iter().next().unwrap());
    let [(observer, its_faults), (peer, peers_faults)] = [(); 2].map(|()| {
        let faults = Arc::<Faults>::default();
        let queue = Queue::builder().lease(LEASE).build(|_| Ok(fixture.store_with(&faults))).unwrap();
        assert!(queue.pop(PAD).unwrap().is_none());
        (queue, faults)
    });
    let lease = peer.health().node;
    [&its_faults, &peers_faults].iter().for_each(|faults| faults.is_full.store(true, SeqCst));
    let began = std::time::Instant::now();
    eventually(|| (began.elapsed() > LEASE * 2 && its_faults.refused_as_full.load(SeqCst) > 12).then_some(()));

    // The observer has room first, and beats twice.
    let beats = || observer.nodes().unwrap().iter().find(|node| Some(node.id) != lease).unwrap().beats;
    let before = beats();
    its_faults.is_full.store(false, SeqCst);
    eventually(|| (beats() > before).then_some(()));
    let before = beats();
    eventually(|| (beats() > before).then_some(()));
    assert!(observer.nodes().unwrap().iter().any(|node| Some(node.id) == lease));
    peers_faults.is_full.store(false, SeqCst);
}
