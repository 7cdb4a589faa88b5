//! What a group knows of its tasks, which follows from their places, and what it makes of a task that is due.
//!
//! A due task is simply ready, with a *turn* that comes after those of its group's other ready tasks. Only when a
//! claim finds the group at a limit is a task *held*, on the group's wait list, and later ones join it there. In a
//! strict group every task goes by way of the wait list. A task has a *slot* while it runs under a limit, and from
//! when it is let off the wait list.

use super::cells::Cells;
use super::window::Window;
use crate::store::{Concurrency, Lane, LaneId, Lanes, Place, Rotation, Situation, State, TURN_LENGTH, address};
use crate::task::record::{Phase, Record, WaitOrder};
use crate::task::{Limits, Name};
use crate::time::Time;
use crate::{Result, TaskId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// What operators have set for a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Control {
    pub paused: bool,
    pub limits: Limits,
    /// Its tasks are being put under new limits on groups, and none is claimed meanwhile.
    pub is_regrouping: bool,
    /// How often one of its groups has got limits of its own, where units overlap. A unit that leaves a group's cell as it
    /// was does not rely on that cell, but it does on this one, which it must have read first.
    pub group_changes: u64,
}

/// A group's cell, which exists only while it holds something.
pub(crate) type GroupCell = (Lanes, Option<Usage>);

/// What a group's limits and rests keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Usage {
    // The tasks that have a slot.
    pub running: u32,
    pub ready: u32,
    /// Throttled, or backing off in a strict group. Nothing leaves the wait list meanwhile.
    pub deferred: u32,
    pub window: Window,
    /// No unit can overlook new limits here: see [`Control::group_changes`].
    pub own: Option<Box<OwnControl>>,
    /// Only where units overlap, and while any task has a slot or is held.
    pub moves: Option<Moves>,
    /// It must be last: see [`Lanes`].
    pub wait_list: WaitList,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WaitList {
    #[default]
    Empty,
    /// It may have tasks. More join it without changing the cell, so units that overlap do not conflict over that.
    Open,
    /// A unit has found it empty, but another may have been adding a task at that moment. From here on, joining
    /// changes the cell, so the next unit that finds it empty is right.
    Closing,
}

/// Makes the cell change whenever a slot or the order of the wait list does, so that such units conflict.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moves {
    count: u32,
    /// Of the tasks that have moved. One that joins the wait list with this priority overtakes none of them.
    lowest_priority: i32,
}

/// What operators have set for one group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct OwnControl {
    pub limits: Limits,
    /// Its tasks are being put under those, and none is claimed meanwhile.
    pub regrouping: Option<Regrouping>,
}

/// What a change of a group's own limits has put out of date. Each includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Regrouping {
    /// Which tasks have a slot.
    Slots,
    /// The order and the turns of those that wait.
    Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GroupId(u32);

pub(crate) struct Group {
    pub kind: Name,
    pub name: Name,
    pub lanes: Lanes,
    pub usage: Usage,
    /// Its wait list was open when it was read.
    pub was_open: bool,
    is_read: bool,
    is_changed: bool,
    /// It is among those whose wait lists are to be looked at.
    is_flagged: bool,
}

#[derive(Default)]
struct KindState {
    control: Control,
    rotation: Rotation,
    has_rotated: bool,
}

/// The groups and kinds that a unit has met. Each cell is read once and written once, if at all.
#[derive(Default)]
pub(crate) struct Groups {
    all: Vec<Group>,
    by_name: FxHashMap<(Name, Name), GroupId>,
    flagged: Vec<GroupId>,
    kinds: FxHashMap<Name, KindState>,
    /// The tasks that go back unstarted, with the turns that they had.
    unclaimed: FxHashSet<TaskId>,
}

/// Whether a task in this place shows in its group's cell.
pub(super) fn is_counted(place: Place) -> bool {
    place.has_slot || matches!(place.state, State::ReadyInGroup | State::Held)
}

