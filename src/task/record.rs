//! A task as it is stored. The order of fields and variants is part of the storage format.

use super::sparse::sparse;
use super::{Name, Wake};
use crate::time::Time;
use crate::{Json, NodeId, TaskId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;
use std::sync::LazyLock;
use std::time::Duration;
use triomphe::Arc;

/// A position in submit order. Seqs and ids come from one sequence, but a child's id is taken before
/// its seq, which is given at the commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Seq(pub u64);

/// It is shared until it is changed, so the store, a worker and the listeners hold one copy between them.
#[derive(Clone, Debug)]
pub(crate) struct Record(Arc<Fields>);

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_input(&self.input).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <(Fields, Text)>::deserialize(deserializer).map(|(fields, input)| Fields { input, ..fields }.into())
    }
}

impl From<Fields> for Record {
    #[inline]
    fn from(fields: Fields) -> Self {
        Self(Arc::new(fields))
    }
}

impl std::ops::Deref for Record {
    type Target = Fields;

    #[inline]
    fn deref(&self) -> &Fields {
        &self.0
    }
}

impl std::ops::DerefMut for Record {
    #[inline]
    fn deref_mut(&mut self) -> &mut Fields {
        Arc::make_mut(&mut self.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fields {
    pub id: TaskId,
    pub seq: Seq,
    pub kind: Name,
    pub priority: i32,
    pub max_attempts: Option<u32>,
    /// How often it has been claimed. With the node, this is the token of the current claim.
    pub claims: u32,
    pub submitted_at: Time,
    /// When it was last claimed, if `claims` is not 0.
    pub claimed_at: Time,
    pub phase: Phase,
    /// It is stored after the other fields.
    #[serde(skip, default = "no_text")]
    pub input: Text,
    pub output: Option<Text>,
    pub more: Option<Box<More>>,
    #[serde(skip)]
    pub origin: Origin,
}

fn no_text() -> Text {
    Text::Apart { len: 0 }
}

/// What a store that has read a record may note on it, so as not to write its input again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It was not read from such a store.
    #[default]
    New,
    /// Its input is the one that was first stored.
    FirstInput,
    /// Its input may be another.
    OwnInput,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Ready,
    /// Its first run is in the future.
    Scheduled(Timer),
    /// It is backing off.
    Deferred(Timer),
    /// It is waiting for a slot in its group, where it ranks with this priority.
    Held(i32),
    Running(NodeId),
    Suspended(Timer),
    Ended(End, Time),
    /// It is waiting for its group's rate.
    Throttled(Timer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum End {
    Completed,
    Failed,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub due: Time,
    /// When a delay began, so that it can begin again if the clock is set back. 0 for a fixed time.
    pub since: Time,
}

impl Timer {
    pub const fn at(due: Time) -> Self {
        Self { due, since: Time(0) }
    }

    pub fn after(now: Time, delay: Duration) -> Self {
        Self { due: now.plus(delay), since: now }
    }

    /// A delay that began in what is now the future begins again.
    pub fn rewound(self, now: Time) -> Self {
        if self.since > now { Self::after(now, self.due.since(self.since)) } else { self }
    }
}

/// What most tasks never need, kept apart so that they do not pay for it.
#[derive(Clone, Debug, Default)]
pub(crate) struct More {
    pub key: Option<Name>,
    pub group: Option<Name>,
    /// The slot that it holds in its group, as the revision of the limits under which it got it.
    pub slot: Option<u64>,
    /// The next few of its group's line, which get the slot after it.
    pub followers: ByteBuf,
    pub lineage: Option<Lineage>,
    pub rare: Option<Box<Rare>>,
}

sparse!(More: key, group, slot, followers, lineage, rare);

impl std::ops::Deref for More {
    type Target = Rare;

    #[inline]
    fn deref(&self) -> &Rare {
        static NOTHING: LazyLock<Rare> = LazyLock::new(Rare::default);
        self.rare.as_deref().unwrap_or_else(|| &NOTHING)
    }
}

impl std::ops::DerefMut for More {
    #[inline]
    fn deref_mut(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }
}

/// The rest of [`More`], apart again so that a key, a group or a parent does not pay for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rare {
    pub timeout: Option<Duration>,
    pub scheduled_for: Option<Time>,
    /// Attempts that have failed in a row.
    pub attempts: u32,
    /// Crashes of its node since its last commit.
    pub crashes: u8,
    /// A cancel was accepted while it was claimed.
    pub cancelling: bool,
    /// Checkpoints and suspends so far. It tells one wait from the next.
    pub commits: u64,
    /// Children and steps from before this belong to an earlier input, which format 1 could replace.
    pub era: Seq,
    pub wait: Option<Wait>,
    pub woken: Option<Wake>,
    pub has_children: bool,
    pub open_children: u64,
    /// On a root: how many descendants it has, and how many have not ended.
    pub descendants: u64,
    pub open_descendants: u64,
    pub mail: Mail,
    /// Some task may be waiting for it by id.
    pub watched: bool,
    /// It has cells under its id, which go when it is purged.
    pub owns_cells: bool,
    /// The state as of the last commit.
    pub state: Option<Text>,
    /// Live state that is newer than that.
    pub progress: Option<Text>,
    /// The recent failed attempts, as a JSON array.
    pub failures: Option<Text>,
    /// The ids of its last wait for tasks, as a JSON array.
    pub awaited: Option<Text>,
    /// A time that it must still wait for, while its phase cannot hold one.
    pub not_before: Option<Timer>,
    /// Where it stands among waiting tasks in place of its seq, since it came back for a retry.
    pub rejoined: Option<Seq>,
    /// The last cancel that reached it.
    pub cancellation: Option<Cancellation>,
    pub comeback: Option<Comeback>,
    /// The messages below this number have been offered to its handler.
    pub mail_offered: u64,
}

/// Tells one call of `cancel` or `cancel_all` from every other, so that a requeue can undo just that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cancellation(pub u64);

/// A requeue that is not complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Comeback {
    /// The task goes back to the queue once its cancelled round has returned.
    AfterRound,
    /// The task is suspended until its descendants are back.
    AfterDescendants,
}

sparse!(Rare: commits, wait, woken, has_children, open_children, descendants,
    open_descendants, attempts, failures, timeout, scheduled_for, crashes, cancelling, era, mail, watched, owns_cells,
    state, progress, awaited,
    not_before, rejoined, cancellation, comeback, mail_offered);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    pub parent: TaskId,
    pub root: TaskId,
    pub depth: u32,
}

/// The current wait of a suspended task, or the last one of a woken task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub on: WaitOn,
    pub notified: bool,
    /// Its deadline, if a cancel has cut it short. A requeue takes it up again.
    pub cut_short: Option<Timer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum WaitOn {
    Children,
    Tasks { open: u64 },
    Mail,
    Time,
}

/// Messages are numbered from 0. Each has a cell until it is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mail {
    pub sent: u64,
    pub read: u64,
    /// Those below this number wake the task no more, or one that leaves its mail unread would spin.
    pub announced: u64,
}

