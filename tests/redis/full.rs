//! A server that has reached its `maxmemory`.

use crate::racing::under_load;
use crate::support::redis::Server;
use crate::*;
use taskloom::Filter;

#[test]
fn a_backlog_that_filled_the_server_while_no_worker_ran_drains() {
    let server = Server::start("");
    let producer = client(&server.url());
    producer
        .submit_all((0..400).map(|_| NOTE.task(std::iter::repeat_with(fastrand::alphanumeric).take(10_000).collect())))
        .unwrap();
    let unwanted = producer.submit(DOUBLE.task(1)).unwrap();
    server.run::<()>("CONFIG SET maxmemory 4mb");
    assert_fault(producer.submit(DOUBLE.task(2)), StoreFault::Full, "maxmemory");

    assert!(producer.cancel(unwanted.id()).unwrap());
    let node = client(&server.url());
    node.register(NOTE, |_, _| Ok(()));
    assert_eq!(idle(&node).completed, 400);
    assert_eq!(producer.purge(&Filter::new()).unwrap(), 401);
    eventually(|| producer.submit(DOUBLE.task(3)).is_ok());
}

#[test]
fn a_full_server_refuses_new_tasks_and_events_whole_and_lets_running_work_finish() {
    const PARENT: Kind<(), u64> = Kind::new("parent");
    let server = Server::start("");
    let parent = client(&server.url());
    let task = parent.submit(PARENT.task(())).unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");

    let node = worker(&server.url());
    node.register_resumable(PARENT, |ctx, ()| {
        if ctx.is_resumed() {
            return Ok(Outcome::Done(7));
        }
        ctx.try_lock("report", DAY)?.expect("it is free").release()?;
        ctx.spawn(DOUBLE.task(1))?;
        ctx.submit(DOUBLE.task(2).key("follow-up"))?;
        Ok(Outcome::Suspend(Until::children()))
    });
    let refused = || NOTE.task("refused".into());
    for queue in [&parent, &node] {
        for task in [refused(), refused().key("key"), refused().group("group")] {
            assert_fault(queue.submit(task), StoreFault::Full, "maxmemory");
        }
    }
    assert_fault(channel(&server.url()).publish("refused".into()), StoreFault::Full, "maxmemory");
    assert_eq!(output(&task), 7);
    assert_eq!((idle(&node).completed, notes(&node).len()), (3, 0));
}

#[test]
fn a_full_server_drains_through_a_node_whose_own_submits_keep_being_refused() {
    let server = Server::start("");
    let node = client(&server.url());
    node.submit_all((0..200).map(|n| DOUBLE.task(n))).unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");
    let submit = || _ = assert_fault(node.submit(NOTE.task("refused".into())), StoreFault::Full, "maxmemory");
    under_load(&[&submit, &submit, &submit, &submit], || {
        node.register(DOUBLE, |_, n| Ok(n * 2));
        eventually(|| node.counts(DOUBLE).unwrap().completed == 200);
        assert_eq!(node.purge(&Filter::new()).unwrap(), 200);
    });
}

#[test]
fn purging_works_on_a_full_server_and_leaves_no_task_behind() {
    let server = Server::start("");
    let queue = client(&server.url());
    queue.register(NOTE, |_, _| Ok(()));
    queue.submit_all((0..100).map(|n| NOTE.task("x".repeat(n * 10)).key(n.to_string()))).unwrap();
    idle(&queue);
    queue.shutdown(PATIENCE).unwrap();
    server.run::<()>("CONFIG SET maxmemory 1");
    assert_eq!(client(&server.url()).purge(&Filter::new()).unwrap(), 100);
    assert_eq!(server.run::<u64>("HLEN {taskloom}:tasks:bundles"), 0);
    let cells: u64 = server.run("HLEN {taskloom}:tasks:values");
    assert!(cells < 3 && cells == server.run::<u64>("ZCARD {taskloom}:tasks:order"), "{cells}");
}
