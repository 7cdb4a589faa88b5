//! A round that is too large for the store.

use super::faults::Faults;
use super::fixture::{Backend, Fixture};
use super::outages::eventually;
use crate::{Error, Kind, Queue};
use std::sync::Arc;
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
