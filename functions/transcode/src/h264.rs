//! The little that has to be read of an H.264 stream without decoding it.

pub const IDR: u8 = 5;
const SEI: u8 = 6;
const PARAMETER_SETS: [u8; 2] = [7, 8];

/// The NAL units of a packet as MP4 stores it, each after a four-byte length. The last may be cut short.
pub fn units(mut packet: &[u8]) -> impl Iterator<Item = &[u8]> {
    let next = move || {
        let (length, rest) = packet.split_first_chunk()?;
        let unit;
        (unit, packet) = rest.split_at(rest.len().min(u32::from_be_bytes(*length) as usize));
        Some(unit)
    };
    std::iter::from_fn(next).filter(|unit| !unit.is_empty())
}

pub fn kind(unit: &[u8]) -> u8 {
    unit[0] & 0x1f
}

/// Whether any parameter sets in the packet are those of the `avcC` record.
pub fn keeps_parameter_sets(packet: &[u8], avcc: &[u8]) -> bool {
    let mut sets = units(packet).filter(|unit| PARAMETER_SETS.contains(&kind(unit)));
    sets.all(|set| avcc.windows(set.len()).any(|stored| stored == set))
}

/// An Annex B packet without the SEI that it starts with. x264 writes its settings there: 700 bytes a segment.
pub fn without_leading_sei(packet: &[u8]) -> &[u8] {
    let mut starts = packet.windows(4).enumerate().filter(|(_, bytes)| bytes[..3] == [0, 0, 1]);
    starts.find(|(_, bytes)| kind(&bytes[3..]) != SEI).map_or(packet, |(at, _)| &packet[at..])
}

/// As in RFC 6381, from the `avcC` record in an init segment.
pub fn codecs(init: &[u8]) -> Option<String> {
    let record = init.windows(8).find(|bytes| bytes.starts_with(b"avcC"))?;
    Some(format!("avc1.{:02x}{:02x}{:02x}", record[5], record[6], record[7]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_read_back_and_only_a_changed_parameter_set_is_noticed() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..2000 {
            let mut written = [SEI, 7, 8, IDR].map(|kind| vec![0x60 | kind; random.usize(2..30)]);
            let avcc = [&[1, 100, 0, 31][..], &written[1], &written[2]].concat();
            let changed = random.usize(..written.len());
            written[changed][1] = 0xff;
            let stored = |unit: &Vec<u8>| [&(unit.len() as u32).to_be_bytes()[..], unit].concat();
            let mut packet: Vec<u8> = written.iter().flat_map(stored).collect();
            assert!(units(&packet).eq(written.iter().map(Vec::as_slice)));
            assert_eq!(keeps_parameter_sets(&packet, &avcc), [0, 3].contains(&changed));

            let damaged = random.usize(..packet.len());
            packet[damaged] = random.u8(..);
            packet.truncate(random.usize(..packet.len()));
            assert!(units(&packet).map(|unit| 4 + unit.len()).sum::<usize>() <= packet.len());
            assert!(packet.ends_with(without_leading_sei(&packet)));
        }
    }
}
