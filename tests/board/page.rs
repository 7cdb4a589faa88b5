//! The page, as a visitor uses it in a real browser.

use crate::browser::Browser;
use crate::client::*;
use crate::support::*;
use serde_json::json;
use taskloom::Schedule;
use taskloom::board::Board;
use taskloom::channel::ChannelRegistry;

impl Browser {
    /// An expression for the first visible element that matches and has this text in it.
    fn find(selector: &str, text: &str) -> String {
        let (selector, text) = (json!(selector), json!(text));
        format!(
            "[...document.querySelectorAll({selector})].find(e => e.checkVisibility() && e.textContent.includes({text}))"
        )
    }

    pub fn see(&mut self, selector: &str, text: &str) {
        self.until(&format!("!!{}", Self::find(selector, text)));
    }

    pub fn click(&mut self, selector: &str, text: &str) {
        self.until(&format!("({}.click(), true)", Self::find(selector, text)));
    }

    fn fill(&mut self, selector: &str, text: &str) {
        self.until(&format!("({}.select(), true)", Self::find(selector, "")));
        self.eval(&format!("document.querySelector({}).focus()", json!(selector)));
        self.call("Input.insertText", json!({ "text": text }));
    }

    fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            _ => (0, key),
        };
        for sort in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": sort, "key": key, "text": text, "windowsVirtualKeyCode": code }),
            );
        }
    }

    pub fn await_count(&mut self, status: &str, count: &str) {
        self.until(&format!("document.querySelector('.tile.{status} strong').textContent === '{count}'"));
    }
}

fn open(board: Board, fragment: &str) -> (Client, Browser) {
    let board = Client::serve(board);
    let browser = Browser::open(&format!("{}#{fragment}", board.0.url()));
    (board, browser)
}

#[test]
fn a_task_is_followed_live_from_submit_to_output() {
    let queue = memory();
    let (gate, held) = Gate::pair();
    queue.register(RAW, move |ctx, input| {
        ctx.update_state("round 3, calling web_search")?;
        held.pass();
        Ok(input)
    });
    let (_board, mut page) = open(Board::new(&queue).allow_submit(RAW, raw("{}")), "");
    page.see(".link", "Live");
    page.click("button", "Submit a task");
    page.fill("textarea", "[1,");
    page.click("#submit button", "Submit");
    page.see("#submit .problem", "not JSON");
    page.fill("textarea", "[18446744073709551615123]");
    page.click("#submit button", "Submit");
    page.see("#detail", "round 3, calling web_search");
    page.see(".running-now", "round 3, calling web_search");
    gate.open();
    page.see("#detail [data-key=Output]", "18446744073709551615123");
    page.see("#list", "[18446744073709551615123]");
    page.see(".plot rect", "raw: 1 task");
}

#[test]
fn task_text_stays_text_in_every_view() {
    const MARKUP: &str = "<b id=made>'&amp;</b>";
    const ODD: Kind<String> = Kind::new(MARKUP);
    let (queue, channels) = (memory(), ChannelRegistry::new());
    queue.register(ODD, |ctx, text| {
        ctx.update_state(&text)?;
        Err(text.into())
    });
    let id = queue.submit(ODD.task(MARKUP.into()).key(MARKUP)).unwrap().id();
    queue.schedule(MARKUP, Schedule::every(DAY), ODD.task(MARKUP.into())).unwrap();
    channels.channel(MARKUP).publish(MARKUP);
    let (_board, mut page) = open(Board::new(&queue).channels(&channels), &format!("task={id}"));
    let see = |page: &mut Browser, selector| {
        page.see(selector, MARKUP);
        assert_eq!(page.eval("document.getElementById('made') === null"), true);
    };
    for selector in [".failures", "dd", "[data-key=Input]", "[data-key=State]", "#list .problem", "[data-key=Kinds]"] {
        see(&mut page, selector);
    }
    for (tab, card) in [("Schedules", "[data-key=Schedules]"), ("Nodes", "[data-key=Nodes]"), ("Channels", "td a")] {
        page.click("#tabs a", tab);
        see(&mut page, card);
    }
    page.click("td a", MARKUP);
    see(&mut page, "[data-key=Events] td");
}

