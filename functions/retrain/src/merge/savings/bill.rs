//! Adds up what viewings truly cost, and finds that cost for the policies that make their renditions in advance.

use std::collections::HashMap;
use std::iter::Sum;

use braidcast_media::{BEST_CODECS, BestLadder, BitRate, Ladder, Output, Presentation, Rendition};
use braidcast_merge::{BestSettings, settled_on};

use super::catalogue::{Video, Viewing, frame_of, player};

#[derive(Debug, Clone, Copy, Default)]
pub struct Bill {
    pub bytes: f64,
    pub fast_cpu_seconds: f64,
    pub best_cpu_seconds: f64,
    pub watched_seconds: f64,
}

impl Bill {
    pub fn cost(&self, prices: &BestSettings) -> f64 {
        prices.cost_of_bytes(self.bytes) + prices.cost_of_cpu(self.fast_cpu_seconds + self.best_cpu_seconds)
    }
}

impl Sum for Bill {
    fn sum<I: Iterator<Item = Self>>(bills: I) -> Self {
        bills.fold(Self::default(), |a, b| Self {
            bytes: a.bytes + b.bytes,
            fast_cpu_seconds: a.fast_cpu_seconds + b.fast_cpu_seconds,
            best_cpu_seconds: a.best_cpu_seconds + b.best_cpu_seconds,
            watched_seconds: a.watched_seconds + b.watched_seconds,
        })
    }
}

/// The bill of one video.
#[derive(Default)]
pub struct Account {
    pub bill: Bill,
    /// Each fast quality has been encoded up to this time, from wherever its best segments ended then.
    encoded_until: HashMap<Output, f64>,
}

impl Account {
    pub fn add(&mut self, video: &Video, rendition: &Rendition, seconds: f64) {
        self.bill.watched_seconds += seconds;
        let Some(encoding) = rendition.encoding() else {
            self.bill.bytes += seconds * rendition.bit_rate.average as f64 / 8.0;
            return;
        };
        let fast = Output::Quality(encoding);
        let in_best = seconds.min(rendition.best_seconds());
        self.bill.bytes += in_best * video.bytes_per_second(Output::Best(encoding));
        self.bill.bytes += (seconds - in_best) * video.bytes_per_second(fast);
        let until = self.encoded_until.entry(fast).or_default();
        if seconds > until.max(in_best) {
            self.bill.fast_cpu_seconds += (seconds - until.max(in_best)) * video.cpu_per_second(&[fast]);
            *until = seconds;
        }
    }
}

/// The bill if each codec's ladder is made up to its `reach` before the first viewing.
pub fn in_advance(video: &Video, viewings: &[Viewing], reach: [u32; 2], ladder: &Ladder) -> Bill {
    let description = &video.description;
    let long_cuts = &description.long_cuts;
    let presentation = Presentation::of(description, ladder);
    let mut account = Account::default();
    let ladders = [0, 1].map(|codec| {
        let qualities = presentation.qualities_in(BEST_CODECS[codec]);
        let outputs: Vec<Output> = qualities.iter().filter_map(Rendition::encoding).map(Output::Best).collect();
        account.bill.best_cpu_seconds += video.cpu_per_second(&outputs) * long_cuts.seconds_before(reach[codec]);
        let averages = outputs.iter().map(|output| 8 * video.bytes_per_second(*output) as u64);
        let rates = averages.map(|average| BitRate { average, peak: average }).collect();
        let made = BestLadder { made: reach[codec], measured: long_cuts.segment_count(), rates, is_planned: true };
        if made.made > 0 { made } else { BestLadder::default() }
    });
    let improved = presentation.with_best(description, ladders.each_ref());
    let offers = [false, true].map(|plays_av1| improved.offered_to(&player(plays_av1)));
    for viewing in viewings {
        let rendition = settled_on(&offers[usize::from(viewing.plays_av1)], frame_of(viewing.height).pixels());
        account.add(video, rendition.expect("it has video"), viewing.fetched_seconds);
    }
    account.bill
}

/// The lowest bill that any reach gives, for someone who knows the viewings and the true values beforehand.
pub fn with_hindsight(video: &Video, viewings: &[Viewing], ladder: &Ladder, prices: &BestSettings) -> Bill {
    let reaches = || [0].into_iter().chain(BestLadder::reaches(&video.description.long_cuts));
    let pairs = reaches().flat_map(|h264| reaches().map(move |av1| [h264, av1]));
    let bills = pairs.map(|reach| in_advance(video, viewings, reach, ladder));
    bills.min_by(|a, b| a.cost(prices).total_cmp(&b.cost(prices))).expect("doing nothing is a choice")
}
