//! Refuses a database file that can also be reached from another directory or by another name.
//!
//! SQLite keeps the WAL beside the name that it was given. Two names would have two WALs, and each would
//! overwrite the other's commits. A symbolic link is safe, because SQLite follows it first.

use crate::{Error, Result, StoreFault};
use std::path::Path;

/// A file that cannot be looked at passes, so that opening it says what is wrong.
pub(super) fn check(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let flaw = if is_hard_linked(path) {
        "has another name, through a hard link"
    } else if is_mount_point(path) {
        "is mounted without its directory"
    } else {
        return Ok(());
    };
    Err(Error::store(
        StoreFault::Unusable,
        format_args!(
            "{}: the file {flaw}, so commits in the -wal file beside it would be lost; share the directory instead",
            path.display()
        ),
    ))
}

#[cfg(unix)]
fn is_hard_linked(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|file| file.nlink() > 1)
}

#[cfg(not(unix))]
fn is_hard_linked(_path: &Path) -> bool {
    false
}

/// Device numbers cannot tell: a bind mount keeps its own, and an overlay has several.
#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let file = statx(CWD, path, AtFlags::empty(), StatxFlags::empty());
    file.is_ok_and(|file| file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(not(target_os = "linux"))]
fn is_mount_point(_path: &Path) -> bool {
    false
}
