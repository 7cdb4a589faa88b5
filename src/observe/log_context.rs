//! Puts the running task in scope on its thread, for the handler's own log lines.

use super::fields::{Fields, write_pair};
use crate::{Advisor, Chain, Context, Failure, Json, Outcome, TaskRecord};
use slog::KV;
use std::cell::{Cell, OnceCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

/// An [`Advisor`] that puts the task's id, kind, attempt and parent in scope for each round. They appear
/// on [`Context::logger`], and through a [`ContextLogger`] on every `log` line from the round's thread.
///
/// It is the outermost advisor, and restores what was in scope before however the round ends.
///
/// ```
/// use taskloom::observe::LogContext;
/// use taskloom::{Kind, Queue};
///
/// const INVOICE: Kind<serde_json::Value> = Kind::new("invoice");
///
/// let queue = Queue::builder().advisor(LogContext::new().payload_keys(["order"])).in_memory()?;
/// queue.register(INVOICE, |ctx, _| {
///     // rendered pages=3 task=7 kind=invoice attempt=1 order=A-12
///     slog::info!(ctx.logger(), "rendered"; "pages" => 3);
///     Ok(())
/// });
/// # Ok::<(), taskloom::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LogContext(Arc<Options>);

#[derive(Clone, Debug, Default)]
struct Options {
    slog: Option<slog::Logger>,
    named: super::fields::Named,
}

impl LogContext {
    /// A context whose [`Context::logger`] writes to `log`.
    pub fn new() -> Self {
        Self::default()
    }

    /// A context whose [`Context::logger`] is a child of this logger.
    pub fn slog(logger: slog::Logger) -> Self {
        Self(Arc::new(Options { slog: Some(logger), ..Options::default() }))
    }

    /// Adds these fields of the input, as [`LogListener::payload_keys`](super::LogListener::payload_keys) does.
    pub fn payload_keys(mut self, keys: impl IntoIterator<Item = &'static str>) -> Self {
        Arc::make_mut(&mut self.0).named.payload.extend(keys);
        self
    }

    /// Adds this metadata, as [`LogListener::meta_keys`](super::LogListener::meta_keys) does.
    pub fn meta_keys(mut self, names: impl IntoIterator<Item = &'static str>) -> Self {
        Arc::make_mut(&mut self.0).named.meta.extend(names);
        self
    }
}

impl Advisor for LogContext {
    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
        let scope = Scope { task: ctx.record().clone(), options: self.0.clone(), fields: OnceCell::new() };
        let _entered = Entered::new(Some(Rc::new(scope)));
        chain.proceed(ctx)
    }

    fn order(&self) -> i32 {
        i32::MIN
    }
}

struct Scope {
    task: TaskRecord,
    options: Arc<Options>,
    /// Made for the first line, so that a round that logs nothing parses nothing.
    fields: OnceCell<Fields>,
}

thread_local! {
    static SCOPE: Cell<Option<Rc<Scope>>> = const { Cell::new(None) };
}

impl Scope {
    fn current() -> Option<Rc<Self>> {
        Entered::new(None).outer.clone()
    }

    fn fields(&self) -> &Fields {
        self.fields.get_or_init(|| Fields::of(&self.task, &self.options.named))
    }
}

/// Puts the outer scope back when it is dropped.
struct Entered {
    outer: Option<Rc<Scope>>,
}

// A destructor may log while its thread is ending, when `SCOPE` is gone.
impl Entered {
    fn new(scope: Option<Rc<Scope>>) -> Self {
        Self { outer: SCOPE.try_with(|current| current.replace(scope)).ok().flatten() }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let _ = SCOPE.try_with(|current| current.set(self.outer.take()));
    }
}

