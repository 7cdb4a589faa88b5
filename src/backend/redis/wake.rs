//! Hears of other processes' commits, which their scripts publish.
//!
//! No commit goes unheard: the news is also raised after each subscription begins, which covers all
//! that came before it. A thread does the listening so that any number of messages become one look.

use super::server::Server;
use super::token;
use crate::store::Topics;
use crate::{Error, Result, time};
use parking_lot::{Condvar, Mutex};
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

pub(super) struct Wake(Arc<Shared>);

struct Shared {
    server: Arc<Server>,
    /// Tells this process's own commits from others'.
    sender: AtomicU64,
    state: Mutex<State>,
    raised: Condvar,
}

struct State {
    news: Option<Topics>,
    listening: bool,
    wanted_until: Instant,
}

impl Wake {
    pub fn new(server: Arc<Server>) -> Self {
        let state = Mutex::new(State { news: None, listening: false, wanted_until: Instant::now() });
        Self(Arc::new(Shared { server, sender: AtomicU64::new(token()), state, raised: Condvar::new() }))
    }

    /// What a commit of this process publishes.
    pub fn message(&self, topics: Topics) -> String {
        format!("{} {}", self.0.sender.load(Relaxed), topics.0)
    }

    /// Makes this process's commits so far count as another's.
    pub fn disown_commits(&self) {
        self.0.sender.store(token(), Relaxed);
        self.0.raise(Topics::ALL);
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
        self.0.raised.wait_while_until(&mut state, |state| state.news.is_none(), deadline);
        Ok(state.news.take())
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
                self.raise(Topics::ALL);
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
        self.raise(Topics::ALL);
        let mut heard = Instant::now();
        while self.state.lock().wanted_until > Instant::now() {
            match subscription.get_message() {
                Ok(message) => {
                    if let Some(topics) = self.topics_of(&message) {
                        heard = Instant::now();
                        self.raise(topics);
                    }
                }
                Err(error) if !error.is_timeout() => return Err(error),
                Err(_) => {}
            }
            if heard.elapsed() >= SAFETY_POLL {
                subscription.ping::<redis::Value>()?;
                heard = Instant::now();
                self.raise(Topics::ALL);
            }
        }
        Ok(())
    }

    /// `None` for a commit of this process.
    fn topics_of(&self, message: &redis::Msg) -> Option<Topics> {
        let payload = String::from_utf8_lossy(message.get_payload_bytes());
        let mut numbers = payload.split(' ').map(|word| word.parse().ok());
        let is_own = numbers.next().flatten() == Some(self.sender.load(Relaxed));
        (!is_own).then(|| numbers.next().flatten().map_or(Topics::ALL, Topics))
    }

    fn raise(&self, topics: Topics) {
        self.state.lock().news.get_or_insert_default().add(topics);
        self.raised.notify_all();
    }
}
