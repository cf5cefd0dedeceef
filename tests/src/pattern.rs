//! A source that says what is right: coloured corners show orientation and colour, flashes and beeps at the same
//! moments show sync, and a steady tone under the beeps shows any sample that is lost or repeated at a seam.

use std::f64::consts::TAU;
use std::ops::Range;

use braidcast_bench::drive::{Viewer, ffmpeg, ffprobe};
use tempfile::TempDir;

/// Uneven, so that no shift makes them line up again.
pub const MARKS: [f64; 3] = [1.0, 2.4, 4.6];
const MARK_SECONDS: f64 = 0.2;
const TONE_HZ: f64 = 500.0;
const LOOKS_A_SECOND: usize = 100;
const LISTEN_HZ: usize = 8000;
/// A frame at 24 a second, and the rounding of both onsets.
const SYNC_SECONDS: f64 = 0.055;

#[derive(Clone)]
pub struct Pattern {
    pub size: &'static str,
    pub fps: &'static str,
    pub seconds: f64,
    pub sample_rate: u32,
    pub sound_seconds: Option<f64>,
    /// Top left, top right, bottom left, and the flash at the bottom right.
    pub colours: [u32; 4],
}

impl Default for Pattern {
    fn default() -> Self {
        let colours = [0xc83232, 0x32c832, 0x3232c8, 0xffffff];
        Self { size: "320x180", fps: "30", seconds: 6.5, sample_rate: 48000, sound_seconds: None, colours }
    }
}

impl Pattern {
    /// FFmpeg's arguments for the picture, in RGB, and the sound.
    pub fn inputs(&self) -> String {
        let Self { size, fps, seconds, sample_rate, colours: [a, b, c, flash], .. } = self;
        let marked = MARKS.map(|at| format!("between(t,{},{})", at - 0.001, at + MARK_SECONDS - 0.001)).join("+");
        let quarter = |x, y, colour| format!("drawbox=x={x}*iw/2:y={y}*ih/2:w=iw/2:h=ih/2:t=fill:c=0x{colour:06x}");
        let corners = [quarter(0, 0, a), quarter(1, 0, b), quarter(0, 1, c), quarter(1, 1, flash)].join(",");
        let picture = format!("color=s={size}:r={fps}:d={seconds},format=rgb24,{corners}:enable='{marked}'");
        let sound = format!(
            "aevalsrc='(0.15+0.45*({marked}))*sin({}*t)':s={sample_rate}:d={}",
            TAU * TONE_HZ,
            self.sound_seconds.unwrap_or(*seconds)
        );
        format!("-f lavfi -i {picture} -f lavfi -i {sound}")
    }
}

/// What a presentation of the pattern must be like.
#[derive(Clone)]
pub struct Expected {
    pub seconds: f64,
    /// The largest quality's. `None` for sound alone.
    pub resolution: Option<&'static str>,
    pub colours: [u32; 3],
    pub colour_error: u8,
    pub flashes: Vec<f64>,
    /// Where the source's pictures are damaged, and any picture will do.
    pub damaged: Range<f64>,
    /// `None` for no sound.
    pub beeps: Option<Vec<f64>>,
    /// Where the tone must sound, each stretch in one unbroken phase.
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

    /// Of [`Library::with`](crate::library::Library::with).
    pub fn at_360p(seconds: u32) -> Self {
        Self { resolution: Some("640x360"), ..Self::lasting(seconds.into()) }
    }

