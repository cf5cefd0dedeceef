//! The network of a simulated company. Each event gets a new random network, so that a model cannot memorise one.

use fastrand::Rng;

use super::Rates;
use super::player::Ladder;
use crate::distributions::{log_normal, log_uniform};

const BETWEEN_FLOORS_MBPS: f64 = 3.0;

/// How a viewer's links and the origin combine into its download rate. Real players and simulators differ in this.
#[derive(Debug, Clone, Copy)]
pub enum Sharing {
    /// Peers on one network fetch different pieces over its uplink, and pass on what they have.
    Pooled,
    /// Only the fastest source counts, whether that is a link or the origin.
    BestLink,
    /// Every link adds a third of its rate.
    AllLinks,
}

pub struct Office {
    /// Each viewer's share of the office's uplink.
    pub share_mbps: f64,
    pub lan_mbps: f64,
    /// Offices on the same campus have a link of medium speed between them.
    pub campus: Option<usize>,
    subnets: usize,
    /// The office's relative number of viewers.
    weight: f64,
}

/// Where one viewer sits.
#[derive(Clone)]
pub struct Seat {
    /// This is `None` for a viewer at home.
    pub office: Option<usize>,
    floor: usize,
    pub origin_mbps: f64,
    /// The rate of the viewer's own cable or Wi-Fi.
    access_mbps: f64,
    upload_mbps: f64,
    /// The subnet that the viewer reports to the tracker. It may be missing or false.
    pub hint: Option<String>,
}

pub struct Network {
    pub viewers: usize,
    /// The number of peers that each viewer asks for.
    pub slots: usize,
    pub sharing: Sharing,
    pub ladder: Ladder,
    /// The share of the viewers who are there from the start.
    pub initial_share: f64,
    /// The share of the viewers who leave in each round. Newcomers replace them.
    pub churn: f64,
    /// The standard deviation of the logarithm of a download's rate.
    pub jitter: f64,
    /// The standard deviation of the logarithm of a link's measured rate.
    pub link_noise: f64,
    /// The share of a link's rate that carries useful video.
    pub efficiency: f64,
    offices: Vec<Office>,
    /// The number of floors in each office. Links between floors are slow. Training events have only one floor.
    floors: usize,
    rates: Rates,
    remote_share: f64,
    wifi_share: f64,
    wifi_mbps: f64,
    hidden_hint_share: f64,
    false_hint_share: f64,
    /// Whether the subnets of one office have adjacent addresses.
    tidy_addresses: bool,
    /// The rate of a link between sites, as a multiple of the slower end's rate from the origin.
    between_sites: f64,
    /// How much a peer's links compete for its upload: 0 is not at all, and 1 splits the upload evenly.
    contention: f64,
}

impl Network {
    pub fn random(rates: Rates, viewers: std::ops::RangeInclusive<usize>, with_floors: bool, random: &mut Rng) -> Self {
        let hint_kind = random.u8(..12);
        let sharing_kind = random.u8(..4);
        let tidy_addresses = random.u8(..3) == 0;
        let office_count = random.usize(12..=62);
        let lan = log_uniform(random, 20.0, 500.0);
        let skew = 1.2 * random.f64();
        let scarcity = log_uniform(random, 0.35, 1.2);
        let has_campuses = random.u8(..4) == 0;
        let max_subnets = [1, 1, 2, 4][random.usize(..4)];
        let offices = (1..=office_count).map(|rank| Office {
            share_mbps: scarcity * rates.median_mbps * log_normal(random, 0.7 * rates.between),
            lan_mbps: lan * log_normal(random, 0.3),
            campus: if has_campuses { Some(random.usize(..office_count / 3)) } else { None },
            subnets: random.usize(1..=max_subnets),
            weight: (rank as f64).powf(-skew),
        });
        Self {
            offices: offices.collect(),
            viewers: log_uniform(random, *viewers.start() as f64, *viewers.end() as f64) as usize,
            slots: [2, 3, 4, 4, 4, 5, 6][random.usize(..7)],
            sharing: [Sharing::Pooled, Sharing::Pooled, Sharing::BestLink, Sharing::AllLinks]
                [usize::from(sharing_kind)],
            ladder: Ladder::random(random),
            initial_share: (0.5 + 0.7 * random.f64()).min(1.0),
            churn: 0.12 * random.f64().powi(2),
            jitter: rates.within * random.f64(),
            link_noise: 0.3 * random.f64(),
            efficiency: log_uniform(random, 0.3, 1.0),
            floors: if with_floors { random.usize(2..=3) } else { 1 },
            rates,
            remote_share: 0.25 * random.f64(),
            wifi_share: 0.7 * random.f64(),
            wifi_mbps: log_uniform(random, 8.0, 60.0),
            // In 3 companies of 12 every hint is hidden. In 2 more, every hint that is given is false.
            hidden_hint_share: if hint_kind < 3 { 1.0 } else { 0.7 * random.f64() },
            false_hint_share: if hint_kind < 5 { 1.0 } else { 0.6 * random.f64().powi(2) },
            tidy_addresses,
            between_sites: log_uniform(random, 0.3, 2.0),
            contention: random.f64(),
        }
    }

