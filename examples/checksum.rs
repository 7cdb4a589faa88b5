//! Hashes a directory tree as a task tree, and prints what `sha256sum` would, sorted by path.
//!
//! `cargo run --release --example checksum -- DIR [--db FILE] [--workers N]`

mod support;

use anyhow::{Context as _, ensure};
use clap::Parser;
use sha2::{Digest, Sha256};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use taskloom::{Context, Error, Failure, Filter, Kind, Outcome, Until};

/// From a path to its hash, if it is a regular file. JSON can carry any `OsString`, but not any `PathBuf`.
const ENTRY: Kind<OsString, Option<String>> = Kind::new("checksum");

/// Prints the SHA-256 of each regular file below DIR. Symbolic links are not followed.
#[derive(Parser)]
struct Args {
    dir: PathBuf,
    /// Keep the work in this SQLite file, so that a stopped run can go on. It is not hashed itself
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    /// The number of threads [default: one for each CPU]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
}

fn main() -> ExitCode {
    support::exit_status(run(Args::parse()))
}

fn run(args: Args) -> anyhow::Result<u64> {
    let top = args.dir.canonicalize().with_context(|| format!("{:?}", args.dir))?;
    ensure!(top.is_dir(), "{:?} is not a directory", args.dir);
    let queue = support::open(args.db.as_deref(), args.workers)?;
    let db = args.db.map(fs::canonicalize).transpose()?;

    // A purge takes only trees that have ended, so the key finds a stopped run, and never a finished one.
    queue.purge(&Filter::new().kind(ENTRY))?;
    let root = queue.submit(ENTRY.task(top.clone().into()).key("root"))?.id();
    let began_on = queue.get(root)?.ok_or(Error::NotFound(root))?.input(ENTRY)?;
    ensure!(began_on == top, "--db holds an unfinished run on {began_on:?}; finish that, or use another file");
    queue.register_resumable(ENTRY, move |ctx, path| visit(ctx, path.as_ref(), db.as_deref()));

    let bar = support::progress_bar("{wide_bar} {human_pos} of {human_len} entries")?;
    while let Err(unfinished) = queue.wait_idle_timeout(Duration::from_millis(100)) {
        ensure!(matches!(unfinished, Error::TimedOut), unfinished);
        let counts = queue.counts(ENTRY)?;
        bar.set_length(counts.total());
        bar.set_position(counts.finished());
    }
    drop(bar);

    let (mut hashes, mut failures) = (Vec::new(), 0);
    for record in queue.records(ENTRY) {
        let record = record?;
        if record.root() != root {
            continue; // Left by a run that was killed while it purged.
        }
        let path = args.dir.join(Path::new(&record.input(ENTRY)?).strip_prefix(&top)?);
        match record.output(ENTRY) {
            Ok(hash) => hashes.extend(hash.map(|hash| (path.into_os_string(), hash))),
            Err(error) => {
                eprintln!("{path:?}: {error}");
                failures += 1;
            }
        }
    }
    ensure!(queue.get(root)?.is_some(), "another run with this --db has purged the results");
    hashes.sort_unstable();
    let mut out = BufWriter::new(io::stdout().lock());
    hashes.iter().try_for_each(|(path, hash)| out.write_all(&line(path.as_encoded_bytes(), hash)))?;
    out.flush()?;
    Ok(failures)
}

/// A directory spawns its entries and suspends, which frees its thread. It runs again when they have ended.
fn visit(ctx: &mut Context, path: &Path, db: Option<&Path>) -> Result<Outcome<Option<String>>, Failure> {
    if ctx.is_resumed() || db.is_some_and(|db| is_part_of(db, path)) {
        return Ok(Outcome::Done(None));
    }
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(Outcome::Done(metadata.is_file().then(|| hash(ctx, path)).transpose()?));
    }
    for entry in path.read_dir()? {
        ctx.spawn(ENTRY.task(entry?.path().into()))?;
    }
    Ok(Outcome::Suspend(Until::children()))
}

fn hash(ctx: &Context, path: &Path) -> io::Result<String> {
    let (file, mut hasher) = (File::open(path)?, Sha256::new());
    // Whatever a round returns after `should_stop` is thrown away, so half a file's hash is never stored.
    while !ctx.should_stop() && io::copy(&mut (&file).take(1 << 20), &mut hasher)? == 1 << 20 {}
    Ok(hex::encode(hasher.finalize()))
}

/// The store's files change as we run, and opening one here would drop SQLite's locks on it.
fn is_part_of(db: &Path, path: &Path) -> bool {
    let suffix = path.as_os_str().as_encoded_bytes().strip_prefix(db.as_os_str().as_encoded_bytes());
    suffix.is_some_and(|suffix| matches!(suffix, b"" | b"-wal" | b"-shm") || suffix.starts_with(b"-node-"))
}

/// `sha256sum` escapes three bytes in a name, and begins such a line with a backslash.
fn line(path: &[u8], hash: &str) -> Vec<u8> {
    let escaped = path.iter().flat_map(|byte| match byte {
        b'\\' => br"\\",
        b'\n' => br"\n",
        b'\r' => br"\r",
        _ => std::slice::from_ref(byte),
    });
    let escaped: Vec<u8> = escaped.copied().collect();
    let mark = if escaped == path { "" } else { "\\" };
    [mark.as_bytes(), hash.as_bytes(), b"  ", &escaped, b"\n"].concat()
}
