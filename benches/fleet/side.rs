//! The sides of a row, and the process in which one follows its plan.

use crate::plan::{Fleet, Groups, PLAN, Plan};
use crate::server::Store;
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use std::env;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

pub struct Side {
    pub name: &'static str,
    program: OsString,
    script: Option<OsString>,
}

impl Side {
    /// taskloom, and the peer that can do this work if `BENCH_NODE_PEERS` names the directory of its script.
    pub fn of_fleet(store: Store, fleet: &Fleet) -> Result<Vec<Self>> {
        let peer = match store {
            _ if fleet.groups != Groups::None => None,
            Store::Redis => Some("bullmq"),
            Store::Postgres if fleet.limit.is_some() => None,
            Store::Postgres => Some("graphile-worker"),
        };
        let mut sides = vec![Self::ours()?];
        if let (Some(name), Some(directory)) = (peer, env::var_os("BENCH_NODE_PEERS")) {
            let script = Path::new(&directory).join(name).with_extension("js");
            sides.push(Self { name, program: "node".into(), script: Some(script.into()) });
        }
        Ok(sides)
    }

    /// taskloom, and on PostgreSQL the Rust peer if `BENCH_GRAPHILE_PEER` names its program.
    pub fn of_bulk(store: Store) -> Result<Vec<Self>> {
        let mut sides = vec![Self::ours()?];
        if let (Store::Postgres, Some(program)) = (store, env::var_os("BENCH_GRAPHILE_PEER")) {
            sides.push(Self { name: "graphile_worker", program, script: None });
        }
        Ok(sides)
    }

    fn ours() -> Result<Self> {
        Ok(Self { name: "taskloom", program: env::current_exe()?.into(), script: None })
    }

    pub fn start(&self, plan: &Plan) -> Result<Running> {
        let mut command = Command::new(&self.program);
        command.args(&self.script).env(PLAN, serde_json::to_string(plan)?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().with_context(|| format!("run {:?}", self.program))?;
        let requests = process.stdin.take().expect("it is a pipe");
        let answers = BufReader::new(process.stdout.take().expect("it is a pipe")).lines();
        Ok(Running { process, requests, answers })
    }
}

/// A side's process, which is killed when this is dropped.
pub struct Running {
    process: Child,
    requests: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub fn ask<T: DeserializeOwned>(&mut self, request: &str) -> Result<T> {
        let ended = || format!("it ended before it answered `{request}`");
        writeln!(self.requests, "{request}").with_context(ended)?;
        let answer = self.answers.next().with_context(ended)??;
        serde_json::from_str(&answer).with_context(|| format!("it answered `{request}` with {answer:?}"))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
