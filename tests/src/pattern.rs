//! A test pattern that makes faults measurable. Coloured corners show orientation and colour. Flashes and beeps at the
//! same moments show sync. A steady tone under the beeps shows any sample that is lost or repeated at a seam.

use std::f64::consts::TAU;
use std::ops::Range;
use std::path::Path;

use braidcast_bench::drive::{EVERY_CODEC, ONLY_ENCODED, Rendition, Viewer, ffmpeg, ffprobe};
use tempfile::TempDir;

/// The times of the flashes and beeps. They are uneven, so that no shift makes them line up again.
pub const MARKS: [f64; 3] = [1.0, 2.4, 4.6];
const MARK_SECONDS: f64 = 0.2;
const TONE_HZ: f64 = 500.0;
const CHECKS_PER_SECOND: usize = 100;
const LISTEN_HZ: usize = 8000;
/// This allows for one frame at 24 a second, and for the rounding of both onsets.
const SYNC_SECONDS: f64 = 0.055;

#[derive(Clone)]
pub struct Pattern {
    pub size: &'static str,
    pub fps: &'static str,
    pub seconds: f64,
    pub sample_rate: u32,
    pub audio_seconds: Option<f64>,
    /// The colours of the top left, top right and bottom left corners, and of the flash at the bottom right.
    pub colours: [u32; 4],
}

impl Default for Pattern {
    fn default() -> Self {
        let colours = [0xc83232, 0x32c832, 0x3232c8, 0xffffff];
        Self { size: "320x180", fps: "30", seconds: 6.5, sample_rate: 48000, audio_seconds: None, colours }
    }
}

impl Pattern {
    /// FFmpeg's arguments for the video, in RGB, and the audio.
    pub fn inputs(&self) -> String {
        let Self { size, fps, seconds, sample_rate, colours: [a, b, c, flash], .. } = self;
        let marked = MARKS.map(|at| format!("between(t,{},{})", at - 0.001, at + MARK_SECONDS - 0.001)).join("+");
        let quarter = |x, y, colour| format!("drawbox=x={x}*iw/2:y={y}*ih/2:w=iw/2:h=ih/2:t=fill:c=0x{colour:06x}");
        let corners = [quarter(0, 0, a), quarter(1, 0, b), quarter(0, 1, c), quarter(1, 1, flash)].join(",");
        let video = format!("color=s={size}:r={fps}:d={seconds},format=rgb24,{corners}:enable='{marked}'");
        let audio = format!(
            "aevalsrc='(0.15+0.45*({marked}))*sin({}*t)':s={sample_rate}:d={}",
            TAU * TONE_HZ,
            self.audio_seconds.unwrap_or(*seconds)
        );
        format!("-f lavfi -i {video} -f lavfi -i {audio}")
    }
}

/// What a presentation of the pattern must be like.
#[derive(Clone)]
pub struct Expected {
    pub seconds: f64,
    /// An original's video lasts this long. An encoded quality holds its last frame until the audio ends.
    pub original_seconds: f64,
    /// Damage and noise reach the player unchanged in an original, so it need not look like the pattern.
    pub are_originals_clean: bool,
    /// The size of the largest encoded quality, or `None` if there is only audio.
    pub resolution: Option<&'static str>,
    pub colours: [u32; 3],
    pub colour_error: u8,
    pub flashes: Vec<f64>,
    /// The source's video is damaged during this time, so any frame will do.
    pub damaged: Range<f64>,
    /// The times of the beeps, or `None` if there is no audio.
    pub beeps: Option<Vec<f64>>,
    /// The stretches in which the tone must play. Its phase must not jump within a stretch.
    pub tone: Vec<Range<f64>>,
    pub silence: Vec<Range<f64>>,
}

impl Expected {
    pub fn lasting(seconds: f64) -> Self {
        let marks: Vec<f64> = MARKS.into_iter().filter(|at| *at < seconds).collect();
        let [a, b, c, _] = Pattern::default().colours;
        let resolution = Some("320x180");
        let tone = vec![0.1..seconds - 0.15; 1];
        Self {
            seconds,
            original_seconds: seconds,
            are_originals_clean: true,
            resolution,
            colours: [a, b, c],
            colour_error: 8,
            flashes: marks.clone(),
            damaged: 0.0..0.0,
            beeps: Some(marks),
            tone,
            silence: vec![],
        }
    }

    /// What to expect of [`Library::with`](crate::library::Library::with).
    pub fn at_360p(seconds: u32) -> Self {
        Self { resolution: Some("640x360"), ..Self::lasting(seconds.into()) }
    }