    pub fn offices(&self) -> usize {
        self.offices.len()
    }

    /// Draws an office in proportion to its weight.
    fn any_office(&self, random: &mut Rng) -> usize {
        let mut left = random.f64() * self.offices.iter().map(|office| office.weight).sum::<f64>();
        for (index, office) in self.offices.iter().enumerate() {
            left -= office.weight;
            if left <= 0.0 {
                return index;
            }
        }
        0
    }

    fn subnet(&self, office: usize, random: &mut Rng) -> String {
        let nth = random.usize(..self.offices[office].subnets);
        if self.tidy_addresses { format!("10.{office}.{nth}.0/24") } else { format!("10.{nth}.{office}.0/24") }
    }

    /// Draws the seat of a new viewer.
    pub fn seat(&self, random: &mut Rng) -> Seat {
        let office = if random.f64() >= self.remote_share { Some(self.any_office(random)) } else { None };
        let hint = match office {
            _ if random.f64() < self.hidden_hint_share => None,
            // A VPN gives an address from its own pool, or from the office where the tunnel ends. Each is equally
            // likely.
            _ if random.f64() < self.false_hint_share && random.bool() => {
                Some(format!("172.16.{}.0/24", random.u8(..3)))
            }
            _ if random.f64() < self.false_hint_share / (2.0 - self.false_hint_share) => {
                Some(self.subnet(self.any_office(random), random))
            }
            Some(office) => Some(self.subnet(office, random)),
            None => Some(format!("192.168.{}.0/24", random.u8(..2))),
        };
        let at_home = 2.0 * self.rates.median_mbps * log_normal(random, self.rates.between);
        let (origin_mbps, wired) = match office.map(|office| &self.offices[office]) {
            Some(office) => (office.share_mbps * log_normal(random, 0.1), office.lan_mbps),
            None => (at_home, at_home),
        };
        let access_mbps =
            if random.f64() < self.wifi_share { wired.min(self.wifi_mbps * log_normal(random, 0.4)) } else { wired };
        let upload_mbps = access_mbps * log_uniform(random, 0.6, 3.0);
        Seat { office, floor: random.usize(..self.floors), origin_mbps, access_mbps, upload_mbps, hint }
    }

    /// Whether a link between the two seats avoids the offices' uplinks.
    pub fn is_local(&self, a: &Seat, b: &Seat) -> bool {
        let campus = |office: usize| self.offices[office].campus;
        a.office.zip(b.office).is_some_and(|(a, b)| a == b || (campus(a).is_some() && campus(a) == campus(b)))
    }

    /// Returns the rate from one seat to another, if the sender has this many `links` in all.
    pub fn link_mbps(&self, to: &Seat, from: &Seat, links: usize) -> f64 {
        let path = match to.office {
            Some(office) if self.is_local(to, from) => {
                let lan_mbps = self.offices[office].lan_mbps;
                if to.office != from.office {
                    // The link crosses a campus.
                    lan_mbps.sqrt() * 0.7
                } else if to.floor != from.floor {
                    BETWEEN_FLOORS_MBPS
                } else {
                    lan_mbps
                }
            }
            _ => self.between_sites * to.origin_mbps.min(from.origin_mbps),
        };
        path.min(to.access_mbps).min(from.access_mbps).min(from.upload_mbps / (links as f64).powf(self.contention))
    }
}
