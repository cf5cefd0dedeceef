//! Reads one stream of an MPEG-TS (ISO/IEC 13818-1), from any byte on.

use std::collections::VecDeque;

use braidcast_media::limits::MAX_ORIGINAL_SEGMENT_BYTES;
use braidcast_media::{PlayerCodec, Ticks};
use braidcast_storage::Result;

use super::audio_frames::frame_header;
use super::nal;
use super::packet::Packet;
use super::window::Window;

const SYNC_BYTE: u8 = 0x47;
const CELL_BYTES: usize = 188;
/// A transport packet, or *cell*, comes every 188 bytes. It is 192 with Blu-ray's timestamps, and 204 with DVB's parity.
const STRIDES: [usize; 3] = [188, 192, 204];
/// Sync bytes must be this many strides apart in a row to show where the cells are.
const CELLS_TO_SYNC: usize = 4;
const CLOCK_WRAP: i64 = 1 << 33;

pub struct TsPackets<'a> {
    window: Window<'a>,
    pid: u16,
    codec: PlayerCodec,
    /// The clock has 33 bits, so each timestamp is taken to be the one nearest to this.
    near: Ticks,
    stride: Option<usize>,
    /// The latest timestamp, and the stream's bytes since then.
    pts: Option<Ticks>,
    payload: Vec<u8>,
    /// The payload starts with this many bytes from before that timestamp, which belong to an unfinished audio frame.
    carried_over: usize,
    ready: VecDeque<Packet>,
}

impl<'a> TsPackets<'a> {
    pub fn new(window: Window<'a>, pid: u16, codec: PlayerCodec, near: Ticks) -> Self {
        Self {
            window,
            pid,
            codec,
            near,
            stride: None,
            pts: None,
            payload: Vec::new(),
            carried_over: 0,
            ready: VecDeque::new(),
        }
    }

    pub fn next(&mut self) -> Result<Option<Packet>> {
        while self.ready.is_empty() {
            let room = self.window.room();
            let buffer = self.window.peek(CELLS_TO_SYNC * STRIDES[2])?.clone();
            if room == 0 || buffer.len() < CELL_BYTES {
                self.finish_payload(None);
                break;
            }
            let used = self.read_cells(&buffer, room);
            self.window.skip(used as u64);
        }
        Ok(self.ready.pop_front())
    }

    /// Reads until a packet is ready, or the buffer or the `room` ends. Returns how many bytes it used.
    fn read_cells(&mut self, buffer: &[u8], room: u64) -> usize {
        let mut at = 0;
        while self.ready.is_empty()
            && (at as u64) < room
            && let Some(cell) = buffer.get(at..).and_then(<[u8]>::first_chunk::<CELL_BYTES>)
        {
            if cell[0] != SYNC_BYTE || self.stride.is_none() {
                let is_in_step = |stride: &usize| {
                    buffer[at..].iter().step_by(*stride).take(CELLS_TO_SYNC).all(|byte| *byte == SYNC_BYTE)
                };
                self.stride = STRIDES.into_iter().find(is_in_step);
            }
            if self.stride.is_some() {
                self.read_cell(cell);
            }
            at += self.stride.unwrap_or(1);
        }
        at
    }

    fn read_cell(&mut self, cell: &[u8; CELL_BYTES]) -> Option<()> {
        let has_payload = cell[3] & 0x10 != 0;
        if u16::from_be_bytes([cell[1] & 0x1f, cell[2]]) != self.pid || !has_payload {
            return None;
        }
        let adaptation_bytes = if cell[3] & 0x20 != 0 { 1 + usize::from(cell[4]) } else { 0 };
        let mut payload = cell.get(4 + adaptation_bytes..)?;
        let starts_pes_packet = cell[1] & 0x40 != 0;
        if starts_pes_packet {
            let &[0, 0, 1, _, _, _, _, flags, header_bytes, ref rest @ ..] = payload else { return None };
            if flags & 0x80 != 0 {
                self.finish_payload(Some(self.timestamp(rest.first_chunk()?)));
            }
            payload = rest.get(header_bytes.into()..)?;
        }
        if self.pts.is_some() && (self.payload.len() as u64) < MAX_ORIGINAL_SEGMENT_BYTES {
            self.payload.extend_from_slice(payload);
        }
        Some(())
    }

    fn timestamp(&self, bytes: &[u8; 5]) -> Ticks {
        let [top, high, middle, low, bottom] = bytes.map(i64::from);
        let wrapped = (top >> 1 & 7) << 30 | high << 22 | middle >> 1 << 15 | low << 7 | bottom >> 1;
        let ahead = (Ticks(wrapped + CLOCK_WRAP / 2) - self.near).0.rem_euclid(CLOCK_WRAP);
        self.near + Ticks(ahead - CLOCK_WRAP / 2)
    }

