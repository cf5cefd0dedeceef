//! The little that has to be read or changed in H.264 without decoding it.

const SEI: u8 = 6;
const PPS: u8 = 8;

/// Returns the Annex B headers that fit both the `fast` segments and the `best` ones.
///
/// Their sequence parameter sets differ only in their ids, which are 0 and 1. Not every decoder copes with two of
/// those, so the best picture parameter set is made to refer to the fast sequence parameter set.
pub fn shared_headers(fast: &[u8], best: &[u8]) -> Option<Vec<u8>> {
    let start = best.windows(4).position(|bytes| bytes[..3] == [0, 0, 1] && bytes[3] & 0x1f == PPS)?;
    let (prefix, payload) = best[start..].split_at(4);
    let mut padded = [0; 8];
    padded.get_mut(..payload.len())?.copy_from_slice(payload);
    // The payload starts with its own id and the sequence parameter set's. In Exp-Golomb, 1 is `010` and 0 is `1`.
    let bits = u64::from_be_bytes(padded);
    let relinked = (bits >> 58 == 0b010010).then_some(0b0101 << 60 | bits << 6 >> 4)?;
    let length = 8 - relinked.trailing_zeros() as usize / 8;
    Some([fast, prefix, &relinked.to_be_bytes()[..length]].concat())
}

/// Drops the SEI that an Annex B packet starts with. x264 writes its settings there, which take 700 bytes a segment.
pub fn without_leading_sei(packet: &[u8]) -> &[u8] {
    let mut starts = packet.windows(4).enumerate().filter(|(_, bytes)| bytes[..3] == [0, 0, 1]);
    starts.find(|(_, bytes)| bytes[3] & 0x1f != SEI).map_or(packet, |(at, _)| &packet[at..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_picture_parameter_set_keeps_its_id_and_its_other_bits() {
        let fast = [0, 0, 1, 0x67, 7, 0, 0, 1, 0x68, 9];
        let best = [0, 0, 1, 0x67, 8, 0, 0, 1, 0x68, 0b0100_1011, 0b0011_0101, 0b0100_0000];
        let added = [0, 0, 1, 0x68, 0b0101_1100, 0b1101_0101];
        assert_eq!(shared_headers(&fast, &best), Some([&fast[..], &added].concat()));
    }

    #[test]
    fn only_the_units_before_the_first_slice_are_dropped() {
        let sei = [0, 0, 1, SEI, 5, 9];
        let slice = [0, 0, 1, 0x65, 1, 2];
        assert_eq!(without_leading_sei(&[sei, sei, slice, sei].concat()), [slice, sei].concat());
        assert_eq!(without_leading_sei(&slice), slice);
    }
}
