//! Reading the CSV file: its delimiter, its header and its records.

use anyhow::{Context as _, anyhow, bail};
use csv::{ByteRecord, StringRecord};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Chain, Read};

const LONGEST_RECORD: usize = 8 << 20;

pub fn find_column(header: &StringRecord, wanted: &str) -> anyhow::Result<usize> {
    let names: Vec<_> = header.iter().collect();
    let alike = |&at: &usize| names[at].trim().to_lowercase() == wanted.trim().to_lowercase();
    let mut found: Vec<_> = (0..names.len()).filter(alike).collect();
    if found.len() > 1 && names.contains(&wanted) {
        found.retain(|&at| names[at] == wanted);
    }
    let delimiter = names[0].chars().find(|c| ",;\t|".contains(*c)).filter(|_| names.len() == 1);
    match (&found[..], delimiter) {
        (&[column], _) => Ok(column),
        ([], Some(c)) => bail!("the header {names:?} is one field; if {c:?} separates fields, pass --delimiter {c:?}"),
        ([], None) => bail!("no column {wanted:?} in the first row, {names:?}; put the header first, or pass --column"),
        _ => bail!("more than one column is called {wanted:?} in {names:?}; rename one"),
    }
}

pub fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be one ASCII character, and no quote or line end"),
    }
}

pub struct Record {
    /// The line that it begins on.
    pub line: u64,
    /// How far into the file it ends.
    pub end: u64,
    pub fields: anyhow::Result<StringRecord>,
}

/// The records of a file, without the empty ones.
pub struct Records(csv::Reader<Source>);

impl Records {
    pub fn new(file: File, delimiter: u8) -> Self {
        let source = Source { file: BufReader::new(file.chain(&b"\n"[..])), line: 1, last: 0, begun: None, left: 0 };
        Self(csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source))
    }
}

impl Iterator for Records {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let mut record = ByteRecord::new();
        let read = loop {
            let source = self.0.get_mut();
            (source.begun, source.left) = (None, LONGEST_RECORD);
            match self.0.read_byte_record(&mut record) {
                Ok(false) => return None,
                Ok(true) if record.as_slice().trim_ascii().is_empty() => {}
                read => break read,
            }
        };
        let fields = read.map_err(|error| anyhow!("{error}; nothing after it was read")).and_then(|_| {
            StringRecord::from_byte_record(record).ok().context("it is not UTF-8; save the file as UTF-8")
        });
        let source = self.0.get_ref();
        Some(Record { line: source.begun.unwrap_or(source.line), end: self.0.position().byte(), fields })
    }
}

/// Feeds `csv` a line at a time, to know where each record begins and whether it ends. By itself, `csv`
/// miscounts after CRLF and blank lines, and takes all that follows an unclosed quote for one good field.
struct Source {
    file: BufReader<Chain<File, &'static [u8]>>,
    line: u64,
    last: u8,
    /// The line on which the record that is being read began.
    begun: Option<u64>,
    /// How much longer that record may grow.
    left: usize,
}

impl Read for Source {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let ready = self.file.fill_buf()?;
        if self.begun.is_some() && (ready.is_empty() || self.left == 0) {
            return Err(io::Error::other("a quote is not closed, or the row is over 8 MiB"));
        }
        let is_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let length = ready.iter().position(is_end).map_or(ready.len(), |at| at + 1).min(into.len());
        into[..length].copy_from_slice(&ready[..length]);
        self.file.consume(length);
        if let piece @ [.., last] = &into[..length] {
            if !is_end(&piece[0]) {
                self.begun.get_or_insert(self.line);
            }
            self.line += u64::from(is_end(last) && (self.last, piece) != (b'\r', b"\n"));
            (self.last, self.left) = (*last, self.left.saturating_sub(length));
        }
        Ok(length)
    }
}
