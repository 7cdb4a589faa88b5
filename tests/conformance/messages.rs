//! Messages to tasks, from outside and from other tasks.

use crate::support::*;
use taskloom::Wake;

const INBOX: Kind<usize, Vec<Vec<u32>>> = Kind::new("inbox");
const JOB: Kind<u32> = Kind::new("job");
const UNHANDLED: Kind<()> = Kind::new("unhandled");

/// Registers a handler that collects each round's mail, until it has as many messages as its input says.
fn collect_mail(queue: &Queue, before_reading: impl Fn() + Send + Sync + 'static) {
    queue.register_resumable(INBOX, move |ctx, wanted| {
        before_reading();
        let mut rounds: Vec<Vec<u32>> = ctx.state()?.unwrap_or_default();
        rounds.push(ctx.messages()?);
        ctx.update_state(&rounds)?;
        Ok(if rounds.concat().len() < wanted { Outcome::Suspend(Until::notified()) } else { Outcome::Done(rounds) })
    });
}

on_every_backend!(
    fn a_message_from_outside_or_from_a_task_wakes_one_that_listens(backend: &Backend) {
        let queue = backend.queue(1);
        collect_mail(&queue, || ());
        let inbox = queue.submit(INBOX.task(2)).unwrap();
        idle(&queue);
        assert_eq!(queue.notify(inbox.id(), &1).unwrap(), Status::Suspended);
        idle(&queue);
        let to = inbox.id();
        queue.register(JOB, move |ctx, n| Ok(ctx.notify(to, &n)?));
        queue.submit(JOB.task(2)).unwrap();
        assert_eq!(output(&inbox), [vec![], vec![1], vec![2]]);
    }

    fn a_message_that_comes_mid_round_goes_to_the_next_and_keeps_the_task_from_parking(backend: &Backend) {
        let (queue, (gate, held)) = (backend.queue(1), Gate::pair());
        let inbox = queue.submit(INBOX.task(3)).unwrap();
        queue.notify(inbox.id(), &1).unwrap();
        collect_mail(&queue, move || held.pass());
        gate.await_arrivals(1);
        assert_eq!([2, 3].map(|n| queue.notify(inbox.id(), &n).unwrap()), [Status::Running; 2]);
        gate.open();
        assert_eq!(output(&inbox), [vec![1], vec![2, 3]]);
    }

    fn no_message_is_lost_or_read_twice_in_a_race_with_parking(backend: &Backend) {
        let queue = backend.queue(2);
        collect_mail(&queue, || ());
        let inbox = queue.submit(INBOX.task(200)).unwrap();
        (0..200).for_each(|n| _ = queue.notify(inbox.id(), &n).unwrap());
        assert_eq!(output(&inbox).concat(), Vec::from_iter(0..200));
    }

    fn mail_wakes_no_task_that_does_not_listen_and_stays_on_the_record(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register_resumable(JOB, |_, _| Ok(Outcome::Suspend(Until::elapsed(DAY))));
        let id = queue.submit(JOB.task(0)).unwrap().id();
        await_status(&queue, id, Status::Suspended);
        let claimed = record(&queue, id).started_at();
        queue.notify(id, &1).unwrap();
        assert_eq!((record(&queue, id).status(), record(&queue, id).started_at()), (Status::Suspended, claimed));
        queue.cancel(id).unwrap();
        assert_eq!(queue.notify(id, &2).unwrap(), Status::Cancelled);
        assert_eq!((queue.unread_messages::<u32>(id).unwrap(), record(&queue, id).unread_messages()), (vec![1, 2], 2));
    }

    fn a_message_wakes_a_task_once_and_leaves_its_join_open(backend: &Backend) {
        let queue = backend.queue(1);
        let (rounds, log) = Log::pair();
        queue.register_resumable(JOB, move |ctx, _| {
            log.push((ctx.woken_by(), ctx.still_open()?.len()));
            match ctx.woken_by() {
                None => _ = ctx.spawn(UNHANDLED.task(()))?,
                Some(Wake::Joined) => return Ok(Outcome::Done(())),
                Some(_) => {}
            }
            Ok(Outcome::Suspend(Until::children().or_notified()))
        });
        let task = queue.submit(JOB.task(0)).unwrap();
        queue.notify(task.id(), "never read").unwrap();
        rounds.await_len(2);
        await_status(&queue, task.id(), Status::Suspended);
        queue.cancel(queue.children(task.id(), None, 1).unwrap().records[0].id()).unwrap();
        output(&task);
        assert_eq!(rounds.all(), [(None, 0), (Some(Wake::Notified), 1), (Some(Wake::Joined), 0)]);
    }

    fn a_message_of_another_type_stays_unread_and_is_logged_once(backend: &Backend) {
        let (warnings, queue) = (warnings(), backend.queue(1));
        // Other tests share the log, so this task gets an id of its own.
        queue.submit_all((0..777).map(|_| UNHANDLED.task(()))).unwrap();
        let inbox = queue.submit(INBOX.task(2)).unwrap();
        queue.notify(inbox.id(), "no number").unwrap();
        collect_mail(&queue, || ());
        for n in [1, 2] {
            idle(&queue);
            queue.notify(inbox.id(), &n).unwrap();
        }
        assert_eq!(output(&inbox), [vec![], vec![1], vec![2]]);
        assert_eq!(queue.unread_messages::<String>(inbox.id()).unwrap(), ["no number"]);
        assert_eq!(record(&queue, inbox.id()).unread_messages(), 1);
        idle(&queue);
        let logged = warnings.all().into_iter().filter(|line| line.contains(&format!("task {} left", inbox.id())));
        assert!((1..=4).contains(&logged.count()), "once for each backend");
    }

    fn each_type_of_message_is_taken_by_its_own_call_in_any_round(backend: &Backend) {
        const SORT: Kind<(), (Vec<u32>, Vec<String>)> = Kind::new("sort");
        let queue = backend.queue(1);
        let task = queue.submit(SORT.task(())).unwrap();
        for n in [1, 2] {
            queue.notify(task.id(), &n.to_string()).unwrap();
            queue.notify(task.id(), &n).unwrap();
        }
        queue.register_resumable(SORT, |ctx, ()| {
            let Some(numbers) = ctx.state()? else {
                let numbers = [ctx.messages::<u32>()?, ctx.messages()?].concat();
                ctx.update_state(&numbers)?;
                ctx.checkpoint()?;
                assert_eq!(ctx.messages::<u32>()?, [0; 0]);
                return Ok(Outcome::Suspend(Until::elapsed(Duration::ZERO)));
            };
            Ok(Outcome::Done((numbers, ctx.messages()?)))
        });
        assert_eq!(output(&task), (vec![1, 2], vec!["1".to_owned(), "2".to_owned()]));
        assert_eq!(record(&queue, task.id()).unread_messages(), 0);
    }
);

on_shared_backends!(
    fn a_message_outlasts_a_restart_and_wakes_a_task_on_another_node(backend: &Backend) {
        let client = backend.queue(1);
        let inbox = client.submit(INBOX.task(3)).unwrap();
        for n in 1..=2 {
            client.notify(inbox.id(), &n).unwrap();
            let worker = backend.queue(1);
            collect_mail(&worker, || ());
            idle(&worker);
            if n == 2 {
                client.notify(inbox.id(), &3).unwrap();
                assert_eq!(output(&inbox), [[1], [2], [3]]);
            }
        }
    }
);
