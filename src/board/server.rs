//! The listener, and a thread for each connection.

use super::http::{Connection, Refusal};
use super::routes::Site;
use super::settings::Settings;
use super::threads::named_thread;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const CONNECTIONS: usize = 128;

/// A board that is being served. Dropping it closes every connection and frees the port.
#[derive(Debug)]
#[must_use = "dropping it stops the board"]
pub struct Server {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub(super) fn start(board: Settings) -> io::Result<Self> {
        let listener = TcpListener::bind(board.address).map_err(|error| {
            io::Error::new(error.kind(), format!("the board cannot listen on {}: {error}", board.address))
        })?;
        let (address, stopping) = (listener.local_addr()?, Arc::new(AtomicBool::new(false)));
        let (site, stop) = (Site::new(board), stopping.clone());
        let thread = named_thread().spawn(move || accept(listener, &site, &stop))?;
        Ok(Self { address, stopping, thread: Some(thread) })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The page's address, for a browser on this machine. It has no token in it.
    pub fn url(&self) -> String {
        format!("http://{}/", self.reachable())
    }

    /// Serves until the process ends.
    pub fn wait(self) -> ! {
        loop {
            thread::park();
        }
    }

    fn reachable(&self) -> SocketAddr {
        match self.address {
            SocketAddr::V4(any) if any.ip().is_unspecified() => (Ipv4Addr::LOCALHOST, any.port()).into(),
            SocketAddr::V6(any) if any.ip().is_unspecified() => (Ipv6Addr::LOCALHOST, any.port()).into(),
            address => address,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        // Only a connection wakes `accept`. If none can be made, the thread ends with the next one.
        if TcpStream::connect_timeout(&self.reachable(), Duration::from_secs(5)).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

fn accept(listener: TcpListener, site: &Site, stopping: &AtomicBool) {
    thread::scope(|scope| {
        let mut open: Vec<Weak<TcpStream>> = Vec::new();
        for socket in listener.incoming().take_while(|_| !stopping.load(SeqCst)) {
            let Ok(socket) = socket.map(Arc::new) else {
                // Most likely the process is out of descriptors, and trying again at once would spin.
                thread::sleep(Duration::from_millis(50));
                continue;
            };
            open.retain(|socket| socket.strong_count() > 0);
            if open.len() >= CONNECTIONS {
                // This fits the empty send buffer, so it does not wait for the client.
                let _ = Connection::new(&socket).send(&Refusal::busy("the board has too many connections").into());
                continue;
            }
            open.push(Arc::downgrade(&socket));
            // With no thread to be had, or after a failure to write, closing is all that is left to do.
            let _ = named_thread().spawn_scoped(scope, move || {
                // An event's `Serialize` is user code.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| site.serve(&socket)));
            });
        }
        drop(listener);
        open.iter().filter_map(Weak::upgrade).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    });
}
