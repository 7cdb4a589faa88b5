//! What an acknowledged write survives.

use serde::{Deserialize, Serialize};

/// What a write survives once the call that made it has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Durability {
    /// A power cut: every commit is synced to the disk before it is acknowledged.
    #[default]
    PowerLoss,
    /// A crash of any process, a server's too. A power cut may undo the last commits. It damages nothing, unless a
    /// PostgreSQL server has `fsync` off.
    ProcessCrash,
    /// Whatever a server is set up to keep, which may be nothing. Its persistence is not checked.
    /// On SQLite, this is the same as `ProcessCrash`.
    AsConfigured,
}
