//! Counters, lanes and the feed's end in the fixed layouts that the scripts can add up.

use crate::Result;
use crate::store::{self, Counters, FeedEnd, Lane, LaneId, Lanes};

/// Counters are doubles, which are exact up to 2^53.
pub(super) fn encode_counters(counters: &Counters) -> Vec<u8> {
    counters.0.iter().flat_map(|&count| (count as f64).to_le_bytes()).collect()
}

pub(super) fn decode_counters(bytes: &[u8]) -> Result<Counters> {
    let counts: Vec<_> = bytes.as_chunks().0.iter().map(|&count| f64::from_le_bytes(count) as i64).collect();
    counts.try_into().map(Counters).map_err(|_| store::damaged("a kind's counters have the wrong size"))
}

pub(super) fn encode_lanes(lanes: &Lanes) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Lane { id, tasks, last_turn } in &lanes.0 {
        bytes.extend(id.priority.to_le_bytes());
        bytes.extend(id.depth.to_le_bytes());
        bytes.push(id.is_woken.into());
        bytes.extend(tasks.to_le_bytes());
        bytes.extend(last_turn.to_le_bytes());
    }
    bytes
}

pub(super) fn decode_lanes(mut bytes: &[u8]) -> Lanes {
    let lane = || {
        let priority = i32::from_le_bytes(take(&mut bytes)?);
        let depth = u32::from_le_bytes(take(&mut bytes)?);
        let id = LaneId { priority, depth, is_woken: take(&mut bytes)? != [0] };
        Some(Lane {
            id,
            tasks: i64::from_le_bytes(take(&mut bytes)?),
            last_turn: u64::from_le_bytes(take(&mut bytes)?),
        })
    };
    Lanes(std::iter::from_fn(lane).collect())
}

/// Also gives what follows it.
pub(super) fn decode_feed_end(mut bytes: &[u8]) -> Result<(FeedEnd, &[u8])> {
    let mut number = || take(&mut bytes).map(u64::from_le_bytes).ok_or_else(|| store::damaged("the feed is cut short"));
    Ok((FeedEnd { commits: number()?, transitions: number()? }, bytes))
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
