//! A file to which every handler appends its start and its end. It gives them one order, without a clock or the store.

use crate::support::TaskId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use taskloom::NodeId;

/// It divides a page, so neither a kill nor a reader ever meets half of an entry.
const ENTRY_BYTES: usize = 256;

/// One run of a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Round {
    pub task: TaskId,
    pub node: NodeId,
    pub process: u32,
    /// Tells it from another round of the task in the same process.
    pub number: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Entry {
    Start(Round),
    End(Round),
}

pub struct Writer(File);

impl Writer {
    pub fn open(path: &Path) -> Self {
        Self(File::options().append(true).open(path).unwrap())
    }

    pub fn append(&self, entry: Entry) {
        let padded = format!("{:ENTRY_BYTES$}", serde_json::to_string(&entry).unwrap());
        assert_eq!((&self.0).write(padded.as_bytes()).unwrap(), ENTRY_BYTES);
    }
}

pub struct Reader {
    file: File,
    entries: Vec<Entry>,
    /// The rounds that have not ended, each with the position of its start.
    open: BTreeMap<Round, usize>,
}

impl Reader {
    pub fn open(path: &Path) -> Self {
        Self { file: File::open(path).unwrap(), entries: Vec::new(), open: BTreeMap::new() }
    }

    pub fn entries(&mut self) -> &[Entry] {
        self.catch_up();
        &self.entries
    }

    /// The rounds that have not ended, the latest first.
    pub fn open_rounds(&mut self) -> Vec<Round> {
        self.catch_up();
        let mut rounds = Vec::from_iter(self.open.keys().copied());
        rounds.sort_by_key(|round| std::cmp::Reverse(self.open[round]));
        rounds
    }

    fn catch_up(&mut self) {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).unwrap();
        for entry in bytes.chunks(ENTRY_BYTES).map(|json| serde_json::from_slice(json).unwrap()) {
            match entry {
                Entry::Start(round) => self.open.insert(round, self.entries.len()),
                Entry::End(round) => self.open.remove(&round),
            };
            self.entries.push(entry);
        }
    }
}
