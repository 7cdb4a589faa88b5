//! Changing a task that has not started.

use crate::rules::Unit;
use crate::{Result, Status, TaskId};

/// Says whether the task was waiting. Its place in the index and in its group follows from the record.
pub(crate) fn set_priority(unit: &mut Unit, id: TaskId, priority: i32) -> Result<bool> {
    let task = unit.named(id)?;
    let is_waiting = matches!(Status::of(unit[task].phase), Status::Queued | Status::Suspended);
    if is_waiting {
        unit[task].priority = priority;
    }
    Ok(is_waiting)
}
