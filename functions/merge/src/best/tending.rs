//! The work that happens on a schedule: learning from traffic, deciding what to order, and keeping jobs running.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use braidcast_http::{Explain, Problem};
use braidcast_jobs::WaitError::{Failed, NotYet};
use braidcast_jobs::{Failure, FailureKind};
use braidcast_media::{BestLadder, Output, SegmentIndex};
use braidcast_storage::Result;
use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::Best;
use super::plan::Forecasts;
use super::progress::Orderer;
use super::standing::{Progress, Standing};
use super::work::Work;
use crate::audience::Habits;
use crate::library::Video;
use crate::limits::INFO_PATIENCE;

/// A round stops here, within the time that Lambda gives a front. What it has not reached stays for the next.
const ROUND_PATIENCE: Duration = Duration::from_secs(20);
const REVIEWS_AT_ONCE: usize = 4;
/// An order covers at most this many segments, or else takes the ladder to this many times its length. Then the plan
/// is checked against the measured bytes, and other videos' openings get their turn.
const FIRST_ORDER_SEGMENTS: u32 = 8;
const GROWTH_PER_ORDER: u32 = 4;

impl Best {
    /// Whether [`Self::tend`] has something to do that this front knows of.
    pub fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    /// Any number of fronts may do this at any time.
    pub async fn tend(&self) -> Result<()> {
        let deadline = Instant::now() + ROUND_PATIENCE;
        self.has_news.store(false, Relaxed);
        let standings = self.standings.all().await?;
        let running = self.oldest_orders(&standings);
        let mut due: Vec<&Standing> =
            standings.iter().filter(|each| each.needs_review || running.contains_key(&*each.video)).collect();
        due.sort_by_key(|standing| !running.contains_key(&*standing.video));
        self.learn(&standings).await?;
        let reviews: Vec<_> =
            due.iter().map(|standing| self.logging(&standing.video, self.review(&standing.video))).collect();
        let reviews = stream::iter(reviews).buffer_unordered(REVIEWS_AT_ONCE).count();
        if timeout_at(deadline, reviews).await.is_err() {
            self.has_news.store(true, Relaxed);
        }
        let standings = if due.is_empty() { standings } else { self.standings.all().await? };
        for (video, codecs) in self.oldest_orders(&standings) {
            self.has_news.store(true, Relaxed);
            self.logging(video, self.keep_running(video, codecs)).await;
        }
        Ok(())
    }

    async fn logging(&self, video: &str, work: impl Future<Output = Result<(), Problem>>) {
        if let Err(problem) = work.await {
            tracing::warn!(video, %problem, "could not tend the best renditions");
        }
    }

