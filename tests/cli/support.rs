//! A store, and the command pointed at it.

#[path = "../support/postgres.rs"]
pub mod postgres;

use crate::process::{PATIENCE, Ran, run};
use serde_json::Value;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use taskloom::{Durability, Json, Kind, Queue, Status, TaskId};

/// Doubles its input, and fails for 0.
pub const DOUBLE: Kind<u64, u64> = Kind::new("double");
/// Has no handler.
pub const IDLE: Kind<Json, Json> = Kind::new("idle");

pub fn taskloom() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_taskloom"));
    command.env_remove("TASKLOOM_STORE").env_remove("TASKLOOM_TOKEN");
    command
}

pub struct Store {
    pub queue: Queue,
    pub path: PathBuf,
    _dir: tempfile::TempDir,
}

impl Store {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("jobs.db");
        let queue = Queue::builder().workers(2).durability(Durability::ProcessCrash).open(&path).unwrap();
        Self { queue, path, _dir: dir }
    }

    /// Runs a `DOUBLE` task to its end.
    pub fn double(&self, input: u64) -> TaskId {
        self.queue.register(DOUBLE, |_, n| if n == 0 { Err("zero is no good".into()) } else { Ok(n * 2) });
        let task = self.queue.submit(DOUBLE.task(input)).unwrap();
        assert_eq!(task.wait_timeout(PATIENCE).is_ok(), input > 0);
        task.id()
    }

    /// Submits an `IDLE` task with this very text as its input.
    pub fn idle(&self, json: &str) -> TaskId {
        self.queue.submit(IDLE.task(serde_json::from_str(json).unwrap())).unwrap().id()
    }

    pub fn status(&self, id: TaskId) -> Status {
        self.queue.get(id).unwrap().unwrap().status()
    }

    /// The arguments are split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = taskloom();
        command.arg("--store").arg(&self.path).args(args.split(' '));
        command
    }

    pub fn run(&self, args: &str) -> Ran {
        run(&mut self.command(args))
    }

    pub fn feed(&self, args: &str, stdin: impl AsRef<[u8]>) -> Ran {
        let path = self.path.with_extension("jsonl");
        fs::write(&path, stdin).unwrap();
        run(self.command(args).stdin(File::open(path).unwrap()))
    }

    /// What a successful command prints for people.
    #[track_caller]
    pub fn text(&self, args: &str) -> String {
        self.run(args).succeeds().text().into()
    }

    /// What it prints with `--json`.
    #[track_caller]
    pub fn json(&self, args: &str) -> Vec<Value> {
        self.text(&format!("{args} --json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each of those values.
    #[track_caller]
    pub fn column(&self, args: &str, field: &str) -> Value {
        self.json(args).iter().map(|value| value[field].clone()).collect()
    }
}
