//! Lost replies, dropped connections and restarts.

use crate::proxy::{Fault, Proxy};
use crate::support::redis::Server;
use crate::*;

const MARK: &str = "the marked one";

pub fn behind_proxy() -> (Server, Proxy) {
    let server = Server::start("");
    let proxy = Proxy::start(format!("127.0.0.1:{}", server.port), Duration::ZERO);
    (server, proxy)
}

#[test]
fn a_commit_whose_request_or_reply_is_lost_takes_effect_once() {
    for fault in [Fault::LoseRequest, Fault::LoseReply, Fault::Hold] {
        let (_server, proxy) = behind_proxy();
        let (queue, news) = (client(&proxy.url()), channel(&proxy.url()));
        // These load the scripts, so that the marked requests are ones that would run.
        queue.submit(NOTE.task("first".into())).unwrap();
        news.publish("first".into()).unwrap();
        let spring = || {
            assert!(proxy.has_sprung());
            assert!(fault != Fault::Hold || proxy.deliver_held() == "*0\r\n", "a late commit is turned down");
        };

        proxy.trap(MARK, fault, false);
        let id = queue.submit(NOTE.task(MARK.into())).unwrap().id();
        spring();
        assert_eq!(notes(&queue), ["first", MARK], "{fault:?}");
        assert_eq!(record(&queue, id).input(NOTE).unwrap(), MARK);

        proxy.trap(MARK, fault, false);
        assert_eq!(news.publish(MARK.into()).unwrap(), 2, "{fault:?}");
        spring();
        assert_eq!(news.publish("last".into()).unwrap(), 3);
    }
}

#[test]
fn an_outcome_whose_reply_is_lost_is_stored_once_with_its_children() {
    const PARENT: Kind<()> = Kind::new("parent");
    let (_server, proxy) = behind_proxy();
    let queue = worker(&proxy.url());
    assert_runs_tasks(&queue);
    let (runs, ran) = Log::pair();
    queue.register(PARENT, move |ctx, ()| {
        ran.push(());
        Ok(_ = ctx.spawn(NOTE.task(MARK.into()))?)
    });
    proxy.trap(MARK, Fault::LoseReply, false);
    output(&queue.submit(PARENT.task(())).unwrap());
    assert!(proxy.has_sprung());
    assert_eq!((notes(&queue), runs.all().len()), (vec![MARK.to_owned()], 1));
}

#[test]
fn listeners_hear_a_commit_that_was_in_doubt_if_and_only_if_it_took_effect() {
    for (fault, stored) in [(Fault::LoseReply, vec![MARK, "last"]), (Fault::LoseRequest, vec!["last"])] {
        let (_server, proxy) = behind_proxy();
        let (heard, log) = Log::pair();
        let listener = taskloom::listener_fn(move |_, task| _ = log.push(task.input(NOTE).unwrap()));
        let queue = builder(1).listener(listener).open(proxy.url()).unwrap();
        queue.submit(NOTE.task("first".into())).unwrap();
        proxy.trap(MARK, fault, true);
        assert_fault(queue.submit(NOTE.task(MARK.into())), StoreFault::InDoubt, "not confirmed");
        proxy.accept_again();
        eventually(|| queue.submit(NOTE.task("last".into())).is_ok());
        idle(&queue);
        assert_eq!(heard.all()[1..], stored);
        assert_eq!(notes(&queue)[1..], stored);
    }
}

#[test]
fn a_commit_that_cannot_be_settled_is_in_doubt_and_cannot_land_after_a_later_one() {
    let (_server, proxy) = behind_proxy();
    let queue = client(&proxy.url());
    queue.submit(NOTE.task("first".into())).unwrap();
    proxy.trap(MARK, Fault::Hold, true);
    assert_fault(queue.submit(NOTE.task(MARK.into())), StoreFault::InDoubt, "not confirmed");
    assert_fault(queue.submit(NOTE.task("never sent".into())), StoreFault::Unavailable, "Redis at");
    assert!(!queue.health().is_ok());
    proxy.accept_again();
    // This unit writes nothing, and yet what it saw must hold.
    assert_eq!(queue.requeue_failed(NOTE).unwrap(), 0);
    proxy.deliver_held();
    assert_eq!(notes(&queue), ["first"]);
    assert!(queue.health().is_ok());
}

#[test]
fn work_goes_on_through_flushed_scripts_and_dropped_connections() {
    let server = Server::start("");
    let (runs, ran) = Log::pair();
    let workers = [(); 2].map(|()| {
        let (queue, ran) = (client(&server.url()), ran.clone());
        queue.register(DOUBLE, move |_, n| Ok(ran.push(n) as u64));
        queue
    });
    let producer = client(&server.url());
    for round in 0..30 {
        producer.submit_all((0..100).map(|n| DOUBLE.task(round * 100 + n))).unwrap();
        server.run::<()>(["SCRIPT FLUSH", "CLIENT KILL TYPE normal", "CLIENT KILL TYPE pubsub"][round as usize % 3]);
    }
    assert_eq!(idle(&workers[0]).completed, 3000);
    let mut runs = runs.all();
    runs.sort();
    assert_eq!(runs, Vec::from_iter(0..3000));
}

#[test]
fn a_restart_loses_nothing_and_work_resumes_unaided() {
    let mut server = Server::start("appendfsync always");
    let (node, producer, news) = (client(&server.url()), client(&server.url()), channel(&server.url()));
    let gate = double_behind_gate(&node);
    let mut events = channel(&server.url()).events(0).unwrap();
    let tasks: Vec<_> = (0..20).map(|n| producer.submit(DOUBLE.task(n)).unwrap()).collect();
    news.publish("before".into()).unwrap();
    gate.await_arrivals(2);

    server.kill();
    gate.open();
    assert_fault(producer.submit(DOUBLE.task(99)), StoreFault::Unavailable, "Redis at");
    eventually(|| !node.health().is_ok());
    server.restart();

    assert!(tasks.iter().map(output).eq((0..20).map(|n| n * 2)));
    assert_eq!((idle(&node).completed, gate.await_arrivals(20)), (20, 20));
    assert_eq!(news.publish("after".into()).unwrap(), 2);
    for expected in ["before", "after"] {
        assert_eq!(events.next_timeout(PATIENCE).unwrap().value(), expected);
    }
    eventually(|| node.health().is_ok());
}

#[test]
fn a_server_that_forgets_everything_gives_no_id_out_again() {
    let mut server = Server::start("appendonly no");
    let queue = Queue::builder().durability(Durability::AsConfigured).open(server.url()).unwrap();
    let lost = queue.submit(NOTE.task("lost".into())).unwrap();
    server.restart();
    queue.register(DOUBLE, |_, n| Ok(n * 2));
    assert_runs_tasks(&queue);
    assert!(matches!(result(&lost), Err(Error::NotFound(_))));
}

#[test]
fn a_task_whose_outcome_the_server_lost_runs_again_on_the_node_that_lives_on() {
    let mut server = Server::start("appendonly no");
    let queue = builder(1).durability(Durability::AsConfigured).open(server.url()).unwrap();
    let gate = double_behind_gate(&queue);
    let task = queue.submit(DOUBLE.task(4)).unwrap();
    gate.await_arrivals(1);
    server.run::<()>("SAVE");
    gate.open();
    assert_eq!(output(&task), 8);
    server.restart();
    assert_eq!((idle(&queue).completed, gate.await_arrivals(2)), (1, 2));
}