#[test]
fn the_buttons_steer_the_queue_and_a_purge_asks_first() {
    let queue = memory();
    let id = queue.submit(JOB.task(0)).unwrap().id();
    let (_board, mut page) = open(Board::new(&queue), &format!("task={id}"));
    page.see("#alerts", "no node handles job");
    for (button, status) in [("Cancel", Status::Cancelled), ("Requeue", Status::Queued), ("Cancel", Status::Cancelled)]
    {
        page.click("#detail button", button);
        await_status(&queue, id, status);
    }
    page.click("button", "Pause");
    page.see(".badge", "paused");
    assert!(queue.kinds().unwrap()[0].paused);

    page.click(".tile", "cancelled");
    page.click("button", "Purge all…");
    page.see("#question", "1 cancelled task of every kind");
    page.click("#confirm button", "Back");
    page.click("button", "Resume");
    page.see("#toast", "Resumed job");
    assert!(queue.get(id).unwrap().is_some());
    page.click("button", "Purge all…");
    page.click("#confirm button", "Purge all");
    page.see("#detail", &format!("there is no task {id}"));
}

#[test]
fn the_list_and_the_tree_work_by_keyboard_and_fit_a_phone() {
    const TREE: Kind<u32> = Kind::new("a-tree-with-a-name-that-is-much-wider-than-any-phone-could-show");
    let queue = memory();
    queue.register_resumable(TREE, |ctx, depth| {
        if ctx.is_resumed() || depth == 0 {
            return Ok(Outcome::Done(()));
        }
        ctx.spawn(TREE.task(depth - 1))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    let root = queue.submit(TREE.task(2)).unwrap();
    output(&root);
    let ids: Vec<_> = (0..60).map(|n| queue.submit(JOB.task(n)).unwrap().id()).collect();
    let (_board, mut page) = open(Board::new(&queue), "");
    page.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false }),
    );
    let fits = "[document.documentElement, ...document.querySelectorAll('aside, .scroll')].every(e => e.scrollWidth <= e.clientWidth)";
    page.await_count("queued", "60");
    page.until(fits);
    ["j", "j", "j", "k", "Enter"].into_iter().for_each(|key| page.press(key));
    page.see("#detail:focus h2", &format!("#{}", ids[58]));
    page.press("Escape");
    page.see("#list a:focus", &format!("#{}", ids[58]));
    page.click("a", "Next page");
    page.until("document.querySelectorAll('tr.task').length === 13");

    page.press("/");
    page.call("Input.insertText", json!({ "text": root.id().to_string() }));
    page.press("Enter");
    page.click(".tree ul button", "›");
    page.until("document.querySelectorAll('.tree li').length === 3");
    page.until(fits);
}

#[test]
fn the_page_ends_equal_to_the_store_after_a_flood_and_a_restart() {
    let queue = memory();
    queue.register(JOB, |_, _| Ok(()));
    let (board, mut page) = open(Board::new(&queue), "");
    page.see(".link", "Live");
    queue.submit_all((0..30_000).map(|n| JOB.task(n))).unwrap();
    page.await_count("completed", "30,000");

    let address = board.0.address();
    drop(board);
    page.see("#alerts", "cannot be reached");
    let last = queue.submit(JOB.task(0)).unwrap().id();
    let _again = Board::new(&queue).bind(address).serve().unwrap();
    page.await_count("completed", "30,001");
    page.see("#list tbody tr:first-child", &format!("#{last}"));
    page.see(".link", "Live");
    page.until("document.querySelector('#alerts').textContent === ''");
}

#[test]
fn the_page_asks_for_the_token_or_takes_it_from_a_link() {
    let (board, mut page) = open(Board::new(&memory()).token(TOKEN), "token=cut-short%E2%80%A6");
    page.fill("#login input", "wrong");
    page.press("Enter");
    page.see("#login .problem", "not accepted");
    page.fill("#login input", TOKEN);
    page.press("Enter");
    page.see(".link", "Live");

    page.eval("sessionStorage.clear()");
    page.visit(&format!("{}index.html#{}", board.0.url(), TOKEN_IN_QUERY.replace("%2B", "+")));
    page.until("location.pathname === '/index.html' && location.hash === ''");
    page.see(".link", "Live");
    page.await_count("queued", "0");
}
