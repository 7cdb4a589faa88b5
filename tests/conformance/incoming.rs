//! Submitting with plain SQL, inside a transaction of a program that knows nothing of the library.

use crate::support::*;
use std::time::{SystemTime, UNIX_EPOCH};
use taskloom::rusqlite::{Connection, params_from_iter, types::Value};
use taskloom::{Advisor, Json, Limit, Limits, Submission, TaskRecord};

const SHIP: Kind<u32> = Kind::new("ship");
const BILL: Kind<u32> = Kind::new("bill");

/// Each is a name and a SQL expression.
type Columns<'a> = &'a [(&'a str, &'a str)];

/// The user's own connection to a store.
trait Client {
    fn run(&mut self, sql: &str);

    /// Submits one task.
    fn insert_with(&mut self, kind: &str, input: &str, columns: Columns);

    /// The `rejection` of each row that is left, in order of id.
    fn left(&mut self) -> Vec<Option<String>>;

    /// Whether a value that is not of its type, such as input that is not JSON, gets as far as the table.
    fn takes_any_value(&self) -> bool;

    fn insert(&mut self, kind: Kind<u32>, input: u32) {
        self.insert_with(kind.name(), &input.to_string(), &[]);
    }

    fn insert_all(&mut self, kind: Kind<u32>, inputs: std::ops::Range<u32>) {
        self.run("BEGIN");
        inputs.for_each(|input| self.insert(kind, input));
        self.run("COMMIT");
    }
}

impl Client for Connection {
    fn run(&mut self, sql: &str) {
        self.execute_batch(sql).unwrap();
    }

    fn insert_with(&mut self, kind: &str, input: &str, columns: Columns) {
        let names = String::from_iter(columns.iter().map(|(name, _)| format!(", {name}")));
        let values = String::from_iter(columns.iter().map(|(_, value)| format!(", {value}")));
        let sql = format!("INSERT INTO taskloom_incoming (kind, input{names}) VALUES (?1, ?2{values})");
        self.prepare_cached(&sql).unwrap().execute([kind, input]).unwrap();
    }

    fn left(&mut self) -> Vec<Option<String>> {
        let mut select = self.prepare("SELECT rejection FROM taskloom_incoming ORDER BY id").unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    fn takes_any_value(&self) -> bool {
        true
    }
}

#[cfg(feature = "postgres")]
impl Client for postgres::Client {
    fn run(&mut self, sql: &str) {
        postgres::Client::run(self, sql);
    }

    fn insert_with(&mut self, kind: &str, input: &str, columns: Columns) {
        let arguments = String::from_iter(columns.iter().map(|&(name, value)| match name.strip_suffix("_seconds") {
            Some(name) => format!(", {name} => make_interval(secs => {value})"),
            None if name == "run_at" => format!(", run_at => to_timestamp({value})"),
            None => format!(", {name} => {value}"),
        }));
        self.run(&format!("SELECT submit('{kind}', '{input}'{arguments})"));
    }

    fn left(&mut self) -> Vec<Option<String>> {
        let all = self.run("SELECT to_json(ARRAY(SELECT rejection FROM taskloom_incoming ORDER BY id))");
        serde_json::from_str(&all).unwrap()
    }

    fn takes_any_value(&self) -> bool {
        false
    }
}

/// The store must have been opened before a client inserts.
type Connect = fn(&Backend) -> Box<dyn Client>;

/// Makes each function a test for every backend that takes SQL. Another backend needs a `Client` and a test here.
macro_rules! on_sql_backends {
    ($(fn $test:ident($backend:ident: &Backend, $connect:ident: Connect) $body:block)*) => {$(
        fn $test($backend: &Backend, $connect: Connect) $body

        mod $test {
            use crate::support::{Backend, connect};

            #[test]
            fn sqlite() {
                super::$test(&Backend::sqlite(), |backend| Box::new(connect(backend)))
            }

            #[cfg(feature = "postgres")]
            #[test]
            fn postgres() {
                use crate::support::postgres::Client;
                super::$test(&Backend::postgres(), |backend| Box::new(Client::in_store(backend.location())))
            }
        }
    )*};
}

struct Before<F>(F);

impl<F: Fn(&mut Submission) -> Result<(), Failure> + Send + Sync + 'static> Advisor for Before<F> {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        (self.0)(task)
    }
}

fn advised(
    backend: &Backend,
    advice: impl Fn(&mut Submission) -> Result<(), Failure> + Send + Sync + 'static,
) -> Queue {
    backend.open(builder(1).advisor(Before(advice)))
}

