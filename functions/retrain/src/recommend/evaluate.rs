//! Models are fitted to a log's past, and asked about its later viewings among the channels that were live.

use anyhow::{Result, ensure};
use braidcast_models::{Files, Servable};
use braidcast_recommend::{Candidates, ChannelId, Live, Question, Recommender, SCHEMA, Viewing};
use fastrand::Rng;
use foldhash::HashMap;
use rayon::prelude::*;

use super::log::Row;
use super::write_up::{Factorised, Transition};
use super::{Airtime, Log, train};

/// The share of a log that models are fitted to.
pub const PAST: f64 = 0.85;
const MOST_QUESTIONS: usize = 10_000;

#[derive(Clone, Copy)]
struct Answer {
    user: u32,
    is_repeat: bool,
    /// From 1, if it was listed at all.
    rank: Option<usize>,
}

/// Where a model put the channel that was chosen, for each question.
pub struct Ranks(Vec<Answer>);

fn mean_reciprocal(answers: &[Answer]) -> f64 {
    answers.iter().filter_map(|answer| Some(1.0 / answer.rank? as f64)).sum::<f64>() / answers.len().max(1) as f64
}

impl Ranks {
    /// Each viewer's mean reciprocal rank.
    pub fn by_viewer(mut self) -> Vec<f64> {
        self.0.sort_by_key(|answer| answer.user);
        self.0.chunk_by(|a, b| a.user == b.user).map(mean_reciprocal).collect()
    }

    /// The questions, the hit rates at 1, 6 and 10, and the mean reciprocal rank: of repeats, new channels or all.
    pub fn summary(&self, repeats: Option<bool>) -> [f64; 5] {
        let own: Vec<_> =
            self.0.iter().copied().filter(|answer| repeats.is_none_or(|wanted| wanted == answer.is_repeat)).collect();
        let hits = |limit| {
            own.iter().filter(|answer| answer.rank.is_some_and(|rank| rank <= limit)).count() as f64
                / own.len().max(1) as f64
        };
        [own.len() as f64, hits(1), hits(6), hits(10), mean_reciprocal(&own)]
    }
}

/// The later viewings of a log.
pub struct Test<'a> {
    log: &'a Log,
    airtime: Airtime<'a>,
    questions: Vec<&'a Row>,
    /// Models must be fitted to the rows before this.
    pub cut: i64,
}

impl<'a> Test<'a> {
    pub fn new(log: &'a Log, cut: i64, seed: u64) -> Self {
        let questions = Rng::with_seed(seed).choose_multiple(&log.rows[log.before(cut).len()..], MOST_QUESTIONS);
        Self { log, airtime: Airtime::of(&log.rows), questions, cut }
    }

    /// With `discover`, only the questions about new channels, and without the viewer's own among the answers.
    fn ranks(&self, discover: bool, rank: impl Fn(&Row, Question) -> Result<Option<usize>> + Sync) -> Result<Ranks> {
        let each = self.questions.par_iter().filter_map(|row| {
            let history = self.log.history(row.user, row.start);
            let is_repeat = has_watched(history, row.channel);
            let question = |live: &[Live]| rank(row, Question { history, live, now: row.start });
            (!discover || !is_repeat)
                .then(|| Ok(Answer { user: row.user, is_repeat, rank: question(&self.airtime.live(row.start))? }))
        });
        each.collect::<Result<_>>().map(Ranks)
    }

    /// A tie goes to the channel whose name comes first.
    fn by_score<S: PartialOrd, F: Fn(&Live) -> S>(
        &self,
        discover: bool,
        scorer: impl Fn(&Row, &[Viewing]) -> F + Sync,
    ) -> Result<Ranks> {
        self.ranks(discover, |row, Question { history, live, .. }| {
            let score = scorer(row, history);
            let key = |live: &Live| (score(live), std::cmp::Reverse(live.channel));
            let answer = live.iter().find(|live| live.channel == row.channel).map(key);
            let is_ahead = |live: &&Live| Some(key(live)) > answer && !(discover && has_watched(history, live.channel));
            Ok(Some(1 + live.iter().filter(is_ahead).count()))
        })
    }

