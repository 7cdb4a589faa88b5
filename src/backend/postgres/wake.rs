//! Hears of other processes' commits, by `LISTEN` and by a poll.
//!
//! The poll finds what no notification tells of: a user's own transaction, a commit whose process died just after it,
//! and, behind a pooler, everything. The news is also raised as each connection begins, which covers all before it.

use super::link::Link;
use super::notifier::{Notifier, channel_of};
use super::server::Server;
use crate::Result;
use crate::backend::remote::news::News;
use crate::backend::remote::trouble::Tried;
use crate::store::Topics;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the thread checks that it is still wanted, and tries again to connect.
const TICK: Duration = Duration::from_millis(200);

/// How a store looks for commits that it was not told of.
pub(super) struct Poll {
    /// The pause between looks while notifications arrive.
    pub when_direct: Duration,
    /// The pause behind a pooler, where they do not.
    pub when_pooled: Duration,
    pub look: Look,
    /// Sends a notification. Its parameters are the channel, the sender, and the two halves of the topics.
    pub announce: &'static str,
}

/// Runs on the listener's connection, and raises the news that it finds.
pub(super) type Look = Box<dyn FnMut(&mut Link, &News) -> Tried<()> + Send>;

pub(super) struct Wake {
    listener: Arc<Listener>,
    notifier: Notifier,
}

struct Listener {
    server: Arc<Server>,
    news: Arc<News>,
    poll: Mutex<Poll>,
}

impl Wake {
    pub fn new(server: Arc<Server>, poll: Poll) -> Self {
        let news = Arc::<News>::default();
        let notifier = Notifier::new(server.clone(), news.clone(), poll.announce);
        Self { listener: Arc::new(Listener { server, news, poll: Mutex::new(poll) }), notifier }
    }

    /// Tells other processes of a commit that has been made.
    pub fn announce(&self, topics: Topics) {
        self.notifier.announce(topics);
    }

    pub fn news(&self) -> &News {
        &self.listener.news
    }

    /// Blocks until another process may have committed since the last call that said so, or for `timeout`.
    pub fn wait(&self, timeout: Duration) -> Result<Option<Topics>> {
        self.listener.news.wait(timeout, || {
            let listener = self.listener.clone();
            std::thread::Builder::new().name("taskloom-listen".into()).spawn(move || listener.run()).map(drop)
        })
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        self.listener.news.close();
    }
}

impl Listener {
    fn run(&self) {
        while self.news.keep_listening() {
            if self.server.connect().and_then(|mut link| self.follow(&mut link)).is_err() {
                // Whoever looks finds the trouble, and reports it.
                self.news.raise(Topics::ALL);
                std::thread::sleep(TICK);
            }
        }
    }

    /// Returns when it is no longer wanted.
    fn follow(&self, link: &mut Link) -> Tried<()> {
        let mut poll = self.poll.lock();
        let pause = if link.is_pooled { poll.when_pooled } else { poll.when_direct };
        if !link.is_pooled {
            link.run_script(&format!("LISTEN {}", channel_of(&self.server)))?;
        }
        // A look may compare with the one before, so the first comes before the news that covers the past.
        (poll.look)(link, &self.news)?;
        self.news.raise_for_new_connection();
        let mut looked = Instant::now();
        while self.news.is_wanted() {
            if let Some(message) = link.notification(pause.saturating_sub(looked.elapsed()).min(TICK))? {
                self.news.hear(&message);
            }
            if looked.elapsed() >= pause {
                (poll.look)(link, &self.news)?;
                looked = Instant::now();
            }
        }
        Ok(())
    }
}
