//! What happens in a viewer's requests: they are counted, and led to the best renditions that exist.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use braidcast_media::{BEST_CODECS, Codec, OriginalWish, Player, Presentation, Rendition, SegmentIndex};
use braidcast_storage::Result;
use tokio::time::timeout;

use super::Best;
use super::standing::Standing;
use super::work::Work;
use crate::audience::{PlayerKind, milestones_within};
use crate::library::Video;

/// A viewer plays without being counted, and without the best renditions, rather than wait longer for the records.
const RECORDS_PATIENCE: Duration = Duration::from_millis(500);

pub struct Offer {
    /// Every rendition that exists for the video, whichever players it suits.
    pub presentation: Presentation,
    /// The viewer should get playlists in which the milestones are counted.
    pub is_followed: bool,
}

async fn unless_failing<T>(work: impl Future<Output = Result<T>>) -> Option<T> {
    let outcome = timeout(RECORDS_PATIENCE, work).await.inspect_err(|_| tracing::warn!("the records are slow")).ok()?;
    outcome.inspect_err(|error| tracing::warn!(%error, "could not keep track of a video's audience")).ok()
}

impl Best {
    /// Counts a load of the master playlist.
    pub async fn offer(&self, video: &Video, player: &Player) -> Offer {
        let work = Work::on(video, &self.ladder);
        if video.description.video.is_none() {
            return Offer { presentation: work.presentation, is_followed: false };
        }
        let kind = PlayerKind::of(player, &work.presentation);
        let draw = fastrand::f64();
        let count = |standing: &mut Standing| {
            let chance = standing.audience.sampling_chance();
            // No best rendition would save anything on a viewer who insists on the original.
            if draw >= chance || player.original == OriginalWish::Always {
                return false;
            }
            standing.uncredited_views += chance.recip();
            let is_followed = standing.audience.count_view(kind, chance.recip(), &video.description);
            standing.needs_review |= is_followed || standing.has_work();
            is_followed
        };
        match unless_failing(self.standings.update(video.source.video(), count)).await {
            Some((standing, is_followed)) => {
                self.has_news.fetch_or(standing.needs_review, Relaxed);
                Offer { presentation: self.presentation_of(work, standing).await, is_followed }
            }
            None => Offer { presentation: work.presentation, is_followed: false },
        }
    }

    /// The presentation that a new viewer would be offered from. It counts nobody.
    pub async fn presentation(&self, video: &Video) -> Presentation {
        let standing = unless_failing(self.standings.get(video.source.video())).await;
        self.presentation_of(Work::on(video, &self.ladder), standing.unwrap_or_default()).await
    }

    async fn presentation_of(&self, work: Work<'_>, standing: Standing) -> Presentation {
        if !standing.has_work() || standing.edition != work.edition() {
            return work.presentation;
        }
        let ladders = standing.ladders();
        let mut keeps_up = [true; 2];
        for (codec, ladder) in ladders.iter().enumerate() {
            if (1..work.segment_count()).contains(&ladder.made) {
                keeps_up[codec] = work.keeps_up(&self.forecaster, codec).await;
            }
        }
        work.improved(ladders, keeps_up)
    }

    /// Counts a followed viewer's request for the segment of `rendition` that covers `slots`.
    pub async fn count_segment(&self, video: &Video, rendition: &Rendition, slots: Range<u32>) {
        let grid = &video.description.grid;
        let is_short = grid.segments_from(slots.clone()).len() == 1;
        let milestones = milestones_within(grid, slots);
        self.note(video, |standing| {
            let before = standing.audience.clone();
            standing.audience.count_segment(milestones.clone(), rendition, is_short);
            standing.audience != before
        })
        .await;
    }

    /// Has a ladder checked, because the cache has dropped one of its long segments.
    pub async fn note_missing_segment(&self, video: &Video, codec: Codec, SegmentIndex(segment): SegmentIndex) {
        let Some(codec) = BEST_CODECS.iter().position(|best| *best == codec) else { return };
        self.note(video, |standing| {
            let progress = &mut standing.progress[codec];
            let is_news = segment < progress.lost.unwrap_or(progress.ladder.made);
            if is_news {
                progress.lost = Some(segment);
            }
            is_news
        })
        .await;
    }

    /// `change` returns whether the video needs a review.
    async fn note(&self, video: &Video, change: impl Fn(&mut Standing) -> bool) {
        let change = |standing: &mut Standing| standing.needs_review |= change(standing);
        if let Some((standing, ())) = unless_failing(self.standings.update(video.source.video(), change)).await {
            self.has_news.fetch_or(standing.needs_review, Relaxed);
        }
    }
}
