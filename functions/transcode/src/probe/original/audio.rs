//! Plans the original of an audio track.

use std::sync::Arc;

use braidcast_media::limits::MAX_COPIED_STEREO_KBPS;
use braidcast_media::{
    AAC_FRAME, BitRate, Entry, FrameRate, Grid, Layout, Original, OriginalAudio, OriginalOrReason, PlayerCodec,
    StoredTrack, Ticks, Timing,
};
use braidcast_remux::{fragment_bytes, silent_aac};

use super::layout::{Checker, Reason, require};
use crate::ffmpeg::{Encoded, Packet, StreamFormat};
use crate::package;
use crate::probe::first_frames::AudioStart;
use crate::probe::track::TrackSurvey;
use crate::probe::weights::bits_per_second;

/// A packet may be this share of a slot early or late. Any more, and two jobs might put it in different slots.
const LARGEST_JITTER: f64 = 0.3;
/// A codec for which we have no silent packet may start this late.
const LATEST_START_SECONDS: f64 = 0.1;
/// Matroska stores audio in blocks, and one that begins before a key frame lies before that frame's cue. Cutting the
/// audio this much later than the video saves reading the GOP before.
const MATROSKA_LAG_SECONDS: f64 = 0.3;
/// If only a sample of the packets was seen, the rate is taken to be at least this for each channel.
const LEAST_BITS_PER_CHANNEL: f64 = 48_000.0;
const LEAST_FLAC_BITS_PER_CHANNEL: f64 = 500_000.0;
/// The peak is then taken to be this many times the average.
const SAMPLED_PEAK_FACTOR: f64 = 1.3;

/// `origin` is the presentation's start on the source's clock, in seconds. The original is cut close to the cuts of
/// `near`.
pub fn plan_audio(
    checker: &Checker,
    track: &TrackSurvey,
    start: &AudioStart,
    origin: f64,
    near: &Grid,
) -> OriginalOrReason {
    let (codec, codecs) = check_codec(track, start)?;
    let stored = checker.stored_track(track, codec)?;
    let (first, _) = &track.sampled[0];
    let mut format = track.info.format.clone();
    let mut first_data = first.data();
    let mut silence = None;
    if codec == PlayerCodec::Aac {
        first_data = take_adts_header(&mut format, first_data);
        silence = Some(silence_for(&format, start)?);
    }

    let origin_sample = (origin * f64::from(start.rate)).round() as i64;
    let timing = place_packets(track, start, origin_sample, silence)?;
    let delay = origin_sample - timing.first_sample;
    let cuts = cut(&stored, &timing, near, delay)?;
    let bit_rate = bit_rate(track, start, &stored, &timing, &cuts);
    require(
        start.channels > 2 || bit_rate.average <= MAX_COPIED_STEREO_KBPS * 1000,
        &format!("it takes more than {MAX_COPIED_STEREO_KBPS} kbit/s"),
    )?;

    let encoded =
        Encoded::copied(&format, Packet::new(first_data, first.stamp())).map_err(|error| error.to_string())?;
    let init = package::init_of_original(encoded, start.rate, Ticks(delay)).map_err(|error| error.to_string())?;
    let entries = cuts.segments().map(|segment| entry(track, &stored, &timing, cuts.slots(segment).start)).collect();
    let timing = Timing::Audio(timing);
    Ok(Arc::new(Original { track: stored, codecs: codecs.into(), init, cuts, entries, bit_rate, timing }))
}

/// Returns the codec, and its name in RFC 6381.
fn check_codec(track: &TrackSurvey, start: &AudioStart) -> Result<(PlayerCodec, &'static str), Reason> {
    let name = &track.info.format.codec;
    let named = match PlayerCodec::named(name) {
        Some(codec @ PlayerCodec::Aac) => (codec, "mp4a.40.2"),
        _ if start.channels <= 2 => return Err(format!("it is {name}, and stereo is always offered as AAC")),
        Some(codec @ PlayerCodec::Ac3) => (codec, "ac-3"),
        Some(codec @ PlayerCodec::Eac3) => (codec, "ec-3"),
        Some(codec @ PlayerCodec::Opus) => (codec, "Opus"),
        Some(codec @ PlayerCodec::Flac) => (codec, "fLaC"),
        _ => return Err(format!("players do not decode its codec ({name})")),
    };
    require(start.has_even_frames, "its frames differ in length").map(|()| named)
}

/// In MPEG-TS every AAC frame has a header. MP4 has the same facts once, as the `AudioSpecificConfig`.
fn take_adts_header<'a>(format: &mut StreamFormat, frame: &'a [u8]) -> &'a [u8] {
    let (&[0xff, _, high, low, _, _, _, ref payload @ ..], true) = (frame, format.extradata.is_empty()) else {
        return frame;
    };
    let object_type = u16::from(high >> 6) + 1;
    let rate_index = u16::from(high >> 2 & 0xf);
    let channel_configuration = u16::from((high & 1) << 2 | low >> 6);
    format.extradata = (object_type << 11 | rate_index << 7 | channel_configuration << 3).to_be_bytes().into();
    payload
}

