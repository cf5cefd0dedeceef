//! What the survey learns of one track.

use std::collections::VecDeque;
use std::sync::Arc;

use braidcast_media::Ticks;

use crate::ffmpeg::{Container, Demuxer, IndexEntry, Medium, Packet, Stamp, StreamFormat, StreamInfo};
use crate::index::{Jump, SeekMethod, SeekPoint, TrackIndex};
use crate::index::{PacketRow, ROWS_PER_PAGE, TablePages};

/// Audio can be decoded from any packet, so one seek point in this many seconds is plenty.
const AUDIO_SEEK_POINT_SECONDS: f64 = 1.0;
/// The packet that is shown last is among the last so many in the file.
const REORDERED_PACKETS: usize = 17;

pub struct TrackSurvey {
    pub info: StreamInfo,
    container: Container,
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
    pub seek_points: Vec<SeekPoint>,
    pub jumps: Vec<Jump>,
    /// An MP4 has a row for every packet, unless its packets need side data from the demuxer.
    pub rows: Option<Vec<PacketRow>>,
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
            seek_points: Vec::new(),
            jumps: Vec::new(),
            rows: (container == Container::Mp4).then(Vec::new),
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
        self.first.get_or_insert(stamp);
        if let Some(extradata) = packet.new_extradata() {
            self.extradata = Some(extradata.into());
            self.rows = None;
        }
        if let Some(palette) = packet.palette() {
            self.palette = Some(palette.into());
            self.rows = None;
        }
        if let (Some(rows), Some(position), Some(pts), Some(dts)) =
            (&mut self.rows, packet.position(), stamp.pts, stamp.dts)
        {
            rows.push(PacketRow {
                position,
                size: packet.data().len() as u32,
                dts,
                pts,
                key: stamp.key,
                hidden: stamp.hidden,
            });
        }

        // AVI has only decode times. A frame is shown as many packets later as the decoder holds back.
        let late = stamp.duration * i64::from(self.info.format.delay);
        if self.container != Container::Mpeg && self.first.is_some_and(|first| first.pts.is_none()) {
            stamp.pts = stamp.dts.map(|dts| dts + late);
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
        self.stated_end.or(self.latest.iter().map(|(pts, duration)| *pts + *duration).max()).unwrap_or(Ticks::MIN)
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

    /// Notes that the demuxer has skipped to the last key frame. An audio track may have ended anywhere before that.
    pub fn skip_to(&mut self, last_key: Option<Ticks>) {
        self.partial = true;
        self.latest.clear();
        self.latest.extend(last_key.map(|pts| (pts, Ticks::ZERO)));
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
        rows.iter().for_each(|row| self.note_shown(Stamp { duration: last_duration, ..row.stamp() }));
        self.stated_end =
            self.info.declared_end.filter(|end| *end > self.last_shown() && self.info.name.medium == Medium::Video);
        self.rows = Some(rows);
    }

    /// Settles the seek points. For audio, `beside` is the video track, because Matroska often has cues only for that.
    pub fn finish(mut self, demuxer: &Demuxer, beside: Option<&Self>) -> Self {
        self.shown.sort_unstable();
        let seen = std::mem::take(&mut self.seek_points);
        let stream = self.info.name;
        let index = || demuxer.index(self.info.name).filter(|entry| entry.key);
        let seek =
            |entry: IndexEntry| SeekMethod::Seek { stream, timestamp: entry.timestamp, position: Some(entry.position) };
        let methods: Vec<(Ticks, SeekMethod)> = if let Some(rows) = &self.rows {
            // Audio can be decoded from any row, so one seek point for each page is enough.
            let step = if stream.medium == Medium::Audio { ROWS_PER_PAGE } else { 1 };
            (0..)
                .zip(rows)
                .step_by(step)
                .filter(|(_, row)| row.key || step > 1)
                .map(|(at, row)| (row.pts, SeekMethod::PacketRow(at)))
                .collect()
        } else if self.container == Container::Matroska {
            let cues = beside
                .into_iter()
                .flat_map(|video| video.seek_points.iter().skip(1).map(|entry| (entry.pts, entry.method)));
            let mut all: Vec<_> = index().map(|entry| (entry.timestamp, seek(entry))).chain(cues).collect();
            all.sort_by_key(|(pts, _)| *pts);
            all
        } else {
            // If the demuxer has built an index while reading, its positions save a job the search.
            let built: Vec<IndexEntry> =
                if self.container == Container::Other { index().collect() } else { Vec::new() };
            self.seek_points = seen;
            for entry in &mut self.seek_points {
                if let SeekMethod::Seek { timestamp, .. } = entry.method
                    && let Ok(at) = built.binary_search_by_key(&timestamp, |entry| entry.timestamp)
                {
                    entry.method = seek(built[at]);
                }
            }
            Vec::new()
        };
        methods.into_iter().for_each(|(pts, method)| self.add_seek_point(pts, method));

        let pts = self.seek_points.first().map_or(Ticks::MIN, |entry| entry.pts);
        self.seek_points.splice(
            ..self.seek_points.len().min(1),
            [SeekPoint { pts, method: SeekMethod::Start, extradata: None, palette: None }],
        );
        self
    }

    /// The time of the first frame that can be shown. Frames before the first key frame cannot be decoded.
    pub fn first_pts(&self) -> Ticks {
        let key = self.seek_points[0].pts;
        if self.container == Container::Mpeg { key.max(self.shown[0]) } else { self.shown[0] }
    }

    pub fn into_index(mut self, table: &mut Vec<u8>) -> TrackIndex {
        let mut before = None;
        for entry in &mut self.seek_points {
            if entry.palette == before {
                entry.palette = None;
            } else {
                before = entry.palette.clone();
            }
        }
        let table = self.rows.map(|rows| TablePages::write(&rows, table));
        TrackIndex {
            name: self.info.name,
            format: self.info.format,
            seek_points: self.seek_points,
            jumps: self.jumps,
            table,
        }
    }
}
