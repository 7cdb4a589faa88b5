//! The `webhooks` example, against a flaky receiver that the test serves on loopback.

use crate::example::example;
use crate::process::{Ran, Running, eventually, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use taskloom::{Queue, TaskRecord};
use tempfile::TempDir;
use tiny_http::{Header, Request, Response, Server};

const KIND: &str = "webhook";

enum Reply {
    Status(u16),
    RetryAfter(u16, String),
    /// No answer until [`Scene::release`].
    Hold,
}

#[derive(Default)]
struct Received {
    /// The body of each request, which is a JSON string, and its `Webhook-Id`.
    posts: Vec<(String, String)>,
    held: Vec<Request>,
}

/// A receiver, and the sender's store.
struct Scene {
    server: Arc<Server>,
    received: Arc<Mutex<Received>>,
    queue: Queue,
    dir: TempDir,
}

impl Scene {
    /// `reply` gets the body, and how often that has come before.
    fn new(reply: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let queue = Queue::builder().open(dir.path().join("webhooks.db")).unwrap();
        let scene = Self { server: Server::http("127.0.0.1:0").unwrap().into(), received: Arc::default(), queue, dir };
        let (server, received) = (scene.server.clone(), scene.received.clone());
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body: String = serde_json::from_reader(request.as_reader()).unwrap();
                let id = request.headers().iter().find(|header| header.field.equiv("Webhook-Id")).unwrap();
                let mut received = received.lock().unwrap();
                let before = received.posts.iter().filter(|(earlier, _)| *earlier == body).count();
                received.posts.push((body.clone(), id.value.to_string()));
                match reply(&body, before) {
                    Reply::Status(status) => request.respond(Response::empty(status)).unwrap(),
                    Reply::RetryAfter(status, value) => {
                        let header = Header::from_bytes("Retry-After", value).unwrap();
                        request.respond(Response::empty(status).with_header(header)).unwrap();
                    }
                    Reply::Hold => received.held.push(request),
                }
            }
        });
        scene
    }

    fn event(&self, tenant: &str, body: &str) -> Value {
        json!({"tenant": tenant, "url": format!("http://{}/hook", self.server.server_addr()), "body": body})
    }

    fn debounced(&self, tenant: &str, body: &str, name: &str) -> Value {
        let mut event = self.event(tenant, body);
        event["debounce"] = name.into();
        event
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = example("webhooks");
        // Without the environment there is no proxy.
        command.env_clear().current_dir(&self.dir).args(["--timeout", "600"]).args(args);
        command
    }

    fn send(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        std::fs::write(self.dir.path().join("events"), input).unwrap();
        run(self.command(args).arg("events"))
    }

    /// Starts a sender whose input stays open, and lets it send only once it has stored all these events.
    fn start(&self, args: &[&str], events: &[Value]) -> Running {
        self.queue.pause(KIND).unwrap();
        let mut sender = Running::start(self.command(args).stdin(Stdio::piped()).stderr(Stdio::piped()));
        sender.0.stdin.as_mut().unwrap().write_all(lines(events).as_bytes()).unwrap();
        let receipts = BufReader::new(sender.0.stdout.as_mut().unwrap()).lines().take(events.len());
        assert_eq!(receipts.filter(|line| line.as_ref().unwrap().starts_with("line ")).count(), events.len());
        self.queue.resume(KIND).unwrap();
        sender
    }

    fn bodies(&self) -> Vec<String> {
        self.received.lock().unwrap().posts.iter().map(|(body, _)| body.clone()).collect()
    }

    fn hits(&self, body: &str) -> usize {
        self.bodies().iter().filter(|posted| *posted == body).count()
    }

    fn release(&self) {
        self.received.lock().unwrap().held.drain(..).for_each(|request| request.respond(Response::empty(200)).unwrap());
    }

    fn records(&self) -> Vec<TaskRecord> {
        let mut records: Vec<_> = self.queue.records(KIND).map(Result::unwrap).collect();
        records.sort_by_key(TaskRecord::id);
        records
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// Ends the sender's input, and waits for it to send the rest.
fn finish(mut sender: Running) {
    drop(sender.0.stdin.take());
    assert!(sender.wait().success());
}

#[test]
fn tenants_take_turns_so_one_event_does_not_wait_behind_three_floods() {
    let scene = Scene::new(|_, _| Reply::Status(200));
    let floods = ["a", "b", "c"].into_iter().flat_map(|tenant| (0..10).map(move |n| (tenant, n)));
    let events = floods.chain([("d", 0)]).map(|(tenant, n)| scene.event(tenant, &format!("{tenant}{n}")));
    finish(scene.start(&["--workers", "1", "--concurrency", "100"], &events.collect::<Vec<_>>()));

    let turns = (1..10).flat_map(|n| ["a", "b", "c"].map(|tenant| format!("{tenant}{n}")));
    let expected: Vec<_> = ["a0", "b0", "c0", "d0"].map(String::from).into_iter().chain(turns).collect();
    assert_eq!(scene.bodies(), expected);
}

#[test]
fn one_tenant_has_its_own_limit_and_stuck_tenants_leave_workers_for_the_rest() {
    let scene = Scene::new(|body, before| match (body, before) {
        ("big", 0..3) | ("small", 0) => Reply::Hold,
        _ => Reply::Status(200),
    });
    let events = [vec![scene.event("big", "big"); 5], vec![scene.event("small", "small"); 5]].concat();
    let mut sender = scene.start(&["--concurrency", "1", "--limit", "big=3"], &events);
    eventually("both are at their limits", || (scene.bodies().len() >= 4).then_some(()));
    writeln!(sender.0.stdin.as_mut().unwrap(), "{}", scene.event("other", "other")).unwrap();
    eventually("an event is delivered", || (scene.queue.counts(KIND).unwrap().completed > 0).then_some(()));
    assert_eq!(["big", "small", "other"].map(|body| scene.hits(body)), [3, 1, 1]);

    scene.release();
    finish(sender);
    assert_eq!(["big", "small", "other"].map(|body| scene.hits(body)), [5, 5, 1]);
}

#[test]
fn errors_are_tried_again_in_order_under_one_id_and_refusals_are_not() {
    let scene = Scene::new(|body, before| match (body, before) {
        ("flaky", 0) | ("broken", _) => Reply::Status(503),
        ("gone", _) => Reply::Status(410),
        _ => Reply::Status(204),
    });
    let events = ["flaky", "broken", "gone", "fine"].map(|body| scene.event("a", body));
    let ran = scene.send(&["--limit", "a=1", "--attempts", "2"], lines(&events));
    let ran = ran.fails(1, "503 Service Unavailable").fails(1, "410 Gone");
    assert_eq!(scene.bodies(), ["flaky", "flaky", "broken", "broken", "gone", "fine"]);
    assert_eq!(ran.text().matches("is delivered").count(), 2);

    let ids: Vec<_> = scene.received.lock().unwrap().posts.iter().map(|(_, id)| id.clone()).collect();
    let records = scene.records();
    assert_eq!(ids, [0, 0, 1, 1, 2, 3].map(|event| records[event].id().to_string()));
}

#[test]
fn retry_after_is_obeyed_in_both_forms_up_to_the_longest_pause() {
    let (start, seconds) = (SystemTime::now(), Duration::from_secs);
    let scene = Scene::new(move |body, _| match body {
        "seconds" => Reply::RetryAfter(429, "1000".into()),
        "date" => Reply::RetryAfter(503, httpdate::fmt_http_date(SystemTime::now() + seconds(2000))),
        "many seconds" => Reply::RetryAfter(503, u64::MAX.to_string()),
        _ => Reply::RetryAfter(429, "Fri, 31 Dec 9999 23:59:59 GMT".into()),
    });
    let events = ["seconds", "date", "many seconds", "far date"].map(|body| scene.event(body, body));
    let _sender = scene.start(&["--longest-pause", "3000"], &events);
    eventually("all four are put off", || {
        (scene.bodies().len() == 4 && scene.queue.counts(KIND).unwrap().queued == 4).then_some(())
    });

    // Only a 503 is a failure. A date is rounded down to a second.
    for (record, (pause, failures)) in scene.records().iter().zip([(1000, 0), (2000, 1), (3000, 1), (3000, 0)]) {
        let answered = record.due_at().unwrap() - seconds(pause);
        assert!((start - seconds(1)..SystemTime::now() + seconds(1)).contains(&answered), "{record:?}");
        assert_eq!(record.failures().len(), failures);
    }
}

#[test]
fn a_429_spends_no_attempt_unless_it_names_no_time_or_the_patience_has_run_out() {
    let scene = Scene::new(|body, before| match (body, before) {
        ("past", 0) => Reply::RetryAfter(429, "Sun, 06 Nov 1994 08:49:37 GMT".into()),
        ("zero", 0) | ("old", _) => Reply::RetryAfter(429, "0".into()),
        ("vague", _) => Reply::RetryAfter(429, "soon".into()),
        _ => Reply::Status(200),
    });
    let events = ["past", "zero", "vague"].map(|body| scene.event(body, body));
    scene.send(&["--attempts", "1"], lines(&events)).fails(1, "429 Too Many Requests");
    scene.send(&["--attempts", "1", "--patience", "0"], lines(&[scene.event("a", "old")])).fails(1, "429");
    assert_eq!(["past", "zero", "vague", "old"].map(|body| scene.hits(body)), [2, 2, 1, 1]);
}

#[test]
fn a_burst_is_sent_once_with_its_last_body_and_apart_from_other_tenants_and_names() {
    let scene = Scene::new(|_, _| Reply::Status(200));
    let events =
        [("a", "H", "doc"), ("b", "b's", "doc"), ("a", "Hel", "doc"), ("a", "logo", "img"), ("a", "Hello", "doc")];
    finish(scene.start(&["--debounce", "1"], &events.map(|(tenant, body, name)| scene.debounced(tenant, body, name))));

    let mut bodies = scene.bodies();
    bodies.sort();
    assert_eq!(bodies, ["Hello", "b's", "logo"]);
    for record in scene.records() {
        assert!(record.started_at().unwrap() >= record.submitted_at() + Duration::from_secs(1));
    }
}

#[test]
fn sigterm_lets_the_request_in_flight_finish_and_the_next_run_sends_the_rest() {
    let scene = Scene::new(|body, _| if body == "1" { Reply::Hold } else { Reply::Status(200) });
    let mut sender = scene.start(&["--concurrency", "1"], &["1", "2", "3"].map(|body| scene.event("a", body)));
    eventually("a request is in flight", || (scene.hits("1") == 1).then_some(()));
    // The sender says that it is stopping just before it stops claiming.
    scene.queue.pause(KIND).unwrap();
    kill(Pid::from_raw(sender.0.id() as i32), Signal::SIGTERM).unwrap();
    let mut said = BufReader::new(sender.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(said.next().unwrap(), "stopping");

    scene.release();
    assert!(sender.wait().success());
    assert_eq!(said.collect::<Vec<_>>(), ["2 left for the next run"]);
    assert_eq!((scene.bodies().len(), scene.queue.counts(KIND).unwrap().completed), (1, 1));

    scene.queue.resume(KIND).unwrap();
    scene.send(&["--concurrency", "1"], "").succeeds();
    assert_eq!(scene.bodies(), ["1", "2", "3"]);
}

#[test]
fn each_bad_line_is_named_and_the_good_ones_are_sent() {
    let scene = Scene::new(|_, _| Reply::Status(200));
    let bad = [
        (json!({"tenant": "a", "body": 1}), "missing field `url`"),
        (json!({"tenat": "a"}), "unknown field `tenat`"),
        (json!({"tenant": "a", "url": "hook", "body": 1}), "its url is not valid"),
        (json!({"tenant": "a", "url": "mailto:x", "body": 1}), "its url is not http or https"),
        (scene.event("", "x"), "its tenant is empty"),
        (scene.debounced("a", "x", &"k".repeat(2000)), "key"),
    ];
    let events = lines(&bad.clone().map(|(event, _)| event));
    let input = [events.as_bytes(), b"\xff{\n\r\n", scene.event("a", "good").to_string().as_bytes()].concat();
    let ran = scene.send(&[], input).fails(1, "line 7 is refused: it is not an event");
    for (number, (said, (_, why))) in (1..).zip(ran.stderr.lines().zip(bad)) {
        assert!(said.starts_with(&format!("line {number} is refused: ")) && said.contains(why), "{said}");
    }
    assert_eq!((ran.stderr.matches("is refused").count(), scene.bodies()), (7, vec!["good".into()]));

    run(&mut scene.command(&["missing"])).fails(2, "cannot read missing");
    run(&mut scene.command(&["--limit", "a"])).fails(2, "write it like acme=4");
}
