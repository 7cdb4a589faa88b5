//! Channels and the relay, over SSE and WebSocket.

use crate::client::*;
use crate::support::*;
use serde_json::{Value, json};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use taskloom::board::{Board, Frame, Stream};
use taskloom::channel::{Channel, ChannelRegistry, PersistentChannels};
use tungstenite::Message;

/// A board with one channel, `c`, which replays 128 events.
fn with_channel<E: serde::Serialize + Send + Sync + 'static>() -> (Channel<E>, Client) {
    let registry = ChannelRegistry::builder().ring(128).build().unwrap();
    (registry.channel("c"), Client::serve(Board::new(&memory()).channels(&registry)))
}

#[test]
fn a_client_that_reconnects_resumes_exactly() {
    let (channel, board) = with_channel();
    channel.publish(1);
    let first = board.events("channel=c", None).event();
    channel.publish(2);
    let mut resumed = board.events("channel=c&after=0", Some(&first.id));
    channel.publish(3);
    let events = [first, resumed.event(), resumed.event()];
    assert_eq!(events.each_ref().map(|event| (event.reload, &*event.data)), [(false, "1"), (false, "2"), (false, "3")]);
}

#[test]
fn a_client_has_an_id_to_resume_from_before_its_first_event() {
    let (channel, board) = with_channel();
    channel.publish(1);
    let id = board.events("channel=c&after=1", None).block().remove(0);
    channel.publish(2);
    assert_eq!(board.events("channel=c", id.strip_prefix("id: ")).event().data, "2");
}

#[test]
fn a_client_that_cannot_resume_is_told_to_reload() {
    let (channel, board) = with_channel();
    (1..=1000).for_each(|n| _ = channel.publish(n));
    let mut behind = board.events("channel=c", Some("1"));
    let reload = behind.event();
    assert!(reload.reload);
    let oldest = channel.info().first_seq.to_string();
    assert_eq!([behind.event().data, board.events("channel=c", Some(&reload.id)).event().data], [&*oldest; 2]);

    // From an earlier run, from the future, and from nowhere.
    for id in ["abc123-999", "5000", "?"] {
        let mut lost = board.events("channel=c", Some(id));
        assert!(lost.event().reload);
        channel.publish(0);
        assert_eq!(lost.event().data, "0");
    }
}

#[test]
fn an_id_outlasts_an_eviction_but_not_its_registry() {
    let frame = |registry: &ChannelRegistry<u32>, after| {
        registry.channel("c").publish(0);
        Stream::new(&registry.channel("c"), after).unwrap().next_timeout(PATIENCE).unwrap()
    };
    let (registry, another) = (ChannelRegistry::new(), ChannelRegistry::new());
    let first = frame(&registry, None);
    assert_eq!(registry.evict_idle(Duration::ZERO), 1);
    assert!(matches!(frame(&registry, Some(first.id())), Frame::Event { .. }));
    another.channel("c").publish(0);
    assert!(matches!(frame(&another, Some(first.id())), Frame::Reload { .. }));
}

#[test]
fn raw_json_keeps_its_digits_and_its_line_breaks_do_not_split_an_event() {
    let (channel, board) = with_channel();
    channel.publish(raw("[\n\n340282366920938463463374607431768211455,\r\"a\\n\\ndata: b\"]"));
    let event = board.events("channel=c", None).event();
    assert_eq!(event.data, "[  340282366920938463463374607431768211455, \"a\\n\\ndata: b\"]");
}

#[test]
fn an_event_that_cannot_be_sent_is_no_silent_gap() {
    let dir = tempfile::tempdir().unwrap();
    let channels = PersistentChannels::<Value>::open(dir.path().join("events.db")).unwrap();
    channels.channel("c").publish_all([json!("no number"), json!(2.5)]).unwrap();
    let in_memory = ChannelRegistry::new().channel("c");
    [f64::NAN, 2.5].into_iter().for_each(|value| _ = in_memory.publish(value));
    for stream in [Stream::persistent(&channels.typed::<f64>().channel("c"), None), Stream::new(&in_memory, None)] {
        let mut stream = stream.unwrap();
        assert!(matches!(stream.next_timeout(PATIENCE), Ok(Frame::Reload { .. })));
        assert!(matches!(stream.next_timeout(PATIENCE), Ok(Frame::Event { value, .. }) if value.as_str() == "2.5"));
    }
}