impl Groups {
    /// Reads the controls and rotations of these kinds, unless that is done.
    pub fn read_kinds<'a>(&mut self, cells: &mut Cells, kinds: impl Iterator<Item = &'a Name>) -> Result<()> {
        let mut unread = Vec::new();
        for kind in kinds {
            if !self.kinds.contains_key(kind) {
                self.kinds.insert(kind.clone(), KindState::default());
                unread.push(kind);
            }
        }
        if unread.is_empty() {
            return Ok(());
        }
        let addresses: Vec<_> =
            unread.iter().flat_map(|kind| [address::control(kind), address::rotation(kind)]).collect();
        for (kind, found) in unread.into_iter().zip(cells.transaction.cells(&addresses)?.chunks(2)) {
            let control: Control = found[0].as_deref().map(crate::store::decode).transpose()?.unwrap_or_default();
            control.limits.check().map_err(crate::store::damaged)?;
            let rotation = found[1].as_deref().map(crate::store::decode).transpose()?.unwrap_or_default();
            self.kinds.insert(kind.clone(), KindState { control, rotation, has_rotated: false });
        }
        Ok(())
    }

    /// The kind must have been read, here and in the next three.
    #[inline]
    pub fn control(&self, kind: &Name) -> Control {
        self.kinds[kind].control
    }

    pub fn set_control(&mut self, kind: &Name, control: Control) {
        self.kinds.entry(kind.clone()).or_default().control = control;
    }

    pub fn rotation(&self, kind: &Name) -> &Rotation {
        &self.kinds[kind].rotation
    }

    pub fn rotation_mut(&mut self, kind: &Name) -> &mut Rotation {
        let state = self.kinds.entry(kind.clone()).or_default();
        state.has_rotated = true;
        &mut state.rotation
    }

    /// Has a claimed task that never started keep this turn, and the rotation go back to it.
    pub(super) fn undo_claim(&mut self, record: &Record, turn: u64) {
        self.rotation_mut(&record.kind).undo_claim(record, turn);
        self.unclaimed.insert(record.id);
    }

    /// The limits that hold for the group. It and its kind must have been read.
    #[inline]
    pub fn limits(&self, id: GroupId) -> Limits {
        self[id].limits_under(self.control(&self[id].kind).limits)
    }

    pub fn id(&mut self, kind: &Name, name: &Name) -> GroupId {
        *self.by_name.entry((kind.clone(), name.clone())).or_insert_with(|| {
            let (kind, name) = (kind.clone(), name.clone());
            self.all.push(Group {
                kind,
                name,
                lanes: Lanes::default(),
                usage: Usage::default(),
                was_open: false,
                is_read: false,
                is_changed: false,
                is_flagged: false,
            });
            GroupId(self.all.len() as u32 - 1)
        })
    }

    #[inline]
    pub fn id_of(&mut self, record: &Record) -> Option<GroupId> {
        Some(self.id(&record.kind, record.extra.as_ref()?.group.as_ref()?))
    }

    /// Like [`id_of`](Self::id_of), for a task that was in the group `before`.
    #[inline]
    pub(super) fn id_after_change(&mut self, record: &Record, before: Option<GroupId>) -> Option<GroupId> {
        let is_same =
            |&id: &GroupId| Some(&self[id].name) == record.extra().group.as_ref() && self[id].kind == record.kind;
        before.filter(is_same).or_else(|| self.id_of(record))
    }

    /// Reads the cells of these groups, unless that is done.
    pub fn read(&mut self, cells: &mut Cells, mut groups: Vec<GroupId>) -> Result<()> {
        groups.retain(|id| !std::mem::replace(&mut self.all[id.0 as usize].is_read, true));
        let addresses: Vec<_> = groups.iter().map(|&id| address::groups(&self[id].kind).item(&self[id].name)).collect();
        for (id, cell) in groups.into_iter().zip(cells.get_all::<GroupCell>(&addresses)?) {
            let (lanes, usage) = cell.unwrap_or_default();
            let group = &mut self.all[id.0 as usize];
            group.lanes = lanes;
            group.usage = usage.unwrap_or_default();
            if let Some(own) = &group.usage.own {
                own.limits.check_for_group().map_err(crate::store::damaged)?;
            }
            group.was_open = group.usage.wait_list == WaitList::Open;
        }
        Ok(())
    }

    /// The group must have been read.
    pub fn usage_mut(&mut self, id: GroupId) -> &mut Usage {
        &mut self.change(id).usage
    }

    fn change(&mut self, id: GroupId) -> &mut Group {
        let group = &mut self.all[id.0 as usize];
        group.is_changed = true;
        group
    }

    /// Has the group's wait list looked at, if it has one.
    pub fn flag(&mut self, id: GroupId) {
        let group = &mut self.all[id.0 as usize];
        if group.usage.wait_list != WaitList::Empty && !group.is_flagged {
            group.is_flagged = true;
            self.flagged.push(id);
        }
    }

    pub fn take_flagged(&mut self) -> Vec<GroupId> {
        self.flagged.iter().for_each(|id| self.all[id.0 as usize].is_flagged = false);
        std::mem::take(&mut self.flagged)
    }

    /// Whether placing this task may need its group's cell.
    ///
    /// A running task with no slot needs none for its group's own limits: if those are new, their job has yet to come
    /// to it.
    pub(super) fn may_count(&self, id: GroupId, record: &Record, old: Option<Place>) -> bool {
        let was_running = old.is_some_and(|old| old.state == State::Running);
        match record.phase {
            Phase::Ready | Phase::Held(_) | Phase::Throttled(_) => true,
            Phase::Running(_) | Phase::BackingOff(_) => !was_running || self.limits(id).are_per_group(),
            Phase::Scheduled(_) | Phase::Suspended(_) | Phase::Ended(..) => false,
        }
    }

    /// Takes a changed task out of its old group and place, and gives it its standing in its new group.
    pub(super) fn move_member(
        &mut self,
        record: &mut Record,
        old: Option<(GroupId, Place)>,
        new: Option<GroupId>,
        Situation { now, concurrency, .. }: Situation,
    ) {
        if let Some((id, place)) = old.filter(|&(_, place)| is_counted(place)) {
            self.change(id).count(record, place, -1);
            self.change(id).note_move(record, place, concurrency);
            self.flag(id);
        }
        let old = old.filter(|&(id, _)| Some(id) == new).map(|(_, place)| place);
        if old.is_none() {
            record.extra_mut().has_slot = false;
            record.extra_mut().turn = None;
        }
        let Some(id) = new else { return };
        let has_left_its_claim = old.is_some_and(|old| old.state == State::Running) && record.claim().is_none();
        if has_left_its_claim && !self.unclaimed.remove(&record.id) {
            // Its turn has come, so it is first if it goes back.
            record.extra_mut().turn = record.extra().turn.map(|_| 0);
        }
        let was_ready = old.is_some_and(|old| old.state == State::ReadyInGroup);
        let is_blocked = self[id].usage.wait_list != WaitList::Empty
            || self[id].usage.deferred > 0
            || self[id].regrouping().is_some();
        let must_wait = is_blocked && !was_ready;
        let KindState { control, rotation, .. } = &self.kinds[&record.kind];
        set_standing(record, self[id].limits_under(control.limits), must_wait, now);

        let has_kept_its_place = was_ready && old.is_some_and(|old| old.position.priority() == record.priority);
        if record.phase == Phase::Ready && !has_kept_its_place {
            record.extra_mut().turn = Some(self[id].turn_for(record, rotation));
        }
        let place = Place::of(record);
        if is_counted(place) {
            self.change(id).count(record, place, 1);
            if concurrency == Concurrency::Serial || old.is_some_and(is_counted) || !self[id].will_come_to(record) {
                self.change(id).note_move(record, place, concurrency);
                self.flag(id);
            }
        }
    }

    pub(super) fn save(&mut self, cells: &mut Cells, concurrency: Concurrency) -> Result<()> {
        for Group { kind, name, mut lanes, mut usage, .. } in self.all.drain(..).filter(|group| group.is_changed) {
            if [usage.running, usage.ready, usage.deferred] == [0; 3] && usage.wait_list == WaitList::Empty {
                usage.moves = None;
            }
            if concurrency == Concurrency::Serial {
                // Only a damaged task can have left a lane that it never joined.
                lanes.0.retain(|lane| lane.tasks > 0);
            }
            cells.put_unless_default(address::groups(&kind).item(&name), &usage.into_cell(lanes))?;
        }
        let mut rotated = self.kinds.iter().filter(|(_, state)| state.has_rotated);
        rotated.try_for_each(|(kind, state)| cells.put_unless_default(address::rotation(kind), &state.rotation))
    }
}

