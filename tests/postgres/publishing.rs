//! Publishing inside the user's own transaction.

use crate::postgres::Client;
use crate::*;

/// A store, and a connection of the user's on which `publish` needs no schema.
fn store_and_user(schema: &str) -> (PersistentChannel<String>, Client) {
    let mut user = shared_server().connect();
    user.run(&format!("SET search_path = {schema}"));
    (channel(&format!("{}?schema={schema}", shared_server().url())), user)
}

#[test]
fn an_event_exists_if_and_only_if_its_transaction_commits() {
    let (news, mut user) = store_and_user("atomic");
    user.run(r#"BEGIN; SELECT publish('news', '"undone"'); ROLLBACK"#);
    user.run(r#"BEGIN; SELECT publish('news', '"first"'); SELECT publish('news', '"a\u0000b"')"#);
    assert_eq!(news.info().unwrap().last_seq, 0);
    user.run("COMMIT");
    assert_eq!(news.info().unwrap().last_seq, 2);
    let mut events = news.events(0).unwrap();
    user.run(r#"SELECT publish('news', '"third"')"#);
    assert_eq!(publish(&news, "fourth"), 4);
    assert_reads(&mut events, &["first", "a\0b", "third", "fourth"]);
}

#[test]
fn an_open_transaction_holds_up_nobody_and_is_not_skipped() {
    let (news, mut slow) = store_and_user("slow");
    let mut events = news.events(0).unwrap();
    slow.run(r#"BEGIN; SELECT publish('news', '"slow"')"#);
    shared_server().connect().run(r#"SELECT slow.publish('news', '"quick"')"#);
    assert_reads(&mut events, &["quick"]);
    publish(&news, "direct");
    assert_reads(&mut events, &["direct"]);
    slow.run("COMMIT");
    assert_reads(&mut events, &["slow"]);
}

#[test]
fn a_backlog_is_taken_in_once_and_in_order_by_racing_nodes() {
    let (news, mut user) = store_and_user("backlog");
    let (other, _) = store_and_user("backlog");
    user.run("SELECT count(publish('news', to_json(n::text))) FROM generate_series(1, 25000) AS n");
    std::thread::scope(|scope| {
        for node in [&news, &other] {
            scope.spawn(|| assert_eq!(node.info().unwrap().last_seq, 25_000));
        }
    });
    let mut events = news.events(0).unwrap();
    (1..=25_000).for_each(|n| assert_reads(&mut events, &[&n.to_string()]));
}

#[test]
fn a_bad_event_fails_in_the_users_own_transaction() {
    let (news, mut user) = store_and_user("strict");
    for (arguments, complaint) in [
        ("'news', '{'", "invalid input syntax"),
        ("'news', NULL", "null value"),
        ("repeat('n', 1025), '1'", "at_most_1_kib"),
        ("'news', to_json(repeat('e', 16 << 20))", "at_most_16_mib"),
    ] {
        let refusal = user.try_run(&format!("SELECT publish({arguments})")).unwrap_err();
        assert!(refusal.contains(complaint), "{refusal}");
    }
    assert_eq!(publish(&news, "hello"), 1);
}

#[test]
fn another_role_needs_only_the_grants_in_the_manual() {
    let (news, _) = store_and_user("lent");
    role_from_manual("publisher", "lent").run(r#"SELECT lent.publish('news', '"hello"')"#);
    assert_reads(&mut news.events(0).unwrap(), &["hello"]);
}
