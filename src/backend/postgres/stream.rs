//! Carries messages to and from a server: over TCP, TLS or a Unix socket, and never for longer than a timeout.

use super::tls::Tls;
use crate::backend::remote::host::Host;
use bytes::BytesMut;
use postgres_protocol::message::{backend::Message, frontend};
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

/// When a write has been blocked for this long, the server may be blocked too, on replies that we have not read.
const WRITE_STALL: Duration = Duration::from_millis(10);
/// Keeps firewalls from forgetting an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(60);
const READ_SIZE: usize = 64 << 10;

pub(super) struct Stream {
    socket: Socket,
    tls: Option<ClientConnection>,
    /// How long the server may be silent.
    timeout: Duration,
    scratch: Box<[u8]>,
    /// Received and decrypted, but not yet parsed.
    received: BytesMut,
}

impl Stream {
    /// An error of the kind `Unsupported`, or one that holds a `rustls::Error`, will not pass with time.
    pub fn connect(host: &Host, tls: Option<&Tls>, timeout: Duration) -> io::Result<Self> {
        let is_local = host.name.starts_with('/');
        let socket = if is_local { unix_socket(host, timeout)? } else { tcp_socket(host, timeout)? };
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(WRITE_STALL))?;
        let scratch = vec![0; READ_SIZE].into();
        let mut stream = Self { socket, tls: None, timeout, scratch, received: BytesMut::new() };
        if let Some(tls) = tls.filter(|_| !is_local) {
            stream.start_tls(host, tls)?;
        }
        Ok(stream)
    }

    fn start_tls(&mut self, host: &Host, tls: &Tls) -> io::Result<()> {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        self.send(&request)?;
        // Only one byte is read, so that nothing sent in the clear can pass for encrypted.
        let mut answer = [0];
        self.socket.read_exact(&mut answer)?;
        match &answer {
            b"S" => {}
            b"N" if tls.is_required => return Err(unsupported("it offers no TLS, which the URL's sslmode requires")),
            b"N" => return Ok(()),
            _ => return Err(io::Error::other("it did not answer as a PostgreSQL server that is ready does")),
        }
        let name = ServerName::try_from(host.name.clone()).map_err(|_| unsupported("its name is not valid for TLS"))?;
        let mut connection = ClientConnection::new(tls.config.clone(), name).map_err(io::Error::other)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut self.socket)?;
        }
        connection.set_buffer_limit(None);
        self.tls = Some(connection);
        Ok(())
    }

    pub fn set_timeout(&mut self, timeout: Duration) -> io::Result<()> {
        if timeout != self.timeout {
            self.socket.set_read_timeout(Some(timeout.max(Duration::from_millis(1))))?;
            self.timeout = timeout;
        }
        Ok(())
    }

    pub fn send(&mut self, messages: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return self.write(messages) };
        tls.writer().write_all(messages)?;
        let mut encrypted = Vec::with_capacity(messages.len());
        while tls.wants_write() {
            tls.write_tls(&mut encrypted)?;
        }
        self.write(&encrypted)
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut progressed = Instant::now();
        while !bytes.is_empty() {
            match self.socket.write(bytes) {
                Ok(written) => {
                    bytes = &bytes[written..];
                    progressed = Instant::now();
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if is_timeout(&error) && progressed.elapsed() < self.timeout => self.read_what_has_come()?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn read_what_has_come(&mut self) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let end = loop {
            if let Err(error) = self.read() {
                break error;
            }
        };
        self.socket.set_nonblocking(false)?;
        if is_timeout(&end) { Ok(()) } else { Err(end) }
    }

    /// The next message. A timeout loses nothing of one that has come in part.
    pub fn receive(&mut self) -> io::Result<Message> {
        loop {
            if let Some(message) = Message::parse(&mut self.received)? {
                return Ok(message);
            }
            self.read()?;
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let mut bytes = match self.socket.read(&mut self.scratch) {
            Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
            Ok(len) => &self.scratch[..len],
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            Err(error) => return Err(error),
        };
        let Some(tls) = &mut self.tls else {
            self.received.extend_from_slice(bytes);
            return Ok(());
        };
        while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
            let decrypted = tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
            let start = self.received.len();
            self.received.resize(start + decrypted, 0);
            tls.reader().read_exact(&mut self.received[start..])?;
        }
        Ok(())
    }
}

pub(super) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

fn unsupported(why: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, why)
}

fn tcp_socket(host: &Host, timeout: Duration) -> io::Result<Socket> {
    let mut failure = io::Error::other("its name has no address");
    for address in (host.name.as_str(), host.port).to_socket_addrs()? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                let socket = Socket::from(stream);
                socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
                return Ok(socket);
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn unix_socket(host: &Host, timeout: Duration) -> io::Result<Socket> {
    let address = SockAddr::unix(format!("{}/.s.PGSQL.{}", host.name, host.port))?;
    let socket = Socket::new(address.domain(), Type::STREAM, None)?;
    socket.connect_timeout(&address, timeout)?;
    Ok(socket)
}
