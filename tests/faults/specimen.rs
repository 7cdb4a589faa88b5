//! Writes a store that holds every sort of record and cell. The files in `fixtures/` come from here.

use crate::support::*;
use taskloom::channel::{PersistentChannels, Retention};
use taskloom::{Context, Limits, Missed, Schedule};

/// Its input, which is its key too, says what becomes of it.
pub const JOB: Kind<String, String> = Kind::new("job");
pub const PAUSED: Kind<u32> = Kind::new("paused");
pub const LINED_UP: Kind<u32> = Kind::new("lined up");
pub const RATED: Kind<u32> = Kind::new("rated");
/// Its groups are in the middle of their turns. Format 1 had no turns, and has no such tasks.
pub const IN_TURNS: Kind<u32> = Kind::new("in turns");
pub const LEAF: Kind<()> = Kind::new("leaf");
/// Long enough that format 1 filed part of this wait list in cells of its own.
pub const LINE: u32 = 300;
const TICK: Kind<u32> = Kind::new("tick");

/// A few more than one step of a maintenance job takes.
pub const LEAVES: u64 = 2100;
pub const CENTURY: Duration = Duration::from_secs(36_500 * 86_400);

/// Long enough to be stored apart from its record.
pub fn long(text: &str) -> String {
    format!("{text:500}")
}

pub fn line_limits() -> Limits {
    Limits::new().concurrency(3).concurrency_per_node(2).concurrency_per_group(1)
}

pub fn rate_limits() -> Limits {
    Limits::new().rate(9, CENTURY).rate_per_group(1, CENTURY)
}

