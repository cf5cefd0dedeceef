//! What the survey learns of one track.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::ffmpeg::{Container, Demuxer, IndexEntry, Medium, Packet, Stamp, StreamFormat, StreamInfo};
use crate::index::{Entry, Jump, TrackIndex, WayIn};
use crate::table::{ROWS_PER_PAGE, Row, TablePages};

/// Sound can be entered at any packet, and one entry in this many seconds is plenty.
const SOUND_ENTRY_SECONDS: f64 = 1.0;
/// The packet that is shown last is among so many that are stored last.
const REORDERED_PACKETS: usize = 17;

pub struct Surveyed {
    pub info: StreamInfo,
    container: Container,
    pub packets: usize,
    pub first: Option<Stamp>,
    /// When pictures are shown: all of them, or a sample from the start. In order, once finished.
    pub shown: Vec<i64>,
    /// Whether `shown` holds only the opening.
    pub partial: bool,
    /// Pictures since the last that had a timestamp.
    unstamped: i64,
    /// The times and durations of the latest packets. One damaged timestamp further back must not set the length.
    latest: VecDeque<(i64, i64)>,
    stated_end: Option<i64>,
    pub entries: Vec<Entry>,
    pub jumps: Vec<Jump>,
    /// Every packet, for an MP4 whose packets need nothing from the demuxer.
    pub rows: Option<Vec<Row>>,
    extradata: Option<Vec<u8>>,
    palette: Option<Arc<[u8]>>,
}

