//! Simulates one live event. In each round every viewer reports, links are formed, and everyone watches for a while.

use anyhow::Result;
use braidcast_models::Model;
use braidcast_tracker::{Link, Tracker};
use fastrand::Rng;

use super::network::Sharing;
use super::rules::Directory;
use super::viewer::{PeerLink, Viewer};
use super::{Network, Rule};
use crate::distributions::log_normal;

/// Latecomers arrive over this many rounds.
const ARRIVAL_ROUNDS: usize = 4;
/// A piece of video can pass through this many peers before it is too old to be of use.
const HOPS: usize = 3;

pub enum Policy<'a> {
    Rule(Rule),
    /// The real tracker, with a model.
    Learned(&'a Tracker, &'a Model),
}

/// A report that had a quality of experience (QoE). A viewer's first report has none.
pub struct Observation {
    /// The number of the report among its viewer's, counting from 1.
    pub report: usize,
    pub qoe: f32,
    /// The probability of each label, as forecast at the report before.
    pub forecast: Option<[f32; 5]>,
    pub qoe_before: Option<f32>,
}

pub struct Event<'a> {
    pub network: &'a Network,
    pub viewers: Vec<Viewer>,
    name: String,
    round: usize,
    /// Arrivals and departures have their own generator, so that every policy meets the same viewers.
    attendance_random: Rng,
    random: Rng,
}

impl<'a> Event<'a> {
    pub fn new(network: &'a Network, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let attendance_random = random.fork();
        Self { network, viewers: Vec::new(), name: format!("event {seed}"), round: 0, attendance_random, random }
    }

    pub async fn play(&mut self, policy: &Policy<'_>, rounds: usize) -> Result<Vec<Observation>> {
        let mut observations = Vec::new();
        for _ in 0..rounds {
            let mut present = self.update_attendance();
            let directory = Directory::of(&self.viewers, &present);
            self.random.shuffle(&mut present);
            for &index in &present {
                let (wants, forecast) = match policy {
                    Policy::Rule(rule) => {
                        let wants = rule.choose(&self.viewers, index, self.network.slots, &directory, &mut self.random);
                        (wants, None)
                    }
                    Policy::Learned(tracker, model) => {
                        let report = &mut self.viewers[index].report;
                        let advice = tracker.report_to(model, &self.name, report, &mut self.random).await?;
                        report.token = Some(advice.token);
                        let wants = advice.connect.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
                        (wants, Some(advice.forecast.chances()))
                    }
                };
                let viewer = &mut self.viewers[index];
                let qoe = viewer.report.qoe();
                viewer.reports_sent += 1;
                if let Some(qoe) = qoe {
                    observations.push(Observation {
                        report: viewer.reports_sent,
                        qoe,
                        forecast: viewer.last_forecast,
                        qoe_before: viewer.last_qoe,
                    });
                }
                viewer.wants = wants;
                viewer.last_forecast = forecast;
                viewer.last_qoe = qoe;
            }
            self.form_links(&present);
            self.watch(&present);
            self.round += 1;
        }
        Ok(observations)
    }

    /// Lets some viewers leave and others arrive. Returns the indices of those who are now present.
    fn update_attendance(&mut self) -> Vec<usize> {
        let Network { viewers, initial_share, churn, slots, .. } = *self.network;
        for viewer in &mut self.viewers {
            let stays = self.attendance_random.f64() >= churn;
            viewer.is_present &= stays;
        }
        let arrived_share =
            initial_share + (1.0 - initial_share) * self.round.min(ARRIVAL_ROUNDS) as f64 / ARRIVAL_ROUNDS as f64;
        let still_present = self.viewers.iter().filter(|viewer| viewer.is_present).count();
        for _ in still_present..(viewers as f64 * arrived_share) as usize {
            let seat = self.network.seat(&mut self.attendance_random);
            self.viewers.push(Viewer::new(self.viewers.len(), seat, slots));
        }
        (0..self.viewers.len()).filter(|index| self.viewers[*index].is_present).collect()
    }

    fn form_links(&mut self, present: &[usize]) {
        self.drop_unwanted_links(present);
        // Everyone gets their first choice before anyone gets their second.
        for choice in 0..self.network.slots {
            for &index in present {
                if let Some(&peer) = self.viewers[index].wants.get(choice) {
                    self.try_link(index, peer);
                }
            }
        }
        self.measure_links(present);
    }

    /// A link lasts while either end still chooses the other.
    fn drop_unwanted_links(&mut self, present: &[usize]) {
        for &index in present {
            let mut links = std::mem::take(&mut self.viewers[index].links);
            links.retain(|link| {
                let other = &self.viewers[link.peer];
                other.is_present && (self.viewers[index].wants.contains(&link.peer) || other.wants.contains(&index))
            });
            self.viewers[index].links = links;
        }
    }

    /// A new link needs room at both ends.
    fn try_link(&mut self, index: usize, peer: usize) {
        let has_room =
            |end: usize| self.viewers[end].is_present && self.viewers[end].links.len() < 2 * self.network.slots;
        let is_linked = self.viewers[index].links.iter().any(|link| link.peer == peer);
        if index != peer && has_room(index) && has_room(peer) && !is_linked {
            self.viewers[index].links.push(PeerLink { peer, mbps: 0.0 });
            self.viewers[peer].links.push(PeerLink { peer: index, mbps: 0.0 });
        }
    }

    fn measure_links(&mut self, present: &[usize]) {
        for &index in present {
            for nth in 0..self.viewers[index].links.len() {
                let other = &self.viewers[self.viewers[index].links[nth].peer];
                let mbps = self.network.link_mbps(&self.viewers[index].seat, &other.seat, other.links.len());
                self.viewers[index].links[nth].mbps = mbps * log_normal(&mut self.random, self.network.link_noise);
            }
        }
    }

    /// Works out each viewer's download rate, plays video at that rate, and fills in the viewer's next report.
    fn watch(&mut self, present: &[usize]) {
        let network = self.network;
        let mut download_mbps = Vec::from_iter(self.viewers.iter().map(|viewer| viewer.seat.origin_mbps));
        for _ in 0..HOPS {
            let with_peers = |viewer: &Viewer| {
                let rates = viewer.links.iter().map(|link| link.mbps * network.efficiency);
                let local =
                    viewer.links.iter().filter(|link| network.is_local(&viewer.seat, &self.viewers[link.peer].seat));
                let origin = viewer.seat.origin_mbps;
                match network.sharing {
                    Sharing::Pooled => {
                        origin
                            + local
                                .map(|link| link.mbps.min(download_mbps[link.peer] * network.efficiency))
                                .sum::<f64>()
                    }
                    Sharing::BestLink => rates.fold(origin, f64::max),
                    Sharing::AllLinks => origin + rates.sum::<f64>() / 3.0,
                }
            };
            download_mbps = self.viewers.iter().map(with_peers).collect();
        }
        for &index in present {
            let Viewer { player, report, links, .. } = &mut self.viewers[index];
            (report.qualities, report.rebuffers) =
                player.play(&network.ladder, download_mbps[index], network.jitter, &mut self.random);
            report.links =
                links.iter().map(|link| Link { peer: link.peer.to_string(), mbps: Some(link.mbps as f32) }).collect();
        }
    }
}
