//! A viewing log in memory, with users and channels numbered.

use braidcast_recommend::{ChannelId, Viewing};
use foldhash::HashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub start: i64,
    pub user: u32,
    pub channel: ChannelId,
    pub stop: Option<i64>,
}

/// Who watched what. Neither the order in which rows were added nor duplicate rows make any difference.
#[derive(Debug, PartialEq)]
pub struct Log {
    /// The names are sorted, so that a channel's ID depends only on the set of names.
    pub channels: Vec<String>,
    /// The oldest row comes first.
    pub rows: Vec<Row>,
    /// Each user's viewings, oldest first.
    histories: Vec<Vec<Viewing>>,
}

#[derive(Default)]
pub struct LogBuilder {
    users: HashMap<String, u32>,
    channels: HashMap<String, u32>,
    rows: Vec<Row>,
}

/// Returns the ID of `name`. A new name gets the next free ID.
fn intern(known: &mut HashMap<String, u32>, name: &str) -> u32 {
    let next = known.len() as u32;
    known.get(name).copied().unwrap_or_else(|| *known.entry(name.into()).or_insert(next))
}

/// Sorts the names. Returns them, and a table from each old ID to the new one.
fn renumber(known: HashMap<String, u32>) -> (Vec<String>, Vec<u32>) {
    let mut new_ids = vec![0; known.len()];
    let mut sorted = Vec::from_iter(known);
    sorted.sort_unstable();
    for ((_, old_id), new_id) in sorted.iter().zip(0..) {
        new_ids[*old_id as usize] = new_id;
    }
    (sorted.into_iter().map(|(name, _)| name).collect(), new_ids)
}

impl LogBuilder {
    pub fn add(&mut self, user: &str, channel: &str, start: i64, stop: Option<i64>) {
        self.rows.push(Row {
            start,
            user: intern(&mut self.users, user),
            channel: intern(&mut self.channels, channel),
            stop,
        });
    }

    pub fn finish(self) -> Log {
        let (_, new_user_ids) = renumber(self.users);
        let (channels, new_channel_ids) = renumber(self.channels);
        let mut rows = self.rows;
        for row in &mut rows {
            row.user = new_user_ids[row.user as usize];
            row.channel = new_channel_ids[row.channel as usize];
        }
        rows.sort_unstable();
        // Rows that differ only in their stop are one viewing, which gets the latest stop.
        rows.dedup_by(|later, kept| {
            let is_same = Row { stop: kept.stop, ..*later } == *kept;
            if is_same {
                kept.stop = later.stop;
            }
            is_same
        });
        let mut histories = vec![Vec::new(); new_user_ids.len()];
        for row in &rows {
            histories[row.user as usize].push(Viewing { start: row.start, channel: row.channel });
        }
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

    /// Returns each user's first viewing of every channel that they watched before `time`.
    pub fn first_viewings(&self, time: i64) -> Vec<Vec<Viewing>> {
        let of_user = |user| {
            let mut first_viewings = self.history(user, time).to_vec();
            first_viewings.sort_unstable_by_key(|viewing| (viewing.channel, viewing.start));
            first_viewings.dedup_by_key(|viewing| viewing.channel);
            first_viewings.sort_unstable();
            first_viewings
        };
        (0..self.users() as u32).map(of_user).collect()
    }
}
