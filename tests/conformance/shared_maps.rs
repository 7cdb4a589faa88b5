//! Maps that are shared within a tree or under a name.

use crate::support::*;
use std::collections::HashMap;
use std::thread;
use taskloom::{Context, Failure, Filter, Limit, SharedMap};

const VISIT: Kind<u32> = Kind::new("visit");
const PROBE: Kind<(), Vec<bool>> = Kind::new("probe");

fn entries(map: &SharedMap<u32>) -> Vec<(String, u32)> {
    map.list().collect::<Result<_, _>>().unwrap()
}

fn increment(map: &SharedMap<u32>) -> taskloom::Result<()> {
    loop {
        let old = map.get("count")?;
        if map.compare_and_swap("count", old.as_ref(), Some(&(old.unwrap_or(0) + 1)))? {
            return Ok(());
        }
    }
}

/// Spawns a task for each neighbour that no task has won. From 0, this reaches all of 1 to 40.
fn visit(ctx: &mut Context, n: u32) -> Result<(), Failure> {
    let seen = ctx.tree_map();
    for next in [n + 1, n + 2, n * 2, n / 2].into_iter().filter(|next| (1..=40).contains(next)) {
        if seen.put_if_absent(&next.to_string(), &n)? {
            ctx.spawn(VISIT.task(next))?;
        }
    }
    Ok(())
}

#[track_caller]
fn assert_each_visited_once(queue: &Queue) {
    assert_eq!(idle(queue).completed, 41);
    let mut inputs: Vec<_> = queue.records(VISIT).map(|task| task.unwrap().input(VISIT).unwrap()).collect();
    inputs.sort();
    assert_eq!(inputs, (0..=40).collect::<Vec<_>>());
}

