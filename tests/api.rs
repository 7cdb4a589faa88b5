//! Names, getters, conversions and errors: the parts of the API that are the same on every store.

use std::error::Error as _;
use std::time::Duration;
use taskloom::channel::PersistentChannels;
use taskloom::{BoxError, Error, Failure, Kind, Limits, Missed, Queue, Schedule, StoreError, StoreFault, TaskId};
use taskloom::{TrySubmitError, rusqlite};

const NOTE: Kind<String> = Kind::new("note");
const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_kind_that_is_named_at_run_time_runs_tasks() {
    let queue = Queue::builder().in_memory().unwrap();
    for factor in [2, 3] {
        queue.register(Kind::<u32, u32>::named(format!("times-{factor}")), move |_, n| Ok(n * factor));
    }
    assert_eq!(queue.submit(Kind::<u32, u32>::new("times-3").task(5)).unwrap().wait().unwrap(), 15);
}

#[test]
fn each_name_is_kept_once() {
    let [first, second, other] = [7, 7, 8].map(|n| Kind::<()>::named(format!("tenant-{n}")).name());
    assert!(std::ptr::eq(first, second));
    assert_eq!((first, other), ("tenant-7", "tenant-8"));
}

#[test]
fn limits_show_what_was_set() {
    let slots = |of: Limits| [of.get_concurrency(), of.get_concurrency_per_node(), of.get_concurrency_per_group()];
    let rates = |of: Limits| [of.get_rate(), of.get_rate_per_group()];
    assert_eq!((slots(Limits::new()), rates(Limits::new())), ([None; 3], [None; 2]));
    let limits = Limits::new().concurrency(9).concurrency_per_node(8).concurrency_per_group(7);
    let limits = limits.rate(6, SECOND).rate_per_group(5, 2 * SECOND);
    assert_eq!(slots(limits), [Some(9), Some(8), Some(7)]);
    assert_eq!(rates(limits), [Some((6, SECOND)), Some((5, 2 * SECOND))]);
}

#[test]
fn schedules_show_what_was_set() {
    let daily = Schedule::cron("@daily", "Asia/Tokyo").missed(Missed::Skip);
    assert_eq!((daily.get_cron(), daily.get_interval()), (Some(("@daily", "Asia/Tokyo")), None));
    assert_eq!((daily.get_missed(), daily.forbids_overlap()), (Missed::Skip, false));
    let often = Schedule::every(SECOND).forbid_overlap();
    assert_eq!((often.get_cron(), often.get_interval()), (None, Some(SECOND)));
    assert_eq!((often.get_missed(), often.forbids_overlap()), (Missed::Collapse, true));
}

#[test]
fn a_failure_shows_its_delay() {
    assert_eq!(Failure::from("busy").get_retry_after(), None);
    assert_eq!(Failure::from("busy").retry_after(SECOND).get_retry_after(), Some(SECOND));
    assert_eq!(Failure::permanent("gone").retry_after(SECOND).get_retry_after(), None);
}

#[test]
fn a_task_is_found_by_the_number_of_its_id() {
    let queue = Queue::builder().in_memory().unwrap();
    let number = u64::from(queue.submit(NOTE.task("kept".into())).unwrap().id());
    assert_eq!(queue.get(TaskId::from(number)).unwrap().unwrap().input(NOTE).unwrap(), "kept");
    assert!(queue.get(TaskId::from(u64::MAX)).unwrap().is_none());
}

#[test]
fn a_sqlite_error_is_the_source_of_a_store_error() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notes.txt");
    std::fs::write(&path, "not a database\n".repeat(100)).unwrap();
    for error in [Queue::builder().open(&path).unwrap_err(), PersistentChannels::<()>::open(&path).unwrap_err()] {
        let source: &rusqlite::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.sqlite_error_code(), Some(rusqlite::ErrorCode::NotADatabase));
    }
}

#[test]
fn try_submit_passes_on_the_source_of_a_store_error() {
    let cause = std::io::Error::from(std::io::ErrorKind::StorageFull);
    let error = Error::from(StoreError::new(StoreFault::Full, "no room").with_source(cause));
    let error = TrySubmitError::<(), ()>::from(error);
    assert!(error.source().unwrap().is::<std::io::Error>());
    assert!(matches!(Error::from(error), Error::Store(_)));
}

#[test]
fn a_full_queue_passes_through_the_question_mark() {
    fn offer<E: From<TrySubmitError<String, ()>>>(queue: &Queue) -> Result<TaskId, E> {
        Ok(queue.try_submit(NOTE.task("hello".into()))?.id())
    }
    let queue = Queue::builder().max_queued(1).in_memory().unwrap();
    offer::<Error>(&queue).unwrap();
    assert!(matches!(offer(&queue), Err(Error::QueueFull)));
    assert_eq!(offer::<anyhow::Error>(&queue).unwrap_err().to_string(), "the queue is full");
    assert_eq!(offer::<BoxError>(&queue).unwrap_err().to_string(), "the queue is full");
}
