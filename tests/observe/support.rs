//! What these tests share: a task with a full life, and loggers that keep their lines.

use slog::KV;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use taskloom::observe::ContextLogger;
use taskloom::{Kind, Outcome, Queue, TaskId, Until};

pub const PATIENCE: Duration = Duration::from_secs(120);

/// Runs a task that fails, sets its state, sleeps and completes, each once.
pub fn run_full_life(queue: &Queue, kind: &'static str) -> TaskId {
    let kind = Kind::<serde_json::Value, String>::new(kind).max_attempts(2);
    queue.register_resumable(kind, |ctx, _| {
        if ctx.is_resumed() {
            return Ok(Outcome::Done("secret output".into()));
        }
        if ctx.attempt() == 1 {
            return Err(taskloom::Failure::from("not yet").retry_after(Duration::ZERO));
        }
        ctx.update_state("secret state")?;
        Ok(Outcome::Suspend(Until::elapsed(Duration::from_millis(1))))
    });
    let input = serde_json::json!({"order": {"id": 42}, "card": "secret input"});
    let id = queue.submit(kind.task(input).key("secret key")).unwrap().id();
    queue.wait_idle_timeout(PATIENCE).unwrap();
    id
}

/// Lines as `LEVEL text`.
#[derive(Clone, Default)]
pub struct Lines(Arc<Mutex<Vec<String>>>);

impl Lines {
    /// The process's `log` lines, through a [`ContextLogger`]. Tests share it, so each looks for a word of its own.
    pub fn global() -> &'static Self {
        static LINES: std::sync::LazyLock<Lines> = std::sync::LazyLock::new(|| {
            let lines = Lines::default();
            log::set_logger(Box::leak(Box::new(ContextLogger::new(lines.clone())))).unwrap();
            log::set_max_level(log::LevelFilter::Trace);
            lines
        });
        &LINES
    }

    /// A logger that writes values as it is given them, as those for terminals do.
    pub fn slog(&self) -> slog::Logger {
        slog::Logger::root(self.clone(), slog::o!())
    }

    pub fn with(&self, word: &str) -> Vec<String> {
        self.0.lock().unwrap().iter().filter(|line| line.contains(word)).cloned().collect()
    }
}

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, line: &log::Record<'_>) {
        self.0.lock().unwrap().push(format!("{} {}", line.level(), line.args()));
    }

    fn flush(&self) {}
}

impl slog::Drain for Lines {
    type Ok = ();
    type Err = slog::Never;

    fn log(&self, line: &slog::Record<'_>, inherited: &slog::OwnedKVList) -> Result<(), slog::Never> {
        let mut pairs = Pairs(Vec::new());
        line.kv().serialize(line, &mut pairs).and_then(|()| inherited.serialize(line, &mut pairs)).unwrap();
        pairs.0.reverse();
        self.0.lock().unwrap().push(format!("{} {}{}", line.level().as_str(), line.msg(), pairs.0.concat()));
        Ok(())
    }
}

struct Pairs(Vec<String>);

impl slog::Serializer for Pairs {
    fn emit_arguments(&mut self, key: slog::Key, value: &std::fmt::Arguments<'_>) -> slog::Result {
        self.0.push(format!(" {key}={value}"));
        Ok(())
    }
}