    /// Checks what a player would show of every rendition, the originals and the encoded ones.
    pub async fn check(&self, viewer: &Viewer, key: &str) {
        let offered = async |query| viewer.with_query(query).renditions(key).await.unwrap();
        let mut renditions = offered(ONLY_ENCODED).await;
        assert_eq!(renditions[0].resolution().as_deref(), self.resolution);
        assert_eq!(renditions.iter().any(|each| each.name == "audio"), self.beeps.is_some());
        for rendition in offered(EVERY_CODEC).await {
            if renditions.iter().all(|listed| listed.name != rendition.name) {
                renditions.push(rendition);
            }
        }
        for rendition in &renditions {
            self.check_one(viewer, rendition).await;
        }
    }

    pub async fn check_one(&self, viewer: &Viewer, rendition: &Rendition) {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join(&rendition.name), self.fetch(viewer, rendition).await).unwrap();
        if self.are_originals_clean || !rendition.is_original() {
            self.check_rendition(folder.path(), rendition);
        }
    }

    /// Fetches the last segment first, so that each is made cold.
    async fn fetch(&self, viewer: &Viewer, rendition: &Rendition) -> Vec<u8> {
        let playlist = viewer.playlist(rendition).await.unwrap();
        let seconds: f64 = playlist.segments.iter().map(|(_, seconds)| seconds).sum();
        assert!((seconds - self.seconds).abs() < 0.15, "{} lasts {seconds} s", rendition.name);
        let longest = playlist.segments.iter().map(|(_, seconds)| *seconds).fold(1.0, f64::max);
        let stated_rate = rendition.variant.as_ref().map(|variant| variant.bandwidth as f64);
        let mut parts = Vec::new();
        for (url, seconds) in playlist.segments.iter().rev() {
            let segment = viewer.get(url).await.unwrap();
            // RFC 8216 takes the peak over half a target duration or more.
            let shortest = if rendition.is_original() { longest / 2.0 } else { 0.5 };
            let rate = segment.len() as f64 * 8.0 / seconds.max(shortest);
            assert!(stated_rate.is_none_or(|stated| rate <= stated), "{url} takes {rate} bit/s of {stated_rate:?}");
            parts.push(segment);
        }
        parts.push(viewer.get(&playlist.init).await.unwrap());
        parts.reverse();
        parts.concat()
    }

    /// The rendition lies in `folder` under its name.
    fn check_rendition(&self, folder: &Path, rendition: &Rendition) {
        let name = &rendition.name;
        let stream = &ffprobe(folder, &format!("-show_streams {name}")).unwrap()["streams"][0];
        let start: f64 = stream["start_time"].as_str().unwrap().parse().unwrap();
        if stream["codec_type"] == "audio" {
            // A copied track starts a packet or two early, and its edit list hides those.
            assert!(start == 0.0 || (rendition.is_original() && (-0.07..0.0).contains(&start)), "{name}: {start} s");
            let mono = format!("-xerror -i {name} -af atrim=start=0 -ac 1 -ar {LISTEN_HZ} -f f32le -");
            let bytes = ffmpeg(folder, &mono).unwrap();
            let samples: Vec<f64> = bytes.as_chunks().0.iter().map(|each| f32::from_le_bytes(*each).into()).collect();
            self.check_audio(name, &samples);
        } else {
            assert_eq!(start, 0.0, "{name} starts at another time");
            assert_eq!(rendition.resolution().unwrap(), format!("{}x{}", stream["width"], stream["height"]));
            if !rendition.is_original() {
                assert_eq!((&stream["pix_fmt"], &stream["sample_aspect_ratio"]), (&"yuv420p".into(), &"1:1".into()));
            }
            let small =
                format!("scale=64:64:flags=neighbor+full_chroma_int+accurate_rnd,format=rgb24,fps={CHECKS_PER_SECOND}");
            self.check_video(
                rendition,
                &ffmpeg(folder, &format!("-xerror -i {name} -vf {small} -f rawvideo -")).unwrap(),
            );
        }
    }

    fn check_video(&self, rendition: &Rendition, rgb: &[u8]) {
        let name = &rendition.name;
        let seconds = if rendition.is_original() { self.original_seconds } else { self.seconds };
        let frames = rgb.as_chunks::<{ 64 * 64 * 3 }>().0;
        let corner = |frame: &[u8], at: usize| {
            <[u8; 3]>::try_from(&frame[((16 + at / 2 * 32) * 64 + 20 + at % 2 * 24) * 3..][..3]).unwrap()
        };
        assert!(
            (frames.len() as f64 / CHECKS_PER_SECOND as f64 - seconds).abs() < 0.15,
            "{name} has {} frames",
            frames.len()
        );
        let intact = |time: usize| !self.damaged.contains(&(time as f64 / CHECKS_PER_SECOND as f64));
        for (time, frame) in frames.iter().enumerate().filter(|(time, _)| intact(*time)) {
            for (at, wanted) in self.colours.iter().enumerate() {
                let error = corner(frame, at)
                    .iter()
                    .zip(&wanted.to_be_bytes()[1..])
                    .map(|(got, wanted)| got.abs_diff(*wanted))
                    .max();
                assert!(
                    error <= Some(self.colour_error),
                    "{name}: corner {at} is {:?} at {time}0 ms",
                    corner(frame, at)
                );
            }
        }
        check_onsets(
            name,
            frames.iter().enumerate().map(|(time, frame)| intact(time) && corner(frame, 3)[1] > 128),
            &self.flashes,
        );
    }

    fn check_audio(&self, name: &str, samples: &[f64]) {
        let window = LISTEN_HZ / CHECKS_PER_SECOND;
        // Each window holds whole periods, so the tone has the same phase in all.
        let tone_of = |window: &[f64]| {
            let part = |wave: fn(f64) -> f64| {
                window
                    .iter()
                    .zip(0..)
                    .map(|(x, n)| x * wave(TAU * TONE_HZ * f64::from(n) / LISTEN_HZ as f64))
                    .sum::<f64>()
            };
            (part(f64::sin).hypot(part(f64::cos)), part(f64::cos).atan2(part(f64::sin)))
        };
        let tones: Vec<(f64, f64)> = samples.chunks_exact(window).map(tone_of).collect();
        let windows = |span: &Range<f64>| {
            (span.start * CHECKS_PER_SECOND as f64) as usize..(span.end * CHECKS_PER_SECOND as f64) as usize
        };
        let (quiet, _) = tones[windows(&self.tone[0]).start];
        assert!(quiet > 0.02 * window as f64 / 2.0, "the tone is all but silent");
        check_onsets(name, tones.iter().map(|(level, _)| *level > 2.5 * quiet), self.beeps.as_ref().unwrap());
        for span in self.tone.iter().map(windows) {
            // Any lossy codec smears the start and the end of a beep.
            let beeping = |at: &usize| {
                self.beeps.iter().flatten().any(|beep| windows(&(beep - 0.06..beep + MARK_SECONDS + 0.06)).contains(at))
            };
            let steady: Vec<usize> = span.filter(|at| !beeping(at)).collect();
            let slip = |at: &usize| (tones[*at].1 - tones[steady[0]].1 + TAU * 1.5).rem_euclid(TAU) - TAU / 2.0;
            let mean_slip = |stretch: &[usize]| stretch.iter().map(slip).sum::<f64>() / stretch.len() as f64;
            for at in &steady {
                assert!(
                    (0.75..1.25).contains(&(tones[*at].0 / quiet)) && slip(at).abs() < 0.2,
                    "{name}: the tone breaks at {at}0 ms: {:?}",
                    tones[*at]
                );
            }
            // The codec's noise averages out, but a lost sample does not. At 48 kHz it shifts the phase by 0.065 rad.
            for stretch in steady.chunks_exact(15) {
                let slipped = mean_slip(stretch) - mean_slip(&steady[..15]);
                assert!(slipped.abs() < 0.03, "{name}: by {}0 ms the tone has slipped {slipped:.3}", stretch[0]);
            }
        }
        for at in self.silence.iter().flat_map(windows) {
            assert!(tones[at].0 < 0.05 * quiet, "{name} is not silent at {at}0 ms");
        }
    }
}

fn check_onsets(what: &str, marked: impl Iterator<Item = bool>, expected: &[f64]) {
    let marked: Vec<bool> = marked.collect();
    let onsets: Vec<f64> = (1..marked.len())
        .filter(|&at| marked[at] && !marked[at - 1])
        .map(|at| at as f64 / CHECKS_PER_SECOND as f64)
        .collect();
    let on_time = onsets.len() == expected.len()
        && onsets.iter().zip(expected).all(|(got, wanted)| (got - wanted).abs() <= SYNC_SECONDS);
    assert!(on_time, "{what}: marks at {onsets:?}, not {expected:?}");
}
