//! Sends many tenants' webhooks, so that a busy or broken tenant does not hold up the others.
//!
//! `cargo run --release --example webhooks -- [EVENTS] [--limit TENANT=N]... [--db FILE]`
//!
//! Each line of the input is an event, and `debounce` is optional:
//!
//! ```json
//! {"tenant": "acme", "url": "https://acme.example/hook", "body": {"edited": 7}, "debounce": "doc-7"}
//! ```

use anyhow::{Context as _, bail, ensure};
use clap::{Parser, value_parser};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use signal_hook::consts::{SIGINT, SIGTERM};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, SystemTime};
use taskloom::{Context, Error, Failure, Kind, Limits, Listener, NewTask, Queue, TaskRecord};
use ureq::Agent;
use url::Url;

const WEBHOOK: Kind<Event> = Kind::new("webhook");
const SECOND: Duration = Duration::from_secs(1);
const WEEK: Duration = Duration::from_secs(7 * 86_400);

/// Whether a line was refused or an event was given up.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Event {
    tenant: String,
    url: String,
    body: Box<RawValue>,
    /// Of a burst of events with the same tenant, URL and name here, only the last is sent.
    debounce: Option<String>,
}

/// Posts each event at least once. It ends when the input has ended and all is sent, or on SIGTERM or Ctrl-C.
/// It posts to any address, so check URLs that come from strangers first.
#[derive(Clone, Parser)]
struct Args {
    /// JSON Lines with "tenant", "url", "body" and perhaps "debounce" [default: standard input]
    events: Option<PathBuf>,
    /// The SQLite file that keeps the events, so that the next run sends what this one leaves
    #[arg(long, value_name = "FILE", default_value = "webhooks.db")]
    db: PathBuf,
    /// The number of threads
    #[arg(long, value_name = "N", default_value_t = 8)]
    workers: usize,
    /// The most requests at once for each tenant; 1 also keeps its events in order
    #[arg(long, value_name = "N", default_value_t = 2)]
    concurrency: u32,
    /// One tenant's own concurrency, which --db keeps for later runs
    #[arg(long, value_name = "TENANT=N", value_parser = tenant_limit)]
    limit: Vec<(String, u32)>,
    /// How long a burst must be quiet before its last event is sent; one that goes on is sent after ten times this
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    debounce: u32,
    /// How long one request may take
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    /// Give an event up after this many failures
    #[arg(long, value_name = "N", default_value = "20")]
    attempts: NonZeroU32,
    /// Cut a longer Retry-After to this
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, value_parser = value_parser!(u32).range(1..))]
    longest_pause: u32,
    /// A 429 with a Retry-After does not count as a failure until the event is this old
    #[arg(long, value_name = "SECONDS", default_value_t = 86_400)]
    patience: u32,
}

fn tenant_limit(text: &str) -> anyhow::Result<(String, u32)> {
    let (tenant, limit) = text.rsplit_once('=').context("write it like acme=4")?;
    Ok((tenant.into(), limit.parse::<NonZeroU32>()?.get()))
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) if HAS_FAILED.load(Relaxed) => ExitCode::FAILURE,
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }

    let input: Box<dyn Read + Send> = match &args.events {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
        None => Box::new(io::stdin()),
    };
    let queue = Queue::builder().workers(args.workers).retention(WEEK).listener(Reporter).open(&args.db)?;
    queue.set_limits(WEBHOOK, Limits::new().concurrency_per_group(args.concurrency))?;
    for (tenant, limit) in &args.limit {
        queue.set_group_limits(WEBHOOK, tenant, Limits::new().concurrency(*limit))?;
    }
    let timeout = args.timeout * SECOND;
    let (agent, settings) = (agent(timeout), args.clone());
    queue.register(WEBHOOK, move |ctx, event| deliver(ctx, &agent, &settings, &event));

    // A signal does not interrupt a read, so the input has a thread of its own.
    let feeder = queue.clone();
    let work = thread::spawn(move || feed(&feeder, &args, input).and_then(|()| drain(&feeder)));
    while !work.is_finished() && !is_signalled.load(Relaxed) {
        thread::sleep(SECOND / 50);
    }
    let outcome = if work.is_finished() { work.join().expect("the input's thread does not panic") } else { Ok(()) };

    // The grace is longer than any request, so none is cut off and sent again.
    eprintln!("stopping");
    queue.shutdown(timeout + 5 * SECOND)?;
    eprintln!("{} left for the next run", queue.counts(WEBHOOK)?.queued);
    outcome
}

