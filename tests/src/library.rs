use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use braidcast_bench::drive::{Server, ffmpeg};
use tempfile::TempDir;

use crate::pattern::Pattern;
use crate::{SECRET, eventually, program};

/// A folder of generated videos.
pub struct Library(TempDir);

impl Library {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds one video of the pattern, at 360p and in one GOP. It has two qualities. It has no original, because
    /// players decode neither lossless H.264 nor ALAC.
    pub fn with(key: &str, seconds: u32) -> Self {
        let library = Self::empty();
        let pattern = Pattern { size: "640x360", seconds: seconds.into(), ..Pattern::default() };
        library.add(key, &pattern, "-g 9999 -qp 0 -c:a alac");
        library
    }

    pub fn add(&self, key: &str, pattern: &Pattern, options: &str) {
        ffmpeg(
            self.path(),
            &format!("{} -c:v libx264 -preset ultrafast -pix_fmt yuv420p {options} -f mp4 .new", pattern.inputs()),
        )
        .unwrap();
        std::fs::create_dir_all(self.file(key).parent().unwrap()).unwrap();
        std::fs::rename(self.file(".new"), self.file(key)).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, key: &str) -> PathBuf {
        self.path().join(key)
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::start(&program("braidcast"), self.path(), |command| _ = command.args(flags)).unwrap()
    }

    /// Starts the server at the end of a shell script, which runs in a mount namespace of its own.
    pub async fn serve_after(&self, script: &str, flags: &[&str]) -> Server {
        let start = self.file(".start");
        let braidcast = program("braidcast");
        let text = format!(
            "#!/usr/bin/env -S unshare --map-root-user --mount sh -e\n{script}\nexec '{}' \"$@\"\n",
            braidcast.display()
        );
        std::fs::write(&start, text).unwrap();
        std::fs::set_permissions(&start, PermissionsExt::from_mode(0o755)).unwrap();
        // While another test forks, its child holds the script open for writing, and it cannot be run.
        let is_busy = |error: &anyhow::Error| error.to_string().contains("Text file busy");
        let attempt = async || match Server::start(&start, self.path(), |command| _ = command.args(flags)) {
            Err(error) if is_busy(&error) => None,
            started => Some(started.unwrap()),
        };
        eventually("the script to be free", attempt).await
    }

    /// Starts a server with a secret. The server's viewer holds the API key.
    pub fn serve_with_secret(&self, flags: &[&str]) -> Server {
        let mut server = self.serve(&[&["--secret", SECRET], flags].concat());
        server.viewer.api_key = Some(SECRET.into());
        server
    }
}
