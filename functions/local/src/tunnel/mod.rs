//! A UDP tunnel that repairs packet loss. The programs at either end need no changes.

mod receive;
mod send;
mod tables;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::net::UdpSocket;

/// The buffer is large because an encoder sends a whole key frame at once. The kernel may allow less.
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
    /// The address at which to receive datagrams
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: String,
    /// The address to which to send them
    #[arg(long, value_name = "HOST:PORT")]
    to: String,
}

struct Sockets {
    inward: UdpSocket,
    /// This socket is not connected, so that no call fails while the far end is down.
    outward: UdpSocket,
    to: SocketAddr,
}

impl Addresses {
    async fn open(&self) -> Result<Sockets> {
        let found = tokio::net::lookup_host(&self.to).await.with_context(|| format!("cannot find {}", self.to))?;
        // IPv4 is preferred: `localhost` has both kinds of address, and players listen on IPv4.
        let to = found.min_by_key(SocketAddr::is_ipv6).with_context(|| format!("{} has no address", self.to))?;
        let inward =
            UdpSocket::bind(&self.listen).await.with_context(|| format!("cannot listen on {}", self.listen))?;
        let listening = inward.local_addr()?;
        let is_loop = listening.port() == to.port()
            && (listening.ip() == to.ip() || (listening.ip().is_unspecified() && to.ip().is_loopback()));
        anyhow::ensure!(!is_loop, "--to leads back to --listen");
        socket2::SockRef::from(&inward).set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
        let local_ip: IpAddr = match to.ip() {
            loopback if loopback.is_loopback() => loopback,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        Ok(Sockets { inward, outward: UdpSocket::bind((local_ip, 0)).await?, to })
    }
}

impl Sockets {
    fn print_addresses(&self) -> Result<()> {
        println!("Passing datagrams to {} from {}", self.to, self.inward.local_addr()?);
        Ok(())
    }
}

/// A failure to send is only logged. It counts as packet loss, like any other fault on the path.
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
