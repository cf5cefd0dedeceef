//! Evaluates recommenders. Each is fitted to the earlier part of a log. Every later viewing is then a *question*: the
//! model ranks the channels that were live, and is scored by where it puts the one that was chosen.

use anyhow::{Result, ensure};
use braidcast_models::{Files, Servable};
use braidcast_recommend::{Candidates, ChannelId, Live, Question, Recommender, SCHEMA, Viewing};
use fastrand::Rng;
use foldhash::HashMap;
use rayon::prelude::*;

use super::baselines::{Factorised, Transition};
use super::log::Row;
use super::{Airtime, Log, train};

/// The share of a log that models are fitted to.
pub const TRAINING_SHARE: f64 = 0.85;
const MAX_QUESTIONS: usize = 10_000;

#[derive(Clone, Copy)]
struct Answer {
    user: u32,
    is_repeat: bool,
    /// The chosen channel's rank, counting from 1. It is `None` if the model did not list that channel.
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

    /// Returns the number of questions, the hit rates at 1, 6 and 10, and the mean reciprocal rank.
    ///
    /// `repeats` selects the questions: `Some(true)` for channels that the viewer had watched before, `Some(false)` for
    /// new channels, and `None` for all.
    pub fn summary(&self, repeats: Option<bool>) -> [f64; 5] {
        let answers: Vec<_> =
            self.0.iter().copied().filter(|answer| repeats.is_none_or(|wanted| wanted == answer.is_repeat)).collect();
        let hit_rate = |limit| {
            let hits = answers.iter().filter(|answer| answer.rank.is_some_and(|rank| rank <= limit)).count();
            hits as f64 / answers.len().max(1) as f64
        };
        [answers.len() as f64, hit_rate(1), hit_rate(6), hit_rate(10), mean_reciprocal(&answers)]
    }
}

/// A sample of a log's later viewings, to be asked as questions.
pub struct TestSet<'a> {
    log: &'a Log,
    airtime: Airtime<'a>,
    questions: Vec<&'a Row>,
    /// Models must be fitted only to the rows before this time.
    pub cut: i64,
}

impl<'a> TestSet<'a> {
    pub fn new(log: &'a Log, cut: i64, seed: u64) -> Self {
        let questions = Rng::with_seed(seed).choose_multiple(&log.rows[log.before(cut).len()..], MAX_QUESTIONS);
        Self { log, airtime: Airtime::of(&log.rows), questions, cut }
    }

    /// Asks `rank` every question. With `discover`, it asks only those whose channel was new to the viewer, and `rank`
    /// must leave out the channels that the viewer had watched.
    fn ranks(&self, discover: bool, rank: impl Fn(&Row, Question) -> Result<Option<usize>> + Sync) -> Result<Ranks> {
        let answers = self.questions.par_iter().filter_map(|row| {
            let history = self.log.history(row.user, row.start);
            let is_repeat = has_watched(history, row.channel);
            if discover && is_repeat {
                return None;
            }
            let live = self.airtime.live(row.start);
            let rank = rank(row, Question { history, live: &live, now: row.start });
            Some(rank.map(|rank| Answer { user: row.user, is_repeat, rank }))
        });
        answers.collect::<Result<_>>().map(Ranks)
    }

    /// Ranks the live channels by the function that `scorer` makes for each question. A tie goes to the channel whose
    /// name comes first.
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

    /// A baseline that ranks channels by how often the viewer has watched them, and then by their audience.
    pub fn counts(&self, discover: bool) -> Result<Ranks> {
        self.by_score(discover, |_, history| {
            let mut times_watched = HashMap::<ChannelId, u32>::default();
            for viewing in history {
                *times_watched.entry(viewing.channel).or_default() += 1;
            }
            move |live: &Live| (times_watched.get(&live.channel).copied(), live.viewers)
        })
    }

    /// A baseline that gives everyone the same ranking, by viewings in the training rows.
    pub fn popularity(&self) -> Result<Ranks> {
        let mut viewings = vec![0u32; self.log.channels.len()];
        for row in self.log.before(self.cut) {
            viewings[row.channel as usize] += 1;
        }
        self.by_score(false, |_, _| |live: &Live| viewings[live.channel as usize])
    }

    fn factorised(&self, model: &Factorised, discover: bool) -> Result<Ranks> {
        self.by_score(discover, |row, _| {
            let user = row.user;
            let previous = model.previous_channel(self.log, row.user, row.start);
            move |live: &Live| model.score_after(user, previous, live.channel)
        })
    }

    pub fn recommender(&self, model: &Recommender, discover: bool) -> Result<Ranks> {
        // The model may have been trained on another log, so channel IDs are translated by name. A channel that the
        // model does not know gets an unused ID.
        let unused_ids = model.knowledge.channels().len() as ChannelId..;
        let channels = self.log.channels.iter().zip(unused_ids);
        let ids: Vec<_> = channels.map(|(name, unused)| model.knowledge.id(name).unwrap_or(unused)).collect();
        self.ranks(discover, |row, question| {
            let id = |channel: ChannelId| ids[channel as usize];
            let history: Vec<_> =
                question.history.iter().map(|viewing| Viewing { channel: id(viewing.channel), ..*viewing }).collect();
            let live: Vec<_> = question.live.iter().map(|live| Live { channel: id(live.channel), ..*live }).collect();
            let allowed = |place: usize| !(discover && has_watched(&history, live[place].channel));
            let question = Question { history: &history, live: &live, ..question };
            let candidates = Candidates::gather(&model.knowledge, question, 0, allowed)?;
            let ranking = model.rank(&candidates)?;
            let ahead = ranking.iter().position(|ranked| live[ranked.place].channel == id(row.channel));
            Ok(ahead.map(|ahead| ahead + 1))
        })
    }
}

fn has_watched(history: &[Viewing], channel: ChannelId) -> bool {
    history.iter().any(|viewing| viewing.channel == channel)
}

pub struct Evaluation {
    pub model: &'static str,
    pub plain: Ranks,
    /// The ranks of new channels, when the channels that the viewer has watched are left out.
    pub discover: Ranks,
}

pub fn evaluate(log: &Log, seed: u64, progress: &(dyn Fn(&str) + Sync)) -> Result<Vec<Evaluation>> {
    let test = TestSet::new(log, log.time_at(TRAINING_SHARE), seed);
    let mut evaluations = Vec::new();
    ensure!(!log.before(test.cut).is_empty(), "the log is too short to split by time");
    let mut judge = |model, ranks: &dyn Fn(bool) -> Result<Ranks>| {
        progress(&format!("judging {model}"));
        evaluations.push(Evaluation { model, plain: ranks(false)?, discover: ranks(true)? });
        anyhow::Ok(())
    };
    judge("counts", &|discover| test.counts(discover))?;
    for (name, transition) in
        [("MF", Transition::Ignored), ("FPMC", Transition::Product), ("FPMC_ext", Transition::Distance)]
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
