//! The little that must be known of H.264's and HEVC's NAL units to repackage them.

use braidcast_media::PlayerCodec;

fn kind(codec: PlayerCodec, unit: &[u8]) -> u8 {
    if codec == PlayerCodec::Hevc { unit[0] >> 1 & 0x3f } else { unit[0] & 0x1f }
}

/// Whether decoding can start at this frame with nothing wrong after it: an IDR frame, or any IRAP frame of HEVC.
///
/// In `packet`, each unit comes after its length, which takes `length_bytes`.
pub fn is_entry_point(codec: PlayerCodec, mut packet: &[u8], length_bytes: usize) -> bool {
    let entry_kinds = if codec == PlayerCodec::Hevc { 16..=21 } else { 5..=5 };
    while let Some((length, rest)) = packet.split_at_checked(length_bytes) {
        let length = length.iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
        let unit;
        (unit, packet) = rest.split_at(length.min(rest.len()));
        if !unit.is_empty() && entry_kinds.contains(&kind(codec, unit)) {
            return true;
        }
    }
    false
}

/// Replaces MPEG-TS's start codes with lengths of four bytes, as in MP4. Delimiters and filler are dropped.
pub fn with_lengths(codec: PlayerCodec, frame: &[u8]) -> Vec<u8> {
    const START_CODE: [u8; 3] = [0, 0, 1];
    let dropped = if codec == PlayerCodec::Hevc { [35, 38] } else { [9, 12] };
    let mut converted = Vec::with_capacity(frame.len() + 16);
    let mut starts = memchr::memmem::find_iter(frame, &START_CODE).peekable();
    while let Some(start) = starts.next() {
        let padded = &frame[start + START_CODE.len()..starts.peek().copied().unwrap_or(frame.len())];
        let unit = &padded[..padded.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
        if !unit.is_empty() && !dropped.contains(&kind(codec, unit)) {
            converted.extend((unit.len() as u32).to_be_bytes());
            converted.extend_from_slice(unit);
        }
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_codes_of_both_lengths_become_lengths_and_the_delimiter_goes() {
        let frame = [0, 0, 0, 1, 9, 0xf0, 0, 0, 0, 1, 0x67, 1, 0, 0, 1, 0x65, 2, 3, 0];
        let converted = with_lengths(PlayerCodec::H264, &frame);
        assert_eq!(converted, [0, 0, 0, 2, 0x67, 1, 0, 0, 0, 3, 0x65, 2, 3]);
        assert!(is_entry_point(PlayerCodec::H264, &converted, 4));
        assert!(!is_entry_point(PlayerCodec::H264, &converted[..10], 4));
    }
}
