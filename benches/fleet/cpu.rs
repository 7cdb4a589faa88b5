//! The CPU time of processes.

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::{Pid, SysconfVar, sysconf};
use std::fs;
use std::time::Duration;

/// User and system time of all of a process's threads. Unlike the figures in `/proc`, it is not rounded to a tick.
pub fn of_process(pid: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into())
}

/// The same for a process and its children, those that have ended included.
pub fn of_family(pid: u32) -> Result<Duration> {
    let children =
        fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).context("list a server's children")?;
    // One that ends just now is among the ended, which are read afterwards.
    let living: Duration = children.split_whitespace().filter_map(|child| of_process(child.parse().ok()?).ok()).sum();
    Ok(of_process(pid)? + living + of_ended_children(pid)?)
}

fn of_ended_children(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The second field is the name, in brackets. The 16th and 17th are `cutime` and `cstime`.
    let (_, from_third) = stat.rsplit_once(')').context("a process's name")?;
    let ticks: f64 = from_third.split_whitespace().skip(13).take(2).map(str::parse::<f64>).sum::<Result<_, _>>()?;
    let ticks_a_second = sysconf(SysconfVar::CLK_TCK)?.context("the length of a tick")?;
    Ok(Duration::from_secs_f64(ticks / ticks_a_second as f64))
}
