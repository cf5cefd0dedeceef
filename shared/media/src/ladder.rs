//! Which qualities a source is offered in.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_RUNGS, OUTPUT_KBPS};
use crate::{Codec, Encoding, FrameRate, Kbps, Original, RateControl, Size};

/// Rungs below this height halve the frame rate of a source that is faster than `FAST_FPS`.
const FULL_RATE_FROM_LINES: u32 = 720;
const FAST_FPS: f64 = 40.0;
/// A rung with more than this share of the pixels of the one above would add nothing.
const MOST_ALIKE: f64 = 0.8;
const COMMON_LINES: [u32; 9] = [144, 240, 360, 480, 540, 720, 1080, 1440, 2160];
/// The duration of the longest segment, plus a margin for the bytes of its MP4 boxes.
const WORST_SEGMENT_SECONDS: f64 = 3.15;

/// A 16:9 box, in landscape or portrait, that the video is fitted into.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rung {
    pub lines: u32,
    /// The highest bit rate of any segment, for a video that fills the box at a frame rate such as 25 or 30.
    pub cap: Kbps,
}

impl Rung {
    fn bounds(lines: u32) -> Size {
        Size { width: (lines * 16).div_ceil(9).next_multiple_of(2), height: lines }
    }

    /// The bit rate grows more slowly than the pixel count, because larger frames compress better.
    fn scale_cap(cap: Kbps, from: Size, to: Size, rate: FrameRate) -> Kbps {
        let motion = if rate.fps() > FAST_FPS { 1.5 } else { 1.0 };
        let kbps = f64::from(cap.0) * (to.pixels() as f64 / from.pixels() as f64).powf(0.85) * motion;
        Kbps((kbps.round() as u32).max(150))
    }

    /// The cap that suits H.264 at this size and rate.
    pub fn usual_cap(size: Size, rate: FrameRate) -> Kbps {
        Self::scale_cap(Kbps(9000), Self::bounds(1080), size, rate)
    }
}

impl FromStr for Rung {
    type Err = String;

    /// Parses `720`, `720p`, or `720:2500` with a cap in kbit/s.
    fn from_str(text: &str) -> Result<Self, String> {
        let (lines, cap) = text.trim().split_once(':').map_or((text.trim(), None), |(lines, cap)| (lines, Some(cap)));
        let lines = lines.trim_end_matches('p').parse().ok().filter(|lines| (90..=2160).contains(lines));
        let lines = lines.ok_or_else(|| format!("{text:?} does not start with a height from 90 to 2160"))?;
        let cap = match cap {
            Some(cap) => cap.parse().ok().filter(|kbps| OUTPUT_KBPS.contains(kbps)).map(Kbps),
            None => Some(Self::usual_cap(Self::bounds(lines), FrameRate::new(30, 1))),
        };
        Ok(Self { lines, cap: cap.ok_or_else(|| format!("{text:?} does not end in kbit/s within {OUTPUT_KBPS:?}"))? })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ladder {
    /// The largest comes first.
    rungs: Vec<Rung>,
    /// This is set where the platform limits the size of a response, as Lambda does.
    pub max_segment_bytes: Option<u64>,
    /// An original with a higher average bit rate than this is not offered.
    pub max_original: Option<Kbps>,
}

impl FromStr for Ladder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rungs = text.split(',').map(str::parse).collect::<Result<Vec<Rung>, _>>()?;
        rungs.sort_by_key(|rung| std::cmp::Reverse(rung.lines));
        if rungs.len() > MAX_RUNGS || rungs.windows(2).any(|pair| pair[0].lines == pair[1].lines) {
            return Err(format!("a ladder has at most {MAX_RUNGS} rungs, each of its own height"));
        }
        Ok(Self { rungs, max_segment_bytes: None, max_original: None })
    }
}

impl Ladder {
    pub const DEFAULT: &str = "1080,720,480,360,240";

    pub fn allows(&self, original: &Original) -> bool {
        self.max_original.is_none_or(|most| original.bit_rate.average <= most.bits_per_second())
    }

    /// The named qualities for a video of this size on screen, largest first. None is larger than the video.
    pub fn fit(&self, video: Size, rate: FrameRate, codec: Codec) -> Vec<(String, Encoding)> {
        let is_portrait = video.height > video.width;
        let landscape = if is_portrait { video.turned() } else { video };
        let full_size = landscape.scaled(1.0);
        let holds_video = |rung: &Rung| landscape.fitted_to(Rung::bounds(rung.lines)).pixels() >= full_size.pixels();
        let mut qualities: Vec<(String, Encoding)> = Vec::new();
        for (position, rung) in self.rungs.iter().enumerate() {
            if self.rungs.get(position + 1).is_some_and(holds_video) {
                continue;
            }
            let bounds = Rung::bounds(rung.lines);
            let size = if holds_video(rung) { full_size } else { landscape.fitted_to(bounds) };
            let lines = if holds_video(rung) { self.name_between_rungs(full_size, position) } else { rung.lines };
            let above = qualities.last().map(|(_, above)| above.size.pixels() as f64);
            if above.is_some_and(|above| size.pixels() as f64 > MOST_ALIKE * above) {
                continue;
            }
            let is_halved = above.is_some() && rung.lines < FULL_RATE_FROM_LINES && rate.fps() > FAST_FPS;
            let rate = if is_halved { rate.divided_by(2) } else { rate };
            let cap = Rung::scale_cap(rung.cap, bounds, size, rate).min(self.highest_cap());
            let size = if is_portrait { size.turned() } else { size };
            qualities
                .push((format!("{lines}p"), Encoding { size, rate, codec, rate_control: RateControl::Capped(cap) }));
        }
        qualities
    }

