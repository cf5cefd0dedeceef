use anyhow::Result;
use braidcast_fec::{LinkEvent, Outlook, SCHEMA};
use braidcast_models::{Files, Model};
use braidcast_storage::WallTime;

use super::traces::LEAST_PACKETS;
use super::{SHAPE, SHIPPED_WEIGHTS, Trace, fitting};
use crate::schedule::{Challenger, Lesson, Recipe, TooLittle, split};
use crate::torch::weights_of;

const LEAD: usize = SHAPE.gap * SHAPE.block;
const FORECAST: usize = SHAPE.block + SHAPE.deadline;
/// One sender's histories overlap, so each is judged only by its end: about what is new since the one before.
const JUDGED_PACKETS: usize = 800;

pub struct Links {
    earlier: Vec<Trace>,
    later: Vec<Trace>,
}

impl Links {
    fn likelihoods(&self, outlooks: impl Fn(&[&[bool]]) -> Result<Vec<Outlook>>) -> Result<Vec<f64>> {
        let of = |Trace { lost }: &Trace| {
            let ends = (lost.len().saturating_sub(JUDGED_PACKETS)..=lost.len() - LEAD - FORECAST).step_by(FORECAST);
            let histories: Vec<_> = ends.map(|end| &lost[..end]).collect();
            let each = outlooks(&histories)?.into_iter().zip(&histories);
            let total: f64 =
                each.map(|(outlook, history)| outlook.log_likelihood(&lost[history.len() + LEAD..][..FORECAST])).sum();
            Ok(total / histories.len() as f64)
        };
        self.later.iter().map(of).collect()
    }
}

/// The two-state chain that counting gives.
fn gilbert(history: &[bool]) -> Outlook {
    let mut counts = [[0.5f32; 2]; 2];
    history.windows(2).for_each(|pair| counts[usize::from(pair[0])][usize::from(pair[1])] += 1.0);
    let [onset, persistence] = counts.map(|[arrived, lost]| lost / (arrived + lost));
    let last = f32::from(history.last() == Some(&true));
    Outlook::of_chain((0..=LEAD).fold(last, |lost, _| lost * persistence + (1.0 - lost) * onset), onset, persistence)
}

impl Lesson for Links {
    type Event = LinkEvent;
    const MOST_EVENTS: usize = 20_000;
    const MEASURE: &str = "log-likelihood";
    const CASES: &str = "histories";

    fn new(events: Vec<(WallTime, LinkEvent)>, cut: WallTime) -> Result<Self, TooLittle> {
        let traces = events.into_iter().map(|(at, event)| (at, Trace { lost: event.history() }));
        let [earlier, later] = split(traces.filter(|(_, trace)| trace.lost.len() >= LEAST_PACKETS), cut);
        TooLittle::unless(Self::CASES, [earlier.len(), later.len()], [80, 20])?;
        Ok(Self { earlier, later })
    }

    fn challenger(&self, champion: &Files, Recipe { steps, seed }: Recipe) -> Result<Challenger> {
        Ok(Challenger::ForPyTorch(fitting(&self.earlier, steps, seed, Some(weights_of(champion, SHIPPED_WEIGHTS)))))
    }

    fn scores(&self, model: &Files) -> Result<Vec<f64>> {
        let model = Model::load(&SCHEMA, &model.onnx)?;
        self.likelihoods(|histories| Outlook::of(&model, histories, LEAD))
    }

    fn baselines(&self) -> Result<Vec<(&'static str, Vec<f64>)>> {
        Ok(vec![(
            "a Gilbert channel",
            self.likelihoods(|histories| Ok(histories.iter().map(|history| gilbert(history)).collect()))?,
        )])
    }
}
