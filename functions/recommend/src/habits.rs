//! What a history says by itself, with no training.

use foldhash::HashMap;

use crate::limits::USED_VIEWINGS;
use crate::{ChannelId, DAY, HOUR, Question};

const HALF_LIVES: [i64; 3] = [6 * HOUR, 2 * DAY, 14 * DAY];
/// Viewings this far apart in the time of day count as half alike.
const SAME_TIME: f32 = 1.5 * HOUR as f32;
/// How much of its weight as a sign of the present mood a viewing keeps with each later one.
const MOOD_KEPT: f32 = 0.6;
const SITTING: i64 = 6 * HOUR;
const LATELY: usize = 20;

/// One viewer's with one channel. Ages are in seconds.
#[derive(Default)]
pub struct Habit {
    pub channel: ChannelId,
    pub viewings: f32,
    /// Its viewings, fading by each of the half-lives.
    pub faded: [f32; 3],
    pub mood: f32,
    pub last_age: f32,
    pub second_last_age: Option<f32>,
    pub first_age: f32,
    pub viewings_since: f32,
    /// Its viewings at about this time of day, and at this time of the week.
    pub same_time: f32,
    pub same_weekday: f32,
    /// Those within minutes of it, and those some hours earlier in the day or later.
    pub same_minute: f32,
    pub earlier_in_day: f32,
    pub later_in_day: f32,
    /// Those that came within a sitting of the one before.
    pub quick_returns: f32,
    /// How often it came straight after the channel that was watched last.
    pub followed_last: f32,
}

impl Habit {
    /// Its weight in the viewer's lasting taste, and in their present mood.
    pub fn weights(&self) -> [f32; 2] {
        [self.faded[2].sqrt(), self.mood]
    }
}

pub struct Habits {
    /// The latest watched first.
    pub channels: Vec<Habit>,
    pub viewings: f32,
    pub faded: [f32; 3],
    /// The share of the latest viewings that were of a channel new to the viewer.
    pub novelty: f32,
    /// The share of viewings that were of the same channel as the one before.
    pub stickiness: f32,
}

/// How far `age` is past a whole number of periods, or short of one.
pub fn off_by(age: i64, period: i64) -> f32 {
    ((age + period / 2).rem_euclid(period) - period / 2) as f32
}

impl Habits {
    pub fn of(question: &Question) -> Self {
        let history = &question.history[question.history.len().saturating_sub(USED_VIEWINGS)..];
        let mut channels = Vec::<Habit>::new();
        let mut places = HashMap::default();
        let mut faded = [0.0; 3];
        // Fading from the last viewing, and not from now, keeps the shares of someone who was away for a year.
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
            habit.quick_returns += f32::from(habit.viewings > 0.0 && age as f32 - habit.first_age < SITTING as f32);
            habit.viewings += 1.0;
            habit.first_age = age as f32;
            habit.second_last_age = habit.second_last_age.or((habit.viewings == 2.0).then_some(age as f32));
            habit.mood += MOOD_KEPT.powi(since.min(50) as i32);
            for (nth, half_life) in HALF_LIVES.into_iter().enumerate() {
                let left = (-((latest - viewing.start) as f32 / half_life as f32).min(50.0)).exp2();
                habit.faded[nth] += left;
                faded[nth] += left;
            }
            if age > DAY / 2 {
                let alike = |age, period, width: f32| (-(off_by(age, period) / width).powi(2).min(50.0)).exp2();
                habit.same_time += alike(age, DAY, SAME_TIME);
                habit.same_weekday += alike(age, 7 * DAY, SAME_TIME);
                habit.same_minute += alike(age, DAY, SAME_TIME / 5.0);
                habit.earlier_in_day += alike(age - 3 * HOUR, DAY, SAME_TIME);
                habit.later_in_day += alike(age + 3 * HOUR, DAY, SAME_TIME);
            }
            let before = history.len().checked_sub(since + 2).map(|before| history[before].channel);
            habit.followed_last += f32::from(before == history.last().map(|last| last.channel));
        }
        let lately = &history[history.len().saturating_sub(LATELY)..];
        let lately_age = lately.first().map_or(0, |viewing| question.now - viewing.start) as f32;
        let novelty =
            channels.iter().filter(|habit| habit.first_age <= lately_age).count() as f32 / lately.len() as f32;
        let stuck = history.windows(2).filter(|pair| pair[0].channel == pair[1].channel).count();
        Self {
            channels,
            viewings: history.len() as f32,
            faded,
            novelty,
            stickiness: stuck as f32 / history.len() as f32,
        }
    }
}
