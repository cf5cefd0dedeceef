//! What counting says of each channel.

use braidcast_recommend::{Catalogue, ChannelId, DAY, Facts, HOUR, Viewing};

use super::Log;

const RECENT_HALF_LIFE: f32 = 4.0 * DAY as f32;
/// Only the channels with the most viewers get neighbours and factors, which bounds a version's size.
const MOST_MODELLED: usize = 30_000;
const LEAST_VIEWERS: usize = 2;
const CO_WATCHED: usize = 100;
const FOLLOWERS: usize = 30;
/// A viewer of more channels than this is more likely a crawler, and would cost their square.
const MOST_CHANNELS: usize = 1000;
/// A viewing follows another if it starts within this.
const SITTING: i64 = 6 * HOUR;
/// Imagined cases that hold back what few real ones suggest.
const DOUBT: f32 = 5.0;

/// From the rows before `time`, of which `firsts` is each user's channels.
pub fn catalogue(log: &Log, time: i64, firsts: &[Vec<Viewing>]) -> Catalogue {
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
    let mut audiences = vec![Vec::new(); count];
    let mut followers = vec![Vec::new(); count];
    for (channels, user) in firsts.iter().zip(0..) {
        channels.iter().for_each(|first| audiences[first.channel as usize].push(channels.as_slice()));
        for pair in log.history(user, time).windows(2).filter(|pair| pair[1].start - pair[0].start < SITTING) {
            followers[pair[0].channel as usize].push(pair[1].channel);
        }
    }

    let all_recent = recent.iter().sum::<f32>();
    let users = firsts.iter().filter(|channels| !channels.is_empty()).count();
    let facts = |(channel, name): (usize, &String)| Facts {
        name: name.clone(),
        popularity: viewings[channel] / rows.len().max(1) as f32,
        recent_popularity: recent[channel] / all_recent.max(1.0),
        reach: audiences[channel].len() as f32 / users.max(1) as f32,
        loyalty: (viewings[channel] - audiences[channel].len() as f32 + DOUBT / 2.0) / (viewings[channel] + DOUBT),
        hours: hours[channel].map(|own| (255.0 * (own + DOUBT / 24.0) / (viewings[channel] + DOUBT)).round() as u8),
        ..Facts::default()
    };
    let mut catalogue: Vec<Facts> = log.channels.iter().enumerate().map(facts).collect();

    let mut modelled: Vec<usize> = (0..count).filter(|channel| audiences[*channel].len() >= LEAST_VIEWERS).collect();
    modelled.sort_by_key(|channel| std::cmp::Reverse(audiences[*channel].len()));
    let mut tally = Tally::new(count);
    let size = |channel: usize| (audiences[channel].len() as f32 + DOUBT).sqrt();
    for (channel, row) in modelled.into_iter().take(MOST_MODELLED).zip(0..) {
        // The cosine between two audiences, in which a viewer of few channels says more than one of many.
        for channels in audiences[channel].iter().filter(|channels| channels.len() <= MOST_CHANNELS) {
            channels.iter().for_each(|other| tally.add(other.channel, (channels.len() as f32 / 2.0).powf(-0.5)));
        }
        catalogue[channel].co_watched = tally.take_best(CO_WATCHED, channel, |other| size(channel) * size(other));
        followers[channel].iter().for_each(|other| tally.add(*other, 1.0));
        catalogue[channel].followed_by =
            tally.take_best(FOLLOWERS, channel, |_| followers[channel].len() as f32 + DOUBT);
        catalogue[channel].row = Some(row);
    }
    Catalogue(catalogue)
}

/// Sums by channel, which cost only what is added to them.
struct Tally {
    sums: Vec<f32>,
    touched: Vec<ChannelId>,
}

impl Tally {
    fn new(channels: usize) -> Self {
        Self { sums: vec![0.0; channels], touched: Vec::new() }
    }

    fn add(&mut self, channel: ChannelId, amount: f32) {
        self.touched.extend((self.sums[channel as usize] == 0.0).then_some(channel));
        self.sums[channel as usize] += amount;
    }

    fn take_best(&mut self, count: usize, except: usize, divisor: impl Fn(usize) -> f32) -> Vec<(ChannelId, f32)> {
        let sums = self.touched.drain(..).map(|channel| (channel, std::mem::take(&mut self.sums[channel as usize])));
        let others = sums.filter(|(channel, _)| *channel as usize != except);
        let mut scores: Vec<_> = others.map(|(channel, sum)| (channel, sum / divisor(channel as usize))).collect();
        scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        scores[..count.min(scores.len())].into()
    }
}
