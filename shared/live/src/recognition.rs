//! Recognises an upload by its bytes, because encoders send no `Content-Type` and may use any file name.

use std::io::Cursor;

use axum::http::StatusCode;
use braidcast_http::Problem;
use braidcast_media::mp4_boxes::{Mp4Box, children, descend};
use m3u8_rs::{KeyMethod, MediaPlaylist, Playlist};

use crate::limits::{MAX_UPLOAD_NAME_BYTES, MAX_WAITING_UPLOADS};
use crate::model::{EncoderPlaylist, PlaylistEntry};

const TS_PACKET_BYTES: usize = 188;
const TS_SYNC_BYTE: u8 = 0x47;

#[derive(Debug, PartialEq)]
pub enum UploadKind {
    Playlist(EncoderPlaylist),
    /// A master playlist, or the subtitles that FFmpeg sends unasked if its input has any.
    Ignored,
    Init,
    /// MPEG-TS stands alone, and a fragment of MP4 needs an init segment.
    Segment {
        needs_init: bool,
    },
}

fn unsupported(why: &str) -> Problem {
    Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why)
}

pub fn recognise(bytes: &[u8]) -> Result<UploadKind, Problem> {
    if bytes.is_empty() {
        return Err(Problem::bad_request("it is empty"));
    }
    if bytes.starts_with(b"WEBVTT") {
        return Ok(UploadKind::Ignored);
    }
    if bytes.starts_with(b"#EXTM3U") {
        return recognise_playlist(bytes);
    }
    if bytes.chunks(TS_PACKET_BYTES).all(|packet| packet[0] == TS_SYNC_BYTE) {
        if !bytes.len().is_multiple_of(TS_PACKET_BYTES) {
            return Err(unsupported("it is MPEG-TS, cut short"));
        }
        return Ok(UploadKind::Segment { needs_init: false });
    }
    recognise_mp4(bytes)
}

fn recognise_mp4(bytes: &[u8]) -> Result<UploadKind, Problem> {
    let file = &mut Cursor::new(bytes);
    let mut boxes: Vec<Mp4Box> = children(file, 0..bytes.len() as u64).collect();
    let is_whole = boxes.last().is_some_and(|last| last.body.end == bytes.len() as u64);
    if !is_whole {
        boxes.clear();
    }
    let find = |kind: &[u8; 4]| boxes.iter().find(|found| found.kind == *kind);
    match (find(b"moov"), find(b"moof").and(find(b"mdat"))) {
        (None, Some(_)) => Ok(UploadKind::Segment { needs_init: true }),
        (Some(moov), None) if descend(file, moov.body.clone(), &[b"mvex"]).is_some() => Ok(UploadKind::Init),
        (Some(_), _) => Err(unsupported("it is a whole MP4: send an init segment and fragments, or MPEG-TS")),
        (None, None) => Err(unsupported("it is not an HLS playlist, MPEG-TS or fragmented MP4, or it is cut short")),
    }
}

fn recognise_playlist(bytes: &[u8]) -> Result<UploadKind, Problem> {
    let text = String::from_utf8_lossy(bytes) + "\n";
    let is_whole = |media: &MediaPlaylist| {
        text.contains("#EXT-X-TARGETDURATION:") && text.matches("#EXTINF:").count() == media.segments.len()
    };
    let media = match m3u8_rs::parse_playlist_res(text.as_bytes()) {
        Ok(Playlist::MasterPlaylist(_)) => return Ok(UploadKind::Ignored),
        Ok(Playlist::MediaPlaylist(media)) if media.segments.iter().any(|segment| segment.uri.ends_with(".vtt")) => {
            return Ok(UploadKind::Ignored);
        }
        Ok(Playlist::MediaPlaylist(media)) if is_whole(&media) => media,
        _ => return Err(Problem::bad_request("a playlist needs EXT-X-TARGETDURATION, and EXTINF before each segment")),
    };
    let end = media.media_sequence.checked_add(media.segments.len() as u64);
    let end = end.ok_or_else(|| Problem::bad_request("its EXT-X-MEDIA-SEQUENCE is too large"))?;
    // A playlist that keeps every segment grows for as long as the stream lasts, so only its end is read.
    let recent = &media.segments[media.segments.len().saturating_sub(MAX_WAITING_UPLOADS)..];
    let entries = recent.iter().map(|segment| {
        if segment.byte_range.is_some() || segment.key.as_ref().is_some_and(|key| key.method != KeyMethod::None) {
            return Err(unsupported("each segment must be a file of its own, and not encrypted"));
        }
        let name = segment.uri.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        Ok(PlaylistEntry { name: check_file_name(name.trim())?.into(), discontinuity: segment.discontinuity })
    });
    Ok(UploadKind::Playlist(EncoderPlaylist {
        end,
        entries: entries.collect::<Result<_, _>>()?,
        is_last: media.end_list,
    }))
}

