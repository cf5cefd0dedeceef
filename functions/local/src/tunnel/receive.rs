use std::time::Instant;

use anyhow::Result;
use braidcast_fec_codec::limits::MAX_DATAGRAM_BYTES;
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
        let (sockets, mut stop) = (self.addresses.open().await?, Stop::listen()?);
        let (mut receiver, mut sender, mut packet) = (Receiver::default(), None, vec![0; MAX_DATAGRAM_BYTES]);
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
        println!("{}", serde_json::to_string(&receiver.counts())?);
        Ok(())
    }
}
