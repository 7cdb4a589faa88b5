//! How nodes tell each other of their commits, and find those that they were not told of.

use crate::backend::postgres::link::Link;
use crate::backend::postgres::statement::Statement;
use crate::backend::postgres::wake::Poll;
use crate::backend::remote::news::{LONGEST_QUIET, News};
use crate::store::{KindSet, Topics};
use std::time::{Duration, Instant};

const WHEN_DIRECT: Duration = Duration::from_secs(1);
const WHEN_POOLED: Duration = Duration::from_millis(25);

/// A process may die between its commit and its message, so those who wait for a result look this often anyway.
const SAFETY_POLL: Duration = Duration::from_secs(5);

const MESSAGES: &str = "SELECT moves.last_value + moves.is_called::int4, timers.last_value + timers.is_called::int4 \
    FROM {schema}.task_moves AS moves, {schema}.task_timers AS timers";

pub(super) fn poll() -> Poll {
    let mut seen = (0, 0);
    let mut raised_at = Instant::now();
    let look = move |link: &mut Link, news: &News| {
        let (moves, timers): (i64, i64) = link.query(&Statement::new(MESSAGES).frequent())?.one()?;
        if link.is_pooled && (moves, timers) != seen {
            let timers = if timers == seen.1 { KindSet::default() } else { KindSet::ALL };
            news.raise(Topics { tasks: KindSet::ALL, timers });
            news.raise_after(LONGEST_QUIET, Topics { tasks: KindSet::ALL, timers });
        }
        if raised_at.elapsed() >= SAFETY_POLL {
            news.raise(Topics::default());
            raised_at = Instant::now();
        }
        seen = (moves, timers);
        Ok(())
    };
    let announce = "SELECT {schema}.announce($1, $2, $3, $4)";
    Poll { when_direct: WHEN_DIRECT, when_pooled: WHEN_POOLED, look: Box::new(look), announce }
}
