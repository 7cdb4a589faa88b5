//! One channel's seqs, ring and subscriber queues, under one lock.
//!
//! The ring and the queues share [`Chunk`]s. A queue is sent each chunk once, when it is opened, and
//! its reader then follows the chunk as it fills, so most publishes touch no queue at all.
//!
//! No user code runs under the lock: filters run before it is taken for good, and whatever a
//! publish or a close pushes out is dropped after it is released.

use crate::channel::chunk::{Chunk, Slot};
use crate::channel::source::Filter;
use crate::channel::waker::{Sleepers, Waker};
use crate::channel::{ChannelInfo, Span};
use crate::guard::Guarded;
use crate::{Limit, Result};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const LARGEST_CHUNK: usize = 128;

/// How many events the ring and each subscriber's queue hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capacities {
    pub ring: usize,
    pub queue: usize,
}

impl Capacities {
    /// Overflow drops a chunk at a time, so a chunk is a small part of a queue.
    fn chunk(self) -> usize {
        (self.queue / 32).clamp(1, LARGEST_CHUNK)
    }

    /// Chunks double from one slot, so that a quiet channel stays small. This many are undersized.
    fn small_chunks(self) -> usize {
        self.chunk().next_power_of_two().ilog2() as usize
    }

    /// How many full-sized chunks hold a queue's worth even when the newest has just one event.
    fn queued_chunks(self) -> usize {
        (self.queue - 1).div_ceil(self.chunk()) + 1
    }
}

/// Where a channel's seqs stand.
#[derive(Clone, Copy, Default)]
pub(super) struct Seqs {
    /// The seq before its first event: 0, unless it began above forgotten channels.
    pub origin: u64,
    pub last: u64,
}

/// An event that a filter picked.
pub(super) struct Pick<E> {
    pub seq: u64,
    /// How many the filter picked before it. A gap in these is what the subscriber lost.
    pub ordinal: u64,
    pub value: Arc<Guarded<E>>,
}

/// A subscriber's bounded queue. It keeps a receiver in order to drop the oldest.
struct Queue<T> {
    id: u64,
    sender: Sender<T>,
    oldest: Receiver<T>,
}

impl<T> Queue<T> {
    fn new(id: u64, capacity: usize) -> (Self, Receiver<T>) {
        let (sender, receiver) = crossbeam_channel::bounded(capacity);
        (Self { id, sender, oldest: receiver.clone() }, receiver)
    }

    /// Adds `item`, first evicting until fewer than `limit` are queued. `limit` is at most the
    /// capacity and there is one sender, so the send cannot fail.
    fn push(&self, item: T, limit: usize, mut evicted: impl FnMut(T)) {
        while self.sender.len() >= limit {
            self.oldest.try_recv().into_iter().for_each(&mut evicted);
        }
        let _ = self.sender.try_send(item);
    }
}

struct Filtered<E> {
    queue: Queue<Pick<E>>,
    filter: Filter<E>,
    picked: u64,
}

/// What a new subscriber starts with.
pub(super) struct Joined<E> {
    pub id: u64,
    /// The chunks that have the seqs from `first_seq`, the newest of which may still be filling.
    pub backlog: VecDeque<Arc<Chunk<E>>>,
    pub first_seq: u64,
    pub last_seq: u64,
    /// How many events lie between its cursor and `first_seq`.
    pub missed: u64,
    pub feed: Feed<E>,
}

/// The receiving end of a subscriber's queue.
pub(super) enum Feed<E> {
    Chunks(Receiver<Arc<Chunk<E>>>),
    Picks(Receiver<Pick<E>>, Filter<E>),
}

pub(super) struct Log<E> {
    pub name: Arc<str>,
    pub run_id: u64,
    capacities: Capacities,
    created: Instant,
    /// Microseconds from `created` until a handle or a subscriber last went.
    touched: AtomicU64,
    state: Mutex<State<E>>,
}

