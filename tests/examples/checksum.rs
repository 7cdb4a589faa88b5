//! The `checksum` example, on real files.

use crate::example::example;
use crate::process::{Running, eventually, run};
use crate::terminal::Terminal;
use sha2::{Digest, Sha256};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use taskloom::Queue;

const DB: [&str; 3] = ["tree", "--db", "run.db"];

/// A working directory with a directory `tree` in it.
struct Scene(tempfile::TempDir);

impl Scene {
    /// Each file holds its own name.
    fn with(files: &[&str]) -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        fs::create_dir(scene.path("")).unwrap();
        files.iter().for_each(|name| scene.write(name, name));
        scene
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join("tree").join(name)
    }

    fn write(&self, name: impl AsRef<Path>, content: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn checksum(&self, args: &[&str]) -> Command {
        let mut command = example("checksum");
        command.current_dir(&self.0).args(args);
        command
    }

    /// Starts a run that cannot finish, for a sparse file of a terabyte, and waits until `others` are hashed.
    fn half_way(&self, others: u64) -> Running {
        File::create(self.path("huge")).unwrap().set_len(1 << 40).unwrap();
        let queue = Queue::builder().open(self.0.path().join("run.db")).unwrap();
        let running = Running::start(self.checksum(&DB).args(["--workers", "2"]));
        eventually("only the huge file is left", || {
            let counts = queue.counts("checksum").unwrap();
            (counts.completed == others && counts.running == 1).then_some(())
        });
        running
    }
}

