//! Help, completions, and output that has nowhere to go.

use crate::process::run;
use crate::support::{Store, taskloom};
use taskloom::Status;

#[test]
fn every_command_has_help_and_a_place_in_the_manual() {
    let help = run(taskloom().arg("--help")).succeeds();
    let commands = help.text().lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let commands: Vec<_> = commands.collect();
    assert!(commands.len() >= 17, "{commands:?}");
    for name in commands {
        assert!(run(taskloom().args([name, "--help"])).succeeds().text().contains(&format!("Usage: taskloom {name}")));
        assert!(include_str!("../../docs/cli.md").contains(&format!("| `{name}")), "{name}");
    }
}

#[test]
fn a_mistake_gets_a_hint() {
    run(taskloom().arg("stat")).fails(2, "'stats'");
    run(taskloom().args(["list", "--status", "faild"])).fails(2, "similar value exists: 'failed'");
    for age in ["7", "-1h", "1month"] {
        run(taskloom().args(["purge", &format!("--older-than={age}")])).fails(2, "such as 500ms");
    }
}

#[test]
fn completions_need_no_store() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(run(taskloom().args(["completions", shell])).succeeds().text().contains("older-than"));
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end_that_leaves_no_work_undone() {
    let store = Store::new();
    let ids = [store.idle(&format!("\"{}\"", "x".repeat(100_000))), store.idle("2")];
    let cancel = format!("cancel {} {}", ids[0], ids[1]);
    for args in ["stats", "list --json", "--help", "completions bash", &cancel] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(run(store.command(args).stdout(writer)).succeeds().stderr, "");
    }
    assert_eq!(ids.map(|id| store.status(id)), [Status::Cancelled; 2]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    run(Store::new().command("stats").stdout(full)).fails(4, "No space left");
}
