//! Each group's cell follows from its tasks, and something will let each held task go.

use super::{Records, all};
use crate::Result;
use crate::rules::Unit;
use crate::rules::flow::control;
use crate::rules::jobs::Job;
use crate::rules::unit::groups::{Control, GroupCell, Usage};
use crate::store::{Family, LaneId, Lanes, address};
use crate::task::Name;
use crate::task::record::{Phase, Record, WaitOrder};
use std::collections::BTreeMap;

pub fn check(unit: &mut Unit, records: &Records, jobs: &[Job]) -> Result<()> {
    let mut groups = BTreeMap::<(&Name, &Name), Vec<&Record>>::new();
    for record in records.values() {
        match &record.extra().group {
            Some(group) => groups.entry((&record.kind, group)).or_default().push(record),
            None => assert!(!record.extra().has_slot && !is_held(record), "it has no group: {record:?}"),
        }
    }
    let mut stored = BTreeMap::from_iter(all::<GroupCell>(unit, Family::Group)?);
    for ((kind, group), members) in groups {
        // A server lists only the groups that have more than lanes.
        let address = address::groups(kind).item(group);
        stored.remove(&address);
        let (lanes, usage) = unit.cells.get::<GroupCell>(address)?.unwrap_or_default();
        let usage = usage.unwrap_or_default();
        let control = control::get(unit, kind)?;
        let is_regrouped = |job: &Job| matches!(job, Job::Regroup(of, _) if of == kind);
        let is_reopened = |job: &Job| matches!(job, Job::ReopenGroups(of, _) if of == kind);
        assert_eq!(control.is_regrouping, jobs.iter().any(is_regrouped), "nothing will open {kind:?} again");
        let own = usage.own.as_deref().copied().unwrap_or_default();
        let is_own_job = |job: &Job| matches!(job, Job::RegroupOne(job) if job.kind == *kind && job.group == *group);
        assert_eq!(own.regrouping.is_some(), jobs.iter().any(is_own_job), "nothing will open {group:?} again");
        let is_regrouping = control.is_regrouping || own.regrouping.is_some();
        let control = Control { limits: control.limits.overridden_by(&own.limits), is_regrouping, ..control };
        members.iter().for_each(|member| check_standing(member, control));
        check_counts(&lanes, &usage, &members);

        let will_move = usage.running + usage.ready + usage.deferred > 0 || !lanes.0.is_empty();
        let will_be_looked_at = will_move || control.is_regrouping || jobs.iter().any(is_reopened);
        let held = members.iter().find(|member| is_held(member));
        assert!(held.is_none() || (usage.held > 0 && will_be_looked_at), "{held:?} is stranded in {usage:?}");
    }
    for (lanes, usage) in stored.into_values() {
        check_counts(&lanes, &usage.unwrap_or_default(), &[]);
    }
    Ok(())
}

pub fn has_only_a_window((lanes, usage): &GroupCell) -> bool {
    let has_no_more = |usage: &Usage| *usage == Usage { window: usage.window.clone(), ..Usage::default() };
    lanes.0.is_empty() && usage.as_ref().is_some_and(|usage| *usage != Usage::default() && has_no_more(usage))
}

fn check_standing(task: &Record, control: Control) {
    if control.is_regrouping {
        return;
    }
    let is_strict = control.limits.keeps_groups_in_order();
    let has_slot = task.extra().has_slot;
    let is_right = match task.phase {
        Phase::Ready => task.extra().turn.is_some() && (has_slot || !is_strict),
        Phase::Running(_) => has_slot == control.limits.are_per_group(),
        Phase::Throttled(_) => has_slot,
        Phase::BackingOff(_) => has_slot == is_strict,
        Phase::Held(order) => !has_slot && (order == WaitOrder::BySubmit) == is_strict,
        Phase::Scheduled(_) | Phase::Suspended(_) | Phase::Ended(..) => !has_slot,
    };
    assert!(is_right, "{task:?} has the wrong standing under {control:?}");
}

fn check_counts(lanes: &Lanes, usage: &Usage, members: &[&Record]) {
    let slots = |is_counted: fn(Phase) -> bool| {
        members.iter().filter(|task| task.extra().has_slot && is_counted(task.phase)).count() as u32
    };
    let running = slots(|phase| matches!(phase, Phase::Running(_)));
    let ready = slots(|phase| phase == Phase::Ready);
    let deferred = slots(|phase| matches!(phase, Phase::BackingOff(_) | Phase::Throttled(_)));
    assert_eq!([usage.running, usage.ready, usage.deferred], [running, ready, deferred], "the slots of {members:?}");

    let mut turns = BTreeMap::<LaneId, Vec<Option<u64>>>::new();
    for task in members.iter().filter(|task| task.phase == Phase::Ready) {
        turns.entry(LaneId::of(task)).or_default().push(task.extra().turn);
    }
    assert_eq!(lanes.0.len(), turns.len(), "{lanes:?} are wrong for {members:?}");
    for lane in &lanes.0 {
        let turns = turns.remove(&lane.id).unwrap_or_default();
        let is_right = lane.tasks == turns.len() as i64 && turns.iter().all(|&turn| turn <= Some(lane.last_turn));
        assert!(is_right, "{lane:?} is wrong for {members:?}");
    }
}

fn is_held(task: &Record) -> bool {
    matches!(task.phase, Phase::Held(_))
}
