//! Changing a task that has not started.

use crate::support::*;
use taskloom::Limits;

const JOB: Kind<u32> = Kind::new("job");

fn run_in_order(queue: &Queue, count: usize) -> Vec<u32> {
    let (ran, log) = Log::pair();
    queue.register(JOB, move |_, n| Ok(_ = log.push(n)));
    ran.await_len(count)
}

on_every_backend!(
    fn a_new_priority_moves_a_ready_task(backend: &Backend) {
        let queue = backend.queue(1);
        let ids = [0, 1, 2, 3].map(|n| queue.submit(JOB.task(n)).unwrap().id());
        assert!(queue.set_priority(ids[2], 1).unwrap() && queue.set_priority(ids[0], -1).unwrap());
        assert_eq!(run_in_order(&queue, 4), [2, 1, 3, 0]);
        idle(&queue);
        assert!(!queue.set_priority(ids[2], 7).unwrap());
        assert_eq!(record(&queue, ids[2]).priority(), 1);
    }

    fn a_new_priority_moves_a_task_on_the_wait_list_of_its_group(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency_per_group(2)).unwrap();
        let ids = [0, 1, 2, 3, 4].map(|n| queue.submit(JOB.task(n).group("tenant")).unwrap().id());
        let running = queue.pop_many(JOB, 5).unwrap();
        assert_eq!(running.len(), 2);
        assert!(!queue.set_priority(ids[0], 9).unwrap() && queue.set_priority(ids[4], 1).unwrap());
        queue.finish_all(running.into_iter().map(|task| (task, ()))).unwrap();
        assert_eq!(run_in_order(&queue, 3), [4, 2, 3]);
    }

    fn a_new_priority_does_not_reorder_a_strict_group(backend: &Backend) {
        let queue = backend.queue(1);
        queue.set_limits(JOB, Limits::new().concurrency_per_group(1)).unwrap();
        let ids = [0, 1, 2].map(|n| queue.submit(JOB.task(n).group("account")).unwrap().id());
        assert!(queue.set_priority(ids[2], 1).unwrap());
        assert_eq!(run_in_order(&queue, 3), [0, 1, 2]);
    }
);
