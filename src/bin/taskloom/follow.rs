//! The commands that wait for other processes: `wait`, `watch` and `tail`.

use crate::args::Tail;
use crate::fault::{Code, Result, for_all};
use crate::inspect::get;
use crate::note::note;
use crate::output::Output;
use crate::text::{json_line, time};
use serde::Serialize;
use std::time::{Duration, Instant, SystemTime};
use taskloom::channel::PersistentChannels;
use taskloom::{Error, Json, Kind, Queue, StoreFault, TaskId};

pub fn wait(queue: &Queue, ids: &[TaskId], timeout: Option<Duration>, out: &mut Output) -> Result {
    let began = Instant::now();
    // Every id is checked before any wait, and a handle keeps its result whatever is purged meanwhile.
    let handles = ids.iter().map(|&id| {
        let task = get(queue, id)?;
        Ok((queue.handle(Kind::<Json, Json>::named(task.kind()), id)?, task))
    });
    for_all(&handles.collect::<Result<Vec<_>>>()?, |(handle, task)| {
        let ended = match timeout {
            Some(timeout) => handle.wait_timeout(timeout.saturating_sub(began.elapsed())),
            None => handle.wait(),
        };
        let printed = match &ended {
            Err(Error::TimedOut) => return Err(Code::TimedOut.because(Error::Unfinished(handle.id()))),
            _ if out.wants_json => out.json(&get(queue, handle.id())?),
            // The kind may have been marked during the wait. A secret task's input is the mask.
            Ok(output) => match get(queue, handle.id()).as_ref().unwrap_or(task) {
                latest if latest.is_secret() => out.json(latest.input_json()),
                _ => out.json(output),
            },
            Err(_) => Ok(()),
        };
        let printed = printed.and(out.flush());
        ended?;
        printed
    })
}

pub fn watch(queue: &Queue, kind: Option<&str>, out: &mut Output) -> Result {
    let mut watch = queue.watch()?;
    note("Watching; Ctrl-C stops.");
    loop {
        let change = next(out, |timeout| watch.next_timeout(timeout))?;
        if change.missed() > 0 {
            note(format_args!("Missed {} transitions.", change.missed()));
        }
        if kind.is_none_or(|kind| kind == change.kind()) {
            let (now, id, kind, status) = (time(SystemTime::now()), change.id(), change.kind(), change.status());
            let transition = serde_json::json!(change.transition());
            let what =
                if status.is_terminal() { &status.to_string() } else { transition.as_str().unwrap_or("changed") };
            out.either(&change, format_args!("{now}  {id}  {kind}  {what}"))?;
        }
    }
}

pub fn tail(channels: &PersistentChannels<Json>, args: &Tail, out: &mut Output) -> Result {
    #[derive(Serialize)]
    struct Line<'a> {
        seq: u64,
        missed: u64,
        value: &'a Json,
    }

    let channel = channels.channel(&args.channel);
    let info = channel.info()?;
    if info.last_seq == 0 {
        let empty = format!("nothing has been published to {:?}", args.channel);
        if args.no_follow {
            return Err(Code::NotFound.because(empty));
        }
        note(format_args!("So far, {empty}."));
    }
    let pruned = info.first_seq.saturating_sub(1);
    let mut seq = args.after.unwrap_or(info.last_seq.saturating_sub(args.last).max(pruned));
    let mut events = channel.events(seq)?;
    while !args.no_follow || seq < info.last_seq {
        let event = match events.next_timeout(Duration::ZERO) {
            // With the rest pruned, there would be no next event to end the loop.
            Err(Error::TimedOut) if args.no_follow && channel.info()?.first_seq > info.last_seq => {
                // Seqs may have leapt, so their difference is no count.
                note(format_args!("Missed the events after {seq} and up to {}, which were pruned.", info.last_seq));
                break;
            }
            Ok(event) => event,
            Err(_) => next(out, |timeout| events.next_timeout(timeout))?,
        };
        let (missed, value) = (event.missed(), event.value());
        if missed > 0 {
            note(format_args!("Missed {missed} events, which were pruned."));
        }
        seq = event.seq();
        out.either(&Line { seq, missed, value }, format_args!("{seq}  {}", json_line(value.as_str())))?;
    }
    Ok(())
}

/// The next item of a stream. Output is flushed whenever there is none ready, and a store that is away
/// is waited for.
fn next<T>(out: &mut Output, mut poll: impl FnMut(Duration) -> taskloom::Result<T>) -> Result<T> {
    let (mut timeout, mut is_away) = (Duration::ZERO, false);
    loop {
        match poll(timeout) {
            Err(Error::TimedOut) => {}
            Err(Error::Store(error)) if matches!(error.fault(), StoreFault::Busy | StoreFault::Unavailable) => {
                if !std::mem::replace(&mut is_away, true) {
                    note(format_args!("Trying again: {error}"));
                }
                std::thread::sleep(timeout);
            }
            item => return Ok(item?),
        }
        out.flush()?;
        timeout = Duration::from_secs(1);
    }
}
