//! One real store, and what its taps share.

use super::mirror::Mirror;
use super::tap::{Tap, Wire};
use crate::backend::memory::tasks::MemoryTasks;
use crate::backend::sqlite::tasks::SqliteTasks;
use crate::rules::{Unit, audit};
use crate::store::Store;
use crate::time::Time;
use crate::{Durability, NodeId, Result, TaskRecord};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;

pub enum Backend {
    /// The memory store as users have it, with one node.
    Memory,
    /// The memory store made to serve several nodes, which is the quickest way through the rules.
    SharedMemory,
    Sqlite,
    #[cfg(feature = "redis")]
    Redis(super::redis::Server),
}

impl Backend {
    /// Each one that several nodes can share.
    pub fn shared() -> Vec<Self> {
        vec![
            Self::SharedMemory,
            Self::Sqlite,
            #[cfg(feature = "redis")]
            Self::redis(),
        ]
    }

    #[cfg(feature = "redis")]
    pub fn redis() -> Self {
        Self::Redis(super::redis::Server::start(""))
    }
}

#[derive(Default)]
pub struct Common {
    /// Held through each write, so that it learns of commits in their order.
    pub mirror: Mutex<Mirror>,
    /// The time, if the test sets it.
    pub clock: Mutex<Option<Time>>,
    /// The nodes whose processes are known to have died.
    pub gone: Mutex<HashSet<NodeId>>,
}

pub struct Site {
    pub common: Arc<Common>,
    pub is_shared: bool,
    open: Box<dyn Fn() -> Arc<dyn Store> + Send + Sync>,
    /// The test's own way in, which never fails.
    own: Tap,
}

impl Site {
    /// An empty store.
    pub fn new(backend: &Backend) -> Self {
        let open: Box<dyn Fn() -> Arc<dyn Store> + Send + Sync> = match backend {
            Backend::Memory | Backend::SharedMemory => {
                let store = Arc::new(MemoryTasks::default());
                Box::new(move || store.clone())
            }
            Backend::Sqlite => {
                let dir = tempfile::tempdir().unwrap();
                Box::new(move || Arc::new(SqliteTasks::open(&dir.path().join("db"), Durability::ProcessCrash).unwrap()))
            }
            #[cfg(feature = "redis")]
            Backend::Redis(server) => {
                use crate::backend::redis::{Address, tasks::RedisTasks};
                server.run::<()>("FLUSHALL");
                let url = server.url();
                Box::new(move || {
                    Arc::new(RedisTasks::open(Address::parse(&url).unwrap(), Durability::AsConfigured).unwrap())
                })
            }
        };
        let (common, is_shared) = (Arc::<Common>::default(), !matches!(backend, Backend::Memory));
        Self { own: Tap::new(open(), common.clone(), Arc::default(), is_shared), common, is_shared, open }
    }

    /// The store for one more node.
    pub fn tap(&self, wire: &Arc<Wire>) -> Box<dyn Store> {
        Box::new(Tap::new((self.open)(), self.common.clone(), wire.clone(), self.is_shared))
    }

    /// The test's own way in.
    pub fn store(&self) -> &dyn Store {
        &self.own
    }

    /// Commits a rule, as a node with no work of its own would.
    pub fn write(&self, rule: impl Fn(&mut Unit) -> Result<()>) {
        let stored = self.own.write(&mut |source| {
            let mut unit = Unit::new(source, Time::now(), self.is_shared)?;
            rule(&mut unit)?;
            Ok(unit.finish()?.0)
        });
        stored.unwrap();
    }

    pub fn read<T>(&self, rule: impl Fn(&mut Unit) -> Result<T>) -> T {
        let mut value = None;
        let mut work = |source: &mut dyn crate::store::Source| {
            rule(&mut Unit::new(source, Time::now(), false)?).map(|found| value = Some(found))
        };
        self.own.read(&mut work).unwrap();
        value.unwrap()
    }

    /// Panics unless every commit so far was lawful, and the store is in order and holds just what they wrote.
    pub fn audit(&self) -> Vec<TaskRecord> {
        let mirror = self.common.mirror.lock();
        assert!(mirror.breaches.is_empty(), "{:#?}", mirror.breaches);
        let ids: Vec<_> = mirror.ever.iter().copied().collect();
        let records = self.read(|unit| audit::audit(unit, &ids));
        let gist = |record: &crate::task::record::Record| {
            (record.id, record.seq, record.phase, record.claims, record.extra().commits, record.weight())
        };
        let (stored, written) = (records.iter().map(|record| gist(&record.0)), mirror.records.values().map(gist));
        assert_eq!(stored.collect::<Vec<_>>(), written.collect::<Vec<_>>(), "the store differs from what was written");
        records
    }

    pub fn assert_empty(&self) {
        assert!(self.audit().is_empty());
        assert_eq!(self.read(audit::leftovers), []);
    }
}
