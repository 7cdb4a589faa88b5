//! A real store, wrapped so that its calls can fail and its commits are mirrored.

use super::mirror::Commit;
use super::site::Common;
use crate::backend::memory::tasks::MemoryTasks;
use crate::store::{Key, Shared, Source, Store, Tally, Value, Walk, Writes};
use crate::task::Name;
use crate::task::record::Record;
use crate::time::Time;
use crate::{Error, NodeId, Result, StoreFault, TaskId};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call is refused.
    Refused,
    /// The unit's read with this number fails, or else its commit.
    Midway(u32),
    /// The commit is in doubt, and did not take effect.
    Lost,
    /// The commit is in doubt, and took effect.
    Unanswered,
    /// The node's process dies just before the call.
    Crash,
}

/// What happens to the calls of the taps that share it.
#[derive(Default)]
pub struct Wire {
    pub calls: AtomicU64,
    /// The number of the call that is to fail, and how.
    fault: Mutex<Option<(u64, Fault)>>,
    pub faults: AtomicU64,
    /// Each unit is run once in vain.
    pub repeats: AtomicBool,
    crashed: AtomicBool,
}

impl Wire {
    /// Lets this many calls through, and fails the next.
    pub fn fail_after(&self, calls: u64, fault: Fault) {
        *self.fault.lock() = Some((self.calls.load(SeqCst) + calls, fault));
    }

    pub fn mend(&self) {
        self.fault.lock().take();
    }

    pub fn crash(&self) {
        self.crashed.store(true, SeqCst);
    }

    pub fn has_crashed(&self) -> bool {
        self.crashed.load(SeqCst)
    }

    fn next_call(&self) -> Option<Fault> {
        let call = self.calls.fetch_add(1, SeqCst);
        let (_, fault) = self.fault.lock().take_if(|(at, _)| *at <= call)?;
        self.faults.fetch_add(1, SeqCst);
        self.crashed.fetch_or(fault == Fault::Crash, SeqCst);
        Some(fault)
    }
}

pub struct Tap {
    store: Arc<dyn Store>,
    /// A node cannot be killed on its own, so after its crash it runs on against this, which nobody reads.
    limbo: MemoryTasks,
    common: Arc<Common>,
    wire: Arc<Wire>,
    is_shared: bool,
    own_commits: AtomicU64,
    /// The foreign commits that a wait for a change has told of.
    told: AtomicU64,
}

impl Tap {
    pub fn new(store: Arc<dyn Store>, common: Arc<Common>, wire: Arc<Wire>, is_shared: bool) -> Self {
        Self { store, limbo: MemoryTasks::default(), common, wire, is_shared, own_commits: 0.into(), told: 0.into() }
    }

    fn view<'a>(&self, source: &'a mut dyn Source, commits: u64, fault: Option<Fault>) -> View<'a> {
        View {
            source,
            now: *self.common.clock.lock(),
            version: self.store.shared().is_none().then(|| commits.saturating_sub(self.own_commits.load(SeqCst))),
            reads_left: if let Some(Fault::Midway(reads)) = fault { reads } else { u32::MAX },
        }
    }

    fn refuse_if_due(&self) -> Result<()> {
        self.wire.next_call().map_or(Ok(()), |_| Err(failure(StoreFault::Unavailable)))
    }
}

fn failure(fault: StoreFault) -> Error {
    Error::store(fault, "the test failed this call")
}

impl Store for Tap {
    fn write(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<Writes>) -> Result<()> {
        let fault = self.wire.next_call();
        if self.wire.has_crashed() {
            return self.limbo.write(work);
        }
        let mut mirror = self.common.mirror.lock();
        let commits = mirror.commits;
        let mut in_vain = |fault| {
            self.store
                .write(&mut |source| work(&mut self.view(source, commits, fault)).and(Err(failure(StoreFault::Busy))))
        };
        match fault {
            Some(Fault::Refused) => return Err(failure(StoreFault::Unavailable)),
            Some(Fault::Midway(_)) => return in_vain(fault),
            Some(Fault::Lost) => return in_vain(None).or(Err(failure(StoreFault::InDoubt))),
            _ if self.wire.repeats.load(SeqCst) => _ = in_vain(None),
            _ => {}
        }
        let mut commit = None;
        self.store.write(&mut |source| {
            let mut view = self.view(source, commits, None);
            let writes = work(&mut view)?;
            commit = (!writes.is_empty()).then_some(Commit::of(&writes, view.now.unwrap_or_default()));
            Ok(writes)
        })?;
        if let Some(commit) = commit {
            self.own_commits.fetch_add(1, SeqCst);
            mirror.apply(commit);
        }
        fault.map_or(Ok(()), |_| Err(failure(StoreFault::InDoubt)))
    }

