//! Keeps streams in the record store. A stream's record stays small, because its finished parts are *archived*: moved
//! to records of their own.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use braidcast_http::{Problem, random_secret};
use braidcast_storage::{Page, Record, RecordKey, Records, Versioned, WallTime, Write, update};
use futures::{StreamExt, TryStreamExt, stream};
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::StreamName;
use crate::limits::LIVE_WINDOW_PIECES;
use crate::model::{LeftOut, Piece, Recording, Stream};

const STREAMS: &str = "streams";
/// This number is part of the stored format.
const PIECES_PER_PAGE: u32 = 16;
const READS_AT_ONCE: usize = 32;
const REMEMBERED_STREAMS: usize = 1024;

pub struct StreamStore {
    pub records: Arc<dyn Records>,
    /// Writers in this front queue here, so that they do not conflict with each other.
    write_locks: Cache<StreamName, Arc<Mutex<()>>>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    value: T,
}

impl<T: Serialize + DeserializeOwned> Versioned for Stored<T> {
    /// Format 1 lacks some fields. Each of those has a default that keeps the meaning of a format 1 record.
    const FORMAT: u32 = 2;
}

pub fn encode<T: Clone + Serialize + DeserializeOwned>(value: &T) -> Vec<u8> {
    Stored { value: value.clone() }.encode()
}

pub fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    Ok(Stored::decode(bytes)?.value)
}

/// One unreadable record fails the whole list, because a delete must know of every recording that it should spare.
pub fn decode_all<T: Serialize + DeserializeOwned>(records: &[Record]) -> Result<Vec<T>, Problem> {
    records.iter().map(|record| decode(&record.value)).collect()
}

fn stream_key(name: &StreamName) -> RecordKey {
    RecordKey::new(STREAMS, name.as_str())
}

fn recordings_partition(name: &StreamName) -> String {
    format!("recordings/{}", name.as_str())
}

pub fn recording_key(name: &StreamName, id: WallTime) -> RecordKey {
    RecordKey::new(recordings_partition(name), format!("{:015}", id.0))
}

pub fn pages_partition(name: &StreamName, id: WallTime) -> String {
    format!("pieces/{}/{}", name.as_str(), id.0)
}

fn page_key(name: &StreamName, id: WallTime, page: u32) -> RecordKey {
    RecordKey::new(pages_partition(name, id), format!("{page:08}"))
}

pub fn left_out_partition(folder: &str) -> String {
    format!("left-out/{folder}")
}

pub fn left_out_key(folder: &str, left_out: &LeftOut) -> RecordKey {
    RecordKey::new(left_out_partition(folder), &left_out.upload.blob)
}

pub fn no_such_stream(name: &StreamName) -> Problem {
    Problem::not_found(format_args!("there is no stream {name}"))
}

