//! The lines of groups while their limits change, a step of the job at a time.

use super::races::{NOTE, stage};
use crate::Limits;
use crate::rules::{STEP, control, jobs};
use std::cell::Cell;

#[test]
fn lifting_a_limit_from_many_long_lines_takes_short_steps() {
    let (site, queue, _) = stage();
    let (groups, each) = (2 * STEP, 2 * STEP);
    queue.set_limits(NOTE, Limits::new().concurrency_per_group(2)).unwrap();
    queue.submit_all((0..groups * each).map(|n| NOTE.task(String::new()).group((n % groups).to_string()))).unwrap();
    site.write(|unit| control::set_limits(unit, &NOTE.name().into(), Limits::new()));
    let is_left = Cell::new(true);
    while is_left.get() {
        site.write(|unit| {
            is_left.set(jobs::step(unit, None)?);
            unit.take_stirred()?;
            assert!(unit.size() <= 5 * STEP, "one step has moved {} tasks", unit.size());
            Ok(())
        });
        site.audit();
    }
    assert_eq!(queue.pop_many(NOTE, usize::MAX).unwrap().len(), groups * STEP);
}
