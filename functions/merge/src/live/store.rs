//! Streams in the record store. A stream's own record stays small: older pieces and recordings are filed apart.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use braidcast_http::Problem;
use braidcast_storage::{Page, Record, RecordKey, Records, Revision, StoreError, Swapped, WallTime};
use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::recording::{Piece, Recording};
use super::stream::Stream;
use super::{FORMAT, StreamName};
use crate::limits::{DEFAULT_RECONNECT_WINDOW, LIVE_WINDOW_PIECES};

const STREAMS: &str = "streams";
/// Part of the stored format.
const PIECES_PER_PAGE: u32 = 16;
const CALLS_AT_ONCE: usize = 32;
/// Every conflict is someone else's progress, so only a broken store gets this far.
const MAX_CONFLICTS: u32 = 64;
const REMEMBERED: usize = 1024;

pub struct Streams {
    pub(super) records: Arc<dyn Records>,
    pub(crate) reconnect_window: Duration,
    /// This front's own writers queue here, and so do not have to conflict.
    turns: Cache<StreamName, Arc<Mutex<()>>>,
    /// When this front last said that a rendition is watched.
    pub(super) marked: Cache<RecordKey, Instant>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    value: T,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Stored { format: FORMAT, value }).expect("plain data serializes")
}

/// One that cannot be read is an error, so that it is never written over.
pub(super) fn decode<T: DeserializeOwned>(record: &Record) -> Result<T, Problem> {
    let stored = serde_json::from_slice::<Stored<T>>(&record.value).ok().filter(|stored| stored.format == FORMAT);
    let unreadable =
        || StoreError::unavailable("a stream's record is damaged, or is from a later version of Braidcast");
    Ok(stored.ok_or_else(unreadable)?.value)
}

fn stream_key(name: &StreamName) -> RecordKey {
    RecordKey { partition: STREAMS.into(), name: name.as_str().into() }
}

fn recording_key(name: &StreamName, id: WallTime) -> RecordKey {
    RecordKey { partition: format!("recordings/{}", name.as_str()), name: format!("{:015}", id.0) }
}

fn page_key(name: &StreamName, id: WallTime, page: u32) -> RecordKey {
    RecordKey { partition: format!("pieces/{}/{}", name.as_str(), id.0), name: format!("{page:08}") }
}

pub(super) fn no_such_stream(name: &StreamName) -> Problem {
    Problem::not_found(format_args!("there is no stream {name}"))
}

