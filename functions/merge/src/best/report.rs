//! Tells the operator what the best renditions have cost and saved.

use braidcast_media::{BEST_CODECS, Codec};
use braidcast_storage::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::Best;
use super::ledger::spent_this_month;
use super::standing::{Progress, Standing};

const LISTED_VIDEOS: usize = 100;

/// Amounts of money are in the currency of the prices. What was spent is a forecast, and what was saved an estimate.
#[derive(Serialize, ToSchema)]
pub struct BestReport {
    budget: f64,
    spent_this_month: f64,
    /// This and the next two cover every video that is still tracked, over all months.
    spent: f64,
    saved: f64,
    saved_bytes: u64,
    /// The hundred most watched of the videos that have best renditions, or are getting them.
    videos: Vec<BestVideo>,
    /// The chance that a viewer goes on after a first, a second and any later segment.
    stays: [f32; 3],
    /// The factors by which fast and best jobs have lately taken longer than the model says.
    fast_pace: f32,
    best_pace: f32,
}

#[derive(Serialize, ToSchema)]
struct BestVideo {
    key: String,
    /// Each view counts for half after two weeks.
    recent_views: f64,
    ladders: Vec<BestProgress>,
    spent: f64,
    saved: f64,
    saved_bytes: u64,
}

#[derive(Serialize, ToSchema)]
struct BestProgress {
    codec: Codec,
    /// The long segments that exist in every quality, from the start.
    made: u32,
    /// Work goes on until this many exist.
    ordered: u32,
    segments: u32,
    /// Why the work has stopped, if it failed.
    problem: Option<String>,
}

impl Best {
    pub async fn report(&self) -> Result<BestReport> {
        let batches = &self.jobs.batches;
        let standings = self.standings.all().await?;
        let habits = self.forecaster.habits.get().await;
        let saved_bytes: f64 = standings.iter().map(|standing| standing.saved_bytes).sum();
        let videos = standings.iter().filter_map(|standing| self.video_report(standing));
        Ok(BestReport {
            budget: self.settings.best_budget,
            spent_this_month: spent_this_month(&*batches.records, batches.now()).await?,
            spent: self.settings.cost_of_cpu(standings.iter().fold(0.0, |sum, each| sum + each.spent_cpu_seconds)),
            saved: self.settings.cost_of_bytes(saved_bytes.max(0.0)),
            saved_bytes: saved_bytes as u64,
            videos: videos.take(LISTED_VIDEOS).collect(),
            stays: habits.stays,
            fast_pace: habits.pace.fast,
            best_pace: habits.pace.best,
        })
    }

    fn video_report(&self, standing: &Standing) -> Option<BestVideo> {
        let ladder = |(codec, progress): (Codec, &Progress)| BestProgress {
            codec,
            made: progress.ladder.made,
            ordered: progress.order.as_ref().map_or(progress.ladder.made, |order| order.until),
            segments: progress.segments,
            problem: progress.pause.as_ref().map(|pause| pause.reason.clone()),
        };
        let begun = BEST_CODECS.into_iter().zip(&standing.progress).filter(|(_, progress)| progress.segments > 0);
        let ladders: Vec<BestProgress> = begun.map(ladder).collect();
        (!ladders.is_empty()).then(|| BestVideo {
            key: standing.video.clone(),
            recent_views: standing.audience.views(),
            ladders,
            spent: self.settings.cost_of_cpu(standing.spent_cpu_seconds),
            saved: self.settings.cost_of_bytes(standing.saved_bytes),
            saved_bytes: standing.saved_bytes as u64,
        })
    }
}
