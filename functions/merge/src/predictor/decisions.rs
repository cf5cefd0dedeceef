//! Turns forecasts into decisions. Nothing here runs a model or reads a clock.

use braidcast_jobs::Forecast;
use braidcast_storage::WallTime;

use braidcast_jobs::limits::PLAYBACK_DEADLINE;

/// The chance that a viewer requests this segment in the next lower quality, by trail. Players switch most often just
/// after a start or a seek.
const SWITCHES: [f32; 3] = [0.2, 0.05, 0.02];
/// A job's fixed start-up time. A job that follows another on the same worker does not pay it.
const JOB_START_SECONDS: f32 = 0.03;
/// A task that would be late even alone may be delayed by this factor, for the sake of the saving.
const LATE_ANYWAY: f32 = 1.25;
/// A worker may spend this share of a segment's duration on it. The rest is for harder scenes, and for the audio.
const BUSIEST_SHARE: f32 = 0.75;

/// The CPU that workers have.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The cores that one job keeps busy.
    cores: f32,
    /// How much slower a job gets when another is started beside it.
    crowding: f32,
}

impl Capacity {
    /// Each job has a machine of its own.
    pub fn elastic(cores: usize) -> Self {
        Self { cores: 0.85 * cores.min(4) as f32, crowding: 1.0 }
    }

    /// All jobs run on one machine.
    pub fn shared(cores: usize) -> Self {
        Self { crowding: (8.0 / cores as f32).clamp(1.0, 2.0), ..Self::elastic(cores) }
    }

    /// Whether a job that takes `cpu_seconds` for each `seconds` of video stays ahead of its viewer.
    pub fn keeps_up(self, cpu_seconds: f32, seconds: f32) -> bool {
        JOB_START_SECONDS + cpu_seconds / self.cores <= BUSIEST_SHARE * seconds
    }

    fn seconds(self, job: &Forecast) -> f32 {
        JOB_START_SECONDS + job.cpu_seconds / self.cores
    }
}

/// The forecasts for an existing job, for a new task alone, and for the two merged.
pub struct Jobs {
    pub job: Forecast,
    pub new: Forecast,
    pub merged: Forecast,
}

/// Returns the seconds until a task is due. A speculative task counts as if a viewer had just requested it.
pub fn slack(due: Option<WallTime>, now: WallTime) -> f32 {
    due.map_or(PLAYBACK_DEADLINE.as_secs_f32(), |due| (due.0 - now.0) as f32 / 1000.0)
}

/// Whether merging saves CPU time and still lets every task meet its deadline.
pub fn merges(jobs: &Jobs, job_slack: f32, new_slack: f32, capacity: Capacity) -> bool {
    let bears = |own: &Forecast, slack: f32| {
        let apart = capacity.seconds(own) * capacity.crowding;
        capacity.seconds(&jobs.merged) <= if apart <= slack { slack } else { apart * LATE_ANYWAY }
    };
    jobs.merged.saving > 0.0 && bears(&jobs.job, job_slack) && bears(&jobs.new, new_slack)
}

/// Speculation pays if the expected cost of making the output later, alone, exceeds the cost that it adds now.
fn pays(chance: f32, alone: &Forecast, added_seconds: f32) -> bool {
    chance * (JOB_START_SECONDS + alone.cpu_seconds) > added_seconds
}

/// Returns how many segments to read ahead. `following_on` is the forecast for a segment that needs no catching up.
/// `later` holds the forecasts for the next segments, each made alone. The viewer goes on from one segment to the next
/// with the chance `stays`.
///
/// The next segment is always made. That hides the wait, and brings viewers of different qualities into one job.
pub fn read_ahead(following_on: &Forecast, later: &[Forecast], stays: f32, capacity: Capacity) -> u32 {
    let worth_it = |&(ahead, alone): &(i32, &Forecast)| {
        let chance = stays.powi(ahead);
        let late_on_demand = capacity.seconds(alone) > PLAYBACK_DEADLINE.as_secs_f32();
        ahead == 1 || pays(chance, alone, following_on.cpu_seconds) || (late_on_demand && chance > 0.5)
    };
    (1..).zip(later).take_while(worth_it).count() as u32
}

pub fn adds_neighbour(jobs: &Jobs, trail: u32, capacity: Capacity) -> bool {
    // Subtracting two forecasts would leave mostly their errors, so the added cost comes from the predicted saving.
    let added = (1.0 - jobs.merged.saving) * (jobs.job.cpu_seconds + jobs.new.cpu_seconds) - jobs.job.cpu_seconds;
    pays(SWITCHES[trail as usize], &jobs.new, added)
        && capacity.seconds(&jobs.merged) <= PLAYBACK_DEADLINE.as_secs_f32()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(cpu_seconds: f32) -> Forecast {
        Forecast { model: String::new(), outputs: Vec::new(), catch_up: 0, saving: 0.0, cpu_seconds }
    }

    fn jobs(job: f32, new: f32, merged: f32) -> Jobs {
        Jobs { job: cost(job), new: cost(new), merged: Forecast { saving: 1.0 - merged / (job + new), ..cost(merged) } }
    }

    #[test]
    fn it_merges_for_a_saving_and_splits_for_a_deadline() {
        let lambda = Capacity::elastic(2);
        assert!(merges(&jobs(1.0, 1.0, 1.6), 2.5, 2.5, lambda));
        assert!(!merges(&jobs(1.0, 1.0, 2.1), 2.5, 2.5, lambda), "no saving");
        assert!(!merges(&jobs(1.0, 9.0, 9.5), 2.5, 25.0, lambda), "a slow clip would hold the viewer up");
        assert!(!merges(&jobs(9.0, 1.0, 9.5), 25.0, 2.5, lambda), "and so it would if it came first");
        assert!(merges(&jobs(9.0, 9.0, 10.0), 2.5, 2.5, lambda), "both are late whatever is done");
    }

    #[test]
    fn a_small_machine_does_not_split_what_it_could_not_run_side_by_side() {
        let heavy = jobs(3.5, 3.0, 4.5);
        assert!(!merges(&heavy, 2.5, 2.5, Capacity::elastic(2)) && merges(&heavy, 2.5, 2.5, Capacity::shared(2)));
    }

    #[test]
    fn read_ahead_widens_with_the_chance_of_staying_and_stops_at_a_key_frame() {
        let ahead = |stays, later: &[f32]| {
            read_ahead(&cost(1.0), &later.iter().map(|cpu| cost(*cpu)).collect::<Vec<_>>(), stays, Capacity::elastic(2))
        };
        assert_eq!([0.7, 0.96].map(|stays| ahead(stays, &[1.2, 1.4, 1.6, 1.0, 1.2])), [1, 3]);
        assert_eq!([ahead(0.96, &[1.0, 1.0]), ahead(0.96, &[])], [1, 0]);
    }

    #[test]
    fn a_neighbour_is_added_only_where_decoding_is_nearly_all_of_its_cost() {
        let capacity = Capacity::elastic(2);
        assert!(adds_neighbour(&jobs(2.0, 1.8, 2.1), 0, capacity));
        assert!(
            !adds_neighbour(&jobs(2.0, 1.8, 2.1), 2, capacity) && !adds_neighbour(&jobs(0.4, 0.25, 0.55), 0, capacity)
        );
    }
}
