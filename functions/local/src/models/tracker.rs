use anyhow::Result;
use braidcast_models::{Files, Manifest};
use braidcast_retrain::tracker::{self, Rates, Training};
use braidcast_tracker::SCHEMA;

use super::report::Report;
use super::{Data, Neural, Progress};
use braidcast_bench::Figures;

const ROUNDS: usize = 12;

fn rates(data: &Data) -> Result<(Rates, String)> {
    let rates = if data.paths.is_empty() { Rates::FITTED } else { Rates::fit(&data.paths)? };
    let Rates { median_mbps, between, within } = rates;
    Ok((
        rates,
        format!("rates around {median_mbps:.2} Mbit/s, spread {between:.2} between viewers and {within:.2} for one"),
    ))
}

pub fn train(data: &Data, neural: &Neural, start: Option<Files>) -> Result<(Manifest, Files)> {
    let (rates, about_rates) = rates(data)?;
    let events = data.events.map_or(40, usize::from);
    let passes = neural.passes.into();
    neural.python.check()?;
    let progress = Progress::start("playing events");
    let steps = neural.steps as usize;
    let training = Training { rates, python: &neural.python, passes, events, steps, seed: data.seed };
    if let Some(path) = &neural.baseline {
        std::fs::write(
            path,
            Training { events: 1, steps: steps / 2, ..training }.run(None, &|step| progress.say(step))?.files.onnx,
        )?;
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
    let events = data.events.map_or(12, usize::from);
    let experiences = tracker::evaluate(&files.onnx, rates, events, ROUNDS, data.seed, &|step| progress.say(step))?;
    let random = &experiences[0];
    let ours = &experiences[experiences.len() - 1];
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
    for each in &experiences {
        let early = each.good_shares(1..=5);
        let wins = ours.good_shares(1..=5);
        let wins = wins.iter().zip(&early).filter(|(ours, theirs)| ours > theirs).count() as f64;
        let by_report = [2, 3, 5, ROUNDS].map(|nth| mean(each.good_shares(nth..=nth)));
        good.row(
            each.policy,
            by_report.into_iter().chain([mean(early.clone()), mean(early) / mean(random.good_shares(1..=5)), wins]),
        );
    }
    report.table("good", "The share of viewers who are good or excellent. A first report has no label.", &good);

    let mut forecasts =
        Figures::new(&["AUC", "micro-F1", "macro-F1", "AUC of the same", "its micro-F1", "its macro-F1"]);
    for nth in [2, 3, 4, 5, 8, ROUNDS] {
        forecasts.row(
            format!("report {nth}"),
            ours.forecasts(nth).map(|own| [own.auc, own.micro_f1, own.macro_f1]).concat(),
        );
    }
    report.table(
        "forecast",
        "The model's forecast of each report's label, beside the same label as last time.",
        &forecasts,
    );
    Ok(report)
}
