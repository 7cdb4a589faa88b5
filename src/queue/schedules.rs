//! Defining and steering schedules, from any node.

use super::Queue;
use crate::paged::paged;
use crate::rules::STEP;
use crate::rules::schedules::state as schedules;
use crate::task::{KeyMode, Name, Start, check_name};
use crate::time::Time;
use crate::{Error, NewTask, Result, Schedule, ScheduleInfo};
use serde::Serialize;

impl Queue {
    /// Stores a schedule that submits `task` at each of its times, or replaces the one with this name.
    ///
    /// Every node that handles or pulls the task's kind fires it, through its own advisors, and each
    /// firing is made exactly once. Defining it again, as at start-up, keeps it paused if it was, and
    /// keeps its next time unless the pattern, zone or interval has changed.
    ///
    /// ```
    /// # use taskloom::{Kind, Queue, Schedule};
    /// const REPORT: Kind<String> = Kind::new("report");
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.register(REPORT, |ctx, team| Ok(println!("{team}'s report for {:?}", ctx.scheduled_for())));
    /// queue.schedule("sales", Schedule::cron("0 6 * * *", "America/New_York"), REPORT.task("sales".into()))?;
    /// assert!(queue.schedules()?[0].next_at.is_some());
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`] for a bad pattern or zone, one that never fires, or a task with a fixed time or a
    /// [`key`](NewTask::key). [`unique`](NewTask::unique) and [`replace`](NewTask::replace) apply to each firing.
    pub fn schedule<I: Serialize, O>(&self, name: &str, schedule: Schedule, task: NewTask<I, O>) -> Result<()> {
        check_name("schedule", name)?;
        schedule.check()?;
        let calendar = schedule.timing.calendar()?;
        if calendar.after(self.node().driver.now()) == Time::NEVER {
            return Err(Error::invalid(format!("the schedule {:?} would never fire", schedule.to_string())));
        }
        let (name, task) = (Name::new(name), task.encode()?);
        task.check()?;
        let has_lasting_key = task.key().is_some() && task.options.key_mode == KeyMode::Idempotent;
        if has_lasting_key || matches!(task.options.start, Start::At(_)) {
            return Err(Error::invalid("a scheduled task cannot have a key or a time, which every firing would share"));
        }
        self.steer(None, move |unit| schedules::define(unit, &name, &schedule, &calendar, &task))
    }

    /// Every schedule in the store, by name.
    pub fn schedules(&self) -> Result<Vec<ScheduleInfo>> {
        let all = paged(|after: Option<String>| {
            let page = self.node().read(|unit| schedules::list(unit, after.as_deref().unwrap_or_default()))?;
            let next = page.get(STEP - 1).map(|last| last.name.clone());
            Ok((page.into_iter().map(Ok).collect(), next))
        });
        all.collect()
    }

    /// Stops a schedule from firing until it is resumed. Says whether there is one with this name.
    pub fn pause_schedule(&self, name: &str) -> Result<bool> {
        let name = Name::new(name);
        self.steer(None, move |unit| schedules::set_paused(unit, &name, true))
    }

    /// Lets a paused schedule go on from now, without the firings that fell in the pause. Says whether
    /// there is one with this name.
    pub fn resume_schedule(&self, name: &str) -> Result<bool> {
        let name = Name::new(name);
        self.steer(None, move |unit| schedules::set_paused(unit, &name, false))
    }

    /// Deletes a schedule, and leaves the tasks that it has made. Says whether there was one with this name.
    pub fn remove_schedule(&self, name: &str) -> Result<bool> {
        let name = Name::new(name);
        self.steer(None, move |unit| schedules::remove(unit, &name))
    }
}
