//! Weighs the egress that best renditions would save against their CPU. Nothing here does I/O.

use std::collections::HashMap;
use std::ops::Range;

use braidcast_media::{BestLadder, Codec, Output, Presentation, Rendition, SegmentIndex};

use super::settings::BestSettings;
use super::work::Work;
use crate::audience::{Audience, Habits};

/// The long segments from one reach that viewers can be led to, up to the next.
struct Stretch {
    end: u32,
    seconds: f64,
    /// The seconds of it that one viewer fetches, on average.
    watched_seconds: f64,
}

/// What the next viewers of a video are expected to cost.
pub struct Outlook<'a> {
    work: &'a Work<'a>,
    audience: &'a Audience,
    keeps_up: [bool; 2],
    stretches: Vec<Stretch>,
}

/// What work would cost, in CPU seconds.
pub struct Forecasts {
    /// For each codec, the cost of what each long segment lacks.
    pub best: [Vec<f64>; 2],
    /// The cost of one second of each fast quality.
    pub fast: HashMap<Output, f64>,
}

impl Forecasts {
    pub fn of_best(&self, codec: usize, segments: Range<u32>) -> f64 {
        self.best[codec][segments.start as usize..segments.end as usize].iter().sum()
    }
}

/// The rendition that a viewer settles on, whose screen and link suit frames of so many `pixels`.
pub fn settled_on(offered: &Presentation, pixels: u64) -> Option<&Rendition> {
    let largest = offered.video().map(Rendition::pixels).max()?;
    let large_enough = offered.video().filter(|each| each.pixels() >= pixels.min(largest));
    large_enough.min_by_key(|each| {
        let is_av1 = each.encoding().is_some_and(|encoding| encoding.codec == Codec::Av1);
        (each.pixels(), !is_av1, each.original().is_none())
    })
}

impl<'a> Outlook<'a> {
    pub fn new(work: &'a Work, audience: &'a Audience, habits: &Habits, keeps_up: [bool; 2]) -> Self {
        let grid = &work.description.grid;
        let long_cuts = &work.description.long_cuts;
        let mut stretches: Vec<Stretch> = Vec::new();
        for end in BestLadder::reaches(long_cuts) {
            let start = stretches.last().map_or(0, |before| before.end);
            let slots = long_cuts.cuts[start as usize]..long_cuts.cuts[end as usize];
            let watched =
                |segment| audience.retention(segment, &habits.retention) * grid.seconds(SegmentIndex(segment));
            let watched_seconds = grid.segments_from(slots.clone()).map(watched).sum();
            stretches.push(Stretch { end, seconds: grid.rate.seconds(slots.len() as u32), watched_seconds });
        }
        Self { work, audience, keeps_up, stretches }
    }

    /// The renditions that viewers would watch, each with its share of them.
    fn watched(&self, ladders: &[BestLadder; 2]) -> Vec<(Rendition, f64)> {
        let improved = self.work.improved(ladders.clone(), self.keeps_up);
        let mut watched = Vec::new();
        for (kind, of_players) in self.audience.shares_of_players() {
            let offered = improved.offered_to(&kind.player(self.work.description));
            for (pixels, of_sizes) in self.audience.shares_of_sizes() {
                watched
                    .extend(settled_on(&offered, pixels).map(|rendition| (rendition.clone(), of_players * of_sizes)));
            }
        }
        watched
    }

    fn bytes_per_view(&self, watched: &[(Rendition, f64)]) -> f64 {
        let bytes_of = |rendition: &Rendition, stretch: &Stretch| {
            let bits_per_second = match rendition.best() {
                Some(best) if stretch.end <= best.reach => best.best_average,
                Some(best) => best.fast_average,
                None => rendition.bit_rate.average,
            };
            stretch.watched_seconds * bits_per_second as f64 / 8.0
        };
        let in_all = |rendition| self.stretches.iter().map(|stretch| bytes_of(rendition, stretch)).sum::<f64>();
        watched.iter().map(|(rendition, share)| share * in_all(rendition)).sum()
    }

    /// The CPU seconds for the fast segments that only these ladders make viewers ask for. Those are in AV1, or stand
    /// in for an original. The ones that are watched anyway are in the cache already.
    fn added_fast_cpu(&self, watched: &[(Rendition, f64)], anyway: &[(Rendition, f64)], forecasts: &Forecasts) -> f64 {
        let mut viewers: HashMap<(Output, u32), f64> = HashMap::new();
        for (rendition, share) in watched {
            if let Some((output, best)) = rendition.output().zip(rendition.best())
                && !anyway.iter().any(|(known, _)| known.output() == Some(output))
            {
                *viewers.entry((output, best.reach)).or_default() += share * self.audience.views_to_come();
            }
        }
        let cpu_seconds = |((output, reach), viewers): ((Output, u32), f64)| {
            // A segment is encoded if anyone at all reaches it.
            let encoded =
                |stretch: &Stretch| stretch.seconds * -(-viewers * stretch.watched_seconds / stretch.seconds).exp_m1();
            let tail = self.stretches.iter().filter(|stretch| stretch.end > reach);
            forecasts.fast.get(&output).unwrap_or(&0.0) * tail.map(encoded).sum::<f64>()
        };
        viewers.into_iter().map(cpu_seconds).sum()
    }

    /// The bytes that one view saves with these ladders, against having none.
    pub fn saving_per_view(&self, ladders: &[BestLadder; 2]) -> f64 {
        self.bytes_per_view(&self.watched(&reaching(ladders, [0, 0]))) - self.bytes_per_view(&self.watched(ladders))
    }

    /// Returns how far each ladder should reach, for the least cost of CPU and egress together. A ladder that is not
    /// `open` stays as it is.
    pub fn cheapest_reach(
        &self,
        ladders: &[BestLadder; 2],
        open: [bool; 2],
        forecasts: &Forecasts,
        prices: &BestSettings,
    ) -> [u32; 2] {
        let choices = |codec: usize| {
            let made = ladders[codec].made;
            let further =
                self.stretches.iter().map(|stretch| stretch.end).filter(move |end| open[codec] && *end > made);
            [made].into_iter().chain(further)
        };
        let anyway = self.watched(&reaching(ladders, [0, 0]));
        let cost = |reach: [u32; 2]| {
            let watched = self.watched(&reaching(ladders, reach));
            let best_cpu: f64 = (0..2).map(|codec| forecasts.of_best(codec, ladders[codec].made..reach[codec])).sum();
            let cpu_seconds = best_cpu + self.added_fast_cpu(&watched, &anyway, forecasts);
            prices.cost_of_cpu(cpu_seconds)
                + prices.cost_of_bytes(self.audience.views_to_come() * self.bytes_per_view(&watched))
        };
        let pairs = choices(0).flat_map(|h264| choices(1).map(move |av1| [h264, av1]));
        let (cheapest, _) = pairs
            .map(|reach| (reach, cost(reach)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .expect("doing nothing is a choice");
        cheapest
    }
}

fn reaching(ladders: &[BestLadder; 2], reach: [u32; 2]) -> [BestLadder; 2] {
    [0, 1].map(|codec| {
        let ladder = ladders[codec].clone();
        BestLadder { made: reach[codec], is_planned: ladder.is_planned || reach[codec] > ladder.made, ..ladder }
    })
}
