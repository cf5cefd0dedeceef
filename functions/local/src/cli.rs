//! Parses the command line and runs the subcommand.

use std::process::ExitCode;
use std::time::Duration;

use braidcast_http::{Access, AccessSettings, Scope};
use braidcast_telemetry::{LogFormat, start_logs};
use braidcast_transcode::WorkerSettings;
use clap::{Parser, Subcommand};

use crate::{models, prepare, serve, tunnel};

const EXAMPLES: &str = "\
Examples:
  braidcast serve ~/Videos
  braidcast serve s3://films/public --listen 0.0.0.0:8080 --secret \"$SECRET\"
  braidcast sign talks/a.mp4 --expires 2h --secret \"$SECRET\"
  braidcast prepare --library ~/Videos --all talks/a.mp4
  braidcast fec send --listen 127.0.0.1:5000 --to studio.example.org:6000
  braidcast train recommend --data viewings.csv
  braidcast models rollback recommend";

/// Plays any video in a folder or bucket at once, encoding only what is watched
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// The form of the log on standard error
    #[arg(long, env = "BRAIDCAST_LOG_FORMAT", default_value = "text", global = true, help_heading = "Logs")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a library, with a console
    Serve(Box<serve::Serve>),
    /// Print the path of a video's master playlist, with a token for it
    Sign {
        /// The video's path in the library
        key: String,
        /// Also let the token record this user's viewings and read their recommendations
        #[arg(long)]
        user: Option<String>,
        /// How long the token lasts
        #[arg(long, env = "BRAIDCAST_EXPIRES", default_value = "12h", value_parser = humantime::parse_duration)]
        expires: Duration,
        #[command(flatten)]
        access: AccessSettings,
    },
    /// Index videos and encode their first segments, or all of their segments, for a warm start
    Prepare(prepare::Prepare),
    /// Remove everything that was cached for these videos
    Purge(prepare::Purge),
    /// A UDP tunnel with forward error correction
    #[command(subcommand)]
    Fec(tunnel::Tunnel),
    /// Fit a model to your own data, and make it current
    Train(models::Train),
    /// Retrain the models from the event log, and promote those that are clearly better
    Retrain(models::Retrain),
    /// Compare a model with its baselines
    Eval(models::Eval),
    /// List, promote and roll back versions of the models
    Models(models::Models),
    /// Run a benchmark on this machine
    Bench(braidcast_bench::Bench),
    /// One of a server's worker processes
    #[command(hide = true)]
    Worker(WorkerSettings),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logs(cli.log_format);
    let mut builder = match cli.command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build().map_err(anyhow::Error::from);
    match runtime.and_then(|runtime| runtime.block_on(run(cli.command, cli.log_format))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("braidcast: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command, log_format: LogFormat) -> anyhow::Result<()> {
    match command {
        Command::Serve(serve) => serve.run(log_format).await,
        Command::Sign { key, user, expires, access } => {
            let access = Access::new(&access).map_err(anyhow::Error::msg)?;
            anyhow::ensure!(access.keys().is_some(), "signing needs the server's --secret");
            let signed = braidcast_merge::Signed::new(&access, Scope { video: Some(key), user }, expires)?;
            println!("{}", signed.url.expect("it is for a video"));
            Ok(())
        }
        Command::Prepare(prepare) => prepare.run(log_format).await,
        Command::Purge(purge) => purge.run().await,
        Command::Train(train) => train.run().await,
        Command::Retrain(retrain) => retrain.run().await,
        Command::Eval(eval) => eval.run().await,
        Command::Fec(tunnel) => tunnel.run().await,
        Command::Models(models) => models.run().await,
        Command::Bench(bench) => bench.run().await,
        Command::Worker(settings) => braidcast_transcode::serve_pool(settings).await,
    }
}
