//! One event, played round by round: everyone reports, links form, and everyone watches for a while.

use anyhow::Result;
use braidcast_models::Model;
use braidcast_tracker::{Link, Report, Tracker};
use fastrand::Rng;

use super::network::{Seat, Sharing};
use super::player::Player;
use super::{Network, Rule};
use crate::chance::log_normal;

/// Latecomers arrive over so many rounds.
const ARRIVAL_ROUNDS: usize = 4;
/// How many peers deep a piece travels while it is still of use.
const HOPS: usize = 3;

pub enum Policy<'a> {
    Rule(Rule),
    /// The very code that serves, on any store.
    Learned(&'a Tracker, &'a Model),
}

pub struct Viewer {
    pub seat: Seat,
    pub is_present: bool,
    /// Each with its measured rate.
    pub links: Vec<(usize, f64)>,
    pub wants: Vec<usize>,
    player: Player,
    report: Report,
    reports: usize,
    /// What was forecast at its last report, and the QoE that it gave then.
    last: (Option<[f32; 5]>, Option<f32>),
}

/// A report that had a QoE.
pub struct Observation {
    /// From 1, for this viewer.
    pub report: usize,
    pub qoe: f32,
    pub forecast: Option<[f32; 5]>,
    pub qoe_before: Option<f32>,
}

pub struct Event<'a> {
    pub network: &'a Network,
    pub viewers: Vec<Viewer>,
    name: String,
    round: usize,
    /// Who comes and goes has a chance of its own, so that every policy meets the same people.
    people: Rng,
    random: Rng,
}

impl<'a> Event<'a> {
    pub fn new(network: &'a Network, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        Self { network, viewers: Vec::new(), name: format!("event {seed}"), round: 0, people: random.fork(), random }
    }

    pub async fn play(&mut self, policy: &Policy<'_>, rounds: usize) -> Result<Vec<Observation>> {
        let mut observations = Vec::new();
        for _ in 0..rounds {
            let mut present = self.come_and_go();
            let directory = super::rules::Directory::of(self, &present);
            self.random.shuffle(&mut present);
            for &own in &present {
                let (wants, forecast) = match policy {
                    Policy::Rule(rule) => {
                        (rule.choose(&self.viewers, own, self.network.slots, &directory, &mut self.random), None)
                    }
                    Policy::Learned(tracker, model) => {
                        let report = &mut self.viewers[own].report;
                        let advice = tracker.report_to(model, &self.name, report, &mut self.random).await?;
                        report.token = Some(advice.token);
                        (
                            advice.connect.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
                            Some(advice.forecast.chances()),
                        )
                    }
                };
                let viewer = &mut self.viewers[own];
                let qoe = viewer.report.qoe();
                let report = viewer.reports + 1;
                observations.extend(qoe.map(|qoe| Observation {
                    report,
                    qoe,
                    forecast: viewer.last.0,
                    qoe_before: viewer.last.1,
                }));
                viewer.wants = wants;
                viewer.reports = report;
                viewer.last = (forecast, qoe);
            }
            self.form_links(&present);
            self.watch(&present);
            self.round += 1;
        }
        Ok(observations)
    }

    /// Returns who is there.
    fn come_and_go(&mut self) -> Vec<usize> {
        let Network { viewers, crowd, churn, slots, .. } = *self.network;
        self.viewers.iter_mut().for_each(|viewer| viewer.is_present &= self.people.f64() >= churn);
        let arrived = crowd + (1.0 - crowd) * self.round.min(ARRIVAL_ROUNDS) as f64 / ARRIVAL_ROUNDS as f64;
        for _ in self.viewers.iter().filter(|viewer| viewer.is_present).count()..(viewers as f64 * arrived) as usize {
            let seat = self.network.seat(&mut self.people);
            let peer = self.viewers.len().to_string();
            let report = Report { peer, network: seat.hint.clone(), slots: Some(slots), ..Report::default() };
            let (links, wants, player, last) = Default::default();
            self.viewers.push(Viewer { seat, is_present: true, links, wants, player, report, reports: 0, last });
        }
        (0..self.viewers.len()).filter(|own| self.viewers[*own].is_present).collect()
    }

    /// A link lasts while either end lists the other. A new one needs room at both ends.
    fn form_links(&mut self, present: &[usize]) {
        for &own in present {
            let mut links = std::mem::take(&mut self.viewers[own].links);
            links.retain(|(other, _)| {
                self.viewers[*other].is_present
                    && (self.viewers[own].wants.contains(other) || self.viewers[*other].wants.contains(&own))
            });
            self.viewers[own].links = links;
        }
        for (nth, &own) in (0..self.network.slots).flat_map(|nth| present.iter().map(move |own| (nth, own))) {
            let Some(&other) = self.viewers[own].wants.get(nth) else { continue };
            let has_room =
                |end: usize| self.viewers[end].is_present && self.viewers[end].links.len() < 2 * self.network.slots;
            if own != other
                && has_room(own)
                && has_room(other)
                && self.viewers[own].links.iter().all(|link| link.0 != other)
            {
                self.viewers[own].links.push((other, 0.0));
                self.viewers[other].links.push((own, 0.0));
            }
        }
        for &own in present {
            for nth in 0..self.viewers[own].links.len() {
                let other = &self.viewers[self.viewers[own].links[nth].0];
                let mbps = self.network.link_mbps(&self.viewers[own].seat, &other.seat, other.links.len());
                self.viewers[own].links[nth].1 = mbps * log_normal(&mut self.random, self.network.link_noise);
            }
        }
    }

    fn watch(&mut self, present: &[usize]) {
        let network = self.network;
        let mut supply = Vec::from_iter(self.viewers.iter().map(|viewer| viewer.seat.origin_mbps));
        for _ in 0..HOPS {
            let with_peers = |viewer: &Viewer| {
                let rates = viewer.links.iter().map(|link| link.1 * network.efficiency);
                let local =
                    viewer.links.iter().filter(|link| network.is_local(&viewer.seat, &self.viewers[link.0].seat));
                let origin = viewer.seat.origin_mbps;
                match network.sharing {
                    Sharing::Pooled => {
                        origin + local.map(|link| link.1.min(supply[link.0] * network.efficiency)).sum::<f64>()
                    }
                    Sharing::BestLink => rates.fold(origin, f64::max),
                    Sharing::AllLinks => origin + rates.sum::<f64>() / 3.0,
                }
            };
            supply = self.viewers.iter().map(with_peers).collect();
        }
        for &own in present {
            let Viewer { player, report, links, .. } = &mut self.viewers[own];
            (report.qualities, report.rebuffers) =
                player.play(&network.ladder, supply[own], network.jitter, &mut self.random);
            report.links =
                links.iter().map(|(other, mbps)| Link { peer: other.to_string(), mbps: Some(*mbps as f32) }).collect();
        }
    }
}
