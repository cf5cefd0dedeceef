//! Fits a neural model on SageMaker. One invocation submits the job, and a later one collects its output.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result};
use braidcast_aws::SageMaker;
use braidcast_storage::{Blobs, RecordKey, Records, Versioned, WallTime};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::trial::Trial;
use super::{Outcome, Run};
use crate::torch::{ENTRY_POINT, Fitting, Folder, PROGRAM};

/// A job may have to wait for a GPU. If it ends later than this, its result is stale and is ignored.
const PENDING_LIFETIME: Duration = Duration::from_secs(2 * 86_400);

/// The record of a job that has been submitted and whose end has not been handled yet.
#[derive(Serialize, Deserialize)]
struct Pending {
    trial: Trial,
}

impl Versioned for Pending {
    const FORMAT: u32 = 1;
}

fn key(job: &str) -> RecordKey {
    RecordKey { partition: "training-jobs".into(), name: job.into() }
}

fn packed_program() -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, text) in PROGRAM {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?)
}

fn unpacked(archive: &[u8]) -> Result<Folder> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive));
    let mut folder = Folder::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes)?;
        folder.insert(entry.path()?.file_name().unwrap_or_default().display().to_string(), bytes.into());
    }
    Ok(folder)
}

pub(super) async fn submit(service: &SageMaker, records: &dyn Records, trial: Trial, fitting: Fitting) -> Result<Run> {
    let job = service.job_name(fitting.schema.name);
    service.files.create(&format!("{job}/program.tar.gz"), packed_program()?.into()).await?;
    for (name, bytes) in fitting.input()? {
        service.files.create(&format!("{job}/input/{name}"), bytes).await?;
    }
    // The record is written first, so that it exists however soon the job ends.
    records.put(&key(&job), Pending { trial }.encode(), Some(WallTime::now() + PENDING_LIFETIME)).await?;
    service.start(&job, ENTRY_POINT).await?;
    Ok(Run::new(Outcome::Submitted, format_args!("as the training job {job}")))
}

/// Returns `None` if the job is not ours, or if its end has already been handled.
pub(super) async fn pending_trial(records: &dyn Records, job: &str) -> Result<Option<Trial>> {
    let Some(record) = records.get(&key(job)).await? else { return Ok(None) };
    Ok(Some(Pending::decode(&record.value)?.trial))
}

/// Fetches a completed job's output. The outer error is the store's. The inner one means a missing or damaged archive.
pub(super) async fn output(service: &SageMaker, job: &str) -> Result<Result<Folder>> {
    let archive = service.files.get(&format!("{job}/output/model.tar.gz")).await?;
    Ok(archive.context("there is none").and_then(|archive| unpacked(&archive)))
}

pub(super) async fn mark_handled(records: &dyn Records, job: &str) -> Result<()> {
    records.remove(&key(job)).await?;
    Ok(())
}
