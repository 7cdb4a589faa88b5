//! The listener that tells each task's story in the log.

use super::fields::Fields;
use crate::{Listener, Status, TaskRecord, Transition};
use log::Level;

const TARGET: &str = "taskloom::task";

/// A [`Listener`] that logs a line for each transition, through `log` (target `taskloom::task`) or `slog`.
///
/// A final failure is at error, a change of state at debug, and the rest at info. A line has the task's
/// id, kind, attempt and parent, and after a failure the error. It has nothing of the input, output,
/// state or key, except the [payload keys](Self::payload_keys) that you name.
///
/// ```
/// use taskloom::observe::LogListener;
///
/// // task completed task=7 kind=invoice attempt=1 customer.id=42
/// let listener = LogListener::new().payload_keys(["customer.id"]);
/// let queue = taskloom::Queue::builder().listener(listener).in_memory()?;
/// # Ok::<(), taskloom::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LogListener {
    slog: Option<slog::Logger>,
    named: super::fields::Named,
}

impl LogListener {
    /// Logs through `log`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Logs through this logger.
    pub fn slog(logger: slog::Logger) -> Self {
        Self { slog: Some(logger), ..Self::default() }
    }

    /// Adds these fields of the input, where it has them, cut at 256 characters. A dot reaches into a
    /// nested object. Those of a [secret](crate::Kind::secret) kind are left out.
    pub fn payload_keys(mut self, keys: impl IntoIterator<Item = &'static str>) -> Self {
        self.named.payload.extend(keys);
        self
    }

    /// Adds the [metadata](crate::NewTask::meta) with these names, where the task has it, cut at 256 characters.
    pub fn meta_keys(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        self.named.meta.extend(names);
        self
    }
}

impl Listener for LogListener {
    fn on_transition(&self, transition: Transition, task: &TaskRecord) {
        let (level, message, error_key) = match (transition, task.status()) {
            (Transition::Submitted, _) => (Level::Info, "task submitted", None),
            (Transition::Started, _) => (Level::Info, "task started", None),
            (Transition::StateChanged, _) => (Level::Debug, "task set its state", None),
            (Transition::Suspended, _) => (Level::Info, "task suspended", None),
            (Transition::Woken, _) => (Level::Info, "task woken", None),
            (Transition::Requeued, _) => (Level::Info, "task requeued", Some("last_error")),
            (Transition::Terminal, Status::Failed) => (Level::Error, "task failed", Some("error")),
            (Transition::Terminal, _) if task.is_expired() => (Level::Info, "task expired", None),
            (Transition::Terminal, Status::Cancelled) => (Level::Info, "task cancelled", None),
            (Transition::Terminal, _) => (Level::Info, "task completed", None),
        };
        let fields = || {
            let mut fields = Fields::of(task, &self.named);
            if let Some((key, failure)) = error_key.and_then(|key| Some((key, task.failures().pop()?))) {
                fields.text(key, failure);
            }
            fields
        };
        match (&self.slog, level) {
            (None, _) if log::log_enabled!(target: TARGET, level) => {
                log::log!(target: TARGET, level, "{message}{}", fields());
            }
            (None, _) => {}
            (Some(logger), Level::Error) => slog::error!(logger, "{}", message; fields()),
            (Some(logger), Level::Debug) => slog::debug!(logger, "{}", message; fields()),
            (Some(logger), _) => slog::info!(logger, "{}", message; fields()),
        }
    }
}
