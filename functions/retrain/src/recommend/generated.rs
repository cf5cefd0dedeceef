//! A made-up streaming site: a few big channels and many small ones, each with its hours and its scene, and viewers
//! who mostly keep to one scene and return to what they have watched.

use braidcast_recommend::{DAY, HOUR};
use fastrand::Rng;

use super::{Log, LogBuilder};

const SCENES: usize = 12;
const STREAM_HOURS: i64 = 5;

#[derive(Clone, Copy)]
pub struct Site {
    pub viewers: usize,
    pub channels: usize,
    pub rows: usize,
    pub start: i64,
    pub days: i64,
    /// Another seed has the same names, and other favourites.
    pub seed: u64,
}

impl Site {
    pub const SMALL: Self = Self { viewers: 600, channels: 500, rows: 20_000, start: 1_780_000_000, days: 30, seed: 1 };
    /// The shape of the public Twitch sample of 100,000 viewers.
    pub const LARGE: Self = Self { viewers: 100_000, channels: 160_000, rows: 3_000_000, days: 43, ..Self::SMALL };

    /// Calls `each` with the user, the channel and the start, oldest first.
    pub fn play(&self, mut each: impl FnMut(String, String, i64)) {
        let mut random = Rng::with_seed(self.seed);
        let mut names: Vec<usize> = (0..self.channels).collect();
        random.shuffle(&mut names);
        let opens: Vec<i64> = (0..self.channels).map(|_| random.i64(0..DAY)).collect();
        let mut watched = vec![Vec::new(); self.viewers];
        for row in 0..self.rows {
            let start = self.start + self.days * DAY * row as i64 / self.rows as i64;
            let viewer = (random.f64().powf(1.5) * self.viewers as f64) as usize;
            let own: &Vec<usize> = &watched[viewer];
            let mut draw = || {
                if !own.is_empty() && random.f32() < 0.7 {
                    return own[own.len() - 1 - (random.f64().powi(2) * own.len() as f64) as usize];
                }
                let scene = if random.f32() < 0.85 { viewer % SCENES } else { random.usize(..SCENES) };
                let rank = ((self.channels / SCENES) as f64 + 1.0).powf(random.f64().powf(0.8)) as usize - 1;
                (rank * SCENES + scene).min(self.channels - 1)
            };
            let is_on_air = |channel: &usize| (start - opens[*channel]).rem_euclid(DAY) < STREAM_HOURS * HOUR;
            let channel = (0..50).map(|_| draw()).find(is_on_air).unwrap_or_else(draw);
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