pub fn check_file_name(name: &str) -> Result<&str, Problem> {
    if name.len() > MAX_UPLOAD_NAME_BYTES {
        return Err(Problem::bad_request(format_args!("a file's name is at most {MAX_UPLOAD_NAME_BYTES} bytes")));
    }
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_playlist_gives_the_names_and_their_numbers() {
        let text = "#EXTM3U\r\n#EXT-X-TARGETDURATION:2\r\n#EXT-X-MEDIA-SEQUENCE:7\r\n#EXTINF:2.0,\r\na.ts\r\n\
            #EXT-X-DISCONTINUITY\r\n#EXTINF:2,\r\nhttp://host/b.ts?c=d/e\r\n#EXT-X-ENDLIST";
        let entries = [("a.ts", false), ("b.ts", true)]
            .map(|(name, discontinuity)| PlaylistEntry { name: name.into(), discontinuity });
        assert_eq!(
            recognise(text.as_bytes()).unwrap(),
            UploadKind::Playlist(EncoderPlaylist { end: 9, entries: entries.into(), is_last: true })
        );
    }

    #[test]
    fn what_only_begins_like_an_upload_is_refused() {
        let boxes = [b"\0\0\0\x08moof".as_slice(), b"\0\0\0\x09mdat"].concat();
        for bytes in [b"#EXTM3U\nhello".as_slice(), &[TS_SYNC_BYTE; 200], &boxes, b"\0\0\0\x08moov", b"\0\0\0\x04moof"]
        {
            assert!(recognise(bytes).is_err(), "{bytes:?}");
        }
        assert_eq!(recognise(&[&boxes[..], b"1"].concat()).unwrap(), UploadKind::Segment { needs_init: true });
    }

    #[test]
    fn a_playlist_reads_back_and_a_damaged_one_stays_within_the_limits() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..1000 {
            let first = random.u64(..u64::MAX - 9) >> random.u8(..64);
            let is_last = random.bool();
            let entry = |number| PlaylistEntry { name: format!("s{number}.ts"), discontinuity: random.bool() };
            let entries: Vec<PlaylistEntry> = (0..1 + first % 8).map(entry).collect();
            let mut text = format!("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:{first}\n");
            for PlaylistEntry { name, discontinuity } in &entries {
                text += if *discontinuity { "#EXT-X-DISCONTINUITY\n" } else { "" };
                text += &format!("#EXTINF:2.002,\n{name}\n");
            }
            let mut bytes = (text + if is_last { "#EXT-X-ENDLIST" } else { "" }).into_bytes();
            let listing = EncoderPlaylist { end: first + entries.len() as u64, entries, is_last };
            assert_eq!(recognise(&bytes).unwrap(), UploadKind::Playlist(listing));

            let at = random.usize(..bytes.len());
            bytes.splice(at..=at, vec![random.u8(..); random.choice([0, 1, 1, 200]).unwrap()]);
            match recognise(&bytes) {
                Ok(UploadKind::Playlist(EncoderPlaylist { end, entries, .. })) => {
                    assert!(end >= entries.len() as u64);
                    assert!(entries.iter().all(|entry| entry.name.len() <= MAX_UPLOAD_NAME_BYTES));
                }
                Ok(kind) => assert_eq!(kind, UploadKind::Ignored),
                Err(refusal) => assert!([400, 415].contains(&refusal.status)),
            }
        }
    }

    #[test]
    fn a_fragment_is_taken_only_whole() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..1000 {
            let written = [b"styp", b"moof", b"mdat"].map(|kind| {
                let length = random.usize(..40);
                [&(8 + length as u32).to_be_bytes()[..], kind, &vec![random.u8(..); length]].concat()
            });
            let bytes = written.concat();
            assert_eq!(recognise(&bytes).unwrap(), UploadKind::Segment { needs_init: true });
            assert!(recognise(&bytes[..random.usize(..bytes.len())]).is_err());
        }
    }
}
