//! Retrains the loss model from the histories that senders have reported.

use anyhow::Result;
use braidcast_fec::{LinkEvent, Outlook, SCHEMA};
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;

use super::lossy_parity::LEAD;
use super::traces::MIN_PACKETS;
use super::{SHAPE, SHIPPED_WEIGHTS, Trace, fitting};
use crate::schedule::{Challenger, FitSettings, NamedScores, RetrainingData, TooLittleData, split_at_time};
use crate::torch::weights_of;

const FORECAST_PACKETS: usize = SHAPE.block + SHAPE.deadline;
/// Successive histories from one sender overlap. So only this many packets at the end of each are judged, which is
/// about the part that is new.
const JUDGED_PACKETS: usize = 800;

pub struct LoggedLinks {
    training: Vec<Trace>,
    held_out: Vec<Trace>,
}

impl LoggedLinks {
    /// Returns, for each held-out trace, the mean log-likelihood of the forecasts that `outlooks` makes along it.
    fn log_likelihoods(&self, outlooks: impl Fn(&[&[bool]]) -> Result<Vec<Outlook>>) -> Result<Vec<f64>> {
        let score_trace = |Trace { lost }: &Trace| {
            let ends = (lost.len().saturating_sub(JUDGED_PACKETS)..=lost.len() - LEAD - FORECAST_PACKETS)
                .step_by(FORECAST_PACKETS);
            let histories: Vec<_> = ends.map(|end| &lost[..end]).collect();
            let log_likelihood = |(outlook, history): (Outlook, &&[bool])| {
                let future = &lost[history.len() + LEAD..][..FORECAST_PACKETS];
                outlook.log_likelihood(future)
            };
            let total: f64 = outlooks(&histories)?.into_iter().zip(&histories).map(log_likelihood).sum();
            Ok(total / histories.len() as f64)
        };
        self.held_out.iter().map(score_trace).collect()
    }
}

/// Forecasts independent losses at the history's mean rate.
fn memoryless(history: &[bool]) -> Outlook {
    let loss = (history.iter().filter(|lost| **lost).count() as f32 + 0.5) / (history.len() + 1) as f32;
    Outlook::of_chain(loss, loss, loss)
}

/// Forecasts with a two-state Markov chain whose transitions are counted from the history.
fn gilbert(history: &[bool]) -> Outlook {
    let mut counts = [[0.5f32; 2]; 2];
    for pair in history.windows(2) {
        counts[usize::from(pair[0])][usize::from(pair[1])] += 1.0;
    }
    // These are the probabilities of a loss after an arrival, and after another loss.
    let [onset, persistence] = counts.map(|[arrived, lost]| lost / (arrived + lost));
    let last = f32::from(history.last() == Some(&true));
    let first_lost = (0..=LEAD).fold(last, |lost, _| lost * persistence + (1.0 - lost) * onset);
    Outlook::of_chain(first_lost, onset, persistence)
}

impl RetrainingData for LoggedLinks {
    type Event = LinkEvent;
    const MAX_EVENTS: usize = 20_000;
    const MEASURE: &str = "log-likelihood";
    const CASES: &str = "histories";

    fn new(events: Vec<(WallTime, LinkEvent)>, held_out_from: WallTime) -> Result<Self, TooLittleData> {
        let traces = events.into_iter().map(|(at, event)| (at, Trace { lost: event.history() }));
        let [training, held_out] =
            split_at_time(traces.filter(|(_, trace)| trace.lost.len() >= MIN_PACKETS), held_out_from);
        TooLittleData::check(Self::CASES, [training.len(), held_out.len()], [80, 20])?;
        Ok(Self { training, held_out })
    }

    fn challenger(&self, champion: &Files, FitSettings { steps, seed }: FitSettings) -> Result<Challenger> {
        let initial = weights_of(champion, SHIPPED_WEIGHTS);
        Ok(Challenger::ForPyTorch(fitting(&self.training, steps, seed, Some(initial))))
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        let model = Model::load(&SCHEMA, &model.onnx)?;
        self.log_likelihoods(|histories| Outlook::of(&model, histories, LEAD))
    }

    fn baselines(&self) -> Result<[NamedScores; 2]> {
        let score = |outlook: fn(&[bool]) -> Outlook| {
            self.log_likelihoods(|histories| Ok(histories.iter().map(|history| outlook(history)).collect()))
        };
        Ok([("a Gilbert channel", score(gilbert)?), ("a memoryless one", score(memoryless)?)])
    }
}
