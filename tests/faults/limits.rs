//! Each stated limit, at it and just over, in a process whose memory is capped.

use crate::probe::*;
use crate::support::*;
use serde::{Serialize, Serializer};
use std::fmt;
use taskloom::channel::PersistentChannels;
use taskloom::{Filter, Json, Limit, Missed, NewTask, Schedule};

const TEXT: Kind<String, String> = Kind::new("text");
const UNIT: Kind<()> = Kind::new("unit");
const MIB: usize = 1 << 20;

/// A string whose JSON is this many bytes over the limit.
fn text(limit: Limit, over: usize) -> String {
    "x".repeat(limit.max() - 2 + over)
}

#[track_caller]
fn assert_over<T>(result: taskloom::Result<T>, limit: Limit) {
    let error = result.err();
    assert!(matches!(error, Some(Error::TooLarge(named)) if named == limit), "{error:?}");
}

#[test]
fn a_payload_and_an_output_may_have_16_mib() {
    capped(192, |backend| {
        let queue = backend.queue(1);
        queue.register(TEXT, |_, input| Ok(if input.is_empty() { text(Limit::Output, 1) } else { input }));
        assert_over(queue.submit(TEXT.task(text(Limit::Payload, 1))), Limit::Payload);
        assert!(output(&queue.submit(TEXT.task(text(Limit::Payload, 0))).unwrap()) == text(Limit::Output, 0));
        assert!(failure(&queue.submit(TEXT.task(String::new())).unwrap()).contains("the output is over the limit"));
    });
}

#[test]
fn a_message_and_a_state_may_have_16_mib() {
    capped(192, |backend| {
        let queue = backend.queue(1);
        let task = queue.submit(UNIT.task(())).unwrap();
        assert_over(queue.notify(task.id(), &text(Limit::Message, 1)), Limit::Message);
        queue.notify(task.id(), &text(Limit::Message, 0)).unwrap();
        queue.register(UNIT, |ctx, ()| {
            assert_over(ctx.update_state(&text(Limit::State, 1)), Limit::State);
            let message = ctx.messages::<String>()?.remove(0);
            Ok(ctx.update_state(&message)?)
        });
        output(&task);
        assert!(record(&queue, task.id()).state().unwrap() == Some(text(Limit::State, 0)));
    });
}

#[test]
fn an_event_may_have_16_mib_and_a_shared_value_256_kib() {
    capped(128, |backend| {
        let events = PersistentChannels::open(backend.location()).unwrap().channel("events");
        assert_over(events.publish(text(Limit::Event, 1)), Limit::Event);
        assert_eq!(events.publish(text(Limit::Event, 0)).unwrap(), 1);
        assert!(*events.events(0).unwrap().next().unwrap().unwrap().value() == text(Limit::Event, 0));

        let queue = backend.queue(1);
        let map = queue.shared_map("map");
        map.put("key", &text(Limit::Shared, 0)).unwrap();
        assert_over(map.put("key", &text(Limit::Shared, 1)), Limit::Shared);
        assert!(map.get("key").unwrap() == Some(text(Limit::Shared, 0)));
    });
}

#[test]
fn a_value_that_never_ends_is_refused_at_the_limit() {
    struct Endless;

    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(std::iter::repeat(&"x".repeat(1000)))
        }
    }

    capped(64, |backend| {
        let queue = backend.queue(1);
        assert_over(queue.submit(Kind::<Endless>::new("endless").task(Endless)), Limit::Payload);
        assert_eq!(queue.kinds().unwrap().len(), 0);
    });
}

#[test]
fn every_key_and_name_may_have_1_kib() {
    capped(64, |backend| {
        let (queue, channels) = (backend.queue(1), PersistentChannels::open(backend.location()).unwrap());
        let task = |kind: &str| NewTask::untyped(kind, Json::new(&()).unwrap());
        type Use<'a> = &'a dyn Fn(&str) -> taskloom::Result<()>;
        let uses: [(Limit, Use); 10] = [
            (Limit::Key, &|name| queue.submit(task("kind").key(name)).map(drop)),
            (Limit::Key, &|name| queue.shared_map("map").put(name, &0)),
            (Limit::Name, &|name| queue.submit(task(name)).map(drop)),
            (Limit::Name, &|name| queue.submit(task("kind").group(name)).map(drop)),
            (Limit::Name, &|name| queue.set_limits(name, taskloom::Limits::new().concurrency(1))),
            (Limit::Name, &|name| queue.schedule(name, Schedule::every(DAY), task("kind"))),
            (Limit::Name, &|name| queue.shared_map(name).put("key", &0)),
            (Limit::Name, &|name| queue.try_lock(name, DAY).map(drop)),
            (Limit::Name, &|name| channels.channel(name).publish(0).map(drop)),
            (Limit::Name, &|name| channels.channel("x".repeat(1024)).set_cursor(name, 1)),
        ];
        for (limit, call) in uses {
            call(&"x".repeat(1024)).unwrap();
            assert_over(call(&"x".repeat(1025)), limit);
        }
        queue.register(TEXT, |ctx, name| ctx.step(&name, || Ok(String::new())));
        let [fits, over] = [1024, 1025].map(|len| queue.submit(TEXT.task("x".repeat(len))).unwrap());
        output(&fits);
        assert!(failure(&over).contains("the name is over the limit"));
    });
}

