//! What one row of `taskloom_events` holds: an event as text, or a *block* of events that were stored together.
//!
//! A block is events compressed with LZ4, each after its 32-bit little-endian length. A batch's cost is in the
//! pages that it writes, and neighbouring events repeat most of each other's text.

use crate::Json;
use rusqlite::types::ValueRef;

/// The most that a block decompresses to. Reading any of its events decompresses them all.
const BLOCK_BYTES: usize = 32 << 10;
const LENGTH_BYTES: usize = size_of::<u32>();

pub(super) enum EventRow<'a> {
    One(&'a Json),
    Block { count: usize, block: Vec<u8> },
}

impl<'a> EventRow<'a> {
    /// The rows for these events, in order.
    pub fn all(mut events: &'a [Json]) -> Vec<Self> {
        let mut rows = Vec::new();
        while let Some(first) = events.first() {
            let mut bytes = 0;
            let fitting = events.iter().take_while(|json| {
                bytes += LENGTH_BYTES + json.len();
                bytes <= BLOCK_BYTES
            });
            let count = fitting.count().max(1);
            let texts = events[..count].iter().map(|json| json.as_str().as_bytes());
            rows.push(if count == 1 { Self::One(first) } else { Self::Block { count, block: encode_block(texts) } });
            events = &events[count..];
        }
        rows
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::One(_) => 1,
            Self::Block { count, .. } => *count as u64,
        }
    }
}

pub(super) fn encode_block<'a>(events: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut plain = Vec::with_capacity(BLOCK_BYTES);
    for event in events {
        plain.extend_from_slice(&(event.len() as u32).to_le_bytes());
        plain.extend_from_slice(event);
    }
    lz4_flex::block::compress(&plain)
}

/// The newest events of a row, at least one and otherwise no more than `most`, oldest first.
/// Whatever else a damaged row holds, it is one event that does not decode.
pub(super) fn decode_row(value: ValueRef<'_>, most: u64) -> Vec<Vec<u8>> {
    let ValueRef::Blob(block) = value else { return vec![value.as_bytes().unwrap_or_default().into()] };
    let mut plain = vec![0; BLOCK_BYTES];
    let length = lz4_flex::block::decompress_into(block, &mut plain).unwrap_or(0);
    let events = split(&plain[..length]).filter(|events| !events.is_empty()).unwrap_or_else(|| vec![&[]]);
    let older = (events.len() as u64).saturating_sub(most.max(1));
    events[older as usize..].iter().map(|event| event.to_vec()).collect()
}

fn split(mut plain: &[u8]) -> Option<Vec<&[u8]>> {
    let mut events = Vec::new();
    while !plain.is_empty() {
        let (length, rest) = plain.split_first_chunk()?;
        let (event, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        events.push(event);
        plain = rest;
    }
    Some(events)
}
