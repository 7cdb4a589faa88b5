//! Wakes a thread when any process writes to a database's WAL. Only Linux has it.

pub(super) use platform::WalWatcher;

#[cfg(target_os = "linux")]
mod platform {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use std::os::fd::OwnedFd;
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    /// It opens no descriptor of the file, so it cannot drop SQLite's locks.
    pub(crate) struct WalWatcher {
        inotify: OwnedFd,
        wal: PathBuf,
    }

    impl WalWatcher {
        pub fn new(database: &Path) -> Option<Self> {
            let wal = crate::backend::sqlite::database::wal_of(database);
            Some(Self { inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?, wal })
        }

        /// Has the next write ring. It rings only once, so that a busy writer pays nothing.
        pub fn arm(&self) -> bool {
            self.watch().is_ok()
        }

        /// Removing a watch is an event too.
        pub fn ring(&self) {
            let _ = self.watch().and_then(|watch| inotify::remove_watch(&self.inotify, watch));
        }

        /// Says whether it rang.
        pub fn wait(&self, timeout: Duration) -> bool {
            let _ = poll(&mut [PollFd::new(&self.inotify, PollFlags::IN)], timeout.try_into().ok().as_ref());
            rustix::io::read(&self.inotify, &mut [0; 1024]).is_ok()
        }

        fn watch(&self) -> rustix::io::Result<i32> {
            inotify::add_watch(&self.inotify, &self.wal, WatchFlags::MODIFY | WatchFlags::ONESHOT)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub(crate) enum WalWatcher {}

    impl WalWatcher {
        pub fn new(_database: &std::path::Path) -> Option<Self> {
            None
        }

        pub fn arm(&self) -> bool {
            match *self {}
        }

        pub fn ring(&self) {
            match *self {}
        }

        pub fn wait(&self, _timeout: std::time::Duration) -> bool {
            match *self {}
        }
    }
}
