//! The board in headless Chromium, on SQLite: its first view of a million tasks (B1), and the page
//! while 100,000 tasks a second pass (B2).

#[path = "../tests/board/browser.rs"]
mod browser;
mod harness;

use browser::Browser;
use harness::{Job, Scratch, job, median, report, selected};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};
use taskloom::board::{Board, Server};
use taskloom::{Durability, Kind, Queue};

const US: &str = "taskloom";
const JOB: Kind<Job> = Kind::new("job");
const RATE: usize = 100_000;
const SECONDS: usize = 8;

/// Notes when the first row of the list has been painted, counted from the start of the navigation.
const FIRST_VIEW: &str = "window.firstView = new Promise(done => {
    const look = () => requestAnimationFrame(() =>
        document.querySelector('tr.task') ? setTimeout(() => done(performance.now())) : look());
    look();
})";

/// Opens and closes a task for as many seconds as it is given, and notes the times between frames.
const USE: &str = "async seconds => {
    const [clicks, gaps, end] = [[], [], performance.now() + seconds * 1000];
    let last = performance.now();
    const until = async done => {
        do {
            await new Promise(requestAnimationFrame);
            gaps.push(-last + (last = performance.now()));
        } while (!done());
    };
    while (performance.now() < end) {
        const start = performance.now();
        document.querySelector(detail.hidden ? 'tr.task a' : '#detail [aria-label=Close]').click();
        const was = detail.hidden;
        await until(() => detail.hidden !== was);
        clicks.push(performance.now() - start);
        await until(() => performance.now() > start + 500);
    }
    return [clicks, gaps];
}";

fn main() {
    if selected("B1") {
        with_board(first_view);
    }
    if selected("B2") {
        with_board(under_load);
    }
}

fn with_board(measure: fn(&Queue, &Server)) {
    let scratch = Scratch::new();
    let builder = Queue::builder().workers(harness::rows::WORKERS).durability(Durability::ProcessCrash);
    let queue = builder.open(scratch.file("jobs.db")).unwrap();
    queue.register(JOB, |_, _| Ok(()));
    measure(&queue, &Board::new(&queue).bind((Ipv4Addr::LOCALHOST, 0)).serve().unwrap());
}

fn first_view(queue: &Queue, board: &Server) {
    queue.submit_all((0..1_000_000).map(|n| JOB.task(job(n)))).unwrap();
    assert_eq!(queue.wait_idle().unwrap().completed, 1_000_000);
    let mut page = Browser::open("about:blank");
    page.call("Page.enable", serde_json::json!({}));
    page.call("Page.addScriptToEvaluateOnNewDocument", serde_json::json!({ "source": FIRST_VIEW }));
    let views = (0..9).map(|n| {
        page.visit(&format!("{}?{n}", board.url()));
        page.eval("firstView").as_f64().unwrap()
    });
    let views: Vec<_> = views.collect();
    report("B1.view", US, median(views.iter().copied()), "ms");
    report("B1.view-as-the-browser-starts", US, views[0], "ms");
}

fn under_load(queue: &Queue, board: &Server) {
    queue.submit(JOB.task(job(0))).unwrap();
    let mut page = Browser::open(&board.url());
    page.until("!!document.querySelector('tr.task') && !!document.querySelector('.link.completed')");
    let (used, took) = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let start = Instant::now();
            for batch in 1..=SECONDS as u32 * 100 {
                queue.submit_all((0..RATE / 100).map(|n| JOB.task(job(n)))).unwrap();
                std::thread::sleep((Duration::from_millis(10) * batch).saturating_sub(start.elapsed()));
            }
            queue.wait_idle().unwrap();
            start.elapsed()
        });
        (page.eval(&format!("({USE})({SECONDS})")), load.join().unwrap())
    });
    let [clicks, gaps]: [Vec<f64>; 2] = serde_json::from_value(used).unwrap();
    report("B2.tasks", US, (RATE * SECONDS) as f64 / took.as_secs_f64(), "/s");
    report("B2.click", US, median(clicks.iter().copied()), "ms");
    report("B2.slowest-click", US, clicks.into_iter().fold(0.0, f64::max), "ms");
    report("B2.frames", US, 1000.0 * gaps.len() as f64 / gaps.iter().sum::<f64>(), "/s");
    report("B2.longest-frame", US, gaps.into_iter().fold(0.0, f64::max), "ms");
}
