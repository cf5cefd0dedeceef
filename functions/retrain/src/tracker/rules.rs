//! Ways to choose peers without a model, as baselines. Unlike the model, they know exactly who is present.

use fastrand::Rng;
use foldhash::HashMap;

use super::viewer::Viewer;

const FAST_MBPS: f64 = 10.0;
const DRAWS_PER_SLOT: usize = 4;

#[derive(Debug, Clone, Copy)]
pub enum Rule {
    Random,
    SameNetwork,
    /// Keeps fast links, and replaces slow ones at random.
    Greedy,
    /// Keeps fast links, and takes half of the replacements from peers with the same network hint.
    GreedyWithHint,
    /// Keeps fast links, and takes the replacements from the viewer's true office.
    Oracle,
}

/// The indices of the viewers who are present.
#[derive(Default)]
pub struct Directory {
    everyone: Vec<usize>,
    by_hint: HashMap<String, Vec<usize>>,
    by_office: HashMap<usize, Vec<usize>>,
}

impl Directory {
    pub fn of(viewers: &[Viewer], present: &[usize]) -> Self {
        let mut directory = Self { everyone: present.into(), ..Self::default() };
        for &index in present {
            let seat = &viewers[index].seat;
            if let Some(hint) = &seat.hint {
                directory.by_hint.entry(hint.clone()).or_default().push(index);
            }
            if let Some(office) = seat.office {
                directory.by_office.entry(office).or_default().push(index);
            }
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

    /// Chooses up to `slots` peers for the viewer at `index`.
    pub(super) fn choose(
        self,
        viewers: &[Viewer],
        index: usize,
        slots: usize,
        directory: &Directory,
        random: &mut Rng,
    ) -> Vec<usize> {
        let seat = &viewers[index].seat;
        let mut links = viewers[index].links.clone();
        links.sort_by(|a, b| b.mbps.total_cmp(&a.mbps));
        let mut chosen = Vec::new();
        if matches!(self, Self::Greedy | Self::GreedyWithHint | Self::Oracle) {
            let fast = links.iter().filter(|link| link.mbps >= FAST_MBPS && viewers[link.peer].is_present);
            chosen.extend(fast.map(|link| link.peer).take(slots));
        }
        let same_hint = seat.hint.as_ref().and_then(|hint| directory.by_hint.get(hint));
        let (preferred, count) = match self {
            Self::SameNetwork => (same_hint, slots),
            Self::GreedyWithHint => (same_hint, chosen.len() + (slots - chosen.len()).div_ceil(2)),
            Self::Oracle => (seat.office.and_then(|office| directory.by_office.get(&office)), slots),
            Self::Random | Self::Greedy => (None, 0),
        };
        let mut fill_from = |pool: &[usize], count: usize| {
            for other in (0..DRAWS_PER_SLOT * slots).filter_map(|_| random.choice(pool).copied()) {
                if chosen.len() < count && other != index && !chosen.contains(&other) {
                    chosen.push(other);
                }
            }
        };
        if let Some(pool) = preferred {
            fill_from(pool, count);
        }
        fill_from(&directory.everyone, slots);
        chosen
    }
}
