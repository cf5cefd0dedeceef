//! Counts each channel's statistics from a log.

use braidcast_recommend::{Catalogue, ChannelId, DAY, Facts, HOUR, Viewing};

use super::Log;

const RECENT_HALF_LIFE: f32 = 4.0 * DAY as f32;
/// Only the channels with the most viewers get neighbours and factors, which bounds a version's size.
const MAX_MODELLED_CHANNELS: usize = 30_000;
const MIN_VIEWERS: usize = 2;
const MAX_CO_WATCHED: usize = 100;
const MAX_FOLLOWED_BY: usize = 30;
/// A viewer of more channels than this is probably a crawler. Counting the pairs of its channels would also take
/// quadratic time.
const MAX_CHANNELS_PER_VIEWER: usize = 1000;
/// One viewing follows another if their starts are less than this far apart.
const MAX_FOLLOW_INTERVAL: i64 = 6 * HOUR;
/// This is added to counts, so that a channel with few viewings does not get extreme statistics.
const PSEUDO_COUNT: f32 = 5.0;

/// Builds the catalogue from the rows before `time`. `first_viewings` is [`Log::first_viewings`] for the same time.
pub fn catalogue(log: &Log, time: i64, first_viewings: &[Vec<Viewing>]) -> Catalogue {
    let rows = log.before(time);
    let count = log.channels.len();
    let mut viewings = vec![0.0f32; count];
    let mut recent = vec![0.0f32; count];
    let mut hours = vec![[0.0f32; 24]; count];
    let end = rows.last().map_or(0, |row| row.start);
    for row in rows {
        let channel = row.channel as usize;
        viewings[channel] += 1.0;
        recent[channel] += (-((end - row.start) as f32 / RECENT_HALF_LIFE).min(50.0)).exp2();
        hours[channel][(row.start.rem_euclid(DAY) / HOUR) as usize] += 1.0;
    }
    // A channel's audience has an entry for each of its viewers, which lists all of that viewer's channels.
    let mut audiences = vec![Vec::new(); count];
    let mut watched_next = vec![Vec::new(); count];
    for (channels, user) in first_viewings.iter().zip(0..) {
        for first in channels {
            audiences[first.channel as usize].push(channels.as_slice());
        }
        for pair in
            log.history(user, time).windows(2).filter(|pair| pair[1].start - pair[0].start < MAX_FOLLOW_INTERVAL)
        {
            watched_next[pair[0].channel as usize].push(pair[1].channel);
        }
    }

    let all_recent = recent.iter().sum::<f32>();
    let users = first_viewings.iter().filter(|channels| !channels.is_empty()).count();
    let facts = |(channel, name): (usize, &String)| Facts {
        name: name.clone(),
        popularity: viewings[channel] / rows.len().max(1) as f32,
        recent_popularity: recent[channel] / all_recent.max(1.0),
        reach: audiences[channel].len() as f32 / users.max(1) as f32,
        loyalty: (viewings[channel] - audiences[channel].len() as f32 + PSEUDO_COUNT / 2.0)
            / (viewings[channel] + PSEUDO_COUNT),
        hours: hours[channel].map(|in_hour| {
            (255.0 * (in_hour + PSEUDO_COUNT / 24.0) / (viewings[channel] + PSEUDO_COUNT)).round() as u8
        }),
        ..Facts::default()
    };
    let mut catalogue: Vec<Facts> = log.channels.iter().enumerate().map(facts).collect();

    let mut modelled: Vec<usize> = (0..count).filter(|channel| audiences[*channel].len() >= MIN_VIEWERS).collect();
    modelled.sort_by_key(|channel| std::cmp::Reverse(audiences[*channel].len()));
    let mut tally = Tally::new(count);
    let audience_norm = |channel: usize| (audiences[channel].len() as f32 + PSEUDO_COUNT).sqrt();
    for (channel, row) in modelled.into_iter().take(MAX_MODELLED_CHANNELS).zip(0..) {
        // Two channels score the cosine similarity of their audiences. A viewer of few channels counts for more than a
        // viewer of many.
        for channels in audiences[channel].iter().filter(|channels| channels.len() <= MAX_CHANNELS_PER_VIEWER) {
            let weight = (channels.len() as f32 / 2.0).powf(-0.5);
            for other in *channels {
                tally.add(other.channel, weight);
            }
        }
        catalogue[channel].co_watched =
            tally.take_best(MAX_CO_WATCHED, channel, |other| audience_norm(channel) * audience_norm(other));
        for other in &watched_next[channel] {
            tally.add(*other, 1.0);
        }
        catalogue[channel].followed_by =
            tally.take_best(MAX_FOLLOWED_BY, channel, |_| watched_next[channel].len() as f32 + PSEUDO_COUNT);
        catalogue[channel].row = Some(row);
    }
    Catalogue(catalogue)
}

/// A sum for each channel. Reading and resetting it visits only the channels that were added to.
struct Tally {
    sums: Vec<f32>,
    touched: Vec<ChannelId>,
}

impl Tally {
    fn new(channels: usize) -> Self {
        Self { sums: vec![0.0; channels], touched: Vec::new() }
    }

    fn add(&mut self, channel: ChannelId, amount: f32) {
        if self.sums[channel as usize] == 0.0 {
            self.touched.push(channel);
        }
        self.sums[channel as usize] += amount;
    }

    /// Returns the `count` channels whose sums are highest after division by `divisor`, and resets all the sums.
    fn take_best(&mut self, count: usize, except: usize, divisor: impl Fn(usize) -> f32) -> Vec<(ChannelId, f32)> {
        let sums = self.touched.drain(..).map(|channel| (channel, std::mem::take(&mut self.sums[channel as usize])));
        let others = sums.filter(|(channel, _)| *channel as usize != except);
        let mut scores: Vec<_> = others.map(|(channel, sum)| (channel, sum / divisor(channel as usize))).collect();
        scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        scores[..count.min(scores.len())].into()
    }
}