struct State<E> {
    seqs: Seqs,
    /// The chunk that is being filled is at the back, even if the ring's capacity is 0.
    ring: VecDeque<Arc<Chunk<E>>>,
    chunks_opened: usize,
    plain: Vec<Queue<Arc<Chunk<E>>>>,
    /// In order of id.
    filtered: Vec<Filtered<E>>,
    last_id: u64,
    sleepers: Sleepers,
    dropped: u64,
}

impl<E> Log<E> {
    pub fn new(name: Arc<str>, run_id: u64, capacities: Capacities, seqs: Seqs) -> Self {
        let state = State {
            seqs,
            ring: VecDeque::new(),
            chunks_opened: 0,
            plain: Vec::new(),
            filtered: Vec::new(),
            last_id: 0,
            sleepers: Sleepers::default(),
            dropped: 0,
        };
        Self { name, run_id, capacities, created: Instant::now(), touched: 0.into(), state: Mutex::new(state) }
    }

    pub fn publish(&self, value: E) -> u64 {
        // Declared before the lock, and so dropped after it.
        let (mut old_chunks, mut old_picks) = (Vec::new(), Vec::new());
        let value = Guarded::new(value);
        let mut state = self.state.lock();
        let slot =
            if state.filtered.is_empty() { Slot::Inline(value) } else { self.offer(&mut state, value, &mut old_picks) };
        state.seqs.last += 1;
        let seq = state.seqs.last;
        match state.ring.back() {
            Some(chunk) if chunk.seqs().contains(&seq) => chunk.fill(seq, slot),
            _ => self.open_chunk(&mut state, slot, &mut old_chunks),
        }
        if !state.sleepers.is_empty() {
            let sleepers = std::mem::take(&mut state.sleepers);
            drop(state);
            sleepers.wake();
        }
        seq
    }

    /// Shows the next event to every filter, and queues it for those that want it. The lock is
    /// released while they run, so it goes round again for any that joined meanwhile.
    #[inline(never)]
    fn offer(&self, state: &mut MutexGuard<'_, State<E>>, value: Guarded<E>, old: &mut Vec<Pick<E>>) -> Slot<E> {
        let mut wanted_by = SmallVec::<[u64; 8]>::new();
        let mut asked = 0;
        while state.filtered.last().is_some_and(|newest| newest.queue.id > asked) {
            let unasked = state.filtered.iter().filter(|each| each.queue.id > asked);
            let filters: SmallVec<[_; 8]> = unasked.map(|each| (each.queue.id, each.filter.clone())).collect();
            asked = state.last_id;
            MutexGuard::unlocked(state, || {
                wanted_by.extend(filters.into_iter().filter(|(_, filter)| filter.wants(&value)).map(|(id, _)| id));
            });
        }
        if wanted_by.is_empty() {
            return Slot::Inline(value);
        }
        let (seq, value) = (state.seqs.last + 1, Arc::new(value));
        for each in state.filtered.iter_mut().filter(|each| wanted_by.binary_search(&each.queue.id).is_ok()) {
            let pick = Pick { seq, ordinal: each.picked, value: value.clone() };
            each.queue.push(pick, self.capacities.queue, |pick| old.push(pick));
            each.picked += 1;
        }
        state.dropped += old.len() as u64;
        Slot::Own(value)
    }

