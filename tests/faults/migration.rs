//! The migration from format 1: its corners, damage, kills, several openers, and old processes that are still there.

use crate::format::{assert_whole, load_format_1};
use crate::probe::*;
use crate::specimen::{JOB, LEAF};
use crate::support::*;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use std::os::unix::process::ExitStatusExt;
use std::{fs, thread};
use taskloom::{Filter, StoreFault, TaskRecord};

/// Every kind and every task, as text.
pub fn contents(queue: &Queue) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in queue.kinds().unwrap() {
        lines.push(format!("{kind:?}"));
        lines.extend(queue.records(&kind.name).map(|task| serde_json::to_string(&task.unwrap()).unwrap()));
    }
    lines
}

fn with_key(queue: &Queue, kind: &str, key: &str) -> TaskRecord {
    queue.records(kind).map(Result::unwrap).find(|task| task.key() == Some(key)).unwrap()
}

fn children(queue: &Queue, parent: TaskId) -> Vec<TaskRecord> {
    queue.children(parent, None, 9).unwrap().records
}

fn tasks_format(backend: &Backend) -> u64 {
    number(&connect(backend), "SELECT version FROM taskloom_formats WHERE name = 'tasks'")
}

fn side_files(backend: &Backend) -> [String; 3] {
    ["wal", "shm", "migration"].map(|suffix| format!("{}-{suffix}", backend.location()))
}

/// Each test says what `format-1-trees.sqlite` holds for it.
mod corners {
    use super::*;

    const TREE: Kind<String> = Kind::new("tree");
    const STRICT: Kind<u32> = Kind::new("strict");
    const IDLE: Kind<u32> = Kind::new("idle");

    fn open() -> (Queue, Backend) {
        let backend = Backend::sqlite();
        fs::write(backend.location(), include_bytes!("fixtures/format-1-trees.sqlite")).unwrap();
        (backend.queue(1), backend)
    }

    /// A task failed with a step, a map entry and a live child. It was submitted again with another input, made one
    /// more of each, and waits for its children.
    #[test]
    fn what_was_made_for_a_replaced_input_still_does_not_count() {
        let (queue, _backend) = open();
        let root = with_key(&queue, "tree", "replaced").id();
        let [first, second] = children(&queue, root).try_into().unwrap();
        assert_eq!(["first", "second"].map(|key| queue.tree_map(root).get(key).unwrap()), [None, Some(2)]);
        let (steps, log) = Log::pair();
        queue.register(TREE, move |ctx, input| {
            if input == "second input" {
                log.push([ctx.step("first", || Ok(0))?, ctx.step("second", || Ok(0))?]);
            }
            Ok(())
        });
        queue.cancel(second.id()).unwrap();
        await_status(&queue, root, Status::Completed);
        assert_eq!(steps.all(), [[0, 2]]);

        let purge = || queue.purge(&Filter::new().kind(TREE).status(Status::Completed)).unwrap();
        purge();
        assert!(queue.get(root).unwrap().is_some(), "its first child is live");
        queue.cancel(first.id()).unwrap();
        purge();
        assert!(queue.get(root).unwrap().is_none() && queue.get(first.id()).unwrap().is_none());
    }

    /// The first of two children was cancelled, and later their parent.
    #[test]
    fn a_requeue_brings_back_only_the_child_that_was_cancelled_with_its_parent() {
        let (queue, _backend) = open();
        let parent = with_key(&queue, "tree", "cancelled").id();
        assert!(queue.requeue(parent).unwrap());
        let statuses = || Vec::from_iter(children(&queue, parent).iter().map(TaskRecord::status));
        eventually(|| statuses()[1] == Status::Queued);
        assert_eq!(statuses(), [Status::Cancelled, Status::Queued]);
    }

    /// A parent of 2,100 was cancelled, and queued again when the cancel had not reached the last 52.
    #[test]
    fn a_cancel_that_a_requeue_has_overtaken_spares_later_children() {
        let (queue, _backend) = open();
        assert_eq!(queue.counts(LEAF).unwrap().cancelled, 2100);
        queue.register(TREE, |ctx, _| Ok(ctx.spawn(IDLE.task(5)).map(drop)?));
        await_status(&queue, with_key(&queue, "tree", "overtaken").id(), Status::Completed);
        let ran = note_inputs(&queue, IDLE);
        eventually(|| ran.all().contains(&5));
    }

