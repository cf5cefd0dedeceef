//! What a viewer asks of a stream.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::{Params, PathParams, Problem};
use braidcast_jobs::Source;
use braidcast_storage::WallTime;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use super::playlist::{View, segment_named};
use crate::file::File;
use crate::limits::PLAYBACK_PATIENCE;
use crate::play::{PlayPath, check_segment, find_rendition, no_such_file};
use crate::routes::App;
use crate::{Front, playlist};
use braidcast_http::play_path::edition_prefix;
use braidcast_live::{Piece, Recording, StreamInfo, StreamName, recording_to_play};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ViewerQuery {
    token: Option<String>,
    /// The `id` of an earlier recording.
    recording: Option<i64>,
}

/// Names a recording, and all that shapes its segments.
fn edition(recording: &Recording, opening: &Source) -> String {
    format!("{}-{}", recording.id.0, opening.edition().short())
}

/// Say whether a stream has begun or ended
#[utoipa::path(get, path = "/v1/live/{stream}/info", params(("stream" = String, Path), ViewerQuery), responses((status = 200, body = StreamInfo)))]
pub async fn stream_info(
    State(App(front)): State<App>,
    PathParams(name): PathParams<String>,
    Params(query): Params<ViewerQuery>,
    headers: HeaderMap,
) -> Result<Json<StreamInfo>, Problem> {
    let name = StreamName::new(&name)?;
    front.access.viewer(query.token.as_deref(), &headers, &name.key())?;
    Ok(Json(StreamInfo::of(recording_to_play(&front.streams, &name, query.recording.map(WallTime)).await?.as_ref())))
}

/// Play a stream or, once it has ended, its recording
#[utoipa::path(
    get,
    path = "/v1/live/{stream}/master.m3u8",
    params(("stream" = String, Path), ViewerQuery),
    responses((status = 200, content_type = "application/vnd.apple.mpegurl", body = String))
)]
pub async fn stream_master(
    State(App(front)): State<App>,
    PathParams(name): PathParams<String>,
    Params(query): Params<ViewerQuery>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let name = StreamName::new(&name)?;
    let pass = front.access.viewer(query.token.as_deref(), &headers, &name.key())?;
    let not_yet = || Problem::not_found(format_args!("stream {name} has not begun"));
    let recording =
        recording_to_play(&front.streams, &name, query.recording.map(WallTime)).await?.ok_or_else(not_yet)?;
    let opening = recording.opening(&name, &front.ladder);
    let description = front.describe(&opening, Instant::now() + PLAYBACK_PATIENCE).await?;
    let prefix = edition_prefix(&front.access, &pass, &opening.key, &edition(&recording, &opening));
    let text = playlist::master(&description, &[], &prefix, &View::of(&recording).to_string());
    Ok(([(header::CONTENT_TYPE, playlist::CONTENT_TYPE)], text).into_response())
}

impl Front {
    pub(crate) async fn live_file(
        &self,
        name: &StreamName,
        path: &PlayPath,
        deadline: Instant,
    ) -> Result<File, Problem> {
        let id = path.edition.split_once('-').and_then(|(id, _)| id.parse().ok());
        let recording =
            recording_to_play(&self.streams, name, id.map(WallTime)).await?.ok_or_else(|| no_such_file(&path.file))?;
        let opening = recording.opening(name, &self.ladder);
        if path.edition != edition(&recording, &opening) {
            return Err(Problem::gone(&opening.key));
        }
        let description = self.describe(&opening, deadline).await?;
        let (output, rendition) = find_rendition(&description, &opening.key, &path.rendition)?;

        if path.file == playlist::INIT_SEGMENT {
            return Ok(File::of(output, rendition.init.clone().into()));
        }
        if let Some(view) = View::named(&path.file) {
            let range = view.pieces(&recording).ok_or_else(|| no_such_file(&path.file))?;
            let grows = !view.has_ended(&recording);
            if grows {
                self.streams.mark_watched(name, &recording, &rendition.name).await;
            }
            let pieces = self.streams.pieces(name, &recording, range.clone()).await?;
            return Ok(File { grows, ..File::playlist(view.write(&recording, output, range.start, &pieces)) });
        }

        let named = segment_named(&path.file).filter(|(piece, _)| *piece < recording.piece_count());
        let (number, segment) = named.ok_or_else(|| no_such_file(&path.file))?;
        let pieces = self.streams.pieces(name, &recording, number..number + 2).await?;
        let placed = |piece: &Piece| {
            let place = piece.place(recording.rate);
            (description.at(&place), piece.source(&opening, place))
        };
        let (own, source) = placed(&pieces[0]);
        let segment = check_segment(&own, segment.into())?;
        let file = self.segment_file(&source, &own, output, segment, deadline).await?;
        // A worker reads ahead only within its source. On air, the next piece was started when it came.
        if let Some(next) =
            pieces.get(1).filter(|_| recording.ended.is_some() && segment + 1 == own.grid.segment_count())
        {
            let (description, source) = placed(next);
            self.top_up(&source, &description, output, 0).await;
        }
        Ok(file)
    }
}
