use braidcast_recommend::{ChannelId, Viewing};
use foldhash::HashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub start: i64,
    pub user: u32,
    pub channel: ChannelId,
    pub stop: Option<i64>,
}

/// Who watched what. It is the same whatever order its rows came in, and however often.
#[derive(Debug, PartialEq)]
pub struct Log {
    /// In order, so that a channel's number follows from the names alone.
    pub channels: Vec<String>,
    /// Oldest first.
    pub rows: Vec<Row>,
    /// By user, oldest first.
    histories: Vec<Vec<Viewing>>,
}

#[derive(Default)]
pub struct LogBuilder {
    users: HashMap<String, u32>,
    channels: HashMap<String, u32>,
    rows: Vec<Row>,
}

fn number(known: &mut HashMap<String, u32>, name: &str) -> u32 {
    let next = known.len() as u32;
    known.get(name).copied().unwrap_or_else(|| *known.entry(name.into()).or_insert(next))
}

/// The names in order, and for each old number the new one.
fn renumber(known: HashMap<String, u32>) -> (Vec<String>, Vec<u32>) {
    let mut new = vec![0; known.len()];
    let mut sorted = Vec::from_iter(known);
    sorted.sort_unstable();
    sorted.iter().zip(0..).for_each(|((_, old), place)| new[*old as usize] = place);
    (sorted.into_iter().map(|(name, _)| name).collect(), new)
}

impl LogBuilder {
    pub fn add(&mut self, user: &str, channel: &str, start: i64, stop: Option<i64>) {
        self.rows.push(Row {
            start,
            user: number(&mut self.users, user),
            channel: number(&mut self.channels, channel),
            stop,
        });
    }

    pub fn finish(self) -> Log {
        let (_, user_of) = renumber(self.users);
        let (channels, channel_of) = renumber(self.channels);
        let mut rows = self.rows;
        rows.iter_mut()
            .for_each(|row| (row.user, row.channel) = (user_of[row.user as usize], channel_of[row.channel as usize]));
        rows.sort_unstable();
        rows.dedup_by(|later, kept| {
            let is_same = Row { stop: kept.stop, ..*later } == *kept;
            kept.stop = if is_same { later.stop } else { kept.stop };
            is_same
        });
        let mut histories = vec![Vec::new(); user_of.len()];
        rows.iter()
            .for_each(|row| histories[row.user as usize].push(Viewing { start: row.start, channel: row.channel }));
        Log { channels, rows, histories }
    }
}

impl Log {
    pub fn users(&self) -> usize {
        self.histories.len()
    }

    /// The rows that start before `time`.
    pub fn before(&self, time: i64) -> &[Row] {
        &self.rows[..self.rows.partition_point(|row| row.start < time)]
    }

    pub fn history(&self, user: u32, before: i64) -> &[Viewing] {
        let all = &self.histories[user as usize];
        &all[..all.partition_point(|viewing| viewing.start < before)]
    }

    /// The time before which `share` of the rows start.
    pub fn time_at(&self, share: f64) -> i64 {
        self.rows.get((self.rows.len() as f64 * share) as usize).map_or(i64::MAX, |row| row.start)
    }

    /// For each user, the channels that they watched before `time`: each once, with its first viewing.
    pub fn firsts(&self, time: i64) -> Vec<Vec<Viewing>> {
        let of = |user| {
            let mut firsts = self.history(user, time).to_vec();
            firsts.sort_unstable_by_key(|viewing| (viewing.channel, viewing.start));
            firsts.dedup_by_key(|viewing| viewing.channel);
            firsts.sort_unstable();
            firsts
        };
        (0..self.users() as u32).map(of).collect()
    }
}