    /// A purge had removed a root, and all but 52 of its children.
    #[test]
    fn a_purge_that_was_under_way_is_finished() {
        let (queue, _backend) = open();
        assert_eq!(queue.counts("purged").unwrap().completed, 52);
        let_claims_pass(&queue);
        eventually(|| queue.counts("purged").unwrap().total() == 0);
    }

    /// Each of 600 tasks spawned the next, and all have completed.
    #[test]
    fn a_deep_tree_that_had_ended_can_be_purged_at_once() {
        let (queue, _backend) = open();
        assert_eq!(queue.purge(&Filter::new().kind("chain")).unwrap(), 600);
        assert_eq!(queue.counts("chain").unwrap().total(), 0);
    }

    /// Task 1 is backing off. Task 0 has been woken since, and task 2 has a higher priority.
    #[test]
    fn a_strict_group_still_waits_for_its_retry_and_keeps_its_order() {
        let (queue, _backend) = open();
        let ran = note_inputs(&queue, STRICT);
        let_claims_pass(&queue);
        assert_eq!(ran.all(), [0; 0]);
        queue.cancel(queue.records(STRICT).nth(1).unwrap().unwrap().id()).unwrap();
        assert_eq!(ran.await_len(2), [0, 2]);
    }

    /// A task has read two messages, and waits for more.
    #[test]
    fn mail_goes_on_after_what_was_read() {
        let (queue, _backend) = open();
        let reader = with_key(&queue, "tree", "reader").id();
        let (read, log) = Log::pair();
        queue.register_resumable(TREE, move |ctx, input| {
            if input == "reader" {
                log.push(ctx.messages::<u32>()?);
            }
            Ok(Outcome::Suspend(Until::notified()))
        });
        for (round, message) in [3, 4].into_iter().enumerate() {
            queue.notify(reader, &message).unwrap();
            assert_eq!(read.await_len(round + 1)[round], [message]);
        }
    }
}

/// Overwrites all but the id in the latest form of a record.
fn damage(backend: &Backend, id: TaskId) {
    let (file, id) = (connect(backend), u64::from(id));
    let row = format!("WHERE bundle = {}", id / 8);
    let mut bundle: Vec<u8> =
        file.query_row(&format!("SELECT records FROM taskloom_updates {row}"), [], |row| row.get(0)).unwrap();
    let end_of =
        |bundle: &[u8], at: usize| at + 5 + u32::from_le_bytes(bundle[at + 1..at + 5].try_into().unwrap()) as usize;
    let mut at = 0;
    while u64::from(bundle[at]) != id % 8 {
        at = end_of(&bundle, at);
    }
    let end = end_of(&bundle, at);
    bundle[at + 7..end].fill(0xFF);
    file.execute(&format!("UPDATE taskloom_updates SET records = ?1 {row}"), [bundle]).unwrap();
}

#[test]
fn a_damaged_record_becomes_a_failed_task_and_those_that_wait_for_it_go_on() {
    let (whole, backend) = (Backend::sqlite(), Backend::sqlite());
    [&whole, &backend].into_iter().for_each(load_format_1);
    let before = whole.queue(1);
    let [watched, watching, joining] =
        ["listening", "watching", "joining"].map(|key| with_key(&before, JOB.name(), key).id());
    let child = children(&before, joining)[3].id();
    [watched, child].into_iter().for_each(|id| damage(&backend, id));

    let queue = backend.queue(1);
    for id in [watched, child] {
        let task = record(&queue, id);
        assert_eq!(task.status(), Status::Failed);
        assert!(task.failures()[0].message().contains(&format!("task {id} was damaged")));
    }
    assert_eq!(children(&queue, joining)[3].id(), child);
    assert_eq!([watching, joining].map(|id| record(&queue, id).status()), [Status::Queued; 2]);
    assert_eq!(queue.counts(JOB).unwrap().total(), before.counts(JOB).unwrap().total());
}

#[test]
fn a_file_that_cannot_be_migrated_stays_in_format_1() {
    for statement in
        ["CREATE TABLE taskloom_tasks (mine)", "UPDATE taskloom_cells SET cells = x'ffffffff' WHERE id = 1"]
    {
        let backend = Backend::sqlite();
        load_format_1(&backend);
        connect(&backend).execute_batch(statement).unwrap();
        assert_eq!(fault(builder(1).open(backend.location())), StoreFault::Unusable);
        assert_eq!(tasks_format(&backend), 1);
        assert!(number(&connect(&backend), "SELECT count(*) FROM taskloom_records") > 0);
    }
}

