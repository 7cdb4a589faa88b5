//! What the benchmark asks of a side: taskloom or a peer, in a process of its own.
//!
//! A side gets a [`Plan`] as JSON in the variable [`PLAN`], and then answers each line of its standard input with one
//! line of JSON. It exits when its input ends.
//!
//! | Line | The side | Its answer |
//! |---|---|---|
//! | `prepare` | creates the store and its backlog | `null` |
//! | `start` | starts a fleet, or does all of a [`Bulk`] | `null`, or the seconds that the bulk work took |
//! | `read` | reads a fleet's meter | a [`Reading`] |
//! | `offers` | waits for a fleet's clients to end | an [`Offered`] |

// The Rust peer includes the whole module and uses a part of it.
#![allow(dead_code)]

use serde::{Deserialize, Serialize};

/// The environment variable that holds the plan.
pub const PLAN: &str = "BENCH_PLAN";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// The server's own URL.
    pub url: String,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Fleet {
        /// The URL that nodes and clients use: the proxy's.
        via: String,
        fleet: Fleet,
        /// How many tasks are stored before the nodes start.
        backlog: usize,
        warm_up_seconds: f64,
        window_seconds: f64,
    },
    Bulk(Bulk),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Fleet {
    pub nodes: usize,
    /// On each node.
    pub workers: usize,
    /// The least and the most that a task sleeps, in milliseconds.
    pub sleep: (u64, u64),
    /// What the proxy adds to each round trip.
    pub delay_millis: u64,
    pub groups: Groups,
    /// How many tasks may run at once in the whole fleet.
    pub limit: Option<u32>,
    pub load: Load,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Groups {
    None,
    /// Each task is in one of `count` groups, chosen at random, and `limit` of a group may run at once.
    Limited {
        count: usize,
        limit: u32,
    },
    /// This many groups with no limit. Each submits its whole share of the backlog in turn.
    Tenants(usize),
}

/// Where a fleet's tasks come from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    Idle,
    Backlog,
    /// Single submits on a fixed timetable, while a board watches.
    Clients {
        count: usize,
        per_second: u32,
    },
}

/// Tasks that do nothing, on one node with no proxy.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bulk {
    /// Run a stored backlog, until the store shows every task finished.
    Drain { tasks: usize },
    /// Submit one batch, with no workers.
    Batch { tasks: usize },
    /// Submit one task at a time from each thread, with no workers.
    Single { tasks: usize, threads: usize },
}

/// Totals since the side began.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reading {
    /// When it was taken, by the side's own clock.
    pub seconds: f64,
    /// Time inside handlers, those that still run included.
    pub busy_seconds: f64,
    /// Handlers that have returned.
    pub tasks: u64,
}

/// What became of the submits that were due in the window.
#[derive(Serialize, Deserialize)]
pub struct Offered {
    pub stored_percent: f64,
    pub p99_millis: f64,
}

/// The plan of this process, if it is a side.
pub fn given() -> Option<Plan> {
    std::env::var(PLAN).ok().map(|json| serde_json::from_str(&json).expect("a valid plan"))
}

/// In a side, waits for the line `request`, and answers with the result of `work`.
pub fn answer<T: Serialize>(request: &str, work: impl FnOnce() -> T) {
    assert_eq!(next_request(), request);
    reply(work());
}

/// In a side, the next line of input. The process exits if there is none.
pub fn next_request() -> String {
    std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_else(|| std::process::exit(0))
}

pub fn reply(value: impl Serialize) {
    println!("{}", serde_json::to_string(&value).expect("an answer is JSON"));
}
