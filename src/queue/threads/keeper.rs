//! Keeps this node's heartbeat, and declares peers dead.
//!
//! No two clocks are compared. A peer is dead when its process has gone, or when this node has
//! watched its heartbeat stand still for a lease, counting only the time between its own timely
//! heartbeats: while this node could write, so could the peer.

use crate::queue::node::Node;
use crate::rules::nodes::{self, NodeInfo};
use crate::store::Shared;
use crate::{NodeId, Result};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// How often peers' processes are looked for.
const TICK: Duration = Duration::from_millis(250);
const BEATS_PER_LEASE: u32 = 6;

/// How long a peer's heartbeat has been seen to stand at `beats`.
struct Silence {
    beats: u64,
    lasted: Duration,
}

pub(super) fn run(node: &Arc<Node>) {
    let Some(shared) = node.store.shared() else { return };
    let mut interval = interval_for(node, &[]);
    let mut silences = FxHashMap::default();
    let mut last_beat: Option<Instant> = None;
    while !node.is_closed() {
        let peers = if last_beat.is_none_or(|last| last.elapsed() >= interval) {
            node.requests.beat.store(true, SeqCst);
            let began = Instant::now();
            let peers = node.write(nodes::all);
            // Time that this node spent waiting for the store is no peer's silence.
            let watched = last_beat.filter(|last| last.elapsed() <= interval * 3).map(|last| began - last);
            last_beat = peers.is_ok().then(Instant::now);
            peers.inspect(|peers| count_silences(&mut silences, peers, watched))
        } else {
            node.read(nodes::all)
        };
        for peer in peers.iter().flatten().filter(|peer| Some(peer.id) != node.lease()) {
            let silent = silences
                .get(&peer.id)
                .is_some_and(|silence| silence.beats == peer.beats && silence.lasted >= peer.lease);
            if silent || shared.is_gone(peer.id) {
                // If this fails, the next tick finds the peer dead again.
                let _ = reap(node, shared, peer);
            }
        }
        interval = peers.map_or(interval, |peers| interval_for(node, &peers));
        let next_beat = last_beat.map_or(Instant::now() + interval, |last| last + interval);
        node.threads.keeper.bell.wait(Some(next_beat.min(Instant::now() + TICK)));
    }
}

/// It keeps the pace of the shortest lease, or it could not tell whether the store was writable during that.
fn interval_for(node: &Node, peers: &[NodeInfo]) -> Duration {
    let shortest = peers.iter().map(|peer| peer.lease).fold(node.settings.lease, Duration::min);
    (shortest / BEATS_PER_LEASE).min(Duration::from_secs(5))
}

/// `watched` is the time since the last heartbeat, if that was timely. If not, all counts begin again.
fn count_silences(silences: &mut FxHashMap<NodeId, Silence>, peers: &[NodeInfo], watched: Option<Duration>) {
    let counted = peers.iter().map(|peer| {
        let before = silences.get(&peer.id).filter(|silence| silence.beats == peer.beats);
        let lasted = before.zip(watched).map(|(silence, watched)| silence.lasted + watched).unwrap_or_default();
        (peer.id, Silence { beats: peer.beats, lasted })
    });
    *silences = counted.collect();
}

fn reap(node: &Arc<Node>, shared: &dyn Shared, peer: &NodeInfo) -> Result<()> {
    let NodeInfo { id, beats, process, ref host, .. } = *peer;
    if node.is_open() && node.write(move |unit| nodes::reap(unit, id, beats))? {
        shared.forget(id);
        node.warn(format!("node {id} (process {process} on {host:?}) is dead; its tasks go back"));
    }
    Ok(())
}
