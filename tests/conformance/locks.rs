//! Leased locks and their fencing numbers.

use crate::support::*;
use taskloom::Lock;
use taskloom::testing::TestQueue;

const GUARDED: Kind<u32> = Kind::new("guarded");
const HOUR: Duration = Duration::from_secs(3600);

fn lock(queue: &Queue) -> Option<Lock> {
    queue.try_lock("door", HOUR).unwrap()
}

#[track_caller]
fn await_lock(queue: &Queue) -> Lock {
    let mut taken = None;
    eventually(|| {
        taken = lock(queue);
        taken.is_some()
    });
    taken.unwrap()
}

#[test]
fn a_lease_lasts_its_length_from_the_last_renewal() {
    let queue = TestQueue::new();
    let held = lock(&queue).unwrap();
    queue.advance(HOUR * 2);
    assert!(held.renew().unwrap(), "nobody else has had it");
    queue.advance(HOUR - Duration::from_micros(1));
    assert!(lock(&queue).is_none());
    queue.advance(Duration::from_micros(1));
    assert!(lock(&queue).is_some());
    assert!(!held.renew().unwrap(), "somebody else has had it");
}

#[test]
fn abandoned_locks_are_deleted_as_others_are_taken() {
    let queue = TestQueue::new();
    let take = |name: &str, count, lease| -> Vec<_> {
        (0..count).map(|n| queue.try_lock(&format!("{name}{n}"), lease).unwrap().unwrap()).collect()
    };
    // The abandoned ones lie behind more live ones than one sweep looks at.
    let (live, abandoned) = (take("a", 200, HOUR * 9), take("b", 200, HOUR / 2));
    let late = take("c", 1, HOUR);
    queue.advance(HOUR + Duration::from_secs(1));
    (0..1000).for_each(|_| drop(lock(&queue).unwrap()));
    assert!(abandoned.iter().all(|lock| !lock.renew().unwrap()));
    assert!(live.iter().chain(&late).all(|lock| lock.renew().unwrap()));
    assert!(take("b", 1, HOUR)[0].fence() > late[0].fence());
}

#[test]
fn setting_the_clock_back_does_not_stretch_a_lease() {
    for back in [HOUR / 4, HOUR * 24] {
        let queue = TestQueue::new();
        queue.register(GUARDED, |_, _| Ok(()));
        let _held = lock(&queue).unwrap();
        queue.advance(HOUR / 2);
        queue.set_time(queue.now() - back);
        queue.advance(HOUR / 2);
        let _next = lock(&queue).unwrap();
        assert!(lock(&queue).is_none());
    }
}

on_every_backend!(
    fn a_lock_has_one_holder_and_each_has_a_higher_fence(backend: &Backend) {
        let queue = backend.queue(1);
        let first = lock(&queue).unwrap();
        assert!(lock(&queue).is_none() && queue.try_lock("window", HOUR).unwrap().is_some());
        let mut fences = vec![first.fence()];
        first.release().unwrap();
        fences.extend([(); 2].map(|()| lock(&queue).unwrap().fence()));
        assert!(fences.is_sorted_by(|a, b| a < b), "{fences:?}");
        assert!(queue.try_lock("", HOUR).is_err() && queue.try_lock("door", Duration::ZERO).is_err());
    }

    fn a_holder_whose_lease_ran_out_cannot_renew_or_release_the_next_one(backend: &Backend) {
        let queue = backend.queue(1);
        let stale = queue.try_lock("door", Duration::from_millis(10)).unwrap().unwrap();
        let next = await_lock(&queue);
        assert!(next.fence() > stale.fence() && !stale.renew().unwrap());
        stale.release().unwrap();
        assert!(lock(&queue).is_none() && next.renew().unwrap());
    }

    fn a_handler_that_panics_frees_its_lock(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(GUARDED, |ctx, _| panic!("holding {:?}", ctx.try_lock("door", HOUR)?.unwrap()));
        let error = failure(&queue.submit(GUARDED.task(0)).unwrap());
        assert!(error.contains("holding Lock") && lock(&queue).is_some());
    }
);

on_shared_backends!(
    fn tasks_on_several_nodes_take_turns_under_a_lock(backend: &Backend) {
        let (nodes, fences) = ([(); 2].map(|()| backend.queue(2)), Log::new());
        for node in &nodes {
            let (fences, weak) = (fences.clone(), node.downgrade());
            node.register(GUARDED, move |ctx, _| {
                let (held, map) = (await_lock(&weak.upgrade().unwrap()), ctx.shared_map("m"));
                map.put("count", &(map.get("count")?.unwrap_or(0) + 1))?;
                Ok(_ = fences.push(held.fence()))
            });
        }
        nodes[0].submit_all((0..30).map(|n| GUARDED.task(n))).unwrap();
        idle(&nodes[0]);
        assert_eq!(nodes[0].shared_map("m").get("count").unwrap(), Some(30));
        assert!(fences.all().is_sorted_by(|a, b| a < b));
    }

    fn the_lock_of_a_killed_process_is_free_after_its_lease(backend: &Backend) {
        let child = backend.child(|| {
            let queue = backend.queue(1);
            let held = queue.try_lock("door", Duration::from_millis(300)).unwrap().unwrap();
            say(held.fence());
            stay()
        });
        let queue = backend.queue(1);
        let fence: u64 = child().hear();
        assert!(await_lock(&queue).fence() > fence);
    }
);
