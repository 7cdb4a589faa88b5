//! Takes the node's turn when no caller or worker does, and ends the shutdown.

use super::pauses;
use crate::queue::node::Node;
use std::sync::Arc;
use std::time::Instant;

pub(super) fn run(node: &Arc<Node>) {
    let is_done = || !node.is_open() && node.is_settled();
    loop {
        // Read before the turn: a rest that ends during it must still bring another.
        let rest = node.end_of_rest();
        for pause in pauses() {
            if node.take_turn().is_ok() || is_done() {
                break;
            }
            std::thread::sleep(pause);
        }
        if is_done() {
            return node.close();
        }
        let alarm = node.alarm().into_iter().chain(rest).min();
        node.threads.dispatcher.bell.wait(alarm);
        if alarm.is_some_and(|alarm| alarm <= Instant::now()) {
            // A caller who pulls by hand may be waiting for a rest to end or a rate to allow more.
            node.pulse.beat();
        }
    }
}
