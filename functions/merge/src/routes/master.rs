//! A video's master playlist.

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use braidcast_http::{Problem, ViewerPass};
use braidcast_media::{OriginalWish, Player, Presentation, Rendition, mishandles_rotation};
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use crate::best::Offer;
use crate::front::Front;
use crate::library::Video;
use crate::limits::PLAYBACK_PATIENCE;
use crate::paths::Edition;
use crate::playlist::{self, FileName, MEDIA_PLAYLIST, Master, RenditionFile};
use crate::subtitles::Subtitles;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MasterQuery {
    pub token: Option<String>,
    /// What the player decodes, with commas between: `h264`, `hevc`, `vp9`, `av1`, `aac`, `ac3`, `eac3`, `opus` and
    /// `flac`. Add `hdr` if it shows HDR. The default is `h264,aac`.
    pub codecs: Option<String>,
    /// With `false`, only encoded renditions are offered. Use it after meeting damage in the original. With `true`,
    /// the original is offered even if a best rendition has taken its place.
    pub original: Option<bool>,
}

pub fn player(codecs: Option<&str>, original: Option<bool>, headers: &HeaderMap) -> Result<Player, Problem> {
    let player: Player = codecs.unwrap_or_default().parse().map_err(Problem::bad_request)?;
    let user_agent = headers.get(header::USER_AGENT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // Too many players ignore a rotation for us to trust one that tells nothing about itself.
    let rotates = codecs.is_some() && !mishandles_rotation(user_agent);
    let original = match original {
        None => OriginalWish::UnlessWasteful,
        Some(true) => OriginalWish::Always,
        Some(false) => OriginalWish::Never,
    };
    Ok(Player { original, rotates, ..player })
}

/// Play a video
#[utoipa::path(
    get,
    path = "/v1/videos/{key}/master.m3u8",
    params(("key" = String, Path, description = "The path in the library, slashes and all"), MasterQuery),
    responses((status = 200, content_type = "application/vnd.apple.mpegurl", body = String))
)]
pub async fn master(front: &Front, pass: ViewerPass, key: &str, player: &Player) -> Result<Response, Problem> {
    let video = front.library.open(key, player, Instant::now() + PLAYBACK_PATIENCE).await?;
    let Offer { presentation, is_followed } = front.best.offer(&video, player).await;
    let mut offered = presentation.offered_to(player);
    let too_slow = too_slow_to_offer(front, &video, &offered).await;
    offered.renditions.retain(|rendition| !too_slow.contains(&rendition.name));

    let subtitles = front.subtitle_files.all_of(key, &video.description).await?;
    let edition = Edition::of_file(&video);
    let folder = |edition: &Edition, name: &str| format!("{}/{name}", edition.prefix(&front.access, &pass, key));
    let uri = |rendition: &Rendition| {
        let file = rendition.best().map_or(RenditionFile::Playlist, |best| RenditionFile::BestPlaylist(best.reach));
        let name = FileName { file, is_counted: is_followed && !rendition.is_audio() };
        format!("{}/{name}", folder(&edition.with(rendition), &rendition.name))
    };
    let with_uri = |track: Subtitles| {
        let uri = format!("{}/{MEDIA_PLAYLIST}", folder(&edition, &track.rendition));
        (track, uri)
    };
    let master = Master {
        description: &video.description,
        offered: &offered,
        takes_originals: player.takes_originals(),
        uri: &uri,
        subtitles: &subtitles.into_iter().map(with_uri).collect::<Vec<_>>(),
    };
    Ok(([(header::CONTENT_TYPE, playlist::CONTENT_TYPE)], master.write()).into_response())
}

/// The names of the fast qualities that could not be made as fast as they play. The lowest is offered even so.
pub async fn too_slow_to_offer(front: &Front, video: &Video, presentation: &Presentation) -> Vec<String> {
    let mut qualities: Vec<_> = presentation
        .video()
        .filter(|each| each.best().is_none())
        .filter_map(|each| Some((&each.name, each.output()?)))
        .collect();
    qualities.pop();
    let mut names = Vec::new();
    for (name, output) in qualities {
        if !front.scheduler.keeps_up(&video.source, &video.description, output).await {
            names.push(name.clone());
        }
    }
    names
}
