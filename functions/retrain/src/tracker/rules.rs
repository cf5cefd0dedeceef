//! What a tracker can do without a model. Unlike the model, these know just who is present.

use fastrand::Rng;
use foldhash::HashMap;

use super::event::{Event, Viewer};

const FAST_MBPS: f64 = 10.0;

#[derive(Debug, Clone, Copy)]
pub enum Rule {
    Random,
    SameNetwork,
    /// Keeps fast links and replaces slow ones, at random or first from the same network.
    Greedy,
    GreedyWithHint,
    /// Knows everyone's office.
    Oracle,
}

#[derive(Default)]
pub struct Directory {
    everyone: Vec<usize>,
    by_hint: HashMap<String, Vec<usize>>,
    by_office: HashMap<usize, Vec<usize>>,
}

impl Directory {
    pub fn of(event: &Event, present: &[usize]) -> Self {
        let mut directory = Self { everyone: present.into(), ..Self::default() };
        for (own, seat) in present.iter().map(|own| (*own, &event.viewers[*own].seat)) {
            seat.hint.iter().for_each(|hint| directory.by_hint.entry(hint.clone()).or_default().push(own));
            seat.office.iter().for_each(|office| directory.by_office.entry(*office).or_default().push(own));
        }
        directory
    }
}

impl Rule {
    pub const ALL: [(&str, Self); 5] = [
        ("random", Self::Random),
        ("same network", Self::SameNetwork),
        ("greedy", Self::Greedy),
        ("greedy, with the hint", Self::GreedyWithHint),
        ("oracle", Self::Oracle),
    ];

    pub(super) fn choose(
        self,
        viewers: &[Viewer],
        own: usize,
        slots: usize,
        directory: &Directory,
        random: &mut Rng,
    ) -> Vec<usize> {
        let seat = &viewers[own].seat;
        let mut links = viewers[own].links.clone();
        links.sort_by(|a, b| b.1.total_cmp(&a.1));
        let keeps = matches!(self, Self::Greedy | Self::GreedyWithHint | Self::Oracle);
        let kept = links.iter().filter(|(other, mbps)| keeps && *mbps >= FAST_MBPS && viewers[*other].is_present);
        let mut chosen: Vec<usize> = kept.map(|link| link.0).take(slots).collect();
        let same_hint = seat.hint.as_ref().and_then(|hint| directory.by_hint.get(hint));
        let (preferred, count) = match self {
            Self::SameNetwork => (same_hint, slots),
            Self::GreedyWithHint => (same_hint, chosen.len() + (slots - chosen.len()).div_ceil(2)),
            Self::Oracle => (seat.office.and_then(|office| directory.by_office.get(&office)), slots),
            Self::Random | Self::Greedy => (None, 0),
        };
        for (pool, count) in preferred.map(|pool| (pool, count)).into_iter().chain([(&directory.everyone, slots)]) {
            for other in (0..4 * slots).filter_map(|_| random.choice(pool).copied()) {
                if chosen.len() < count && other != own && !chosen.contains(&other) {
                    chosen.push(other);
                }
            }
        }
        chosen
    }
}
