//! Schedules as users define and list them.

use super::timing::Timing;
use crate::{Error, Result, TaskId};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::{Duration, SystemTime};

const MOST_BACKFILL: u32 = 10_000;

/// When a task is submitted again and again; see [`Queue::schedule`](crate::Queue::schedule).
///
/// It prints as its pattern and zone, or its interval.
///
/// ```
/// # use std::time::Duration;
/// use taskloom::{Missed, Schedule};
///
/// let mornings = Schedule::cron("30 8 * * MON-FRI", "Europe/Berlin").missed(Missed::Skip);
/// let sync = Schedule::every(Duration::from_secs(90)).forbid_overlap();
/// assert_eq!(mornings.to_string(), "30 8 * * MON-FRI (Europe/Berlin)");
/// assert_eq!(sync.to_string(), "every 90s");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Schedule {
    pub(crate) timing: Timing,
    pub(crate) missed: Missed,
    pub(crate) forbids_overlap: bool,
}

/// What becomes of the firings whose time passed while no node could make them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Missed {
    /// Only the latest is made.
    #[default]
    Collapse,
    /// Only the latest is made, and only if it is no more than a minute late.
    Skip,
    /// The latest so many are made, oldest first: 1 to 10,000.
    Backfill(u32),
}

impl Schedule {
    /// Fires by a cron pattern, on the clocks of an IANA time zone such as `"UTC"` or `"Asia/Tokyo"`.
    ///
    /// The pattern has five fields, or six with seconds first, or is a form like `@daily`. A job with
    /// fixed times runs once on the days when clocks change; one with a `*` or a step in its time
    /// fields follows real time.
    ///
    /// A step that is longer than its field, like `*/90` in the minutes, is refused; use
    /// [`every`](Self::every). The zones' rules are compiled in, so the host's do not matter.
    pub fn cron(pattern: &str, zone: &str) -> Self {
        Self::with(Timing::Cron { pattern: pattern.into(), zone: zone.into() })
    }

    /// Fires one `interval` after it is defined, and then after each further one: at least 1 ms.
    pub fn every(interval: Duration) -> Self {
        Self::with(Timing::Every(interval))
    }

    fn with(timing: Timing) -> Self {
        Self { timing, missed: Missed::default(), forbids_overlap: false }
    }

    /// What becomes of missed firings. The default is [`Missed::Collapse`].
    pub fn missed(self, missed: Missed) -> Self {
        Self { missed, ..self }
    }

    /// Skips a firing while the task of the last one, or any of its descendants, has not ended.
    pub fn forbid_overlap(self) -> Self {
        Self { forbids_overlap: true, ..self }
    }

    /// The pattern and the zone, if it was made by [`cron`](Self::cron).
    pub fn get_cron(&self) -> Option<(&str, &str)> {
        match &self.timing {
            Timing::Cron { pattern, zone } => Some((pattern, zone)),
            Timing::Every(_) => None,
        }
    }

    /// The interval, if it was made by [`every`](Self::every).
    pub fn get_interval(&self) -> Option<Duration> {
        match self.timing {
            Timing::Cron { .. } => None,
            Timing::Every(interval) => Some(interval),
        }
    }

    /// What becomes of missed firings.
    pub fn get_missed(&self) -> Missed {
        self.missed
    }

    /// Whether [`forbid_overlap`](Self::forbid_overlap) was set.
    pub fn forbids_overlap(&self) -> bool {
        self.forbids_overlap
    }

    /// Refuses a schedule that may not be defined.
    pub(crate) fn check(&self) -> Result<()> {
        self.timing.check()?;
        match self.missed {
            Missed::Backfill(count) if !(1..=MOST_BACKFILL).contains(&count) => {
                Err(Error::invalid("a schedule can backfill from 1 to 10,000 firings"))
            }
            Missed::Backfill(2..) if self.forbids_overlap => Err(Error::invalid(
                "forbid_overlap would skip the firings that a backfill makes; \
                 to run them one at a time, give the task a group and set concurrency_per_group(1)",
            )),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.timing {
            Timing::Cron { pattern, zone } => write!(f, "{pattern} ({zone})"),
            Timing::Every(interval) => write!(f, "every {interval:?}"),
        }
    }
}

/// What the store knows of one schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// Its name.
    pub name: String,
    /// The kind of its tasks.
    pub kind: String,
    /// When it fires.
    pub schedule: Schedule,
    /// Whether it is paused.
    pub paused: bool,
    /// When it fires next, unless it is paused. This is past if no node is there to fire it.
    pub next_at: Option<SystemTime>,
    /// The time that its latest task was scheduled for.
    pub last_at: Option<SystemTime>,
    /// Its latest task.
    pub last_task: Option<TaskId>,
}
