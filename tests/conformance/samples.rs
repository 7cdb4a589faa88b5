//! The two programs that fix what users type.

use crate::support::*;
use std::fs;
use std::path::PathBuf;

#[rustfmt::skip]
mod resize {
    use serde::{Deserialize, Serialize};
    use std::time::Duration;
    use taskloom::{Kind, Queue};

    #[derive(Serialize, Deserialize)]
    struct Resize { path: String }

    // A kind names a queue of tasks and fixes their input and output types.
    const RESIZE: Kind<Resize, u64> = Kind::new("resize");

    pub const MAIN: fn() -> taskloom::Result<()> = main;

    fn main() -> taskloom::Result<()> {
        let queue = Queue::builder().workers(4).open("jobs.db")?; // .in_memory(), .open("redis://…")
        queue.register(RESIZE, |_ctx, job| Ok(std::fs::metadata(&job.path)?.len()));

        let task = queue.submit(RESIZE.task(Resize { path: "a.png".into() }).max_attempts(3))?;
        println!("{} bytes", task.wait()?);
        queue.shutdown(Duration::from_secs(5))?;
        Ok(())
    }
}

/// In a process of its own, because it uses the working directory.
#[test]
fn the_first_program_runs_its_task() {
    let backend = Backend::sqlite();
    let dir = PathBuf::from(backend.location()).with_file_name("");
    let start = backend.child(|| {
        std::env::set_current_dir(&dir).unwrap();
        resize::MAIN().unwrap();
    });
    fs::write(dir.join("a.png"), [0; 42]).unwrap();
    assert!(start().exit_status().success());
    let stored = builder(1).open(dir.join("jobs.db")).unwrap().records("resize").next().unwrap().unwrap();
    assert_eq!(stored.output_json().unwrap().as_str(), "42");
}

on_every_backend!(
    fn the_second_program_sums_a_directory(backend: &Backend) {
        let queue = backend.queue(1);
        const SIZE: Kind<PathBuf, u64> = Kind::new("size");

        queue.register_resumable(SIZE, |ctx, path| {
            if ctx.is_resumed() {
                return Ok(Outcome::Done(ctx.child_outputs(SIZE).sum::<taskloom::Result<u64>>()?));
            }
            if !path.is_dir() {
                return Ok(Outcome::Done(path.metadata()?.len()));
            }
            for entry in path.read_dir()? {
                ctx.spawn(SIZE.task(entry?.path()))?;
            }
            Ok(Outcome::Suspend(Until::children()))
        });

        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join("a/empty")).unwrap();
        [("one", 1), ("a/ten", 10)]
            .into_iter()
            .for_each(|(name, size)| fs::write(dir.path().join(name), vec![0; size]).unwrap());
        assert_eq!(output(&queue.submit(SIZE.task(dir.path().into())).unwrap()), 11);
    }
);
