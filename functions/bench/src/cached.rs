//! Compares how fast Braidcast and nginx serve one cached segment under load.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Figures, cold_server, make_source};

const CONNECTIONS: usize = 8;
const RUN_DURATION: Duration = Duration::from_secs(2);

pub async fn run(runs: u8) -> Result<Figures> {
    let mut figures = Figures::new(&["segment, kB", "Braidcast, a second", "nginx, a second", "ratio"]);
    let folder = TempDir::new()?;
    make_source(folder.path(), "source.mp4", "1280x720", "libx264", 10)?;
    let (server, _) = cold_server(folder.path()).await?;
    let nginx = Nginx::start(folder.path())?;
    for rendition in server.viewer.renditions("source.mp4").await? {
        let (ours, _) = server.viewer.playlist(&rendition).await?.segments.remove(0);
        let bytes = server.viewer.get(&ours).await?;
        std::fs::write(folder.path().join("segment"), &bytes)?;
        server.viewer.watch(&rendition).await?;
        server.settled_cpu_seconds().await;
        let measure = |_| {
            let our_rate = rate(&ours, bytes.len())?;
            let their_rate = rate(&nginx.url, bytes.len())?;
            Ok(vec![bytes.len() as f64 / 1000.0, our_rate, their_rate, our_rate / their_rate])
        };
        figures.add(rendition.name, &(0..runs).map(measure).collect::<Result<Vec<_>>>()?);
    }
    Ok(figures)
}

/// Measures requests per second over kept-alive connections. The client is minimal, to leave the cores to the server.
fn rate(url: &Url, length: usize) -> Result<f64> {
    let request = format!("GET {} HTTP/1.1\r\nHost: {}\r\n\r\n", url.path(), url.authority());
    let fetch_until = |end: Instant| {
        let mut socket = BufReader::new(TcpStream::connect(url.authority())?);
        let mut body = vec![0; length];
        let mut count = 0.0;
        while Instant::now() < end {
            socket.get_mut().write_all(request.as_bytes())?;
            let mut head = String::new();
            while socket.read_line(&mut head)? > "\r\n".len() {}
            ensure!(head.starts_with("HTTP/1.1 200"), "{url} answered {head}");
            socket.read_exact(&mut body)?;
            count += 1.0;
        }
        Ok(count / RUN_DURATION.as_secs_f64())
    };
    let end = Instant::now() + RUN_DURATION;
    std::thread::scope(|threads| {
        let clients: Vec<_> = (0..CONNECTIONS).map(|_| threads.spawn(|| fetch_until(end))).collect();
        clients.into_iter().map(|client| client.join().expect("a client does not panic")).sum()
    })
}

struct Nginx {
    child: Child,
    url: Url,
}

impl Nginx {
    /// Configures nginx for speed: one process per core, `sendfile`, and no access log.
    fn start(folder: &Path) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let scratch =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path .;")).concat();
        let http = format!("{scratch} access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;");
        let server = format!("server {{ listen {address} reuseport; root .; }}");
        std::fs::write(
            folder.join("nginx.conf"),
            format!("daemon off; pid nginx.pid; worker_processes auto; events {{}} http {{ {http} {server} }}"),
        )?;
        // If root starts nginx, its workers otherwise run as a user who cannot read the folder.
        let user = rustix::process::geteuid().is_root().then_some(["-g", "user root;"]);
        let child = Command::new("nginx")
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder)
            .args(user.iter().flatten())
            .spawn();
        Ok(Self {
            child: child.context("cannot run nginx: is it on PATH?")?,
            url: format!("http://{address}/segment").parse()?,
        })
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        // SIGKILL would leave nginx's workers behind.
        kill_process(Pid::from_child(&self.child), Signal::TERM).ok();
        self.child.wait().ok();
    }
}
