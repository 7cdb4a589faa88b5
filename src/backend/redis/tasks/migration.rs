//! Migrates the tasks under a prefix from format 1.
//!
//! Meanwhile the keys are in a format of their own, [`UNDER_WAY`]. Every script checks the format, so a process of
//! format 1 fails from the first moment, and none of format 2 sees half a store. Steps conflict over their progress, so
//! any number of processes can make them. The old keys stay as they are until the last step has committed.

use crate::backend::migrate::format1::{MOST_BYTES, MOST_ITEMS};
use crate::backend::migrate::{self, Bundle, Cell, Remaining, Source};
use crate::backend::redis::script::{Call, Schema, Script, script};
use crate::backend::redis::server::Server;
use crate::store::{Key, Store};
use crate::{Error, Result, StoreFault};
use redis::FromRedisValue;
use std::sync::LazyLock;

pub(super) const OLD: &str = "1";
pub(super) const UNDER_WAY: &str = "1 to 2";

/// The keys of format 2, and then those of format 1.
pub(super) const SCHEMA: Schema = Schema {
    name: "tasks",
    format: UNDER_WAY,
    earlier: &[OLD],
    keys: &[
        "bundles",
        "values",
        "order",
        "counters",
        "lanes",
        "feed",
        "reservations",
        "locks",
        "records",
        "cells",
        "index",
        "tallies",
        "waiters",
    ],
};

static BEGIN: LazyLock<Script> = script!("allow-oom", "migration_begin");
static READ: LazyLock<Script> = script!("no-writes", "migration", "migration_read");
static END: LazyLock<Script> = script!("allow-oom", "migration", "migration_end");

/// Whether the server's tasks are yet to be migrated, wholly or in part.
pub(super) fn is_needed(server: &Server) -> Result<bool> {
    let format: Option<String> =
        server.with_link(|link| link.ask(redis::cmd("HGET").arg(&server.keys.names[0]).arg("format")))?;
    Ok(matches!(format.as_deref(), Some(OLD | UNDER_WAY)))
}

/// Both must have been opened with [`SCHEMA`]. It fails if another process makes the very last step.
pub(super) fn run(store: &dyn Store, server: &Server, new_format: &str) -> Result<()> {
    let old = OldKeys(server);
    old.run::<()>(&BEGIN, |call| call.arg(OLD))?;
    let (key, value) = migrate::finished_mark()?;
    loop {
        copy(store, &old)?;
        // A failover may take the last steps back, so each call checks that the copy is whole.
        if old.run(&END, |call| call.arg(&key[..]).arg(&value[..]).arg(new_format))? {
            return Ok(());
        }
    }
}

fn copy(store: &dyn Store, old: &OldKeys) -> Result<()> {
    loop {
        let mut remaining = Remaining::More;
        let outcome = store.write(&mut |transaction| {
            remaining = migrate::step(transaction, old)?;
            Ok(())
        });
        match outcome {
            Ok(()) if remaining == Remaining::Nothing => return Ok(()),
            Ok(()) => {}
            // Others are making the steps.
            Err(Error::Store(error)) if error.fault() == StoreFault::Busy => {}
            Err(error) => return Err(error),
        }
    }
}

struct OldKeys<'a>(&'a Server);

impl OldKeys<'_> {
    fn run<T: FromRedisValue>(&self, script: &'static Script, args: impl Fn(&mut Call) -> &mut Call) -> Result<T> {
        self.0.with_link(|link| link.run(args(&mut self.0.keys.call(link, script))))
    }
}

impl Source for OldKeys<'_> {
    fn bundles(&self, numbers: &[u64]) -> Result<Vec<Bundle>> {
        let found: Vec<Option<Vec<u8>>> = self.run(&READ, |call| call.arg("bundles").list(numbers.iter()))?;
        Ok(found
            .into_iter()
            .map(|records| Bundle { records: records.unwrap_or_default(), updates: Vec::new() })
            .collect())
    }

    fn texts(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        self.run(&READ, |call| call.arg("texts").list(keys.iter().map(|key| &key[..])))
    }

    fn cells(&self, from: &[u8], to: &[u8]) -> Result<Vec<Cell>> {
        let found: Vec<(Vec<u8>, Vec<u8>)> =
            self.run(&READ, |call| call.arg("cells").arg(from).arg(to).arg(MOST_ITEMS).arg(MOST_BYTES))?;
        Ok(found.into_iter().map(|(key, value)| (Key::from_bytes(&key), value)).collect())
    }

    /// Redis had none.
    fn inbox(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
