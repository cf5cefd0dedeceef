//! One viewer in a simulated event.

use braidcast_tracker::Report;

use super::network::Seat;
use super::player::Player;

#[derive(Clone, Copy)]
pub struct PeerLink {
    /// The index of the viewer at the other end.
    pub peer: usize,
    /// The rate that this end measures.
    pub mbps: f64,
}

pub struct Viewer {
    pub seat: Seat,
    pub is_present: bool,
    pub links: Vec<PeerLink>,
    /// The peers that it was last told to connect to.
    pub wants: Vec<usize>,
    pub player: Player,
    /// What it will report next.
    pub report: Report,
    pub reports_sent: usize,
    /// The forecast in the answer to its last report.
    pub last_forecast: Option<[f32; 5]>,
    pub last_qoe: Option<f32>,
}

impl Viewer {
    pub fn new(index: usize, seat: Seat, slots: usize) -> Self {
        let report =
            Report { peer: index.to_string(), network: seat.hint.clone(), slots: Some(slots), ..Report::default() };
        Self {
            seat,
            is_present: true,
            links: Vec::new(),
            wants: Vec::new(),
            player: Player::default(),
            report,
            reports_sent: 0,
            last_forecast: None,
            last_qoe: None,
        }
    }
}
