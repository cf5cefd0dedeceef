//! Sends a real stream through `fec send` and `fec receive`, over a relay that drops or delays packets.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use braidcast_fec_codec::is_parity;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::UdpSocket;
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::ffmpeg;

const ANY_PORT: &str = "127.0.0.1:0";
/// This gives about 100 packets a second, the same rate as in the loss traces.
pub const STREAM_KBPS: u32 = 1000;
/// A stream has ended once no datagram has come for this long.
const SILENCE: Duration = Duration::from_secs(2);
const FIRST_DATAGRAM_TIMEOUT: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 2048;

#[derive(Clone)]
pub enum Link {
    /// A loss trace, which is true where a source packet is lost. A parity packet is lost if the source packet before
    /// it is.
    Lossy(Vec<bool>),
    Limited {
        kbps: u32,
        queue: Duration,
    },
}

#[derive(Debug)]
pub struct Outcome {
    pub overhead: f64,
    pub recovered: u64,
    pub datagrams_lost: usize,
    /// The frames whose bytes did not all arrive.
    pub frames_damaged: usize,
    /// The frames that decode differently, because they or a frame that they refer to were damaged.
    pub frames_decoded_wrong: usize,
}

struct TunnelEnd {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    address: SocketAddr,
}

impl TunnelEnd {
    async fn start(program: &Path, which: &str, to: SocketAddr, flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(program);
        command.env_clear().args(["fec", which, "--listen", ANY_PORT, "--to", &to.to_string()]).args(flags);
        let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let greeting = lines.next_line().await?.context("the tunnel did not start")?;
        Ok(Self { child, lines, address: greeting.rsplit(' ').next().unwrap_or_default().parse()? })
    }

    async fn counts(mut self) -> Result<serde_json::Value> {
        let pid = self.child.id().and_then(|id| Pid::from_raw(id as i32)).context("the tunnel has ended")?;
        kill_process(pid, Signal::TERM)?;
        Ok(serde_json::from_str(&self.lines.next_line().await?.unwrap_or_default())?)
    }
}

async fn relay(socket: UdpSocket, receiver: SocketAddr, link: Link) -> Result<()> {
    let socket = std::sync::Arc::new(socket);
    let mut queued = JoinSet::new();
    let mut packet = vec![0; BUFFER_BYTES];
    let mut sender = None;
    let mut sources = 0;
    let mut free_at = Instant::now();
    loop {
        let (length, from) = socket.recv_from(&mut packet).await?;
        let packet = packet[..length].to_vec();
        if from == receiver {
            socket.send_to(&packet, sender.context("feedback came first")?).await?;
            continue;
        }
        sender = Some(from);
        sources += usize::from(!is_parity(&packet));
        match link {
            Link::Lossy(ref trace) if !trace[sources % trace.len()] => {
                socket.send_to(&packet, receiver).await?;
            }
            Link::Limited { kbps, queue } if free_at < Instant::now() + queue => {
                free_at = free_at.max(Instant::now()) + Duration::from_millis(8 * length as u64) / kbps;
                let socket = socket.clone();
                queued.spawn(async move {
                    sleep_until(free_at).await;
                    socket.send_to(&packet, receiver).await
                });
            }
            _ => {}
        }
    }
}

/// Collects datagrams until the socket falls silent, and forwards each one to every address in `onward`.
async fn record(socket: &UdpSocket, onward: &[SocketAddr]) -> Result<Vec<Vec<u8>>> {
    let mut datagrams = Vec::new();
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut max_wait = FIRST_DATAGRAM_TIMEOUT;
    while let Ok(length) = timeout(max_wait, socket.recv(&mut buffer)).await {
        max_wait = SILENCE;
        datagrams.push(buffer[..length?].to_vec());
        for address in onward {
            socket.send_to(&datagrams[datagrams.len() - 1], address).await?;
        }
    }
    Ok(datagrams)
}

struct FrameChecksums {
    coded: HashSet<String>,
    decoded: HashSet<String>,
}

fn frame_checksums(datagrams: &[Vec<u8>]) -> Result<FrameChecksums> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("a.ts"), datagrams.concat())?;
    let sums = |how| {
        let listing =
            String::from_utf8(ffmpeg(folder.path(), &format!("-max_error_rate 1 -i a.ts {how} -f framemd5 -"))?)?;
        let frames = listing.lines().filter(|line| !line.starts_with('#'));
        anyhow::Ok(frames.filter_map(|line| Some(line.split(',').nth(5)?.to_owned())).collect())
    };
    Ok(FrameChecksums { coded: sums("-c copy")?, decoded: sums("-fps_mode passthrough")? })
}

/// Sends one MPEG-TS stream from FFmpeg through several tunnels at once. Each tunnel has its own link and sender's
/// flags. Fails if a datagram arrives that was not sent, or arrives out of order.
pub async fn through_tunnels(program: &Path, seconds: u32, tunnels: &[(Link, &[&str])]) -> Result<Vec<Outcome>> {
    let mut relays = JoinSet::new();
    let mut ends = Vec::new();
    let mut sinks = Vec::new();
    for (link, flags) in tunnels {
        let sink = UdpSocket::bind(ANY_PORT).await?;
        let between = UdpSocket::bind(ANY_PORT).await?;
        let receiver = TunnelEnd::start(program, "receive", sink.local_addr()?, &[]).await?;
        let sender = TunnelEnd::start(program, "send", between.local_addr()?, flags).await?;
        relays.spawn(relay(between, receiver.address, link.clone()));
        ends.push((sender, receiver));
        sinks.push(sink);
    }
    let tap = UdpSocket::bind(ANY_PORT).await?;
    let encode = format!(
        "-re -f lavfi -i testsrc2=s=320x180:r=30:d={seconds} -c:v libx264 -preset ultrafast -tune zerolatency -g 30 \
         -b:v 900k -maxrate 900k -bufsize 60k -f mpegts -muxrate {STREAM_KBPS}k -flush_packets 0 udp://{}?pkt_size=1316",
        tap.local_addr()?
    );
    let encoder = tokio::task::spawn_blocking(move || ffmpeg(Path::new("/"), &encode));
    let senders: Vec<_> = ends.iter().map(|(sender, _)| sender.address).collect();
    let arriving = futures::future::try_join_all(sinks.iter().map(|sink| record(sink, &[])));
    let (sent, arrived) = tokio::try_join!(record(&tap, &senders), arriving)?;
    encoder.await??;

    let sent_frames = frame_checksums(&sent)?;
    let mut outcomes = Vec::new();
    for ((sender, receiver), arrived) in ends.into_iter().zip(arrived) {
        let mut unmatched = sent.iter();
        ensure!(
            arrived.iter().all(|datagram| unmatched.any(|original| original == datagram)),
            "a datagram was changed or moved"
        );
        let arrived_frames = frame_checksums(&arrived)?;
        let spent = sender.counts().await?;
        outcomes.push(Outcome {
            overhead: spent["parity_bytes"].as_f64().unwrap_or(0.0) / spent["source_bytes"].as_f64().unwrap_or(0.0),
            recovered: receiver.counts().await?["recovered"].as_u64().unwrap_or(0),
            datagrams_lost: sent.len() - arrived.len(),
            frames_damaged: sent_frames.coded.difference(&arrived_frames.coded).count(),
            frames_decoded_wrong: sent_frames.decoded.difference(&arrived_frames.decoded).count(),
        });
    }
    Ok(outcomes)
}
