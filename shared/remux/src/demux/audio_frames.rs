//! Finds the frames in a stream of ADTS AAC, AC-3 or E-AC-3, as MPEG-TS carries those.

use braidcast_media::PlayerCodec;

/// This many bytes are enough to parse the header of any of these codecs.
pub const HEADER_BYTES: usize = 7;

pub struct FrameHeader {
    /// MP4 leaves out this many bytes at the start of the frame.
    pub skipped: usize,
    pub length: usize,
    /// A dependent frame only adds channels to the frame before. MP4 stores the two as one packet.
    pub is_dependent: bool,
}

/// Returns `None` if no frame starts with these bytes.
pub fn frame_header(codec: PlayerCodec, bytes: &[u8; HEADER_BYTES]) -> Option<FrameHeader> {
    let header = match (codec, bytes) {
        (PlayerCodec::Aac, [0xff, flags, ..]) if flags & 0xf6 == 0xf0 => adts(bytes),
        (PlayerCodec::Ac3 | PlayerCodec::Eac3, [0x0b, 0x77, .., version, _]) if version >> 3 > 10 => eac3(bytes),
        (PlayerCodec::Ac3 | PlayerCodec::Eac3, [0x0b, 0x77, ..]) => ac3(bytes)?,
        _ => return None,
    };
    (header.length > header.skipped.max(HEADER_BYTES)).then_some(header)
}

fn adts(bytes: &[u8; HEADER_BYTES]) -> FrameHeader {
    let has_checksum = bytes[1] & 1 == 0;
    let length = usize::from(bytes[3] & 3) << 11 | usize::from(bytes[4]) << 3 | usize::from(bytes[5] >> 5);
    FrameHeader { skipped: if has_checksum { 9 } else { 7 }, length, is_dependent: false }
}

/// The sizes are those of table 5.18 of ATSC A/52.
fn ac3(bytes: &[u8; HEADER_BYTES]) -> Option<FrameHeader> {
    const KBPS: [usize; 19] = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 576, 640];
    const SAMPLES: usize = 1536;
    let size_code = usize::from(bytes[4] & 0x3f);
    let sample_rate = *[48_000, 44_100, 32_000].get(usize::from(bytes[4] >> 6))?;
    let padding = if sample_rate == 44_100 { size_code & 1 } else { 0 };
    let words = KBPS.get(size_code / 2)? * 1000 * SAMPLES / sample_rate / 16 + padding;
    Some(FrameHeader { skipped: 0, length: 2 * words, is_dependent: false })
}

fn eac3(bytes: &[u8; HEADER_BYTES]) -> FrameHeader {
    let words = (usize::from(bytes[2] & 7) << 8 | usize::from(bytes[3])) + 1;
    FrameHeader { skipped: 0, length: 2 * words, is_dependent: bytes[2] >> 6 == 1 }
}
