//! Starts and signals child processes, and talks to servers over raw sockets.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};

use braidcast_bench::drive::Server;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::eventually;

/// A program that is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(
            command
                .stdin(Stdio::null())
                .spawn()
                .unwrap_or_else(|error| panic!("{:?}: {error}; `make test` installs it", command.get_program())),
        )
    }

    pub async fn listening(command: &mut Command, address: SocketAddr) -> Self {
        let running = Self::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
        eventually(&format!("{:?} to listen", command.get_program()), async || TcpStream::connect(address).await.ok())
            .await;
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Returns an address for a program that cannot be given port 0. The loopback IP is random, so that no other test takes
/// the port first.
pub fn free_address() -> SocketAddr {
    let host = std::net::Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).ok();
}

/// Serves `routes` for as long as the test's runtime lives, and returns the URL.
pub async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true)), routes)
            .into_future(),
    );
    url
}

/// Runs one of the tests' Node programs, which must succeed.
pub async fn node(script: &str, arguments: &[&str]) {
    let output =
        tokio::process::Command::new("node").arg(crate::root().join(script)).args(arguments).output().await.unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Sends the head of a request by hand, and leaves the rest to the caller.
pub async fn begin_request(server: &Server, head: &str) -> TcpStream {
    let address = server.viewer.base.authority();
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(format!("{head}\r\nHost: {address}\r\n\r\n").as_bytes()).await.unwrap();
    socket
}

/// The status of the next answer on a socket.
pub async fn read_status(socket: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut start).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}
