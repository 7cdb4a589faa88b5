//! A `tracing` span for each round, and the trace context that metadata carries from one to the next.

use crate::{Advisor, Chain, Context, Failure, Json, Outcome, Submission};
use std::cell::RefCell;
use std::fmt;
use tracing::Span;
use tracing::field::{Empty, display};

const TARGET: &str = "taskloom::task";
const TRACEPARENT: &str = "traceparent";

type Inject = dyn Fn(&Span) -> Option<String> + Send + Sync;
type Extract = dyn Fn(&Span, &str) + Send + Sync;

/// An [`Advisor`] that runs each round in a `tracing` span, and carries the trace from a submit to the task's rounds
/// and on to the tasks that those start, on any node.
///
/// The trace travels in the task's metadata as `traceparent`, in the form of W3C Trace Context. A submit that sets it
/// keeps it, and any other outside a round begins a trace. Give the advisor to the nodes that submit too.
///
/// The span is `round`, at info, with the target `taskloom::task`. Its fields are `task`, `kind`, `attempt`,
/// `trace_id`, `span_id`, `parent_span_id` and, at its end, `outcome`. A submit has an event at debug with the
/// `trace_id`, in the submitter's own span.
///
/// ```
/// let queue = taskloom::Queue::builder().advisor(taskloom::observe::Tracing::new()).in_memory()?;
/// # Ok::<(), taskloom::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Tracing {
    propagator: Option<(Box<Inject>, Box<Extract>)>,
}

impl Tracing {
    /// An advisor that makes its own ids.
    pub fn new() -> Self {
        Self::default()
    }

    /// An advisor for a subscriber that has ids of its own, as OpenTelemetry's layer does.
    ///
    /// `inject` gives the `traceparent` of the span in which a task is submitted. `extract` gives a round's span its
    /// parent, before the span is entered. The span then has no `span_id` field.
    pub fn propagating(
        inject: impl Fn(&Span) -> Option<String> + Send + Sync + 'static,
        extract: impl Fn(&Span, &str) + Send + Sync + 'static,
    ) -> Self {
        Self { propagator: Some((Box::new(inject), Box::new(extract))) }
    }
}

impl Advisor for Tracing {
    fn before_submit(&self, task: &mut Submission) -> Result<(), Failure> {
        let round = ROUND.try_with(|round| round.borrow().clone()).ok().flatten();
        let is_inherited = |given| round.as_ref().is_some_and(|round| round.received.as_deref() == Some(given));
        if task.meta(TRACEPARENT).is_none_or(is_inherited) {
            let traceparent = match &self.propagator {
                Some((inject, _)) => inject(&Span::current()),
                None => Some(round.map_or_else(TraceParent::new_trace, |round| round.own).to_string()),
            };
            traceparent.into_iter().for_each(|traceparent| task.set_meta(TRACEPARENT, traceparent));
        }
        let trace_id = task.meta(TRACEPARENT).and_then(TraceParent::parse).map(|parent| display(parent.trace_id()));
        tracing::debug!(target: TARGET, kind = task.kind(), trace_id, "submitting a task");
        Ok(())
    }

    fn around_execute(&self, ctx: &mut Context, chain: Chain<'_>) -> Result<Outcome<Json>, Failure> {
        let received = ctx.meta(TRACEPARENT).map(String::from);
        let parent = received.as_deref().and_then(TraceParent::parse);
        let own = parent.map_or_else(TraceParent::new_trace, TraceParent::new_span);
        let made = self.propagator.is_none().then_some(own);
        let span = tracing::info_span!(
            target: TARGET,
            parent: None,
            "round",
            task = %ctx.id(),
            kind = ctx.record().kind(),
            attempt = ctx.attempt(),
            trace_id = made.or(parent).map(|context| display(context.trace_id())),
            span_id = made.map(|own| display(own.span_id())),
            parent_span_id = parent.map(|parent| display(parent.span_id())),
            outcome = Empty,
        );
        if let Some(((_, extract), received)) = self.propagator.as_ref().zip(received.as_deref()) {
            extract(&span, received);
        }
        let _entered = Entered(ROUND.replace(Some(Round { received, own })));
        let result = span.in_scope(|| chain.proceed(ctx));
        let outcome = match &result {
            Ok(Outcome::Done(_)) => "done",
            Ok(Outcome::Suspend(_)) => "suspended",
            Err(_) => "error",
        };
        span.record("outcome", outcome);
        result
    }

    /// Just inside a [`LogContext`](super::LogContext).
    fn order(&self) -> i32 {
        i32::MIN + 1
    }
}

impl fmt::Debug for Tracing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracing").finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Round {
    /// Its task's `traceparent`, which each child has until it is given that of the round.
    received: Option<String>,
    own: TraceParent,
}

thread_local! {
    static ROUND: RefCell<Option<Round>> = const { RefCell::new(None) };
}

/// Puts the outer round back when it is dropped. A test queue can run one round inside another.
struct Entered(Option<Round>);

impl Drop for Entered {
    fn drop(&mut self) {
        ROUND.set(self.0.take());
    }
}

/// Neither id is 0.
#[derive(Clone, Copy)]
struct TraceParent {
    trace: u128,
    span: u64,
    flags: u8,
}

impl TraceParent {
    const SAMPLED: u8 = 1;

    fn new_trace() -> Self {
        Self { trace: fastrand::u128(1..), span: fastrand::u64(1..), flags: Self::SAMPLED }
    }

    fn new_span(self) -> Self {
        Self { span: fastrand::u64(1..), ..self }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let [_version] = bytes(parts.next())?;
        let trace = u128::from_be_bytes(bytes(parts.next())?);
        let span = u64::from_be_bytes(bytes(parts.next())?);
        let [flags] = bytes(parts.next())?;
        (trace != 0 && span != 0).then_some(Self { trace, span, flags })
    }

    fn trace_id(self) -> String {
        format!("{:032x}", self.trace)
    }

    fn span_id(self) -> String {
        format!("{:016x}", self.span)
    }
}

fn bytes<const N: usize>(digits: Option<&str>) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits?, &mut bytes).ok().map(|()| bytes)
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-{:02x}", self.trace_id(), self.span_id(), self.flags)
    }
}