impl Context {
    /// A `slog` logger that carries the task's id, kind, attempt and parent. It can go to other threads.
    ///
    /// A [`LogContext`] can give it a parent logger and payload keys. Without a parent it writes to `log`.
    pub fn logger(&self) -> slog::Logger {
        // The scope is another task's if this round is run from inside that one's, as a test queue's can be.
        let scope = Scope::current()
            .filter(|scope| (scope.task.id(), scope.task.submitted_at()) == (self.id(), self.record().submitted_at()));
        let fields = scope
            .as_ref()
            .map_or_else(|| Fields::of(self.record(), &Default::default()), |scope| scope.fields().clone());
        match scope.as_ref().and_then(|scope| scope.options.slog.as_ref()) {
            Some(parent) => parent.new(slog::o!(fields)),
            None => slog::Logger::root(ToLog(fields), slog::o!()),
        }
    }
}

/// Wraps your `log` logger, and adds the task that a [`LogContext`] has in scope to the end of each line.
///
/// ```
/// # struct Yours;
/// # impl log::Log for Yours {
/// #     fn enabled(&self, _: &log::Metadata) -> bool { true }
/// #     fn log(&self, _: &log::Record) {}
/// #     fn flush(&self) {}
/// # }
/// use taskloom::observe::ContextLogger;
///
/// static LOGGER: ContextLogger<Yours> = ContextLogger::new(Yours);
/// log::set_logger(&LOGGER).unwrap();
/// log::set_max_level(log::LevelFilter::Info);
/// ```
#[derive(Debug)]
pub struct ContextLogger<L>(L);

impl<L: log::Log> ContextLogger<L> {
    /// Wraps `logger`. Installing the result is left to you.
    pub const fn new(logger: L) -> Self {
        Self(logger)
    }
}

impl<L: log::Log> log::Log for ContextLogger<L> {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        self.0.enabled(metadata)
    }

    fn log(&self, line: &log::Record<'_>) {
        match Scope::current() {
            Some(scope) => {
                self.0.log(&line.to_builder().args(format_args!("{}{}", line.args(), scope.fields())).build())
            }
            None => self.0.log(line),
        }
    }

    fn flush(&self) {
        self.0.flush();
    }
}

/// A drain that writes to `log`, with a task's fields at the end of each line.
struct ToLog(Fields);

impl slog::Drain for ToLog {
    type Ok = ();
    type Err = slog::Never;

    fn log(&self, line: &slog::Record<'_>, inherited: &slog::OwnedKVList) -> Result<(), slog::Never> {
        let level = match line.level() {
            slog::Level::Critical | slog::Level::Error => log::Level::Error,
            slog::Level::Warning => log::Level::Warn,
            slog::Level::Info => log::Level::Info,
            slog::Level::Debug => log::Level::Debug,
            slog::Level::Trace => log::Level::Trace,
        };
        if !log::log_enabled!(target: line.module(), level) {
            return Ok(());
        }
        let mut pairs = Pairs(String::new());
        // A value that fails to show itself costs the pairs after it, not the line.
        let _ = line.kv().serialize(line, &mut pairs).and_then(|()| inherited.serialize(line, &mut pairs));
        // Or a `ContextLogger` would add the fields again.
        let _hidden = Entered::new(None);
        log::logger().log(
            &log::Record::builder()
                .level(level)
                .target(line.module())
                .module_path_static(Some(line.module()))
                .file_static(Some(line.file()))
                .line(Some(line.line()))
                .args(format_args!("{}{}{}", line.msg(), pairs.0, self.0))
                .build(),
        );
        Ok(())
    }
}

struct Pairs(String);

#[allow(clippy::useless_asref, reason = "with the feature dynamic-keys, a key is no &str")]
impl slog::Serializer for Pairs {
    fn emit_arguments(&mut self, key: slog::Key, value: &fmt::Arguments<'_>) -> slog::Result {
        // slog lists pairs last first.
        let mut pair = String::new();
        write_pair(&mut pair, key.as_ref(), &value.to_string())?;
        self.0.insert_str(0, &pair);
        Ok(())
    }
}
