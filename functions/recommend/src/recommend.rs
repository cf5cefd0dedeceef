//! From a request's names to a list.

use anyhow::Result;
use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::reason::reason;
use crate::time::{Time, Written};
use crate::{Candidates, ChannelId, Knowledge, Live, Question, Ranked, Recommender, Viewing};

/// How much sharing all tags counts, where having the same viewers counts 1.
const TAG_LIKENESS: f32 = 0.1;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// Whose recorded viewings to add to `history`.
    pub user: Option<String>,
    /// In any order.
    #[serde(default)]
    pub history: Vec<Watched>,
    /// By default the channels that are known to be on air, or else the whole catalogue.
    pub live: Option<Vec<Offered>>,
    #[schema(value_type = Option<Written>)]
    pub now: Option<Time>,
    /// 10 unless given.
    pub limit: Option<usize>,
    /// Leave out the channels in the history.
    #[serde(default)]
    pub discover: bool,
    #[serde(default)]
    pub exclude: Vec<String>,
    /// Only channels that have all of these, in any letter case.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Channels like this one, in place of those for the history.
    pub similar_to: Option<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct Watched {
    pub channel: String,
    #[schema(value_type = Written)]
    pub start: Time,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Offered {
    // Thousands of these come in a request, and most are short enough to need no allocation.
    #[schema(value_type = String)]
    pub channel: CompactString,
    pub viewers: Option<u32>,
    #[serde(default)]
    pub tags: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Item {
    pub channel: String,
    /// The chance that it is watched next. With `similar_to`, how alike it is.
    score: f32,
    reason: String,
}

/// Numbers for a request's channels, whether the catalogue has them or not.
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

fn has_tag(channel: &Offered, wanted: &str) -> bool {
    channel.tags.iter().any(|tag| unicase::eq(tag.as_str(), wanted))
}

/// `offered` is `None` for the whole catalogue.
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
    let model_channel = request.similar_to.as_deref().map(|name| ids.of(name));
    let mut barred: HashSet<_> = request.exclude.iter().map(|name| ids.of(name)).chain(model_channel).collect();
    barred.extend(history.iter().filter(|_| request.discover).map(|viewing| viewing.channel));

    let mut entries: Vec<(&str, Live, Option<&Offered>)> = match offered {
        Some(offered) => {
            let live = |each: &_, channel| Live { channel, viewers: Option::map(*each, |viewers: u32| viewers as f32) };
            offered
                .iter()
                .map(|each| (&*each.channel, live(&each.viewers, ids.of(&each.channel)), Some(each)))
                .collect()
        }
        None => {
            let catalogue = knowledge.channels().iter().map(|facts| facts.name.as_str()).zip(0..);
            let watched = request.history.iter().map(|each| (each.channel.as_str(), ids.of(&each.channel)));
            catalogue.chain(watched).map(|(name, channel)| (name, Live { channel, viewers: None }, None)).collect()
        }
    };
    let mut listed = vec![false; knowledge.channels().len() + ids.others.len()];
    entries.retain(|(_, live, _)| !std::mem::replace(&mut listed[live.channel as usize], true));
    let live: Vec<Live> = entries.iter().map(|(_, live, _)| *live).collect();
    let allowed = |place: usize| {
        let (_, live, offered) = &entries[place];
        !barred.contains(&live.channel) && request.tags.iter().all(|tag| offered.is_some_and(|own| has_tag(own, tag)))
    };

    history.retain(|viewing| viewing.start <= now);
    history.sort_unstable();
    history.dedup();
    let history = model_channel.map_or(history, |channel| vec![Viewing { start: now, channel }]);
    let candidates = Candidates::gather(knowledge, Question { history: &history, live: &live, now }, limit, allowed)?;
    let item = |place: usize, score, reason| Item { channel: entries[place].0.into(), score, reason };
    let ranked = model.rank(&candidates)?;
    let Some(name) = &request.similar_to else {
        let items = ranked.iter().map(|ranked| item(ranked.place, ranked.chance, reason(&candidates, ranked.place)));
        return Ok(items.take(limit).collect());
    };

    // The ranker alone would answer with whatever is big, so it only orders channels that are equally alike.
    let tags = entries.iter().find(|entry| entry.0 == name).and_then(|entry| entry.2).map_or(&[][..], |own| &own.tags);
    let likeness = |place: usize| {
        let shared = tags.iter().filter(|tag| entries[place].2.is_some_and(|own| has_tag(own, tag))).count();
        candidates.signals[place].co_watched[0] + TAG_LIKENESS * shared as f32 / tags.len().max(1) as f32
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