/// JSON text on a record. Long text is stored in a cell of its own, so that records stay small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Text {
    Here(Json),
    Apart { len: usize },
}

impl Text {
    /// The text, unless it is stored apart. Records that leave the rules have all their text here.
    pub fn here(&self) -> Option<&Json> {
        match self {
            Self::Here(json) => Some(json),
            Self::Apart { .. } => None,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Here(json) => json.len(),
            Self::Apart { len } => *len,
        }
    }
}

/// What takes a bare record back to how it was. Its input and options stay, since only a key can replace them.
#[derive(Clone, Copy)]
pub(crate) struct Bare {
    phase: Phase,
    claims: u32,
    claimed_at: Time,
}

/// The fields of a record that hold text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Input,
    Output,
    State,
    Progress,
    Failures,
    Awaited,
}

impl Field {
    pub const ALL: [Self; 6] = [Self::Input, Self::Output, Self::State, Self::Progress, Self::Failures, Self::Awaited];
}

impl Record {
    /// Its stored form, if its input were this.
    pub fn with_input<'a>(&'a self, input: &'a Text) -> impl Serialize + 'a {
        (&*self.0, input)
    }

    pub fn more(&self) -> &More {
        static NOTHING: LazyLock<More> = LazyLock::new(More::default);
        self.more.as_deref().unwrap_or_else(|| &NOTHING)
    }

