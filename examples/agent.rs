//! An agent loop that survives a restart. A scripted model streams tokens on an ephemeral channel, its steps go
//! on a persistent one, its tools run as child tasks, and it waits for approval without holding a thread.
//!
//! ```text
//! cargo run --example agent -- agent.db run        # kill it at any point, and run it again
//! cargo run --example agent -- agent.db approve    # or deny; from another terminal, or while it is down
//! ```

use anyhow::{Context as _, ensure};
use clap::{Parser, Subcommand};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use taskloom::channel::{Channel, ChannelRegistry, PersistentChannel, PersistentChannels};
use taskloom::{Context, Error, Failure, Kind, Outcome, Queue, TaskId, Until};

const AGENT: Kind<String, String> = Kind::new("agent");
const TOOL: Kind<Tool, String> = Kind::new("tool").max_attempts(3);

/// Has a scripted agent refund an order.
#[derive(Parser)]
struct Args {
    /// The SQLite file that holds the run
    db: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the run, or go on with it. Steps go to standard output, and tokens to standard error
    Run {
        /// How long the model takes for each token
        #[arg(long, value_name = "MS", default_value_t = 80)]
        token_ms: u64,
    },
    /// Allow what the agent has asked to do
    Approve,
    /// Forbid it
    Deny,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Tool {
    FindOrder,
    Refund,
}

/// One entry of the transcript, which is the task's state.
#[derive(Debug, Serialize, Deserialize)]
enum Step {
    Called(Tool, TaskId),
    Returned(String),
    Asked(String),
    Decided(bool),
    Answered(String),
}

fn main() -> anyhow::Result<()> {
    let Args { db, command } = Args::parse();
    match command {
        Command::Run { token_ms } => run(&db, Duration::from_millis(token_ms)),
        Command::Approve => decide(&db, true),
        Command::Deny => decide(&db, false),
    }
}

fn run(db: &Path, pace: Duration) -> anyhow::Result<()> {
    let queue = Queue::builder().open(db)?;
    let tokens = ChannelRegistry::<String>::new().channel("tokens");
    let steps = PersistentChannels::<Step>::open(db)?.channel("steps");
    let token_view = tokens.subscribe(0, |token| _ = write!(io::stderr(), "{}", token.value()))?;
    // From 0, so a restart first shows the steps of earlier runs.
    let step_view = steps.subscribe(0, |step| _ = writeln!(io::stdout(), "{}. {}", step.seq(), step.value()))?;

    // A round runs at least once, so a real tool would pass `ctx.id()` on as its idempotency key.
    queue.register(TOOL, |ctx, tool| match tool {
        Tool::FindOrder => Ok("order 1042 cost $59 and arrived broken".into()),
        Tool::Refund => Ok(format!("refunded $59, receipt {}", ctx.id())),
    });
    let agent = Agent { tokens, steps, pace };
    queue.register_resumable(AGENT, move |ctx, _request| agent.round(ctx));

    // The key finds the run that an earlier process began.
    queue.submit(AGENT.task("Please refund order 1042.".into()).key("run"))?.wait()?;
    token_view.close()?;
    Ok(step_view.close()?)
}

/// Commands travel as messages, never over channels.
fn decide(db: &Path, approved: bool) -> anyhow::Result<()> {
    let queue = Queue::builder().open_existing(db)?;
    let run = queue.records(AGENT).next().context("no run has been started")??;
    let transcript: Vec<Step> = run.state()?.unwrap_or_default();
    ensure!(matches!(transcript.last(), Some(Step::Asked(_))), "the agent is not waiting for a decision");
    queue.notify(run.id(), &approved)?;
    Ok(())
}

struct Agent {
    tokens: Channel<String>,
    steps: PersistentChannel<Step>,
    pace: Duration,
}

impl Agent {
    /// Goes on from the last committed step until it has to wait.
    fn round(&self, ctx: &mut Context) -> Result<Outcome<String>, Failure> {
        let mut transcript: Vec<Step> = ctx.state()?.unwrap_or_default();
        loop {
            self.publish(ctx)?;
            let step = match transcript.last() {
                Some(Step::Called(_, id)) => match ctx.output_of(TOOL, *id) {
                    Err(Error::Unfinished(_)) => return Ok(Outcome::Suspend(Until::children())),
                    output => Step::Returned(output?),
                },
                Some(Step::Asked(_)) => match ctx.messages()?.pop() {
                    None => return Ok(Outcome::Suspend(Until::notified())),
                    Some(approved) => Step::Decided(approved),
                },
                Some(Step::Answered(answer)) => return Ok(Outcome::Done(answer.clone())),
                _ => self.think(ctx, &transcript)?,
            };
            transcript.push(step);
            // The step commits together with the child that it spawned or the message that it read.
            ctx.update_state(&transcript)?;
            ctx.checkpoint()?;
        }
    }

    /// Publishes the committed steps that the channel lacks. Step n is seq n, so a crash between a commit
    /// and this neither loses a step nor doubles one.
    fn publish(&self, ctx: &Context) -> taskloom::Result<u64> {
        let committed: Vec<Step> = ctx.state()?.unwrap_or_default();
        self.steps.publish_all(committed.into_iter().skip(self.steps.last_seq()? as usize))
    }

    /// The model: it follows a script, where a real one would be sent the transcript.
    fn think(&self, ctx: &mut Context, transcript: &[Step]) -> taskloom::Result<Step> {
        let mut call = |tool| ctx.spawn(TOOL.task(tool)).map(|id| Step::Called(tool, id));
        let (thought, step) = match transcript {
            [] => ("I should look the order up first.", call(Tool::FindOrder)?),
            [.., Step::Called(Tool::FindOrder, _), _] => {
                ("It arrived broken, but a refund needs a person's consent.", Step::Asked("Refund $59?".into()))
            }
            [.., Step::Decided(true)] => ("I may go ahead with the refund.", call(Tool::Refund)?),
            [.., Step::Decided(false)] => ("I must leave it.", Step::Answered("The refund was declined.".into())),
            _ => ("That settles it.", Step::Answered("Your $59 is on its way back.".into())),
        };
        for token in thought.split_inclusive(' ').chain(["\n"]) {
            std::thread::sleep(self.pace);
            self.tokens.publish(token.into());
        }
        Ok(step)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Called(tool, _) => write!(f, "calls {tool:?}"),
            Self::Returned(output) => write!(f, "gets {output:?}"),
            Self::Asked(question) => write!(f, "asks {question:?} (answer with `approve` or `deny`)"),
            Self::Decided(approved) => f.write_str(if *approved { "is approved" } else { "is denied" }),
            Self::Answered(answer) => write!(f, "answers {answer:?}"),
        }
    }
}
