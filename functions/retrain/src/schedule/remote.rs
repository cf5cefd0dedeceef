//! A fitting on SageMaker: one invocation submits it, and the event at its end brings its output to the gate.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use braidcast_aws::SageMaker;
use braidcast_storage::{Blobs, RecordKey, Records, Versioned, WallTime};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::retrainer::Trial;
use super::{Fitter, Outcome, Retrainer, Run};
use crate::torch::{ENTRY_POINT, Fitting, Folder, PROGRAM};

/// A job may wait for a GPU, but after this the deployment has moved on.
const AWAITED: Duration = Duration::from_secs(2 * 86_400);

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
    // Before the job, whose end must find it.
    records.put(&key(&job), Pending { trial }.encode(), Some(WallTime::now() + AWAITED)).await?;
    service.start(&job, ENTRY_POINT).await?;
    Ok(Run::new(Outcome::Submitted, format_args!("as the training job {job}")))
}

impl Retrainer {
    /// `failure` says why a job did not complete. `None` for a job that is not ours, or whose end was already dealt with.
    pub async fn job_ended(&self, job: &str, failure: Option<String>) -> Result<Option<Run>> {
        let (Fitter::SageMaker(service), Some(record)) = (&self.fitter, self.records.get(&key(job)).await?) else {
            return Ok(None);
        };
        let Pending { trial } = Pending::decode(&record.value)?;
        let ended = async |outcome, reason| {
            Run::new(outcome, format_args!("{job} {reason:#}")).record(&*self.records, trial.model).await
        };
        let run = match failure {
            Some(failure) => ended(Outcome::Failed, anyhow::Error::msg(failure)).await?,
            None => {
                let archive = service.files.get(&format!("{job}/output/model.tar.gz")).await?;
                match archive.context("there is none").and_then(|archive| unpacked(&archive)) {
                    Ok(output) => {
                        let run = self.conclude(trial.model, Some((trial.clone(), output))).await?;
                        // The output is sound as far as anyone knows, so Lambda should try again.
                        ensure!(run.outcome != Outcome::Failed, run.reason);
                        run
                    }
                    Err(fault) => ended(Outcome::Refused, fault.context("left no whole archive")).await?,
                }
            }
        };
        self.records.remove(&key(job)).await?;
        Ok(Some(run))
    }
}