    /// Fetches every rendition, last segment first so that each is made cold, and checks what a player would show.
    pub async fn check(&self, viewer: &Viewer, key: &str) {
        let folder = TempDir::new().unwrap();
        let renditions = viewer.renditions(key).await.unwrap();
        assert_eq!(renditions[0].resolution().as_deref(), self.resolution);
        assert_eq!(renditions.iter().any(|each| each.name == "audio"), self.beeps.is_some());
        let mut origin = None;
        for rendition in &renditions {
            let playlist = viewer.playlist(rendition).await.unwrap();
            let name = &rendition.name;
            let mut parts = Vec::new();
            for (url, seconds) in playlist.segments.iter().rev() {
                parts.push(viewer.get(url).await.unwrap());
                let rate = parts[parts.len() - 1].len() as f64 * 8.0 / seconds.max(0.5);
                let most = rendition.variant.as_ref().map(|variant| variant.bandwidth as f64);
                assert!(most.is_none_or(|most| rate <= most), "{url} takes {rate} bit/s of {most:?}");
            }
            parts.push(viewer.get(&playlist.init).await.unwrap());
            parts.reverse();
            std::fs::write(folder.path().join(name), parts.concat()).unwrap();
            let seconds: f64 = playlist.segments.iter().map(|(_, seconds)| seconds).sum();
            assert!((seconds - self.seconds).abs() < 0.15, "{name} lasts {seconds} s");

            let stream = &ffprobe(folder.path(), &format!("-show_streams {name}")).unwrap()["streams"][0];
            let start: f64 = stream["start_time"].as_str().unwrap().parse().unwrap();
            assert_eq!(*origin.get_or_insert(start), start, "{name} starts at another time");
            if name == "audio" {
                let sound =
                    ffmpeg(folder.path(), &format!("-xerror -i {name} -ac 1 -ar {LISTEN_HZ} -f f32le -")).unwrap();
                self.check_sound(
                    &sound.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes).into()).collect::<Vec<_>>(),
                );
            } else {
                assert_eq!(rendition.resolution().unwrap(), format!("{}x{}", stream["width"], stream["height"]));
                assert_eq!((&stream["pix_fmt"], &stream["sample_aspect_ratio"]), (&"yuv420p".into(), &"1:1".into()));
                let small = format!(
                    "scale=64:64:flags=neighbor+full_chroma_int+accurate_rnd,format=rgb24,fps={LOOKS_A_SECOND}"
                );
                self.check_pictures(
                    name,
                    &ffmpeg(folder.path(), &format!("-xerror -i {name} -vf {small} -f rawvideo -")).unwrap(),
                );
            }
        }
    }

    fn check_pictures(&self, name: &str, rgb: &[u8]) {
        let looks = rgb.as_chunks::<{ 64 * 64 * 3 }>().0;
        let corner = |look: &[u8], at: usize| {
            <[u8; 3]>::try_from(&look[((16 + at / 2 * 32) * 64 + 20 + at % 2 * 24) * 3..][..3]).unwrap()
        };
        assert!(
            (looks.len() as f64 / LOOKS_A_SECOND as f64 - self.seconds).abs() < 0.15,
            "{name} has {} looks",
            looks.len()
        );
        let intact = |time: usize| !self.damaged.contains(&(time as f64 / LOOKS_A_SECOND as f64));
        for (time, look) in looks.iter().enumerate().filter(|(time, _)| intact(*time)) {
            for (at, wanted) in self.colours.iter().enumerate() {
                let error = corner(look, at)
                    .iter()
                    .zip(&wanted.to_be_bytes()[1..])
                    .map(|(got, wanted)| got.abs_diff(*wanted))
                    .max();
                assert!(
                    error <= Some(self.colour_error),
                    "{name}: corner {at} is {:?} at {time}0 ms",
                    corner(look, at)
                );
            }
        }
        check_onsets(
            name,
            looks.iter().enumerate().map(|(time, look)| intact(time) && corner(look, 3)[1] > 128),
            &self.flashes,
        );
    }

    fn check_sound(&self, samples: &[f64]) {
        let window = LISTEN_HZ / LOOKS_A_SECOND;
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
            (span.start * LOOKS_A_SECOND as f64) as usize..(span.end * LOOKS_A_SECOND as f64) as usize
        };
        let (quiet, _) = tones[windows(&self.tone[0]).start];
        assert!(quiet > 0.02 * window as f64 / 2.0, "the tone is all but silent");
        check_onsets("sound", tones.iter().map(|(level, _)| *level > 2.5 * quiet), self.beeps.as_ref().unwrap());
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
                    "the tone breaks at {at}0 ms: {:?}",
                    tones[*at]
                );
            }
            // The codec's noise averages out, and a slip does not: one sample at 48 kHz is 0.065 of a radian.
            for stretch in steady.chunks_exact(15) {
                let slipped = mean_slip(stretch) - mean_slip(&steady[..15]);
                assert!(slipped.abs() < 0.03, "by {}0 ms the tone has slipped {slipped:.3}", stretch[0]);
            }
        }
        for at in self.silence.iter().flat_map(windows) {
            assert!(tones[at].0 < 0.05 * quiet, "there is sound at {at}0 ms");
        }
    }
}

fn check_onsets(what: &str, marked: impl Iterator<Item = bool>, expected: &[f64]) {
    let marked: Vec<bool> = marked.collect();
    let onsets: Vec<f64> = (1..marked.len())
        .filter(|&at| marked[at] && !marked[at - 1])
        .map(|at| at as f64 / LOOKS_A_SECOND as f64)
        .collect();
    let on_time = onsets.len() == expected.len()
        && onsets.iter().zip(expected).all(|(got, wanted)| (got - wanted).abs() <= SYNC_SECONDS);
    assert!(on_time, "{what}: marks at {onsets:?}, not {expected:?}");
}
