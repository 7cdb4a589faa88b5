//! Hears of other processes' commits, which their scripts publish.
//!
//! No commit goes unheard: the news is also raised after each subscription begins, which covers all
//! that came before it. A message may begin a quiet time, in which commits that it covers publish nothing, so its news
//! is raised again at the end of that.

use super::server::Server;
use super::token;
use crate::backend::remote::news::News;
use crate::store::{KindSet, Topics};
use crate::{Error, Result, time};
use parking_lot::Mutex;
use redis::RedisResult;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How often the thread checks that it is still wanted, and tries again to connect.
const TICK: Duration = Duration::from_millis(200);
/// The thread ends when nobody has waited for this long.
const LINGER: Duration = Duration::from_millis(500);
/// After this much silence the connection is tested, and the news raised in case it has missed any.
const SAFETY_POLL: Duration = Duration::from_secs(5);

/// The longest quiet time that `tasks_apply.lua` sets.
const LONGEST_QUIET: Duration = Duration::from_millis(250);

pub(super) struct Wake(Arc<Shared>);

struct Shared {
    server: Arc<Server>,
    /// Tells this process's own commits from others'.
    sender: AtomicU64,
    state: Mutex<State>,
    news: Arc<News>,
}

struct State {
    listening: bool,
    wanted_until: Instant,
}

impl Wake {
    pub fn new(server: Arc<Server>, news: Arc<News>) -> Self {
        let state = Mutex::new(State { listening: false, wanted_until: Instant::now() });
        Self(Arc::new(Shared { server, sender: AtomicU64::new(token()), state, news }))
    }

    /// What the messages of this process begin with.
    pub fn sender(&self) -> u64 {
        self.0.sender.load(Relaxed)
    }

    /// Makes this process's commits so far count as another's.
    pub fn disown_commits(&self) {
        self.0.sender.store(token(), Relaxed);
        self.0.news.raise(Topics::ALL);
    }

    /// Blocks until another process may have committed since the last call that said so, or for `timeout`.
    pub fn wait(&self, timeout: Duration) -> Result<Option<Topics>> {
        let deadline = time::deadline(timeout);
        let mut state = self.0.state.lock();
        state.wanted_until = deadline + LINGER;
        if !state.listening {
            let shared = self.0.clone();
            let thread = std::thread::Builder::new().name("taskloom-redis".into());
            thread.spawn(move || shared.listen()).map_err(Error::thread)?;
            state.listening = true;
        }
        drop(state);
        Ok(self.0.news.wait(deadline))
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        self.0.state.lock().wanted_until = Instant::now();
    }
}

impl Shared {
    fn listen(&self) {
        loop {
            let ended = self.server.connect().is_ok_and(|mut link| self.follow(&mut link.connection).is_ok());
            if !ended {
                // Whoever looks finds the trouble, and reports it.
                self.news.raise(Topics::ALL);
                std::thread::sleep(TICK);
            }
            let mut state = self.state.lock();
            if state.wanted_until <= Instant::now() {
                state.listening = false;
                return;
            }
        }
    }

    /// Returns when it is no longer wanted.
    fn follow(&self, connection: &mut redis::Connection) -> RedisResult<()> {
        let mut subscription = connection.as_pubsub();
        subscription.subscribe(&self.server.keys.channel)?;
        subscription.set_read_timeout(Some(TICK))?;
        self.news.raise(Topics::ALL);
        self.news.raise_after(LONGEST_QUIET, Topics::ALL);
        let mut heard = Instant::now();
        while self.state.lock().wanted_until > Instant::now() {
            match subscription.get_message() {
                Ok(message) => {
                    heard = Instant::now();
                    self.pass_on(&message);
                }
                Err(error) if !error.is_timeout() => return Err(error),
                Err(_) => {}
            }
            if heard.elapsed() >= SAFETY_POLL {
                subscription.ping::<redis::Value>()?;
                heard = Instant::now();
                self.news.raise(Topics::ALL);
            }
        }
        Ok(())
    }

    /// A message has its sender, and may have its topics and its quiet time in microseconds.
    fn pass_on(&self, message: &redis::Msg) {
        let payload = String::from_utf8_lossy(message.get_payload_bytes());
        let numbers: Vec<u64> = payload.split(' ').map_while(|word| word.parse().ok()).collect();
        let (topics, quiet) = match numbers[..] {
            [_, tasks, timers, quiet] => {
                (Topics { tasks: KindSet(tasks as u32), timers: KindSet(timers as u32) }, quiet)
            }
            _ => (Topics::ALL, 0),
        };
        if numbers.first() != Some(&self.sender.load(Relaxed)) {
            self.news.raise(topics);
        }
        if quiet > 0 {
            self.news.raise_after(Duration::from_micros(quiet).min(LONGEST_QUIET), topics);
        }
    }
}
