//! Maps that tasks and callers share, within a tree or under a name.

use super::{Context, Queue};
use crate::id::call_number;
use crate::paged::paged;
use crate::rules::workflow::shared::{self, Change, PAGE, Receipt, Run, Scope};
use crate::runtime::Access;
use crate::task::{Name, check_name};
use crate::{Json, Limit, Result, TaskId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

impl Context {
    /// The map that all the tasks of this tree share. It goes when the tree is purged.
    pub fn tree_map<V>(&mut self) -> SharedMap<V> {
        self.open_map(Scope::Tree(self.record().root()))
    }

    /// The map with this name; see [`Queue::shared_map`].
    pub fn shared_map<V>(&mut self, name: &str) -> SharedMap<V> {
        self.open_map(Scope::Named(name.into()))
    }

    fn open_map<V>(&mut self, scope: Scope) -> SharedMap<V> {
        SharedMap { access: self.access(), run: Some(self.run_for_shared_use()), scope, value: PhantomData }
    }
}

impl Queue {
    /// The map of the tree that this task is in; see [`Context::tree_map`]. Calls on it fail if there
    /// is no such task.
    pub fn tree_map<V>(&self, task: TaskId) -> SharedMap<V> {
        SharedMap { access: Access::outside(self.node()), run: None, scope: Scope::Tree(task), value: PhantomData }
    }

    /// The map with this name, which every node shares. Its entries stay until they are removed.
    /// Calls on it fail unless the name has 1 to 1,024 bytes.
    pub fn shared_map<V>(&self, name: &str) -> SharedMap<V> {
        SharedMap {
            access: Access::outside(self.node()),
            run: None,
            scope: Scope::Named(name.into()),
            value: PhantomData,
        }
    }
}

/// A stored map from text keys of up to 1 KiB to values of up to 256 KiB of JSON.
///
/// Each call is atomic and takes effect at once: it is no part of a round's transaction. A map from a
/// [`Context`] is for that round, and refuses to write once its task is cancelled or its lease is lost.
///
/// ```
/// # use taskloom::{Kind, Queue};
/// const VISIT: Kind<u32> = Kind::new("visit");
/// # let queue = Queue::builder().in_memory()?;
/// queue.register(VISIT, |ctx, n| {
///     let seen = ctx.tree_map();
///     for next in [n * 2 % 11, n * 3 % 11] {
///         if seen.put_if_absent(&next.to_string(), &())? {
///             ctx.spawn(VISIT.task(next))?;
///         }
///     }
///     Ok(())
/// });
/// let root = queue.submit(VISIT.task(1))?;
/// queue.wait_idle()?;
/// assert_eq!(queue.tree_map::<()>(root.id()).list().count(), 10);
/// # Ok::<(), taskloom::Error>(())
/// ```
pub struct SharedMap<V> {
    access: Access,
    /// `None` outside a round.
    run: Option<Run>,
    scope: Scope,
    value: PhantomData<fn(V) -> V>,
}

impl<V: Serialize + DeserializeOwned> SharedMap<V> {
    /// The value under this key.
    pub fn get(&self, key: &str) -> Result<Option<V>> {
        self.get_json(key)?.as_ref().map(Json::decode).transpose()
    }

    /// Sets the value under this key.
    pub fn put(&self, key: &str, value: &V) -> Result<()> {
        self.change(key, Change::Put(encode(value)?)).map(drop)
    }

    /// Sets the value if the key has none, and says whether it did. Of racing callers, one wins.
    ///
    /// If a round wins a key and then fails or crashes before its next commit, the task wins it again
    /// when it runs again, unless someone else has written to the key since. So work that is spawned
    /// for a key is neither lost nor doubled, as long as no checkpoint comes between the two.
    pub fn put_if_absent(&self, key: &str, value: &V) -> Result<bool> {
        self.change(key, Change::PutIfAbsent(encode(value)?))
    }

    /// Replaces the value with `new` if it equals `expected`, and says whether it did. `None` stands for no entry.
    pub fn compare_and_swap(&self, key: &str, expected: Option<&V>, new: Option<&V>) -> Result<bool>
    where
        V: PartialEq,
    {
        let to = new.map(encode).transpose()?;
        // Equal values may have different text, and comparing them is user code, so it is done out here.
        loop {
            let from = self.get_json(key)?;
            if from.as_ref().map(Json::decode::<V>).transpose()?.as_ref() != expected {
                return Ok(false);
            }
            if self.change(key, Change::Swap { from, to: to.clone() })? {
                return Ok(true);
            }
        }
    }

    /// Removes the entry, and says whether there was one.
    pub fn remove(&self, key: &str) -> Result<bool> {
        self.change(key, Change::Remove)
    }

    /// Every entry in order of key, read a page at a time. It ends after an error of the store.
    pub fn list(&self) -> impl Iterator<Item = Result<(String, V)>> + use<V> {
        let map = self.clone();
        let entries = paged(move |after: Option<String>| {
            let scope = map.scope()?;
            let page = map.access.read(|unit| shared::list(unit, &scope, after.as_deref()))?;
            let next = page.get(PAGE - 1).map(|(key, _)| key.clone());
            Ok((page.into_iter().map(Ok).collect(), next))
        });
        entries.map(|entry| entry.and_then(|(key, json)| Ok((key, json.decode()?))))
    }

    /// Removes every entry, in short steps. Entries that are put meanwhile may stay.
    pub fn clear(&self) -> Result<()> {
        let mut after: Option<String> = None;
        loop {
            let (scope, run) = (self.scope()?, self.run);
            after = self.access.write(move |unit| shared::clear(unit, &scope, after.as_deref(), run))?;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    fn scope(&self) -> Result<Scope> {
        if let Scope::Named(name) = &self.scope {
            check_name("map", name)?;
        }
        Ok(self.scope.clone())
    }

    fn get_json(&self, key: &str) -> Result<Option<Json>> {
        Limit::Key.check(key.len())?;
        let scope = self.scope()?;
        self.access.read(|unit| shared::get(unit, &scope, key))
    }

    fn change(&self, key: &str, change: Change) -> Result<bool> {
        Limit::Key.check(key.len())?;
        let (scope, key) = (self.scope()?, Name::new(key));
        let Some(run) = self.run else {
            return self.access.write(move |unit| shared::change(unit, &scope, &key, &change));
        };
        let thread = rustc_hash::FxBuildHasher.hash_one(std::thread::current().id());
        let (receipt, tried) = (Receipt { thread, call: call_number() }, AtomicBool::new(false));
        self.access.write(move |unit| {
            let done = tried.swap(true, SeqCst) && shared::has_receipt(unit, run, receipt)?;
            Ok(done || shared::change_in(unit, run, receipt, &scope, &key, &change)?)
        })
    }
}

fn encode<V: Serialize>(value: &V) -> Result<Json> {
    Json::encode(value, Limit::Shared)
}

impl<V> Clone for SharedMap<V> {
    fn clone(&self) -> Self {
        Self { access: self.access.clone(), scope: self.scope.clone(), ..*self }
    }
}

impl<V> fmt::Debug for SharedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedMap").field(&self.scope).finish()
    }
}