    fn read(&self, work: &mut dyn FnMut(&mut dyn Source) -> Result<()>) -> Result<()> {
        let fault = self.wire.next_call();
        if self.wire.has_crashed() {
            return self.limbo.read(work);
        }
        let mut run = || self.store.read(&mut |source| work(&mut self.view(source, 0, fault)));
        match fault {
            None if self.wire.repeats.load(SeqCst) => run().and_then(|()| run()),
            None => run(),
            Some(Fault::Refused) => Err(failure(StoreFault::Unavailable)),
            Some(_) => run().and(Err(failure(StoreFault::Unavailable))),
        }
    }

    fn shared(&self) -> Option<&dyn Shared> {
        self.is_shared.then_some(self)
    }
}

impl Shared for Tap {
    fn wait_for_change(&self, timeout: Duration) -> Result<bool> {
        self.refuse_if_due()?;
        if let Some(shared) = self.store.shared() {
            return shared.wait_for_change(timeout);
        }
        let began = std::time::Instant::now();
        while began.elapsed() < timeout {
            let mirror = self.common.mirror.lock();
            let foreign = mirror.commits - self.own_commits.load(SeqCst);
            drop(mirror);
            if self.told.swap(foreign, SeqCst) != foreign {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(false)
    }

    fn attend(&self, node: NodeId) -> Result<Box<dyn Send>> {
        self.refuse_if_due()?;
        self.store.shared().map_or(Ok(Box::new(())), |shared| shared.attend(node))
    }

    fn is_gone(&self, node: NodeId) -> bool {
        self.common.gone.lock().contains(&node)
    }
}

struct View<'a> {
    source: &'a mut dyn Source,
    now: Option<Time>,
    /// The foreign version, if the store has none of its own.
    version: Option<u64>,
    reads_left: u32,
}

impl View<'_> {
    /// Only one read fails, so a rule that passes over the error goes on.
    fn source(&mut self) -> Result<&mut dyn Source> {
        self.reads_left = self.reads_left.wrapping_sub(1);
        if self.reads_left == u32::MAX { Err(failure(StoreFault::Unavailable)) } else { Ok(self.source) }
    }
}

impl Source for View<'_> {
    fn now(&mut self, local: Time) -> Result<Time> {
        let real = self.source.now(local)?;
        Ok(*self.now.get_or_insert(real))
    }

    fn foreign_version(&mut self) -> Result<u64> {
        let real = self.source()?.foreign_version()?;
        Ok(self.version.unwrap_or(real))
    }

    fn is_exclusive(&self) -> bool {
        self.source.is_exclusive()
    }

    fn rollbacks(&self) -> u64 {
        self.source.rollbacks()
    }

    fn reserve(&mut self, count: u64) -> Result<u64> {
        self.source()?.reserve(count)
    }

    fn records(&mut self, ids: &[TaskId], found: &mut dyn FnMut(Record)) -> Result<()> {
        self.source()?.records(ids, found)
    }

    fn cells(&mut self, keys: &[Key]) -> Result<Vec<Option<Value>>> {
        self.source()?.cells(keys)
    }

    fn walk(&mut self, walks: &[Walk]) -> Result<Vec<Vec<(Key, Value)>>> {
        self.source()?.walk(walks)
    }

    fn expect_cells(&mut self, keys: &mut dyn Iterator<Item = Key>) -> Result<()> {
        self.source()?.expect_cells(keys)
    }

    fn expect_walks(&mut self, walks: &mut dyn Iterator<Item = Walk>) -> Result<()> {
        self.source()?.expect_walks(walks)
    }

    fn inbox(&mut self) -> Result<Vec<Record>> {
        self.source()?.inbox()
    }

    fn inbox_room(&mut self) -> Result<usize> {
        self.source()?.inbox_room()
    }

    fn tallies(&mut self, kinds: Option<&[Name]>) -> Result<Vec<(Name, Tally)>> {
        self.source()?.tallies(kinds)
    }
}
