//! Runs the `ffmpeg` and `ffprobe` programs on `PATH`.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Runs in `folder`, with `arguments` split at white space, and returns the standard output.
pub fn ffmpeg(folder: &Path, arguments: &str) -> Result<Vec<u8>> {
    run("ffmpeg", folder, &format!("-y {arguments}"))
}

pub fn ffprobe(folder: &Path, arguments: &str) -> Result<serde_json::Value> {
    Ok(serde_json::from_slice(&run("ffprobe", folder, &format!("-of json {arguments}"))?)?)
}

fn run(program: &str, folder: &Path, arguments: &str) -> Result<Vec<u8>> {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null()).args(["-v", "error"]).args(arguments.split_whitespace());
    let output = command.output().with_context(|| format!("cannot run {program}: is it on PATH?"))?;
    ensure!(output.status.success(), "{program} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
