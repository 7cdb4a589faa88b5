//! Persistent channels across real processes. Each test starts this program again to play its other part.

use crate::support::*;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};
use taskloom::channel::{ChannelRegistry, PersistentChannel, PersistentChannels};

const STORE: &str = "TASKLOOM_TEST_STORE";
const SAYS: &str = "child says ";

/// This test, running in another process, which is killed on drop.
struct Twin(Child);

impl Twin {
    /// In the twin, the path that it was started with.
    fn role() -> Option<PathBuf> {
        env::var_os(STORE).map(PathBuf::from)
    }

    fn start(path: &Path) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(STORE, path);
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn numbers(&mut self) -> impl Iterator<Item = u64> + use<> {
        let lines = BufReader::new(self.0.stdout.take().unwrap()).lines();
        lines.filter_map(|line| line.unwrap().split_once(SAYS)?.1.parse().ok())
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

fn open(path: &Path) -> PersistentChannel<u64> {
    PersistentChannels::open(path).unwrap().channel("test")
}

#[test]
fn a_subscriber_sees_the_events_of_processes_that_race_to_create_the_file() {
    if let Some(path) = Twin::role() {
        let channel = open(&path);
        return (0..50).for_each(|_| _ = channel.publish(std::process::id().into()).unwrap());
    }
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("events.db");
    let twins = [(); 3].map(|()| Twin::start(&path));
    let seen = take(&mut open(&path).events(0).unwrap(), 150);
    assert_accounted(&seen, 0, 150);
    for twin in &twins {
        assert_eq!(seen.iter().filter(|event| event.1 == u64::from(twin.0.id())).count(), 50);
    }
}

#[test]
fn every_acknowledged_event_survives_a_kill() {
    if let Some(path) = Twin::role() {
        let channel = open(&path);
        return (1..1_000_000).for_each(|n| println!("{SAYS}{}", channel.publish(n).unwrap()));
    }
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("events.db");
    let mut twin = Twin::start(&path);
    let mut acknowledged = twin.numbers();
    assert_eq!(acknowledged.nth(99), Some(100));
    drop(twin);
    let acknowledged = acknowledged.last().unwrap_or(100);
    let seen = drain(&mut open(&path).events(0).unwrap());
    assert!(seen.len() as u64 >= acknowledged);
    assert_eq!(seen, unbroken(1..=seen.len() as u64));
}

#[test]
fn a_killed_consumer_gets_the_event_that_it_had_not_finished() {
    if let Some(path) = Twin::role() {
        let hang_on_the_sixth = open(&path).consumer("mailer").subscribe(|event| {
            println!("{SAYS}{}", event.seq());
            thread::sleep(PATIENCE * u32::from(event.seq() == 6));
        });
        thread::sleep(PATIENCE);
        return drop(hang_on_the_sixth);
    }
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("events.db");
    let channel = open(&path);
    let mut twin = Twin::start(&path);
    let mut heard = twin.numbers();
    channel.publish_all(1..=5).unwrap();
    eventually(|| channel.cursor("mailer").unwrap() == 5);
    channel.publish_all(6..=8).unwrap();
    assert_eq!(heard.nth(5), Some(6));
    drop(twin);
    assert_eq!(drain(&mut channel.consumer("mailer").events().unwrap()), unbroken(6..=8));
}

/// In a process of its own, since other tests start threads.
#[test]
#[cfg(target_os = "linux")]
fn idle_channels_cost_no_threads() {
    if let Some(path) = Twin::role() {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let (registry, stored) = (ChannelRegistry::new(), open(&path));
        (0..1000).for_each(|n| _ = registry.channel(n.to_string()).publish(n));
        stored.publish(1).unwrap();
        assert_eq!(threads(), before);
        let subscriptions = [registry.channel("0").subscribe(0, |_| ()), stored.subscribe(0, |_| ())];
        assert!(threads() > before);
        drop(subscriptions);
        eventually(|| threads() == before);
        return println!("{SAYS}0");
    }
    let dir = tempfile::tempdir().unwrap();
    let mut twin = Twin::start(&dir.path().join("events.db"));
    assert_eq!(twin.numbers().next(), Some(0));
}
