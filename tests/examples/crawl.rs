//! The `crawl` example, against sites that the test serves on loopback.

use crate::example::example;
use crate::process::{Running, eventually, run};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tiny_http::{Header, Response, Server};

enum Reply {
    Page(String),
    Redirect(String),
    Status(u16),
    /// The request is never answered.
    Hang,
}

struct Site {
    url: String,
    server: Arc<Server>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// `reply` gets the path, and how often that has been asked for before.
    fn serve(reply: impl Fn(&str, usize) -> Reply + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let site = Self { url: format!("http://{}", server.server_addr()), server, requests: Arc::default() };
        let (server, requests) = (site.server.clone(), site.requests.clone());
        std::thread::spawn(move || {
            let mut hanging = Vec::new();
            for request in server.incoming_requests() {
                let mut requests = requests.lock().unwrap();
                let before = requests.iter().filter(|path| *path == request.url()).count();
                requests.push(request.url().into());
                let (status, header, body) = match reply(request.url(), before) {
                    Reply::Page(html) => (200, ("Content-Type", "text/html; charset=utf-8".into()), html),
                    Reply::Redirect(to) => (302, ("Location", to), String::new()),
                    Reply::Status(status) => (status, ("Content-Type", "text/plain".into()), "<a href=/text>".into()),
                    Reply::Hang => {
                        hanging.push(request);
                        continue;
                    }
                };
                let header = Header::from_bytes(header.0, header.1).unwrap();
                // The crawler may have been killed.
                let _ = request.respond(Response::from_data(body).with_status_code(status).with_header(header));
            }
        });
        site
    }

    fn crawl(&self, args: &[&str]) -> Command {
        let mut command = example("crawl");
        // Without the environment there is no proxy.
        command.env_clear().arg(&self.url).args(args);
        command
    }

    fn hits(&self, path: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|asked| *asked == path).count()
    }

    fn lines(&self, pages: &[(u16, &str)]) -> String {
        pages.iter().map(|(status, path)| format!("{status} {}{path}\n", self.url)).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn links<T: std::fmt::Display>(to: impl IntoIterator<Item = T>) -> Reply {
    Reply::Page(to.into_iter().map(|link| format!("<A class=x HREF='{link}'>link</A>")).collect())
}

#[test]
fn each_page_of_the_site_is_fetched_once_and_no_other_site_is_unless_asked_for() {
    let other = Site::serve(|_, _| links(["/"]));
    let away = other.url.clone();
    let site = Site::serve(move |path, _| match path {
        "/" => links(["dir/a", "/dir/a#part", "/", "/moved", "/away", "/gone", "mailto:x", "http://[", &away]),
        "/dir/a" => links(["b?x=1&amp;y=2", ".."]),
        "/dir/b?x=1&y=2" | "/new" => Reply::Status(200),
        "/moved" => Reply::Redirect("/new".into()),
        "/away" => Reply::Redirect(away.clone()),
        _ => Reply::Status(404),
    });
    let ran = run(&mut site.crawl(&["--rate", "1000"])).succeeds();
    let pages = [
        (200, "/"),
        (302, "/away"),
        (200, "/dir/a"),
        (200, "/dir/b?x=1&y=2"),
        (404, "/gone"),
        (302, "/moved"),
        (200, "/new"),
    ];
    assert_eq!(ran.text(), site.lines(&pages));
    assert_eq!((pages.map(|(_, path)| site.hits(path)), other.hits("/")), ([1; 7], 0));

    run(&mut site.crawl(&["--rate", "1000", "--also", &other.url])).succeeds();
    assert_eq!(other.hits("/"), 1);
}

#[test]
fn errors_and_timeouts_are_tried_again_and_a_page_that_keeps_failing_is_reported() {
    let site = Site::serve(|path, before| match (path, before) {
        ("/", _) => links(["/flaky", "/slow", "/broken"]),
        ("/flaky", 0) | ("/broken", _) => Reply::Status(503),
        ("/slow", 0) => Reply::Hang,
        _ => Reply::Status(200),
    });
    let ran = run(&mut site.crawl(&["--rate", "1000", "--timeout", "3"])).fails(1, "503 Service Unavailable");
    assert_eq!((ran.text(), site.hits("/broken")), (&*site.lines(&[(200, "/"), (200, "/flaky"), (200, "/slow")]), 3));
}

#[test]
fn requests_to_a_host_keep_to_the_rate() {
    let site = Site::serve(|_, _| links(0..6));
    let (mut crawl, start) = (site.crawl(&["--rate", "3"]), Instant::now());
    assert_eq!(run(&mut crawl).succeeds().text().lines().count(), 7);
    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_crawl_that_is_killed_half_way_goes_on_and_fetches_only_what_was_left() {
    // Each page links to the next few, and the only way past 19 is through 20.
    let site = Site::serve(|path, before| match path[1..].parse().unwrap_or(0) {
        20 if before == 0 => Reply::Hang,
        n => links((n + 1..=(n + 3).min(if n < 20 { 20 } else { 40 })).map(|next| format!("/{next}"))),
    });
    let dir = tempfile::tempdir().unwrap();
    let db = dir.path().join("crawl.db");
    let args = ["--rate", "1000", "--timeout", "600", "--db", db.to_str().unwrap()];
    let queue = taskloom::Queue::builder().open(&db).unwrap();
    let running = Running::start(&mut site.crawl(&args));
    eventually("only page 20 is left", || {
        (site.hits("/20") == 1 && queue.counts("crawl").unwrap().completed == 20).then_some(())
    });
    running.stop("KILL");

    let ran = run(&mut site.crawl(&args)).succeeds();
    assert_eq!(ran.text().lines().filter(|line| line.starts_with("200 ")).count(), 41);
    (1..=40).for_each(|n| assert_eq!(site.hits(&format!("/{n}")), 1 + usize::from(n == 20), "page {n}"));
}
