//! A terminal view of a running queue, fed by the bridge: a bar for each running task, and a line for each end.
//!
//! `cargo run --example live_view -- [--videos N] [--frame-ms MS]`

use clap::Parser;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;
use taskloom::channel::{ChannelRegistry, Event};
use taskloom::observe::{Bridge, TaskEvent};
use taskloom::{Kind, Queue, TaskId, Transition};

const ENCODE: Kind<u32> = Kind::new("encode").max_attempts(2);
const FRAMES: u64 = 40;

/// Runs a made-up batch of video encodes, some of which fail once, and shows it live.
#[derive(Parser)]
struct Args {
    /// How many tasks to run
    #[arg(long, value_name = "N", default_value_t = 24)]
    videos: u32,
    /// How long each of a video's 40 frames takes
    #[arg(long, value_name = "MS", default_value_t = 25)]
    frame_ms: u64,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let registry = ChannelRegistry::new();
    let queue = Queue::builder().workers(4).listener(Bridge::ephemeral(&registry, "tasks")).in_memory()?;

    // The view has a thread of its own. If the terminal stalls, the view loses events and the queue goes on.
    let mut view = View::new()?;
    let viewer = registry.channel("tasks").subscribe(0, move |event| view.show(event))?;

    // The handler knows nothing of the view.
    queue.register(ENCODE, move |ctx, video| {
        for frame in 1..=FRAMES {
            std::thread::sleep(Duration::from_millis(args.frame_ms));
            if video % 5 == 0 && frame == FRAMES / 2 && ctx.attempt() == 1 {
                return Err("the encoder lost its input".into());
            }
            ctx.update_state(&frame)?;
        }
        Ok(())
    });
    queue.submit_all((1..=args.videos).map(|video| ENCODE.task(video)))?;

    let counts = queue.wait_idle()?;
    viewer.close()?;
    Ok(writeln!(io::stdout(), "{} completed, {} failed", counts.completed, counts.failed)?)
}

struct View {
    screen: MultiProgress,
    style: ProgressStyle,
    bars: HashMap<TaskId, ProgressBar>,
}

impl View {
    fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{prefix:24} {wide_bar} {pos:>2}/{len}")?;
        Ok(Self { screen: MultiProgress::new(), style, bars: HashMap::new() })
    }

    fn show(&mut self, event: &Event<TaskEvent>) {
        if event.missed() > 0 {
            // Some bars may be of tasks that have ended. The others come back with their next event.
            self.bars.clear();
            self.say(format_args!("({} events missed)", event.missed()));
        }
        let task = event.value().task();
        match event.value().transition() {
            Transition::Started | Transition::StateChanged => {
                let bar = self.bars.entry(task.id()).or_insert_with(|| {
                    let name = format!("task {}, attempt {}", task.id(), task.attempt());
                    self.screen.add(ProgressBar::new(FRAMES).with_style(self.style.clone()).with_prefix(name))
                });
                bar.set_position(task.state().ok().flatten().unwrap_or(0));
            }
            Transition::Requeued => {
                self.bars.remove(&task.id());
                let why = task.failures().pop().map(|failure| failure.to_string()).unwrap_or_default();
                self.say(format_args!("task {} will be retried: {why:?}", task.id()));
            }
            Transition::Terminal => {
                self.bars.remove(&task.id());
                self.say(format_args!("task {} {}", task.id(), task.status()));
            }
            _ => {}
        }
    }

    /// A reader that has gone away is no reason to stop the work.
    fn say(&self, line: std::fmt::Arguments<'_>) {
        let _ = self.screen.suspend(|| writeln!(io::stdout(), "{line}"));
    }
}
