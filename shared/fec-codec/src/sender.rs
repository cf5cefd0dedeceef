//! The sending end: it splits datagrams into source packets, groups those into blocks, and adds parity.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::backoff::Backoff;
use crate::history::History;
use crate::limits::{MAX_DATAGRAM_BYTES, MAX_DELAY, OVERHEAD, PACKET_BYTES};
use crate::wire::{HEADER_BYTES, Packet, Piece};
use crate::{Budget, Error, Parity, Policy, PolicyRequest, Shape, Situation, check, code};

/// Parity is sent within this share of `max_delay`. The rest allows for jitter.
const USABLE_DELAY: f32 = 0.9;
/// A slot is one packet interval of the usable delay. A block takes this share of the slots, and its parity is sent
/// during the rest.
const BLOCK_SHARE: f32 = 0.3;
const MIN_SLOTS: f32 = 4.0;
const MAX_SLOTS: f32 = 160.0;
/// Feedback this old says nothing about the link, so parity is spread evenly instead.
const STALE_FEEDBACK: Duration = Duration::from_secs(2);
/// The time between packets that is assumed until it can be measured.
const DEFAULT_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The most parity, as a share of the source bytes sent so far.
    pub overhead: f32,
    /// The longest that the receiver holds a packet back.
    pub max_delay: Duration,
    /// The largest UDP payload that the path takes. A longer datagram travels in pieces.
    pub mtu: usize,
}

