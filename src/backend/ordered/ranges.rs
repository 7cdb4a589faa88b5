//! Adding ranges to the indexes, and taking tasks out of them.

use super::map::Walk;
use super::overlay::Overlay;
use super::range::Range;
use crate::Result;
use crate::store;

pub(super) fn add(overlay: &mut Overlay, ranges: Vec<Range>) -> Result<()> {
    in_order(ranges).iter().try_for_each(|range| put(overlay, range))
}

/// Takes `gone` out of the stored ranges, which are split where they must be.
pub(super) fn remove(overlay: &mut Overlay, gone: Vec<Range>) -> Result<()> {
    let is_cut_by_map = overlay.map.overlapping().is_some();
    let mut gone = in_order(gone);
    for search in [Search::ByStem, Search::ByRange] {
        let parts = gone.chunk_by(|a, b| search == Search::ByStem && a.stem == b.stem);
        let walks = parts.flat_map(walks_for).collect();
        let found = if is_cut_by_map { overlay.walk_own(walks) } else { overlay.walk(walks)? };
        let mut stored = found.into_iter().flatten().map(Range::decode).collect::<Result<Vec<_>>>()?;
        if search == Search::ByRange {
            stored.sort_by(Range::compare);
            stored.dedup_by(|a, b| a.compare(b).is_eq());
        }
        gone = cut_out(overlay, stored, gone)?;
    }
    if let Some(map) = overlay.map.overlapping() {
        map.cut(gone);
    }
    Ok(())
}

/// How the stored ranges that hold some tasks are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    /// One walk for each stem. Tasks mostly leave from the front, and then this finds them all.
    ByStem,
    /// One for each range of them, which is sure to.
    ByRange,
}

/// The stored ranges that end inside the first of these, and then as many as there are of these.
fn walks_for(ranges: &[Range]) -> impl Iterator<Item = Walk> {
    let first = &ranges[0];

    let len = first.members.len as usize;
    let inside = (len > 1).then(|| Walk::between(first.stem.clone().number(first.seq), first.key(), len));
    inside.into_iter().chain([Walk::between(first.key(), first.stem.end_of_prefix(), ranges.len())])
}

/// Both are in order. Returns what was not found.
fn cut_out(overlay: &mut Overlay, stored: Vec<Range>, gone: Vec<Range>) -> Result<Vec<Range>> {
    let mut gone = gone.into_iter();
    let mut missed = Vec::new();
    let mut next = gone.next();
    for range in stored {
        // What is kept of it begins here.
        let mut kept = range.seq;
        while let Some(hole) = next.take_if(|hole| (&hole.stem, hole.seq) < (&range.stem, range.end())) {
            if hole.stem != range.stem || hole.end() <= range.seq {
                missed.push(hole);
                next = gone.next();
                continue;
            }
            missed.extend(hole.within(0, range.seq));
            range.within(kept, hole.seq).map_or(Ok(()), |piece| put(overlay, &piece))?;
            kept = hole.end();
            next = hole.within(range.end(), u64::MAX).or_else(|| gone.next());
        }
        if kept > range.seq {
            match range.within(kept, u64::MAX) {
                Some(rest) => put(overlay, &rest)?,
                None => _ = overlay.written.insert(range.key(), None),
            }
        }
    }
    missed.extend(next.into_iter().chain(gone));
    Ok(missed)
}

/// Sorts ranges, and joins those that touch.
fn in_order(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.sort_by(Range::compare);
    ranges.dedup_by(|next, range| {
        let touches = range.end() == next.seq && range.members.is_followed_by(&next.members) && range.stem == next.stem;
        if touches {
            range.members.len += next.members.len;
        }
        touches
    });
    ranges
}

fn put(overlay: &mut Overlay, range: &Range) -> Result<()> {
    overlay.written.insert(range.key(), Some(store::encode(&range.members)?));
    Ok(())
}
