//! What the batch examples share: their queue, their progress bar, and how they end.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use taskloom::{Error, Queue};

/// Opens a queue, in memory unless there is a `db`. Ctrl-C shuts it down: running tasks go back to
/// the store, and whoever waits gets [`Error::Closed`].
pub fn open(db: Option<&Path>, workers: Option<usize>) -> anyhow::Result<Queue> {
    let builder = workers.into_iter().fold(Queue::builder(), |builder, workers| builder.workers(workers));
    let queue = match db {
        Some(db) => builder.open(db)?,
        None => builder.in_memory()?,
    };
    let weak = queue.downgrade();
    ctrlc::set_handler(move || {
        weak.upgrade().map(|queue| queue.shutdown_now(Duration::from_secs(5)));
        std::process::exit(130);
    })?;
    Ok(queue)
}

/// A bar on standard error, if that is a terminal.
pub fn progress_bar(template: &str) -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::new(0).with_style(ProgressStyle::with_template(template)?).with_finish(ProgressFinish::AndClear))
}

/// The exit status of a run that gives its number of failures.
pub fn exit_status(run: anyhow::Result<u64>) -> ExitCode {
    match run {
        Ok(0) => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        // The Ctrl-C handler ends the process, once the shutdown has stored everything.
        Err(error) if matches!(error.downcast_ref(), Some(Error::Closed)) => loop {
            std::thread::park();
        },
        Err(error) => {
            if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
                eprintln!("error: {error:#}");
            }
            ExitCode::from(2)
        }
    }
}
