//! What this server has made and served of each video, for the console's chart. Nothing depends on it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{Extension, Json};
use braidcast_http::{Operator, Params, Problem};
use braidcast_jobs::{CacheStatus, Round, Signature};
use braidcast_media::{Codec, Grid, Output, Player, Presentation, Rendition, SegmentIndex};
use braidcast_merge::limits::INFO_PATIENCE;
use braidcast_merge::{Front, Served};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

const REMEMBERED_VIDEOS: usize = 64;
/// Audio is cut up to this much later than the video.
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
    fn of(rendition: &Rendition, is_best: bool) -> Self {
        let output = if is_best { rendition.encoding().map(Output::Best) } else { rendition.output() };
        output.map_or_else(|| Self::Original(rendition.name.clone()), Self::Encoded)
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
    /// `alone`, `merged`, `best`, `copied` or `audio`; null if this server did not make it.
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
                if let (Some(segment), Output::Quality(_) | Output::Best(_) | Output::Audio(_)) =
                    (round.input.part.segment(), output)
                {
                    let cell = video.cell(RowKey::Encoded(*output), segment);
                    cell.made = Some(round.how(output));
                    cell.cpu_seconds += round.cost.cpu_seconds * weight(output) / total;
                }
            }
        });
    }

    pub fn served(&self, served: &Served) {
        let row = RowKey::of(served.rendition, served.is_best);
        self.with(served.video.source.signature(), |video| {
            let cell = video.cell(row, served.segment);
            match served.cache_status {
                Some(CacheStatus::Started) => cell.started += 1,
                Some(CacheStatus::Joined) => cell.joined += 1,
                Some(CacheStatus::Cached) => cell.cached += 1,
                None => {
                    cell.made = Some("copied");
                    cell.started += 1;
                }
            }
        });
    }
}

/// The chart has a column for each segment of the `grid`. A longer segment of `cuts` fills several.
fn in_columns(cell: &Cell, cuts: &Grid, grid: &Grid) -> Vec<Cell> {
    let span = cuts.span(SegmentIndex(cell.segment));
    let column_at = |time: Duration| {
        let is_mostly_before = |cut: &u32| grid.rate.seconds(*cut) < time.as_secs_f64() - CUT_TOLERANCE_SECONDS;
        grid.cuts.partition_point(is_mostly_before).min(grid.segment_count() as usize) as u32
    };
    let first = column_at(span.start);
    let columns = first..column_at(span.end).max(first + 1).min(grid.segment_count());
    let cpu_seconds = cell.cpu_seconds / columns.len() as f64;
    columns.map(|segment| Cell { segment, cpu_seconds, ..*cell }).collect()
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
    let description = &found.description;
    Ok(Json(activity.with(found.source.signature(), |video| {
        let row = |name: String, key: RowKey, cuts: &Grid| {
            let own = video.rows.get(&key).into_iter().flat_map(BTreeMap::values);
            Row { name, cells: own.flat_map(|cell| in_columns(cell, cuts, &description.grid)).collect() }
        };
        let mut rows = Vec::new();
        for rendition in presentation.video().chain(&presentation.qualities_in(Codec::Av1)).chain(presentation.audio())
        {
            rows.push(row(rendition.name.clone(), RowKey::of(rendition, false), &rendition.cuts));
            if rendition.encoding().is_some() {
                rows.push(row(format!("{} best", rendition.name), RowKey::of(rendition, true), &description.long_cuts));
            }
        }
        rows.retain(|row| !row.cells.is_empty() || usual.named(&row.name).is_some());
        Report { cpu_seconds: video.cpu_seconds, rows }
    })))
}

pub fn api() -> utoipa::openapi::OpenApi {
    #[derive(OpenApi)]
    #[openapi(paths(report))]
    struct Api;
    Api::openapi()
}
