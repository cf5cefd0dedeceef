//! What the survey learns of one track.

use std::collections::VecDeque;
use std::sync::Arc;

use braidcast_media::packet_table::{PacketRow, ROWS_PER_PAGE, TablePages};
use braidcast_media::{PlayerCodec, Ticks};
use braidcast_remux::nal;

use crate::ffmpeg::{Container, Demuxer, IndexEntry, Medium, Packet, Stamp, StreamFormat, StreamInfo};
use crate::index::{Jump, SeekMethod, SeekPoint, TrackIndex};

/// This many packets are kept from the start of a track. The readers of originals are checked against them.
const SAMPLED_PACKETS: usize = 4;
/// Audio can be decoded from any packet, so one seek point in this many seconds is plenty.
const AUDIO_SEEK_POINT_SECONDS: f64 = 1.0;
/// The packet that is shown last is at most this many packets from the end of the file.
const REORDERED_PACKETS: usize = 17;

pub struct TrackSurvey {
    pub info: StreamInfo,
    pub container: Container,
    pub packets: usize,
    pub first: Option<Stamp>,
    /// The frames' presentation times. `finish` sorts them.
    pub shown: Vec<Ticks>,
    /// Whether `shown` covers only the start of the track.
    pub partial: bool,
    /// The number of frames since the last one that had a timestamp.
    unstamped: i64,
    /// The times and durations of the latest packets. Only these set the track's end, so an earlier damaged timestamp
    /// cannot.
    latest: VecDeque<(Ticks, Ticks)>,
    stated_end: Option<Ticks>,
    /// In a short file, the end that is skipped to may overlap the start, which was seen up to this byte.
    seen_up_to: Option<u64>,
    pub seek_points: Vec<SeekPoint>,
    pub jumps: Vec<Jump>,
    /// Whether the timestamp of any packet had to be mended. A single damaged one leaves no jump.
    pub is_retimed: bool,
    /// There is one for each packet that was seen or listed, unless it had no presentation time.
    pub rows: Vec<PacketRow>,
    /// The rows of an MP4 make a table, unless its packets need side data from the demuxer.
    pub can_have_table: bool,
    pub table: Option<TablePages>,
    /// The first few packets from the first key frame on, each with its position.
    pub sampled: Vec<(Packet, Option<u64>)>,
    /// Whether its codec's headers, its frames' size or its channels change on the way.
    pub changes_format: bool,
    extradata: Option<Vec<u8>>,
    palette: Option<Arc<[u8]>>,
}

impl TrackSurvey {
    pub fn new(info: StreamInfo, container: Container) -> Self {
        Self {
            info,
            container,
            packets: 0,
            first: None,
            shown: Vec::new(),
            partial: false,
            unstamped: 0,
            latest: VecDeque::new(),
            stated_end: None,
            seen_up_to: None,
            seek_points: Vec::new(),
            jumps: Vec::new(),
            is_retimed: false,
            rows: Vec::new(),
            can_have_table: container == Container::Mp4,
            table: None,
            sampled: Vec::new(),
            changes_format: false,
            extradata: None,
            palette: None,
        }
    }

    pub fn seconds(&self, ticks: Ticks) -> f64 {
        self.info.format.time_base.to_seconds(ticks)
    }

    /// The stream's format as of the latest packet.
    pub fn format(&self) -> StreamFormat {
        let mut format = self.info.format.clone();
        format.extradata = self.extradata.clone().unwrap_or(format.extradata);
        format
    }

    pub fn see(&mut self, packet: &Packet) {
        let mut stamp = packet.stamp();
        self.packets += 1;
        if self.first.is_none() {
            self.first = Some(stamp);
            self.info.format.x264_build = x264_build(packet.data());
        }
        if let Some(extradata) = packet.new_extradata() {
            self.changes_format |= extradata != self.info.format.extradata;
            self.extradata = Some(extradata.into());
            self.can_have_table = false;
        }
        if let Some(palette) = packet.palette() {
            self.palette = Some(palette.into());
            self.can_have_table = false;
        }
        self.note_row(packet);

        // AVI has only decode times. A frame's presentation lags by the number of frames that the decoder holds back.
        if self.container != Container::Mpeg && self.first.is_some_and(|first| first.pts.is_none()) {
            stamp.pts = stamp.dts.map(|dts| dts + self.decoding_delay(stamp.duration));
        }
        self.note_shown(stamp);
        let method = match self.container {
            Container::Mpeg | Container::Flv => packet.position().map(SeekMethod::Byte),
            _ => stamp.dts.or(stamp.pts).map(|timestamp| SeekMethod::Seek {
                stream: self.info.name,
                timestamp,
                position: None,
            }),
        };
        if stamp.key
            && let Some((pts, method)) = stamp.pts.zip(method)
        {
            self.add_seek_point(pts, method);
        }
    }

    fn decoding_delay(&self, frame_duration: Ticks) -> Ticks {
        frame_duration * i64::from(self.info.format.delay)
    }

