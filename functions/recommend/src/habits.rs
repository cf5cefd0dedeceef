//! Summarizes a viewer's history, channel by channel. This needs no training.

use foldhash::HashMap;

use crate::limits::USED_VIEWINGS;
use crate::{ChannelId, DAY, HOUR, Question};

/// Old viewings fade with each of these half-lives. The three constants below index it, and every `faded` array.
const HALF_LIVES: [i64; 3] = [6 * HOUR, 2 * DAY, 14 * DAY];
pub const OVER_HOURS: usize = 0;
pub const OVER_DAYS: usize = 1;
pub const OVER_WEEKS: usize = 2;

/// A viewer's channels are weighted in two ways, which these index: by lasting taste, and by present mood.
pub const LASTING: usize = 0;
pub const MOOD: usize = 1;

/// Two times of day that are this far apart count as half alike.
const SAME_TIME: f32 = 1.5 * HOUR as f32;
/// Each later viewing multiplies a viewing's weight in the present mood by this factor.
const MOOD_DECAY: f32 = 0.6;
/// A return to a channel within this time counts as quick.
const QUICK_RETURN: i64 = 6 * HOUR;
/// Novelty is measured over this many of the latest viewings.
const RECENT_VIEWINGS: usize = 20;
/// Decay stops at this exponent, so that no weight reaches zero.
const MAX_EXPONENT: u8 = 50;

/// One viewer's history with one channel. Ages are in seconds.
#[derive(Default)]
pub struct Habit {
    pub channel: ChannelId,
    pub viewings: f32,
    /// The number of viewings, with old ones faded by each of the half-lives.
    pub faded: [f32; 3],
    /// The channel's weight in the viewer's present mood.
    pub mood: f32,
    pub last_age: f32,
    pub second_last_age: Option<f32>,
    pub first_age: f32,
    /// The viewings of other channels since this one was last watched.
    pub viewings_since: f32,
    /// The viewings at about the current time of day.
    pub same_time: f32,
    /// The viewings at about the current time of the week.
    pub same_weekday: f32,
    /// The viewings within minutes of the current time of day.
    pub same_minute: f32,
    /// The viewings about three hours earlier in the day than now.
    pub earlier_in_day: f32,
    /// The viewings about three hours later in the day than now.
    pub later_in_day: f32,
    /// The viewings that came within `QUICK_RETURN` of the channel's previous one.
    pub quick_returns: f32,
    /// How often this channel came straight after the channel that the viewer watched last.
    pub followed_last: f32,
}

impl Habit {
    /// Returns the channel's weights, indexed by `LASTING` and `MOOD`.
    pub fn weights(&self) -> [f32; 2] {
        [self.faded[OVER_WEEKS].sqrt(), self.mood]
    }
}

pub struct Habits {
    /// The viewer's channels, the most recently watched first.
    pub channels: Vec<Habit>,
    pub viewings: f32,
    pub faded: [f32; 3],
    /// The share of the latest viewings that were of a channel new to the viewer.
    pub novelty: f32,
    /// The share of viewings that were of the same channel as the one before.
    pub stickiness: f32,
}

/// Returns how far `age` is past the nearest whole number of periods. The result is negative if `age` falls short of
/// it.
pub fn offset_in_period(age: i64, period: i64) -> f32 {
    ((age + period / 2).rem_euclid(period) - period / 2) as f32
}

impl Habits {
    pub fn of(question: &Question) -> Self {
        let history = &question.history[question.history.len().saturating_sub(USED_VIEWINGS)..];
        let mut channels = Vec::<Habit>::new();
        let mut places = HashMap::default();
        let mut faded = [0.0; 3];
        // Viewings fade from the time of the last one, not from now. That keeps the shares meaningful for someone who
        // has been away for a year.
        let latest = history.last().map_or(0, |viewing| viewing.start);
        for (since, viewing) in history.iter().rev().enumerate() {
            let age = question.now - viewing.start;
            let place = *places.entry(viewing.channel).or_insert_with(|| {
                let channel = viewing.channel;
                let last_age = age as f32;
                let viewings_since = since as f32;
                channels.push(Habit { channel, last_age, viewings_since, ..Habit::default() });
                channels.len() - 1
            });
            let habit = &mut channels[place];
            habit.quick_returns +=
                f32::from(habit.viewings > 0.0 && age as f32 - habit.first_age < QUICK_RETURN as f32);
            habit.viewings += 1.0;
            habit.first_age = age as f32;
            if habit.viewings == 2.0 {
                habit.second_last_age = Some(age as f32);
            }
            habit.mood += MOOD_DECAY.powi(since.min(MAX_EXPONENT.into()) as i32);
            for (nth, half_life) in HALF_LIVES.into_iter().enumerate() {
                let weight = (-((latest - viewing.start) as f32 / half_life as f32).min(MAX_EXPONENT.into())).exp2();
                habit.faded[nth] += weight;
                faded[nth] += weight;
            }
            if age > DAY / 2 {
                let alike = |age, period, width: f32| {
                    (-(offset_in_period(age, period) / width).powi(2).min(MAX_EXPONENT.into())).exp2()
                };
                habit.same_time += alike(age, DAY, SAME_TIME);
                habit.same_weekday += alike(age, 7 * DAY, SAME_TIME);
                habit.same_minute += alike(age, DAY, SAME_TIME / 5.0);
                habit.earlier_in_day += alike(age - 3 * HOUR, DAY, SAME_TIME);
                habit.later_in_day += alike(age + 3 * HOUR, DAY, SAME_TIME);
            }
            let before = history.len().checked_sub(since + 2).map(|before| history[before].channel);
            habit.followed_last += f32::from(before == history.last().map(|last| last.channel));
        }
        let recent = &history[history.len().saturating_sub(RECENT_VIEWINGS)..];
        let recent_age = recent.first().map_or(0, |viewing| question.now - viewing.start) as f32;
        let new_channels = channels.iter().filter(|habit| habit.first_age <= recent_age).count();
        let novelty = new_channels as f32 / recent.len() as f32;
        let repeats = history.windows(2).filter(|pair| pair[0].channel == pair[1].channel).count();
        Self {
            channels,
            viewings: history.len() as f32,
            faded,
            novelty,
            stickiness: repeats as f32 / history.len() as f32,
        }
    }
}
