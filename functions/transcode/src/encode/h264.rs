//! The little that has to be read from H.264 without decoding it.

const SEI: u8 = 6;

/// Drops the SEI that an Annex B packet starts with. x264 writes its settings there, which take 700 bytes a segment.
pub fn without_leading_sei(packet: &[u8]) -> &[u8] {
    let mut starts = packet.windows(4).enumerate().filter(|(_, bytes)| bytes[..3] == [0, 0, 1]);
    starts.find(|(_, bytes)| bytes[3] & 0x1f != SEI).map_or(packet, |(at, _)| &packet[at..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_units_before_the_first_slice_are_dropped() {
        let sei = [0, 0, 1, SEI, 5, 9];
        let slice = [0, 0, 1, 0x65, 1, 2];
        assert_eq!(without_leading_sei(&[sei, sei, slice, sei].concat()), [slice, sei].concat());
        assert_eq!(without_leading_sei(&slice), slice);
    }
}
