//! The public JSON form of a [`TaskRecord`].
//!
//! Persistent channels keep it for years, so it is tied to the accessors and not to the storage layout.
//! A field may be added, with a default; none may be renamed, removed or given a new meaning.

use super::record::{End, Fields, Lineage, Mail, More, Origin, Phase, Rare, Record, Seq, Text, Timer};
use super::{FailedAttempt, Name, Status, TaskRecord};
use crate::time::Time;
use crate::{Json, NodeId, Report, TaskId};
use jiff::civil::{self, DateTime};
use jiff::{Timestamp, tz::Offset};
use serde::ser::{self, SerializeStruct};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::time::SystemTime;

/// What is read. [`fields`] is what is written.
#[derive(Deserialize)]
#[serde(rename = "TaskRecord", expecting = "a task record")]
struct Wire {
    id: TaskId,
    kind: Name,
    status: Status,
    priority: i32,
    attempt: u32,
    key: Option<Name>,
    group: Option<Name>,
    parent: Option<TaskId>,
    root: TaskId,
    submitted_at: Utc,
    scheduled_for: Option<Utc>,
    started_at: Option<Utc>,
    due_at: Option<Utc>,
    finished_at: Option<Utc>,
    node: Option<NodeId>,
    input: Json,
    #[serde(default, deserialize_with = "present")]
    output: Option<Json>,
    #[serde(default, deserialize_with = "present")]
    state: Option<Json>,
    failures: Vec<WireFailure>,
    unread_messages: u64,
    has_children: bool,
}

#[derive(Serialize, Deserialize)]
struct WireFailure {
    attempt: u32,
    #[serde(flatten)]
    report: Report,
    at: Utc,
    node: NodeId,
}

/// `null` is an output like any other, so only a missing field means none.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// A time in RFC 3339. It goes through a civil time because a `jiff::Timestamp` ends a day before a [`Time`] does.
#[derive(Clone, Copy)]
struct Utc(Time);

const DAY: u64 = 86_400;
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

impl From<SystemTime> for Utc {
    fn from(time: SystemTime) -> Self {
        Self(time.into())
    }
}

impl Utc {
    /// A fixed precision makes the texts sort as the times do.
    fn text(self) -> [u8; 27] {
        let micros = self.0.min(Time::NEVER).0;
        let seconds = micros / 1_000_000;
        // The start of the day before, seen from a zone that is a day ahead, since there is no timestamp in the last day.
        let eve = Timestamp::from_second((seconds / DAY * DAY).cast_signed() - DAY.cast_signed());
        let date = Offset::constant(24).to_datetime(eve.unwrap_or_default());
        let [year, month, day] = [date.year(), date.month().into(), date.day().into()].map(|part| part as u64);
        let mut text = *b"0000-00-00T00:00:00.000000Z";
        let mut put = |digits: std::ops::Range<usize>, mut number: u64| {
            for digit in text[digits].iter_mut().rev() {
                *digit += (number % 10) as u8;
                number /= 10;
            }
        };
        put(0..4, year);
        put(5..7, month);
        put(8..10, day);
        put(11..13, seconds / 3600 % 24);
        put(14..16, seconds / 60 % 60);
        put(17..19, seconds % 60);
        put(20..26, micros);
        text
    }
}

