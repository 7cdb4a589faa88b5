//! The times at which a schedule fires.

use super::{Name, cron_steps};
use crate::time::Time;
use crate::{Error, Limit, Result};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// As it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Timing {
    Cron { pattern: Name, zone: Name },
    Every(Duration),
}

/// A timing that has been parsed.
pub(crate) enum Calendar {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

impl Timing {
    /// Refuses what may not be defined. [`calendar`](Self::calendar) takes more, since it reads what is stored.
    pub fn check(&self) -> Result<()> {
        let Calendar::Cron(cron, _) = self.calendar()? else { return Ok(()) };
        let Some(entry) = cron_steps::misleading(cron.as_str()) else { return Ok(()) };
        Err(Error::invalid(format!(
            "the step in {entry:?} is too long for its field or range, so it would not fire at that interval; \
             list the values that you mean, or use Schedule::every"
        )))
    }

    pub fn calendar(&self) -> Result<Calendar> {
        match self {
            Self::Every(interval) if *interval < SHORTEST_INTERVAL => {
                Err(Error::invalid("the interval of a schedule must be at least 1 ms"))
            }
            Self::Every(interval) => Ok(Calendar::Every(*interval)),
            Self::Cron { pattern, zone } => {
                Limit::Name.check(pattern.len().max(zone.len()))?;
                let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
                let cron = parser.build().parse(pattern).map_err(|error| {
                    Error::invalid(format!("{pattern:?} is not a cron pattern: {}", error.to_string().escape_debug()))
                })?;
                // Hosts differ in which zones they have, and in how old their rules are.
                let found = TimeZoneDatabase::bundled().get(zone).ok();
                let zone = found.filter(|zone| !zone.is_unknown()).ok_or_else(|| {
                    Error::invalid(format!("{zone:?} is not a time zone; give a name like \"UTC\" or \"Asia/Tokyo\""))
                })?;
                Ok(Calendar::Cron(Box::new(cron), zone))
            }
        }
    }
}

impl Calendar {
    /// The first firing after `time`, or [`Time::NEVER`]. An interval is counted from `time`.
    pub fn after(&self, time: Time) -> Time {
        match self {
            Self::Every(interval) => time.plus(*interval),
            Self::Cron(cron, zone) => {
                let next = zoned(time, zone).and_then(|time| cron.find_next_occurrence(&time, false).ok());
                next.map_or(Time::NEVER, |next| unzoned(&next))
            }
        }
    }

    /// The firing that a stored time stands for. It is that time itself, unless a node with other rules for
    /// the zone worked it out.
    pub fn nearest(&self, time: Time) -> Time {
        let Self::Cron(cron, zone) = self else { return time };
        let later = self.after(time.minus(Duration::from_micros(1)));
        let earlier = zoned(time, zone).and_then(|time| cron.find_previous_occurrence(&time, false).ok());
        match earlier.map(|earlier| unzoned(&earlier)) {
            Some(earlier) if time.since(earlier) < later.since(time) => earlier,
            _ => later,
        }
    }

    /// The latest `most` firings from `first`, which is one, up to `now`. The oldest comes first, and
    /// there is at least one.
    pub fn latest(&self, first: Time, now: Time, most: usize) -> Vec<Time> {
        let mut times: Vec<_> = match self {
            Self::Every(interval) => {
                let step = Time(0).plus(*interval).0;
                (0..=now.0.saturating_sub(first.0) / step).rev().take(most).map(|n| Time(first.0 + n * step)).collect()
            }
            Self::Cron(cron, zone) => {
                let latest = zoned(now, zone).and_then(|now| cron.find_previous_occurrence(&now, true).ok());
                let earlier = std::iter::successors(latest, |time| cron.find_previous_occurrence(time, false).ok());
                earlier.map(|time| unzoned(&time)).take_while(|&time| time >= first).take(most).collect()
            }
        };
        if times.is_empty() {
            // By this node's rules for the zone, it is still to come.
            times.push(first);
        }
        times.reverse();
        times
    }
}

/// Patterns count in whole seconds.
fn zoned(time: Time, zone: &TimeZone) -> Option<ZonedDateTime> {
    let second = Timestamp::from_second(time.since(Time(0)).as_secs().cast_signed()).ok()?;
    Some(ZonedDateTime::new(second, zone.clone()))
}

fn unzoned(time: &ZonedDateTime) -> Time {
    Time(0).plus(Duration::from_secs(time.timestamp().as_second().try_into().unwrap_or(0)))
}