impl StreamStore {
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self { records, write_locks: Cache::new(REMEMBERED_STREAMS) }
    }

    /// Also returns the record of a deleted stream.
    pub async fn get(&self, name: &StreamName) -> Result<Option<Stream>, Problem> {
        self.records.get(&stream_key(name)).await?.map(|record| decode(&record.value)).transpose()
    }

    /// Also returns the names of deleted streams.
    pub async fn names(&self, after: Option<&str>, limit: usize) -> Result<Page<StreamName>, Problem> {
        let Page { items, next } = self.records.query(STREAMS, after, limit).await?;
        let items = items.iter().map(|record| StreamName::new(&record.key.name)).collect::<Result<_, _>>()?;
        Ok(Page { items, next })
    }

    /// Makes a stream, unless there is a record of that name.
    pub async fn create(&self, name: &StreamName) -> Result<(), Problem> {
        let decide = |stored: Option<&[u8]>| {
            if let Some(bytes) = stored {
                return decode::<Stream>(bytes).map(|_| (Write::Nothing, ()));
            }
            let mut stream = Stream::default();
            begin(&mut stream);
            Ok((Write::Put { value: encode(&stream), expires: None }, ()))
        };
        update(&*self.records, &stream_key(name), decide).await
    }

    /// Applies `change` by compare-and-swap. `change` may run more than once, and may see its own earlier result.
    pub async fn update<T>(
        &self,
        name: &StreamName,
        mut change: impl FnMut(&mut Stream) -> T,
    ) -> Result<(Stream, T), Problem> {
        let Ok(write_lock) = self.write_locks.get_or_insert_with(name, || Ok::<_, Infallible>(Arc::default()));
        let _guard = write_lock.lock().await;
        let decide = |stored: Option<&[u8]>| {
            let before: Stream = decode(stored.ok_or_else(|| no_such_stream(name))?)?;
            let mut stream = before.clone();
            let outcome = change(&mut stream);
            let write = if stream.is_deleted && stream.trash.is_empty() {
                Write::Delete
            } else if stream == before {
                Write::Nothing
            } else {
                Write::Put { value: encode(&stream), expires: None }
            };
            Ok((write, (stream, outcome)))
        };
        update(&*self.records, &stream_key(name), decide).await
    }

    /// Copies the finished parts of a stream to records of their own, and then drops them from the stream's record.
    pub async fn archive(&self, name: &StreamName, stored: &Stream) -> Result<(), Problem> {
        let earlier = &stored.recordings[..stored.recordings.len().saturating_sub(1)];
        let earlier: Vec<&Recording> = earlier.iter().filter(|recording| !stored.trash.holds(recording.id)).collect();
        let pages = stored.recording().map_or(0, full_pages);
        if earlier.is_empty() && pages == 0 && stored.left_out.is_empty() {
            return Ok(());
        }
        for recording in &earlier {
            self.records.put(&recording_key(name, recording.id), encode(*recording), None).await?;
        }
        if let Some(latest) = stored.recording() {
            let numbers = latest.archived_count / PIECES_PER_PAGE..;
            for (number, page) in
                numbers.zip(latest.recent_pieces.chunks(PIECES_PER_PAGE as usize)).take(pages as usize)
            {
                self.records.put(&page_key(name, latest.id, number), encode(&page.to_vec()), None).await?;
            }
        }
        for left_out in &stored.left_out {
            self.records.put(&left_out_key(&stored.folder(name), left_out), encode(left_out), None).await?;
        }
        let drop_archived = |stream: &mut Stream| {
            stream.recordings.retain(|own| !earlier.contains(&own));
            stream.left_out.retain(|own| !stored.left_out.contains(own));
            if let Some(archived) = stored.recording()
                && let Some(own) = stream
                    .recordings
                    .iter_mut()
                    .find(|own| (own.id, own.archived_count) == (archived.id, archived.archived_count))
            {
                own.recent_pieces.drain(..(pages * PIECES_PER_PAGE) as usize);
                own.archived_count += pages * PIECES_PER_PAGE;
            }
        };
        self.update(name, drop_archived).await.map(drop)
    }

    /// Also returns a deleted recording that has not been removed yet.
    pub async fn find_recording(
        &self,
        name: &StreamName,
        stream: &Stream,
        id: WallTime,
    ) -> Result<Option<Recording>, Problem> {
        if let Some(recording) = stream.recordings.iter().find(|recording| recording.id == id) {
            return Ok(Some(recording.clone()));
        }
        self.records.get(&recording_key(name, id)).await?.map(|record| decode(&record.value)).transpose()
    }

    pub async fn recording(&self, name: &StreamName, stream: &Stream, id: WallTime) -> Result<Recording, Problem> {
        let found = if stream.trash.holds(id) { None } else { self.find_recording(name, stream, id).await? };
        found.ok_or_else(|| Problem::not_found(format_args!("stream {name} has no recording {}", id.0)))
    }

    /// Returns the recordings that have not been deleted, oldest first.
    pub async fn recordings(&self, name: &StreamName, stream: &Stream) -> Result<Vec<Recording>, Problem> {
        let archived = self.records.query_up_to(&recordings_partition(name), usize::MAX).await?;
        let mut all: Vec<Recording> = decode_all(&archived)?;
        all.retain(|archived| stream.recordings.iter().all(|own| own.id != archived.id));
        all.extend(stream.recordings.iter().cloned());
        all.retain(|recording| !stream.trash.holds(recording.id));
        all.sort_by_key(|recording| recording.id);
        Ok(all)
    }

    pub async fn pieces(
        &self,
        name: &StreamName,
        recording: &Recording,
        range: Range<u32>,
    ) -> Result<Vec<Piece>, Problem> {
        let first_page = range.start.min(recording.archived_count) / PIECES_PER_PAGE;
        let pages = first_page..range.end.min(recording.archived_count).div_ceil(PIECES_PER_PAGE);
        let read = async |page| {
            let gone = || Problem::not_found(format_args!("this recording of {name} has been deleted"));
            decode::<Vec<Piece>>(&self.records.get(&page_key(name, recording.id, page)).await?.ok_or_else(gone)?.value)
        };
        let archived: Vec<Piece> = stream::iter(pages).map(read).buffered(READS_AT_ONCE).try_concat().await?;
        let skipped = (range.start - first_page * PIECES_PER_PAGE) as usize;
        Ok(archived.iter().chain(&recording.recent_pieces).skip(skipped).take(range.len()).cloned().collect())
    }

    /// Returns the first `limit` archived left-out uploads, and all those that are not archived yet.
    pub async fn left_out(&self, name: &StreamName, stream: &Stream, limit: usize) -> Result<Vec<LeftOut>, Problem> {
        let archived = self.records.query_up_to(&left_out_partition(&stream.folder(name)), limit).await?;
        let mut all: Vec<LeftOut> = decode_all(&archived)?;
        all.retain(|archived| !stream.left_out.contains(archived));
        all.extend(stream.left_out.iter().cloned());
        Ok(all)
    }
}

