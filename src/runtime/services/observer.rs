//! Calls the listeners and the logger.

use crate::runtime::node::Node;
use crate::threads::{Service, Step};
use std::sync::Arc;
use std::time::Duration;

/// After a smaller batch it pauses to let the next one gather. If it kept up with each notice, the workers would pay
/// to wake it for each, and it would wake every blocked caller in turn.
const FULL_BATCH: u64 = 1024;
const GATHER: Duration = Duration::from_micros(250);

pub(crate) struct Observer(pub Arc<Node>);

impl Service for Observer {
    fn step(&mut self) -> Step {
        let node = &self.0;
        // Read first: what was posted before the node closed is then delivered below.
        let is_closed = node.life.is_closed();
        let (delivered, has_caught_up) = node.observers.deliver();
        if has_caught_up {
            node.roles.dispatcher.notify();
            node.roles.scheduler.notify();
        }
        if delivered > 0 {
            node.changes.notify();
            return Step::Pause(if delivered < FULL_BATCH { GATHER } else { Duration::ZERO });
        }
        if !is_closed {
            return Step::IDLE;
        }
        node.observers.release_if_idle();
        Step::Done
    }
}
