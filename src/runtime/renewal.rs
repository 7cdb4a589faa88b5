//! Keeps a watch open. It has its own thread, so that a slow reader still learns exactly what it missed.

use super::node::Node;
use crate::rules::feed;
use crate::{Error, Result};
use crossbeam_channel::{RecvTimeoutError, Sender};
use std::sync::Arc;
use std::thread::JoinHandle;

/// The renewals end when this is dropped.
pub(crate) struct Renewal(Option<(Sender<()>, JoinHandle<()>)>);

impl Renewal {
    pub fn start(node: Arc<Node>, watch: u64) -> Result<Self> {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let renew = move || {
            while stopped.recv_timeout(feed::LAPSE / 5) == Err(RecvTimeoutError::Timeout) && node.life.is_open() {
                // A failure shows in `health`, and the next renewal tries again.
                let _ = node.write(move |unit| feed::watch(unit, watch, true));
            }
        };
        let thread = std::thread::Builder::new().name("taskloom-watch".into()).spawn(renew);
        Ok(Self(Some((stop, thread.map_err(Error::thread)?))))
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
