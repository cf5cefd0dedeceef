//! The table from which a sender sizes each block's parity by itself.

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BLOCK, MAX_DEADLINE, OVERHEAD};
use crate::{Error, check};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Shape {
    /// Source packets in a block.
    pub block: usize,
    /// Blocks between the latest feedback and the block that is planned.
    pub gap: usize,
    /// The most packet intervals after its block that a parity packet may leave.
    pub deadline: usize,
}

impl Shape {
    pub fn check(&self) -> Result<(), Error> {
        check("`block`", self.block, 1..=MAX_BLOCK)?;
        check("`deadline`", self.deadline, 1..=MAX_DEADLINE)
    }
}

/// What a table is looked up by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Situation {
    /// Packets since the last loss.
    pub quiet: usize,
    /// Losses among the last [`Situation::SPAN`] packets, and among as many before those.
    pub lost: usize,
    pub earlier: usize,
}

impl Situation {
    pub const SPAN: usize = 64;
    /// Where rows begin.
    pub const QUIET: [usize; 8] = [0, 1, 8, 28, Self::SPAN, 2 * Self::SPAN, 400, 1000];
    pub const LOST: [usize; 4] = [0, 1, 5, 20];

    /// Of a history that is oldest first, and true where a packet was lost.
    pub fn of(history: impl DoubleEndedIterator<Item = bool> + Clone) -> Self {
        let longest = Self::QUIET[Self::QUIET.len() - 1];
        let lost_after = |skipped| history.clone().rev().skip(skipped).take(Self::SPAN).filter(|lost| *lost).count();
        let quiet = history.clone().rev().take(longest).position(|lost| lost).unwrap_or(longest);
        Self { quiet, lost: lost_after(0), earlier: lost_after(Self::SPAN) }
    }

    /// The start of every row that can be reached, in a table's order.
    pub fn all() -> impl Iterator<Item = Self> {
        let rows =
            Self::QUIET.map(|quiet| Self::LOST.map(|lost| Self::LOST.map(|earlier| Self { quiet, lost, earlier })));
        rows.into_iter().flatten().flatten().filter(|row| match row.quiet / Self::SPAN {
            0 => row.lost > 0,
            1 => row.lost == 0 && row.earlier > 0,
            _ => row.lost + row.earlier == 0,
        })
    }

    fn reaches(self, row: Self) -> bool {
        self.quiet >= row.quiet && self.lost >= row.lost && self.earlier >= row.earlier
    }
}

/// One parity packet, as `[after, worth]`: how many packet intervals after its block it leaves, and how many packets
/// it is expected to recover.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Parity(pub usize, pub f32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Row {
    #[serde(flatten)]
    pub from: Situation,
    /// The most valuable first, each as `[after, worth]`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<f32>>))]
    pub parity: Vec<Parity>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PolicyRequest {
    #[serde(flatten)]
    pub shape: Shape,
    pub overhead: f32,
    /// Oldest first, `1` for a lost packet.
    pub history: String,
}

impl PolicyRequest {
    pub fn check(&self) -> Result<(), Error> {
        self.shape.check()?;
        check("`overhead`", self.overhead, OVERHEAD)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Policy {
    #[serde(flatten)]
    pub shape: Shape,
    pub lifetime_s: u32,
    /// The lowest at which the history would have kept to the overhead, for a sender with no [`crate::Budget`].
    pub price: f32,
    pub rows: Vec<Row>,
}

impl Policy {
    /// The parity that is worth `price`, from the last row that `now` reaches in all three numbers.
    pub fn parity(&self, now: Situation, price: f32) -> &[Parity] {
        let row = self.rows.iter().rfind(|row| now.reaches(row.from));
        row.map_or(&[], |row| &row.parity[..row.parity.iter().take_while(|parity| parity.1 >= price).count()])
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.shape.check()?;
        self.rows.iter().try_for_each(|row| {
            check("a row's parity count", row.parity.len(), 0..=self.shape.deadline)?;
            row.parity.iter().try_for_each(|parity| check("a parity packet's delay", parity.0, 1..=self.shape.deadline))
        })
    }

    /// For when there is no model to ask: the later and denser the losses, the more parity, and as late as it may be.
    pub fn rule_of_thumb(shape: Shape) -> Self {
        let row = |from: Situation| {
            let danger = 0.3 * (from.lost + from.earlier) as f32 / Situation::SPAN as f32
                + 0.6 / (3.0 + from.quiet as f32).powf(0.7);
            let worth =
                |nth: usize| danger * if nth == 0 { 1.0 } else { 0.4 / (1 + nth / (shape.block + 1)).pow(2) as f32 };
            let count = shape.deadline.min(2 * shape.block);
            Row { from, parity: (0..count).map(|nth| Parity(shape.deadline - nth, worth(nth))).collect() }
        };
        Self { shape, lifetime_s: 1, price: 0.0, rows: Situation::all().map(row).collect() }
    }

    /// Fixed Reed-Solomon: the same parity straight after every block, as far as the budget goes.
    pub fn fixed(block: usize, parities: usize) -> Self {
        let row = Row {
            from: Situation { quiet: 0, lost: 0, earlier: 0 },
            parity: (1..=parities).map(|after| Parity(after, 1.0)).collect(),
        };
        Self { shape: Shape { block, gap: 0, deadline: parities }, lifetime_s: u32::MAX, price: 0.0, rows: vec![row] }
    }
}