    /// The codecs whose orders may run, by video.
    fn oldest_orders<'a>(&self, standings: &'a [Standing]) -> HashMap<&'a str, Vec<usize>> {
        let mut orders = Vec::new();
        for standing in standings {
            for (codec, progress) in standing.progress.iter().enumerate() {
                orders.extend(progress.order.as_ref().map(|order| (order.placed, &*standing.video, codec)));
            }
        }
        orders.sort_unstable();
        let mut by_video: HashMap<_, Vec<_>> = HashMap::new();
        for (_, video, codec) in orders.into_iter().take(self.settings.best_jobs.get()) {
            by_video.entry(video).or_default().push(codec);
        }
        by_video
    }

    async fn learn(&self, standings: &[Standing]) -> Result<()> {
        let before = self.forecaster.habits.get().await;
        let pace = self.forecaster.measure_pace(before.pace).await?;
        let audiences: Vec<_> = standings.iter().map(|standing| &standing.audience).collect();
        let habits = Habits::learnt_from(&audiences, pace);
        if habits == *before { Ok(()) } else { self.forecaster.habits.set(habits).await }
    }

    /// Returns `None` if the file cannot be worked on at present. Its standing stays, because it may be back soon.
    async fn open(&self, key: &str) -> Result<Option<Video>, Problem> {
        let found = match self.library.find(key).await {
            Ok(Some(source)) => self.library.final_of(source, Instant::now() + INFO_PATIENCE).await.map(Some),
            Ok(None) => Ok(None),
            Err(problem) => Err(Failed(Failure::internal(problem))),
        };
        let now = self.jobs.batches.now();
        match found {
            Ok(Some(video)) if video.description.video.is_some() => return Ok(Some(video)),
            Ok(_) | Err(Failed(Failure { kind: FailureKind::Unplayable | FailureKind::Gone, .. })) => {
                let cancel = |standing: &mut Standing| {
                    standing.needs_review = false;
                    standing.progress.iter_mut().for_each(|progress| progress.order = None);
                };
                self.standings.update(key, cancel).await?;
            }
            Err(error) => {
                tracing::debug!(video = key, %error, "put off the best renditions");
                let let_others_go_first = |standing: &mut Standing| {
                    let orders = standing.progress.iter_mut().filter_map(|progress| progress.order.as_mut());
                    orders.for_each(|order| order.placed = now);
                };
                self.standings.update(key, let_others_go_first).await?;
                self.has_news.fetch_or(matches!(error, NotYet), Relaxed);
            }
        }
        Ok(None)
    }

    async fn review(&self, key: &str) -> Result<(), Problem> {
        let Some(video) = self.open(key).await? else { return Ok(()) };
        let mut work = Work::on(&video, &self.ladder);
        self.refresh(&mut work, Orderer::Plan).await?;
        // Of several fronts that review a video at once, only the one that clears the flag plans.
        let (standing, needed) =
            self.standings.update(key, |standing| std::mem::take(&mut standing.needs_review)).await?;
        if needed && !standing.has_orders() && standing.audience.is_of_note() && self.settings.best_budget > 0.0 {
            self.plan(&work, &standing).await?;
        }
        Ok(())
    }

    async fn plan(&self, work: &Work<'_>, standing: &Standing) -> Result<()> {
        let now = self.jobs.batches.now();
        let forecasts = self.forecasts(work).await;
        let is_paused = |codec: usize| standing.progress[codec].pause.as_ref().is_some_and(|pause| now < pause.until);
        let open = [0, 1].map(|codec| !is_paused(codec) && !work.outputs[codec].is_empty());
        let ladders = standing.ladders();
        let cheapest = self.outlook(work, standing).await.cheapest_reach(&ladders, open, &forecasts, &self.settings);
        for (codec, (ladder, reach)) in ladders.iter().zip(cheapest).enumerate() {
            let longest = reach.min(FIRST_ORDER_SEGMENTS.max(GROWTH_PER_ORDER * ladder.made));
            let steps = BestLadder::reaches(&work.description.long_cuts);
            if let Some(until) = steps.filter(|step| (ladder.made + 1..=longest).contains(step)).last() {
                self.order(work, codec, until, forecasts.of_best(codec, ladder.made..until), Orderer::Plan).await?;
            }
        }
        Ok(())
    }

    async fn forecasts(&self, work: &Work<'_>) -> Forecasts {
        let grid = &work.description.grid;
        let middle = SegmentIndex(grid.segment_count() / 2);
        let footage = work.description.footage(work.source.own_bytes(), middle);
        let mut fast = HashMap::new();
        for output in work.outputs.iter().flatten().filter_map(Output::encoding).map(Output::Quality) {
            let cpu_seconds: f32 = self.forecaster.in_a_row(footage, &[output]).await.iter().sum();
            fast.insert(output, f64::from(cpu_seconds) / grid.seconds(middle));
        }
        let of_codec = |codec| work.forecast(&self.forecaster, codec, 0..work.segment_count());
        Forecasts { best: [of_codec(0).await, of_codec(1).await], fast }
    }

    async fn keep_running(&self, key: &str, codecs: Vec<usize>) -> Result<(), Problem> {
        let Some(video) = self.open(key).await? else { return Ok(()) };
        let mut work = Work::on(&video, &self.ladder);
        let standing = self.refresh(&mut work, Orderer::Plan).await?;
        for codec in codecs {
            let Progress { ladder, order: Some(order), .. } = &standing.progress[codec] else { continue };
            self.logging(key, async { self.start(&work, codec, ladder.made..order.until).await.explain(key) }).await;
        }
        Ok(())
    }
}
