//! A TCP proxy on loopback that lengthens each round trip, on one thread that sleeps in `epoll`.
//!
//! Requests pass at once, and what the server sends is held for the whole delay. No client can tell that from half
//! the delay each way, and it needs half as many timers. All delays are equal, so one queue keeps them in order.

use anyhow::Result;
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// Totals since the proxy started.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// How often a client sent something after it had been answered. A pipeline counts once.
    pub round_trips: u64,
    /// In both directions.
    pub bytes: u64,
    /// Pieces of the server's output that were held and then passed on.
    pub replies: u64,
    /// How long they were held, in all.
    pub held: Duration,
}

/// It stops when this is dropped.
pub struct Proxy {
    pub port: u16,
    traffic: Arc<Mutex<Traffic>>,
    _stop: UnixStream,
}

impl Proxy {
    pub fn start(server_port: u16, delay: Duration) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let (stop, stopped) = UnixStream::pair()?;
        let proxy = Self { port: listener.local_addr()?.port(), traffic: Arc::default(), _stop: stop };
        let relay = Relay {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            timer: TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?,
            listener,
            server_port,
            delay,
            sockets: FxHashMap::default(),
            next_token: FIRST_SOCKET,
            held: VecDeque::new(),
            traffic: Arc::clone(&proxy.traffic),
        };
        thread::spawn(move || relay.run(&stopped).expect("the proxy failed"));
        Ok(proxy)
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }
}

const LISTENER: u64 = 0;
const TIMER: u64 = 1;
const STOP: u64 = 2;
/// A client's socket has an even token, and the socket to the server for it has the next.
const FIRST_SOCKET: u64 = 4;

fn is_client(token: u64) -> bool {
    token.is_multiple_of(2)
}

fn other_end(token: u64) -> u64 {
    token ^ 1
}

struct Socket {
    stream: TcpStream,
    /// What it had no room for yet.
    unsent: VecDeque<u8>,
    /// Whether it has been sent anything since it last spoke.
    answered: bool,
}

struct Reply {
    since: Instant,
    to: u64,
    /// Empty if the server has closed the connection.
    bytes: Vec<u8>,
}

struct Relay {
    epoll: Epoll,
    /// Set for the first of `held`. The timeout of `epoll` itself is in whole milliseconds.
    timer: TimerFd,
    listener: TcpListener,
    server_port: u16,
    delay: Duration,
    sockets: FxHashMap<u64, Socket>,
    next_token: u64,
    held: VecDeque<Reply>,
    traffic: Arc<Mutex<Traffic>>,
}

impl Relay {
    fn run(mut self, stopped: &UnixStream) -> io::Result<()> {
        // A network does not wait for a core. On Linux this concerns only the calling thread, and it takes privilege.
        _ = rustix::process::setpriority_process(None, -20);
        self.epoll.add(&self.listener, EpollEvent::new(EpollFlags::EPOLLIN, LISTENER))?;
        self.epoll.add(&self.timer, EpollEvent::new(EpollFlags::EPOLLIN, TIMER))?;
        self.epoll.add(stopped, EpollEvent::new(EpollFlags::EPOLLIN, STOP))?;
        let mut events = [EpollEvent::empty(); 256];
        let mut buffer = vec![0; 256 << 10];
        loop {
            let ready = match self.epoll.wait(&mut events, EpollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                ready => ready?,
            };
            for event in &events[..ready] {
                match event.data() {
                    STOP => return Ok(()),
                    LISTENER => self.accept()?,
                    TIMER => self.release_due()?,
                    token if event.events().contains(EpollFlags::EPOLLOUT) => self.flush(token)?,
                    token => self.receive(token, &mut buffer)?,
                }
            }
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        let (client, _) = self.listener.accept()?;
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, self.server_port))?;
        for stream in [client, server] {
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
            self.epoll.add(&stream, EpollEvent::new(EpollFlags::EPOLLIN, self.next_token))?;
            self.sockets.insert(self.next_token, Socket { stream, unsent: VecDeque::new(), answered: true });
            self.next_token += 1;
        }
        Ok(())
    }

    fn receive(&mut self, token: u64, buffer: &mut [u8]) -> io::Result<()> {
        let Some(socket) = self.sockets.get_mut(&token) else { return Ok(()) };
        let bytes = match socket.stream.read(buffer) {
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(_) => &[],
        };
        let was_answered = std::mem::take(&mut socket.answered);
        if bytes.is_empty() {
            self.close(token)?;
        }
        self.traffic.lock().bytes += bytes.len() as u64;
        if is_client(token) {
            self.traffic.lock().round_trips += u64::from(was_answered);
            return self.pass_on(other_end(token), bytes);
        }
        self.held.push_back(Reply { since: Instant::now(), to: other_end(token), bytes: bytes.to_vec() });
        if self.held.len() == 1 {
            self.set_timer()?;
        }
        Ok(())
    }

    fn release_due(&mut self) -> io::Result<()> {
        while self.held.front().is_some_and(|reply| reply.since.elapsed() >= self.delay) {
            let reply = self.held.pop_front().expect("it has a front");
            let mut traffic = self.traffic.lock();
            traffic.replies += 1;
            traffic.held += reply.since.elapsed();
            drop(traffic);
            self.pass_on(reply.to, &reply.bytes)?;
        }
        self.set_timer()
    }

    /// Setting the timer also clears its last expiry, so it is never read.
    fn set_timer(&self) -> io::Result<()> {
        let Some(first) = self.held.front() else { return Ok(self.timer.unset()?) };
        // Zero would turn it off.
        let left = self.delay.saturating_sub(first.since.elapsed()).max(Duration::from_nanos(1));
        Ok(self.timer.set(Expiration::OneShot(left.into()), TimerSetTimeFlags::empty())?)
    }

    /// No bytes mean that the other end has closed.
    fn pass_on(&mut self, token: u64, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return self.close(token);
        }
        let Some(socket) = self.sockets.get_mut(&token) else { return Ok(()) };
        socket.answered = true;
        if !socket.unsent.is_empty() {
            socket.unsent.extend(bytes);
            return Ok(());
        }
        // If the socket is broken, the next read of it closes it.
        let sent = socket.stream.write(bytes).unwrap_or(0);
        if sent < bytes.len() {
            socket.unsent.extend(&bytes[sent..]);
            let both = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT;
            self.epoll.modify(&socket.stream, &mut EpollEvent::new(both, token))?;
        }
        Ok(())
    }

    fn flush(&mut self, token: u64) -> io::Result<()> {
        let Some(socket) = self.sockets.get_mut(&token) else { return Ok(()) };
        match socket.stream.write(socket.unsent.as_slices().0) {
            Ok(sent) => drop(socket.unsent.drain(..sent)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => socket.unsent.clear(),
        }
        if socket.unsent.is_empty() {
            self.epoll.modify(&socket.stream, &mut EpollEvent::new(EpollFlags::EPOLLIN, token))?;
        }
        Ok(())
    }

    fn close(&mut self, token: u64) -> io::Result<()> {
        match self.sockets.remove(&token) {
            Some(socket) => Ok(self.epoll.delete(&socket.stream)?),
            None => Ok(()),
        }
    }
}
