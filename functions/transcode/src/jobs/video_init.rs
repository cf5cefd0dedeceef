//! Makes the init segments of the qualities.

use braidcast_media::{Codec, Encoding, FrameRate, RateControl};

use crate::encode::h264;
use crate::encode::recipe::{self, Approach, Pass};
use crate::error::{Error, Result};
use crate::ffmpeg::{Encoded, Encoder, Frame};
use crate::index::Appearance;
use crate::package::{self, Placement};

const MID_GREY: u8 = 128;
/// The headers do not depend on the rate factor.
const ANY_BEST: Approach = Approach::Best { rate_factor: 25.0 };

pub struct VideoInit<'a> {
    pub encoding: Encoding,
    pub appearance: &'a Appearance,
    pub grid_rate: FrameRate,
    pub delay: u32,
}

impl VideoInit<'_> {
    pub fn for_fast_segments(&self) -> Result<Vec<u8>> {
        match self.encoding.codec {
            Codec::Av1 => self.package(self.av1_headers(Approach::Unchecked)?),
            _ => self.package(self.encoder(Approach::Unchecked)?.finish()?),
        }
    }

    /// Fast segments fit this too. In AV1 they need nothing from it, because each has its own sequence header.
    pub fn for_best_segments(&self) -> Result<Vec<u8>> {
        if self.encoding.codec == Codec::Av1 {
            return self.package(self.av1_headers(ANY_BEST)?);
        }
        let mut fast = self.encoder(Approach::Unchecked)?.finish()?;
        let best = self.encoder(ANY_BEST)?.finish()?;
        let headers = h264::shared_headers(&fast.format().extradata, &best.format().extradata);
        fast.set_headers(&headers.ok_or_else(|| Error::internal("x264 wrote unexpected headers"))?);
        self.package(fast)
    }

    /// SVT-AV1 settles its sequence header only with the first frame. The muxer picks it out of that frame's packet.
    fn av1_headers(&self, approach: Approach) -> Result<Encoded> {
        let mut encoder = self.encoder(approach)?;
        let paint = |planes: [(&mut [u8], usize); 3]| planes.into_iter().for_each(|(bytes, _)| bytes.fill(MID_GREY));
        encoder.push_frame(&Frame::painted(self.encoding.size, paint))?;
        let mut encoded = encoder.finish()?;
        let packet = encoded.packets.pop().ok_or_else(|| Error::internal("SVT-AV1 wrote no frame"))?;
        encoded.set_headers(packet.data());
        Ok(encoded)
    }

    fn encoder(&self, approach: Approach) -> Result<Encoder> {
        let pass = Pass { frames: 0, seconds: 1.0, approach, threads: 1, stated: self.encoding, delay: self.delay };
        let capped = Encoding { rate_control: RateControl::Capped(self.encoding.rate_control.kbps()), ..self.encoding };
        Ok(recipe::video_encoder(&capped, self.appearance, &pass)?)
    }

    fn package(&self, nothing: Encoded) -> Result<Vec<u8>> {
        let at = Placement::of_init_segment(self.grid_rate, self.delay * self.encoding.slots_per_frame(self.grid_rate));
        Ok(package::fragment(nothing, self.grid_rate.timescale(), &at)?.init)
    }
}

#[cfg(test)]
mod tests {
    use braidcast_media::{Kbps, Size};

    use super::*;
    use crate::ffmpeg::{self, Colour};

    fn random_encoding(random: &mut fastrand::Rng, codec: Codec) -> (Encoding, Appearance) {
        ffmpeg::init();
        let size = Size { width: random.u32(32..=960) * 2, height: random.u32(32..=540) * 2 };
        let rate = FrameRate::near(5.0 + random.f64() * 55.0, 0.004);
        let rate_control = RateControl::Capped(Kbps(random.u32(150..30_000)));
        let appearance = Appearance {
            stored: size,
            pixel_aspect: 1.0,
            coded_pixel_aspect: None,
            orientation: Default::default(),
            colour: Colour::BT709,
        };
        (Encoding { size, rate, codec, rate_control }, appearance)
    }

    fn after<'a>(init: &'a [u8], kind: &[u8]) -> &'a [u8] {
        &init[init.windows(4).position(|bytes| bytes == kind).unwrap() + 4..]
    }

    #[test]
    fn every_way_of_encoding_a_segment_fits_the_init_segment_and_the_playlists_codec() {
        let mut random = fastrand::Rng::with_seed(20);
        for _ in 0..12 {
            let (encoding, appearance) = random_encoding(&mut random, Codec::H264);
            let delay = random.choice([0, 2]).unwrap();
            let maker = VideoInit { encoding, appearance: &appearance, grid_rate: encoding.rate, delay };
            let init = maker.for_fast_segments().unwrap();
            let avcc = after(&init, b"avcC");
            let stated = format!("avc1.{:02x}{:02x}{:02x}", avcc[1], avcc[2], avcc[3]);
            assert_eq!(encoding.codecs_attribute(), Some(stated));
            for approach in [Approach::Unchecked, Approach::Hurried, Approach::Capped] {
                let frames = random.usize(1..180);
                let seconds = encoding.rate.seconds(frames as u32);
                let pass = Pass { frames, seconds, approach, threads: random.usize(1..=8), stated: encoding, delay };
                let nothing = recipe::video_encoder(&encoding, &appearance, &pass).unwrap().finish().unwrap();
                assert!(maker.package(nothing).unwrap() == init, "{encoding:?} {approach:?}");
            }
        }
    }

    /// The bits of the first unit in `headers`, without the padding and the bytes that only prevent start codes.
    fn sequence_parameter_bits(headers: &[u8]) -> String {
        let unit = &headers[5..headers.windows(5).position(|bytes| bytes == [0, 0, 0, 1, 0x68]).unwrap()];
        let bytes = unit.iter().enumerate().filter(|(at, _)| !unit[..=*at].ends_with(&[0, 0, 3]));
        bytes.map(|(_, byte)| format!("{byte:08b}")).collect::<String>().trim_end_matches('0').into()
    }

    #[test]
    fn best_and_fast_h264_have_one_sequence_parameter_set_but_for_its_id() {
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..12 {
            let (encoding, appearance) = random_encoding(&mut random, Codec::H264);
            let maker = VideoInit { encoding, appearance: &appearance, grid_rate: encoding.rate, delay: 2 };
            let bits = |approach| {
                sequence_parameter_bits(&maker.encoder(approach).unwrap().finish().unwrap().format().extradata)
            };
            let mut best = bits(ANY_BEST);
            best.replace_range(24..27, "1");
            assert_eq!(best, bits(Approach::Unchecked), "{encoding:?}");
        }
    }

    #[test]
    fn av1_has_the_level_that_the_playlist_states() {
        let mut random = fastrand::Rng::with_seed(24);
        for _ in 0..3 {
            let (encoding, appearance) = random_encoding(&mut random, Codec::Av1);
            let maker = VideoInit { encoding, appearance: &appearance, grid_rate: encoding.rate, delay: 0 };
            let level = after(&maker.for_best_segments().unwrap(), b"av1C")[1];
            assert_eq!(encoding.codecs_attribute(), Some(format!("av01.0.{level:02}M.08")));
        }
    }
}
