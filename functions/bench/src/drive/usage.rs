//! Reads processes' CPU time, memory and open files from Linux's `/proc`.

use std::fs;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Fields of `/proc/PID/stat`, counted from the one after the program's name.
const OWN_AND_REAPED_TICKS: Range<usize> = 11..15;
const REAPED_TICKS: Range<usize> = 13..15;

fn seconds(pid: u32, fields: Range<usize>) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let values = stat.rsplit_once(')').unwrap_or_default().1.split_whitespace().take(fields.end).skip(fields.start);
    values.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
}

pub fn cpu_seconds(pid: u32) -> f64 {
    seconds(pid, OWN_AND_REAPED_TICKS)
}

/// Returns the CPU time of the child processes that this process has waited for.
pub fn children_cpu_seconds() -> f64 {
    seconds(std::process::id(), REAPED_TICKS)
}

pub fn children(pid: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&child| status(child, "PPid:") == Some(pid.into())).collect()
}

pub fn peak_bytes(pid: u32) -> u64 {
    status(pid, "VmHWM:").unwrap_or(0) * 1024
}

pub fn footprint(pid: u32) -> (u64, usize) {
    let resident_bytes = status(pid, "VmRSS:").unwrap_or(0) * 1024;
    let open_files = fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count);
    (resident_bytes, open_files)
}

/// Runs a command, and returns its duration in milliseconds and its peak memory in megabytes.
pub async fn run_measured(command: &mut Command) -> anyhow::Result<(f64, f64)> {
    let began = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut peak = 0;
    while child.try_wait()?.is_none() {
        peak = peak.max(peak_bytes(child.id()));
        tokio::time::sleep((began.elapsed() / 50).min(Duration::from_millis(100))).await;
    }
    anyhow::ensure!(child.wait()?.success(), "{command:?} failed");
    Ok((began.elapsed().as_secs_f64() * 1e3, peak as f64 / 1e6))
}

fn status(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}
