//! The view through which people query tasks.

use super::*;

#[test]
fn the_view_shows_each_task_with_its_json_however_long() {
    const ECHO: Kind<String, String> = Kind::new("echo").max_attempts(2);
    let url = empty_store();
    let (queue, mut user) = (eager(1).open(&url).unwrap(), Client::in_store(&url));
    queue.register(ECHO, |ctx, text| if ctx.attempt() == 1 { Err(text.into()) } else { Ok(text.to_uppercase()) });
    for text in ["é 'short'".to_owned(), "long é ".repeat(100)] {
        let task = queue.submit(ECHO.task(text.clone()).key(&text[..5]).group("g").priority(-3)).unwrap();
        output(&task);
        let columns = "kind, status, priority, key, group_name, input #>> '{}', output #>> '{}', \
            strpos(failures::text, input #>> '{}') > 0, parent_id, abs(extract(epoch FROM now() - submitted_at)) < 3600";
        let expected = format!("echo|completed|-3|{}|g|{text}|{}|t||t", &text[..5], text.to_uppercase());
        assert_eq!(user.run(&format!("SELECT {columns} FROM tasks WHERE id = {}", task.id())), expected);
    }
}

#[test]
fn the_view_follows_a_tree_until_it_is_purged() {
    let url = empty_store();
    let (queue, mut user) = (client(&url), Client::in_store(&url));
    queue.register_resumable(DOUBLE, |ctx, _| {
        ctx.spawn(NOTE.task("child".into()))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    let parent = queue.submit(DOUBLE.task(1)).unwrap().id();
    await_status(&queue, parent, Status::Suspended);
    let mut shown = || user.run("SELECT kind, status, parent_id, output FROM tasks ORDER BY kind");
    assert_eq!(shown(), format!("double|suspended||\nnote|queued|{parent}|"));
    queue.cancel(parent).unwrap();
    eventually(|| shown() == format!("double|cancelled||\nnote|cancelled|{parent}|"));
    assert_eq!(queue.purge(&taskloom::Filter::new()).unwrap(), 2);
    assert_eq!(shown(), "");
}

#[test]
fn not_even_its_owner_can_write_to_the_view() {
    let url = empty_store();
    let (queue, mut owner) = (client(&url), Client::in_store(&url));
    queue.submit(DOUBLE.task(1)).unwrap();
    for sql in ["DELETE FROM tasks", "UPDATE tasks SET priority = 1", "INSERT INTO tasks (id) VALUES (9)"] {
        assert!(owner.try_run(sql).unwrap_err().contains("view \"tasks\""));
    }
    assert_eq!(inputs(&queue), [1]);
}

#[test]
fn another_role_reads_it_with_the_grants_in_the_manual_and_can_do_no_more() {
    let queue = client(&format!("{}?schema=viewed", shared_server().url()));
    queue.submit(NOTE.task("x".repeat(1000))).unwrap();
    let mut reader = crate::role_from_manual("reader", "viewed");
    assert_eq!(reader.run("SELECT length(input::text) FROM viewed.tasks"), "1002");
    for sql in ["SELECT viewed.submit('note')", "DELETE FROM viewed.task_records", "SELECT viewed.draw_numbers(0, 1)"] {
        assert!(reader.try_run(sql).unwrap_err().contains("permission denied"), "{sql}");
    }
}
