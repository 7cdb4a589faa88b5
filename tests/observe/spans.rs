//! The `tracing` advisor, under a real subscriber. A test queue runs its rounds on this thread, where that is in force.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use taskloom::observe::Tracing;
use taskloom::testing::TestQueue;
use taskloom::{Kind, NewTask, Queue};
use tracing::span::{Attributes, Id, Record};
use tracing::{Span, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Spawns a child with one less, and fails at 0.
const CHAIN: Kind<u32> = Kind::new("chain");

type Fields = BTreeMap<&'static str, String>;

/// The fields of each round's span, in order.
#[derive(Clone, Default)]
struct Rounds(Arc<Mutex<Vec<Fields>>>);

impl<S: Subscriber> Layer<S> for Rounds {
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if span.metadata().name() == "round" {
            self.0.lock().unwrap().push(Fields::new());
            self.on_record(id, &Record::new(span.values()), context);
        }
    }

    fn on_record(&self, _: &Id, values: &Record<'_>, _: Context<'_, S>) {
        let mut rounds = self.0.lock().unwrap();
        values.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            rounds.last_mut().unwrap().insert(field.name(), format!("{value:?}").replace('"', ""));
        });
    }
}

fn rounds_of(advisor: Tracing, task: NewTask<u32>) -> Vec<Fields> {
    let rounds = Rounds::default();
    tracing::subscriber::with_default(tracing_subscriber::registry().with(rounds.clone()), || {
        let queue = TestQueue::with(Queue::builder().advisor(advisor)).unwrap();
        queue.register(CHAIN, |ctx, n| {
            assert_eq!(Span::current().metadata().unwrap().name(), "round");
            Ok(ctx.spawn(CHAIN.task(n.checked_sub(1).ok_or("the end")?)).map(drop)?)
        });
        tracing::info_span!("request").in_scope(|| queue.submit(task).unwrap());
        queue.run();
    });
    rounds.0.lock().unwrap().clone()
}

#[test]
fn each_round_has_a_span_whose_parent_is_the_round_that_spawned_its_task() {
    let rounds = rounds_of(Tracing::new(), CHAIN.task(2));
    let each = |field| Vec::from_iter(rounds.iter().map(|round| round[field].as_str()));
    assert_eq!(each("outcome"), ["done", "done", "error"]);
    assert_eq!((each("kind"), each("attempt")), (vec!["chain"; 3], vec!["1"; 3]));
    assert_eq!(each("trace_id"), [each("trace_id")[0]; 3]);
    assert_eq!(each("parent_span_id")[1..], each("span_id")[..2]);
    assert_ne!(each("span_id")[0], each("span_id")[1]);
}

#[test]
fn a_traceparent_that_the_submitter_gives_is_carried_on_and_a_bad_one_begins_a_trace() {
    let (trace, span) = ("0123456789abcdef0123456789abcdef", "00000000000000a7");
    let rounds = rounds_of(Tracing::new(), CHAIN.task(1).meta("traceparent", format!("00-{trace}-{span}-01")));
    assert_eq!([&rounds[0]["trace_id"], &rounds[1]["trace_id"], &rounds[0]["parent_span_id"]], [trace, trace, span]);

    let rounds = rounds_of(Tracing::new(), CHAIN.task(1).meta("traceparent", "00-é-"));
    assert_eq!(rounds[0].get("parent_span_id"), None);
    assert_eq!(rounds[0]["trace_id"], rounds[1]["trace_id"]);
}

#[test]
fn a_propagator_carries_the_context_of_the_span_in_which_a_task_was_submitted() {
    let extracted = Arc::new(Mutex::new(Vec::new()));
    let log = extracted.clone();
    let advisor = Tracing::propagating(
        |span| Some(format!("from {}", span.metadata()?.name())),
        move |span, parent| log.lock().unwrap().push(format!("{} {parent}", span.metadata().unwrap().name())),
    );
    assert_eq!(rounds_of(advisor, CHAIN.task(1)).len(), 2);
    assert_eq!(*extracted.lock().unwrap(), ["round from request", "round from round"]);
}
