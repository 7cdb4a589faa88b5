//! How nodes tell each other of their commits, and find those that they were not told of.

use crate::backend::postgres::link::Link;
use crate::backend::postgres::statement::Statement;
use crate::backend::postgres::wake::Poll;
use crate::backend::remote::news::{LONGEST_QUIET, News};
use crate::backend::remote::trouble::Tried;
use crate::store::{KindSet, Topics};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const WHEN_DIRECT: Duration = Duration::from_millis(100);
const WHEN_POOLED: Duration = Duration::from_millis(25);

/// A process may die between its commit and its message, so those who wait for a result look this often anyway.
const SAFETY_POLL: Duration = Duration::from_secs(5);

/// Beside a long transaction, a look at the incoming table wades through every row that was accepted since that began.
/// So the pause after a look is this many times what it cost the server, within bounds.
const PAUSE_FOR_COST: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(90);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

const MESSAGES: &str = "SELECT moves.last_value + moves.is_called::int4, timers.last_value + timers.is_called::int4 \
    FROM {schema}.task_moves AS moves, {schema}.task_timers AS timers";
const FIRST_ROWS: &str = "SELECT * FROM {schema}.first_incoming()";
const MICROS_SPENT: &str = "SELECT (date_part('epoch', clock_timestamp() - now()) * 1e6)::int8";

pub(super) fn poll() -> Poll {
    let mut seen = (0, 0);
    let mut raised_at = Instant::now();
    let mut incoming = FirstRows { seen: BTreeSet::new(), next_look: Instant::now() };
    let look = move |link: &mut Link, news: &News| {
        if link.is_pooled {
            let (moves, timers): (i64, i64) = link.query(&Statement::new(MESSAGES).frequent())?.one()?;
            if (moves, timers) != seen {
                let timers = if timers == seen.1 { KindSet::default() } else { KindSet::ALL };
                news.raise(Topics::announced(KindSet::ALL, timers));
                news.raise_after(LONGEST_QUIET, Topics::announced(KindSet::ALL, timers));
            }
            seen = (moves, timers);
        }
        if raised_at.elapsed() >= SAFETY_POLL {
            news.raise(Topics::default());
            raised_at = Instant::now();
        }
        incoming.look(link, news)
    };
    let announce = "SELECT {schema}.announce($1, $2, $3, $4)";
    Poll { when_direct: WHEN_DIRECT, when_pooled: WHEN_POOLED, look: Box::new(look), announce }
}

/// The first waiting row of each kind. It is news only once, since a node that hears of it goes on until no row of its
/// kinds waits. So rows of a kind that nobody handles cause no work.
struct FirstRows {
    /// Each with its kind, its id, and the transaction that wrote it.
    seen: BTreeSet<(String, i64, i64)>,
    next_look: Instant,
}

impl FirstRows {
    fn look(&mut self, link: &mut Link, news: &News) -> Tried<()> {
        if Instant::now() < self.next_look {
            return Ok(());
        }
        let results = link.run(&[Statement::new(FIRST_ROWS), Statement::new(MICROS_SPENT)])?;
        let [rows, micros] = &results[..] else { return Ok(()) };
        let found: BTreeSet<(String, i64, i64)> = rows.all()?.into_iter().collect();
        if found != self.seen {
            let mut topics = Topics::default();
            found.difference(&self.seen).for_each(|(kind, ..)| topics.incoming.add(KindSet::of(kind)));
            news.raise(topics);
        }
        self.seen = found;
        let cost = Duration::from_micros(micros.one::<i64>()?.try_into().unwrap_or(0));
        self.next_look = Instant::now() + cost.saturating_mul(PAUSE_FOR_COST).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        Ok(())
    }
}
