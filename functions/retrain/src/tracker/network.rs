//! A made-up company. Every event draws its own, from wide ranges, so that a model cannot learn one by heart.

use fastrand::Rng;

use super::Rates;
use super::player::Ladder;
use crate::chance::{log_normal, log_uniform};

/// How a viewer's links add to what it gets from the origin. Real players differ in this, and so do simulators.
#[derive(Debug, Clone, Copy)]
pub enum Sharing {
    /// Peers on one network fetch different pieces over its uplink, and pass on what they have.
    Pooled,
    /// The fastest link alone counts, or all of them do.
    BestLink,
    AllLinks,
}

pub struct Office {
    /// Of its uplink, for each viewer.
    pub share_mbps: f64,
    pub lan_mbps: f64,
    /// Offices on one campus have a middling link between them.
    pub campus: Option<usize>,
    subnets: usize,
    weight: f64,
}

/// Where one viewer sits.
#[derive(Clone)]
pub struct Seat {
    /// `None` for one at home.
    pub office: Option<usize>,
    floor: usize,
    pub origin_mbps: f64,
    access_mbps: f64,
    upload_mbps: f64,
    pub hint: Option<String>,
}

pub struct Network {
    pub viewers: usize,
    pub slots: usize,
    pub sharing: Sharing,
    pub ladder: Ladder,
    /// The share who are there from the start, and the share who leave, and are replaced, in each round.
    pub crowd: f64,
    pub churn: f64,
    /// The standard deviations of the logarithm of a download's rate and of a link's measurement.
    pub jitter: f64,
    pub link_noise: f64,
    /// What a peer gets of a link's rate.
    pub efficiency: f64,
    offices: Vec<Office>,
    /// Offices whose floors have a slow link between them. No training event has these.
    floors: usize,
    rates: Rates,
    remote: f64,
    wifi: f64,
    wifi_mbps: f64,
    hidden: f64,
    falsified: f64,
    /// Whether an office's subnets lie side by side.
    tidy_addresses: bool,
    /// A link between sites, as a multiple of the lesser rate from the origin.
    across: f64,
    /// How far a peer's links compete for its upload.
    contention: f64,
}

impl Network {
    pub fn random(rates: Rates, viewers: std::ops::RangeInclusive<usize>, with_floors: bool, random: &mut Rng) -> Self {
        let kinds = [random.u8(..12), random.u8(..4), random.u8(..3)];
        let count = random.usize(12..=62);
        let lan = log_uniform(random, 20.0, 500.0);
        let skew = 1.2 * random.f64();
        let scarcity = log_uniform(random, 0.35, 1.2);
        let campuses = random.u8(..4) == 0;
        let most_subnets = [1, 1, 2, 4][random.usize(..4)];
        let offices = (1..=count).map(|rank| Office {
            share_mbps: scarcity * rates.median_mbps * log_normal(random, 0.7 * rates.between),
            lan_mbps: lan * log_normal(random, 0.3),
            campus: campuses.then(|| random.usize(..count / 3)),
            subnets: random.usize(1..=most_subnets),
            weight: (rank as f64).powf(-skew),
        });
        Self {
            offices: offices.collect(),
            viewers: log_uniform(random, *viewers.start() as f64, *viewers.end() as f64) as usize,
            slots: [2, 3, 4, 4, 4, 5, 6][random.usize(..7)],
            sharing: [Sharing::Pooled, Sharing::Pooled, Sharing::BestLink, Sharing::AllLinks][usize::from(kinds[1])],
            ladder: Ladder::random(random),
            crowd: (0.5 + 0.7 * random.f64()).min(1.0),
            churn: 0.12 * random.f64().powi(2),
            jitter: rates.within * random.f64(),
            link_noise: 0.3 * random.f64(),
            efficiency: log_uniform(random, 0.3, 1.0),
            floors: if with_floors { random.usize(2..=3) } else { 1 },
            rates,
            remote: 0.25 * random.f64(),
            wifi: 0.7 * random.f64(),
            wifi_mbps: log_uniform(random, 8.0, 60.0),
            hidden: if kinds[0] < 3 { 1.0 } else { 0.7 * random.f64() },
            falsified: if kinds[0] < 5 { 1.0 } else { 0.6 * random.f64().powi(2) },
            tidy_addresses: kinds[2] == 0,
            across: log_uniform(random, 0.3, 2.0),
            contention: random.f64(),
        }
    }

    pub fn offices(&self) -> usize {
        self.offices.len()
    }

    fn any_office(&self, random: &mut Rng) -> usize {
        let mut left = random.f64() * self.offices.iter().map(|office| office.weight).sum::<f64>();
        self.offices.iter().position(|office| (left -= office.weight, left).1 <= 0.0).unwrap_or(0)
    }

    fn subnet(&self, office: usize, random: &mut Rng) -> String {
        let nth = random.usize(..self.offices[office].subnets);
        if self.tidy_addresses { format!("10.{office}.{nth}.0/24") } else { format!("10.{nth}.{office}.0/24") }
    }

    pub fn seat(&self, random: &mut Rng) -> Seat {
        let office = (random.f64() >= self.remote).then(|| self.any_office(random));
        let hint = match office {
            _ if random.f64() < self.hidden => None,
            // A VPN gives an address from its own pool, or from the office where it ends.
            _ if random.f64() < self.falsified && random.bool() => Some(format!("172.16.{}.0/24", random.u8(..3))),
            _ if random.f64() < self.falsified / (2.0 - self.falsified) => {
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
            if random.f64() < self.wifi { wired.min(self.wifi_mbps * log_normal(random, 0.4)) } else { wired };
        let upload_mbps = access_mbps * log_uniform(random, 0.6, 3.0);
        Seat { office, floor: random.usize(..self.floors), origin_mbps, access_mbps, upload_mbps, hint }
    }

    /// Whether a link between them stays off the uplinks.
    pub fn is_local(&self, a: &Seat, b: &Seat) -> bool {
        let campus = |office: usize| self.offices[office].campus;
        a.office.zip(b.office).is_some_and(|(a, b)| a == b || (campus(a).is_some() && campus(a) == campus(b)))
    }

    /// From a peer that has so many links.
    pub fn link_mbps(&self, to: &Seat, from: &Seat, links: usize) -> f64 {
        let path = match to.office.filter(|_| self.is_local(to, from)) {
            Some(office) if to.office != from.office => self.offices[office].lan_mbps.sqrt() * 0.7,
            Some(_) if to.floor != from.floor => 3.0,
            Some(office) => self.offices[office].lan_mbps,
            None => self.across * to.origin_mbps.min(from.origin_mbps),
        };
        path.min(to.access_mbps).min(from.access_mbps).min(from.upload_mbps / (links as f64).powf(self.contention))
    }
}
