//! Persistent channels' events in memory, for tests and for programs that need no file.

use crate::channel::{Append, ChannelStore, Retention, Span, Step, StoredEvent};
use crate::{Json, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct MemoryEvents(Mutex<State>);

#[derive(Default)]
struct State {
    logs: BTreeMap<Arc<str>, Log>,
    /// By channel, and then by consumer.
    cursors: HashMap<String, HashMap<String, u64>>,
    /// The highest seq of any removed channel. New channels begin after it.
    removed_seq: u64,
}

struct Log {
    /// The seq that it began after.
    base: u64,
    pruned: u64,
    /// The events after `pruned`, each with the time that it was stored.
    events: VecDeque<(Instant, Json)>,
}

impl Log {
    fn after(base: u64) -> Self {
        Self { base, pruned: base, events: VecDeque::new() }
    }

    fn span(&self) -> Span {
        Span { pruned: self.pruned, last_seq: self.pruned + self.events.len() as u64 }
    }
}

impl ChannelStore for MemoryEvents {
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>> {
        let State { logs, removed_seq, .. } = &mut *self.0.lock();
        let now = Instant::now();
        let append = |batch: &Append| {
            let log = logs.entry(batch.channel.clone()).or_insert_with(|| Log::after(*removed_seq));
            log.events.extend(batch.events.iter().map(|json| (now, json.clone())));
            log.span().last_seq
        };
        Ok(batches.iter().map(append).collect())
    }

    fn read(&self, channel: &str, after_seq: u64, mut step: Step) -> Result<Vec<StoredEvent>> {
        let mut events = Vec::new();
        if let Some(log) = self.0.lock().logs.get(channel) {
            let after_seq = after_seq.clamp(log.pruned, log.span().last_seq);
            for ((_, json), seq) in log.events.range((after_seq - log.pruned) as usize..).zip(after_seq + 1..) {
                events.push(StoredEvent { seq, json: json.as_str().into() });
                if !step.spend(json.len()) {
                    break;
                }
            }
        }
        Ok(events)
    }

    fn spans(&self, channels: &[&str]) -> Result<Vec<Span>> {
        let logs = &self.0.lock().logs;
        Ok(channels.iter().map(|&channel| logs.get(channel).map(Log::span).unwrap_or_default()).collect())
    }

    fn leaps(&self, channel: &str) -> Result<Vec<Range<u64>>> {
        let state = self.0.lock();
        let base = state.logs.get(channel).map_or(state.removed_seq, |log| log.base);
        Ok(Vec::from_iter((base > 0).then_some(1..base + 1)))
    }

    fn channels(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, Span)>> {
        let names = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let logs = &self.0.lock().logs;
        Ok(logs.range::<str, _>(names).take(limit).map(|(name, log)| (name.to_string(), log.span())).collect())
    }

    fn prune(&self, channel: &str, retention: Retention, step: Step) -> Result<u64> {
        let logs = &mut self.0.lock().logs;
        let Some(log) = logs.get_mut(channel) else { return Ok(0) };
        let now = Instant::now();
        let oldest = log.events.iter().zip((0..log.events.len() as u64).rev()).take(step.events);
        let count = oldest.take_while(|&((at, _), newer)| retention.expires(now - *at, newer)).count();
        log.events.drain(..count);
        if log.events.len() <= log.events.capacity() / 4 {
            log.events.shrink_to(log.events.len() * 2);
        }
        log.pruned += count as u64;
        Ok(count as u64)
    }

    fn remove_if_empty(&self, channel: &str) -> Result<bool> {
        let mut state = self.0.lock();
        let span = state.logs.get(channel).map(Log::span).unwrap_or_default();
        if span.pruned < span.last_seq {
            return Ok(false);
        }
        state.removed_seq = state.removed_seq.max(span.last_seq);
        state.logs.remove(channel);
        state.cursors.remove(channel);
        Ok(true)
    }

    fn cursor(&self, channel: &str, consumer: &str) -> Result<u64> {
        Ok(self.0.lock().cursors.get(channel).and_then(|cursors| cursors.get(consumer)).copied().unwrap_or(0))
    }

    fn set_cursor(&self, channel: &str, consumer: &str, seq: u64) -> Result<()> {
        let mut state = self.0.lock();
        let cursors = state.cursors.entry(channel.into()).or_default();
        match seq {
            0 => cursors.remove(consumer),
            _ => cursors.insert(consumer.into(), seq),
        };
        if cursors.is_empty() {
            state.cursors.remove(channel);
        }
        Ok(())
    }

    /// There are no others. Parking lets a close cut the wait short.
    fn wait_for_others(&self, timeout: Duration) -> Result<bool> {
        std::thread::park_timeout(timeout);
        Ok(false)
    }
}
