use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Viewer, usage};

/// A `braidcast serve` on a free loopback port, with an empty state of its own. It is killed when dropped.
pub struct Server {
    child: Child,
    folder: TempDir,
    pub viewer: Viewer,
}

impl Server {
    /// `configure` may add flags and variables; a `--state` of its own overrides the empty one.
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
        let greeting =
            BufReader::new(child.stdout.take().expect("it is piped")).lines().next().transpose()?.unwrap_or_default();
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

    /// Its resident bytes and open files.
    pub fn footprint(&self) -> (u64, usize) {
        usage::footprint(self.child.id())
    }

    /// The most memory that it has held, without its workers.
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

    /// The CPU time of the server and its workers, once it has stopped rising. Benchmarks use it to count all work.
    pub async fn settled_cpu_seconds(&self) -> f64 {
        let used = || self.workers().into_iter().chain([self.child.id()]).map(usage::cpu_seconds).sum::<f64>();
        let mut before = used();
        loop {
            tokio::time::sleep(Duration::from_millis(300)).await;
            let now = used();
            if now - std::mem::replace(&mut before, now) < 0.015 {
                return now;
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
