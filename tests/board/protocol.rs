//! What HTTP asks of any server, and what an `EventSource` needs of one.

use crate::browser::Browser;
use crate::client::*;
use serde_json::json;
use std::io::{Read, Write};
use taskloom::board::Board;
use taskloom::channel::ChannelRegistry;

#[test]
fn an_upgrade_to_anything_but_a_websocket_is_ignored() {
    let board = Client::serve(Board::new(&memory()));
    for line in ["GET /", "GET /api/overview", "GET /api/events"] {
        assert_eq!(board.status(line, &["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"]), 200, "{line}");
    }
}

#[test]
fn head_is_get_without_the_body() {
    let board = Client::serve(Board::new(&memory()));
    for path in ["/", "/api/tasks", "/api/events", "/api/tasks/7", "/nowhere"] {
        let head = board.ask(&format!("HEAD {path}"), &[], "");
        assert_eq!(head.head, board.ask(&format!("GET {path}"), &[], "").head);
        assert_eq!(head.text(), "");
    }
}

#[test]
fn a_client_that_expects_100_continue_is_told_to_go_on_or_refused() {
    let board = Client::serve(Board::new(&memory()).allow_submit(JOB, 0));
    let head = |length| {
        format!(
            "POST /api/kinds/submit?name=job HTTP/1.1\r\nHost: localhost\r\nExpect: 100-Continue\r\nContent-Length: {length}\r\n\r\n"
        )
    };
    let mut socket = board.connect();
    socket.write_all(head(1).as_bytes()).unwrap();
    let mut interim = [0; 25];
    socket.read_exact(&mut interim).unwrap();
    assert_eq!(str::from_utf8(&interim), Ok("HTTP/1.1 100 Continue\r\n\r\n"));
    socket.write_all(b"7").unwrap();
    assert_eq!(Reply::from(socket).status, 200);
    assert_eq!(board.send(head(1 << 20)).status, 413);
}

#[test]
fn an_event_source_is_asked_to_come_back_for_a_missing_channel_or_a_free_stream() {
    let board = Client::serve(Board::new(&memory()));
    let assert_asked_back = |line| {
        let reply = board.ask(line, &["Accept: text/event-stream"], "");
        assert!(reply.status == 200 && reply.head.contains("text/event-stream"), "{}", reply.head);
        assert!(reply.text().contains("retry: 1000\n"));
    };
    assert_asked_back("GET /api/events?channel=later");
    let _streams = Vec::from_iter((0..64).map(|_| board.events("", None)));
    assert_asked_back("GET /api/events");
    assert_eq!(board.status("GET /api/events?chanel=typo", &["Accept: text/event-stream"]), 400);
}

mod page {
    use super::*;

    #[test]
    fn a_plain_event_source_outlasts_a_restart() {
        let registry = ChannelRegistry::new();
        registry.channel("prices").publish(1);
        let first = Client::serve(Board::new(&memory()).channels(&registry));
        let address = first.0.address();
        let mut page = Browser::open(&format!("{}api/channels", first.0.url()));
        page.until("location.pathname === '/api/channels'");
        page.eval(
            "seen = []; opened = 0; events = new EventSource('/api/events?channel=prices');
             events.onopen = () => opened++;
             events.onmessage = ({ data }) => seen.push(data);
             events.addEventListener('reload', () => seen.push('reload'))",
        );
        page.until("seen.length === 1");

        drop(first);
        let registry = ChannelRegistry::new();
        let _second = Board::new(&memory()).channels(&registry).bind(address).serve().unwrap();
        page.until("opened > 1 || events.readyState === EventSource.CLOSED");
        assert_eq!(page.eval("events.readyState === EventSource.CLOSED"), false);
        let prices = registry.channel("prices");
        page.until("seen.length === 2");
        prices.publish(2);
        page.until("seen.length === 3");
        assert_eq!(page.eval("seen"), json!(["1", "reload", "2"]));
    }
}