    /// Starts a chunk with the newest event, and sends it to the ring and to every plain queue.
    #[inline(never)]
    fn open_chunk(&self, state: &mut State<E>, slot: Slot<E>, old: &mut Vec<Arc<Chunk<E>>>) {
        let seq = state.seqs.last;
        let (small, full) = (self.capacities.small_chunks(), self.capacities.queued_chunks());
        let len = if state.chunks_opened < small { 1 << state.chunks_opened } else { self.capacities.chunk() };
        let chunk = Arc::new(Chunk::new(seq, len));
        chunk.fill(seq, slot);
        state.chunks_opened = state.chunks_opened.saturating_add(1);

        // Undersized chunks have room of their own until enough full ones have come to replace them.
        let limit = if state.chunks_opened < small + full { small + full } else { full };
        for queue in &state.plain {
            queue.push(chunk.clone(), limit, |lost| {
                state.dropped += lost.seqs().end - lost.seqs().start;
                old.push(lost);
            });
        }

        let first_kept = self.span(state).pruned + 1;
        while state.ring.front().is_some_and(|oldest| oldest.seqs().end <= first_kept) {
            old.extend(state.ring.pop_front());
        }
        state.ring.push_back(chunk);
    }

    fn span(&self, state: &State<E>) -> Span {
        let last_seq = state.seqs.last;
        let before_ring = state.ring.front().map_or(last_seq, |oldest| oldest.seqs().start - 1);
        Span { pruned: before_ring.max(last_seq.saturating_sub(self.capacities.ring as u64)), last_seq }
    }

    /// Adds a subscriber. Its backlog is taken under the same lock, so the two meet exactly.
    pub fn join(&self, after_seq: u64, filter: Option<&Filter<E>>) -> Result<Joined<E>> {
        Limit::Name.check(self.name.len())?;
        let mut state = self.state.lock();
        let span = self.span(&state);
        span.admit(after_seq)?;
        let cursor = if after_seq == 0 { state.seqs.origin } else { after_seq };
        let first_seq = cursor.max(span.pruned) + 1;
        let backlog = state.ring.iter().filter(|chunk| chunk.seqs().end > first_seq).cloned().collect();
        state.last_id += 1;
        let id = state.last_id;
        let feed = if let Some(filter) = filter {
            let (queue, picks) = Queue::new(id, self.capacities.queue);
            state.filtered.push(Filtered { queue, filter: filter.clone(), picked: 0 });
            Feed::Picks(picks, filter.clone())
        } else {
            let (queue, chunks) = Queue::new(id, self.capacities.small_chunks() + self.capacities.queued_chunks());
            state.plain.push(queue);
            Feed::Chunks(chunks)
        };
        Ok(Joined { id, backlog, first_seq, last_seq: span.last_seq, missed: first_seq - 1 - cursor, feed })
    }

    /// Removes a subscriber, which can still read all that was published until now.
    pub fn leave(&self, id: u64, waker: &Arc<Waker>) {
        let mut state = self.state.lock();
        let plain = state.plain.extract_if(.., |queue| queue.id == id).next();
        let filtered = state.filtered.extract_if(.., |each| each.queue.id == id).next();
        state.sleepers.remove(waker);
        // Under the lock, so that a reader who sees a later event also sees its end.
        waker.close_at(state.seqs.last);
        drop(state);
        drop((plain, filtered));
    }

    /// Asks for a wake-up at the next publish, unless `seq` is already out. Says whether it did.
    pub fn wake_when(&self, seq: u64, waker: &Arc<Waker>) -> bool {
        let mut state = self.state.lock();
        let waits = state.seqs.last < seq;
        if waits {
            state.sleepers.add(waker);
        }
        waits
    }

    pub fn seqs(&self) -> Seqs {
        self.state.lock().seqs
    }

    pub fn last_seq(&self) -> u64 {
        self.seqs().last
    }

    pub fn info(&self) -> ChannelInfo {
        let state = self.state.lock();
        ChannelInfo::new(&self.name, self.span(&state), state.plain.len() + state.filtered.len(), state.dropped)
    }

    pub fn touch(&self) {
        self.touched.fetch_max(self.created.elapsed().as_micros() as u64, Ordering::Relaxed);
    }

    /// How long before `now` a handle or a subscriber last went.
    pub fn idle(&self, now: Instant) -> Duration {
        now.duration_since(self.created).saturating_sub(Duration::from_micros(self.touched.load(Ordering::Relaxed)))
    }
}
