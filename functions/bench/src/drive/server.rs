//! Runs a server as a child process, and measures what it uses.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Viewer, usage};

const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(300);
/// A server that uses less CPU time than this in one interval counts as idle.
const IDLE_CPU_SECONDS: f64 = 0.015;

/// A `braidcast serve` on a free loopback port, with an empty state of its own. It is killed when dropped.
pub struct Server {
    child: Child,
    folder: TempDir,
    pub viewer: Viewer,
}

impl Server {
    /// `configure` may add flags and variables. If it adds `--state`, that replaces the empty state.
    pub fn start(program: &Path, library: impl AsRef<OsStr>, configure: impl FnOnce(&mut Command)) -> Result<Self> {
        let folder = TempDir::new()?;
        let mut command = Command::new(program);
        command
            .arg("serve")
            .arg(library)
            .env_clear()
            .env("BRAIDCAST_LISTEN", "127.0.0.1:0")
            .env("BRAIDCAST_STATE", folder.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        configure(&mut command);
        let log = folder.path().join("log");
        let mut child = command.stdout(Stdio::piped()).stderr(std::fs::File::create(&log)?).spawn()?;
        let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let greeting = stdout.lines().next().transpose()?.unwrap_or_default();
        let viewer = Viewer::new(greeting.rsplit(' ').next().unwrap_or_default());
        Ok(Self { child, folder, viewer: viewer.with_context(|| std::fs::read_to_string(log).unwrap_or_default())? })
    }

    pub fn state(&self) -> &Path {
        self.folder.path()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns the server's resident bytes and its number of open files.
    pub fn footprint(&self) -> (u64, usize) {
        usage::footprint(self.child.id())
    }

    /// Returns the server's peak memory, not counting its workers.
    pub fn peak_bytes(&self) -> u64 {
        usage::peak_bytes(self.child.id())
    }

    pub fn workers(&self) -> Vec<u32> {
        usage::children(self.child.id())
    }

    /// The most memory that any one living worker has held.
    pub fn worker_peak_bytes(&self) -> u64 {
        self.workers().into_iter().map(usage::peak_bytes).max().unwrap_or(0)
    }

    /// Waits until the workers have no job left, including read-ahead.
    pub async fn until_idle(&self) -> Result<()> {
        while self.viewer.metric("jobs{").await? > 0.0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// Waits until the CPU time of the server and its workers stops rising, and returns it. So background work counts
    /// too.
    pub async fn settled_cpu_seconds(&self) -> f64 {
        let used = || self.workers().into_iter().chain([self.child.id()]).map(usage::cpu_seconds).sum::<f64>();
        let mut before = used();
        loop {
            tokio::time::sleep(IDLE_CHECK_INTERVAL).await;
            let now = used();
            if now - before < IDLE_CPU_SECONDS {
                return now;
            }
            before = now;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
