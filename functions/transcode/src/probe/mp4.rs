//! An MP4's packets from its index alone, so that probing a film takes little longer than probing a clip.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use braidcast_media::FrameRate;

use crate::boxes::{children, descend, next};
use crate::ffmpeg::{Demuxer, Medium, Stamp, StreamFormat, StreamName};
use crate::source_file::SourceFile;
use crate::table::Row;

/// Sound is taken to run on unless its timestamps stray further than this, as FFmpeg takes it.
const DRIFT_SECONDS: f64 = 0.1;

/// The track's rows, given the stamp of its first packet. `None` where only reading every packet would be right:
/// a fragmented file, an edit list that drops whole GOPs, headers that change.
pub fn rows(demuxer: &Demuxer, file: &Arc<SourceFile>, name: StreamName, first: Stamp) -> Option<Vec<Row>> {
    let cursor = &mut file.cursor();
    let moov = descend(cursor, 0..file.source.size, &[b"moov"])?;
    let boxes: Vec<_> = children(cursor, moov).collect();
    let track = boxes.iter().filter(|found| found.kind == *b"trak").nth(name.id as usize)?;
    let tables = descend(cursor, track.body.clone(), &[b"mdia", b"minf", b"stbl"])?;
    let descriptions = descend(cursor, tables.clone(), &[b"stsd"]).and_then(|stsd| entry_count(cursor, stsd.start));
    if boxes.iter().any(|found| found.kind == *b"mvex") || descriptions != Some(1) {
        return None;
    }

    // FFmpeg shows its index, edit list applied, but keeps the offsets from decode to presentation time to itself.
    let index = demuxer.index(name);
    let mut leads = Vec::new();
    if let Some(ctts) = descend(cursor, tables, &[b"ctts"]).filter(|_| name.medium == Medium::Video) {
        file.expect(ctts.clone());
        for _ in 0..entry_count(cursor, ctts.start)? {
            let (count, lead) = (u32::from_be_bytes(next(cursor)?) as usize, i32::from_be_bytes(next(cursor)?));
            leads.resize(Some(leads.len() + count).filter(|length| *length <= index.len())?, lead);
        }
        if leads.len() != index.len() {
            return None;
        }
    }
    let lead = |at: usize| leads.get(at).copied().map_or(0, i64::from);
    let shift = first.pts? - demuxer.index(name).next()?.timestamp - lead(0);
    Some(index.enumerate().map(|(at, entry)| Row::of(entry, lead(at) + shift)).collect())
}

/// Of a table whose box's body is at `body`. It leaves the cursor at the first entry.
fn entry_count(cursor: &mut (impl Read + Seek), body: u64) -> Option<u32> {
    cursor.seek(SeekFrom::Start(body + 4)).ok()?;
    next(cursor).map(u32::from_be_bytes)
}

/// Phones stamp sound by a wandering clock. Where every packet holds the same number of samples, count instead.
pub fn steady_sound(rows: &mut [Row], format: &StreamFormat, samples_each: i64, rate: u32) {
    let time_base = format.time_base;
    let each = time_base.nearest_tick(samples_each as f64 / f64::from(rate));
    if time_base.nearest_frame(each, FrameRate::new(rate, 1)) != samples_each {
        return;
    }
    let (tolerance, mut due) = (time_base.nearest_tick(DRIFT_SECONDS).unsigned_abs(), None);
    for row in rows.iter_mut().filter(|row| !row.hidden) {
        row.pts = due.filter(|due: &i64| due.abs_diff(row.pts) <= tolerance).unwrap_or(row.pts);
        row.dts = row.pts;
        due = Some(row.pts + each);
    }
}
