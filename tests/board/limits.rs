//! Requests that are too large or too slow, and too many clients.

use crate::client::*;
use crate::support::*;
use std::io::Write;
use taskloom::board::Board;
use taskloom::channel::ChannelRegistry;

#[test]
fn a_request_that_is_too_large_or_no_http_is_refused() {
    let board = Client::serve(Board::new(&memory()).allow_submit(RAW, raw("0")));
    let submit = |bytes| board.ask("POST /api/kinds/submit?name=raw", &[], &format!("1{}", " ".repeat(bytes))).status;
    assert_eq!([submit((256 << 10) - 1), submit(256 << 10)], [200, 413]);
    assert_eq!(board.status("GET /", &[&format!("Cookie: {}", "x".repeat(40_000))]), 431);
    assert_eq!(board.status("POST /api/kinds/submit?name=raw", &["Transfer-Encoding: chunked"]), 411);
    assert_eq!(board.send([0x16, 3, 1, 0xff, 0]).status, 400);
    assert_eq!(board.status("GET /", &[]), 200);
}

#[test]
fn a_client_that_trickles_its_request_is_cut_off() {
    let board = Client::serve(Board::new(&memory()));
    let mut socket = board.connect();
    socket.write_all(b"GET / HTTP/1.1\r\nSlow: ").unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    eventually(|| socket.write_all(b"x").is_err() || socket.peek(&mut [0]).is_ok());
    assert_eq!(Reply::from(socket).status, 408);
}

#[test]
fn connections_are_limited_and_come_back() {
    let board = Client::serve(Board::new(&memory()));
    let mut held = Vec::new();
    // On a slow machine the first may time out before the last is open.
    eventually(|| {
        held.extend((0..=128).map(|_| board.connect()));
        Reply::from(held.pop().unwrap()).status == 503
    });
    held.drain(..).for_each(|mut socket| {
        _ = socket.shutdown(std::net::Shutdown::Write);
        _ = std::io::copy(&mut socket, &mut std::io::sink());
    });
    eventually(|| board.status("GET /", &[]) == 200);
}

#[test]
fn streams_cannot_take_every_connection() {
    let board = Client::serve(Board::new(&memory()));
    let streams: Vec<_> = (0..64).map(|_| board.events("", None)).collect();
    assert_eq!([board.status("GET /api/events", &[]), board.status("GET /api/overview", &[])], [503, 200]);
    drop(streams);
    eventually(|| board.status("GET /api/events", &[]) == 200);
}

#[test]
fn stalled_clients_hold_up_nobody_and_are_dropped() {
    let registry = ChannelRegistry::new();
    let (channel, board) = (registry.channel("big"), Client::serve(Board::new(&memory()).channels(&registry)));
    let _stalled = (board.events("channel=big", None), board.websocket("channel=big"));
    let mut reader = board.events("channel=big", None);
    // Far more than the sockets' buffers hold.
    for _ in 0..100 {
        channel.publish("x".repeat(200_000));
        assert_eq!(reader.event().data.len(), 200_002);
    }
    eventually(|| channel.info().subscribers == 1);
}

#[test]
fn a_websocket_client_may_not_send_much() {
    let registry = ChannelRegistry::<u8>::new();
    let (channel, board) = (registry.channel("quiet"), Client::serve(Board::new(&memory()).channels(&registry)));
    let mut socket = board.websocket("channel=quiet");
    assert_eq!(channel.info().subscribers, 1);
    socket.send("x".repeat(5000).into()).unwrap();
    eventually(|| channel.info().subscribers == 0);
}
