//! Measures what the merge predictor saves, and what it costs.

use std::sync::Arc;

use anyhow::Result;
use braidcast_jobs::{Planner, Task};
use braidcast_merge::predictor::{Capacity, Predictor, SCHEMA};
use braidcast_merge::{BestSettings, Habits};
use braidcast_models::Model;
use braidcast_retrain::merge;
use braidcast_storage::WallTime;

use crate::Figures;
use crate::latency::Latencies;

const VIEWERS: usize = 400;

/// Each run simulates a different audience, and each figure is the mean over the runs.
pub async fn replay(runs: u8) -> Result<Figures> {
    let audiences = tokio::task::spawn_blocking(move || {
        (1..=runs).map(|seed| merge::replay(VIEWERS, seed.into())).collect::<Vec<_>>()
    })
    .await?;
    let mut figures = Figures::new(&["segments asked for", "late", "mean wait, s", "CPU, s", "of which wasted, s"]);
    for (policy, first) in audiences[0].iter().enumerate() {
        let mean = |of: fn(&merge::Replayed) -> f64| {
            audiences.iter().map(|audience| of(&audience[policy])).sum::<f64>() / f64::from(runs)
        };
        figures.add(
            first.policy,
            &[vec![
                mean(|run| run.segments as f64),
                mean(|run| run.late as f64),
                mean(|run| run.mean_wait_seconds),
                mean(|run| run.cpu_seconds),
                mean(|run| run.wasted_cpu_seconds),
            ]],
        );
    }
    Ok(figures)
}

/// Each run simulates a different library and audience, and each figure is the mean over the runs.
pub async fn savings(videos: usize, views: usize, prices: BestSettings, runs: u8) -> Result<Figures> {
    let simulate =
        move || (1..=runs).map(|seed| merge::savings(videos, views, prices, seed.into())).collect::<Vec<_>>();
    let months = tokio::task::spawn_blocking(simulate).await?;
    let in_all = |policy: usize| months.iter().map(|month| month[policy].1).sum::<merge::Bill>();
    let hindsight = in_all(months[0].len() - 1);
    let mut figures = Figures::new(&["hours watched", "GB", "fast CPU, h", "best CPU, h", "cost", "over hindsight"]);
    for (policy, (name, _)) in months[0].iter().enumerate() {
        let bill = in_all(policy);
        let hours =
            [bill.watched_seconds, bill.fast_cpu_seconds, bill.best_cpu_seconds].map(|seconds| seconds / 3600.0);
        let sums = [hours[0], bill.bytes / 1e9, hours[1], hours[2], bill.cost(&prices)];
        let over_hindsight = bill.cost(&prices) / hindsight.cost(&prices);
        figures.row(*name, sums.map(|sum| sum / f64::from(runs)).into_iter().chain([over_hindsight]));
    }
    Ok(figures)
}

/// Times the decision on whether a new task joins a job: the features, three forecasts and the rule.
pub async fn decision() -> Result<Figures> {
    let model = Arc::new(Model::load(&SCHEMA, SCHEMA.shipped)?);
    let habits = Arc::new(Habits::default());
    let mut latencies = Latencies::default();
    for job in merge::generate(300, 1).iter().filter(|job| job.outputs.len() > 1) {
        let predictor = Predictor {
            model: model.clone(),
            footage: job.footage,
            capacity: Capacity::elastic(2),
            habits: habits.clone(),
        };
        let tasks: Vec<Task> =
            job.outputs.iter().map(|&output| Task { output, due: Some(WallTime(2500)), read_ahead: 0 }).collect();
        latencies.time(async { std::hint::black_box(predictor.merges(&tasks[1..], &tasks[0], WallTime(0))) }).await;
    }
    let mut figures = Latencies::figures();
    latencies.add_to(&mut figures, "one merge decision");
    Ok(figures)
}