#[test]
fn a_websocket_resumes_answers_pings_and_closes() {
    let (channel, board) = with_channel();
    channel.publish("one");
    let first = message(&mut board.websocket("channel=c"));
    assert_eq!((&first["type"], &first["value"]), (&json!("event"), &json!("one")));
    let mut socket = board.websocket(&format!("channel=c&after={}", first["id"].as_str().unwrap()));
    channel.publish("two");
    assert_eq!(message(&mut socket)["value"], "two");
    assert_eq!(message(&mut board.websocket("channel=c&after=99"))["type"], "reload");

    socket.send(Message::Ping("hello".into())).unwrap();
    eventually(|| socket.read().unwrap() == Message::Pong("hello".into()));
    socket.close(None).unwrap();
    eventually(|| socket.read().unwrap().is_close());
    eventually(|| channel.info().subscribers == 0);
}

#[test]
fn streams_work_from_a_server_of_ones_own() {
    let channel = ChannelRegistry::new().channel("c");
    channel.publish(7);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = || TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let stream = || Stream::new(&channel, None).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut socket = listener.accept().unwrap().0;
            socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").unwrap();
            stream().send_sse(socket);
            let upgraded = tungstenite::accept(listener.accept().unwrap().0).unwrap();
            _ = stream().send_websocket(upgraded.get_ref());
        });
        let by_sse = Reply::from(connect()).event().data;
        let by_websocket = message(&mut tungstenite::client("ws://localhost/", connect()).unwrap().0);
        assert_eq!((by_sse.as_str(), &by_websocket["value"]), ("7", &json!(7)));
    });
}

#[test]
fn a_persistent_channel_resumes_on_another_board() {
    let dir = tempfile::tempdir().unwrap();
    let open = || PersistentChannels::<u32>::open(dir.path().join("events.db")).unwrap();
    open().channel("c").publish_all([10, 20]).unwrap();
    let serve = || Client::serve(Board::new(&memory()).persistent_channels(&open()));
    let first = serve().events("channel=c", None).event();
    let board = serve();
    assert_eq!(
        board.events("channel=c", Some(&first.id)).event(),
        Sse { reload: false, id: "2".into(), data: "20".into() }
    );
    assert_eq!(board.json("GET /api/channels")[0]["info"]["last_seq"], 2);
}

#[test]
fn the_relay_stops_with_its_last_client_and_tells_one_that_returns_to_reload() {
    let queue = memory();
    let board = Client::serve(Board::new(&queue));
    let (mut stream, stays) = (board.events("", None), board.events("", None));
    queue.submit(JOB.task(1)).unwrap();
    let id = stream.event().id;
    drop(stream);
    let missed_by_it = queue.submit(JOB.task(2)).unwrap().id();
    let tick: Value = serde_json::from_str(&board.events("", Some(&id)).event().data).unwrap();
    assert_eq!(tick["latest"][0]["id"], json!(missed_by_it));

    drop(stays);
    eventually(|| {
        let told = board.events("", Some(&id)).event().reload;
        // That look was a client too, and the relay needs a few heartbeats to find it gone.
        std::thread::sleep(Duration::from_secs(if told { 0 } else { 2 }));
        told
    });
}

on_shared_backends!(
    fn a_board_shows_what_another_process_does(backend: &Backend) {
        let start = backend.child(|| {
            let queue = backend.queue(2);
            queue.register(JOB, |_, _| Ok(()));
            queue.submit_all((0..3000).map(|n| JOB.task(n))).unwrap();
            stay()
        });
        let board = Client::serve(Board::new(&backend.queue(1)));
        let mut socket = board.websocket("");
        let _process = start();
        let mut finished = 0;
        while finished < 3000 {
            finished += message(&mut socket)["value"]["finished"]["job"].as_u64().unwrap_or(0);
        }
        assert_eq!(finished, 3000);
    }
);
