//! The `submit` command: one task from an argument, or many from JSON Lines.

use crate::args::Submit;
use crate::fault::{Code, Fault, Result};
use crate::note::note;
use crate::output::Output;
use crate::store::Store;
use crate::table::excerpt;
use crate::text::tasks;
use serde_json::json;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, StdinLock};
use taskloom::{BoxError, Error, Json, Limit, NewTask, Queue};

pub fn submit(store: &Store, args: &Submit, out: &mut Output) -> Result {
    let Some(input) = &args.input else { return submit_lines(&store.create(args.durability)?, args, out) };
    let task = task(args, input.clone()).map_err(|error| Code::BadInput.because(error))?;
    let handle = store.create(args.durability)?.submit(task)?;
    if !handle.is_new() && !out.wants_json {
        note("A task with this key exists; nothing was stored.");
    }
    out.either(&json!({ "id": handle.id(), "new": handle.is_new() }), handle.id())
}

/// Like a line, an argument is checked and kept as it is, so that numbers keep their digits.
pub fn parse_argument(text: &str) -> std::result::Result<Json, String> {
    serde_json::from_str(text).map_err(|error| {
        let hint =
            if text.contains('"') { "" } else { " (a string needs double quotes, which the shell may have taken)" };
        format!("it is not one JSON value: {error}{hint}")
    })
}

fn parse_line(line: &str) -> std::result::Result<Json, String> {
    serde_json::from_str(line).map_err(|error| {
        let rest = (0..error.column().max(1)).rev().find_map(|at| line.get(at..)).unwrap_or_default();
        let hint = if error.is_eof() {
            "each value must end on its line, as `jq -c` writes them".into()
        } else if line.contains('\r') {
            "lines must end with LF or CRLF, not CR alone".into()
        } else {
            format!("found `{}`", excerpt(rest))
        };
        // "Line 1" of this line would be taken for a line of the file.
        format!("it is not one JSON value: {} ({hint})", error.to_string().replace("at line 1 column", "at column"))
    })
}

fn task(args: &Submit, input: Json) -> std::result::Result<NewTask<Json, Json>, BoxError> {
    let key = args.key_field.as_ref().map(|field| key_in(&input, field)).transpose()?;
    let task = NewTask::untyped(&args.kind, input).priority(args.priority);
    let task = key.iter().chain(&args.key).fold(task, NewTask::key);
    let task = args.group.iter().fold(task, NewTask::group);
    let task = args.after.into_iter().fold(task, NewTask::after);
    let task = args.at.into_iter().fold(task, NewTask::at);
    let task = args.timeout.into_iter().fold(task, NewTask::timeout);
    Ok(args.max_attempts.into_iter().map(u32::from).fold(task, NewTask::max_attempts))
}

fn key_in(input: &Json, field: &str) -> std::result::Result<String, String> {
    let fields: HashMap<String, &RawValue> = input.decode().unwrap_or_default();
    let key = fields.get(field).map(|value| value.get()).and_then(|text| {
        let is_number = text.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        if is_number { Some(text.into()) } else { serde_json::from_str(text).ok() }
    });
    key.filter(|key: &String| !key.is_empty())
        .ok_or_else(|| format!("it has no field {field:?} with a string or number for its key"))
}

fn submit_lines(queue: &Queue, args: &Submit, out: &mut Output) -> Result {
    if io::stdin().is_terminal() {
        note("Type one JSON value a line, and end with Ctrl-D.");
    }
    let mut lines = Lines { stdin: BufReader::with_capacity(1 << 20, io::stdin().lock()), number: 0, ended: false };
    let (mut new, mut existing) = (0, 0);
    while !lines.ended {
        let mut numbers = Vec::new();
        let burst = lines.burst().map(|(number, line)| {
            numbers.push(number);
            task(args, parse_line(&line?)?)
        });
        match queue.submit_all(burst) {
            Ok(submitted) => {
                new += submitted.new;
                existing += submitted.existing;
            }
            Err(Error::Batch { stored, source }) => {
                let line = numbers.get(stored as usize).copied().unwrap_or(lines.number);
                let (stored, Fault { code, message }) = (new + existing + stored, (*source).clone().into());
                if out.wants_json {
                    out.json(&json!({ "stored": stored, "line": line, "error": message }))?;
                }
                return Err(code.because(format_args!("line {line}: {message}; stored {} before it", tasks(stored))));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let found = if existing > 0 { format!("; {existing} more existed") } else { String::new() };
    out.either(&json!({ "new": new, "existing": existing }), format_args!("submitted {}{found}", tasks(new)))
}

struct Lines {
    stdin: BufReader<StdinLock<'static>>,
    number: u64,
    ended: bool,
}

type Line = std::result::Result<String, BoxError>;

impl Lines {
    /// The next line that is not blank and those that have come with it, by number. A burst ends where a
    /// read could block, so that a slow writer's lines are stored as they come.
    fn burst(&mut self) -> impl Iterator<Item = (u64, Line)> {
        let mut is_first = true;
        std::iter::from_fn(move || {
            while is_first || self.stdin.buffer().contains(&b'\n') {
                let line = self.read().transpose()?;
                if !line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
                    is_first = false;
                    return Some((self.number, line));
                }
            }
            None
        })
    }

    fn read(&mut self) -> std::result::Result<Option<String>, BoxError> {
        const BOM: char = '\u{feff}';
        let longest = Limit::Payload.max() + BOM.len_utf8() + "\r\n".len();
        let mut line = Vec::new();
        self.number += 1;
        self.ended = (&mut self.stdin).take(longest as u64 + 1).read_until(b'\n', &mut line)? == 0;
        if line.len() > longest {
            return Err(Error::TooLarge(Limit::Payload).into());
        }
        let line = str::from_utf8(&line).map_err(|_| "it is not UTF-8; save the file as UTF-8")?;
        // Files that were joined with `cat` may have a mark on any line.
        Ok((!self.ended).then(|| line.trim_start_matches(BOM).trim_end_matches(['\r', '\n']).into()))
    }
}
