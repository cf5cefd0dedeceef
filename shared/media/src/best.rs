//! The best renditions: the ladder's qualities, encoded slowly in the background, in H.264 and in AV1.
//!
//! They are made from the start on. A best rendition plays as far as that work has got, and goes on in fast segments.

use serde::{Deserialize, Serialize};

use crate::{BitRate, Codec, Description, Encoding, Grid, Presentation, Rendition, SegmentIndex, Way};

pub const BEST_CODECS: [Codec; 2] = [Codec::H264, Codec::Av1];

/// SVT-AV1 takes no frame with a shorter side than this.
const SHORTEST_AV1_SIDE: u32 = 64;
/// An opening may be only titles. So its measured bit rate outweighs the estimate only once it is this long.
const TELLING_SECONDS: f64 = 30.0;

/// The bytes that a best rendition usually takes, as a share of the fast H.264 quality's.
fn usual_share(codec: Codec) -> f64 {
    if codec == Codec::Av1 { 0.48 } else { 0.66 }
}

/// How much of one codec's ladder has been made, and what that weighs. Records hold this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BestLadder {
    /// This many long segments, from the start, exist in every quality.
    pub made: u32,
    /// `rates` cover this many. That is more than `made` if the cache has dropped a segment.
    pub measured: u32,
    /// There is one for each quality, from the largest down.
    pub rates: Vec<BitRate>,
    /// What it saves has been weighed against what its fast rest costs. That is not so if the operator asked for it.
    pub is_planned: bool,
}

/// One quality of a [`BestLadder`], as a viewer is offered it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BestQuality {
    pub encoding: Encoding,
    /// This many segments, from the start, are long and best. The rest are short and fast.
    pub reach: u32,
    /// It may take the place of an original, although that needs no encoding.
    pub may_supersede: bool,
    /// The average bits a second of the best segments.
    pub best_average: u64,
    pub fast_average: u64,
}

impl BestLadder {
    /// The numbers of best segments that viewers can be led to. They are few, so that viewers share playlists and
    /// swarms.
    pub fn reaches(long_cuts: &Grid) -> impl Iterator<Item = u32> + use<> {
        let count = long_cuts.segment_count();
        (0..u32::BITS).map(|log| 1 << log).take_while(move |reach| *reach < count).chain([count])
    }

    fn reach(&self, long_cuts: &Grid) -> u32 {
        Self::reaches(long_cuts).take_while(|reach| *reach <= self.made).last().unwrap_or(0)
    }

    /// Takes in the size of each quality's next segment that has not been measured yet.
    pub fn measure(&mut self, long_cuts: &Grid, bytes: &[u64]) {
        let before = long_cuts.seconds_before(self.measured);
        let seconds = long_cuts.seconds(SegmentIndex(self.measured));
        let longest = long_cuts.longest_seconds();
        self.rates.resize(bytes.len(), BitRate::default());
        for (rate, bytes) in self.rates.iter_mut().zip(bytes) {
            rate.average = ((rate.average as f64 * before + *bytes as f64 * 8.0) / (before + seconds)).round() as u64;
            rate.peak = rate.peak.max(rate.average).max(BitRate::of_segment(*bytes, seconds, longest));
        }
        self.measured += 1;
    }

    /// Expects the whole video's average for the quality at `position`, from what is measured and from the estimate.
    fn expected_average(&self, position: usize, estimate: f64, long_cuts: &Grid) -> f64 {
        let Some(rate) = self.rates.get(position) else { return estimate };
        let seconds = long_cuts.seconds_before(self.measured);
        let trust =
            if self.measured == long_cuts.segment_count() { 1.0 } else { seconds / (seconds + TELLING_SECONDS) };
        trust * rate.average as f64 + (1.0 - trust) * estimate
    }

    /// Returns `fast` with as much of its opening replaced as this ladder has.
    fn improve(&self, position: usize, fast: &Rendition, description: &Description) -> Rendition {
        let Description { grid, long_cuts, .. } = description;
        let encoding = fast.encoding().expect("it is a quality");
        let share = usual_share(encoding.codec);
        let best_average = self.expected_average(position, share * fast.bit_rate.average as f64, long_cuts);
        let fast_average = (best_average / share).min(fast.bit_rate.peak as f64);
        let reach = self.reach(long_cuts);
        if reach == 0 {
            return Rendition { bit_rate: BitRate { average: fast_average as u64, ..fast.bit_rate }, ..fast.clone() };
        }
        let is_whole = reach == long_cuts.segment_count();
        let seam = long_cuts.cuts[reach as usize];
        let best_part = grid.rate.seconds(seam) / grid.total_seconds();
        let average = (best_part * best_average + (1.0 - best_part) * fast_average) as u64;
        let best_peak = self.rates.get(position).map_or(fast.bit_rate.peak, |rate| rate.peak);
        // Peers tell variants apart by their peaks, and playlists of different reach number their segments differently.
        let peak = if is_whole { best_peak } else { best_peak.max(fast.bit_rate.peak) } + 2 * u64::from(reach);
        let tail = grid.cuts.iter().filter(|cut| **cut > seam);
        Rendition {
            bit_rate: BitRate { average: average.min(peak), peak },
            cuts: Grid {
                rate: grid.rate,
                cuts: long_cuts.cuts[..=reach as usize].iter().chain(tail).copied().collect(),
            },
            way: Way::Best(BestQuality {
                encoding,
                reach,
                may_supersede: is_whole || self.is_planned,
                best_average: best_average as u64,
                fast_average: fast_average as u64,
            }),
            ..fast.clone()
        }
    }
}

impl Presentation {
    /// The fast qualities in one of the [`BEST_CODECS`]. Those in AV1 serve only to fill what a best rendition lacks.
    pub fn qualities_in(&self, codec: Codec) -> Vec<Rendition> {
        let in_codec = |rendition: &Rendition| {
            let own = rendition.encoding().filter(|own| own.codec == Codec::H264)?;
            if codec == Codec::H264 {
                return Some(rendition.clone());
            }
            let encoding = Encoding { codec, ..own };
            (encoding.size.width.min(encoding.size.height) >= SHORTEST_AV1_SIDE).then(|| Rendition {
                name: format!("{}-{}", rendition.name, codec.name()),
                codecs: encoding.codecs_attribute().expect("HLS takes every best codec"),
                way: Way::Fast(crate::Output::Quality(encoding)),
                ..rendition.clone()
            })
        };
        self.renditions.iter().filter_map(in_codec).collect()
    }

    /// Puts the best renditions in. There is a ladder for each of the [`BEST_CODECS`].
    pub fn with_best(&self, description: &Description, ladders: [&BestLadder; 2]) -> Self {
        let mut renditions: Vec<Rendition> = self.video().filter(|each| each.original().is_some()).cloned().collect();
        let [h264, av1] = [0, 1].map(|codec| {
            let qualities = self.qualities_in(BEST_CODECS[codec]);
            qualities
                .iter()
                .enumerate()
                .map(|(at, fast)| ladders[codec].improve(at, fast, description))
                .collect::<Vec<_>>()
        });
        let average = |qualities: &[Rendition]| qualities.first().map(|largest| largest.bit_rate.average);
        // Players prefer AV1, so it would raise the egress of the odd video in which it is heavier.
        let has_av1 = ladders[1].made > 0 && (!ladders[1].is_planned || average(&av1) < average(&h264));
        renditions.extend(h264);
        renditions.extend(av1.into_iter().filter(|_| has_av1));
        renditions.extend(self.audio().cloned());
        Self { renditions }
    }
}
