//! A loopback proxy in front of one of our own servers, which can slow, lose or hold what passes.

#![allow(dead_code, reason = "the tests and the benchmark each use a part")]

use parking_lot::Mutex;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// What happens to a request. The client's connection is closed in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LoseRequest,
    /// The server runs it.
    LoseReply,
    /// The server gets it at [`Proxy::deliver_held`].
    Hold,
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    trap: Mutex<Option<Trap>>,
    held: Mutex<Option<(TcpStream, Vec<u8>)>>,
    pauses: Mutex<Vec<Pause>>,
    /// Once it hangs, the connections that it has accepted since.
    ignored: Mutex<Option<Vec<TcpStream>>>,
    refusing: AtomicBool,
    closed: AtomicBool,
}

struct Trap {
    marker: &'static str,
    fault: Fault,
    then_refuse: bool,
}

struct Pause {
    marker: &'static str,
    arrived: mpsc::Sender<Vec<u8>>,
    resumed: mpsc::Receiver<()>,
}

/// Keeps one request from the server until this is dropped. Its connection stays open.
pub struct Paused {
    arrived: mpsc::Receiver<Vec<u8>>,
    _resume: mpsc::Sender<()>,
}

impl Paused {
    /// Waits for the request, and returns it.
    pub fn request(&self) -> String {
        String::from_utf8_lossy(&self.arrived.recv_timeout(Duration::from_secs(60)).unwrap()).into_owned()
    }
}

impl Proxy {
    /// `delay` is added to each round trip to the `server`, a host and port.
    pub fn start(server: String, delay: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.closed.load(SeqCst)) {
                if let Some(ignored) = &mut *shared.ignored.lock() {
                    ignored.push(client);
                } else if !shared.refusing.load(SeqCst)
                    && let Ok(server) = TcpStream::connect(&server)
                {
                    shared.clone().join(client, server, delay);
                }
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Applies `fault` to the next request with `marker` in it, and may then turn new connections away.
    pub fn trap(&self, marker: &'static str, fault: Fault, then_refuse: bool) {
        *self.shared.trap.lock() = Some(Trap { marker, fault, then_refuse });
    }

    /// Pauses the next request with `marker` in it.
    pub fn pause(&self, marker: &'static str) -> Paused {
        let (arrival, arrived) = mpsc::channel();
        let (resume, resumed) = mpsc::channel();
        self.shared.pauses.lock().push(Pause { marker, arrived: arrival, resumed });
        Paused { arrived, _resume: resume }
    }

    /// From now on it accepts connections and never answers them.
    pub fn hang(&self) {
        *self.shared.ignored.lock() = Some(Vec::new());
    }

    pub fn has_ignored_a_connection(&self) -> bool {
        self.shared.ignored.lock().as_ref().is_some_and(|ignored| !ignored.is_empty())
    }

    pub fn has_sprung(&self) -> bool {
        self.shared.trap.lock().is_none()
    }

    pub fn accept_again(&self) {
        self.shared.refusing.store(false, SeqCst);
    }

    /// Returns the server's reply.
    pub fn deliver_held(&self) -> String {
        let (server, request) = self.shared.held.lock().take().unwrap();
        (&server).write_all(&request).unwrap();
        String::from_utf8(pieces(&server).next().unwrap()).unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn join(self: Arc<Self>, client: TcpStream, server: TcpStream, delay: Duration) {
        _ = (client.set_nodelay(true), server.set_nodelay(true));
        let (to_client, from_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        let (replies, delayed) = mpsc::channel::<(Instant, Vec<u8>)>();
        let (diverted_replies, diverted_reply) = mpsc::channel();
        let diverted = Arc::new(AtomicBool::new(false));
        let is_diverted = diverted.clone();
        thread::spawn(move || {
            pieces(&from_server).try_for_each(|piece| match is_diverted.load(SeqCst) {
                true => diverted_replies.send(()).ok(),
                false => replies.send((Instant::now() + delay, piece)).ok(),
            })
        });
        thread::spawn(move || {
            _ = delayed.iter().try_for_each(|(due, piece)| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                (&to_client).write_all(&piece)
            });
            to_client.shutdown(Shutdown::Both)
        });
        thread::spawn(move || {
            for piece in pieces(&client) {
                let has = |marker: &str| piece.windows(marker.len()).any(|at| at == marker.as_bytes());
                let pause = self.pauses.lock().extract_if(.., |pause| has(pause.marker)).next();
                if let Some(pause) = pause {
                    _ = pause.arrived.send(piece.clone());
                    _ = pause.resumed.recv();
                }
                let Some(trap) = self.trap.lock().take_if(|trap| has(trap.marker)) else {
                    _ = (&server).write_all(&piece);
                    continue;
                };
                diverted.store(true, SeqCst);
                self.refusing.store(trap.then_refuse, SeqCst);
                let deliver = || (&server).write_all(&piece).map(|()| diverted_reply.recv());
                match trap.fault {
                    Fault::LoseRequest => {}
                    Fault::LoseReply => _ = deliver(),
                    Fault::Hold => {
                        let late = TcpStream::connect(server.peer_addr().unwrap()).unwrap();
                        *self.held.lock() = Some((late, piece.clone()));
                    }
                }
                break;
            }
            _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
        });
    }
}

fn pieces(mut stream: &TcpStream) -> impl Iterator<Item = Vec<u8>> {
    let mut buffer = vec![0; 1 << 18];
    std::iter::from_fn(move || stream.read(&mut buffer).ok().filter(|&len| len > 0).map(|len| buffer[..len].to_vec()))
}