    fn note_row(&mut self, packet: &Packet) {
        let stamp = packet.stamp();
        let Some(pts) = stamp.pts else { return };
        let key = stamp.key && self.is_entry_point(packet);
        let position = packet.position().or(self.rows.last().map(|last| last.position)).unwrap_or(0);
        if Some(position) <= self.seen_up_to {
            return;
        }
        let size = packet.data().len() as u32;
        self.rows.push(PacketRow { position, size, dts: stamp.dts.unwrap_or(pts), pts, key, hidden: stamp.hidden });
        if self.sampled.len() < SAMPLED_PACKETS && (key || !self.sampled.is_empty()) {
            self.sampled.push((Packet::new(packet.data(), stamp), packet.position()));
        }
        // A broadcast may switch between stereo and surround, which each AAC frame's ADTS header then shows.
        if self.container == Container::Mpeg && self.info.format.codec == "aac" {
            let layout =
                |packet: &Packet| packet.data().first_chunk().map(|[_, _, high, low]| (high & 0xfd, low & 0xc0));
            self.changes_format |= self.sampled.first().is_some_and(|(first, _)| layout(first) != layout(packet));
        }
    }

    /// In MPEG-TS, FFmpeg also calls the start of an open GOP of H.264 a key frame. An original cannot be cut there.
    fn is_entry_point(&self, key_frame: &Packet) -> bool {
        match PlayerCodec::named(&self.info.format.codec) {
            Some(codec @ (PlayerCodec::H264 | PlayerCodec::Hevc)) if self.container == Container::Mpeg => {
                nal::is_entry_point(codec, &nal::with_lengths(codec, key_frame.data()), 4)
            }
            _ => true,
        }
    }

    fn note_shown(&mut self, stamp: Stamp) {
        if stamp.hidden {
            return;
        }
        // In MPEG-PS many packets have no presentation time, and some no time at all.
        let Some(pts) = stamp.pts.or(stamp.dts) else {
            self.unstamped += 1;
            return;
        };
        if self.latest.len() == REORDERED_PACKETS {
            self.latest.pop_front();
        }
        self.latest.push_back((pts, stamp.duration));
        let frames = std::mem::take(&mut self.unstamped) + 1;
        if !self.partial && self.info.name.medium == Medium::Video {
            let time = if self.container == Container::Mpeg { stamp.dts.unwrap_or(pts) } else { pts };
            let before = self.shown.last().copied().unwrap_or(time);
            self.shown.extend((1..=frames).map(|frame| before + (time - before) * frame / frames));
        }
    }

    pub fn last_shown(&self) -> Ticks {
        self.latest.iter().map(|(pts, _)| *pts).max().unwrap_or(Ticks::MIN)
    }

    pub fn end(&self) -> Ticks {
        let end = self.latest.iter().map(|(pts, duration)| *pts + *duration).max();
        self.stated_end.or(end.map(|end| end + self.unstamped_audio())).unwrap_or(Ticks::MIN)
    }

    /// A demuxer that was opened near the end of an MPEG file knows no sample rate. So it gives a timestamp only to the
    /// first audio frame of each PES packet, and a duration to none.
    fn unstamped_audio(&self) -> Ticks {
        match self.first {
            Some(first) if self.info.name.medium == Medium::Audio && self.unstamped > 0 => {
                first.duration * (self.unstamped + 1)
            }
            _ => Ticks::ZERO,
        }
    }

    fn add_seek_point(&mut self, pts: Ticks, method: SeekMethod) {
        // A seek point that lies after its successor has a damaged timestamp.
        while self.seek_points.pop_if(|last| last.pts > pts).is_some() {}
        let apart = if self.info.name.medium == Medium::Audio { AUDIO_SEEK_POINT_SECONDS } else { 0.0 };
        if self.seek_points.last().is_none_or(|last| self.seconds(pts - last.pts) > apart) {
            self.seek_points.push(SeekPoint {
                pts,
                method,
                extradata: self.extradata.clone(),
                palette: self.palette.clone(),
            });
        }
    }

    /// Notes that the demuxer has skipped to a time near the end. An audio track may have ended anywhere before that.
    pub fn skip_to(&mut self, seconds: Option<f64>) {
        self.partial = true;
        self.seen_up_to = self.rows.last().map(|row| row.position);
        self.can_have_table = false;
        self.latest.clear();
        self.latest.extend(seconds.map(|seconds| (self.info.format.time_base.nearest_tick(seconds), Ticks::ZERO)));
        // An H.264 decoder that is not told of reordering finds out by dropping a frame.
        if !self.shown.is_sorted() {
            self.info.format.delay = self.info.format.delay.max(2);
        }
    }

    /// Replaces what has been seen of the track with the container's own list of packets.
    pub fn replace_rows(&mut self, rows: Vec<PacketRow>) {
        let duration = self.first.map_or(Ticks::ZERO, |first| first.duration);
        let last_duration = rows
            .last_chunk()
            .map_or(duration, |[before, last]| (last.dts - before.dts).min(duration.max(Ticks(1)) * 2));
        self.shown = Vec::new();
        self.latest = VecDeque::new();
        self.packets = rows.len();
        for row in &rows {
            self.note_shown(Stamp { duration: last_duration, ..Stamp::of_row(row) });
        }
        self.stated_end =
            self.info.declared_end.filter(|end| *end > self.last_shown() && self.info.name.medium == Medium::Video);
        self.rows = rows;
    }

