//! The kinds that a node handles or pulls. Each keeps its index for the life of the node.

use crate::store::KindSet;
use crate::task::Name;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct Kinds(pub RwLock<KindList>);

#[derive(Default)]
pub(crate) struct KindList {
    pub all: Vec<KnownKind>,
    pub indexes: FxHashMap<Name, usize>,
    pub topics: KindSet,
}

pub(crate) struct KnownKind {
    pub name: Name,
    pub is_handled: bool,
    pub is_pulled: bool,
    /// The index of the section of the pool that runs it, if it is handled.
    pub section: usize,
}

impl Kinds {
    /// Has `mark` note the kind's use, with its index. Says whether it is new.
    pub fn add(&self, name: &str, mark: impl FnOnce(usize, &mut KnownKind)) -> bool {
        let KindList { all, indexes, topics } = &mut *self.0.write();
        let index = *indexes.entry(name.into()).or_insert(all.len());
        let is_new = index == all.len();
        if is_new {
            all.push(KnownKind { name: name.into(), is_handled: false, is_pulled: false, section: 0 });
            topics.add(KindSet::of(name));
        }
        mark(index, &mut all[index]);
        is_new
    }

    pub fn name(&self, index: usize) -> Name {
        self.0.read().all[index].name.clone()
    }

    pub fn section(&self, index: usize) -> usize {
        self.0.read().all[index].section
    }

    /// The names of all from this index on.
    pub fn names(&self, from: usize) -> Vec<Name> {
        self.0.read().all[from..].iter().map(|kind| kind.name.clone()).collect()
    }

    pub fn handled(&self) -> Vec<Name> {
        self.0.read().all.iter().filter(|kind| kind.is_handled).map(|kind| kind.name.clone()).collect()
    }
}
