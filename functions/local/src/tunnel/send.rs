//! `braidcast fec send`: adds parity to a stream, and keeps its policy table up to date.

use std::time::{Duration, Instant};

use anyhow::Result;
use braidcast_fec_codec::limits::MAX_DATAGRAM_BYTES;
use braidcast_fec_codec::{Policy, Sender, Settings};
use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};

use super::tables::TableSettings;
use super::{Addresses, send, sleep_until};
use crate::signals::StopSignals;

/// A table's shape depends on the stream's rate, which takes this many packets to measure.
const PACKETS_BEFORE_ASKING: u64 = 30;
const MIN_ASK_INTERVAL: Duration = Duration::from_millis(250);
const ASK_AGAIN_AFTER_FAILURE: Duration = Duration::from_secs(5);
const FEEDBACK_BUFFER_BYTES: usize = 256;

#[derive(clap::Args)]
pub struct Send {
    #[command(flatten)]
    addresses: Addresses,
    /// The most parity, as a share of the bytes sent so far
    #[arg(long, env = "BRAIDCAST_OVERHEAD", default_value_t = Settings::default().overhead)]
    overhead: f32,
    /// The longest that the far end holds a packet back, in milliseconds
    #[arg(long, env = "BRAIDCAST_MAX_DELAY", value_name = "MS", default_value_t = Settings::default().max_delay.as_millis() as u64)]
    max_delay: u64,
    /// The largest UDP payload that the path takes
    #[arg(long, env = "BRAIDCAST_MTU", value_name = "BYTES", default_value_t = Settings::default().mtu)]
    mtu: usize,
    /// Use no model: send one parity packet after this many packets, as far as --overhead allows
    #[arg(long, value_name = "PACKETS")]
    fixed: Option<usize>,
    #[command(flatten)]
    tables: TableSettings,
}

impl Send {
    pub async fn run(self) -> Result<()> {
        let settings =
            Settings { overhead: self.overhead, max_delay: Duration::from_millis(self.max_delay), mtu: self.mtu };
        let mut sender = Sender::new(settings, fastrand::u32(..), Instant::now())?;
        let tables = self.tables.open()?;
        let mut ask_at = Some(Instant::now());
        let mut began = None;
        if let Some(block) = self.fixed {
            sender.set_policy(Policy::fixed(block, 1), Instant::now())?;
            ask_at = None;
        }
        let sockets = self.addresses.open().await?;
        let mut stop = StopSignals::listen()?;
        let mut asking = Fuse::terminated();
        let mut datagram = vec![0; MAX_DATAGRAM_BYTES];
        let mut feedback = [0; FEEDBACK_BUFFER_BYTES];
        sockets.print_addresses()?;
        loop {
            tokio::select! {
                () = stop.received() => break,
                length = sockets.inward.recv(&mut datagram) => {
                    sender.send(&datagram[..length?], Instant::now())?;
                    let has_begun = sender.counts().source_packets >= PACKETS_BEFORE_ASKING;
                    if has_begun && ask_at.is_some_and(|at| at <= Instant::now()) {
                        ask_at = None;
                        asking = tables.ask(sender.policy_request()).boxed().fuse();
                    }
                }
                length = sockets.outward.recv(&mut feedback) => sender.receive(&feedback[..length?], Instant::now()),
                table = &mut asking, if !asking.is_terminated() => {
                    // At first the interval doubles, so that each table rests on twice the history of the last.
                    let age = began.get_or_insert_with(Instant::now).elapsed().max(MIN_ASK_INTERVAL);
                    ask_at = Some(Instant::now() + adopt(&mut sender, table, age));
                }
                () = sleep_until(sender.deadline()) => (),
            }
            while let Some(packet) = sender.poll(Instant::now()) {
                send(&sockets.outward, &packet, sockets.to).await;
            }
        }
        println!("{}", serde_json::to_string(&sender.counts())?);
        Ok(())
    }
}

/// Installs a new table, and returns how long to wait before asking for the next.
fn adopt(sender: &mut Sender, table: Result<Policy>, at_most: Duration) -> Duration {
    let adopted = table.and_then(|table| {
        let lifetime = Duration::from_secs(table.lifetime_s.into());
        sender.set_policy(table, Instant::now())?;
        // The next table should arrive before this one expires.
        Ok(at_most.min(lifetime * 4 / 5))
    });
    adopted.unwrap_or_else(|error| {
        tracing::warn!("there is no new table, so parity is sized by rule of thumb: {error:#}");
        ASK_AGAIN_AFTER_FAILURE
    })
}
