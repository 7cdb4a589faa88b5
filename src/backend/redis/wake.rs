//! Hears of other processes' commits, which their scripts publish.

use super::server::Server;
use crate::Result;
use crate::backend::remote::news::News;
use crate::store::Topics;
use redis::RedisResult;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the thread checks that it is still wanted, and tries again to connect.
const TICK: Duration = Duration::from_millis(200);

/// After this much silence the connection is tested, and the news raised in case it has missed any.
const SAFETY_POLL: Duration = Duration::from_secs(5);

pub(super) struct Wake(Arc<Listener>);

struct Listener {
    server: Arc<Server>,
    news: News,
}

impl Wake {
    pub fn new(server: Arc<Server>) -> Self {
        Self(Arc::new(Listener { server, news: News::default() }))
    }

    pub fn news(&self) -> &News {
        &self.0.news
    }

    /// Blocks until another process may have committed since the last call that said so, or for `timeout`.
    pub fn wait(&self, timeout: Duration) -> Result<Option<Topics>> {
        self.0.news.wait(timeout, || {
            let listener = self.0.clone();
            std::thread::Builder::new().name("taskloom-redis".into()).spawn(move || listener.run()).map(drop)
        })
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        self.0.news.close();
    }
}

impl Listener {
    fn run(&self) {
        while self.news.keep_listening() {
            if !self.server.connect().is_ok_and(|mut link| self.follow(&mut link.connection).is_ok()) {
                // Whoever looks finds the trouble, and reports it.
                self.news.raise(Topics::ALL);
                std::thread::sleep(TICK);
            }
        }
    }

    /// Returns when it is no longer wanted.
    fn follow(&self, connection: &mut redis::Connection) -> RedisResult<()> {
        let mut subscription = connection.as_pubsub();
        subscription.subscribe(&self.server.keys.channel)?;
        subscription.set_read_timeout(Some(TICK))?;
        self.news.raise_for_new_connection();
        let mut heard = Instant::now();
        while self.news.is_wanted() {
            match subscription.get_message() {
                Ok(message) => {
                    heard = Instant::now();
                    self.news.hear(&String::from_utf8_lossy(message.get_payload_bytes()));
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
}
