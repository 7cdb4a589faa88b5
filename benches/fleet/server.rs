//! A new, empty server on loopback for each run, with the same settings for every side.

use crate::harness::{PATIENCE, Scratch};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Redis,
    Postgres,
}

impl Store {
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::Postgres => "postgres",
        }
    }

    pub fn url(self, port: u16) -> String {
        match self {
            Self::Redis => format!("redis://127.0.0.1:{port}"),
            Self::Postgres => format!("postgres://bench@127.0.0.1:{port}/postgres?sslmode=disable"),
        }
    }
}

/// It is stopped, and its files are removed, when this is dropped.
pub struct Server {
    pub port: u16,
    store: Store,
    process: Child,
    _files: Scratch,
}

impl Server {
    pub fn start(store: Store) -> Result<Self> {
        let files = Scratch::new();
        let (data, log) = (files.file("data"), files.file("log"));
        fs::create_dir(&data)?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let (mut command, ready) = match store {
            Store::Redis => (redis(&data, port), "Ready to accept connections"),
            Store::Postgres => (postgres(&data, port)?, "ready to accept connections"),
        };
        let output = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let process = command.spawn().with_context(|| format!("run {:?}", command.get_program()))?;
        let mut server = Self { port, store, process, _files: files };

        // Its own log says that it is ready, so whatever else may have taken the port is never spoken to.
        let began = Instant::now();
        while !fs::read_to_string(&log)?.contains(ready) {
            if server.process.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                bail!("the server did not start: {}", fs::read_to_string(&log)?);
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(server)
    }

    pub fn url(&self) -> String {
        self.store.url(self.port)
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Gives PostgreSQL's planner the statistics of a new backlog, as autovacuum would within a minute.
    pub fn analyze(&self) -> Result<()> {
        match self.store {
            Store::Redis => Ok(()),
            Store::Postgres => run(Command::new(postgres_program("psql")).args(["-Xc", "ANALYZE", &self.url()])),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            let at_once = match self.store {
                Store::Redis => Signal::SIGKILL,
                // It ends its children first.
                Store::Postgres => Signal::SIGQUIT,
            };
            _ = kill(Pid::from_raw(self.process.id().cast_signed()), at_once);
            _ = self.process.wait();
        }
    }
}

fn redis(data: &Path, port: u16) -> Command {
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", "", "--dir"]).arg(data);
    command.args(["--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"]);
    command
}

/// Creates a cluster in `data`, and returns the command that serves it.
fn postgres(data: &Path, port: u16) -> Result<Command> {
    let mut initdb = Command::new(postgres_program("initdb"));
    let mut serve = Command::new(postgres_program("postgres"));
    // PostgreSQL refuses to run as root.
    if Uid::effective().is_root() {
        let user = User::from_name("nobody")?.context("there is no user `nobody` to run PostgreSQL")?;
        chown(data, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        for command in [&mut initdb, &mut serve] {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).current_dir("/");
        }
    }
    initdb.args(["--username=bench", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]).arg(data);
    run(&mut initdb).context("create a cluster; BENCH_DIR chooses another directory")?;
    serve.args(["-p", &port.to_string(), "-D"]).arg(data);
    serve.args(["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--max_connections=1000"]);
    Ok(serve)
}

/// From the directory in `BENCH_POSTGRES_BIN`, or else Debian's newest version, or else the `PATH`.
fn postgres_program(name: &str) -> PathBuf {
    let debian = || {
        let versions = fs::read_dir("/usr/lib/postgresql").ok()?;
        let newest = versions.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok()).max()?;
        Some(PathBuf::from(format!("/usr/lib/postgresql/{newest}/bin")))
    };
    env::var_os("BENCH_POSTGRES_BIN").map(PathBuf::from).or_else(debian).unwrap_or_default().join(name)
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{:?}: {}", command.get_program(), String::from_utf8_lossy(&output.stderr));
    Ok(())
}