impl Serialize for Utc {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(str::from_utf8(&self.text()).map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Utc {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = text.strip_suffix('Z').and_then(|civil| civil.parse::<DateTime>().ok());
        match time.and_then(|time| time.duration_since(EPOCH).try_into().ok()) {
            Some(since) => Ok(Self(Time(0).plus(since))),
            None => Err(de::Error::invalid_value(de::Unexpected::Str(&text), &"a UTC time like 2030-01-31T12:00:00Z")),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Value<'a> {
    Number(u64),
    Priority(i32),
    Flag(bool),
    Text(&'a str),
    Status(Status),
    Time(Utc),
    Json(&'a Json),
    Failures(Vec<WireFailure>),
}

/// Gives each field that the task has to `put`, in order.
#[inline]
fn fields<E>(task: &TaskRecord, mut put: impl FnMut(&'static str, Value) -> Result<(), E>) -> Result<(), E> {
    let time = |time: SystemTime| Value::Time(time.into());
    let failure = |FailedAttempt { attempt, report, at, node }| WireFailure { attempt, report, at: Utc(at), node };
    let mut put = |name, value: Option<Value>| value.map_or(Ok(()), |value| put(name, value));
    put("id", Some(Value::Number(task.id().0)))?;
    put("kind", Some(Value::Text(task.kind())))?;
    put("status", Some(Value::Status(task.status())))?;
    put("priority", Some(Value::Priority(task.priority())))?;
    put("attempt", Some(Value::Number(task.attempt().into())))?;
    put("key", task.key().map(Value::Text))?;
    put("group", task.group().map(Value::Text))?;
    put("parent", task.parent().map(|id| Value::Number(id.0)))?;
    put("root", Some(Value::Number(task.root().0)))?;
    put("submitted_at", Some(time(task.submitted_at())))?;
    put("scheduled_for", task.scheduled_for().map(time))?;
    put("started_at", task.started_at().map(time))?;
    put("due_at", task.due_at().map(time))?;
    put("finished_at", task.finished_at().map(time))?;
    put("node", task.node().map(|id| Value::Number(id.0)))?;
    put("input", Some(Value::Json(task.input_json())))?;
    put("output", task.output_json().map(Value::Json))?;
    put("state", task.state_json().map(Value::Json))?;
    put("failures", Some(Value::Failures(task.failures().into_iter().map(failure).collect())))?;
    put("unread_messages", Some(Value::Number(task.unread_messages())))?;
    put("has_children", Some(Value::Flag(task.has_children())))
}

impl TaskRecord {
    /// Appends what `serde_json` would, several times as fast: payloads are not parsed again, and neither
    /// names nor times are searched for something to escape.
    pub(crate) fn write_json(&self, out: &mut Vec<u8>) -> serde_json::Result<()> {
        let mut lead = b'{';
        fields(self, |name, value| {
            out.extend_from_slice(&[std::mem::replace(&mut lead, b','), b'"']);
            out.extend_from_slice(name.as_bytes());
            out.extend_from_slice(b"\":");
            match value {
                Value::Json(json) => out.extend_from_slice(json.as_str().as_bytes()),
                Value::Time(time) => {
                    out.push(b'"');
                    out.extend_from_slice(&time.text());
                    out.push(b'"');
                }
                value => return serde_json::to_writer(&mut *out, &value),
            }
            Ok(())
        })
        .map(|()| out.push(b'}'))
    }
}

impl Wire {
    /// Fails with the name of a field that the status calls for.
    fn phase(&self) -> Result<Phase, &'static str> {
        let timer = self.due_at.map(|due| Timer::at(due.0));
        let ended = |end| self.finished_at.map(|at| Phase::Ended(end, at.0)).ok_or("finished_at");
        match self.status {
            Status::Queued => Ok(timer.map_or(Phase::Ready, Phase::Scheduled)),
            Status::Running => self.node.map(Phase::Running).ok_or("node"),
            Status::Suspended => Ok(Phase::Suspended(timer.unwrap_or(Timer::at(Time::NEVER)))),
            Status::Completed if self.output.is_none() => Err("output"),
            Status::Completed => ended(End::Completed),
            Status::Failed => ended(End::Failed),
            Status::Cancelled => ended(End::Cancelled),
        }
    }

    /// A record whose accessors show these fields. It never goes back into a store.
    fn into_record<E: de::Error>(self) -> Result<Record, E> {
        let phase = self.phase().map_err(E::missing_field)?;
        let failure = |WireFailure { attempt, report, at, node }| FailedAttempt { attempt, report, at: at.0, node };
        let failures: Vec<_> = self.failures.into_iter().map(failure).collect();
        let rare = Rare {
            scheduled_for: self.scheduled_for.map(|Utc(time)| time),
            attempts: self.attempt.saturating_sub(u32::from(self.status != Status::Failed)),
            has_children: self.has_children,
            mail: Mail { sent: self.unread_messages, ..Mail::default() },
            state: self.state.map(Text::Here),
            failures: Some(Text::Here(Json::new(&failures).map_err(E::custom)?)),
            ..Rare::default()
        };
        let lineage = self.parent.map(|parent| Lineage { parent, root: self.root, depth: 1 });
        let more = More { key: self.key, group: self.group, lineage, rare: Some(Box::new(rare)), ..More::default() };
        Ok(Record::from(Fields {
            id: self.id,
            seq: Seq::default(),
            kind: self.kind,
            priority: self.priority,
            max_attempts: None,
            claims: u32::from(self.started_at.is_some()),
            submitted_at: self.submitted_at.0,
            claimed_at: self.started_at.map_or(Time(0), |at| at.0),
            phase,
            input: Text::Here(self.input),
            output: self.output.map(Text::Here),
            more: Some(Box::new(more)),
            origin: Origin::New,
        }))
    }
}

/// A stable JSON form, for `serde_json`. Later versions may add fields, and will go on reading this one.
///
/// | Field | Value |
/// |---|---|
/// | `id`, `root`, `priority`, `attempt`, `unread_messages` | a number |
/// | `kind` | text |
/// | `status` | `queued`, `running`, `suspended`, `completed`, `failed` or `cancelled` |
/// | `has_children` | `true` or `false` |
/// | `submitted_at` | RFC 3339 in UTC, to the microsecond |
/// | `input` | the stored JSON, digit for digit |
/// | `failures` | an array of `{attempt, message, causes, at, node}`, oldest first |
/// | `key`, `group` | text; left out if there is none |
/// | `parent`, `node` | a number; left out if there is none |
/// | `scheduled_for`, `started_at`, `due_at`, `finished_at` | a time; left out if there is none |
/// | `output`, `state` | the stored JSON, which may be `null`; left out if there is none |
///
/// ```
/// # use taskloom::{Kind, Queue, TaskRecord};
/// const BIG: Kind<u128> = Kind::new("big");
/// # let queue = Queue::builder().in_memory()?;
/// let id = queue.submit(BIG.task(u128::MAX))?.id();
///
/// let text = serde_json::to_string(&queue.get(id)?.unwrap())?;
/// assert!(text.contains(r#""kind":"big","status":"queued""#));
/// assert_eq!(serde_json::from_str::<TaskRecord>(&text)?.input(BIG)?, u128::MAX);
/// # Ok::<(), taskloom::BoxError>(())
/// ```
impl Serialize for TaskRecord {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut count = 0;
        fields(self, |_, _| {
            count += 1;
            Ok(())
        })?;
        let mut record = serializer.serialize_struct("TaskRecord", count)?;
        fields(self, |name, value| record.serialize_field(name, &value))?;
        record.end()
    }
}

/// Reads what `Serialize` writes, and ignores fields that it does not know.
impl<'de> Deserialize<'de> for TaskRecord {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Wire::deserialize(deserializer)?.into_record().map(Self)
    }
}
