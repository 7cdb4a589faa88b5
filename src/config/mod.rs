//! A queue's settings that are data, with their defaults and their checks.

mod load;
pub(crate) mod pools;
mod service_links;

use crate::Durability;
use pools::MOST_WORKERS;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The location of a store in memory.
pub(crate) const MEMORY: &str = ":memory:";

const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// Every setting of a [`Builder`](crate::Builder) that is data, and where the store is.
///
/// It deserializes from TOML, JSON or any other self-describing source, and [`with_env`](Self::with_env)
/// lays `TASKLOOM_*` variables over it. Each key is optional. An unknown key or a bad value is an error
/// that names the key. The store may hold a password, so no error and no `Debug` of ours shows it.
///
/// | Key | Value | Sets |
/// |---|---|---|
/// | `store` | a path, a URL or `:memory:` | what [`open_configured`](crate::Builder::open_configured) opens |
/// | `workers` | a number | [`workers`](crate::Builder::workers) |
/// | `pools` | a table by name, each with `workers` and `kinds` | [`pool`](crate::Builder::pool) |
/// | `durability` | a [`Durability`] in snake case | [`durability`](crate::Builder::durability) |
/// | `lease` | a duration, like `30s` | [`lease`](crate::Builder::lease) |
/// | `max_queued` | a number or `none` | [`max_queued`](crate::Builder::max_queued) |
/// | `retention` | a duration or `none` | [`retention`](crate::Builder::retention) |
/// | `retention_completed`, `retention_failed`, `retention_cancelled` | a duration or `none` | [`retention_for`](crate::Builder::retention_for) |
/// | `keep_finished` | a number | [`keep_finished`](crate::Builder::keep_finished) |
/// | `rest_after`, `rest_for` | a number, a duration | [`rest_after`](crate::Builder::rest_after) |
///
/// ```
/// let config: taskloom::Config = serde_json::from_str(r#"{"store": ":memory:", "retention": "7d"}"#)?;
/// let queue = config.with_env()?.builder().open_configured()?;
/// # Ok::<(), taskloom::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Config {
    store: Option<Hidden>,
    pub(crate) workers: usize,
    pub(crate) pools: pools::ReservedPools,
    pub(crate) durability: Durability,
    pub(crate) lease: Duration,
    pub(crate) max_queued: Option<u64>,
    pub(crate) retention: Option<Duration>,
    /// Each of these three goes before `retention`. `Duration::MAX` is for ever.
    pub(crate) retention_completed: Option<Duration>,
    pub(crate) retention_failed: Option<Duration>,
    pub(crate) retention_cancelled: Option<Duration>,
    pub(crate) has_retention_for_live_tasks: bool,
    pub(crate) keep_finished: Option<u64>,
    pub(crate) rest_after: u32,
    pub(crate) rest_for: Duration,
}

/// A location, which may hold a password.
#[derive(Clone, PartialEq, Eq)]
struct Hidden(PathBuf);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            store: None,
            workers: std::thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS),
            pools: Default::default(),
            durability: Durability::default(),
            lease: Duration::from_secs(30),
            max_queued: None,
            retention: None,
            retention_completed: None,
            retention_failed: None,
            retention_cancelled: None,
            has_retention_for_live_tasks: false,
            keep_finished: None,
            rest_after: 100,
            rest_for: Duration::from_secs(1),
        }
    }
}

impl Config {
    /// The store's path or URL as it was written, password and all, for opening channels beside the queue.
    /// `None` if there is none, or it is `:memory:`.
    pub fn store(&self) -> Option<&Path> {
        self.store.as_ref().map(|location| &*location.0).filter(|_| !self.is_in_memory())
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.store.as_ref().is_some_and(|location| location.0.as_os_str() == MEMORY)
    }

    /// What an acknowledged write survives.
    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// How long completed, failed and cancelled tasks are kept, unless all are kept for ever, which is `Duration::MAX`.
    pub(crate) fn retentions(&self) -> Option<[Duration; 3]> {
        let ages = [self.retention_completed, self.retention_failed, self.retention_cancelled];
        let ages = ages.map(|own| own.or(self.retention).unwrap_or(Duration::MAX));
        (ages != [Duration::MAX; 3]).then_some(ages)
    }

    /// Each check is of one setting alone, so that a loader can check after every key and blame that key.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if !(1..=MOST_WORKERS).contains(&self.workers) {
            Err("workers must be from 1 to 4,096; a queue with no handlers starts none")
        } else if self.lease < SHORTEST_LEASE {
            Err("lease must be at least 100 ms")
        } else if self.max_queued == Some(0) {
            Err("max_queued must be at least 1")
        } else if self.has_retention_for_live_tasks {
            Err("a retention is for completed, failed or cancelled tasks; a live one is never purged")
        } else if self.rest_after == 0 {
            Err("rest_after must be at least 1 failure")
        } else {
            self.pools.check()
        }
    }
}
