//! Files that are read-only, cut short or somebody else's.

use crate::probe::*;
use crate::support::*;
use fastrand::Rng;
use nix::unistd::{Uid, setuid};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use taskloom::StoreFault;
use taskloom::channel::PersistentChannels;

const NOTE: Kind<String> = Kind::new("note");

/// Leaves a closed store with tasks and events in it.
fn fill(backend: &Backend) {
    let texts = || (0..20).map(|n| "x".repeat(n * 300));
    backend.queue(1).submit_all(texts().map(|text| NOTE.task(text))).unwrap();
    PersistentChannels::open(backend.location()).unwrap().channel("events").publish_all(texts()).unwrap();
}

/// Checks that a queue and channels both refuse the file, name it, and leave it as it was.
#[track_caller]
fn assert_refused(path: &str, expected: StoreFault) {
    let before = fs::read(path).ok();
    let size = before.as_ref().map(Vec::len);
    for result in [builder(1).open(path).map(drop), PersistentChannels::<()>::open(path).map(drop)] {
        assert!(result.as_ref().is_err_and(|error| error.to_string().contains(path)), "{size:?} bytes: {result:?}");
        assert_eq!(fault(result), expected, "{size:?} bytes");
    }
    assert!(fs::read(path).ok() == before, "the file of {size:?} bytes was changed");
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_read_only_file_or_directory_is_refused_and_opens_once_it_is_writable() {
    let backend = Backend::sqlite();
    let (path, directory) = (backend.location(), Path::new(backend.location()).parent().unwrap());
    in_a_child(&backend, || {
        // Permissions do not bind root, so it gives the directory to an ordinary user and becomes that.
        if Uid::effective().is_root() {
            const NOBODY: u32 = 65_534;
            std::os::unix::fs::chown(directory, Some(NOBODY), None).unwrap();
            setuid(NOBODY.into()).unwrap();
        }
        fill(&backend);
        for (file_mode, directory_mode) in [(0o444, 0o755), (0o444, 0o555), (0o644, 0o555)] {
            set_mode(path, file_mode);
            set_mode(directory, directory_mode);
            assert_refused(path, StoreFault::Unusable);
            assert_eq!(fault(builder(1).open_existing(path)), StoreFault::Unusable);
            set_mode(path, 0o644);
            set_mode(directory, 0o755);
            backend.queue(1).submit(NOTE.task(String::new())).unwrap();
        }
    });
    assert_eq!(backend.queue(1).counts(NOTE).unwrap().queued, 23);
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused_untouched() {
    let backend = Backend::sqlite();
    fill(&backend);
    let whole = fs::read(backend.location()).unwrap();
    let (mut rng, end) = (Rng::with_seed(seed()), whole.len());
    let edges = [1, 15, 16, 99, 100, 512, 4095, 4096, 4097, end - 4096, end - 2048, end - 100, end - 1];
    for length in edges.into_iter().chain((0..rounds(30)).map(|_| rng.usize(1..end))) {
        fs::write(backend.location(), &whole[..length]).unwrap();
        assert_refused(backend.location(), StoreFault::Unusable);
    }
}

/// That is what a power cut can leave of commits that were not synced.
#[test]
fn a_wal_that_is_cut_short_loses_only_the_latest_commits() {
    let backend = Backend::sqlite();
    drop(backend.queue(1));
    let queue = backend.queue(1);
    let texts = Vec::from_iter((0..30).map(|n| "x".repeat(n * 100)));
    texts.iter().for_each(|text| _ = queue.submit(NOTE.task(text.clone())).unwrap());
    let [file, wal] = ["", "-wal"].map(|suffix| fs::read(format!("{}{suffix}", backend.location())).unwrap());
    let mut rng = Rng::with_seed(seed());
    for length in (0..rounds(10)).map(|_| rng.usize(..wal.len())).chain([wal.len()]) {
        let copy = Backend::sqlite();
        fs::write(copy.location(), &file).unwrap();
        fs::write(format!("{}-wal", copy.location()), &wal[..length]).unwrap();
        let queue = copy.queue(1);
        let ran = note_inputs(&queue, NOTE);
        let kept = idle(&queue).completed as usize;
        assert!(ran.all() == texts[..kept] && (kept == texts.len()) == (length == wal.len()));
        assert_intact(&copy);
    }
}

#[test]
fn what_is_not_a_store_is_refused_untouched() {
    let backend = Backend::sqlite();
    let path = backend.location();
    let mut rng = Rng::with_seed(seed());
    let noise = Vec::from_iter((0..8192).map(|_| rng.u8(..)));
    for bytes in [b"\n", &b"{}"[..], &[0; 8192], &noise, &[b"SQLite format 3\0", &noise[16..]].concat()] {
        fs::write(path, bytes).unwrap();
        assert_refused(path, StoreFault::Unusable);
    }
    for tables in [
        "taskloom_formats (other)",
        "taskloom_leaves (other); CREATE TABLE taskloom_events (other)",
        "taskloom_cells (other); CREATE TABLE taskloom_events (other)",
    ] {
        fs::remove_file(path).unwrap();
        connect(&backend).execute_batch(&format!("CREATE TABLE {tables}")).unwrap();
        assert_refused(path, StoreFault::Unusable);
    }
    fs::remove_file(path).unwrap();
    assert_refused(&format!("{path}/in/no/directory"), StoreFault::Unavailable);
    fs::create_dir(path).unwrap();
    assert_refused(path, StoreFault::Unavailable);
}

/// Each name would get a WAL of its own, and the commits in one would be lost to the other.
#[track_caller]
fn assert_told_to_share_the_directory(path: &Path) {
    assert_refused(path.to_str().unwrap(), StoreFault::Unusable);
    let error = builder(1).open_existing(path).unwrap_err().to_string();
    assert!(error.contains("share the directory"), "{error}");
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn a_hard_linked_file_is_refused_and_a_symbolic_link_is_not() {
    let (backend, elsewhere) = (Backend::sqlite(), tempfile::tempdir().unwrap());
    fill(&backend);
    let link = elsewhere.path().join("jobs.db");
    fs::hard_link(backend.location(), &link).unwrap();
    assert_told_to_share_the_directory(&link);

    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(backend.location(), &link).unwrap();
    let (direct, linked) = (backend.queue(1), builder(1).open(&link).unwrap());
    linked.submit(NOTE.task(String::new())).unwrap();
    assert_eq!(direct.counts(NOTE).unwrap().queued, 21);
}

#[test]
#[ignore = "needs unshare, mount and user namespaces"]
fn a_file_that_is_mounted_alone_is_refused_and_its_mounted_directory_is_not() {
    let backend = Backend::sqlite();
    let start = backend.child_under(&["unshare", "--map-root-user", "--mount"], || {
        let file = Path::new(backend.location());
        let directory = file.parent().unwrap();
        let bind = |from: &Path, to: &Path| {
            assert!(Command::new("mount").arg("--bind").args([from, to]).status().unwrap().success());
        };
        let [alone, shared] = ["alone", "shared"].map(|name| directory.join(name));
        fs::create_dir(&alone).unwrap();
        fs::write(alone.join("jobs.db"), "").unwrap();
        bind(file, &alone.join("jobs.db"));
        assert_told_to_share_the_directory(&alone.join("jobs.db"));

        fs::create_dir(&shared).unwrap();
        bind(directory, &shared);
        builder(1).open(shared.join(file.file_name().unwrap())).unwrap().submit(NOTE.task(String::new())).unwrap();
    });
    fill(&backend);
    let queue = backend.queue(1);
    assert!(start().exit_status().success());
    assert_eq!(queue.counts(NOTE).unwrap().queued, 21);
}