pub fn schedules() -> [(&'static str, Schedule); 3] {
    [
        ("cron", Schedule::cron("30 8 29 2 *", "Europe/Berlin").missed(Missed::Skip)),
        ("fired", Schedule::every(MOMENT).forbid_overlap()),
        ("interval", Schedule::every(CENTURY).missed(Missed::Backfill(3))),
    ]
}

fn play(ctx: &mut Context, input: String, gate: &Gate) -> Result<Outcome<String>, Failure> {
    let until = match input.trim_end() {
        "failed" => return Err(long("failed").into()),
        "backing off" => return Err(Failure::from("later").retry_after(CENTURY)),
        "sleeping" => Until::elapsed(CENTURY).or_notified(),
        "listening" => Until::notified(),
        "watching" => Until::tasks(ctx.shared_map("map").get("watched")?),
        "joining" => {
            for child in ["done", "failed", "sleeping", "listening"] {
                ctx.spawn(JOB.task(child.into()))?;
            }
            ctx.tree_map().put("key", &1)?;
            Until::children()
        }
        "wide" => {
            (0..LEAVES).try_for_each(|_| ctx.spawn(LEAF.task(())).map(drop))?;
            Until::children()
        }
        "outlived" => return Ok(Outcome::Done(ctx.spawn(JOB.task("listening".into()))?.to_string())),
        "running" | "cancelling" => {
            ctx.step("step", || Ok("stored".to_owned()))?;
            ctx.update_state("committed")?;
            ctx.checkpoint()?;
            ctx.tree_map().put_if_absent("won", &true)?;
            ctx.update_state("live")?;
            gate.pass();
            Until::notified()
        }
        _ => return Ok(ctx.update_state(&input).map(|()| Outcome::Done(input))?),
    };
    Ok(Outcome::Suspend(until))
}

fn named(name: &str) -> taskloom::NewTask<String, String> {
    JOB.task(name.into()).key(name.trim_end())
}

/// Returns the wide tree's root.
fn add_jobs(queue: &Queue, client: &Queue) -> TaskId {
    let reach = |task, status| {
        let id = queue.submit(task).unwrap().id();
        await_status(queue, id, status);
        id
    };
    reach(named("done").priority(-7).timeout(DAY), Status::Completed);
    reach(named(&long("long")), Status::Completed);
    reach(named("failed").max_attempts(2), Status::Failed);
    reach(named("outlived"), Status::Completed);
    reach(named("sleeping"), Status::Suspended);
    reach(named("next century").after(CENTURY), Status::Queued);
    queue.cancel(reach(named("cancelled").after(CENTURY), Status::Queued)).unwrap();
    let deferred = queue.submit(named("backing off").max_attempts(2)).unwrap().id();
    eventually(|| record(queue, deferred).failures().len() == 1);
    queue.shared_map("map").put("watched", &reach(named("listening"), Status::Suspended)).unwrap();
    reach(named("watching"), Status::Suspended);
    let children = queue.children(reach(named("joining"), Status::Suspended), None, 9).unwrap().records;
    let wide = reach(named("wide"), Status::Suspended);
    eventually(|| queue.counts(JOB).is_ok_and(|counts| (counts.queued, counts.running) == (2, 0)));
    queue.cancel(children[2].id()).unwrap();

    let [running, cancelling] = ["running", "cancelling"].map(|name| reach(named(name), Status::Running));
    eventually(|| {
        [running, cancelling].iter().all(|&id| record(client, id).state().unwrap() == Some("live".to_owned()))
    });
    client.cancel(cancelling).unwrap();
    ["short".into(), long("mail")].iter().for_each(|message| _ = queue.notify(running, message).unwrap());
    wide
}

fn add_controls(queue: &Queue) {
    queue.pause(PAUSED).unwrap();
    queue.submit_all((0..3).map(|n| PAUSED.task(n).priority(n.cast_signed()))).unwrap();
    queue.set_limits(LINED_UP, line_limits()).unwrap();
    queue.submit_all((0..LINE).map(|n| LINED_UP.task(n).group("group"))).unwrap();
    queue.set_limits(RATED, rate_limits()).unwrap();
    queue.submit_all((0..2).map(|n| RATED.task(n).group("group"))).unwrap();
    assert_eq!([(); 2].map(|()| queue.take(RATED).unwrap()), [Some(0), None]);
    queue.submit_all((0..3).map(|n| IN_TURNS.task(n).group(n.to_string()))).unwrap();
    assert_eq!(queue.take(IN_TURNS).unwrap(), Some(0));

    let ticks = note_inputs(queue, TICK);
    schedules().into_iter().for_each(|(name, schedule)| queue.schedule(name, schedule, TICK.task(0)).unwrap());
    ticks.await_len(1);
    queue.pause_schedule("fired").unwrap();
    eventually(|| queue.counts(TICK).is_ok_and(|counts| counts.completed == counts.total()));
    queue.shared_map("map").put("long", &long("value")).unwrap();
}

fn add_events(backend: &Backend) {
    let channels = PersistentChannels::<u64>::open(backend.location()).unwrap();
    let (events, emptied) = (channels.channel("events"), channels.channel("emptied"));
    events.publish_all([10, 20, 30, 40, 50]).unwrap();
    events.prune(Retention::count(3)).unwrap();
    events.set_cursor("reader", 4).unwrap();
    emptied.publish(0).unwrap();
    emptied.prune(Retention::count(0)).unwrap();
}

fn back_up(backend: &Backend) -> Backend {
    let copy = Backend::sqlite();
    connect(backend).execute("VACUUM INTO ?1", [copy.location()]).unwrap();
    copy
}

/// Adds what a node with handlers would not leave alone: half a job, a due timer and a staged task.
fn add_loose_ends(backend: &Backend, wide: TaskId) {
    let (client, file) = (backend.queue(1), connect(backend));
    // It refuses the second step, which changes the leaf that has the first step's job.
    let job = format!("x'02{:048x}'", u64::from(wide));
    file.execute_batch(&format!(
        "CREATE TRIGGER interrupt BEFORE UPDATE ON taskloom_leaves WHEN instr(old.cells, {job})
         BEGIN SELECT raise(FAIL, 'interrupted'); END",
    ))
    .unwrap();
    _ = client.cancel(wide);
    file.execute_batch("DROP TRIGGER interrupt").unwrap();
    client.submit(named("soon").after(MOMENT)).unwrap();
    client.submit(named("in the inbox")).unwrap();

    // The file is published, so the name of this machine is blanked.
    let host = client.nodes().unwrap()[0].host().as_bytes().to_owned();
    let node = "substr(key, 1, 1) = x'40'";
    let mut cell: Vec<u8> =
        file.query_row(&format!("SELECT value FROM taskloom_blobs WHERE {node}"), [], |row| row.get(0)).unwrap();
    let at = cell.windows(host.len()).position(|bytes| bytes == host).unwrap();
    cell[at..at + host.len()].fill(b'x');
    let (value, checksum) = cell.split_last_chunk_mut().unwrap();
    *checksum = crc32fast::hash(value).to_le_bytes();
    file.execute(&format!("UPDATE taskloom_blobs SET value = ?1 WHERE {node}"), [cell]).unwrap();
}

/// A backup that was taken while a node held two tasks. In the copy, that node is dead.
pub fn write() -> Backend {
    let live = Backend::sqlite();
    let (queue, client, (gate, held)) = (live.open(eager(4).lease(DAY)), live.queue(1), Gate::pair());
    queue.register_resumable(JOB, move |ctx, input| play(ctx, input, &held));
    let wide = add_jobs(&queue, &client);
    let (_watch, _lock) = (client.watch().unwrap(), client.try_lock("lock", CENTURY).unwrap());
    add_controls(&queue);
    add_events(&live);
    let copy = back_up(&live);
    gate.open();
    add_loose_ends(&copy, wide);
    back_up(&copy)
}
