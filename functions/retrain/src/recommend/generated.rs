//! A simulated streaming site. It has a few big channels and many small ones, each with a genre and daily hours on air.
//! Viewers mostly keep to one genre, and return to channels that they have watched.

use braidcast_recommend::{DAY, HOUR};
use fastrand::Rng;

use super::{Log, LogBuilder};

const GENRES: usize = 12;
const STREAM_HOURS: i64 = 5;
/// The probability that a viewer returns to a channel that they have watched.
const REPEAT_SHARE: f32 = 0.7;
/// The probability that any other choice is made within the viewer's own genre.
const OWN_GENRE_SHARE: f32 = 0.85;
/// After this many draws of channels that are off air, the next draw is accepted anyway.
const MAX_DRAWS: usize = 50;

#[derive(Clone, Copy)]
pub struct Site {
    pub viewers: usize,
    pub channels: usize,
    pub rows: usize,
    pub start: i64,
    pub days: i64,
    /// Another seed keeps the names of viewers and channels, but changes who likes what.
    pub seed: u64,
}

impl Site {
    pub const SMALL: Self = Self { viewers: 600, channels: 500, rows: 20_000, start: 1_780_000_000, days: 30, seed: 1 };
    /// A site of the same size as the public Twitch sample of 100,000 viewers.
    pub const LARGE: Self = Self { viewers: 100_000, channels: 160_000, rows: 3_000_000, days: 43, ..Self::SMALL };

    /// Calls `each` with the user, the channel and the start of every viewing, oldest first.
    pub fn play(&self, mut each: impl FnMut(String, String, i64)) {
        let mut random = Rng::with_seed(self.seed);
        let mut names: Vec<usize> = (0..self.channels).collect();
        random.shuffle(&mut names);
        let start_of_stream: Vec<i64> = (0..self.channels).map(|_| random.i64(0..DAY)).collect();
        let mut watched = vec![Vec::new(); self.viewers];
        for row in 0..self.rows {
            let start = self.start + self.days * DAY * row as i64 / self.rows as i64;
            let viewer = (random.f64().powf(1.5) * self.viewers as f64) as usize;
            let history: &Vec<usize> = &watched[viewer];
            let mut draw = || {
                if !history.is_empty() && random.f32() < REPEAT_SHARE {
                    return history[history.len() - 1 - (random.f64().powi(2) * history.len() as f64) as usize];
                }
                let genre = if random.f32() < OWN_GENRE_SHARE { viewer % GENRES } else { random.usize(..GENRES) };
                let rank = ((self.channels / GENRES) as f64 + 1.0).powf(random.f64().powf(0.8)) as usize - 1;
                (rank * GENRES + genre).min(self.channels - 1)
            };
            let is_on_air = |channel: &usize| (start - start_of_stream[*channel]).rem_euclid(DAY) < STREAM_HOURS * HOUR;
            let channel = (0..MAX_DRAWS).map(|_| draw()).find(is_on_air).unwrap_or_else(draw);
            watched[viewer].push(channel);
            each(format!("viewer{viewer}"), format!("channel{}", names[channel]), start);
        }
    }

    pub fn log(&self) -> Log {
        let mut log = LogBuilder::default();
        self.play(|user, channel, start| log.add(&user, &channel, start, None));
        log.finish()
    }
}
