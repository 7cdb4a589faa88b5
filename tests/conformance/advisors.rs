//! Advisors: policy around every submit and every round.

use crate::support::*;
use taskloom::{Advisor, Chain, Context, Json, Submission};

const JOB: Kind<u32, u32> = Kind::new("job");
const CHILD: Kind<u32> = Kind::new("child");

type Verdict = Result<Outcome<Json>, Failure>;

/// Rejects an input of 13, and adds 100 to any other.
struct Censor;

impl Advisor for Censor {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        let n: u32 = task.input().decode()?;
        if n == 13 {
            return Err("unlucky".into());
        }
        task.set_priority(if task.parent().is_some() { 2 } else { 1 });
        Ok(task.set_input(&(n + 100))?)
    }
}

/// A closure as an advisor with this order.
struct Around<F>(i32, F);

impl<F: Fn(&mut Context, Chain<'_>) -> Verdict + Send + Sync + 'static> Advisor for Around<F> {
    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Verdict {
        self.1(ctx, chain)
    }

    fn order(&self) -> i32 {
        self.0
    }
}

fn around(order: i32, advice: impl Fn(&mut Context, Chain<'_>) -> Verdict + Send + Sync + 'static) -> impl Advisor {
    Around(order, advice)
}

on_every_backend!(
    fn before_submit_changes_or_rejects_a_task_from_outside(backend: &Backend) {
        let queue = backend.open(builder(1).advisor(Censor));
        queue.register(JOB, |ctx, n| Ok(n + ctx.record().priority() as u32));
        assert_eq!(output(&queue.submit(JOB.task(5)).unwrap()), 106);
        assert!(matches!(queue.submit(JOB.task(13)), Err(Error::Rejected(why)) if why.message() == "unlucky"));
        let batch = queue.submit_all((11..20).map(|n| JOB.task(n)));
        assert!(matches!(batch, Err(Error::Batch { stored: 2, source }) if matches!(*source, Error::Rejected(_))));
        assert_eq!(idle(&queue).total(), 3);
    }

    fn an_output_that_an_advisor_makes_keeps_to_the_limits(backend: &Backend) {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let texts = [nested(127), nested(128), format!("\"{}\"", "x".repeat(16 << 20))];
        let cache = around(0, move |ctx, _| {
            Ok(Outcome::Done(serde_json::from_str(&texts[ctx.record().input_json().decode::<usize>()?])?))
        });
        let queue = backend.open(builder(1).advisor(cache));
        queue.register(JOB, |_, n| Ok(n));
        let ids = [0, 1, 2].map(|n| queue.submit(JOB.task(n).max_attempts(3)).unwrap().id());
        idle(&queue);
        let [kept, deep, large] = ids.map(|id| queue.get(id).unwrap().unwrap());
        assert_eq!(kept.output_json().unwrap().as_str(), nested(127));
        for (task, why) in [(deep, "127 levels"), (large, "16 MiB")] {
            assert_eq!((task.status(), task.failures().len()), (Status::Failed, 1));
            assert!(task.failures()[0].message().contains(why));
        }
    }

    fn before_submit_changes_or_rejects_what_a_round_starts(backend: &Backend) {
        let queue = backend.open(builder(1).advisor(Censor));
        queue.register(JOB, |ctx, _| {
            ctx.spawn(CHILD.task(1))?;
            ctx.submit(CHILD.task(2))?;
            let refusals = [ctx.spawn(CHILD.task(13)), ctx.submit(CHILD.task(13))];
            Ok(refusals.iter().filter(|refusal| matches!(refusal, Err(Error::Rejected(_)))).count() as u32)
        });
        assert_eq!(output(&queue.submit(JOB.task(0)).unwrap()), 2);
        let stored = queue.records(CHILD).map(Result::unwrap).map(|task| (task.input(CHILD).unwrap(), task.priority()));
        assert_eq!(Vec::from_iter(stored), [(101, 2), (102, 1)]);
    }

    fn every_round_is_wrapped_lowest_order_outermost_then_by_registration(backend: &Backend) {
        let (trace, log) = Log::pair();
        let named = |order, name: char| {
            let log = log.clone();
            around(order, move |ctx, chain| {
                log.push(name);
                chain.proceed(ctx).inspect(|_| _ = log.push(name.to_ascii_uppercase()))
            })
        };
        let shared = std::sync::Arc::new(named(-1, 'a'));
        let queue = backend
            .open(builder(1).advisor(named(5, 'd')).advisor(named(0, 'b')).advisor(shared).advisor(named(0, 'c')));
        let task = queue.submit(JOB.task(0)).unwrap();
        queue.register_resumable(JOB, move |ctx, n| {
            log.push('-');
            Ok(if ctx.is_resumed() { Outcome::Done(n) } else { Outcome::Suspend(Until::children()) })
        });
        output(&task);
        assert_eq!(String::from_iter(trace.all()), "abcd-DCBA".repeat(2));
    }

    fn an_advisor_may_skip_the_handler(backend: &Backend) {
        let queue = backend.open(builder(1).advisor(around(0, |_, _| Ok(Outcome::Done(Json::new(&42)?)))));
        queue.register(JOB, |_, _| Err("the handler ran".into()));
        assert_eq!(output(&queue.submit(JOB.task(0)).unwrap()), 42);
    }

    fn a_second_proceed_starts_from_the_last_commit(backend: &Backend) {
        let queue = backend.open(builder(1).advisor(around(0, |ctx, chain| {
            assert!(chain.proceed(ctx).is_err() && chain.proceed(ctx).is_ok());
            chain.proceed(ctx)
        })));
        let task = queue.submit(JOB.task(0)).unwrap();
        queue.notify(task.id(), &0).unwrap();
        let (seen, log) = Log::pair();
        queue.register(JOB, move |ctx, _| {
            if ctx.state::<u32>()?.is_none() {
                ctx.update_state(&10)?;
                ctx.spawn(CHILD.task(0))?;
                ctx.checkpoint()?;
            }
            let run = log.push((ctx.state::<u32>()?, ctx.messages::<u32>()?.len())) as u32;
            ctx.update_state(&run)?;
            ctx.spawn(CHILD.task(run))?;
            if run == 1 { Err("once".into()) } else { Ok(run) }
        });
        assert_eq!((output(&task), seen.all()), (3, vec![(Some(10), 1); 3]));
        assert_eq!(Vec::from_iter(queue.records(CHILD).map(|task| task.unwrap().input(CHILD).unwrap())), [0, 3]);
    }

    fn an_error_from_an_advisor_undoes_the_round_that_it_wrapped(backend: &Backend) {
        let veto = around(0, |ctx, chain| chain.proceed(ctx).and(Err("vetoed".into())));
        let queue = backend.open(builder(1).advisor(veto));
        queue.register(JOB, |ctx, n| Ok(ctx.spawn(CHILD.task(n)).map(|_| n)?));
        assert_eq!(failure(&queue.submit(JOB.task(0)).unwrap()), "vetoed");
        assert_eq!(queue.counts(CHILD).unwrap().total(), 0);
    }
);
