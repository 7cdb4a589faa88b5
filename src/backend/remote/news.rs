//! Hands word of other processes' commits from a listening thread to those who wait for it.
//!
//! The thread runs only while someone waits, and any number of its messages become one look at the store.

use super::random::token;
use crate::store::Topics;
use crate::{Error, Result, time};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The thread ends when nobody has waited for this long.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct News {
    /// Tells this process's own commits from others'.
    sender: AtomicU64,
    state: Mutex<State>,
    raised: Condvar,
}

struct State {
    topics: Option<Topics>,
    listening: bool,
    wanted_until: Instant,
}

impl News {
    pub fn new() -> Self {
        let state = Mutex::new(State { topics: None, listening: false, wanted_until: Instant::now() });
        Self { sender: AtomicU64::new(token()), state, raised: Condvar::new() }
    }

    /// What a commit of this process tells the others.
    pub fn message(&self, topics: Topics) -> String {
        format!("{} {}", self.sender.load(Relaxed), topics.0)
    }

    /// Raises the topics of a message, unless it is this process's own.
    pub fn hear(&self, message: &str) {
        let mut numbers = message.split(' ').map(|word| word.parse().ok());
        let is_own = numbers.next().flatten() == Some(self.sender.load(Relaxed));
        if !is_own {
            self.raise(numbers.next().flatten().map_or(Topics::ALL, Topics));
        }
    }

    /// Makes this process's commits so far count as another's.
    pub fn disown_commits(&self) {
        self.sender.store(token(), Relaxed);
        self.raise(Topics::ALL);
    }

    pub fn raise(&self, topics: Topics) {
        self.state.lock().topics.get_or_insert_default().add(topics);
        self.raised.notify_all();
    }

    /// Blocks until there is news, or for `timeout`. It calls `start_thread` unless the thread is running.
    pub fn wait(
        &self,
        timeout: Duration,
        start_thread: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<Option<Topics>> {
        let deadline = time::deadline(timeout);
        let mut state = self.state.lock();
        state.wanted_until = deadline + LINGER;
        if !state.listening {
            start_thread().map_err(Error::thread)?;
            state.listening = true;
        }
        self.raised.wait_while_until(&mut state, |state| state.topics.is_none(), deadline);
        Ok(state.topics.take())
    }

    pub fn is_wanted(&self) -> bool {
        self.state.lock().wanted_until > Instant::now()
    }

    /// The thread must end if this says no. The next wait then starts another.
    pub fn keep_listening(&self) -> bool {
        let mut state = self.state.lock();
        state.listening = state.wanted_until > Instant::now();
        state.listening
    }

    pub fn close(&self) {
        self.state.lock().wanted_until = Instant::now();
    }
}
