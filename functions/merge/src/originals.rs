//! Serves the segments of originals. They are repackaged from the library for each request, and never cached.

use std::ops::Range;
use std::sync::Arc;

use braidcast_http::{Explain, Problem};
use braidcast_jobs::limits::PLAYBACK_DEADLINE;
use braidcast_jobs::{Dispatcher, JobInput, MergeAll, Signature, Source};
use braidcast_media::{Original, Output, SegmentIndex};
use braidcast_remux::ReadSource;
use braidcast_storage::{BlobReader, StoreError};
use braidcast_telemetry::metrics::Metric;
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::limits::MAX_REPACKAGING_BYTES;
use crate::transit::{Delivery, Transit};

/// Beside its segment, a reader holds up to this much of the file.
const READ_BYTES: u64 = 8 << 20;

pub struct Originals {
    library: Arc<dyn BlobReader>,
    jobs: Dispatcher,
    transit: Transit,
    /// One permit stands for one byte.
    memory: Arc<Semaphore>,
}

impl Originals {
    pub fn new(library: Arc<dyn BlobReader>, jobs: Dispatcher, transit: Transit) -> Self {
        Self { library, jobs, transit, memory: Arc::new(Semaphore::new(MAX_REPACKAGING_BYTES as usize)) }
    }

    pub async fn segment(
        &self,
        source: &Source,
        original: &Arc<Original>,
        segment: SegmentIndex,
        deadline: Instant,
    ) -> Result<Delivery, Problem> {
        Metric::Segments.record("original", 1.0);
        let expected_bytes = original.video().map_or(0, |video| video.segment_bytes[segment.0 as usize]);
        let name = Signature::of(&(&original.track, segment));
        if self.transit.is_too_large(expected_bytes)
            && let Some(delivery) = self.transit.find(source, name).await?
        {
            return Ok(delivery);
        }
        let bytes = self.repackage(source, original, segment, expected_bytes, deadline).await?;
        Ok(self.transit.deliver(source, name, bytes).await?)
    }

    async fn repackage(
        &self,
        source: &Source,
        original: &Arc<Original>,
        segment: SegmentIndex,
        expected_bytes: u64,
        deadline: Instant,
    ) -> Result<Bytes, Problem> {
        let needed = (2 * expected_bytes + READ_BYTES).min(MAX_REPACKAGING_BYTES) as u32;
        let memory = self.memory.clone().acquire_many_owned(needed).await.expect("it is never closed");
        let reader = Reader {
            library: self.library.clone(),
            jobs: self.jobs.clone(),
            source: source.clone(),
            runtime: Handle::current(),
            deadline,
        };
        let original = original.clone();
        let repackage = tokio::task::spawn_blocking(move || {
            let _held_until_done = memory;
            braidcast_remux::segment(&reader, &original, segment)
        });
        let bytes = repackage.await.map_err(Problem::unavailable)?.explain(source.video())?;
        bytes.map(Bytes::from).ok_or_else(|| Problem::unplayable(source.video(), "its original is damaged here"))
    }
}

struct Reader {
    library: Arc<dyn BlobReader>,
    jobs: Dispatcher,
    source: Source,
    runtime: Handle,
    deadline: Instant,
}

impl ReadSource for Reader {
    fn read_file(&self, range: Range<u64>) -> Result<Bytes, StoreError> {
        let Source::File(file) = &self.source else { unreachable!("only a file has an original") };
        if range.start >= file.size {
            return Ok(Bytes::new());
        }
        let bytes = self.runtime.block_on(self.library.read(&file.video, Some(&file.version), range))?;
        Metric::SourceBytes.record("original", bytes.len() as f64);
        Ok(bytes)
    }

    /// If the cache has dropped the table, a worker makes it again.
    fn read_table(&self, range: Range<u64>) -> Result<Bytes, StoreError> {
        let input = JobInput::whole(&self.source);
        match self.runtime.block_on(self.jobs.blobs.get_range(&input.blob_key(&Output::PacketTable), range.clone())) {
            Err(StoreError::Gone(_)) => {
                let tasks = [self.jobs.awaited(Output::PacketTable, PLAYBACK_DEADLINE, 0)];
                let fetched = self.runtime.block_on(self.jobs.fetch(&input, &tasks, &MergeAll, self.deadline));
                Ok(fetched.map_err(StoreError::unavailable)?.0.slice(range.start as usize..range.end as usize))
            }
            page => page,
        }
    }
}