impl Streams {
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self {
            records,
            reconnect_window: DEFAULT_RECONNECT_WINDOW,
            turns: Cache::new(REMEMBERED),
            marked: Cache::new(REMEMBERED),
        }
    }

    pub(super) async fn get(&self, name: &StreamName) -> Result<Option<(Stream, Revision)>, Problem> {
        self.records.get(&stream_key(name)).await?.map(|record| Ok((decode(&record)?, record.revision))).transpose()
    }

    pub(super) async fn names(&self, after: Option<&str>, limit: usize) -> Result<Page<StreamName>, Problem> {
        let Page { items, next } = self.records.query(STREAMS, after, limit).await?;
        Ok(Page {
            items: items.iter().map(|record| StreamName::new(&record.key.name)).collect::<Result<_, _>>()?,
            next,
        })
    }

    /// One that exists is left as it is.
    pub(super) async fn create(&self, name: &StreamName, stream: &Stream) -> Result<(), Problem> {
        Ok(self.records.swap(&stream_key(name), None, encode(stream), None).await.map(drop)?)
    }

    /// Applies `change` by compare-and-swap, as often as it takes.
    pub(super) async fn update<T>(
        &self,
        name: &StreamName,
        mut change: impl FnMut(&mut Stream) -> T,
    ) -> Result<(Stream, T), Problem> {
        let Ok(turn) = self.turns.get_or_insert_with(name, || Ok::<_, std::convert::Infallible>(Arc::default()));
        let _turn = turn.lock().await;
        for _ in 0..MAX_CONFLICTS {
            let (before, revision) = self.get(name).await?.ok_or_else(|| no_such_stream(name))?;
            let mut stream = before.clone();
            // What has been stored once never changes, so it is safe to file even if this swap then fails.
            self.file_away(name, &mut stream).await?;
            let outcome = change(&mut stream);
            if stream == before
                || self.records.swap(&stream_key(name), Some(revision), encode(&stream), None).await? == Swapped::Done
            {
                return Ok((stream, outcome));
            }
        }
        Err(StoreError::unavailable("a stream kept changing under every write").into())
    }

    async fn file_away(&self, name: &StreamName, stream: &mut Stream) -> Result<(), Problem> {
        for recording in &mut stream.recordings {
            while recording.latest.len() as u32 >= LIVE_WINDOW_PIECES + PIECES_PER_PAGE {
                let page: Vec<Piece> = recording.latest.drain(..PIECES_PER_PAGE as usize).collect();
                let key = page_key(name, recording.id, recording.filed / PIECES_PER_PAGE);
                self.records.put(&key, encode(&page), None).await?;
                recording.filed += PIECES_PER_PAGE;
            }
        }
        while stream.recordings.len() > 1 {
            let earlier = stream.recordings.remove(0);
            self.records.put(&recording_key(name, earlier.id), encode(&earlier), None).await?;
        }
        Ok(())
    }

    pub(super) async fn recording(
        &self,
        name: &StreamName,
        stream: &Stream,
        id: WallTime,
    ) -> Result<Recording, Problem> {
        if let Some(recording) = stream.recordings.iter().find(|recording| recording.id == id) {
            return Ok(recording.clone());
        }
        let missing = || Problem::not_found(format_args!("stream {name} has no recording {}", id.0));
        decode(&self.records.get(&recording_key(name, id)).await?.ok_or_else(missing)?)
    }

    /// The oldest first.
    pub(super) async fn recordings(&self, name: &StreamName, stream: &Stream) -> Result<Vec<Recording>, Problem> {
        let filed = self.records.query_up_to(&recording_key(name, WallTime(0)).partition, usize::MAX).await?;
        let mut all: Vec<Recording> = filed.iter().map(decode).collect::<Result<_, _>>()?;
        all.retain(|filed| stream.recordings.iter().all(|own| own.id != filed.id));
        Ok([all, stream.recordings.clone()].concat())
    }

    pub(super) async fn pieces(
        &self,
        name: &StreamName,
        of: &Recording,
        range: Range<u32>,
    ) -> Result<Vec<Piece>, Problem> {
        let first_page = range.start.min(of.filed) / PIECES_PER_PAGE;
        let pages = first_page..range.end.min(of.filed).div_ceil(PIECES_PER_PAGE);
        let read = async |page| {
            let gone = || Problem::not_found(format_args!("this recording of {name} has been deleted"));
            decode::<Vec<Piece>>(&self.records.get(&page_key(name, of.id, page)).await?.ok_or_else(gone)?)
        };
        let filed: Vec<Piece> = stream::iter(pages).map(read).buffered(CALLS_AT_ONCE).try_concat().await?;
        let from_first_page = filed.iter().chain(&of.latest);
        Ok(from_first_page
            .skip((range.start - first_page * PIECES_PER_PAGE) as usize)
            .take(range.len())
            .cloned()
            .collect())
    }

    pub(super) async fn remove_recording(&self, name: &StreamName, recording: &Recording) -> Result<(), Problem> {
        self.update(name, |stream| stream.recordings.retain(|own| own.id != recording.id)).await?;
        self.records.remove(&recording_key(name, recording.id)).await?;
        let remove = async |page| self.records.remove(&page_key(name, recording.id, page)).await;
        let pages = 0..recording.piece_count() / PIECES_PER_PAGE;
        Ok(stream::iter(pages).map(remove).buffer_unordered(CALLS_AT_ONCE).try_collect().await?)
    }

    pub(super) async fn remove(&self, name: &StreamName) -> Result<(), Problem> {
        Ok(self.records.remove(&stream_key(name)).await?)
    }
}