    pub fn more_mut(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    /// If it has only what every task has: all that a rule could change in it, besides adding the rest.
    #[inline]
    pub fn bare(&self) -> Option<Bare> {
        let Fields { phase, claims, claimed_at, .. } = *self.0;
        (self.more.is_none() && self.output.is_none()).then_some(Bare { phase, claims, claimed_at })
    }

    pub fn revert(&mut self, Bare { phase, claims, claimed_at }: Bare) {
        let fields: &mut Fields = self;
        (fields.phase, fields.claims, fields.claimed_at) = (phase, claims, claimed_at);
        (fields.output, fields.more) = (None, None);
    }

    pub fn end(&self) -> Option<End> {
        match self.phase {
            Phase::Ended(end, _) => Some(end),
            _ => None,
        }
    }

    /// Whether it has failed or was cancelled, and so can be queued again.
    pub fn can_requeue(&self) -> bool {
        matches!(self.end(), Some(End::Failed | End::Cancelled))
    }

    /// Where it stands among the waiting tasks of its priority.
    pub fn turn(&self) -> Seq {
        self.more().rejoined.unwrap_or(self.seq)
    }

    pub fn root(&self) -> TaskId {
        self.more().lineage.map_or(self.id, |lineage| lineage.root)
    }

    pub fn depth(&self) -> u32 {
        self.more().lineage.map_or(0, |lineage| lineage.depth)
    }

    pub fn text(&self, field: Field) -> Option<&Text> {
        match field {
            Field::Input => Some(&self.input),
            Field::Output => self.output.as_ref(),
            Field::State => self.more.as_ref()?.state.as_ref(),
            Field::Progress => self.more.as_ref()?.progress.as_ref(),
            Field::Failures => self.more.as_ref()?.failures.as_ref(),
            Field::Awaited => self.more.as_ref()?.awaited.as_ref(),
        }
    }

    pub fn set_text(&mut self, field: Field, text: Text) {
        match field {
            Field::Input => {
                self.input = text;
                if self.origin == Origin::FirstInput {
                    self.origin = Origin::OwnInput;
                }
            }
            Field::Output => self.output = Some(text),
            Field::State => self.more_mut().state = Some(text),
            Field::Progress => self.more_mut().progress = Some(text),
            Field::Failures => self.more_mut().failures = Some(text),
            Field::Awaited => self.more_mut().awaited = Some(text),
        }
    }

    #[inline]
    pub fn texts(&self) -> impl Iterator<Item = (Field, &Text)> {
        let fields = if self.more().rare.is_some() { &Field::ALL[..] } else { &Field::ALL[..2] };
        fields.iter().filter_map(|&field| Some((field, self.text(field)?)))
    }

    /// The bytes of all its text.
    pub fn weight(&self) -> usize {
        self.texts().map(|(_, text)| text.len()).sum()
    }

    /// The token of the current claim.
    pub fn claim(&self) -> Option<Claim> {
        match self.phase {
            Phase::Running(node) => Some(Claim { id: self.id, node, number: self.claims }),
            _ => None,
        }
    }
}

/// The token of one claim. Every write by its holder is checked against the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub id: TaskId,
    pub node: NodeId,
    pub number: u32,
}
