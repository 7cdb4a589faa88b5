//! What gives a node its time and runs its services: the system, or a test.

use super::signal::Signal;
use crate::time::Time;
use crate::{Error, Result};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// One of a node's activities.
pub(crate) trait Service: Send {
    /// Does what there is to do now.
    fn step(&mut self) -> Step;

    /// Blocks a thread of its own until there may be more.
    fn sleep(&mut self, signal: &Signal, seen: u64, deadline: Option<Instant>) {
        signal.wait_past(seen, deadline);
    }
}

/// When a service takes its next step.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// On its signal, when work is `due`, or at `recheck`, which is only in case there is any.
    Wait {
        due: Option<Instant>,
        recheck: Option<Instant>,
    },
    /// After this long, whatever its signal says.
    Pause(Duration),
    /// The same, because the store has failed.
    BackOff(Duration),
    Done,
}

impl Step {
    pub const IDLE: Self = Self::Wait { due: None, recheck: None };

    pub fn recheck(at: Instant) -> Self {
        Self::Wait { due: None, recheck: Some(at) }
    }
}

pub(crate) trait Driver: Send + Sync {
    /// The wall clock, which may jump.
    fn now(&self) -> Time;

    /// The steady clock.
    fn instant(&self) -> Instant;

    /// Whether time passes, and services run, while a caller or a handler is at work.
    fn is_real_time(&self) -> bool;

    fn start(&self, name: &str, signal: Arc<Signal>, service: Box<dyn Service>) -> Result<()>;

    /// Lets the services do what is due, if they run only when a caller waits.
    fn catch_up(&self) {}

    /// Blocks a caller as [`Signal::wait_past`] does.
    fn wait(&self, signal: &Signal, seen: u64, deadline: Option<Instant>) -> Result<()>;
}

/// The system's clocks, and a thread for each service.
pub(crate) struct SystemDriver;

impl Driver for SystemDriver {
    fn now(&self) -> Time {
        Time::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn is_real_time(&self) -> bool {
        true
    }

    fn start(&self, name: &str, signal: Arc<Signal>, mut service: Box<dyn Service>) -> Result<()> {
        let run = move || loop {
            let seen = signal.count();
            match service.step() {
                Step::Wait { due, recheck } => service.sleep(&signal, seen, due.into_iter().chain(recheck).min()),
                Step::Pause(pause) | Step::BackOff(pause) => std::thread::sleep(pause),
                Step::Done => return,
            }
        };
        std::thread::Builder::new().name(format!("taskloom-{name}")).spawn(run).map(drop).map_err(Error::thread)
    }

    fn wait(&self, signal: &Signal, seen: u64, deadline: Option<Instant>) -> Result<()> {
        signal.wait_past(seen, deadline);
        Ok(())
    }
}

/// The pauses between tries of a store that fails: from 5 ms, doubling to half a second.
#[derive(Default)]
pub(crate) struct Retries(u32);

impl Retries {
    pub fn next_pause(&mut self) -> Duration {
        let pause = Duration::from_millis(500.min(5 << self.0));
        self.0 = 7.min(self.0 + 1);
        pause
    }
}
