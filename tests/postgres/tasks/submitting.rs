//! Submitting inside the user's own transaction. The conformance suite has what SQLite does too.

use super::*;

#[test]
fn an_open_transaction_holds_up_nobody_and_is_not_skipped() {
    let url = empty_store();
    let queue = client(&url);
    let ran = note_inputs(&queue, NOTE);
    let (mut slow, mut quick) = (Client::in_store(&url), Client::in_store(&url));
    slow.run(r#"BEGIN; SELECT submit('note', '"slow"', key => 'a'); SELECT submit('note', '"loser"', key => 'b')"#);
    quick.run(r#"SELECT submit('note', '"quick"', key => 'b')"#);
    ran.await_len(1);
    output(&queue.submit(NOTE.task("direct".into())).unwrap());
    assert_eq!(idle(&queue).completed, 2);
    slow.run("COMMIT");
    assert_eq!(ran.await_len(3), ["quick", "direct", "slow"]);
    assert_eq!(idle(&queue).total(), 3);
}

#[test]
fn a_row_that_an_open_transaction_is_changing_is_passed_over_until_that_ends() {
    let url = empty_store();
    let (queue, mut user) = (client(&url), Client::in_store(&url));
    user.run("SELECT submit('double', to_json(n)) FROM generate_series(1, 3) AS n");
    user.run("BEGIN; UPDATE taskloom_incoming SET input = '9' WHERE id = 1");
    queue.register(DOUBLE, |_, n| Ok(n * 2));
    eventually(|| inputs(&queue) == [2, 3]);
    user.run("COMMIT");
    eventually(|| inputs(&queue) == [2, 3, 9]);
}

#[test]
fn the_example_in_the_manual_works_for_a_role_with_the_grants_there() {
    let queue = client(&format!("{}?schema=lent_tasks", shared_server().url()));
    queue.register(Kind::<taskloom::Json>::new("ship"), |_, _| Ok(()));
    let mut user = crate::role_from_manual("submitter", "lent_tasks");
    let example = include_str!("../../../docs/postgres.md").lines().find(|line| line.contains("taskloom.submit('"));
    user.run(&example.unwrap().replace("taskloom.", "lent_tasks."));
    eventually(|| queue.counts("ship").unwrap().queued == 1);
    assert_eq!(queue.records("ship").next().unwrap().unwrap().key(), Some("order-7"));
    assert!(user.try_run("SELECT * FROM lent_tasks.tasks").unwrap_err().contains("permission denied"));
}

#[test]
fn what_could_never_be_a_task_fails_in_the_users_own_transaction() {
    let url = empty_store();
    let (_queue, mut user) = (client(&url), Client::in_store(&url));
    for (arguments, complaint) in [
        ("'note', '{'", "invalid input syntax"),
        ("'note', NULL", "null value"),
        ("NULL", "null value"),
        ("''", "kind_has_1_to_1024_bytes"),
        ("repeat('k', 1025)", "kind_has_1_to_1024_bytes"),
    ] {
        let refusal = user.try_run(&format!("SELECT submit({arguments})")).unwrap_err();
        assert!(refusal.contains(complaint), "{refusal}");
    }
}

#[test]
fn an_endless_time_is_rejected_and_a_reason_may_have_any_character() {
    struct Refuser;
    impl taskloom::Advisor for Refuser {
        fn before_submit(&self, _: &mut taskloom::Submission) -> Result<(), Failure> {
            Err("a\0b".into())
        }
    }
    let url = empty_store();
    let (queue, mut user) = (builder(1).advisor(Refuser).open(&url).unwrap(), Client::in_store(&url));
    user.run("SELECT submit('note', run_at => 'infinity'), submit('note')");
    note_inputs(&queue, NOTE);
    note_inputs(&queue, Kind::<()>::new("k\0"));
    assert_eq!(idle(&queue).total(), 0);
    let reasons = user.run("SELECT rejection FROM taskloom_incoming ORDER BY id");
    assert_eq!(reasons, "run_at is negative or too large\nthe task was rejected: a\u{FFFD}b");
}

#[test]
fn rows_that_nobody_handles_cause_no_work_and_hide_no_others() {
    let server = Server::start("log_statement = all");
    let (queue, mut user) = (client(&server.url()), Client::in_store(&server.url()));
    let ran = note_inputs(&queue, NOTE);
    user.run(r#"SELECT count(submit('aimless')) FROM generate_series(1, 2000); SELECT submit('note', '"found"')"#);
    ran.await_len(1);
    let logged = |call| std::fs::read_to_string(server.dir().join("log")).unwrap().matches(call).count();
    // The node comes to rest: ten looks go by in which it does not ask for rows.
    eventually(|| {
        let (looks, asked) = (logged(".first_incoming()"), logged("_incoming($1") + logged("incoming_ids($1"));
        eventually(|| logged(".first_incoming()") >= looks + 10);
        logged("_incoming($1") + logged("incoming_ids($1") == asked
    });
}

#[test]
fn a_commit_that_is_turned_down_leaves_its_rows_waiting() {
    let url = empty_store();
    let (proxy, through_proxy) = proxied(&url);
    let (queue, rival) = (client(&through_proxy), client(&url));
    Client::in_store(&url).run("SELECT submit('double', '1', key => 'k'), submit('double', '2')");
    let resolving = proxy.pause("resolve_incoming");
    queue.register(DOUBLE, |_, n| Ok(n * 2));
    resolving.request();
    let committing = proxy.pause("check_commit");
    drop(resolving);
    committing.request();
    rival.submit(DOUBLE.task(3).key("k")).unwrap();
    drop(committing);
    idle(&queue);
    assert_eq!(inputs(&queue), [3, 2]);
}
