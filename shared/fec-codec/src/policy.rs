//! The policy table, in which a sender looks up each block's parity without asking the model.

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BLOCK, MAX_DEADLINE, OVERHEAD};
use crate::{Error, check};

/// The size and timing of the blocks that parity is planned for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Shape {
    /// Source packets in a block.
    pub block: usize,
    /// Blocks between the latest feedback and the block that is planned.
    pub gap: usize,
    /// The longest that a parity packet may wait after its block, in packet intervals.
    pub deadline: usize,
}

impl Shape {
    pub fn check(&self) -> Result<(), Error> {
        check("`block`", self.block, 1..=MAX_BLOCK)?;
        check("`deadline`", self.deadline, 1..=MAX_DEADLINE)
    }
}

/// A summary of a link's recent losses. It selects a row of the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Situation {
    /// Packets since the last loss.
    pub quiet: usize,
    /// Losses among the last 64 packets.
    pub lost: usize,
    /// Losses among the 64 packets before those.
    pub earlier: usize,
}

impl Situation {
    /// The number of packets that `lost` and `earlier` each cover.
    pub const SPAN: usize = 64;
    /// The values of `quiet` at which rows begin.
    pub const QUIET: [usize; 8] = [0, 1, 8, 28, Self::SPAN, 2 * Self::SPAN, 400, 1000];
    /// The values of `lost` and `earlier` at which rows begin.
    pub const LOST: [usize; 4] = [0, 1, 5, 20];

    /// Summarizes a history, which is oldest first and true where a packet was lost.
    pub fn of(history: impl DoubleEndedIterator<Item = bool> + Clone) -> Self {
        let longest = Self::QUIET[Self::QUIET.len() - 1];
        let lost_after = |skipped| history.clone().rev().skip(skipped).take(Self::SPAN).filter(|lost| *lost).count();
        let quiet = history.clone().rev().take(longest).position(|lost| lost);
        // With no loss in sight, the calm counts as the history's length, and as at least two spans.
        let quiet = quiet.unwrap_or_else(|| history.clone().take(longest).count().max(2 * Self::SPAN));
        Self { quiet, lost: lost_after(0), earlier: lost_after(Self::SPAN) }
    }

    /// Returns the situation at which each row begins, in the table's order. Impossible situations have no row.
    pub fn all() -> impl Iterator<Item = Self> {
        // The match is on the span that holds the last loss: the latest, the one before, or neither.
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

/// One parity packet, as `[after, worth]`. It is sent `after` packet intervals after its block, and is expected to
/// recover `worth` lost packets.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Parity(pub usize, pub f32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Row {
    #[serde(flatten)]
    pub from: Situation,
    /// The parity packets, most valuable first, each as `[after, worth]`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Vec<f32>>))]
    pub parity: Vec<Parity>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PolicyRequest {
    #[serde(flatten)]
    pub shape: Shape,
    /// The most parity to send, as a share of the source bytes.
    pub overhead: f32,
    /// The link's losses, oldest first, with `1` for a lost packet and `0` for one that arrived.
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
    /// The number of seconds for which the table may be used.
    pub lifetime_s: u32,
    /// The lowest price at which the history would have stayed within the overhead. It is for a sender that keeps no
    /// budget of its own.
    pub price: f32,
    pub rows: Vec<Row>,
}

impl Policy {
    /// Returns the parity packets that are worth at least `price`. They come from the last row whose three numbers are
    /// all at most those of `now`.
    pub fn parity(&self, now: Situation, price: f32) -> &[Parity] {
        let row = self.rows.iter().rfind(|row| now.reaches(row.from));
        let Some(row) = row else { return &[] };
        let count = row.parity.iter().take_while(|parity| parity.1 >= price).count();
        &row.parity[..count]
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.shape.check()?;
        for row in &self.rows {
            check("a row's parity count", row.parity.len(), 0..=self.shape.deadline)?;
            for Parity(after, _) in &row.parity {
                check("a parity packet's delay", *after, 1..=self.shape.deadline)?;
            }
        }
        Ok(())
    }

    /// Returns a table that needs no model. The more recent and dense the losses, the more parity it sends. It sends
    /// parity as late as the deadline allows.
    pub fn rule_of_thumb(shape: Shape) -> Self {
        let row = |from: Situation| {
            let from_density = 0.3 * (from.lost + from.earlier) as f32 / Situation::SPAN as f32;
            let from_recency = 0.6 / (3.0 + from.quiet as f32).powf(0.7);
            let first_worth = from_density + from_recency;
            // Later packets are worth less, and less again once there are more of them than source packets.
            let discount = |nth: usize| if nth == 0 { 1.0 } else { 0.4 / (1 + nth / (shape.block + 1)).pow(2) as f32 };
            let worth = |nth: usize| first_worth * discount(nth);
            let count = shape.deadline.min(2 * shape.block);
            Row { from, parity: (0..count).map(|nth| Parity(shape.deadline - nth, worth(nth))).collect() }
        };
        Self { shape, lifetime_s: 1, price: 0.0, rows: Situation::all().map(row).collect() }
    }

    /// Returns a table that sends the same parity straight after every block, as far as the budget allows.
    pub fn fixed(block: usize, parities: usize) -> Self {
        let row = Row {
            from: Situation { quiet: 0, lost: 0, earlier: 0 },
            parity: (1..=parities).map(|after| Parity(after, 1.0)).collect(),
        };
        Self { shape: Shape { block, gap: 0, deadline: parities }, lifetime_s: u32::MAX, price: 0.0, rows: vec![row] }
    }
}
