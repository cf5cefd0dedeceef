//! `braidcast train recommend` and `braidcast eval recommend`.

use anyhow::Result;
use braidcast_models::{Files, Manifest};
use braidcast_recommend::SCHEMA;
use braidcast_retrain::recommend::{self, Log, Site};
use braidcast_storage::WallTime;

use super::report::Report;
use super::{Data, Progress};
use braidcast_bench::Figures;

fn describe(data: &Data, log: &Log) -> String {
    format!(
        "{}: {} viewings of {} channels by {} viewers",
        data.name(),
        log.rows.len(),
        log.channels.len(),
        log.users()
    )
}

pub fn train(data: &Data, ranker_only: bool) -> Result<(Manifest, Files)> {
    let progress = Progress::start("reading the log");
    let log = recommend::read(data.only_path()?, &data.layout)?;
    let until = if ranker_only { log.time_at(recommend::TRAINING_SHARE) } else { i64::MAX };
    let files = recommend::train(&log, until, !ranker_only, data.seed, &|step| progress.say(step))?;
    let mut manifest = Manifest::new(&SCHEMA, &files, describe(data, &log), data.seed);
    let time = |row: Option<&_>| row.map(|row: &recommend::Row| WallTime(row.start * 1000));
    manifest.window = time(log.rows.first()).zip(time(log.rows.last()));
    Ok((manifest, files))
}

pub fn evaluate(data: &Data) -> Result<Report> {
    let progress = Progress::start("reading the log");
    let log = match data.paths[..] {
        [] => Site { seed: data.seed, ..Site::SMALL }.log(),
        _ => recommend::read(data.only_path()?, &data.layout)?,
    };
    let evaluations = recommend::evaluate(&log, data.seed, &|step| progress.say(step))?;
    let mut report = Report::default();
    report.fact("data", data.name());
    report.say(format!("On {}. Models are fitted to the first 85%, and tested on the rest.", describe(data, &log)));
    for (key, caption, repeats) in [
        ("repeat", "Viewings of a channel that the viewer had watched before.", Some(true)),
        ("new", "Viewings of a channel that was new to the viewer.", Some(false)),
        ("all", "All viewings.", None),
        ("discover", "Viewings of a new channel, when the channels that the viewer had watched are not ranked.", None),
    ] {
        let mut figures = Figures::new(&["questions", "hit@1", "hit@6", "hit@10", "MRR"]);
        for evaluation in &evaluations {
            let ranks = if key == "discover" { &evaluation.discover } else { &evaluation.plain };
            figures.row(evaluation.model, ranks.summary(repeats));
        }
        report.table(key, caption, &figures);
    }
    Ok(report)
}
