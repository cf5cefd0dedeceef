//! What this server has made and served of each video, for the console's chart. Nothing depends on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{Extension, Json};
use braidcast_http::{Operator, Params, Problem};
use braidcast_jobs::{CacheStatus, Round, Signature};
use braidcast_media::{Output, Player, Presentation, Rendition, SegmentIndex};
use braidcast_merge::limits::INFO_PATIENCE;
use braidcast_merge::{Front, Served};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

const REMEMBERED_VIDEOS: usize = 64;
/// An audio original is cut up to this much later than the video.
const CUT_TOLERANCE_SECONDS: f64 = 0.5;

pub struct Activity(Cache<Signature, Arc<Mutex<Video>>>);

#[derive(Default)]
struct Video {
    cpu_seconds: f64,
    rows: HashMap<RowKey, BTreeMap<u32, Cell>>,
}

/// A worker knows a rendition only by its output.
#[derive(PartialEq, Eq, Hash)]
enum RowKey {
    Encoded(Output),
    Original(String),
}

impl RowKey {
    fn of(rendition: &Rendition) -> Self {
        rendition.output().map_or_else(|| Self::Original(rendition.name.clone()), Self::Encoded)
    }
}

impl Video {
    fn cell(&mut self, row: RowKey, SegmentIndex(segment): SegmentIndex) -> &mut Cell {
        self.rows.entry(row).or_default().entry(segment).or_insert_with(|| Cell { segment, ..Cell::default() })
    }
}

#[derive(Clone, Default, Serialize, ToSchema)]
struct Cell {
    segment: u32,
    /// `alone`, `merged`, `copied` or `audio`; null if this server did not make it.
    made: Option<&'static str>,
    /// This output's share of the job's CPU time, in proportion to its pixels.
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

    pub fn made(&self, round: &Round) {
        // Live streams are skipped: each piece is a source of its own, and they would evict every video.
        if round.input.source.role().is_some() {
            return;
        }
        let weight = |output: &Output| output.encoding().map_or(1.0, |encoding| encoding.size.pixels() as f64);
        let total: f64 = round.outputs.iter().map(weight).sum();
        self.with(round.input.source.signature(), |video| {
            video.cpu_seconds += round.cost.cpu_seconds;
            for output in &round.outputs {
                if let (Some(segment), Output::Quality(_) | Output::Audio(_)) = (round.input.part.segment(), output) {
                    let cell = video.cell(RowKey::Encoded(*output), segment);
                    cell.made = Some(round.how(output));
                    cell.cpu_seconds += round.cost.cpu_seconds * weight(output) / total;
                }
            }
        });
    }

    pub fn served(&self, served: &Served) {
        let row = || RowKey::of(served.rendition);
        self.with(served.video.source.signature(), |video| match served.cache_status {
            Some(CacheStatus::Started) => video.cell(row(), served.segment).started += 1,
            Some(CacheStatus::Joined) => video.cell(row(), served.segment).joined += 1,
            Some(CacheStatus::Cached) => video.cell(row(), served.segment).cached += 1,
            None => {
                for column in columns_of(served) {
                    let cell = video.cell(row(), column);
                    cell.made = Some("copied");
                    cell.started += 1;
                }
            }
        });
    }
}

/// The chart has a column for each encoded segment, and an original's segment spans several.
fn columns_of(served: &Served) -> impl Iterator<Item = SegmentIndex> {
    let grid = &served.video.description.grid;
    let span = served.rendition.cuts.span(served.segment);
    let column_at = |time: Duration| {
        let is_mostly_before = |cut: &u32| grid.rate.seconds(*cut) < time.as_secs_f64() - CUT_TOLERANCE_SECONDS;
        grid.cuts.partition_point(is_mostly_before).min(grid.segment_count() as usize) as u32
    };
    let first = column_at(span.start);
    (first..column_at(span.end).max(first + 1).min(grid.segment_count())).map(SegmentIndex)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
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
    let player = Player::default();
    let found = front.library.open(&query.video, &player, tokio::time::Instant::now() + INFO_PATIENCE).await?;
    let presentation = Presentation::of(&found.description, &front.ladder);
    let usual = presentation.offered_to(&player);
    Ok(Json(activity.with(found.source.signature(), |video| {
        let mut rows = Vec::new();
        for rendition in &presentation.renditions {
            let cells: Vec<Cell> =
                video.rows.get(&RowKey::of(rendition)).into_iter().flat_map(BTreeMap::values).cloned().collect();
            if !cells.is_empty() || usual.named(&rendition.name).is_some() {
                rows.push(Row { name: rendition.name.clone(), cells });
            }
        }
        Report { cpu_seconds: video.cpu_seconds, rows }
    })))
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(report))]
    struct Api;
    Api::openapi()
}
