//! One video's audience. Every count fades with time, so the figures describe the last few weeks.

use std::ops::Range;

use braidcast_media::{Description, OriginalWish, Player, PlayerCodec, Presentation, Rendition};
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::milestones::{count_before, segment_of};

const MILLISECONDS_PER_DAY: f64 = 86_400_000.0;
const HALF_LIFE_DAYS: f64 = 14.0;
/// An audience whose views are this old, on average, is expected to come once more. A younger one is still growing.
const SETTLED_DAYS: f64 = 10.0;
/// A burst of views that is younger than this says no more about the future.
const YOUNGEST_DAYS: f64 = 0.1;
/// Up to about this many recent views, each is counted. Beyond that, a sample stands for the rest, so that a crowd
/// causes few writes and few requests that miss the CDN.
const FULLY_COUNTED_VIEWS: f64 = 64.0;
/// No work can pay for fewer views than this, so the viewers of a video that has no more are not followed.
const UNFOLLOWED_VIEWS: f64 = 2.0;
/// What is known of all videos weighs as much as this many of one video's own viewers.
const PRIOR_VIEWERS: f64 = 3.0;

/// Players of one kind are offered the same video renditions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlayerKind {
    plays_av1: bool,
    plays_original: bool,
}

impl PlayerKind {
    pub fn of(player: &Player, presentation: &Presentation) -> Self {
        let plays_original = presentation.offered_to(player).video().any(|each| each.original().is_some());
        Self { plays_av1: player.codecs.contains(&PlayerCodec::Av1), plays_original }
    }

    /// A player of this kind.
    pub fn player(self, description: &Description) -> Player {
        let mut player = Player { shows_hdr: true, rotates: true, ..Player::default() };
        if self.plays_av1 {
            player.codecs.push(PlayerCodec::Av1);
        }
        if self.plays_original {
            player.codecs.extend(description.video.as_ref().and_then(|video| PlayerCodec::named(&video.codec)));
        } else {
            player.original = OriginalWish::Never;
        }
        player
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    /// The counts have faded up to this time.
    as_of: WallTime,
    /// The loads of the master playlist.
    views: Vec<(PlayerKind, f64)>,
    /// The mean age of those views.
    age_days: f64,
    /// The viewers whose milestones are counted.
    pub(super) followed: f64,
    /// How many of those fetched each of the video's milestones.
    pub(super) reached: Vec<f64>,
    /// The same, but only in short segments. A long one holds the first milestones together.
    pub(super) reached_in_short: Vec<f64>,
    /// How often a milestone was fetched in each size of frame, in pixels.
    sizes: Vec<(u64, f64)>,
}

fn add<K: PartialEq>(counts: &mut Vec<(K, f64)>, key: K, weight: f64) {
    match counts.iter_mut().find(|(known, _)| *known == key) {
        Some((_, count)) => *count += weight,
        None => counts.push((key, weight)),
    }
}

fn shares<K: Copy>(counts: &[(K, f64)]) -> Vec<(K, f64)> {
    let total: f64 = counts.iter().map(|(_, count)| count).sum();
    counts.iter().map(|(key, count)| (*key, count / total)).collect()
}

impl Audience {
    pub fn fade_until(&mut self, now: WallTime) {
        let days = (now.0 - self.as_of.0).max(0) as f64 / MILLISECONDS_PER_DAY;
        let left = 0.5_f64.powf(days / HALF_LIFE_DAYS);
        self.age_days += days;
        let views = self.views.iter_mut().map(|(_, count)| count);
        let sizes = self.sizes.iter_mut().map(|(_, count)| count);
        let reached = self.reached.iter_mut().chain(&mut self.reached_in_short);
        views.chain(sizes).chain(reached).chain([&mut self.followed]).for_each(|count| *count *= left);
        self.as_of = self.as_of.max(now);
    }

    pub fn views(&self) -> f64 {
        self.views.iter().fold(0.0, |sum, (_, count)| sum + count)
    }

    /// The first few views are no sign of growth, because someone tries every new video.
    pub fn views_to_come(&self) -> f64 {
        let growth = (SETTLED_DAYS / (self.age_days + YOUNGEST_DAYS)).sqrt().max(1.0);
        growth * (self.views() - UNFOLLOWED_VIEWS).max(0.0)
    }

    /// The chance with which the next view should be counted.
    pub fn sampling_chance(&self) -> f64 {
        (FULLY_COUNTED_VIEWS / self.views().max(1.0)).min(1.0)
    }

    /// Whether there are enough views for viewers to be followed, and for best renditions to be considered.
    pub fn is_of_note(&self) -> bool {
        self.views().round() > UNFOLLOWED_VIEWS
    }

    /// Counts a view that stands for `weight` of them. Returns whether the viewer is to be followed.
    pub fn count_view(&mut self, kind: PlayerKind, weight: f64, description: &Description) -> bool {
        let milestones = count_before(description.grid.segment_count());
        self.reached.resize(milestones, 0.0);
        self.reached_in_short.resize(milestones, 0.0);
        self.age_days *= self.views() / (self.views() + weight);
        add(&mut self.views, kind, weight);
        self.followed += f64::from(self.is_of_note());
        self.is_of_note()
    }

    /// Counts a followed viewer's segment. No milestone gets more than one count for each of those viewers.
    pub fn count_segment(&mut self, milestones: Range<usize>, rendition: &Rendition, is_short: bool) {
        for milestone in milestones {
            let Some(reached) = self.reached.get_mut(milestone) else { return };
            let weight = (self.followed - *reached).clamp(0.0, 1.0);
            *reached += weight;
            self.reached_in_short[milestone] += if is_short { weight } else { 0.0 };
            add(&mut self.sizes, rendition.pixels(), weight);
        }
    }

    pub fn shares_of_players(&self) -> Vec<(PlayerKind, f64)> {
        shares(&self.views)
    }

    /// The share of watching that happens in each size of frame. Until more is known, it is all in the largest.
    pub fn shares_of_sizes(&self) -> Vec<(u64, f64)> {
        shares(&[&self.sizes[..], &[(u64::MAX, PRIOR_VIEWERS)]].concat())
    }

    /// The share of viewers who fetch a segment of the grid. `usual` is that share for each milestone, over all videos.
    pub fn retention(&self, segment: u32, usual: &[f64]) -> f64 {
        let own = |milestone: usize| {
            let reached = self.reached.get(milestone)?;
            Some((reached + PRIOR_VIEWERS * usual[milestone]) / (self.followed + PRIOR_VIEWERS))
        };
        let before = count_before(segment + 1) - 1;
        let after = (before + 1).min(usual.len() - 1);
        let at_before = own(before).unwrap_or(usual[before]);
        let at_after = own(after).unwrap_or(at_before * (usual[after] / usual[before]).min(1.0));
        let way = f64::from(segment - segment_of(before)) / f64::from(segment_of(before + 1) - segment_of(before));
        at_before + way * (at_after - at_before)
    }
}
