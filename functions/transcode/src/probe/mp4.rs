//! Lists an MP4's packets from its index alone, so that probing a film takes little longer than probing a clip.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use braidcast_media::mp4_boxes::{children, descend};
use braidcast_media::packet_table::PacketRow;
use braidcast_media::{FrameRate, Ticks};

use crate::ffmpeg::{Demuxer, Medium, Stamp, StreamFormat, StreamName};
use crate::read::{Cursor, SourceFile};

/// Audio counts as continuous unless its timestamps stray further than this. FFmpeg uses the same limit.
const DRIFT_SECONDS: f64 = 0.1;

/// Returns the track's rows, given the stamp of its `first` packet. It returns `None` if the index cannot be trusted:
/// the file is fragmented, its headers change, or an edit list drops whole GOPs.
pub fn rows(demuxer: &Demuxer, file: &Arc<SourceFile>, name: StreamName, first: Stamp) -> Option<Vec<PacketRow>> {
    let cursor = &mut Cursor::new(file);
    let moov = descend(cursor, 0..file.source.size(), &[b"moov"])?;
    let boxes: Vec<_> = children(cursor, moov).collect();
    let track = boxes.iter().filter(|found| found.kind == *b"trak").nth(name.id as usize)?;
    let tables = descend(cursor, track.body.clone(), &[b"mdia", b"minf", b"stbl"])?;
    let descriptions = descend(cursor, tables.clone(), &[b"stsd"]).and_then(|stsd| entry_count(cursor, stsd.start));
    if boxes.iter().any(|found| found.kind == *b"mvex") || descriptions != Some(1) {
        return None;
    }

    // FFmpeg's index has the edit list applied, but lacks the offsets from decode time to presentation time.
    let index = demuxer.index(name);
    let mut leads = Vec::new();
    if name.medium == Medium::Video
        && let Some(ctts) = descend(cursor, tables, &[b"ctts"])
    {
        file.expect(ctts.clone());
        for _ in 0..entry_count(cursor, ctts.start)? {
            let count = u32::from_be_bytes(next(cursor)?) as usize;
            let lead = i32::from_be_bytes(next(cursor)?);
            leads.resize(Some(leads.len() + count).filter(|length| *length <= index.len())?, lead);
        }
        if leads.len() != index.len() {
            return None;
        }
    }
    let lead = |at: usize| Ticks(leads.get(at).copied().map_or(0, i64::from));
    let shift = first.pts? - demuxer.index(name).next()?.timestamp - lead(0);
    Some(index.enumerate().map(|(at, entry)| entry.row(lead(at) + shift)).collect())
}

/// Where the first fragment starts, if the file is a fragmented MP4.
pub fn fragments_start(file: &Arc<SourceFile>) -> Option<u64> {
    let cursor = &mut Cursor::new(file);
    let whole = 0..file.source.size();
    // A fragmented file has its `moov` ahead of any media, so there is no need to look further.
    let first = children(cursor, whole.clone()).find(|found| [b"moov", b"mdat"].contains(&&found.kind))?;
    if first.kind != *b"moov" {
        return None;
    }
    descend(cursor, first.body, &[b"mvex"])?;
    Some(children(cursor, whole).find(|found| found.kind == *b"moof")?.start)
}

/// Reads the length of the table whose box has its body at `body`, and leaves the cursor at the first entry.
fn entry_count(cursor: &mut (impl Read + Seek), body: u64) -> Option<u32> {
    cursor.seek(SeekFrom::Start(body + 4)).ok()?;
    next(cursor).map(u32::from_be_bytes)
}

fn next<const N: usize>(cursor: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    cursor.read_exact(&mut bytes).ok()?;
    Some(bytes)
}

/// Phones stamp audio by a clock that wanders. If every packet holds the same number of samples, this counts samples
/// instead.
pub fn steady_audio(rows: &mut [PacketRow], format: &StreamFormat, samples_each: i64, rate: u32) {
    let time_base = format.time_base;
    let each = time_base.nearest_tick(samples_each as f64 / f64::from(rate));
    if time_base.nearest_frame(each, FrameRate::new(rate, 1)) != samples_each {
        return;
    }
    let tolerance = time_base.nearest_tick(DRIFT_SECONDS);
    let mut due = None;
    for row in rows.iter_mut().filter(|row| !row.hidden) {
        row.pts = due.filter(|due: &Ticks| due.distance_to(row.pts) <= tolerance).unwrap_or(row.pts);
        row.dts = row.pts;
        due = Some(row.pts + each);
    }
}
