//! Trains the recommender's two stages. The first finds candidates with a catalogue and a factor model. The second, the
//! ranker, orders them.

use anyhow::Result;
use braidcast_models::Files;
use braidcast_recommend::{CATALOGUE, Candidates, Catalogue, FACTORS, FEATURES, Knowledge, Question, SCHEMA};
use fastrand::Rng;
use rayon::prelude::*;

use super::catalogue::catalogue;
use super::factors::factors;
use super::log::Row;
use super::{Airtime, Log};
use crate::trees::Choices;
use crate::{TreeSettings, Trees};

const SETTINGS: TreeSettings = TreeSettings {
    trees: 250,
    learning_rate: 0.06,
    depth: 6,
    min_leaf_weight: 10,
    sampled_rows: 1.0,
    sampled_features: 0.4,
};
/// A question is a viewing whose channel the ranker must pick out. With fewer than this, the shipped ranker does better
/// than one fitted to the site.
const MIN_QUESTIONS: usize = 1000;
const MAX_QUESTIONS: usize = 40_000;
/// The ranker learns from up to this many slices at the end of the log. Each is `SLICE_SHARE` of the log.
const SLICES: usize = 6;
const SLICE_SHARE: f64 = 0.12;
/// Most candidates are new to the viewer, and those are seldom chosen. So only this share of them is kept.
const NEW_KEPT_SHARE: f32 = 0.25;
/// This share of the questions has no audience sizes, so that the ranker copes when a request gives no `viewers`.
const WITHOUT_VIEWERS_SHARE: f32 = 0.05;

/// Returns the catalogue and the factor model of the rows before `time`.
fn fit_first_stage(log: &Log, time: i64, seed: u64) -> (Catalogue, Vec<u8>) {
    let first_viewings = log.first_viewings(time);
    let catalogue = catalogue(log, time, &first_viewings);
    let factors = factors(&catalogue, &first_viewings, &Airtime::of(log.before(time)), seed);
    (catalogue, factors)
}

/// Trains on the rows before `time`. Without the first stage, the result is a ranker alone, which suits any site.
///
/// The ranker must learn how far to trust the first stage on viewings that the first stage has not seen. So the
/// features for each slice come from a first stage that is fitted only to the rows before that slice.
pub fn train(
    log: &Log,
    time: i64,
    with_first_stage: bool,
    seed: u64,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Files> {
    let rows = log.before(time);
    let mut random = Rng::with_seed(seed);
    let airtime = Airtime::of(rows);
    let slice_rows = (rows.len() as f64 * SLICE_SHARE).ceil() as usize;
    let mut choices = Choices::default();
    let mut wanted = MAX_QUESTIONS;
    let slices = if slice_rows * SLICES < MIN_QUESTIONS { 0 } else { SLICES };
    for questions in rows.rchunks(slice_rows.max(1)).take(slices) {
        if wanted == 0 {
            break;
        }
        progress(&format!("describing viewings, {} so far", MAX_QUESTIONS - wanted));
        let mut knowledge = Knowledge::default();
        if with_first_stage {
            let (catalogue, factors) = fit_first_stage(log, questions[0].start, seed);
            knowledge = Knowledge::new(catalogue, &factors)?;
        }
        let drawn: Vec<_> =
            random.choose_multiple(questions, wanted).into_iter().map(|row| (row, random.u64(..))).collect();
        wanted -= drawn.len();
        for batch in drawn.chunks(1000) {
            let described = batch.par_iter().map(|(row, seed)| choice(log, &airtime, &knowledge, row, *seed));
            for choice in described.collect::<Result<Vec<_>>>()? {
                choices.append(choice);
            }
        }
    }
    drop(airtime);

    let mut files = Files::of(SCHEMA.shipped);
    if choices.count() >= MIN_QUESTIONS {
        let on_round = |round| progress(&format!("fitting the ranker, tree {round} of {}", SETTINGS.trees));
        let ranker = Trees::fit_choices(choices, SETTINGS, seed, on_round)?;
        files = Files::of(Trees::to_onnx(&[ranker], &FEATURES)?);
    }
    if with_first_stage {
        progress("fitting the factors");
        let (catalogue, factors) = fit_first_stage(log, time, seed);
        files.extras = [(CATALOGUE.into(), catalogue.to_bytes().into()), (FACTORS.into(), factors.into())].into();
    }
    Ok(files)
}

/// Turns one viewing into training rows. There are none if the first stage missed the channel that was chosen.
fn choice(log: &Log, airtime: &Airtime, knowledge: &Knowledge, row: &Row, seed: u64) -> Result<Choices> {
    let mut random = Rng::with_seed(seed);
    let mut live = airtime.live(row.start);
    if random.f32() < WITHOUT_VIEWERS_SHARE {
        for channel in &mut live {
            channel.viewers = None;
        }
    }
    let question = Question { history: log.history(row.user, row.start), live: &live, now: row.start };
    let candidates = Candidates::gather(knowledge, question, 0, |_| true)?;
    let Some(&chosen) = candidates.places.iter().find(|place| live[**place].channel == row.channel) else {
        return Ok(Choices::default());
    };
    let others = candidates.places.iter().copied().filter(|place| *place != chosen);
    let kept = others.filter(|place| candidates.is_repeat(*place) || random.f32() < NEW_KEPT_SHARE);
    let places: Vec<usize> = [chosen].into_iter().chain(kept).collect();
    let multiplicities =
        places.iter().map(|place| if candidates.is_repeat(*place) { 1.0 } else { 1.0 / NEW_KEPT_SHARE });
    Ok(Choices::one(candidates.features(&places), multiplicities))
}
