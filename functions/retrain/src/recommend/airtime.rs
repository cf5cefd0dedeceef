//! What was on air at any moment of a log. This looks ahead, so it only chooses candidates and negatives.

use braidcast_recommend::{ChannelId, DAY, HOUR, Live};
use fastrand::Rng;
use foldhash::HashMap;

use super::log::Row;

/// A channel counts as on air this long either side of a start, or of a viewing whose stop is known. Without the
/// second margin a channel with no viewers would be on air only because it is about to be chosen.
const AROUND_A_START: i64 = 3 * HOUR;
const AROUND_A_VIEWING: i64 = HOUR / 2;
/// A viewing without a stop counts as lasting this long, and none counts among the viewers for longer than the other.
const USUAL_VIEWING: i64 = HOUR;
const LONGEST_VIEWING: i64 = 8 * HOUR;
const SLOT: i64 = 4 * HOUR;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    channel: ChannelId,
    after: i64,
    until: i64,
}

pub struct Airtime<'a> {
    rows: &'a [Row],
    /// The spans that touch each slot of time, by channel.
    slots: HashMap<i64, Vec<Span>>,
}

impl<'a> Airtime<'a> {
    pub fn of(rows: &'a [Row]) -> Self {
        let span = |row: &Row| {
            let margin = if row.stop.is_some() { AROUND_A_VIEWING } else { AROUND_A_START };
            Span {
                channel: row.channel,
                after: row.start - margin,
                until: row.stop.unwrap_or(row.start).min(row.start + DAY) + margin,
            }
        };
        let mut spans: Vec<Span> = rows.iter().map(span).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, joined| {
            let touches = next.channel == joined.channel && next.after <= joined.until;
            joined.until = if touches { joined.until.max(next.until) } else { joined.until };
            touches
        });
        let mut slots = HashMap::<_, Vec<_>>::default();
        for span in spans {
            (span.after.div_euclid(SLOT)..=span.until.div_euclid(SLOT))
                .for_each(|slot| slots.entry(slot).or_default().push(span));
        }
        Self { rows, slots }
    }

    fn near(&self, time: i64) -> &[Span] {
        self.slots.get(&time.div_euclid(SLOT)).map_or(&[], |spans| spans)
    }

    fn starting(&self, from: i64, before: i64) -> &[Row] {
        let at = |time| self.rows.partition_point(|row| row.start < time);
        &self.rows[at(from)..at(before)]
    }

    /// In order of their numbers. The viewers are those who had started before `time`.
    pub fn live(&self, time: i64) -> Vec<Live> {
        let on_air = self.near(time).iter().filter(|span| span.after < time && time <= span.until);
        let mut live: Vec<_> = on_air.map(|span| Live { channel: span.channel, viewers: Some(0.0) }).collect();
        let is_watching = |row: &&Row| row.stop.map_or(row.start + USUAL_VIEWING >= time, |stop| stop > time);
        for row in self.starting(time - LONGEST_VIEWING, time).iter().filter(is_watching) {
            if let Ok(place) = live.binary_search_by_key(&row.channel, |live| live.channel) {
                live[place].viewers = live[place].viewers.map(|viewers| viewers + 1.0);
            }
        }
        live
    }

    /// Any channel that is on air at the start of one of the rows, each with the same chance.
    pub fn any_channel(&self, time: i64, random: &mut Rng) -> ChannelId {
        let mut spans = std::iter::repeat_with(|| random.choice(self.near(time))).map_while(|span| span);
        spans.find(|span| span.after < time && time <= span.until).expect("the row's own channel is on air").channel
    }

    /// The viewings that started just before or after `time`: their channels were on air, and the big ones come most.
    pub fn around(&self, time: i64) -> &[Row] {
        self.starting(time - AROUND_A_VIEWING, time + AROUND_A_VIEWING)
    }
}