    /// Turns the bytes since the last timestamp into packets, now that the `next` one has come or the stream has ended.
    fn finish_payload(&mut self, next: Option<Ticks>) {
        let pts = std::mem::replace(&mut self.pts, next);
        if !self.codec.is_video() {
            return self.finish_audio(pts);
        }
        let data = nal::with_lengths(self.codec, &self.payload);
        self.payload.clear();
        if !data.is_empty() {
            let key = nal::is_entry_point(self.codec, &data, 4);
            self.ready.push_back(Packet { pts, key, hidden: false, data: data.into() });
        }
    }

    /// A timestamp is that of the first frame that starts after it.
    fn finish_audio(&mut self, mut pts: Option<Ticks>) {
        let mut at = 0;
        while let Some(start) = self.payload[at..].first_chunk() {
            let Some(header) = frame_header(self.codec, start) else {
                at += 1;
                continue;
            };
            let Some(frame) = self.payload.get(at + header.skipped..at + header.length) else { break };
            match self.ready.back_mut() {
                Some(last) if header.is_dependent => last.data = [&last.data, frame].concat().into(),
                _ => {
                    let pts = if at >= self.carried_over { pts.take() } else { None };
                    self.ready.push_back(Packet { pts, key: true, hidden: false, data: frame.to_vec().into() });
                }
            }
            at += header.length;
        }
        self.payload.drain(..at);
        self.carried_over = self.payload.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demux::window::tests::{InMemory, whole};

    const PID: u16 = 0x101;

    /// One cell that holds a whole PES packet, with `extra` bytes after it.
    fn cell(pid: u16, pts: i64, data: &[u8], extra: usize) -> Vec<u8> {
        let stamp = [0x21 | pts >> 29 & 0x0e, pts >> 22, pts >> 14 | 1, pts >> 7, pts << 1 | 1].map(|part| part as u8);
        let pes = [&[0, 0, 1, 0xc0, 0, 0, 0x80, 0x80, 5][..], &stamp, data].concat();
        let stuffing = CELL_BYTES - 5 - pes.len();
        let header = [SYNC_BYTE, 0x40 | (pid >> 8) as u8, pid as u8, 0x30, stuffing as u8];
        [&header[..], &vec![0; stuffing], &pes, &vec![0; extra]].concat()
    }

    fn adts(fill: u8) -> Vec<u8> {
        vec![0xff, 0xf1, 0x4c, 0x80, 1, 0x5f, 0xfc, fill, fill, fill]
    }

    fn read(file: Vec<u8>, codec: PlayerCodec) -> Vec<(Option<i64>, Vec<u8>)> {
        let file = InMemory(file.into());
        let mut packets = TsPackets::new(whole(&file), PID, codec, Ticks(CLOCK_WRAP - 9));
        std::iter::from_fn(|| packets.next().unwrap())
            .map(|each| (each.pts.map(|pts| pts.0), each.data.into()))
            .collect()
    }

    fn three_frames(extra: usize) -> Vec<u8> {
        let frames = [adts(1), adts(2), adts(3)].concat();
        let cells = [
            cell(PID, CLOCK_WRAP - 5, &frames[..14], extra),
            cell(7, 0, &adts(9), extra),
            cell(PID, 4, &frames[14..], extra),
        ];
        [vec![0; 3], cells.concat()].concat()
    }

    #[test]
    fn a_frame_may_straddle_two_timestamps_and_the_clock_may_wrap_at_any_stride() {
        for extra in [0, 4, 16] {
            let expected = [(Some(CLOCK_WRAP - 5), vec![1; 3]), (None, vec![2; 3]), (Some(CLOCK_WRAP + 4), vec![3; 3])];
            assert_eq!(read(three_frames(extra), PlayerCodec::Aac), expected, "{extra}");
        }
    }

    #[test]
    fn it_ends_on_any_bytes() {
        let mut random = fastrand::Rng::with_seed(24);
        for _ in 0..5000 {
            let mut file = three_frames(0);
            for _ in 0..random.usize(1..30) {
                let at = random.usize(..file.len());
                file[at] = random.choice([0, 1, 0x0b, 0x77, SYNC_BYTE, 0xff]).unwrap();
            }
            let length = file.len();
            let codec = random.choice([PlayerCodec::Aac, PlayerCodec::Eac3, PlayerCodec::Hevc]).unwrap();
            assert!(read(file, codec).iter().map(|(_, data)| data.len()).sum::<usize>() <= length);
        }
    }
}
