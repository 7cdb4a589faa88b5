//! Refuses a server that could lose what it acknowledges.

use super::link::{Link, Tried, Trouble};
use crate::{Durability, StoreFault};
use redis::InfoDict;
use std::collections::HashMap;

/// The first whose scripts can be refused whole when it is full.
const OLDEST_MAJOR: u32 = 7;

/// What a fit server says of itself.
pub(super) struct Fit {
    /// Differs after a restart or a failover.
    pub history: String,
    /// The start of `history`, which differs only after a restart or on another server.
    pub run: String,
    /// It was a replica, and so may lack writes that its primary acknowledged.
    pub promoted: bool,
    /// It syncs each write before it replies, so a restart loses none.
    pub synced: bool,
    pub clustered: bool,
}

pub(super) fn check(link: &mut Link, durability: Durability) -> Tried<Fit> {
    let info: InfoDict = link.ask(&redis::cmd("INFO"))?;
    let field = |name| info.get::<String>(name).unwrap_or_default();
    if field("role") == "slave" {
        return Err(Trouble::NotNow(link.peer.error(StoreFault::Unavailable, "it is a replica, not the primary")));
    }
    let (version, policy) = (field("redis_version"), field("maxmemory_policy"));
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let logged = field("aof_enabled") == "1";
    let unsynced = if logged { unsynced(link)? } else { None };
    let synced = logged && unsynced.is_none();
    let flaw = if major.is_some_and(|major| major < OLDEST_MAJOR) {
        Some(format!("it is version {version}, and taskloom needs {OLDEST_MAJOR}.0 or later"))
    } else if policy.starts_with("allkeys") {
        // The volatile policies take only keys that expire, and none of ours does.
        Some(format!("its maxmemory-policy is {policy}, which could delete tasks; set maxmemory-policy to noeviction"))
    } else if durability == Durability::AsConfigured {
        None
    } else if !logged {
        let sync = if durability == Durability::PowerLoss { " and appendfsync to always" } else { "" };
        Some(format!("Durability::{durability:?} needs the append-only file; set appendonly to yes{sync}, {OR_AS_IS}"))
    } else if durability == Durability::PowerLoss {
        unsynced
    } else {
        None
    };
    match flaw {
        Some(flaw) => Err(link.peer.error(StoreFault::Unusable, flaw).into()),
        None => Ok(Fit {
            history: field("run_id") + &field("master_replid"),
            run: field("run_id"),
            // Only a server that never followed another says -1.
            promoted: field("second_repl_offset") != "-1",
            synced,
            clustered: field("cluster_enabled") == "1",
        }),
    }
}

const OR_AS_IS: &str = "or choose Durability::AsConfigured to take the server as it is";

/// Why the server may reply before it has synced, if it may.
fn unsynced(link: &mut Link) -> Tried<Option<String>> {
    let settings: HashMap<String, String> = match link.ask(redis::cmd("CONFIG").arg("GET").arg("*appendfsync*")) {
        Err(Trouble::Final(_)) => HashMap::new(),
        settings => settings?,
    };
    let needs = [("appendfsync", "always"), ("no-appendfsync-on-rewrite", "no")];
    Ok(needs.into_iter().find_map(|(name, needed)| match settings.get(name) {
        Some(value) if value == needed => None,
        Some(value) => Some(format!(
            "its {name} is {value}, which cannot keep Durability::PowerLoss; set {name} to {needed}, \
             or choose Durability::ProcessCrash"
        )),
        None => Some(format!(
            "it hides CONFIG, so its {name} cannot be checked for Durability::PowerLoss; allow CONFIG GET, {OR_AS_IS}"
        )),
    }))
}