on_every_backend!(
    fn each_operation_does_what_it_says(backend: &Backend) {
        let queue = backend.queue(1);
        let (map, neighbour) = (queue.shared_map::<u32>("a"), queue.shared_map("ab"));
        neighbour.put("x", &9).unwrap();
        assert_eq!([1, 2].map(|n| map.put_if_absent("x", &n).unwrap()), [true, false]);
        let swap = |from: Option<u32>, to: Option<u32>| map.compare_and_swap("x", from.as_ref(), to.as_ref()).unwrap();
        assert_eq!([swap(None, Some(5)), swap(Some(2), None), swap(Some(1), Some(3))], [false, false, true]);
        assert_eq!((map.get("x").unwrap(), map.get("bx").unwrap()), (Some(3), None));
        assert!(swap(Some(3), None) && swap(None, Some(4)));
        map.put("", &0).unwrap();
        map.put("é\0", &7).unwrap();
        assert_eq!([(); 2].map(|()| map.remove("x").unwrap()), [true, false]);
        assert_eq!(entries(&map), [("".into(), 0), ("é\0".into(), 7)]);
        map.clear().unwrap();
        assert_eq!((entries(&map), entries(&neighbour)), (vec![], vec![("x".into(), 9)]));
    }

    fn bad_input_is_refused_and_changes_nothing(backend: &Backend) {
        let queue = backend.queue(1);
        let map = queue.shared_map::<String>("m");
        map.put("k", &"kept".into()).unwrap();
        assert!(matches!(map.put("k", &"x".repeat(256 << 10)), Err(Error::TooLarge(Limit::Shared))));
        assert!(matches!(map.get(&"k".repeat(1025)), Err(Error::TooLarge(Limit::Key))));
        assert!(matches!(queue.shared_map("m").put("k", &f64::NAN), Err(Error::Encode(_))));
        assert!(matches!(queue.shared_map("m").compare_and_swap("k", Some(&1), None), Err(Error::Decode(_))));
        assert!(matches!(queue.shared_map::<u32>("").list().collect::<Vec<_>>()[..], [Err(Error::Invalid(_))]));
        assert!(matches!(queue.tree_map("99".parse().unwrap()).put("k", &1), Err(Error::NotFound(_))));
        assert_eq!(map.get("k").unwrap().unwrap(), "kept");
    }

    fn a_swap_compares_values_and_not_their_text(backend: &Backend) {
        let queue = backend.queue(1);
        let (map, value) = (queue.shared_map("m"), || (0..50).map(|n| (n, n)).collect::<HashMap<u32, u32>>());
        map.put("k", &value()).unwrap();
        assert!(map.compare_and_swap("k", Some(&value()), None).unwrap());
    }

    fn list_and_clear_reach_past_one_page(backend: &Backend) {
        let queue = backend.queue(1);
        let map = queue.shared_map("m");
        for count in [256, 300] {
            let all: Vec<_> = (0..count).map(|n| (format!("{n:03}"), n)).collect();
            all.iter().rev().for_each(|(key, n)| map.put(key, n).unwrap());
            assert_eq!(entries(&map), all);
            map.clear().unwrap();
            assert_eq!(entries(&map), []);
        }
    }

    fn racing_tasks_spawn_one_child_for_each_key_although_each_fails_once(backend: &Backend) {
        let queue = backend.open(eager(4));
        queue.register(VISIT.max_attempts(2), |ctx, n| {
            visit(ctx, n)?;
            if ctx.attempt() == 1 { Err("after winning its keys".into()) } else { Ok(()) }
        });
        queue.submit(VISIT.task(0)).unwrap();
        assert_each_visited_once(&queue);
    }

    fn a_retry_wins_again_only_the_keys_that_were_never_committed_or_touched(backend: &Backend) {
        let queue = backend.open(eager(1));
        let outside = queue.shared_map("m");
        queue.register(PROBE.max_attempts(2), move |ctx, ()| {
            let map = ctx.shared_map("m");
            let win = |key| map.put_if_absent(key, &0).unwrap();
            if ctx.attempt() == 1 {
                for key in ["committed", "committed later"] {
                    assert!(win(key) && !win(key));
                    ctx.checkpoint()?;
                }
                assert!(win("open") && win("updated") && win("touched"));
                map.put("updated", &1)?;
                outside.put("touched", &1)?;
                return Err("before the next commit".into());
            }
            // A commit of this run confirms nothing of the last.
            ctx.checkpoint()?;
            Ok(["committed", "committed later", "open", "open", "updated", "touched"].map(win).into())
        });
        assert_eq!(output(&queue.submit(PROBE.task(())).unwrap()), [false, false, true, false, true, false]);
    }

    fn each_tree_has_its_own_map_until_it_is_purged_or_starts_afresh(backend: &Backend) {
        let queue = backend.queue(1);
        queue.register(VISIT, |ctx, n| {
            ctx.tree_map().put(&n.to_string(), &n)?;
            match n {
                0 => Ok(_ = ctx.spawn(VISIT.task(1))?),
                1 => Ok(()),
                _ => Err("so that its key starts it afresh".into()),
            }
        });
        let root = queue.submit(VISIT.task(0)).unwrap().id();
        let other = [2, 3].map(|n| (queue.submit(VISIT.task(n).key("k")).unwrap().id(), idle(&queue)).0)[1];
        let child = queue.children(root, None, 1).unwrap().records[0].id();
        assert_eq!(entries(&queue.tree_map(child)), [("0".into(), 0), ("1".into(), 1)]);
        assert_eq!(entries(&queue.tree_map(other)), [("3".into(), 3)]);
        queue.purge(&Filter::new()).unwrap();
        assert!(matches!(queue.tree_map::<u32>(root).get("0"), Err(Error::NotFound(_))));
    }

    fn a_cancelled_round_cannot_write(backend: &Backend) {
        let queue = backend.queue(1);
        let ((gate, held), (refused, log)) = (Gate::pair(), Log::pair());
        queue.shared_map("m").put("k", &1).unwrap();
        queue.register(VISIT, move |ctx, n| {
            held.pass();
            let map = ctx.shared_map("m");
            Ok(_ = log.push([map.put("k", &n), map.clear()].map(|write| matches!(write, Err(Error::Cancelled(_))))))
        });
        let task = queue.submit(VISIT.task(2)).unwrap();
        gate.await_arrivals(1);
        queue.cancel(task.id()).unwrap();
        gate.open();
        assert_eq!((refused.await_len(1)[0], queue.shared_map("m").get("k").unwrap()), ([true; 2], Some(1)));
    }
);

on_shared_backends!(
    fn swaps_from_tasks_and_callers_on_several_nodes_lose_no_update(backend: &Backend) {
        let nodes = [(); 2].map(|()| backend.queue(2));
        nodes.iter().for_each(|node| node.register(VISIT, |ctx, _| Ok(increment(&ctx.shared_map("m"))?)));
        nodes[0].submit_all((0..50).map(|n| VISIT.task(n))).unwrap();
        thread::scope(|scope| {
            for node in &nodes {
                scope.spawn(|| (0..25).for_each(|_| increment(&node.shared_map("m")).unwrap()));
            }
        });
        idle(&nodes[0]);
        assert_eq!(nodes[1].shared_map("m").get("count").unwrap(), Some(100));
    }

    fn a_kill_between_winning_a_key_and_committing_its_child_loses_no_work(backend: &Backend) {
        let child = backend.child(|| {
            let queue = backend.open(builder(1).lease(Duration::from_millis(500)));
            queue.register(VISIT, |ctx, n| {
                visit(ctx, n)?;
                if ctx.tree_map::<u32>().get("40")? == Some(n) {
                    say(n);
                    stay();
                }
                Ok(())
            });
            stay()
        });
        let queue = backend.queue(2);
        queue.submit(VISIT.task(0)).unwrap();
        child().hear::<u32>();
        queue.register(VISIT, visit);
        assert_each_visited_once(&queue);
    }
);
