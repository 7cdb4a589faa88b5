//! Tells other processes of this one's commits.
//!
//! A transaction that has sent `NOTIFY` holds one lock for the whole server while it commits. So no write sends it.
//! A thread does, afterwards and on the reader's connection, in a transaction that has nothing to sync.

use super::server::Server;
use super::statement::Statement;
use crate::backend::remote::news::News;
use crate::store::Topics;
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::time::Duration;

/// The commits of this long after a notification share the next.
const GAP: Duration = Duration::from_millis(5);
/// The thread ends when there has been nothing to send for this long.
const LINGER: Duration = Duration::from_secs(1);
/// How long closing waits for the last notification to go out.
const FLUSH: Duration = Duration::from_secs(1);

pub(super) struct Notifier(Arc<Shared>);

struct Shared {
    server: Arc<Server>,
    news: Arc<News>,
    sql: &'static str,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    pending: Option<Topics>,
    is_running: bool,
    is_closed: bool,
}

/// The name to `LISTEN` to. It needs no quotes. Two schemas that share one only wake each other in vain.
pub(super) fn channel_of(server: &Server) -> String {
    format!("taskloom_{}_{:08x}", server.schema.name, crc32fast::hash(server.address.schema.plain.as_bytes()))
}

impl Notifier {
    pub fn new(server: Arc<Server>, news: Arc<News>, sql: &'static str) -> Self {
        Self(Arc::new(Shared { server, news, sql, state: Mutex::default(), changed: Condvar::new() }))
    }

    /// It does not wait, and does not fail: the listeners' polls make up for a notification that is lost.
    pub fn announce(&self, topics: Topics) {
        if self.0.news.covers(topics) {
            return;
        }
        let mut state = self.0.state.lock();
        state.pending.get_or_insert_default().add(topics);
        if !state.is_running {
            let shared = self.0.clone();
            let thread = std::thread::Builder::new().name("taskloom-notify".into());
            state.is_running = thread.spawn(move || shared.run()).is_ok();
        }
        self.0.changed.notify_all();
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.is_closed = true;
        self.0.changed.notify_all();
        self.0.changed.wait_while_for(&mut state, |state| state.is_running, FLUSH);
    }
}

impl Shared {
    fn run(&self) {
        let channel = channel_of(&self.server);
        while let Some(topics) = self.next() {
            let notify = Statement::new(self.sql).frequent().bind(&channel).bind(self.news.sender().to_string());
            let notify = notify.bind(i64::from(topics.tasks.0)).bind(i64::from(topics.timers.0));
            let send = || self.server.read_once(|link| link.query(&notify));
            // The connection may have been killed while it was idle.
            _ = send().or_else(|_| send());
            std::thread::sleep(GAP);
        }
    }

    /// The thread must end when this is `None`.
    fn next(&self) -> Option<Topics> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| state.pending.is_none() && !state.is_closed, LINGER);
        if state.pending.is_none() {
            state.is_running = false;
            self.changed.notify_all();
        }
        state.pending.take()
    }
}
