//! Checks that a new connection can use our keys, and makes their numbers leap after a restart or a failover.

use super::fitness::Fit;
use super::link::{Link, Tried, Trouble, UnrecordedHistory};
use super::script::{Keys, Script, script};
use crate::StoreFault;
use redis::Value;
use std::sync::LazyLock;

static CHECK: LazyLock<Script> = script!("no-writes", "greet", "history", "history_check");
static RECORD: LazyLock<Script> = script!("allow-oom", "greet", "history", "history_record");

/// Writes only if the server's history is new. If the server refuses that, the connection is left able to read.
///
/// `highest` is the highest number that this process has had from these keys.
pub(super) fn check_and_record(link: &mut Link, keys: &Keys, fit: &Fit, highest: u64) -> Tried<()> {
    let run = |link: &mut Link, script| -> Tried<Option<u64>> {
        let mut call = keys.call(link, script);
        call.arg(&keys.channel).list(keys.schema.earlier.iter());
        call.arg(&fit.history).arg(highest).arg(&fit.run).arg(fit.promoted).arg(fit.synced);
        match link.run(&call)? {
            Value::BulkString(why) => Err(link.peer.error(StoreFault::Unusable, String::from_utf8_lossy(&why)).into()),
            Value::Int(floor) => Ok(Some(floor.unsigned_abs())),
            _ => Ok(None),
        }
    };
    let Some(floor) = run(link, &CHECK)? else { return Ok(()) };
    match run(link, &RECORD) {
        Ok(_) => {}
        Err(Trouble::NoWrites(refusal)) => link.unrecorded = Some(UnrecordedHistory { refusal, floor }),
        Err(trouble) => return Err(trouble),
    }
    Ok(())
}