/// Says of each line that it is stored, or why it is not. After a stop, the lines past those are to be given again.
fn feed(queue: &Queue, args: &Args, input: impl Read) -> anyhow::Result<()> {
    for (number, line) in (1u64..).zip(BufReader::new(input).split(b'\n')) {
        let line = line.context("cannot read the events")?;
        if line.trim_ascii().is_empty() {
            continue;
        }
        match task(args, &line).map(|task| queue.submit(task)) {
            Ok(Ok(task)) => writeln!(io::stdout(), "line {number} is event {}", task.id())?,
            Ok(Err(error @ (Error::Store(_) | Error::Closed))) => bail!("line {number}: {error}"),
            Ok(Err(error)) => complain(format!("line {number} is refused: {error}")),
            Err(error) => complain(format!("line {number} is refused: {error:#}")),
        }
    }
    Ok(())
}

/// The group is all that fairness needs: groups take turns.
fn task(args: &Args, line: &[u8]) -> anyhow::Result<NewTask<Event, ()>> {
    let event: Event = serde_json::from_slice(line).context("it is not an event")?;
    let url = Url::parse(&event.url).context("its url is not valid")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "its url is not http or https");
    ensure!(!event.tenant.is_empty(), "its tenant is empty");

    let tenant = event.tenant.clone();
    let key = event.debounce.as_ref().map(|name| serde_json::json!([tenant, url.as_str(), name]).to_string());
    let task = WEBHOOK.task(Event { url: url.into(), ..event }).group(tenant).max_attempts(args.attempts.get());
    let quiet = args.debounce * SECOND;
    Ok(match key {
        Some(key) => task.replace(key).after(quiet).longest_wait(10 * quiet),
        None => task,
    })
}

/// `wait_idle` alone would not wait for a debounced event, whose first run lies in the future.
fn drain(queue: &Queue) -> anyhow::Result<()> {
    while queue.wait_idle()?.queued > 0 {
        thread::sleep(SECOND / 10);
    }
    Ok(())
}

/// Every try of an event has the same `Webhook-Id`, by which the receiver can tell a repeat.
fn deliver(ctx: &Context, agent: &Agent, args: &Args, event: &Event) -> Result<(), Failure> {
    let request = agent.post(&event.url).header("Webhook-Id", ctx.record().id().to_string());
    let response = request.content_type("application/json").send(event.body.get())?;

    let pause = response.headers().get("Retry-After").and_then(|value| retry_after(value.to_str().ok()?));
    let pause = pause.map(|pause| pause.clamp(SECOND, args.longest_pause * SECOND));
    let age = ctx.record().submitted_at().elapsed().unwrap_or_default();
    let failure = Failure::from(format!("the server answered {}", response.status()));
    match (response.status().as_u16(), pause) {
        (200..=299, _) => Ok(()),
        (429, Some(pause)) if age < args.patience * SECOND => Err(Failure::snooze(pause)),
        (408 | 429 | 500..=599, Some(pause)) => Err(failure.retry_after(pause)),
        (408 | 429 | 500..=599, None) => Err(failure),
        _ => Err(Failure::permanent(failure)),
    }
}

/// The header is a number of seconds or an HTTP date.
fn retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(value).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}

/// A redirect is not followed, since that would drop the body.
fn agent(timeout: Duration) -> Agent {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config = Agent::config_builder().timeout_global(Some(timeout)).max_redirects(0).http_status_as_error(false);
    config.user_agent("taskloom-webhooks").build().into()
}

struct Reporter;

impl Listener for Reporter {
    fn on_terminal(&self, task: &TaskRecord) {
        match task.output(WEBHOOK) {
            Ok(()) => _ = writeln!(io::stdout(), "event {} is delivered", task.id()),
            Err(error) => complain(format!("event {} is given up: {error}", task.id())),
        }
    }
}

/// The message may quote the input, which must not steer the terminal.
fn complain(message: String) {
    HAS_FAILED.store(true, Relaxed);
    eprintln!("{}", message.replace(char::is_control, " "));
}