#[test]
fn a_backfill_may_have_10_000_firings() {
    capped(64, |backend| {
        let queue = backend.queue(1);
        let define = |most| queue.schedule("s", Schedule::every(DAY).missed(Missed::Backfill(most)), UNIT.task(()));
        define(10_000).unwrap();
        assert!(matches!(define(10_001), Err(Error::Invalid(_))));
    });
}

#[test]
fn a_failure_is_cut_at_8_kib_a_line_and_at_16_causes() {
    #[derive(Debug)]
    struct Chain(usize, Option<Box<Chain>>);

    impl fmt::Display for Chain {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(&"x".repeat(self.0))
        }
    }

    impl std::error::Error for Chain {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(self.1.as_deref()?)
        }
    }

    const FAIL: Kind<(usize, usize)> = Kind::new("fail");
    capped(64, |backend| {
        let queue = backend.queue(1);
        queue.register(FAIL, |_, (len, causes)| {
            Err((0..causes).fold(Chain(len, None), |cause, _| Chain(len, Some(cause.into()))).into())
        });
        for (len, causes, ending) in [(8192, 16, ""), (8193, 17, "…"), (8 * MIB, 1000, "…")] {
            let task = queue.submit(FAIL.task((len, causes))).unwrap();
            failure(&task);
            let (kept, line) = (record(&queue, task.id()).failures().remove(0), "x".repeat(8192) + ending);
            assert!(kept.message() == line && kept.causes() == vec![line; 16]);
        }
    });
}

#[test]
fn a_page_has_2048_records_or_about_8_mib() {
    capped(64, |backend| {
        let queue = backend.queue(1);
        let page = |kind: &str| queue.list(&Filter::new().kind(kind), None, usize::MAX).unwrap();
        queue.submit_all((0..2048).map(|_| UNIT.task(()))).unwrap();
        assert_eq!(page("unit").records.len(), 2048);
        queue.submit(UNIT.task(())).unwrap();
        assert_eq!((page("unit").records.len(), queue.records(UNIT).count()), (2048, 2049));

        queue.submit_all((0..12).map(|_| TEXT.task("x".repeat(MIB)))).unwrap();
        assert!((7..=9).contains(&page("text").records.len()));
        assert_eq!(queue.records(TEXT).count(), 12);
    });
}

/// The cap is that of the threads' stacks, little of which is ever touched.
#[test]
fn a_pool_may_have_4096_workers() {
    capped(4096 * 2 + 512, |backend| {
        assert!(matches!(builder(4097).open(backend.location()), Err(Error::Invalid(_))));
        let queue = backend.queue(4096);
        queue.register(UNIT, |_, ()| Ok(()));
        output(&queue.submit(UNIT.task(())).unwrap());
        assert_eq!(queue.health().workers, 4096);
        assert!(own_status("VmHWM") < 256 << 10);
    });
}

#[test]
#[ignore = "slow in a debug build"]
fn a_round_may_commit_a_million_spawns_and_messages() {
    const FLOOD: Kind<()> = Kind::new("flood");
    capped(1536, |backend| {
        let queue = backend.queue(1);
        queue.register(FLOOD, |ctx, ()| {
            (0..999_998).try_for_each(|_| ctx.spawn(UNIT.task(())).map(drop))?;
            let other = ctx.submit(UNIT.task(()))?;
            ctx.notify(other, &())?;
            assert_over(ctx.spawn(UNIT.task(())), Limit::Spawns);
            assert_over(ctx.submit(UNIT.task(())), Limit::Spawns);
            assert_over(ctx.notify(other, &()), Limit::Spawns);
            ctx.checkpoint()?;
            Ok(ctx.spawn(UNIT.task(())).map(drop)?)
        });
        queue.submit(FLOOD.task(())).unwrap().wait().unwrap();
        assert_eq!(queue.counts(UNIT).unwrap().queued, 1_000_000);
    });
}