#[test]
fn a_migrated_file_takes_tasks_from_sql() {
    let backend = Backend::sqlite();
    load_format_1(&backend);
    let queue = backend.queue(1);
    connect(&backend).execute_batch("INSERT INTO taskloom_incoming (kind, input) VALUES ('new', '7')").unwrap();
    assert_eq!(queue.take(Kind::<u32>::new("new")).unwrap(), Some(7));
}

#[test]
fn ids_and_fences_go_on_above_those_of_format_1() {
    let backend = Backend::sqlite();
    load_format_1(&backend);
    connect(&backend).execute_batch("UPDATE taskloom_inbox SET sequence = 1000000").unwrap();
    let queue = backend.queue(1);
    assert!(u64::from(queue.submit(LEAF.task(())).unwrap().id()) > 1_000_000);
    assert!(queue.try_lock("another", DAY).unwrap().unwrap().fence() > 1_000_000);
}

/// The system kills a process that writes past its limit on files, so each limit is another point in the commit or
/// in the checkpoint after it.
#[test]
fn a_process_that_is_killed_at_any_write_leaves_one_format_whole() {
    let backend = Backend::sqlite();
    let limit_file = format!("{}.limit", backend.location());
    let start = backend.child(|| {
        let limit = fs::read_to_string(&limit_file).unwrap().parse().unwrap();
        setrlimit(Resource::RLIMIT_CORE, 0, 0).unwrap();
        setrlimit(Resource::RLIMIT_FSIZE, limit, limit).unwrap();
        drop(backend.queue(1));
    });
    load_format_1(&backend);
    let expected = contents(&backend.queue(1));
    let mut formats_left = Vec::new();
    for limit in (0..).step_by(17_000) {
        side_files(&backend).iter().for_each(|path| _ = fs::remove_file(path));
        load_format_1(&backend);
        fs::write(&limit_file, limit.to_string()).unwrap();
        let status = start().exit_status();
        if status.success() {
            break;
        }
        assert_eq!(status.signal(), Some(Signal::SIGXFSZ as i32));
        formats_left.push(tasks_format(&backend));
        assert!(contents(&backend.queue(1)) == expected, "after a kill at {limit} bytes");
        assert_intact(&backend);
    }
    assert!(formats_left.len() > 20 && formats_left.contains(&1) && formats_left.contains(&2), "{formats_left:?}");
    assert_whole(&backend);
}

#[test]
fn processes_that_open_a_file_at_once_all_find_it_migrated() {
    let backend = Backend::sqlite();
    let start = backend.child(|| say(contents(&backend.queue(1)).len()));
    load_format_1(&backend);
    let openers = [(); 4].map(|()| start());
    let lines = contents(&backend.queue(1)).len();
    assert_eq!(openers.each_ref().map(Process::hear::<usize>), [lines; 4]);
    assert_whole(&backend);
    assert!(!fs::exists(&side_files(&backend)[2]).unwrap());
}

#[test]
fn an_opener_waits_for_a_migration_that_outlasts_the_patience_of_writers() {
    let backend = Backend::sqlite();
    load_format_1(&backend);
    let (migrator, lock) = (connect(&backend), fs::File::create(&side_files(&backend)[2]).unwrap());
    lock.lock().unwrap();
    migrator.execute_batch("PRAGMA journal_mode = wal; BEGIN IMMEDIATE").unwrap();
    thread::scope(|scope| {
        let opener = scope.spawn(|| backend.queue(1));
        let events = taskloom::channel::PersistentChannels::open(backend.location()).unwrap();
        assert_eq!(fault(events.channel("other").publish(0)), StoreFault::Busy);
        // The process that was migrating dies.
        drop((migrator, lock));
        opener.join().unwrap();
    });
    assert_whole(&backend);
}

#[test]
fn every_statement_of_a_format_1_process_fails_once_its_file_is_migrated() {
    let backend = Backend::sqlite();
    load_format_1(&backend);
    let old = connect(&backend);
    let mut statements = [
        "UPDATE taskloom_inbox SET sequence = sequence + 1",
        "DELETE FROM taskloom_records WHERE bundle = -1",
        "DELETE FROM taskloom_updates WHERE bundle = -1",
        "UPDATE taskloom_cells SET cells = cells WHERE id = 1",
        "DELETE FROM taskloom_bulk WHERE key = x'00'",
    ]
    .map(|sql| old.prepare(sql).unwrap());
    statements.iter_mut().for_each(|statement| _ = statement.execute([]).unwrap());
    drop(backend.queue(1));
    for statement in &mut statements {
        assert!(statement.execute([]).unwrap_err().to_string().contains("no such table"));
    }
    assert_whole(&backend);
}
