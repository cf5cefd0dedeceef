//! The benchmarks of `braidcast bench`. Those that need a server start this same program on loopback, with no cache.

mod all;
mod cached;
pub mod drive;
mod fec;
mod figures;
mod latency;
mod live;
mod long_sources;
mod merge;
mod original;
mod overload;
mod plot;
mod recommend;
mod scheduling;
mod tracker;
mod transcode;

use std::path::PathBuf;

use anyhow::Result;
pub use figures::{Figures, median};
pub use long_sources::make_source;
pub use recommend::write_log;

use crate::drive::{ONLY_ENCODED, Server};

#[derive(clap::Args)]
pub struct Bench {
    #[command(subcommand)]
    benchmark: Benchmark,

    /// Print the figures as JSON
    #[arg(long, env = "BRAIDCAST_JSON", global = true)]
    json: bool,

    /// Each figure is the median of this many runs
    #[arg(long, env = "BRAIDCAST_RUNS", default_value = "3", global = true, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    /// The time of every route, on a server and on the Lambda binaries, and of every command. Needs ffmpeg
    All,
    /// Mixed traffic at three times what the workers can encode, in three waves. Needs ffmpeg
    Soak {
        /// The length of each wave
        #[arg(long, default_value = "20")]
        seconds: u64,
    },
    /// CPU, bytes and seek time, compared with stock FFmpeg at equal SSIM. Needs ffmpeg
    Transcode {
        /// Short clips of constant frame rate [default: a generated one]
        clips: Vec<PathBuf>,
        /// Also draw the ratios, as SVG
        #[arg(long, value_name = "FILE")]
        plot: Option<PathBuf>,
    },
    /// CPU and seek time for an original of ten minutes, compared with `ffmpeg -c copy`. Needs ffmpeg
    Original,
    /// Time to the first encoded segment and memory, for sources of a minute and of two hours. Needs ffmpeg
    Length,
    /// Time to a cold segment at the far end of a 10 s GOP, in 1080p and 4K. Needs ffmpeg
    Seek,
    /// The rate at which a cached segment is served, compared with nginx. Needs ffmpeg and nginx
    Cached,
    /// The time until a live 720p upload is playable, and the cost of a large audience. Needs ffmpeg
    Live(live::LiveBench),
    /// Time jobs alone and merged, as data for `braidcast train merge`
    Merge(merge::MergeBench),
    /// Replay simulated audiences with no merging, with the simple rule and with the predictor
    Replay,
    /// Replay a simulated month with best renditions made never, always, by the policy and with hindsight
    Savings {
        #[arg(long, default_value = "300")]
        videos: usize,
        #[arg(long, default_value = "20000")]
        views: usize,
        #[command(flatten)]
        prices: braidcast_merge::BestSettings,
    },
    /// The time that one merge decision takes
    Decision,
    /// The time that a parity plan and a policy table take
    Fec,
    /// The rate at which one core sends and repairs packets of 1,200 bytes
    Codec,
    /// The recommender's training time, memory, start-up and latency, on a generated log of three million viewings
    Recommend {
        /// Multiply the size of the log by this
        #[arg(long, default_value = "1")]
        scale: f64,
    },
    /// The time that a peer's report takes, among 500 peers and 50,000
    Tracker,
    /// 5,000 viewers joining one swarm at once
    Crowd,
    /// A real stream through the FEC tunnel, over lossy and rate-limited links. Needs ffmpeg
    Tunnel {
        /// A trace of packet losses [default: a generated one]
        trace: Option<PathBuf>,
        #[arg(long, default_value = "60")]
        seconds: u32,
    },
}

impl Bench {
    pub async fn run(self) -> Result<()> {
        let figures = match self.benchmark {
            Benchmark::Transcode { clips, plot } => {
                let figures = transcode::run(&clips, self.runs).await?;
                if let Some(path) = plot {
                    std::fs::write(path, plot::ratios(&figures))?;
                }
                figures
            }
            Benchmark::All => all::run().await?,
            Benchmark::Soak { seconds } => overload::run(std::time::Duration::from_secs(seconds)).await?,
            Benchmark::Original => original::run(self.runs).await?,
            Benchmark::Length => long_sources::length(self.runs).await?,
            Benchmark::Seek => long_sources::seek(self.runs).await?,
            Benchmark::Cached => cached::run(self.runs).await?,
            Benchmark::Live(bench) => bench.run(self.runs).await?,
            Benchmark::Merge(bench) => Figures {
                columns: &["jobs"],
                rows: vec![("measured".into(), vec![bench.run(self.runs).await? as f64])],
            },
            Benchmark::Replay => scheduling::replay(self.runs).await?,
            Benchmark::Savings { videos, views, prices } => {
                scheduling::savings(videos, views, prices, self.runs).await?
            }
            Benchmark::Decision => scheduling::decision().await?,
            Benchmark::Fec => fec::plans().await?,
            Benchmark::Recommend { scale } => recommend::run(scale).await?,
            Benchmark::Tracker => tracker::decisions().await?,
            Benchmark::Crowd => tracker::crowd().await?,
            Benchmark::Codec => fec::codec(self.runs)?,
            Benchmark::Tunnel { trace, seconds } => fec::tunnel(trace, seconds).await?,
        };
        if self.json {
            println!("{:#}", figures.to_json());
        } else {
            print!("{figures}");
        }
        Ok(())
    }
}

/// Starts a server for benchmarks that never read the library.
fn empty_server() -> Result<Server> {
    let library = tempfile::tempdir()?;
    Server::start(&std::env::current_exe()?, library.path(), |_| ())
}

/// Starts a server with an empty cache, whose viewer is offered only encoded renditions. Also returns the CPU seconds
/// that it took to start.
async fn cold_server(library: &std::path::Path) -> Result<(Server, f64)> {
    let mut server = Server::start(&std::env::current_exe()?, library, |_| ())?;
    server.viewer.master_query = ONLY_ENCODED;
    let idle = server.settled_cpu_seconds().await;
    Ok((server, idle))
}
