//! Makes those who open a file wait for its migration, however long that takes.
//!
//! SQLite's write lock alone keeps a migration safe. But whoever waits for that cannot tell a migration from a
//! program that never lets go, and so gives up after a few seconds.

use crate::{Result, StoreError, StoreFault};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// A lock on a side file, which the system gives up when the process dies.
pub(super) struct MigrationLock {
    path: PathBuf,
    _file: File,
}

impl MigrationLock {
    pub fn wait_for(database: &Path) -> Result<Self> {
        let mut path = database.as_os_str().to_owned();
        path.push("-migration");
        let path = PathBuf::from(path);
        match File::create(&path).and_then(|file| file.lock().map(|()| file)) {
            Ok(file) => Ok(Self { path, _file: file }),
            Err(error) => {
                let what = format_args!("{}: {error}", path.display());
                Err(StoreError::new(StoreFault::Unavailable, what).with_source(error).into())
            }
        }
    }
}

impl Drop for MigrationLock {
    fn drop(&mut self) {
        // One that had waited finds it gone.
        let _ = fs::remove_file(&self.path);
    }
}