    /// The viewer's most watched channels, and then those with the most viewers.
    pub fn counts(&self, discover: bool) -> Result<Ranks> {
        self.by_score(discover, |_, history| {
            let mut own = HashMap::<ChannelId, u32>::default();
            history.iter().for_each(|viewing| *own.entry(viewing.channel).or_default() += 1);
            move |live: &Live| (own.get(&live.channel).copied(), live.viewers)
        })
    }

    /// The most watched channels of the past, for everyone alike.
    pub fn popularity(&self) -> Result<Ranks> {
        let mut viewings = vec![0u32; self.log.channels.len()];
        self.log.before(self.cut).iter().for_each(|row| viewings[row.channel as usize] += 1);
        self.by_score(false, |_, _| |live: &Live| viewings[live.channel as usize])
    }

    fn factorised(&self, model: &Factorised, discover: bool) -> Result<Ranks> {
        self.by_score(discover, |row, _| {
            let user = row.user;
            let last = model.last(self.log, row.user, row.start);
            move |live: &Live| model.score_after(user, last, live.channel)
        })
    }

    /// It may have been trained on another log, which numbers the channels otherwise.
    pub fn recommender(&self, model: &Recommender, discover: bool) -> Result<Ranks> {
        let unknown = model.knowledge.channels().len() as ChannelId..;
        let ids: Vec<_> = self
            .log
            .channels
            .iter()
            .zip(unknown)
            .map(|(name, other)| model.knowledge.id(name).unwrap_or(other))
            .collect();
        self.ranks(discover, |row, question| {
            let id = |channel: ChannelId| ids[channel as usize];
            let history: Vec<_> =
                question.history.iter().map(|own| Viewing { channel: id(own.channel), ..*own }).collect();
            let live: Vec<_> = question.live.iter().map(|own| Live { channel: id(own.channel), ..*own }).collect();
            let allowed = |place: usize| !(discover && has_watched(&history, live[place].channel));
            let candidates = Candidates::gather(
                &model.knowledge,
                Question { history: &history, live: &live, ..question },
                0,
                allowed,
            )?;
            Ok(model
                .rank(&candidates)?
                .iter()
                .position(|ranked| live[ranked.place].channel == id(row.channel))
                .map(|ahead| ahead + 1))
        })
    }
}

fn has_watched(history: &[Viewing], channel: ChannelId) -> bool {
    history.iter().any(|viewing| viewing.channel == channel)
}

pub struct Evaluation {
    pub model: &'static str,
    pub plain: Ranks,
    pub discover: Ranks,
}

pub fn evaluate(log: &Log, seed: u64, progress: &(dyn Fn(&str) + Sync)) -> Result<Vec<Evaluation>> {
    let test = Test::new(log, log.time_at(PAST), seed);
    let mut evaluations = Vec::new();
    ensure!(!log.before(test.cut).is_empty(), "the log is too short to split by time");
    let mut judge = |model, ranks: &dyn Fn(bool) -> Result<Ranks>| {
        progress(&format!("judging {model}"));
        evaluations.push(Evaluation { model, plain: ranks(false)?, discover: ranks(true)? });
        anyhow::Ok(())
    };
    judge("counts", &|discover| test.counts(discover))?;
    for (name, transition) in
        [("MF", Transition::Nothing), ("FPMC", Transition::Product), ("FPMC_ext", Transition::Distance)]
    {
        let model = Factorised::fit(log, test.cut, transition, seed);
        judge(name, &|discover| test.factorised(&model, discover))?;
    }
    for (name, files) in
        [("shipped ranker", Files::of(SCHEMA.shipped)), ("trained", train(log, test.cut, true, seed, progress)?)]
    {
        let model = Recommender::open(&SCHEMA, &files)?;
        judge(name, &|discover| test.recommender(&model, discover))?;
    }
    Ok(evaluations)
}