/// Only AAC-LC is copied. HE-AAC may declare itself as AAC-LC, but decodes to twice as many samples per packet.
fn silence_for(format: &StreamFormat, start: &AudioStart) -> Result<Vec<u8>, Reason> {
    const LOW_COMPLEXITY: u16 = 2;
    let config =
        u16::from_be_bytes(*format.extradata.first_chunk().ok_or("its container does not hold its codec's headers")?);
    let is_plain = config >> 11 == LOW_COMPLEXITY && start.cadence.period == i64::from(AAC_FRAME);
    require(is_plain, "it is not AAC-LC, which is the profile that every player decodes")?;
    require(start.rate <= 48_000, "its sample rate is above 48 kHz")?;
    Ok(silent_aac((config >> 3 & 0xf) as u8).ok_or("its channels have no standard layout")?)
}

fn place_packets(
    track: &TrackSurvey,
    start: &AudioStart,
    origin_sample: i64,
    silence: Option<Vec<u8>>,
) -> Result<OriginalAudio, Reason> {
    let time_base = track.info.format.time_base;
    let period = start.cadence.period;
    let shown = || track.rows.iter().filter(|row| !row.hidden);
    // An encoder may trim its first packet, so the third shows where the slots lie.
    let phase = time_base.nearest_frame(shown().nth(2).ok_or("it is too short")?.pts, FrameRate::new(start.rate, 1));
    // An AAC frame overlaps the one before, so one more is sent ahead of the presentation's start.
    let run_up = if silence.is_some() { period } else { 0 };
    let first_sample = origin_sample - (origin_sample - phase).rem_euclid(period) - run_up;
    let last_pts = shown().map(|row| row.pts).fold(Ticks::MIN, Ticks::max);
    let timing = OriginalAudio {
        sample_rate: start.rate,
        samples_per_packet: period as u32,
        first_sample,
        // The packets that were seen may stop short of the end only if the rest was skipped.
        end: if track.partial && silence.is_some() { last_pts.max(track.last_shown()) } else { last_pts },
        silence,
    };

    let slots: Vec<f64> = shown().skip(1).map(|row| timing.exact_slot(time_base, row.pts)).collect();
    require(slots.iter().all(|slot| (slot - slot.round()).abs() <= LARGEST_JITTER), "its timestamps are uneven")?;
    if timing.silence.is_none() {
        let gaps = slots.windows(2).filter(|pair| pair[1].round() != pair[0].round() + 1.0).count();
        let starts_late = start.start_seconds - origin_sample as f64 / f64::from(start.rate) > LATEST_START_SECONDS;
        require(gaps <= usize::from(track.partial) && !starts_late, "it has gaps, or starts late")?;
    }
    Ok(timing)
}

/// `delay` is the number of samples by which slot 0 begins before the presentation does.
fn cut(stored: &StoredTrack, timing: &OriginalAudio, near: &Grid, delay: i64) -> Result<Grid, Reason> {
    let rate = FrameRate::new(timing.sample_rate, timing.samples_per_packet);
    let slot_at = |seconds: f64| ((seconds + delay as f64 / f64::from(timing.sample_rate)) * rate.fps()).ceil() as u32;
    let lag = if matches!(stored.layout, Layout::Matroska { .. }) { MATROSKA_LAG_SECONDS } else { 0.0 };
    let inner = near.cuts[1..near.cuts.len() - 1].iter().map(|cut| slot_at(near.rate.seconds(*cut) + lag));
    let mut cuts: Vec<u32> = [0].into_iter().chain(inner).collect();
    let own_end = (timing.exact_slot(stored.time_base, timing.end).round() + 1.0) as u32;
    let end = if timing.silence.is_some() { own_end.max(slot_at(near.total_seconds())) } else { own_end };
    require(end > cuts[cuts.len() - 1], "it ends long before the video")?;
    cuts.push(end);
    Ok(Grid { rate, cuts: cuts.into() })
}

fn entry(track: &TrackSurvey, stored: &StoredTrack, timing: &OriginalAudio, slot: u32) -> Entry {
    if let Layout::Mp4(_) = stored.layout {
        let row = track.rows.partition_point(|row| timing.exact_slot(stored.time_base, row.pts).round() < slot.into());
        return Entry { place: row as u64, pts: timing.start_of(stored.time_base, slot) };
    }
    let pts = timing.start_of(stored.time_base, slot);
    let point = &track.seek_points[track.seek_points.partition_point(|point| point.pts <= pts).saturating_sub(1)];
    Entry { place: point.method.position().unwrap_or(0), pts }
}

fn bit_rate(
    track: &TrackSurvey,
    start: &AudioStart,
    stored: &StoredTrack,
    timing: &OriginalAudio,
    cuts: &Grid,
) -> BitRate {
    if track.partial {
        // Only the start and the end were sampled. They are often silent, so the rate gets a floor.
        let least =
            if stored.codec == PlayerCodec::Flac { LEAST_FLAC_BITS_PER_CHANNEL } else { LEAST_BITS_PER_CHANNEL };
        let boxes = 8.0 * fragment_bytes(0, cuts.rate.fps() as u64, false) as f64;
        let average = bits_per_second(track).max(least * f64::from(start.channels)) + boxes;
        return BitRate { average: average as u64, peak: (SAMPLED_PEAK_FACTOR * average) as u64 };
    }
    let mut bytes: Vec<u64> =
        cuts.segments().map(|segment| fragment_bytes(0, cuts.slots(segment).len() as u64, false)).collect();
    for row in &track.rows {
        let slot = timing.exact_slot(stored.time_base, row.pts).round();
        let segment = cuts.cuts.partition_point(|cut| f64::from(*cut) <= slot).checked_sub(1);
        if let Some(bytes) = segment.and_then(|segment| bytes.get_mut(segment)) {
            *bytes += u64::from(row.size);
        }
    }
    BitRate::of_segments(cuts, &bytes)
}
