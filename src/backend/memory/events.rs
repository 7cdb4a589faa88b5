//! Persistent channels' events in memory, for tests and for programs that need no file.

use crate::channel::{Append, ChannelStore, Retention, Span, Step, StoredEvent};
use crate::{Json, Result};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct MemoryEvents {
    logs: Mutex<BTreeMap<Arc<str>, Log>>,
    /// By channel and consumer.
    cursors: Mutex<HashMap<(String, String), u64>>,
}

#[derive(Default)]
struct Log {
    pruned: u64,
    /// The events after `pruned`, each with the time that it was stored.
    events: VecDeque<(Instant, Json)>,
}

impl Log {
    fn span(&self) -> Span {
        Span { pruned: self.pruned, last_seq: self.pruned + self.events.len() as u64 }
    }
}

impl ChannelStore for MemoryEvents {
    fn append(&self, batches: &[Append]) -> Result<Vec<u64>> {
        let mut logs = self.logs.lock();
        let now = Instant::now();
        let append = |batch: &Append| {
            let log = logs.entry(batch.channel.clone()).or_default();
            log.events.extend(batch.events.iter().map(|json| (now, json.clone())));
            log.span().last_seq
        };
        Ok(batches.iter().map(append).collect())
    }

    fn read(&self, channel: &str, after_seq: u64, mut step: Step) -> Result<Vec<StoredEvent>> {
        let mut events = Vec::new();
        if let Some(log) = self.logs.lock().get(channel) {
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
        let logs = self.logs.lock();
        Ok(channels.iter().map(|&channel| logs.get(channel).map(Log::span).unwrap_or_default()).collect())
    }

    fn channels(&self, after: Option<&str>, limit: usize) -> Result<Vec<(String, Span)>> {
        let names = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let logs = self.logs.lock();
        Ok(logs.range::<str, _>(names).take(limit).map(|(name, log)| (name.to_string(), log.span())).collect())
    }

    fn prune(&self, channel: &str, retention: Retention, step: Step) -> Result<u64> {
        let mut logs = self.logs.lock();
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

    fn cursor(&self, channel: &str, consumer: &str) -> Result<u64> {
        Ok(self.cursors.lock().get(&(channel.into(), consumer.into())).copied().unwrap_or(0))
    }

    fn set_cursor(&self, channel: &str, consumer: &str, seq: u64) -> Result<()> {
        let (mut cursors, key) = (self.cursors.lock(), (channel.into(), consumer.into()));
        match seq {
            0 => cursors.remove(&key),
            _ => cursors.insert(key, seq),
        };
        Ok(())
    }

    /// There are no others. Parking lets a close cut the wait short.
    fn wait_for_others(&self, timeout: Duration) -> Result<bool> {
        std::thread::park_timeout(timeout);
        Ok(false)
    }
}