/// A node that has read the waiting rows of `SHIP`, and is held in its advisor until the gate opens.
fn held_in_advisor(backend: &Backend) -> (Queue, Gate) {
    let (gate, held) = Gate::pair();
    let queue = advised(backend, move |_| {
        held.pass();
        Ok(())
    });
    queue.register(SHIP, |_, _| Ok(()));
    gate.await_arrivals(1);
    (queue, gate)
}

fn tasks(queue: &Queue, kind: Kind<u32>) -> Vec<TaskRecord> {
    queue.records(kind).map(Result::unwrap).collect()
}

/// In submit order.
fn inputs(queue: &Queue, kind: Kind<u32>) -> Vec<u32> {
    tasks(queue, kind).iter().map(|task| task.input(kind).unwrap()).collect()
}

#[track_caller]
fn assert_rejected(client: &mut dyn Client, reasons: &[&str]) {
    let left = client.left();
    assert_eq!(left.len(), reasons.len(), "{left:#?}");
    for (found, reason) in left.iter().zip(reasons) {
        assert!(found.as_ref().is_some_and(|found| found.contains(reason)), "{found:?} does not say {reason:?}");
    }
}

on_sql_backends! {
    fn a_task_exists_if_and_only_if_the_transaction_commits(backend: &Backend, connect: Connect) {
        let queue = backend.queue(1);
        let ran = note_inputs(&queue, SHIP);
        idle(&queue);
        let mut client = connect(backend);
        for (input, end) in [(1, "ROLLBACK"), (2, "COMMIT")] {
            client.run("BEGIN");
            client.insert(SHIP, input);
            assert_eq!(queue.counts(SHIP).unwrap().total(), 0);
            client.run(end);
        }
        assert_eq!(ran.await_len(1), [2]);
        assert_eq!((idle(&queue).total(), client.left()), (1, vec![]));
    }

    fn every_column_reaches_the_task(backend: &Backend, connect: Connect) {
        let queue = backend.queue(1);
        let mut client = connect(backend);
        let before = SystemTime::now();
        client.insert_with("ship", " 1\n", &[("key", "'k'"), ("group_name", "'g'"), ("priority", "-7")]);
        client.insert_with("ship", "2", &[("run_at", "4102444800.5")]);
        client.insert_with("ship", "3", &[("delay_seconds", "86400")]);
        client.insert_with("ship", "4", &[("max_attempts", "2"), ("timeout_seconds", "0.01")]);
        queue.register(SHIP.max_attempts(5), |ctx, n| {
            if n != 4 {
                return Ok(());
            }
            eventually(|| ctx.should_stop());
            Err("out of time".into())
        });
        idle(&queue);
        let [first, at, after, slow] = &tasks(&queue, SHIP)[..] else { panic!("there are not four tasks") };
        assert_eq!((first.key(), first.group(), first.priority()), (Some("k"), Some("g"), -7));
        assert_eq!((first.input_json().as_str(), first.status()), ("1", Status::Completed));
        assert_eq!(at.due_at(), Some(UNIX_EPOCH + Duration::from_millis(4_102_444_800_500)));
        assert!((before + DAY..=SystemTime::now() + DAY).contains(&after.due_at().unwrap()));
        assert_eq!((slow.status(), slow.failures().len()), (Status::Failed, 2));
    }

    fn keys_and_limits_apply(backend: &Backend, connect: Connect) {
        let queue = backend.queue(4);
        queue.set_limits(SHIP, Limits::new().concurrency_per_group(1)).unwrap();
        queue.submit(SHIP.task(1).key("a").group("g")).unwrap();
        let mut client = connect(backend);
        for (input, key) in [("2", "'a'"), ("3", "'b'"), ("4", "'b'"), ("5", "NULL")] {
            client.insert_with("ship", input, &[("key", key), ("group_name", "'g'")]);
        }
        let gate = hold_at_gate(&queue, SHIP);
        eventually(|| client.left().is_empty());
        let_claims_pass(&queue);
        assert_eq!((gate.await_arrivals(1), queue.counts(SHIP).unwrap().queued), (1, 2));
        gate.open();
        idle(&queue);
        assert_eq!((queue.counts(SHIP).unwrap().completed, inputs(&queue, SHIP)), (3, vec![1, 3, 5]));
    }

    fn advisors_change_or_reject_rows_and_a_rejection_is_kept_and_logged(backend: &Backend, connect: Connect) {
        // Every test writes to the one log.
        let audit = Kind::<u32>::new(if backend.location().starts_with("postgres:") { "review" } else { "audit" });
        let log = warnings();
        let queue = advised(backend, |task| match task.input().decode::<u32>()? {
            1 => Err("one is 'unlucky'\n".into()),
            2 => panic!("two is worse"),
            n => Ok(task.set_input(&(n * 10))?),
        });
        let mut client = connect(backend);
        client.insert_all(audit, 1..4);
        let ran = note_inputs(&queue, audit);
        idle(&queue);
        assert_eq!(ran.all(), [30]);
        assert_rejected(&mut *client, &["one is 'unlucky'\n", "two is worse"]);
        let of_kind = format!("of kind {:?}", audit.name());
        let lines = || Vec::from_iter(log.all().into_iter().filter(|line| line.contains(&of_kind)));
        eventually(|| lines().len() == 2);
        assert_eq!(lines()[0], format!(r#"rejected incoming row 1 {of_kind}: "the task was rejected: one is 'unlucky'\n""#));

        client.run("UPDATE taskloom_incoming SET input = '4', rejection = NULL WHERE id = 1");
        assert_eq!(ran.await_len(2), [30, 40]);
        assert_rejected(&mut *client, &["two is worse"]);
    }

    fn a_bad_row_stays_with_its_reason_and_holds_up_no_other(backend: &Backend, connect: Connect) {
        const ANY: Kind<Json> = Kind::new("any");
        let text_of = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
        let long_name = format!("'{}'", "n".repeat(1025));
        let ill_typed: &[(&str, Columns, &str)] = &[
            ("{secret", &[], "input is not JSON"),
            ("", &[], "input is not JSON"),
            ("1 2", &[], "input is not JSON"),
            ("0", &[("timeout_seconds", "1e300")], "timeout_seconds is negative or too large"),
        ];
        let bad: &[(&str, Columns, &str)] = &[
            (&("[".repeat(200) + &"]".repeat(200)), &[], "127"),
            (&text_of(Limit::Payload.max() + 1), &[], "16 MiB"),
            (&text_of(Limit::Payload.max() + (1 << 20)), &[], "16 MiB"),
            ("0", &[("key", &long_name)], "the key is over"),
            ("0", &[("group_name", &long_name)], "the name is over"),
            ("0", &[("priority", "2147483648")], "priority is out of range"),
            ("0", &[("max_attempts", "0")], "max_attempts must be at least 1"),
            ("0", &[("max_attempts", "-1")], "max_attempts is out of range"),
            ("0", &[("delay_seconds", "-1")], "delay_seconds is negative"),
            ("0", &[("timeout_seconds", "-1")], "timeout_seconds is negative or too large"),
            ("0", &[("run_at", "1800000000000")], "run_at is past the year 9999"),
            ("0", &[("run_at", "1"), ("delay_seconds", "1")], "give only one"),
        ];
        let queue = backend.queue(1);
        let mut client = connect(backend);
        let bad = [if client.takes_any_value() { ill_typed } else { &[] }, bad].concat();
        for (input, columns, _) in &bad {
            client.insert_with("any", input, columns);
            client.insert_with("any", "{}", &[]);
        }
        client.insert_with("any", &text_of(Limit::Payload.max()), &[]);
        queue.register(ANY, |_, _| Ok(()));
        assert_eq!(idle(&queue).completed, bad.len() as u64 + 1);
        assert_rejected(&mut *client, &Vec::from_iter(bad.iter().map(|(_, _, reason)| *reason)));
        assert!(!client.left().into_iter().flatten().any(|reason| reason.contains("secret")));
    }

    fn a_wait_for_idle_ends_when_the_last_row_is_rejected(backend: &Backend, connect: Connect) {
        let (gate, held) = Gate::pair();
        let queue = advised(backend, move |_| {
            held.pass();
            Err("no".into())
        });
        queue.register(SHIP, |_, _| Ok(()));
        let mut client = connect(backend);
        client.insert(SHIP, 1);
        assert!(matches!(queue.wait_idle_timeout(MOMENT), Err(Error::TimedOut)));
        gate.open();
        assert_eq!(idle(&queue).total(), 0);
        assert_rejected(&mut *client, &["no"]);
    }

    fn only_a_node_that_has_the_kind_accepts_its_rows(backend: &Backend, connect: Connect) {
        let (bare, worker) = (backend.queue(1), backend.queue(1));
        let mut client = connect(backend);
        client.insert(SHIP, 1);
        client.insert(BILL, 2);
        worker.register(BILL, |_, _| Ok(()));
        output(&bare.submit(BILL.task(3)).unwrap());
        assert_eq!((idle(&worker).completed, idle(&bare).total()), (2, 0));
        assert_eq!((bare.counts(SHIP).unwrap().total(), client.left()), (0, vec![None]));

        assert_eq!(note_inputs(&worker, SHIP).await_len(1), [1]);
    }

    fn a_pull_finds_every_row_that_was_committed_before_it(backend: &Backend, connect: Connect) {
        let queue = backend.queue(1);
        let mut client = connect(backend);
        for n in 0..20 {
            client.insert_with("ship", "0", &[("max_attempts", "0")]);
            client.insert(SHIP, n);
            assert_eq!([queue.take(SHIP).unwrap(), queue.take(SHIP).unwrap()], [Some(n), None]);
        }
        queue.pause(SHIP).unwrap();
        client.insert(SHIP, 20);
        assert_eq!((queue.take(SHIP).unwrap(), queue.counts(SHIP).unwrap().queued), (None, 1));
    }

    fn racing_nodes_accept_each_row_once_and_in_order(backend: &Backend, connect: Connect) {
        let nodes = [(); 3].map(|()| backend.queue(1));
        nodes.iter().for_each(|node| node.register(SHIP, |_, _| Ok(())));
        let mut client = connect(backend);
        client.insert_all(SHIP, 0..2500);
        (2500..2600).for_each(|n| client.insert(SHIP, n));
        idle(&nodes[0]);
        assert_eq!((inputs(&nodes[0], SHIP), client.left()), (Vec::from_iter(0..2600), vec![]));
    }

    fn the_rows_of_several_kinds_keep_their_order(backend: &Backend, connect: Connect) {
        let queue = backend.queue(1);
        let kinds = [SHIP, BILL];
        kinds.into_iter().for_each(|kind| queue.register(kind, |_, _| Ok(())));
        let mut client = connect(backend);
        client.run("BEGIN");
        (0..2500).for_each(|n| client.insert(kinds[usize::from(n % 3 == 0)], n));
        client.run("COMMIT");
        idle(&queue);
        let all = queue.list(&taskloom::Filter::default(), None, 2000).unwrap().records;
        assert!(all.iter().map(|task| task.input_json().decode::<u32>().unwrap()).eq(0..2000));
    }

    fn a_slow_node_does_not_take_later_rows_for_those_that_it_read(backend: &Backend, connect: Connect) {
        let quick = backend.queue(1);
        let mut client = connect(backend);
        client.insert_all(SHIP, 1..3);
        let (slow, gate) = held_in_advisor(backend);
        quick.register(SHIP, |_, _| Ok(()));
        eventually(|| client.left().is_empty());
        quick.shutdown(PATIENCE).unwrap();
        // On SQLite these have the ids of the first two.
        [3, 2].into_iter().for_each(|n| client.insert(SHIP, n));
        gate.open();
        idle(&slow);
        assert_eq!(inputs(&slow, SHIP), [1, 2, 3, 2]);
    }

    fn a_row_that_is_changed_or_deleted_after_it_was_read_counts_as_it_is_now(backend: &Backend, connect: Connect) {
        drop(backend.queue(1));
        let mut client = connect(backend);
        client.insert_all(SHIP, 1..4);
        let (queue, gate) = held_in_advisor(backend);
        client.run("DELETE FROM taskloom_incoming WHERE id = 1; UPDATE taskloom_incoming SET input = '9' WHERE id = 3");
        gate.open();
        idle(&queue);
        assert_eq!(inputs(&queue, SHIP), [2, 9]);
    }

    fn a_backlog_is_accepted_in_bounded_batches(backend: &Backend, connect: Connect) {
        const ANY: Kind<Json> = Kind::new("any");
        for (rows, input, batch) in [(1030, "0".to_owned(), 1024), (6, format!("\"{}\"", "x".repeat(1 << 20)), 4)] {
            let (seen, (gate, held)) = (Log::new(), Gate::pair());
            let queue = advised(backend, move |_| {
                if seen.push(()) > batch {
                    held.pass();
                }
                Ok(())
            });
            let mut client = connect(backend);
            client.run("BEGIN");
            (0..rows).for_each(|_| client.insert_with("any", &input, &[]));
            client.run("COMMIT");
            queue.register(ANY, |_, _| Ok(()));
            gate.await_arrivals(1);
            assert_eq!(client.left().len(), rows - batch);
            gate.open();
            idle(&queue);
        }
    }

    fn rows_go_on_once_a_listener_has_caught_up(backend: &Backend, connect: Connect) {
        const ROWS: u32 = 100;
        const ANY: Kind<Json> = Kind::new("any");
        let (gate, held) = Gate::pair();
        let queue = backend.open(builder(1).listener(taskloom::listener_fn(move |_, _| held.pass())));
        let mut client = connect(backend);
        let input = format!("\"{}\"", "x".repeat(1 << 20));
        (0..ROWS).for_each(|_| client.insert_with("any", &input, &[("delay_seconds", "86400")]));
        queue.register(ANY, |_, _| Ok(()));
        eventually(|| queue.try_submit(BILL.task(0).key("probe")).is_err());
        assert!(!client.left().is_empty());
        gate.open();
        assert_eq!(idle(&queue).queued, u64::from(ROWS));
    }

    fn killed_nodes_neither_lose_nor_repeat_a_row(backend: &Backend, connect: Connect) {
        const ROWS: u32 = 3000;
        let start = backend.child(|| {
            let seen = Log::new();
            let queue = advised(backend, move |_| {
                // This is the last row of a batch, so the kill comes at about the time of its commit.
                if seen.push(()) == 2048 {
                    say("judged");
                }
                Ok(())
            });
            queue.register(SHIP, |_, _| Ok(()));
            stay()
        });
        let queue = backend.queue(1);
        queue.pause(SHIP).unwrap();
        let mut client = connect(backend);
        let mut inserted = 0;
        for millis in [0, 5, 15, 40] {
            client.insert_all(SHIP, inserted..inserted + ROWS);
            inserted += ROWS;
            let node = start();
            assert_eq!(node.hear::<String>(), "judged");
            std::thread::sleep(Duration::from_millis(millis));
            node.kill();
            assert_eq!(queue.counts(SHIP).unwrap().queued + client.left().len() as u64, u64::from(inserted));
        }
        queue.register(SHIP, |_, _| Ok(()));
        eventually(|| client.left().is_empty());
        assert_eq!(inputs(&queue, SHIP), Vec::from_iter(0..inserted));
    }
}

#[test]
fn on_sqlite_a_value_of_the_wrong_type_is_rejected() {
    let backend = Backend::sqlite();
    let (queue, mut client) = (backend.queue(1), connect(&backend));
    let bad = [
        ("input", "NULL", "input is NULL"),
        ("input", "jsonb('123')", "input must be UTF-8 text"),
        ("input", "CAST(x'22ff22' AS TEXT)", "input must be UTF-8 text"),
        ("key", "x'6b'", "key must be UTF-8 text"),
        ("group_name", "x'67'", "group_name must be UTF-8 text"),
        ("priority", "'high'", "priority must be an integer"),
        ("priority", "1.5", "priority must be an integer"),
        ("run_at", "datetime('now')", "run_at must be a number of seconds since 1970"),
        ("delay_seconds", "'1h'", "delay_seconds must be a number"),
        ("delay_seconds", "9e999", "delay_seconds is negative or too large"),
        ("max_attempts", "''", "max_attempts must be an integer"),
        ("timeout_seconds", "x''", "timeout_seconds must be a number"),
    ];
    for (column, value, _) in bad {
        client.run(&format!("INSERT INTO taskloom_incoming (kind, {column}) VALUES ('ping', {value})"));
    }
    client.run("INSERT INTO taskloom_incoming (kind, key, priority) VALUES ('ping', 7, '3')");
    queue.register(Kind::<()>::new("ping"), |_, ()| Ok(()));
    assert_eq!(idle(&queue).completed, 1);
    let task = queue.records("ping").next().unwrap().unwrap();
    assert_eq!((task.key(), task.priority()), (Some("7"), 3));
    assert_rejected(&mut client, &bad.map(|(_, _, reason)| reason));
}

#[test]
fn on_sqlite_a_kind_that_no_node_could_have_fails_the_insert() {
    let backend = Backend::sqlite();
    let (_queue, client) = (backend.queue(1), connect(&backend));
    let insert = |kind| client.execute("INSERT INTO taskloom_incoming (kind) VALUES (?1)", params_from_iter([kind]));
    let name_of = |bytes| Value::Text("k".repeat(bytes));
    for kind in [Value::Null, Value::Blob(b"ship".into()), name_of(0), name_of(Limit::Name.max() + 1)] {
        assert!(insert(kind).unwrap_err().to_string().contains("kind"));
    }
    assert_eq!(insert(name_of(Limit::Name.max())).unwrap(), 1);
}
