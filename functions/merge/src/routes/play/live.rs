//! Plays a live stream or one of its recordings.

use braidcast_http::Problem;
use braidcast_live::{Piece, StreamName, recording_to_play};
use braidcast_media::Presentation;
use braidcast_storage::WallTime;
use tokio::time::Instant;

use super::file::File;
use super::path::{PlayPath, check_segment};
use crate::front::Front;
use crate::paths::Edition;
use crate::playlist::{INIT_SEGMENT, View, segment_named};

pub async fn file(front: &Front, name: &StreamName, path: &PlayPath, deadline: Instant) -> Result<File, Problem> {
    let id = path.edition.split_once('-').and_then(|(id, _)| id.parse().ok());
    let recording =
        recording_to_play(&front.streams, name, id.map(WallTime)).await?.ok_or_else(|| path.no_such_file())?;
    let first_piece = recording.first_source(name);
    let edition = Edition::of_recording(&recording, &first_piece);
    if !edition.covers(&path.edition) {
        return Err(Problem::gone(first_piece.video()));
    }
    let description = front.library.describe(first_piece.clone(), deadline).await?.description;
    let presentation = Presentation::of(&description, &front.ladder);
    let rendition = path.rendition_in(&presentation, &edition, first_piece.video())?;
    let output = rendition.output().expect("a live stream has no original");

    if path.file == INIT_SEGMENT {
        let init = output.init().ok_or_else(|| path.no_such_file())?;
        return Ok(File::of(rendition, front.scheduler.single(&first_piece, init, 0, deadline).await?));
    }
    if let Some(view) = View::named(&path.file) {
        let range = view.pieces(&recording).ok_or_else(|| path.no_such_file())?;
        let grows = !view.has_ended(&recording);
        if grows {
            front.streams.mark_watched(name, &recording, &rendition.name).await;
        }
        let pieces = front.streams.pieces(name, &recording, range.clone()).await?;
        return Ok(File { grows, ..File::playlist(view.write(&recording, rendition, range.start, &pieces)) });
    }

    let named = segment_named(&path.file).filter(|(piece, _)| *piece < recording.piece_count());
    let (number, segment) = named.ok_or_else(|| path.no_such_file())?;
    let pieces = front.streams.pieces(name, &recording, number..number + 2).await?;
    let as_source = |piece: &Piece| {
        let position = piece.position(recording.rate);
        (description.at(&position), piece.source(&first_piece, position))
    };
    let (own, source) = as_source(&pieces[0]);
    let segment = check_segment(&own.grid, segment.into())?;
    let fetched = front.scheduler.segment(&source, &own, output, segment, deadline).await?;
    // A worker reads ahead only within one piece, so the next piece is started here. While the stream is on air, ingest
    // starts each piece when it arrives.
    let is_last_of_its_piece = segment + 1 == own.grid.segment_count();
    if recording.ended.is_some()
        && is_last_of_its_piece
        && let Some(next) = pieces.get(1)
    {
        let (description, source) = as_source(next);
        front.scheduler.look_ahead(&source, &description, output, 0).await;
    }
    Ok(File { model: fetched.model, ..File::of(rendition, fetched.bytes) })
}