impl std::ops::Index<GroupId> for Groups {
    type Output = Group;

    #[inline]
    fn index(&self, id: GroupId) -> &Group {
        &self.all[id.0 as usize]
    }
}

/// Brings a task's phase, slot and turn into line with its group's limits. It `must_wait` if others wait.
fn set_standing(record: &mut Record, limits: Limits, must_wait: bool, now: Time) {
    let is_strict = limits.keeps_groups_in_order();
    let has_slot = record.extra().has_slot;
    let phase = record.phase;
    let extra = record.extra_mut();
    let phase = match phase {
        Phase::Ready if has_slot => phase,
        Phase::Ready | Phase::Held(_) if is_strict => Phase::Held(WaitOrder::BySubmit),
        Phase::Ready if must_wait => Phase::Held(WaitOrder::ByPriority),
        Phase::Held(_) => match extra.not_before.take() {
            Some(back_off) => Phase::BackingOff(back_off.rewound(now)),
            None => Phase::Held(WaitOrder::ByPriority),
        },
        // It takes its place in line, and waits out what is left of its back-off once it has the slot.
        Phase::BackingOff(back_off) if is_strict && !has_slot => {
            extra.not_before = Some(back_off);
            Phase::Held(WaitOrder::BySubmit)
        }
        _ => phase,
    };
    extra.has_slot = match phase {
        Phase::Running(_) => limits.are_per_group(),
        Phase::Throttled(_) => true,
        Phase::Ready => has_slot,
        Phase::BackingOff(_) => has_slot && is_strict,
        _ => false,
    };
    // One that goes back without having waited for anything else keeps its turn.
    if !matches!(phase, Phase::Ready | Phase::Running(_) | Phase::Throttled(_) | Phase::Held(WaitOrder::ByPriority)) {
        extra.turn = None;
    }
    record.phase = phase;
}

