//! What this server has made and served of each video, for the console's picture. Nothing depends on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use axum::{Extension, Json};
use braidcast_http::{Operator, Params, Problem};
use braidcast_jobs::{CacheStatus, JobInput, Round, Signature};
use braidcast_media::{Output, Presentation};
use braidcast_merge::limits::INFO_PATIENCE;
use braidcast_merge::{Front, Served};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

const REMEMBERED_VIDEOS: usize = 64;

pub struct Activity(Cache<Signature, Arc<Mutex<Video>>>);

#[derive(Default)]
struct Video {
    cpu_seconds: f64,
    rows: HashMap<Output, BTreeMap<u32, Cell>>,
}

#[derive(Clone, Default, Serialize, ToSchema)]
struct Cell {
    segment: u32,
    /// `alone`, `merged`, `copied` or `audio`; null if this server did not make it.
    made: Option<&'static str>,
    /// Its share of the job, by pixels.
    cpu_seconds: f64,
    /// Requests that started the work, joined it, or found it done.
    started: u64,
    joined: u64,
    cached: u64,
}

impl Default for Activity {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED_VIDEOS))
    }
}

impl Activity {
    fn with<T>(&self, edition: Signature, change: impl FnOnce(&mut Video) -> T) -> T {
        let Ok(video) = self.0.get_or_insert_with(&edition, || Ok::<_, std::convert::Infallible>(Arc::default()));
        change(&mut video.lock().expect("counting does not panic"))
    }

    fn with_cell(&self, input: &JobInput, output: Output, change: impl FnOnce(&mut Cell)) {
        let (Some(segment), Output::Quality(_) | Output::Audio(_)) = (input.part.segment(), output) else {
            return;
        };
        let new = || Cell { segment: segment.0, ..Cell::default() };
        self.with(input.source.signature(), |video| {
            change(video.rows.entry(output).or_default().entry(segment.0).or_insert_with(new))
        });
    }

    pub fn made(&self, round: &Round) {
        // Each piece of a live stream is an edition, and they would push every video out.
        if round.input.source.role().is_some() {
            return;
        }
        self.with(round.input.source.signature(), |video| video.cpu_seconds += round.cost.cpu_seconds);
        let weight = |output: &Output| output.encoding().map_or(1.0, |encoding| encoding.size.pixels() as f64);
        let total: f64 = round.outputs.iter().map(weight).sum();
        for output in &round.outputs {
            self.with_cell(&round.input, *output, |cell| {
                cell.made = Some(round.how(output));
                cell.cpu_seconds += round.cost.cpu_seconds * weight(output) / total;
            });
        }
    }

    pub fn served(&self, served: &Served) {
        if served.input.source.role().is_some() {
            return;
        }
        self.with_cell(served.input, served.output, |cell| match served.cache_status {
            CacheStatus::Started => cell.started += 1,
            CacheStatus::Joined => cell.joined += 1,
            CacheStatus::Cached => cell.cached += 1,
        });
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ActivityQuery {
    video: String,
}

#[derive(Serialize, ToSchema)]
pub struct Report {
    cpu_seconds: f64,
    rows: Vec<Row>,
}

#[derive(Serialize, ToSchema)]
struct Row {
    name: String,
    cells: Vec<Cell>,
}

/// Say what this server has made and served of a video since it started
#[utoipa::path(get, path = "/v1/activity", params(ActivityQuery), responses((status = 200, body = Report)))]
pub async fn report(
    _: Operator,
    Extension((front, activity)): Extension<(Arc<Front>, Arc<Activity>)>,
    Params(query): Params<ActivityQuery>,
) -> Result<Json<Report>, Problem> {
    let source = front.library.source(&query.video).await?;
    let description = front.library.describe(&source, tokio::time::Instant::now() + INFO_PATIENCE).await?;
    Ok(Json(activity.with(source.signature(), |video| {
        let cells = |output| video.rows.get(&output).into_iter().flat_map(BTreeMap::values).cloned().collect();
        let presentation = Presentation::of(&description, &front.ladder);
        let rows = presentation.renditions.into_iter().map(|each| Row { cells: cells(each.output), name: each.name });
        Report { cpu_seconds: video.cpu_seconds, rows: rows.collect() }
    })))
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(report))]
    struct Api;
    Api::openapi()
}