    /// Chooses the number in the name of a quality that has the source's own size. A wide film is named after the 16:9
    /// format of about the same width, and any other video after its height.
    fn name_between_rungs(&self, landscape: Size, position: usize) -> u32 {
        let by_width = landscape.width * 9 / 16;
        if by_width <= landscape.height + 2 {
            return landscape.height.min(self.rungs[position].lines);
        }
        let rung = self.rungs[position].lines;
        let below = self.rungs.get(position + 1).map_or(0, |below| below.lines);
        let between = COMMON_LINES.into_iter().filter(|lines| (below + 1..rung).contains(lines));
        between.chain([rung]).min_by_key(|lines| lines.abs_diff(by_width)).unwrap_or(rung)
    }

    fn highest_cap(&self) -> Kbps {
        Kbps(self.max_segment_bytes.map_or(u32::MAX, |bytes| (bytes as f64 / 125.0 / WORST_SEGMENT_SECONDS) as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(ladder: &str, width: u32, height: u32, fps: u32) -> String {
        let qualities =
            ladder.parse::<Ladder>().unwrap().fit(Size { width, height }, FrameRate::new(fps, 1), Codec::H264);
        let described = qualities.iter().map(|(name, each)| format!("{name}={}@{}", each.size, each.rate.fps()));
        described.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_ladder_follows_the_source() {
        let ladder = Ladder::DEFAULT;
        assert_eq!(fit(ladder, 1280, 720, 60), "720p=1280x720@60 480p=854x480@30 360p=640x360@30 240p=426x240@30");
        assert_eq!(fit(ladder, 540, 960, 25), "540p=540x960@25 480p=480x854@25 360p=360x640@25 240p=240x426@25");
        assert_eq!(fit(ladder, 161, 121, 50), "120p=160x120@50");
        assert_eq!(fit(ladder, 798, 332, 24), "480p=798x332@24 360p=640x266@24 240p=428x178@24");
        assert_eq!(fit("1080,360", 3840, 1600, 24), "1080p=1920x800@24 360p=640x266@24");
        assert_eq!(fit("720p, 2160:20000", 3840, 2160, 24), "2160p=3840x2160@24 720p=1280x720@24");
    }

    #[test]
    fn no_picture_is_upscaled_and_names_never_collide() {
        let ladder = Ladder::DEFAULT.parse::<Ladder>().unwrap();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let picture = Size { width: random.u32(2..4100), height: random.u32(2..4100) };
            let qualities = ladder.fit(picture, FrameRate::new(30, 1), Codec::H264);
            assert!(!qualities.is_empty(), "{picture}");
            assert!(qualities.windows(2).all(|pair| pair[0].0 != pair[1].0), "{picture}");
            for (_, Encoding { size, .. }) in qualities {
                assert!(size.width <= picture.width && size.height <= picture.height, "{picture} became {size}");
            }
        }
    }

    #[test]
    fn a_limit_on_segments_lowers_the_caps() {
        let ladder = Ladder { max_segment_bytes: Some(4_000_000), .."2160".parse().unwrap() };
        let (_, top) = ladder.fit(Size { width: 3840, height: 2160 }, FrameRate::new(60, 1), Codec::H264)[0];
        assert_eq!(top.rate_control, RateControl::Capped(Kbps(10158)));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "tall", "720,720", "720:0", "99999", "720:fast"] {
            assert!(text.parse::<Ladder>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_ladder_that_is_accepted_gives_even_sizes_under_different_names() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..5000 {
            let rung =
                |_| format!("{}{}", random.u32(80..2200), random.choice(["", "", "p", ":16", ":9000", ":"]).unwrap());
            let text = (0..4).map(rung).collect::<Vec<_>>().join(",");
            let Ok(ladder) = text.parse::<Ladder>() else { continue };
            let picture = Size { width: random.u32(2..4100), height: random.u32(2..4100) };
            let qualities = ladder.fit(picture, FrameRate::new(60, 1), Codec::H264);
            assert!(!qualities.is_empty(), "{picture} in {text}");
            for (at, (name, Encoding { size, .. })) in qualities.iter().enumerate() {
                assert!(qualities[..at].iter().all(|(above, _)| above != name), "{picture} in {text}");
                assert!(size.width % 2 == 0 && size.height % 2 == 0, "{picture} in {text}");
                assert!(size.width <= picture.width && size.height <= picture.height, "{picture} in {text}");
            }
        }
    }
}