impl Usage {
    pub fn into_cell(self, lanes: Lanes) -> GroupCell {
        (lanes, Some(self).filter(|usage| *usage != Self::default()))
    }
}

impl Group {
    /// The limits that hold for it in a kind that has these.
    #[inline]
    pub fn limits_under(&self, of_kind: Limits) -> Limits {
        self.usage.own.as_ref().map_or(of_kind, |own| of_kind.overridden_by(&own.limits))
    }

    #[inline]
    pub fn regrouping(&self) -> Option<Regrouping> {
        self.usage.own.as_ref()?.regrouping
    }

    /// How far apart its turns are, to the nearest whole number.
    fn turn_length(&self) -> u64 {
        let weight = self.usage.own.as_ref().and_then(|own| own.limits.weight).map_or(1, u64::from);
        (TURN_LENGTH + weight / 2) / weight
    }

    /// Whether a task that joins the wait list can be left to the units that move those ahead of it. If each submit
    /// let tasks off the list, all would conflict.
    fn will_come_to(&self, record: &Record) -> bool {
        let has_others_ahead = self.was_open && [self.usage.running, self.usage.ready, self.usage.deferred] != [0; 3];
        let others = [self.lanes.lowest_priority(), self.usage.moves.map(|moves| moves.lowest_priority)];
        let lowest = others.into_iter().flatten().min();
        matches!(record.phase, Phase::Held(_)) && has_others_ahead && lowest == Some(record.priority)
    }

    fn note_move(&mut self, record: &Record, place: Place, concurrency: Concurrency) {
        if concurrency == Concurrency::Overlapping && (place.has_slot || place.state == State::Held) {
            let moves = self.usage.moves.get_or_insert(Moves { count: 0, lowest_priority: record.priority });
            moves.count = moves.count.wrapping_add(1);
            moves.lowest_priority = moves.lowest_priority.min(record.priority);
        }
    }

    fn turn_for(&self, record: &Record, rotation: &Rotation) -> u64 {
        let length = self.turn_length();
        let after_own = self.lanes.last_turn(LaneId::of(record)).map_or(0, |last| last.saturating_add(length));
        let first = match record.extra().has_slot {
            // It comes off the wait list. As a newcomer each time, its group would have two turns for one of the others'.
            true => rotation.present(record.priority).saturating_add(length),
            false => rotation.next_for_newcomer(record.priority, length),
        };
        let last = after_own.max(first);
        record.extra().turn.map_or(last, |earlier| earlier.clamp(rotation.present(record.priority), last))
    }

    /// Counts a task that comes to this place as 1, and one that leaves it as -1.
    fn count(&mut self, record: &Record, place: Place, change: i32) {
        let usage = &mut self.usage;
        if place.has_slot {
            let slots = match place.state {
                State::Running => &mut usage.running,
                State::Deferred => &mut usage.deferred,
                _ => &mut usage.ready,
            };
            *slots = slots.saturating_add_signed(change);
        }
        if place.state == State::Held && change > 0 {
            usage.wait_list = WaitList::Open;
        }
        if place.state == State::ReadyInGroup {
            // The record may have its new priority already.
            let id = LaneId { priority: place.position.priority(), ..LaneId::of(record) };
            self.lanes.add(Lane { id, tasks: change.into(), last_turn: place.position.turn });
        }
    }
}
