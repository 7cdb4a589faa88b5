//! Refuses a server that cannot keep our tables, or could lose what it acknowledges.

use super::link::Link;
use super::statement::Statement;
use crate::backend::remote::trouble::{Tried, Trouble};
use crate::{Durability, StoreFault};

const OLDEST_MAJOR: i32 = 14;

const FACTS: &str = "SELECT current_setting('server_version_num')::int4 / 10000, current_setting('server_encoding'), \
    current_setting('fsync')::bool, pg_is_in_recovery(), current_setting('transaction_read_only')::bool, pg_backend_pid()";

/// It also finds out whether the connection is pooled.
pub(super) fn check(link: &mut Link, durability: Durability) -> Tried<()> {
    let facts = link.query(&Statement::new(FACTS))?;
    let (major, encoding, syncs, is_standby, is_read_only, process_id): (i32, &str, bool, bool, bool, i32) =
        facts.one()?;
    link.is_pooled = process_id != link.stated_process_id;
    if is_standby || is_read_only {
        let why = if is_standby { "it is a standby, not the primary" } else { "it is set to be read-only" };
        return Err(Trouble::NotNow(link.peer.error(StoreFault::Unavailable, why)));
    }
    let flaw = if major < OLDEST_MAJOR {
        format!("it is version {major}, and taskloom needs {OLDEST_MAJOR} or later")
    } else if encoding != "UTF8" {
        format!("the database's encoding is {encoding}, and taskloom needs UTF8")
    } else if durability == Durability::PowerLoss && !syncs {
        "its fsync is off, which cannot keep Durability::PowerLoss; set fsync to on, or choose Durability::ProcessCrash"
            .into()
    } else {
        return Ok(());
    };
    Err(link.peer.error(StoreFault::Unusable, flaw).into())
}

/// The weakest `synchronous_commit` that keeps a durability.
pub(super) fn least_synchronous_commit(durability: Durability) -> &'static str {
    match durability {
        Durability::PowerLoss => "on",
        // With `off` a commit is acknowledged while it is only in the server's memory, which its crash would lose.
        Durability::ProcessCrash => "local",
        Durability::AsConfigured => "off",
    }
}
