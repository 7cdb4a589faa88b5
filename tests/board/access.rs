//! Hosts, origins and tokens.

use crate::client::*;
use crate::support::*;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use taskloom::board::Board;

#[test]
fn a_weak_token_or_a_taken_port_is_an_error_that_says_so() {
    let queue = memory();
    assert!(Board::DEFAULT_ADDRESS.ip().is_loopback());
    for token in ["", "short", "has a space in the middle"] {
        let error = Board::new(&queue).bind((Ipv4Addr::LOCALHOST, 0)).token(token).serve().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
    let first = Client::serve(Board::new(&queue));
    let error = Board::new(&queue).bind(first.0.address()).serve().unwrap_err();
    assert!(error.kind() == ErrorKind::AddrInUse && error.to_string().contains(&first.0.address().to_string()));
}

#[test]
fn without_a_token_only_local_names_are_answered() {
    let board = Client::serve(Board::new(&memory()));
    let status = |host: &str| board.send(format!("GET /api/overview HTTP/1.1\r\nHost: {host}\r\n\r\n")).status;
    assert_eq!(["localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:9094"].map(status), [200; 4]);
    assert_eq!(["other.example", "localhost.example", "127.0.0.1.example:9094"].map(status), [403; 3]);
    assert_eq!(board.send("GET /api/overview HTTP/1.1\r\n\r\n").status, 400);
}

#[test]
fn another_origin_can_neither_read_nor_steer() {
    let queue = memory();
    let id = queue.submit(JOB.task(0)).unwrap().id();
    let (board, cancel) = (Client::serve(Board::new(&queue)), format!("POST /api/tasks/{id}/cancel"));
    for header in
        ["Origin: http://other.example", "Origin: null", "Origin: http://127.0.0.1", "Sec-Fetch-Site: same-site"]
    {
        for line in ["GET /api/tasks", "GET /api/events", &cancel] {
            assert_eq!(board.status(line, &[header]), 403, "{line} with {header}");
        }
    }
    assert_eq!(record(&queue, id).status(), Status::Queued);
    assert_eq!(board.status(&cancel, &[&format!("Origin: http://{}", board.0.address())]), 200);

    let page = board.ask("GET /", &["Sec-Fetch-Site: cross-site"], "");
    assert!(
        page.status == 200 && page.head.contains("default-src 'self'") && page.head.contains("frame-ancestors 'none'")
    );
}

#[test]
fn with_a_token_all_data_needs_it() {
    let queue = memory();
    let board = Client::serve(Board::new(&queue).token(TOKEN));
    let right = format!("Authorization: Bearer {TOKEN}");
    for line in ["GET /api/overview", "GET /api/events", "POST /api/kinds/pause?name=job"] {
        let given = [&[][..], &[&right[..right.len() - 1]], &["Authorization: Bearer "], &[&right]];
        assert_eq!(given.map(|headers| board.status(line, headers)), [401, 401, 401, 200], "{line}");
    }
    assert_eq!(board.status(&format!("GET /api/events?{TOKEN_IN_QUERY}"), &[]), 200);
    assert_eq!(board.status(&format!("GET /api/overview?{TOKEN_IN_QUERY}"), &[]), 401);
    assert_eq!(board.send(format!("GET /api/overview HTTP/1.1\r\nHost: board.example\r\n{right}\r\n\r\n")).status, 200);
    assert!(!format!("{:?} {:?}", Board::new(&queue).token(TOKEN), board.0).contains(TOKEN));
}
