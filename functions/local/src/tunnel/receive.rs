use std::time::Instant;

use anyhow::Result;
use braidcast_fec_codec::limits::{MAX_DATAGRAM_BYTES, MAX_DELAY};
use braidcast_fec_codec::{Output, Receiver};

use super::{Addresses, send, sleep_until};
use crate::signals::Stop;

#[derive(clap::Args)]
pub struct Receive {
    #[command(flatten)]
    addresses: Addresses,
}

impl Receive {
    pub async fn run(self) -> Result<()> {
        let sockets = self.addresses.open().await?;
        let mut stop = Stop::listen()?;
        let mut receiver = Receiver::default();
        let mut sender = None;
        let mut packet = vec![0; MAX_DATAGRAM_BYTES];
        sockets.greet()?;
        loop {
            // What has arrived comes before any timer, or a moment without a core would look like loss.
            tokio::select! {
                biased;
                () = stop.asked() => break,
                arrived = sockets.inward.readable() => arrived?,
                () = sleep_until(receiver.deadline()) => (),
            }
            for _ in 0..256 {
                let Ok((length, from)) = sockets.inward.try_recv_from(&mut packet) else { break };
                if receiver.receive(&packet[..length], Instant::now()) {
                    sender = Some(from);
                }
            }
            while let Some((output, sender)) = receiver.poll(Instant::now()).zip(sender) {
                match output {
                    Output::Datagram(datagram) => send(&sockets.outward, &datagram, sockets.to).await,
                    Output::Feedback(feedback) => send(&sockets.inward, &feedback, sender).await,
                }
            }
        }
        // What waits behind a gap need wait no longer.
        while let Some(Output::Datagram(datagram)) = receiver.poll(Instant::now() + *MAX_DELAY.end()) {
            send(&sockets.outward, &datagram, sockets.to).await;
        }
        println!("{}", serde_json::to_string(&receiver.counts())?);
        Ok(())
    }
}
