//! Finding an example's program.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// The features of this test. Building with the same ones builds nothing twice.
#[allow(unexpected_cfgs)]
const FEATURES: &[(&str, bool)] = &[
    ("default", cfg!(feature = "default")),
    ("board", cfg!(feature = "board")),
    ("bundled", cfg!(feature = "bundled")),
    ("cli", cfg!(feature = "cli")),
    ("metrics", cfg!(feature = "metrics")),
    ("postgres", cfg!(feature = "postgres")),
    ("redis", cfg!(feature = "redis")),
    ("tracing", cfg!(feature = "tracing")),
];

/// A command that runs this example. Cargo is asked for it, since `cargo test --test …` builds no example.
pub fn example(name: &'static str) -> Command {
    static BUILT: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    Command::new(BUILT.lock().unwrap().entry(name).or_insert_with(|| build(name)))
}

fn build(name: &str) -> PathBuf {
    let features = FEATURES.iter().filter(|(_, on)| *on).flat_map(|(feature, _)| ["--features", feature]);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // Cargo sets these for a test, and `ring` is built again whenever they change.
    for (variable, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| variable.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(variable);
        }
    }
    cargo.args(["build", "--quiet", "--message-format=json-render-diagnostics", "--example", name]);
    cargo.arg("--no-default-features").args(features).args((!cfg!(debug_assertions)).then_some("--release"));
    let output = cargo.arg("--target-dir").args(Path::new(env!("CARGO_TARGET_TMPDIR")).parent()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let mut built = messages.map(Result::unwrap).filter(|message| message["target"]["name"] == name);
    built.find_map(|message| message["executable"].as_str().map(PathBuf::from)).unwrap()
}
