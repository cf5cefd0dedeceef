use std::time::Duration;

use humantime::parse_duration;

#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Jobs")]
pub struct Timing {
    /// How long a job may take to reach a worker before it is started again
    #[arg(long, env = "BRAIDCAST_START_DEADLINE", default_value = "2s", value_parser = parse_duration)]
    pub start_deadline: Duration,

    /// How long a silent worker keeps its job
    #[arg(long, env = "BRAIDCAST_LEASE", default_value = "3s", value_parser = parse_duration)]
    pub lease: Duration,

    /// How long a worker may make no progress before it gives the job up and exits
    #[arg(long, env = "BRAIDCAST_STALL", default_value = "15s", value_parser = parse_duration)]
    pub stall: Duration,
}

impl Timing {
    /// The deadline doubles with each launch, so that a long queue does not fill up with copies of the same job.
    pub(crate) fn start_deadline_of(&self, generation: u8) -> Duration {
        self.start_deadline * (1 << generation.min(3))
    }
}