/// Gives a stream a new key and a new folder.
pub fn begin(stream: &mut Stream) {
    stream.begin(&random_secret(), &format!("-{:016x}", fastrand::u64(..)));
}

/// Returns how many pages can be archived while the live playlist's window stays in the stream's record.
fn full_pages(recording: &Recording) -> u32 {
    (recording.recent_pieces.len() as u32).saturating_sub(LIVE_WINDOW_PIECES) / PIECES_PER_PAGE
}

#[cfg(test)]
mod tests {
    use braidcast_storage::Memory;

    use super::*;
    use crate::limits::DEFAULT_RECONNECT_WINDOW;
    use crate::model::{arrival, listing};

    #[tokio::test]
    async fn a_long_recording_is_filed_in_pages_and_reads_back_whole() {
        let streams = StreamStore::new(Arc::new(Memory::default()));
        let name = StreamName::new("a").unwrap();
        streams.create(&name).await.unwrap();
        for number in 0..100 {
            let publish = |stream: &mut Stream| {
                stream.inbox.add_segment(&arrival(&number.to_string(), "", 2 * number as i64, WallTime(0))).unwrap();
                stream.inbox.add_playlist(&listing(number..number + 1, false), WallTime(0));
                stream.advance(WallTime(0), DEFAULT_RECONNECT_WINDOW);
            };
            let (stream, ()) = streams.update(&name, publish).await.unwrap();
            assert!(encode(&stream).len() < 16_000);
            streams.archive(&name, &stream).await.unwrap();
        }
        let recording = streams.get(&name).await.unwrap().unwrap().recordings.remove(0);
        for range in [0..100, 15..17, 32..33, 70..90, 84..100, 99..100] {
            let pieces = streams.pieces(&name, &recording, range.clone()).await.unwrap();
            assert!(pieces.iter().map(|piece| piece.segments.start).eq(range));
        }
    }

    /// A record as the first release wrote it. Recordings are their owner's data, so this must stay readable.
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
        let streams = StreamStore::new(Arc::new(Memory::default()));
        let name = StreamName::new("a").unwrap();
        let advance = |stream: &mut Stream| stream.advance(WallTime(2000), DEFAULT_RECONNECT_WINDOW);
        streams.records.put(&stream_key(&name), FORMAT_1.into(), None).await.unwrap();
        assert_eq!(streams.update(&name, advance).await.unwrap().0.recordings[0].seconds(), 4.0);

        let later = FORMAT_1.replace("\"format\":1", "\"format\":3");
        streams.records.put(&stream_key(&name), later.clone().into(), None).await.unwrap();
        assert!(streams.create(&name).await.is_err());
        assert!(streams.update(&name, advance).await.unwrap_err().detail.contains("later release"));
        assert_eq!(streams.records.get(&stream_key(&name)).await.unwrap().unwrap().value, later.as_bytes());
    }
}
