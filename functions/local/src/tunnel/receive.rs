//! `braidcast fec receive`: repairs a stream and passes it on in order.

use std::time::Instant;

use anyhow::Result;
use braidcast_fec_codec::limits::{MAX_DATAGRAM_BYTES, MAX_DELAY};
use braidcast_fec_codec::{Output, Receiver};

use super::{Addresses, send, sleep_until};
use crate::signals::StopSignals;

/// Output is passed on after at most this many packets have been read.
const PACKETS_PER_READ: usize = 256;

#[derive(clap::Args)]
pub struct Receive {
    #[command(flatten)]
    addresses: Addresses,
}

impl Receive {
    pub async fn run(self) -> Result<()> {
        let sockets = self.addresses.open().await?;
        let mut stop = StopSignals::listen()?;
        let mut receiver = Receiver::default();
        let mut sender = None;
        let mut packet = vec![0; MAX_DATAGRAM_BYTES];
        sockets.print_addresses()?;
        loop {
            // Packets are read before timers fire. Otherwise a moment without CPU time would look like loss.
            tokio::select! {
                biased;
                () = stop.received() => break,
                arrived = sockets.inward.readable() => arrived?,
                () = sleep_until(receiver.deadline()) => (),
            }
            for _ in 0..PACKETS_PER_READ {
                let Ok((length, from)) = sockets.inward.try_recv_from(&mut packet) else { break };
                if receiver.receive(&packet[..length], Instant::now()) {
                    sender = Some(from);
                }
            }
            while let Some(output) = receiver.poll(Instant::now())
                && let Some(sender) = sender
            {
                match output {
                    Output::Datagram(datagram) => send(&sockets.outward, &datagram, sockets.to).await,
                    Output::Feedback(feedback) => send(&sockets.inward, &feedback, sender).await,
                }
            }
        }
        // On exit, deliver the datagrams that are still waiting behind a gap.
        while let Some(Output::Datagram(datagram)) = receiver.poll(Instant::now() + *MAX_DELAY.end()) {
            send(&sockets.outward, &datagram, sockets.to).await;
        }
        println!("{}", serde_json::to_string(&receiver.counts())?);
        Ok(())
    }
}
