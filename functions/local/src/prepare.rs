//! The commands that fill and empty the cache. They work on the state directly, whether or not a server is running.

use std::time::Duration;

use anyhow::{bail, ensure};
use braidcast_http::{Access, AccessSettings};
use braidcast_merge::{Effort, Extent, Front, prepare, purge_cache};
use braidcast_stores::Location;
use braidcast_telemetry::LogFormat;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};

use crate::node::{Node, NodeSettings, StateSettings};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Prepare {
    /// Paths in the library [default: every video]
    keys: Vec<String>,

    /// Encode every segment, not just the opening
    #[arg(long, env = "BRAIDCAST_ALL")]
    all: bool,

    /// Which renditions to encode
    #[arg(long, env = "BRAIDCAST_EFFORT", default_value = "fast")]
    effort: Effort,

    /// The videos: a folder, or s3://BUCKET/PREFIX
    #[arg(long, env = "BRAIDCAST_LIBRARY", default_value = ".")]
    library: Location,

    #[command(flatten)]
    node: NodeSettings,
}

impl Prepare {
    pub async fn run(self, log_format: LogFormat) -> anyhow::Result<()> {
        let access = Access::new(&AccessSettings::default()).map_err(anyhow::Error::msg)?;
        let extent = if self.all { Extent::All } else { Extent::Opening };
        let Node { front, caretaker, .. } = self.node.start(self.library, access, log_format, |_| ()).await?;
        let front = Front::new(front);
        if let Some(caretaker) = &caretaker {
            caretaker.measure().await;
        }
        let keys = if self.keys.is_empty() { front.library.list_all().await? } else { self.keys };
        let mut failures = 0;
        for key in &keys {
            let bar = ProgressBar::no_length().with_message(key.clone());
            bar.set_style(ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} segments, {eta} left")?);
            let mut pause = FIRST_POLL;
            let outcome = loop {
                // Going on would be pointless, because a server would evict the segments that were prepared first.
                if let Some(full) = caretaker.as_ref().filter(|caretaker| caretaker.is_full()) {
                    bail!(
                        "{key:?} does not fit in the cache's {}: raise --cache-size, or free some disk space",
                        ByteSize(full.room()).display().si()
                    );
                }
                match prepare(&front, key, extent, self.effort, true).await {
                    Ok(preparation) if preparation.complete => break Ok(preparation.done),
                    Ok(preparation) => {
                        preparation.total.inspect(|total| bar.set_length(*total));
                        bar.set_position(preparation.done);
                    }
                    Err(problem) => break Err(problem),
                }
                tokio::time::sleep(pause).await;
                pause = pause.mul_f64(1.2).min(SLOWEST_POLL);
            };
            bar.finish_and_clear();
            match outcome {
                Ok(segments) => println!("{key}: {segments} segments ready"),
                Err(problem) => {
                    eprintln!("{problem}");
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, "{failures} of {} videos could not be prepared", keys.len());
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Purge {
    /// Paths in the library. The files themselves are not touched
    #[arg(required = true)]
    keys: Vec<String>,

    #[command(flatten)]
    state: StateSettings,
}

impl Purge {
    pub async fn run(self) -> anyhow::Result<()> {
        let state = self.state.open().await?;
        for key in self.keys {
            println!("{key}: removed {} blobs", purge_cache(&*state.blobs, &*state.records, &key).await?);
        }
        Ok(())
    }
}
