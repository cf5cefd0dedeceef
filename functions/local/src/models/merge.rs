//! `braidcast train merge` and `braidcast eval merge`.

use anyhow::Result;
use braidcast_merge::predictor::SCHEMA;
use braidcast_models::{Files, Manifest};
use braidcast_retrain::merge;

use super::Data;
use super::report::Report;
use braidcast_bench::Figures;

const GENERATED_VIDEOS: usize = 30;

pub fn train(data: &Data) -> Result<(Manifest, Files)> {
    let measurements = merge::read(data.only_path()?)?;
    let evaluation = merge::evaluate(&measurements, data.seed)?;
    let files = Files::of(merge::train(&measurements.iter().collect::<Vec<_>>(), data.seed)?);

    let about = format!("{}: {} jobs on {} videos", data.name(), measurements.len(), evaluation.videos);
    let mut manifest = Manifest::new(&SCHEMA, &files, about, data.seed);
    let times = || measurements.iter().filter_map(|job| job.at);
    manifest.window = times().min().zip(times().max());
    let ours = evaluation.scores.last().expect("there is a score over all degrees");
    let scores =
        [("rmse", ours.rmse), ("within_0.12", ours.within_012), ("median_time_error", evaluation.time_errors[0])];
    manifest.scores = scores.map(|(name, score)| (name.into(), score)).into();
    Ok((manifest, files))
}

pub fn evaluate(data: &Data) -> Result<Report> {
    let measurements = if data.paths.is_empty() {
        merge::generate(GENERATED_VIDEOS, data.seed)
    } else {
        merge::read(data.only_path()?)?
    };
    let merge::Evaluation { videos, scores, time_errors: [median, p90], rule_time_errors } =
        merge::evaluate(&measurements, data.seed)?;
    let mut figures = Figures::new(&["jobs", "RMSE of the saving", "within 0.12", "within 0.05"]);
    for score in scores {
        let degree = score.degree.map_or("all".into(), |degree| format!("{degree} outputs"));
        figures.row(
            format!("{degree}: {}", score.method),
            [score.jobs as f64, score.rmse, score.within_012, score.within_005],
        );
    }
    let mut report = Report::default();
    report.fact("data", data.name());
    report.fact("videos", videos);
    report.fact("time_error", serde_json::json!({ "median": median, "p90": p90 }));
    report.table("saving", format!("Cross-validated by video, on {} ({videos} videos).", data.name()), &figures);
    report.say(format!(
        "Our model misses a job's CPU time by {:.0}% at the median and {:.0}% at the 90th percentile. For the rule of \
         thumb, those figures are {:.0}% and {:.0}%.",
        median * 100.0,
        p90 * 100.0,
        rule_time_errors[0] * 100.0,
        rule_time_errors[1] * 100.0
    ));
    Ok(report)
}