#[cfg(test)]
mod tests {
    use braidcast_storage::Memory;

    use super::*;
    use crate::live::inbox::tests::{arrival, listing};

    #[tokio::test]
    async fn a_long_recording_is_filed_in_pages_and_reads_back_whole() {
        let (streams, name) = (Streams::new(Arc::new(Memory::default())), StreamName::new("a").unwrap());
        streams.create(&name, &Stream::new(String::new())).await.unwrap();
        for number in 0..100 {
            let publish = |stream: &mut Stream| {
                stream.inbox.take_segment(&arrival(&number.to_string(), "", 2 * number as i64, WallTime(0))).unwrap();
                stream.inbox.take_playlist(&listing(number..number + 1, false), WallTime(0));
                stream.advance(WallTime(0), DEFAULT_RECONNECT_WINDOW, &mut Default::default());
            };
            let (stream, ()) = streams.update(&name, publish).await.unwrap();
            assert!(encode(&stream).len() < 16_000);
        }
        let recording = streams.get(&name).await.unwrap().unwrap().0.recordings.remove(0);
        for range in [0..100, 15..17, 32..33, 70..90, 84..100, 99..100] {
            let pieces = streams.pieces(&name, &recording, range.clone()).await.unwrap();
            assert!(pieces.iter().map(|piece| piece.segments.start).eq(range));
        }
    }

    /// As it was first written. Recordings are their owner's data, so this must go on being read.
    const FORMAT_1: &str = r#"{"format":1,"value":{"key":"k","heard":2000,"announced":null,
        "inbox":{"init":null,"listed":{"1":{"name":"1.ts","discontinuity":false}},"next":1,"started_over":false,
            "broken":false,"end":[2,2000],"past":[["0.ts","d"]],
            "arrivals":[{"name":"1.ts","digest":"e","upload":{"key":"b","size":9},"at":2000,"needs_init":false,"init":null,
                "contents":{"size":{"width":64,"height":36},"rate":[30,1],"pictures":{"start":180000,"end":360000},
                    "sound":{"end":360000,"phase":0}}}]},
        "recordings":[{"id":2000,"rate":[30,1],"target_seconds":2,"opening":[{"key":"a","size":9}],"takes":[],
            "ended":null,"filed":0,"latest":[{"upload":{"key":"a","size":9},"init":null,"before":null,
                "size":{"width":64,"height":36},"anchor":{"origin":0,"sound_phase":0},"pictures":{"start":0,"end":60},
                "sound":{"start":0,"end":90},"segments":{"start":0,"end":1},"breaks":0,"sent":0}]}]}}"#;

    #[tokio::test]
    async fn the_first_format_is_read_and_a_later_one_is_refused_and_left_alone() {
        let (streams, name) = (Streams::new(Arc::new(Memory::default())), StreamName::new("a").unwrap());
        let advance =
            |stream: &mut Stream| stream.advance(WallTime(2000), DEFAULT_RECONNECT_WINDOW, &mut Default::default());
        streams.records.put(&stream_key(&name), FORMAT_1.into(), None).await.unwrap();
        assert_eq!(streams.update(&name, advance).await.unwrap().0.recordings[0].seconds(), 4.0);

        let later = FORMAT_1.replace("\"format\":1", &format!("\"format\":{}", FORMAT + 1));
        streams.records.put(&stream_key(&name), later.clone().into(), None).await.unwrap();
        streams.create(&name, &Stream::new(String::new())).await.unwrap();
        assert!(streams.update(&name, advance).await.unwrap_err().detail.contains("later version"));
        assert_eq!(streams.records.get(&stream_key(&name)).await.unwrap().unwrap().value, later.as_bytes());
    }
}
