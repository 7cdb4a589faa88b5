//! The feed: where it ends, and an entry for each of the latest commits.

use super::layout::feed_end;
use super::map::Walk;
use super::overlay::Overlay;
use crate::Result;
use crate::store::{self, FeedChange, FeedEnd, FeedPage, Key, Value};

pub(crate) const KEPT: u64 = 4096;

pub(super) fn read(overlay: &mut Overlay, after: u64, limit: u64) -> Result<FeedPage> {
    let end = end(overlay)?;
    if limit == 0 || end.commits <= after {
        return Ok(FeedPage { end, entries: Vec::new() });
    }
    let walk = Walk { from: feed_end().number(after + 1), ..Walk::under(feed_end(), limit as usize) };
    let entry =
        |(_, value): (Key, Value)| store::decode_first(&value).map(|(end, entry)| (end, Value::from_slice(entry)));
    Ok(FeedPage { end, entries: overlay.walk(vec![walk])?.into_iter().flatten().map(entry).collect::<Result<_>>()? })
}

pub(super) fn change(overlay: &mut Overlay, change: FeedChange) -> Result<()> {
    match change {
        FeedChange::None => {}
        FeedChange::Append { transitions, entry } => {
            let before = end(overlay)?;
            let commits = before.commits.saturating_add(1);
            let mut value =
                store::encode(&FeedEnd { commits, transitions: before.transitions.saturating_add(transitions) })?;
            overlay.written.insert(feed_end(), Some(value.clone()));
            value.extend_from_slice(&entry);
            overlay.written.insert(feed_end().number(commits), Some(value));
            overlay.written.extend(commits.checked_sub(KEPT).map(|old| (feed_end().number(old), None)));
        }
        FeedChange::Clear => {
            let last = end(overlay)?.commits;
            overlay.written.extend((last.saturating_sub(KEPT)..=last).map(|old| (feed_end().number(old), None)));
            overlay.written.insert(feed_end(), None);
        }
    }
    Ok(())
}

fn end(overlay: &mut Overlay) -> Result<FeedEnd> {
    overlay.values(&[feed_end()])?.pop().flatten().map_or(Ok(FeedEnd::default()), |value| store::decode(&value))
}
