//! One challenger's trial: which events it is trained and judged on, and whether it is promoted.

use std::time::Duration;

use anyhow::Result;
use braidcast_models::{Files, Manifest, Registry};
use braidcast_storage::WallTime;
use serde::{Deserialize, Serialize};

use super::gate::{beats, mean};
use super::{Outcome, RetrainingData, Run};
use crate::ModelName;

/// This share of the events, the newest, is held out for judging.
const HELD_OUT_SHARE: f64 = 0.2;

/// What a challenger is made from. It is stored while SageMaker fits, so that a later invocation can do the judging.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Trial {
    pub model: ModelName,
    /// The version that was current when the trial began.
    champion: String,
    /// The end of the stretch of the log that was read.
    pub read_to: WallTime,
    /// The time of the first event, the start of the held-out events, and the time of the last event.
    times: [WallTime; 3],
    events: usize,
    pub seed: u64,
}

impl Trial {
    pub async fn new<E>(
        model: ModelName,
        registry: &Registry,
        events: &[(WallTime, E)],
        read_to: WallTime,
    ) -> Result<Self> {
        let champion = registry.lineage().await?.remove(0);
        let manifest = registry.manifest(&champion).await.ok();
        let champion_data_end = manifest.map(|manifest| manifest.window.map_or(manifest.created, |(_, last)| last));
        let time_at = |share: f64| {
            let index = (events.len().saturating_sub(1) as f64 * share) as usize;
            events.get(index).map_or(read_to, |(at, _)| *at)
        };
        // The champion must not be judged on events that it was trained on. And a version that was rolled back must
        // not return on the same evidence.
        let used_until = champion_data_end.max(registry.rolled_back().await?);
        let mut held_out_from = time_at(1.0 - HELD_OUT_SHARE);
        if let Some(used_until) = used_until {
            held_out_from = held_out_from.max(used_until + Duration::from_millis(1));
        }
        Ok(Self {
            model,
            champion,
            read_to,
            times: [time_at(0.0), held_out_from, time_at(1.0)],
            events: events.len(),
            seed: events.len() as u64,
        })
    }

    pub fn held_out_from(&self) -> WallTime {
        self.times[1]
    }

    /// Promotes the challenger if its `scores` beat those of the champion and the baselines.
    pub async fn judge<D: RetrainingData>(
        self,
        data: &D,
        registry: &Registry,
        champion: &Files,
        challenger: &Files,
        scores: &[f64],
    ) -> Result<Run> {
        let [simple, uninformed] = data.baselines()?;
        let current = ("the champion", data.scores(champion)?);
        let against = [&current, &simple, &uninformed].map(|(name, theirs)| format!("{:.4} for {name}", mean(theirs)));
        let figures = format!(
            "{} {:.4} on {} {}, against {}",
            D::MEASURE,
            mean(scores),
            scores.len(),
            D::CASES,
            against.join(", ")
        );
        let refuse = |reason: &str| Ok(Run::new(Outcome::Refused, format_args!("{reason}: {figures}")));

        for (name, theirs) in [&current, &uninformed] {
            if !beats(scores, theirs) {
                return refuse(&format!("no clear win over {name}"));
            }
        }
        let (simple_name, simple_scores) = &simple;
        if mean(scores) <= mean(simple_scores) {
            return refuse(&format!("no clear win over {simple_name}"));
        }
        if let Some(((name, own), (_, theirs))) =
            data.secondary_scores(challenger)?.zip(data.secondary_scores(champion)?)
            && beats(&theirs, &own)
        {
            return refuse(&format!("{name} is clearly worse than the champion's"));
        }

        let mut manifest =
            Manifest::new(registry.schema, challenger, format!("{} logged events", self.events), self.seed);
        let [first_event, _, last_event] = self.times;
        manifest.window = Some((first_event, last_event));
        manifest.scores = [(D::MEASURE.into(), mean(scores))].into();
        registry.add(&manifest, challenger).await?;
        if !registry.promote_over(&manifest.version, Some(&self.champion)).await? {
            return refuse("another version became current meanwhile");
        }
        let mut run = Run::new(Outcome::Promoted, figures);
        run.version = Some(manifest.version);
        Ok(run)
    }
}
