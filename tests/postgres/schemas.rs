//! Making the tables.

use crate::*;
use std::sync::Barrier;

fn url_for(schema: &str) -> String {
    format!("{}?schema={}", shared_server().url(), encoded(schema))
}

#[test]
fn any_name_will_do_for_a_schema() {
    for name in ["Mixed Case", "select", "a\"b'c\\d", "$$; --\n{schema}", "задачи🦀", &"s".repeat(63)] {
        assert_works(&url_for(name));
        let hex = encoded(name).replace('%', "");
        let count = format!("SELECT count(*) FROM pg_namespace WHERE convert_to(nspname, 'UTF8') = '\\x{hex}'");
        assert_eq!(shared_server().run(&count), "1", "{name}");
    }
}

#[test]
fn many_nodes_can_create_a_store_at_once() {
    let (url, start) = (empty_store(), Barrier::new(12));
    let node = || {
        start.wait();
        publish(&channel(&url), "hello")
    };
    let mut seqs: Vec<u64> = std::thread::scope(|scope| {
        let nodes: Vec<_> = (0..12).map(|_| scope.spawn(node)).collect();
        nodes.into_iter().map(|node| node.join().unwrap()).collect()
    });
    seqs.sort_unstable();
    assert_eq!(seqs, Vec::from_iter(1..=12));
}

#[test]
fn a_user_who_cannot_create_schemas_works_in_one_made_for_it() {
    shared_server().run("CREATE ROLE lowly LOGIN");
    let url = url_for("granted").replace("app@", "lowly@");
    assert_fault(open(&url), StoreFault::Unusable, "permission denied");
    shared_server().run("CREATE SCHEMA granted; GRANT USAGE, CREATE ON SCHEMA granted TO lowly");
    assert_works(&url);
}

#[test]
fn a_users_table_with_one_of_our_names_is_left_alone() {
    shared_server().connect().run("CREATE SCHEMA crowded; CREATE TABLE crowded.channels (theirs int)");
    assert_fault(open(&url_for("crowded")), StoreFault::Unusable, "\"channels\" already exists");
    assert_eq!(shared_server().run("SELECT tablename FROM pg_tables WHERE schemaname = 'crowded'"), "channels");
}

#[test]
fn a_newer_format_is_refused_by_new_and_running_nodes() {
    let news = channel(&url_for("newer"));
    publish(&news, "hello");
    shared_server().run("UPDATE newer.taskloom_formats SET format = format + 1");
    assert_fault(open(&url_for("newer")), StoreFault::Unusable, "upgrade taskloom");
    assert_fault(news.publish("late".into()), StoreFault::Unusable, "upgrade taskloom");
    assert_eq!(shared_server().run("SELECT count(*) FROM newer.channel_events"), "1");
}

#[test]
fn open_existing_creates_nothing() {
    let existing = || PersistentChannels::<String>::open_existing(url_for("sought"), Durability::PowerLoss);
    assert_fault(existing(), StoreFault::Missing, "\"sought\"");
    assert_eq!(shared_server().run("SELECT to_regnamespace('sought')"), "");
    publish(&channel(&url_for("sought")), "hello");
    assert_eq!(publish(&existing().unwrap().channel("news"), "again"), 2);
}