    /// Settles the seek points, and appends any table of packets to `tables`.
    ///
    /// For audio, `beside` is the video track, because Matroska and AVI often index only that.
    pub fn finish(mut self, demuxer: &Demuxer, beside: Option<&Self>, tables: &mut Vec<u8>) -> Self {
        self.shown.sort_unstable();
        let listed = match self.container {
            _ if self.can_have_table => Some(self.rows_to_seek_to()),
            Container::Matroska => Some(self.indexed_key_frames(demuxer, beside)),
            Container::Other if self.partial => Some(self.indexed_key_frames(demuxer, beside)),
            _ => None,
        };
        if let Some(listed) = listed {
            self.seek_points.clear();
            for (pts, method) in listed {
                self.add_seek_point(pts, method);
            }
        } else if self.container == Container::Other {
            self.add_positions_to_seek_points(demuxer);
        }
        let pts = self.seek_points.first().map_or(Ticks::MIN, |point| point.pts);
        let start = SeekPoint { pts, method: SeekMethod::Start, extradata: None, palette: None };
        self.seek_points.splice(..self.seek_points.len().min(1), [start]);
        self.table = self.can_have_table.then(|| TablePages::write(&self.rows, tables));
        self
    }

    fn rows_to_seek_to(&self) -> Vec<(Ticks, SeekMethod)> {
        // Audio can be decoded from any row, so one seek point for each page is enough.
        let is_audio = self.info.name.medium == Medium::Audio;
        let rows = (0..).zip(&self.rows).step_by(if is_audio { ROWS_PER_PAGE } else { 1 });
        rows.filter(|(_, row)| row.key || is_audio).map(|(at, row)| (row.pts, SeekMethod::PacketRow(at))).collect()
    }

    fn seek_to(&self, entry: IndexEntry) -> SeekMethod {
        SeekMethod::Seek { stream: self.info.name, timestamp: entry.timestamp, position: Some(entry.position) }
    }

    fn indexed_key_frames(&self, demuxer: &Demuxer, beside: Option<&Self>) -> Vec<(Ticks, SeekMethod)> {
        // An AVI's index has decode times for video, and for audio it may count bytes instead of time.
        let is_avi = self.container == Container::Other;
        let unstamped = self.first.filter(|first| is_avi && first.pts.is_none());
        let delay = unstamped.map_or(Ticks::ZERO, |first| self.decoding_delay(first.duration));
        let own = demuxer.index(self.info.name).filter(|entry| entry.key);
        let own = own.take(if is_avi && beside.is_some() { 1 } else { usize::MAX });
        let mut all: Vec<_> = own.map(|entry| (entry.timestamp + delay, self.seek_to(entry))).collect();
        if let Some(video) = beside {
            let on_own_clock = |point: &SeekPoint| self.info.format.time_base.nearest_tick(video.seconds(point.pts));
            all.extend(video.seek_points.iter().skip(1).map(|point| (on_own_clock(point), point.method)));
        }
        all.sort_by_key(|(pts, _)| *pts);
        all
    }

    /// If the demuxer has built an index while reading, its positions save a job the search.
    fn add_positions_to_seek_points(&mut self, demuxer: &Demuxer) {
        let built: Vec<IndexEntry> = demuxer.index(self.info.name).filter(|entry| entry.key).collect();
        for at in 0..self.seek_points.len() {
            if let SeekMethod::Seek { timestamp, .. } = self.seek_points[at].method
                && let Ok(found) = built.binary_search_by_key(&timestamp, |entry| entry.timestamp)
            {
                self.seek_points[at].method = self.seek_to(built[found]);
            }
        }
    }

    /// The time of the first frame that can be shown. Frames before the first key frame cannot be decoded.
    pub fn first_pts(&self) -> Ticks {
        let key = self.seek_points[0].pts;
        if self.container == Container::Mpeg { key.max(self.shown[0]) } else { self.shown[0] }
    }

    pub fn into_index(mut self) -> TrackIndex {
        let mut before = None;
        for entry in &mut self.seek_points {
            if entry.palette == before {
                entry.palette = None;
            } else {
                before = entry.palette.clone();
            }
        }
        TrackIndex {
            name: self.info.name,
            format: self.info.format,
            seek_points: self.seek_points,
            jumps: self.jumps,
            table: self.table,
        }
    }
}

/// x264 writes its version into its first packet, as in `x264 - core 142`.
fn x264_build(packet: &[u8]) -> Option<u32> {
    const MARK: &[u8] = b"x264 - core ";
    let digits =
        packet[memchr::memmem::find(packet, MARK)? + MARK.len()..].split(|byte| !byte.is_ascii_digit()).next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}
