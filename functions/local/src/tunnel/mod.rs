//! A UDP tunnel that repairs losses, for senders that know nothing of it.

mod receive;
mod send;
mod tables;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::net::UdpSocket;

/// An encoder sends a whole key frame at once. The kernel may allow less.
const SOCKET_BUFFER_BYTES: usize = 8 << 20;

#[derive(clap::Subcommand)]
pub enum Tunnel {
    /// Take datagrams from an encoder, and send them on with parity
    Send(send::Send),
    /// Repair what `fec send` sent, and pass it on in order
    Receive(receive::Receive),
}

impl Tunnel {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Send(send) => send.run().await,
            Self::Receive(receive) => receive.run().await,
        }
    }
}

#[derive(clap::Args)]
struct Addresses {
    /// Where datagrams come in
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: String,
    /// Where they go
    #[arg(long, value_name = "HOST:PORT")]
    to: String,
}

struct Sockets {
    inward: UdpSocket,
    /// Not connected, so that a far end which is not up yet makes no call fail.
    outward: UdpSocket,
    to: SocketAddr,
}

impl Addresses {
    async fn open(&self) -> Result<Sockets> {
        let found = tokio::net::lookup_host(&self.to).await.with_context(|| format!("cannot find {}", self.to))?;
        // `localhost` has both kinds, and players listen on IPv4.
        let to = found.min_by_key(SocketAddr::is_ipv6).with_context(|| format!("{} has no address", self.to))?;
        let inward =
            UdpSocket::bind(&self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        anyhow::ensure!(inward.local_addr()? != to, "--listen and --to are the same address");
        socket2::SockRef::from(&inward).set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
        let own: IpAddr = match to.ip() {
            loopback if loopback.is_loopback() => loopback,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        Ok(Sockets { inward, outward: UdpSocket::bind((own, 0)).await?, to })
    }
}

impl Sockets {
    fn greet(&self) -> Result<()> {
        println!("Passing datagrams to {} from {}", self.to, self.inward.local_addr()?);
        Ok(())
    }
}

/// A link that is down for a moment loses packets, like any other trouble on the way.
async fn send(socket: &UdpSocket, datagram: &[u8], to: SocketAddr) {
    if let Err(error) = socket.send_to(datagram, to).await {
        tracing::debug!("cannot send to {to}: {error}");
    }
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