fn sum(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

fn lines(files: &[&str]) -> String {
    files.iter().map(|name| format!("{}  tree/{name}\n", sum(name))).collect()
}

#[test]
fn prints_every_file_sorted_by_the_bytes_of_its_path() {
    let files = [".hidden", "B", "a-b", "a.txt", "a/b/c/deep", "a/z", "a0", "é"];
    let scene = Scene::with(&files);
    fs::create_dir(scene.path("empty")).unwrap();
    for args in [&["tree"][..], &["tree/", "--workers", "1"], &DB] {
        let ran = run(&mut scene.checksum(args)).succeeds();
        assert_eq!((ran.text(), &*ran.stderr), (&*lines(&files), ""));
    }
}

#[test]
fn hashes_files_whole_at_any_length() {
    for length in [0, (1 << 20) - 1, 1 << 20, (2 << 20) + 1] {
        let (scene, content) = (Scene::with(&[]), "x".repeat(length));
        scene.write("file", &content);
        assert_eq!(run(&mut scene.checksum(&["tree"])).succeeds().text(), format!("{}  tree/file\n", sum(content)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn odd_names_are_written_as_sha256sum_writes_them() {
    let scene = Scene::with(&[]);
    let names: [&[u8]; 7] = [b" two  spaces ", b"-", b"back\\slash", b"new\nline", b"re\rturn", b"t\tab", b"\xff/\xfe"];
    names.iter().for_each(|name| scene.write(OsStr::from_bytes(name), "abc"));
    let abc = &b"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"[..];
    let expected: [(&[u8], &[u8]); 7] = [
        (b"", b" two  spaces "),
        (b"", b"-"),
        (b"\\", br"back\\slash"),
        (b"\\", br"new\nline"),
        (b"\\", br"re\rturn"),
        (b"", b"t\tab"),
        (b"", b"\xff/\xfe"),
    ];
    let expected = expected.map(|(mark, name)| [mark, abc, b"  tree/", name, b"\n"].concat()).concat();
    assert_eq!(run(&mut scene.checksum(&DB)).succeeds().stdout, expected);
}

#[test]
fn links_and_fifos_are_passed_over() {
    let scene = Scene::with(&["dir/file"]);
    for (link, target) in [("to-file", "dir/file"), ("to-dir", "dir"), ("loop", "."), ("broken", "nowhere")] {
        symlink(target, scene.path(link)).unwrap();
    }
    run(Command::new("mkfifo").arg(scene.path("fifo"))).succeeds();
    assert_eq!(run(&mut scene.checksum(&["tree"])).succeeds().text(), lines(&["dir/file"]));
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_done() {
    let scene = Scene::with(&["a", "locked/inside", "secret", "z"]);
    let chmod = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    // Root reads anything, so there a copy of the program runs as nobody.
    let copy = scene.0.path().join("checksum");
    run(Command::new("cp").arg(example("checksum").get_program()).arg(&copy)).succeeds();
    run(Command::new("chmod").args(["-R", "a+rX"]).arg(scene.0.path())).succeeds();
    ["locked", "secret"].iter().for_each(|name| chmod(&scene.path(name), 0));
    let mut command = Command::new(&copy);
    if copy.metadata().unwrap().uid() == 0 {
        command.uid(65534).gid(65534);
    }
    let ran = run(command.current_dir(&scene.0).arg("tree"));
    chmod(&scene.path("locked"), 0o755);
    let ran = ran.fails(1, "\"tree/locked\"").fails(1, "\"tree/secret\"").fails(1, "Permission denied");
    assert_eq!(ran.text(), lines(&["a", "z"]));
}

#[test]
fn a_wrong_directory_is_an_error_and_makes_no_store() {
    let scene = Scene::with(&["file"]);
    run(&mut scene.checksum(&["missing", "--db", "run.db"])).fails(2, "\"missing\": No such file");
    run(&mut scene.checksum(&["tree/file", "--db", "run.db"])).fails(2, "is not a directory");
    assert!(!scene.0.path().join("run.db").exists());
}

fn goes_on_after(signal: &str, times: usize, code: Option<i32>) {
    let scene = Scene::with(&["a", "b", "sub/c"]);
    for _ in 0..times {
        let running = scene.half_way(4);
        assert_eq!(running.stop(signal).code(), code);
        if code.is_some() {
            let counts = Queue::builder().open(scene.0.path().join("run.db")).unwrap().counts("checksum").unwrap();
            assert_eq!((counts.running, counts.queued), (0, 1));
        }
    }
    scene.write("huge", "huge");
    // The old hash in the output shows that this is not read again.
    scene.write("a", "changed");
    assert_eq!(run(&mut scene.checksum(&DB)).succeeds().text(), lines(&["a", "b", "huge", "sub/c"]));
}

#[test]
fn a_killed_run_goes_on_where_it_was() {
    goes_on_after("KILL", 1, None);
}

#[test]
fn an_interrupted_run_goes_on_where_it_was_however_often() {
    goes_on_after("INT", 8, Some(130));
}

#[test]
fn a_run_after_a_finished_one_starts_afresh() {
    let scene = Scene::with(&["gone", "sub/kept"]);
    scene.write("changed", "before");
    run(&mut scene.checksum(&DB)).succeeds();
    fs::remove_file(scene.path("gone")).unwrap();
    ["changed", "new"].iter().for_each(|name| scene.write(name, name));
    assert_eq!(run(&mut scene.checksum(&DB)).succeeds().text(), lines(&["changed", "new", "sub/kept"]));
}

#[test]
fn a_store_serves_another_directory_only_once_its_run_has_finished() {
    let (scene, other) = (Scene::with(&["a", "sub/b"]), ["tree/sub", "--db", "run.db"]);
    scene.half_way(3).stop("KILL");
    assert_eq!(run(&mut scene.checksum(&other)).fails(2, "holds an unfinished run on").text(), "");
    scene.write("huge", "huge");
    assert_eq!(run(&mut scene.checksum(&DB)).succeeds().text(), lines(&["a", "huge", "sub/b"]));
    assert_eq!(run(&mut scene.checksum(&other)).succeeds().text(), lines(&["sub/b"]));
}

#[test]
fn a_store_inside_the_directory_is_left_out() {
    let files = ["a", "run.db-backup", "sub/run.db"];
    let scene = Scene::with(&files);
    for _ in 0..2 {
        assert_eq!(run(&mut scene.checksum(&["tree", "--db", "tree/sub/../run.db"])).succeeds().text(), lines(&files));
    }
}

#[test]
fn a_tree_larger_than_the_memory_stores_history_is_printed_whole() {
    let names: Vec<_> = (0..105_000).map(|n| format!("{:03}/{:03}", n / 1000, n % 1000)).collect();
    let scene = Scene::with(&[]);
    // Links are much cheaper to make than files.
    for names in names.chunks(1000) {
        scene.write(&names[0], "");
        names[1..].iter().for_each(|name| fs::hard_link(scene.path(&names[0]), scene.path(name)).unwrap());
    }
    let empty = sum("");
    let expected: String = names.iter().map(|name| format!("{empty}  tree/{name}\n")).collect();
    assert!(run(&mut scene.checksum(&["tree"])).succeeds().text() == expected);
}

#[test]
fn a_terminal_shows_the_progress() {
    let (scene, (terminal, screen)) = (Scene::with(&["a", "b"]), Terminal::open());
    File::create(scene.path("huge")).unwrap().set_len(1 << 40).unwrap();
    let _running = Running::start(scene.checksum(&["tree", "--workers", "2"]).env("TERM", "xterm").stderr(screen));
    terminal.expect("2 of 4 entries");
}
