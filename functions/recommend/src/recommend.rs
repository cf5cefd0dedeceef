//! Answers one request: it numbers the request's channels, runs both stages, and names the results.

use anyhow::Result;
use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::habits::LASTING;
use crate::reason::reason;
use crate::time::{Time, Written};
use crate::{Candidates, ChannelId, Knowledge, Live, Question, Ranked, Recommender, Viewing};

/// The likeness of two channels that share all their tags. Sharing all their viewers counts as 1.
const TAG_LIKENESS: f32 = 0.1;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// A user whose recorded viewings are added to `history`.
    pub user: Option<String>,
    /// The viewer's past viewings, in any order.
    #[serde(default)]
    pub history: Vec<Watched>,
    /// The channels to choose from. The default is the channels announced as on air, or the whole catalogue if nobody
    /// announces any.
    pub live: Option<Vec<Offered>>,
    #[schema(value_type = Option<Written>)]
    pub now: Option<Time>,
    /// The most channels to list; 10 by default.
    pub limit: Option<usize>,
    /// Leave out the channels in the history.
    #[serde(default)]
    pub discover: bool,
    /// Leave out these channels.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Keep only the channels that have all of these tags, in any letter case.
    #[serde(default)]
    pub tags: Vec<String>,
    /// List channels that are like this one, instead of channels that suit the history.
    pub similar_to: Option<String>,
}

/// One past viewing.
#[derive(Deserialize, ToSchema)]
pub struct Watched {
    pub channel: String,
    #[schema(value_type = Written)]
    pub start: Time,
}

/// A channel that is on air.
#[derive(Deserialize, Serialize, ToSchema)]
pub struct Offered {
    // A request may hold thousands of names, and most are short enough to need no allocation.
    #[schema(value_type = String)]
    pub channel: CompactString,
    pub viewers: Option<u32>,
    #[serde(default)]
    pub tags: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Item {
    pub channel: String,
    /// The chance that the viewer watches this channel next. With `similar_to`, how alike the two channels are.
    score: f32,
    reason: String,
}

/// Gives an id to each channel of a request, whether or not it is in the catalogue.
struct Ids<'a> {
    knowledge: &'a Knowledge,
    others: HashMap<&'a str, ChannelId>,
}

impl<'a> Ids<'a> {
    fn of(&mut self, name: &'a str) -> ChannelId {
        let next = (self.knowledge.channels().len() + self.others.len()) as ChannelId;
        self.knowledge.id(name).unwrap_or_else(|| *self.others.entry(name).or_insert(next))
    }
}

/// A channel that could be recommended.
struct Entry<'a> {
    name: &'a str,
    live: Live,
    tags: &'a [String],
}

fn has_tag(entry: &Entry, wanted: &str) -> bool {
    entry.tags.iter().any(|tag| unicase::eq(tag.as_str(), wanted))
}

/// Recommends up to `limit` of the `offered` channels. If `offered` is `None`, it chooses from the whole catalogue and
/// the history.
pub fn recommend(
    model: &Recommender,
    request: &Request,
    offered: Option<&[Offered]>,
    now: i64,
    limit: usize,
) -> Result<Vec<Item>> {
    let knowledge = &model.knowledge;
    let mut ids = Ids { knowledge, others: HashMap::default() };
    let mut history: Vec<_> =
        request.history.iter().map(|each| Viewing { start: each.start.0, channel: ids.of(&each.channel) }).collect();
    let similar_to = request.similar_to.as_deref().map(|name| ids.of(name));
    let mut excluded: HashSet<_> = request.exclude.iter().map(|name| ids.of(name)).chain(similar_to).collect();
    if request.discover {
        excluded.extend(history.iter().map(|viewing| viewing.channel));
    }

    let mut entries: Vec<Entry> = match offered {
        Some(offered) => {
            let entries = offered.iter().map(|each| {
                let viewers = each.viewers.map(|viewers| viewers as f32);
                Entry { name: &each.channel, live: Live { channel: ids.of(&each.channel), viewers }, tags: &each.tags }
            });
            entries.collect()
        }
        None => {
            let catalogue = knowledge.channels().iter().map(|facts| facts.name.as_str()).zip(0..);
            let watched = request.history.iter().map(|each| (each.channel.as_str(), ids.of(&each.channel)));
            let entry = |(name, channel)| Entry { name, live: Live { channel, viewers: None }, tags: &[] };
            catalogue.chain(watched).map(entry).collect()
        }
    };
    // Only the first entry for each channel is kept.
    let mut is_listed = vec![false; knowledge.channels().len() + ids.others.len()];
    entries.retain(|entry| !std::mem::replace(&mut is_listed[entry.live.channel as usize], true));
    let live: Vec<Live> = entries.iter().map(|entry| entry.live).collect();
    let allowed = |place: usize| {
        let entry = &entries[place];
        !excluded.contains(&entry.live.channel) && request.tags.iter().all(|tag| has_tag(entry, tag))
    };

    history.retain(|viewing| viewing.start <= now);
    history.sort_unstable();
    history.dedup();
    // To find channels like another, ask about a viewer who has watched only that one.
    let history = similar_to.map_or(history, |channel| vec![Viewing { start: now, channel }]);
    let candidates = Candidates::gather(knowledge, Question { history: &history, live: &live, now }, limit, allowed)?;
    let item = |place: usize, score, reason| Item { channel: entries[place].name.into(), score, reason };
    let ranked = model.rank(&candidates)?;
    let Some(name) = &request.similar_to else {
        let items = ranked.iter().map(|ranked| item(ranked.place, ranked.chance, reason(&candidates, ranked.place)));
        return Ok(items.take(limit).collect());
    };

    // The ranker alone would favour big channels. So likeness sets the order, and the ranker only breaks ties.
    let tags = entries.iter().find(|entry| entry.name == name).map_or(&[][..], |entry| entry.tags);
    let likeness = |place: usize| {
        let shared = tags.iter().filter(|tag| has_tag(&entries[place], tag)).count();
        candidates.signals[place].co_watched[LASTING] + TAG_LIKENESS * shared as f32 / tags.len().max(1) as f32
    };
    let others = (0..live.len()).filter(|place| allowed(*place) && candidates.places.binary_search(place).is_err());
    let places = ranked.iter().map(|Ranked { place, .. }| *place).chain(others);
    let mut alike: Vec<_> = places.map(|place| (place, likeness(place))).collect();
    alike.sort_by(|a, b| b.1.total_cmp(&a.1));
    let explained = |(place, likeness): (usize, f32)| match candidates.signals[place].nearest {
        None if likeness > 0.0 => item(place, likeness, format!("Tagged like {name}")),
        _ => item(place, likeness, reason(&candidates, place)),
    };
    Ok(alike.into_iter().take(limit).map(explained).collect())
}