impl Surveyed {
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
            entries: Vec::new(),
            jumps: Vec::new(),
            rows: (container == Container::Mp4).then(Vec::new),
            extradata: None,
            palette: None,
        }
    }

    pub fn seconds(&self, ticks: i64) -> f64 {
        self.info.format.time_base.to_seconds(ticks)
    }

    /// As of the latest packet.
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
            (self.extradata, self.rows) = (Some(extradata.into()), None);
        }
        if let Some(palette) = packet.palette() {
            (self.palette, self.rows) = (Some(palette.into()), None);
        }
        if let (Some(rows), Some(position), Some(pts), Some(dts)) =
            (&mut self.rows, packet.position(), stamp.pts, stamp.dts)
        {
            rows.push(Row {
                position,
                size: packet.data().len() as u32,
                dts,
                pts,
                key: stamp.key,
                hidden: stamp.hidden,
            });
        }

        // AVI has only decode times, and a picture comes out of the decoder that many packets late.
        let late = i64::from(self.info.format.delay) * stamp.duration;
        if self.container != Container::Mpeg && self.first.is_some_and(|first| first.pts.is_none()) {
            stamp.pts = stamp.dts.map(|dts| dts + late);
        }
        self.note_shown(stamp);
        let way_in = match self.container {
            Container::Mpeg | Container::Flv => packet.position().map(WayIn::Byte),
            _ => stamp.dts.or(stamp.pts).map(|timestamp| WayIn::Seek {
                stream: self.info.name,
                timestamp,
                position: None,
            }),
        };
        if let Some((pts, way_in)) = stamp.pts.zip(way_in).filter(|_| stamp.key) {
            self.add_entry(pts, way_in);
        }
    }

    fn note_shown(&mut self, stamp: Stamp) {
        if stamp.hidden {
            return;
        }
        // In MPEG-PS many packets have no presentation time, and some no time at all.
        let Some(pts) = stamp.pts.or(stamp.dts) else { return self.unstamped += 1 };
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

    pub fn last_shown(&self) -> i64 {
        self.latest.iter().map(|(pts, _)| *pts).max().unwrap_or(i64::MIN)
    }

    pub fn end(&self) -> i64 {
        self.stated_end
            .or(self.latest.iter().map(|(pts, duration)| pts.saturating_add(*duration)).max())
            .unwrap_or(i64::MIN)
    }

    fn add_entry(&mut self, pts: i64, way_in: WayIn) {
        // An entry that lies after its successor has a damaged timestamp.
        while self.entries.pop_if(|last| last.pts > pts).is_some() {}
        let apart = if self.info.name.medium == Medium::Audio { SOUND_ENTRY_SECONDS } else { 0.0 };
        if self.entries.last().is_none_or(|last| self.seconds(pts.saturating_sub(last.pts)) > apart) {
            self.entries.push(Entry { pts, way_in, extradata: self.extradata.clone(), palette: self.palette.clone() });
        }
    }

    /// The packets that follow are those from the last key frame on. Sound may have ended anywhere before it.
    pub fn skip_to(&mut self, last_key: Option<i64>) {
        self.partial = true;
        self.latest.clear();
        self.latest.extend(last_key.map(|pts| (pts, 0)));
        // Without FFmpeg's own look ahead, an H.264 decoder would find out about reordering by dropping a picture.
        if !self.shown.is_sorted() {
            self.info.format.delay = self.info.format.delay.max(2);
        }
    }

    /// Takes the container's word for the whole track.
    pub fn replace_rows(&mut self, rows: Vec<Row>) {
        let duration = self.first.map_or(0, |first| first.duration);
        let last_duration =
            rows.last_chunk().map_or(duration, |[before, last]| (last.dts - before.dts).min(duration.max(1) * 2));
        (self.shown, self.latest, self.packets) = (Vec::new(), VecDeque::new(), rows.len());
        rows.iter().for_each(|row| self.note_shown(Stamp { duration: last_duration, ..row.stamp() }));
        self.stated_end =
            self.info.declared_end.filter(|end| *end > self.last_shown() && self.info.name.medium == Medium::Video);
        self.rows = Some(rows);
    }

    /// Settles the entries. `beside` is the picture's track, whose cues may be the only way in to the sound.
    pub fn finish(mut self, demuxer: &Demuxer, beside: Option<&Self>) -> Self {
        self.shown.sort_unstable();
        let seen = std::mem::take(&mut self.entries);
        let (stream, index) = (self.info.name, || demuxer.index(self.info.name).filter(|entry| entry.key));
        let seek =
            |entry: IndexEntry| WayIn::Seek { stream, timestamp: entry.timestamp, position: Some(entry.position) };
        let ways_in: Vec<(i64, WayIn)> = if let Some(rows) = &self.rows {
            // Sound can be entered at any row, so it is enough to find the page.
            let step = if stream.medium == Medium::Audio { ROWS_PER_PAGE } else { 1 };
            (0..)
                .zip(rows)
                .step_by(step)
                .filter(|(_, row)| row.key || step > 1)
                .map(|(at, row)| (row.pts, WayIn::Row(at)))
                .collect()
        } else if self.container == Container::Matroska {
            let cues = beside
                .into_iter()
                .flat_map(|video| video.entries.iter().skip(1).map(|entry| (entry.pts, entry.way_in)));
            let mut all: Vec<_> = index().map(|entry| (entry.timestamp, seek(entry))).chain(cues).collect();
            all.sort_by_key(|(pts, _)| *pts);
            all
        } else {
            // Where the demuxer has built an index on the way, a job can be reminded of it.
            let built: Vec<IndexEntry> =
                if self.container == Container::Other { index().collect() } else { Vec::new() };
            self.entries = seen;
            for entry in &mut self.entries {
                if let WayIn::Seek { timestamp, .. } = entry.way_in
                    && let Ok(at) = built.binary_search_by_key(&timestamp, |entry| entry.timestamp)
                {
                    entry.way_in = seek(built[at]);
                }
            }
            Vec::new()
        };
        ways_in.into_iter().for_each(|(pts, way_in)| self.add_entry(pts, way_in));

        let pts = self.entries.first().map_or(i64::MIN, |entry| entry.pts);
        self.entries
            .splice(..self.entries.len().min(1), [Entry { pts, way_in: WayIn::Start, extradata: None, palette: None }]);
        self
    }

    /// When the first picture is shown. Those before the first key frame cannot be decoded.
    pub fn first_pts(&self) -> i64 {
        let key = self.entries[0].pts;
        if self.container == Container::Mpeg { key.max(self.shown[0]) } else { self.shown[0] }
    }

    pub fn into_index(mut self, table: &mut Vec<u8>) -> TrackIndex {
        let mut before = None;
        for entry in &mut self.entries {
            let own = entry.palette.clone();
            entry.palette.take_if(|_| own == before);
            before = own;
        }
        let table = self.rows.map(|rows| TablePages::write(&rows, table));
        TrackIndex { name: self.info.name, format: self.info.format, entries: self.entries, jumps: self.jumps, table }
    }
}
