//! Which store a command opens, and what it says about one that it cannot.

use crate::process::run;
use crate::redis_server::Server;
use crate::support::{Store, taskloom};
use std::fs;
use taskloom::rusqlite::Connection;

const ALL_BUT_SUBMIT: &[&str] = &[
    "stats",
    "list",
    "show 1",
    "tree 1",
    "wait 1",
    "cancel 1",
    "requeue 1",
    "notify 1 1",
    "pause kind --force",
    "resume kind",
    "purge --yes",
    "schedules",
    "watch",
    "tail news",
    "board --port 0",
];

#[test]
fn only_submit_creates_a_store() {
    let dir = tempfile::tempdir().unwrap();
    let on_new_file = |args: &str| run(taskloom().current_dir(&dir).args(["--store", "new.db"]).args(args.split(' ')));
    for args in ALL_BUT_SUBMIT {
        on_new_file(args).fails(3, "new.db: there is no such file");
    }
    on_new_file("submit kind {oops").fails(2, "not one JSON value");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
    on_new_file("submit kind 1").succeeds();
    on_new_file("show 1").succeeds();
}

#[test]
fn a_store_in_memory_is_not_taken_for_a_file() {
    let dir = tempfile::tempdir().unwrap();
    run(taskloom().current_dir(&dir).env("TASKLOOM_STORE", ":memory:").args(["submit", "k", "1"]))
        .fails(2, "in memory");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn a_file_that_is_no_store_is_left_untouched() {
    let dir = tempfile::tempdir().unwrap();
    Connection::open(dir.path().join("shop.db")).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();
    fs::write(dir.path().join("empty.db"), "").unwrap();
    fs::write(dir.path().join("notes.txt"), "These are notes, and no database.").unwrap();
    let files = [
        ("shop.db", 3, "no taskloom tables"),
        ("empty.db", 3, "no taskloom tables"),
        ("notes.txt", 4, "not a database"),
    ];
    for (name, code, why) in files {
        let path = dir.path().join(name);
        let before = fs::read(&path).unwrap();
        for args in ALL_BUT_SUBMIT {
            run(taskloom().arg("--store").arg(&path).args(args.split(' '))).fails(code, why);
        }
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 3);
}

#[test]
fn the_store_comes_from_the_option_or_else_the_environment() {
    let store = Store::new();
    run(taskloom().arg("stats")).fails(2, "--store");
    run(taskloom().env("TASKLOOM_STORE", &store.path).arg("stats")).succeeds();
    run(store.command("stats").env("TASKLOOM_STORE", "missing.db")).succeeds();
}

#[test]
fn a_redis_store_is_made_only_by_submit_and_then_steered_as_it_is() {
    let server = Server::start("appendonly no\nuser operator on >hunter2 ~* &* +@all");
    let url = server.url().replace("://", "://operator:hunter2@");
    let on_redis = |args: &str| run(taskloom().env("TASKLOOM_STORE", &url).args(args.split(' ')));
    for args in ALL_BUT_SUBMIT {
        assert!(!on_redis(args).fails(3, "no store was found").stderr.contains("hunter2"));
    }
    on_redis("submit kind 7").fails(4, "--durability");
    assert_eq!(server.run::<u64>("DBSIZE"), 0);
    let id = on_redis("submit kind 7 --durability as-configured").succeeds().text().trim().to_owned();
    on_redis(&format!("cancel {id}")).succeeds();
    assert!(on_redis("list").succeeds().text().contains("cancelled"));
    on_redis("tail news --no-follow").fails(3, "nothing has been published");
    assert_eq!(on_redis("purge --yes").succeeds().text(), "purged 1 task\n");
}

#[test]
fn a_postgres_store_is_made_only_by_submit_and_then_steered() {
    let url = crate::support::postgres::empty_store();
    let on_postgres = |args: &str| run(taskloom().env("TASKLOOM_STORE", &url).args(args.split(' ')));
    for args in ALL_BUT_SUBMIT {
        on_postgres(args).fails(3, "no taskloom tables");
    }
    let id = on_postgres("submit kind 7").succeeds().text().trim().to_owned();
    on_postgres(&format!("cancel {id}")).succeeds();
    assert!(on_postgres("list").succeeds().text().contains("cancelled"));
    on_postgres(&format!("requeue {id}")).succeeds();
    assert!(on_postgres(&format!("show {id}")).succeeds().text().contains("queued"));
    on_postgres(&format!("cancel {id}")).succeeds();
    assert_eq!(on_postgres("purge --yes").succeeds().text(), "purged 1 task\n");
}

#[test]
fn a_password_is_never_printed() {
    // A server of our own, which hangs up on everyone.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || server.incoming().for_each(drop));
    let dir = tempfile::tempdir().unwrap();
    let urls = [
        format!("redis://user:hunter2@{address}/0"),
        format!("redis://:a\"hunter2@{address}/not-a-number"),
        format!("redis:/:hunter2@{address}"),
        format!("reddis://{address}/?password=hunter2"),
    ];
    for url in &urls {
        let option = format!("--store={url}");
        let mistakes =
            [&[&option, "stats"][..], &[&option, "tail", "x"], &[url, "stats"], &["show", url], &["stats", url]];
        let by_argument = mistakes.map(|args| run(taskloom().current_dir(&dir).args(args)));
        let by_environment = ["stats", "--help"].map(|arg| run(taskloom().env("TASKLOOM_STORE", url).arg(arg)));
        for ran in by_argument.into_iter().chain(by_environment) {
            let all = format!("{}{}", ran.text(), ran.stderr);
            assert!(!all.is_empty() && !all.contains("hunter2"), "{all}");
        }
    }
}

#[test]
fn another_librarys_form_of_location_is_not_taken_for_a_file() {
    let dir = tempfile::tempdir().unwrap();
    for store in ["sqlite:jobs.db", "file:jobs.db", "postgres:jobs"] {
        run(taskloom().current_dir(&dir).args(["--store", store, "submit", "k", "1"])).fails(2, "plain path");
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}