impl Default for Settings {
    fn default() -> Self {
        // The MTU is Ethernet's, less the headers of IPv6, UDP and a VPN. Seven MPEG-TS packets still fit.
        Self { overhead: 0.2, max_delay: Duration::from_millis(200), mtu: 1372 }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct SenderCounts {
    pub source_packets: u64,
    pub source_bytes: u64,
    pub parity_packets: u64,
    pub parity_bytes: u64,
    /// Blocks that got no parity because of a queue on the path.
    pub congested_blocks: u64,
    pub malformed: u64,
}

/// A parity packet that is sent when the source packets reach `after_sequence`, or at `latest` if that comes first.
struct ScheduledParity {
    after_sequence: i64,
    latest: Instant,
    packet: Vec<u8>,
}

pub struct Sender {
    settings: Settings,
    stream: u32,
    began: Instant,
    policy: Policy,
    policy_expires: Instant,
    history: History,
    last_feedback: Option<Instant>,
    budget: Budget,
    backoff: Backoff,
    /// The pieces of the block that is still open.
    block: Vec<Piece>,
    block_opened: Instant,
    scheduled: Vec<ScheduledParity>,
    ready: VecDeque<Vec<u8>>,
    counts: SenderCounts,
}

impl Sender {
    /// Creates a sender. `stream` must differ from one run to the next, because that is how a receiver notices a
    /// restart.
    pub fn new(settings: Settings, stream: u32, now: Instant) -> Result<Self, Error> {
        check("the overhead", settings.overhead, OVERHEAD)?;
        check("the delay", settings.max_delay, MAX_DELAY)?;
        check("the MTU", settings.mtu, PACKET_BYTES)?;
        code::warm_up();
        Ok(Self {
            settings,
            stream,
            began: now,
            policy: Policy::fixed(1, 1),
            policy_expires: now,
            history: History::default(),
            last_feedback: None,
            budget: Budget::new(settings.overhead),
            backoff: Backoff::default(),
            block: Vec::new(),
            block_opened: now,
            scheduled: Vec::new(),
            ready: VecDeque::new(),
            counts: SenderCounts::default(),
        })
    }

    /// Queues a datagram. [`Self::poll`] returns its source packets without delay.
    pub fn send(&mut self, datagram: &[u8], now: Instant) -> Result<(), Error> {
        check("a datagram's length", datagram.len(), 0..=MAX_DATAGRAM_BYTES)?;
        // The pieces are of equal length, because each parity packet is as long as the block's longest piece.
        let count = datagram.len().div_ceil(self.settings.mtu - HEADER_BYTES).max(1);
        let sent_at = self.clock(now) as u32;
        for nth in 0..count {
            let bytes = &datagram[datagram.len() * nth / count..datagram.len() * (nth + 1) / count];
            self.send_piece(Piece { sent_at, first: nth == 0, last: nth + 1 == count, bytes: bytes.into() }, now);
        }
        Ok(())
    }

    /// Takes a feedback packet from the receiver. Any other packet is counted as malformed and dropped.
    pub fn receive(&mut self, packet: &[u8], now: Instant) {
        match Packet::read(packet) {
            Some((stream, Packet::Feedback(feedback))) => {
                if stream == self.stream && self.history.learn(&feedback, self.clock(now)) {
                    self.last_feedback = Some(now);
                    self.backoff.observe(feedback.queueing_ms, now);
                    if self.backoff.is_paused(now) {
                        self.scheduled.clear();
                    }
                }
            }
            _ => self.counts.malformed += 1,
        }
    }

    /// Returns the next packet to put on the wire.
    pub fn poll(&mut self, now: Instant) -> Option<Vec<u8>> {
        if self.ready.is_empty() {
            self.run_timers(now);
        }
        self.ready.pop_front()
    }

    /// Returns when to call [`Self::poll`] again if nothing else happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.scheduled.iter().map(|parity| parity.latest).chain(self.block_closes()).min()
    }

    /// Returns the body for `POST /v1/fec/policy`.
    pub fn policy_request(&self) -> PolicyRequest {
        let history = self.history.losses().map(|lost| if lost { '1' } else { '0' }).collect();
        PolicyRequest { shape: self.fitting_shape(), overhead: self.settings.overhead, history }
    }

    /// Installs a policy table. [`Policy::rule_of_thumb`] applies before the first table, and after a table expires.
    pub fn set_policy(&mut self, policy: Policy, now: Instant) -> Result<(), Error> {
        policy.check()?;
        self.policy_expires = now + Duration::from_secs(policy.lifetime_s.into());
        self.policy = policy;
        Ok(())
    }

    pub fn counts(&self) -> SenderCounts {
        self.counts
    }

    fn clock(&self, now: Instant) -> i64 {
        (now - self.began).as_micros() as i64
    }

    fn usable_delay(&self) -> Duration {
        self.settings.max_delay.mul_f32(USABLE_DELAY)
    }

    /// Returns the block shape that suits the current packet rate.
    fn fitting_shape(&self) -> Shape {
        let interval = self.history.mean_interval().unwrap_or(DEFAULT_INTERVAL);
        let slots = self.usable_delay().div_duration_f32(interval).clamp(MIN_SLOTS, MAX_SLOTS);
        let block = (slots * BLOCK_SHARE).round() as usize;
        Shape { block, gap: (self.history.unsettled() + block / 2) / block, deadline: slots as usize - block }
    }

    /// Returns when the open block is closed even if it is not full.
    fn block_closes(&self) -> Option<Instant> {
        (!self.block.is_empty()).then(|| self.block_opened + self.usable_delay() / 2)
    }

    fn send_piece(&mut self, piece: Piece, now: Instant) {
        self.run_timers(now);
        if self.block.is_empty() {
            self.block_opened = now;
            if now >= self.policy_expires {
                self.set_policy(Policy::rule_of_thumb(self.fitting_shape()), now).expect("the shape is within limits");
            }
        }
        let sequence = self.history.next as u32;
        let max_delay_ms = self.settings.max_delay.as_millis() as u16;
        self.block.push(piece.clone());
        let packet = Packet::Source { sequence, max_delay_ms, piece }.write(self.stream);
        self.history.add(self.clock(now));
        self.budget.earn(packet.len());
        self.counts.source_packets += 1;
        self.counts.source_bytes += packet.len() as u64;
        self.ready.push_back(packet);
        if self.block.len() >= self.policy.shape.block {
            self.close_block(now);
        }
    }

    /// Closes the open block if its time is up, and readies the parity that is due.
    fn run_timers(&mut self, now: Instant) {
        if self.block_closes().is_some_and(|closes| closes <= now) {
            self.close_block(now);
        }
        let sent = self.history.next;
        let is_due = |parity: &mut ScheduledParity| parity.after_sequence <= sent || parity.latest <= now;
        for ScheduledParity { packet, .. } in self.scheduled.extract_if(.., is_due) {
            self.counts.parity_packets += 1;
            self.counts.parity_bytes += packet.len() as u64;
            self.ready.push_back(packet);
        }
    }

    fn close_block(&mut self, now: Instant) {
        let pieces = std::mem::take(&mut self.block);
        if self.backoff.is_paused(now) {
            self.counts.congested_blocks += 1;
            return;
        }
        let shape = self.policy.shape;
        let shard_bytes = code::shard_bytes(&pieces);
        let has_fresh_feedback = self.last_feedback.is_some_and(|at| now < at + STALE_FEEDBACK);
        let plan: Vec<Parity> = if has_fresh_feedback {
            self.policy.parity(Situation::of(self.history.losses()), self.budget.price()).into()
        } else {
            let even_share = (self.settings.overhead * shape.block as f32).ceil() as usize;
            (0..even_share.min(shape.deadline)).map(|nth| Parity(shape.deadline - nth, 0.0)).collect()
        };
        // A block that is not full gets less parity, in proportion.
        let wanted = (plan.len() * pieces.len()).div_ceil(shape.block).min(plan.len());
        let wanted = self.backoff.allows(wanted, self.settings.overhead * pieces.len() as f32, now);
        let count = self.budget.buy(wanted, Packet::parity_bytes(shard_bytes));
        if count == 0 {
            return;
        }
        let sent = self.history.next;
        let time_left = (self.block_opened + self.usable_delay()).saturating_duration_since(now);
        let first = (sent - pieces.len() as i64) as u32;
        let sources = pieces.len() as u8;
        let parities = count as u8;
        for ((shard, parity), index) in code::parity(&pieces, count).into_iter().zip(plan).zip(0..) {
            self.scheduled.push(ScheduledParity {
                after_sequence: sent + parity.0 as i64,
                latest: now + time_left * parity.0 as u32 / shape.deadline as u32,
                packet: Packet::Parity { first, sources, parities, index, shard }.write(self.stream),
            });
        }
    }
}
