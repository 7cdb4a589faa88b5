//! The limits and the weight of one group, from any node.

use super::Queue;
use super::steer::kind_name;
use crate::rules::flow::group_control;
use crate::rules::jobs::Sort;
use crate::task::Name;
use crate::{Limit, Limits, Result};

impl Queue {
    /// Replaces one group's own limits and weight, for every node and for the tasks that already wait or run. They are
    /// stored, and setting the same ones again changes nothing. `Limits::new()` removes them.
    ///
    /// Here [`concurrency`](Limits::concurrency) and [`rate`](Limits::rate) mean the same as their `per_group` forms.
    /// Each takes the place of the kind's limit for each group, whether it is higher or lower. The limits of the kind
    /// as a whole still hold.
    ///
    /// ```
    /// # use taskloom::{Kind, Limits, Queue};
    /// const EXPORT: Kind<u64> = Kind::new("export");
    /// # let queue = Queue::builder().in_memory()?;
    /// queue.set_limits(EXPORT, Limits::new().concurrency_per_group(2))?;
    /// queue.set_group_limits(EXPORT, "acme", Limits::new().concurrency(10).weight(3))?;
    /// # Ok::<(), taskloom::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for a limit of 0, a limit in both its forms, a limit for each node, or
    /// a weight that is not from 1 to 100.
    pub fn set_group_limits(&self, kind: impl AsRef<str>, group: impl AsRef<str>, limits: Limits) -> Result<()> {
        let (kind, group) = (kind_name(kind)?, group_name(group)?);
        limits.check_for_group()?;
        self.steer(Some(Sort::Regroup), move |unit| group_control::set_limits(unit, &kind, &group, limits))
    }

    /// What [`set_group_limits`](Self::set_group_limits) has set for this group.
    pub fn group_limits(&self, kind: impl AsRef<str>, group: impl AsRef<str>) -> Result<Limits> {
        let (kind, group) = (kind_name(kind)?, group_name(group)?);
        self.node().read(|unit| group_control::get_limits(unit, &kind, &group))
    }
}

fn group_name(group: impl AsRef<str>) -> Result<Name> {
    Limit::Name.check(group.as_ref().len()).map(|()| group.as_ref().into())
}
