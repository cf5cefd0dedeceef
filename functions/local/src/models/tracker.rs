//! `braidcast train tracker` and `braidcast eval tracker`.

use anyhow::Result;
use braidcast_models::{Files, Manifest};
use braidcast_retrain::tracker::{self, Rates, Training};
use braidcast_tracker::SCHEMA;

use super::report::Report;
use super::{Data, Neural, Progress};
use braidcast_bench::Figures;

const ROUNDS: usize = 12;
const DEFAULT_TRAINING_EVENTS: usize = 40;
const DEFAULT_EVALUATION_EVENTS: usize = 12;

/// Returns the simulator's rates, and a phrase that describes them.
fn rates(data: &Data) -> Result<(Rates, String)> {
    let rates = if data.paths.is_empty() { Rates::FITTED } else { Rates::fit(&data.paths)? };
    let Rates { median_mbps, between, within } = rates;
    let about =
        format!("rates around {median_mbps:.2} Mbit/s, spread {between:.2} between viewers and {within:.2} over time");
    Ok((rates, about))
}

pub fn train(data: &Data, neural: &Neural, start: Option<Files>) -> Result<(Manifest, Files)> {
    let (rates, about_rates) = rates(data)?;
    let events = data.events.map_or(DEFAULT_TRAINING_EVENTS, usize::from);
    let passes = neural.passes.into();
    neural.python.check()?;
    let progress = Progress::start("playing events");
    let steps = neural.steps as usize;
    let training = Training { rates, python: &neural.python, passes, events, steps, seed: data.seed };
    if let Some(path) = &neural.baseline {
        let single_event = Training { events: 1, steps: steps / 2, ..training };
        let baseline = single_event.run(None, &|step| progress.say(step))?;
        std::fs::write(path, baseline.files.onnx)?;
    }

    let fitted = training.run(start, &|step| progress.say(step))?;
    let about = format!(
        "{} simulated events, {about_rates}, fitted on {} in {:.0} s",
        events * passes,
        fitted.device,
        fitted.seconds
    );
    Ok((Manifest::new(&SCHEMA, &fitted.files, about, data.seed), fitted.files))
}

pub fn evaluate(data: &Data, files: &Files) -> Result<Report> {
    let (rates, about_rates) = rates(data)?;
    let progress = Progress::start("playing events");
    let events = data.events.map_or(DEFAULT_EVALUATION_EVENTS, usize::from);
    let results = tracker::evaluate(&files.onnx, rates, events, ROUNDS, data.seed, &|step| progress.say(step))?;
    let random = &results[0];
    let ours = &results[results.len() - 1];
    let mut report = Report::default();
    report.fact("simulated", true);
    report
        .say(format!("Every figure is simulated: {events} unseen events of 800 to 5,000 viewers, with {about_rates}."));

    let mean = |shares: Vec<f64>| shares.iter().sum::<f64>() / shares.len() as f64;
    let mut good = Figures::new(&[
        "report 2",
        "report 3",
        "report 5",
        "report 12",
        "first five",
        "times random",
        "events that the model wins",
    ]);
    for result in &results {
        let early = result.good_shares(1..=5);
        let our_early = ours.good_shares(1..=5);
        let wins = our_early.iter().zip(&early).filter(|(ours, theirs)| ours > theirs).count() as f64;
        let by_report = [2, 3, 5, ROUNDS].map(|nth| mean(result.good_shares(nth..=nth)));
        let first_five = mean(early);
        let times_random = first_five / mean(random.good_shares(1..=5));
        good.row(result.policy, by_report.into_iter().chain([first_five, times_random, wins]));
    }
    report.table(
        "good",
        "The share of viewers whose label is good or excellent. A first report has no label. The last two columns \
         compare the means of the first five reports.",
        &good,
    );

    let mut forecasts =
        Figures::new(&["AUC", "micro-F1", "macro-F1", "AUC of the same", "its micro-F1", "its macro-F1"]);
    for nth in [2, 3, 4, 5, 8, ROUNDS] {
        forecasts.row(
            format!("report {nth}"),
            ours.forecasts(nth).map(|scores| [scores.auc, scores.micro_f1, scores.macro_f1]).concat(),
        );
    }
    report.table(
        "forecast",
        "The model's forecast of each report's label. The last three columns are for a baseline that forecasts the \
         same label as last time.",
        &forecasts,
    );
    Ok(report)
}
