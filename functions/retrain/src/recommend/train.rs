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
use crate::{Settings, Trees};

const SETTINGS: Settings =
    Settings { trees: 250, rate: 0.06, depth: 6, least_per_leaf: 10, sampled_rows: 1.0, sampled_features: 0.4 };
/// With fewer the shipped ranker does better than one of the site's own.
const LEAST_QUESTIONS: usize = 1000;
const MOST_QUESTIONS: usize = 40_000;
/// The ranker learns from this many slices at the log's end, each this share of it.
const SLICES: usize = 6;
const SLICE: f64 = 0.12;
/// Of the candidates that are new to the viewer, which are most and seldom chosen.
const NEW_KEPT: f32 = 0.25;
/// So that the ranker copes when a request gives no `viewers`.
const WITHOUT_VIEWERS: f32 = 0.05;

/// What is known of the channels from the rows before `time`.
fn learn(log: &Log, time: i64, seed: u64) -> (Catalogue, Vec<u8>) {
    let firsts = log.firsts(time);
    let catalogue = catalogue(log, time, &firsts);
    let factors = factors(&catalogue, &firsts, &Airtime::of(log.before(time)), seed);
    (catalogue, factors)
}

/// Both stages, from the rows before `time`. Without `channels` it is a ranker alone, which suits any site.
///
/// The ranker must learn how far to trust the first stage on viewings that the first stage has not seen. So each slice
/// of its questions is described by what was known when the slice began.
pub fn train(log: &Log, time: i64, channels: bool, seed: u64, progress: &(dyn Fn(&str) + Sync)) -> Result<Files> {
    let rows = log.before(time);
    let mut random = Rng::with_seed(seed);
    let airtime = Airtime::of(rows);
    let slice = (rows.len() as f64 * SLICE).ceil() as usize;
    let mut choices = Choices::default();
    let mut wanted = MOST_QUESTIONS;
    for questions in rows.rchunks(slice.max(1)).take(if slice * SLICES < LEAST_QUESTIONS { 0 } else { SLICES }) {
        if wanted == 0 {
            break;
        }
        progress(&format!("describing viewings, {} so far", MOST_QUESTIONS - wanted));
        let mut knowledge = Knowledge::default();
        if channels {
            let (catalogue, factors) = learn(log, questions[0].start, seed);
            knowledge = Knowledge::new(catalogue, &factors)?;
        }
        let drawn: Vec<_> =
            random.choose_multiple(questions, wanted).into_iter().map(|row| (row, random.u64(..))).collect();
        wanted -= drawn.len();
        for batch in drawn.chunks(1000) {
            let described = batch.par_iter().map(|(row, seed)| choice(log, &airtime, &knowledge, row, *seed));
            described.collect::<Result<Vec<_>>>()?.into_iter().for_each(|choice| choices.append(choice));
        }
    }
    drop(airtime);

    let mut files = Files::of(SCHEMA.shipped);
    if choices.count() >= LEAST_QUESTIONS {
        let on_round = |round| progress(&format!("fitting the ranker, tree {round} of {}", SETTINGS.trees));
        files = Files::of(Trees::to_onnx(&[Trees::fit_choices(choices, SETTINGS, seed, on_round)?], &FEATURES)?);
    }
    if channels {
        progress("fitting the factors");
        let (catalogue, factors) = learn(log, time, seed);
        files.extras = [(CATALOGUE.into(), catalogue.to_bytes().into()), (FACTORS.into(), factors.into())].into();
    }
    Ok(files)
}

/// Nothing, if the first stage missed the channel that was chosen.
fn choice(log: &Log, airtime: &Airtime, knowledge: &Knowledge, row: &Row, seed: u64) -> Result<Choices> {
    let mut random = Rng::with_seed(seed);
    let mut live = airtime.live(row.start);
    if random.f32() < WITHOUT_VIEWERS {
        live.iter_mut().for_each(|live| live.viewers = None);
    }
    let question = Question { history: log.history(row.user, row.start), live: &live, now: row.start };
    let candidates = Candidates::gather(knowledge, question, 0, |_| true)?;
    let Some(&chosen) = candidates.places.iter().find(|place| live[**place].channel == row.channel) else {
        return Ok(Choices::default());
    };
    let others = candidates.places.iter().copied().filter(|place| *place != chosen);
    let kept = others.filter(|place| candidates.is_repeat(*place) || random.f32() < NEW_KEPT);
    let places: Vec<usize> = [chosen].into_iter().chain(kept).collect();
    let stands_for = places.iter().map(|place| if candidates.is_repeat(*place) { 1.0 } else { 1.0 / NEW_KEPT });
    Ok(Choices::one(candidates.features(&places), stands_for))
}
