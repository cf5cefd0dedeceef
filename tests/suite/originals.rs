//! Tests which players are offered a source's own packets, and that they get them unchanged.

use braidcast_bench::drive::{EVERY_CODEC, ONLY_ENCODED, Viewer, ffmpeg, ffprobe};
use braidcast_tests::library::Library;
use braidcast_tests::pattern::Pattern;
use braidcast_tests::{bytes_under, info, problem};
use reqwest::Method;

const X264: &str = "-c:v libx264 -preset veryfast";
const X265: &str = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=50";
const VP9: &str = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g 50";
const AV1: &str = "-c:v libsvtav1 -preset 12 -g 50";
const HLG: &str = "-vf format=yuv420p10le,setparams=color_primaries=bt2020:color_trc=arib-std-b67:colorspace=bt2020nc";

/// Encodes a clip in which every frame differs. The last word of `options` names the file, and is returned.
fn add(library: &Library, size: &str, options: &str) -> String {
    let inputs = format!("-f lavfi -i testsrc2=s={size}:r=30:d=7 -f lavfi -i sine=r=48000:d=7");
    ffmpeg(library.path(), &format!("{inputs} {options}")).unwrap();
    options.rsplit(' ').next().unwrap().into()
}

async fn names(viewer: &Viewer, key: &str, query: &'static str) -> Vec<String> {
    let mut names: Vec<_> =
        viewer.with_query(query).renditions(key).await.unwrap().into_iter().map(|each| each.name).collect();
    names.dedup();
    names
}

fn frame_digests(library: &Library, key: &str) -> Vec<String> {
    let lines = ffmpeg(library.path(), &format!("-xerror -i {key} -an -fps_mode passthrough -f framemd5 -")).unwrap();
    let lines = String::from_utf8(lines).unwrap();
    lines.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit(' ').next().unwrap().into()).collect()
}

#[tokio::test]
async fn every_codec_and_container_gives_its_own_frames_with_no_decoding_and_no_copy_in_the_cache() {
    let library = Library::empty();
    let keys = [
        format!("{X264} -g 9999 h264.mp4"),
        format!("{X264} -g 50 h264.mov"),
        format!("{X264} -g 50 -movflags frag_keyframe+delay_moov fragmented.mp4"),
        format!("{X264} -g 50 -c:a aac h264.mkv"),
        format!("{X264} -g 50 -c:a aac h264.ts"),
        format!("{X265} hevc.mp4"),
        format!("{X265} -c:a aac hevc.mkv"),
        format!("{X265} -c:a aac hevc.ts"),
        format!("{X265} {HLG} hdr.mov"),
        format!("{VP9} vp9.webm"),
        format!("{VP9} -pix_fmt yuv420p10le vp9.mp4"),
        format!("{AV1} av1.mp4"),
        format!("{AV1} av1.webm"),
    ]
    .map(|options| add(&library, "320x180", &options));
    let server = library.serve(&[]);
    let viewer = server.viewer.with_query("?codecs=hevc,vp9,av1,hdr");
    let mut played_bytes = 0;
    for key in &keys {
        let original = viewer.renditions(key).await.unwrap().remove(0);
        assert_eq!(original.name, "original", "{}", info(&viewer, key).await);
        let played = viewer.watch(&original).await.unwrap();
        played_bytes += played.len() as u64;
        std::fs::write(library.file(".played"), played).unwrap();
        assert_eq!(frame_digests(&library, ".played"), frame_digests(&library, key), "{key}");
    }
    server.until_idle().await.unwrap();
    assert_eq!(viewer.metric("decoded_frames_total").await.unwrap(), 0.0);
    assert!(bytes_under(&server.state().join("blobs")) < played_bytes / 10);
}

#[tokio::test]
async fn a_player_is_offered_what_it_says_that_it_plays() {
    let library = Library::empty();
    add(&library, "640x360", &format!("{X264} h264.mp4"));
    add(&library, "640x360", &format!("{X264} -an -b:v 6M -maxrate 6M -bufsize 2M -x264-params filler=1 heavy.mp4"));
    add(&library, "640x360", &format!("{X265} -an -crf 15 hevc.mp4"));
    add(&library, "640x360", &format!("{X265} -an -crf 15 {HLG} hdr.mp4"));
    let server = library.serve(&[]);
    let offers = [
        ("h264.mp4", "", "original 240p audio-original"),
        ("h264.mp4", ONLY_ENCODED, "360p 240p audio"),
        ("heavy.mp4", "", "original 360p 240p"),
        ("hevc.mp4", "", "360p 240p"),
        ("hevc.mp4", "?codecs=h264,hevc", "original 360p 240p"),
        ("hdr.mp4", "?codecs=hevc", "360p 240p"),
        ("hdr.mp4", "?codecs=hevc,hdr", "original 360p 240p"),
    ];
    for (key, query, expected) in offers {
        assert_eq!(names(&server.viewer, key, query).await.join(" "), expected, "{key}{query}");
    }
    for (query, cause) in [("?codecs=h265", "\"h265\", which is not one of"), ("?codec=hevc", "unknown field `codec`")]
    {
        let request = server.viewer.request(Method::GET, &(Viewer::master_path("hevc.mp4") + query));
        let (status, detail) = problem(request).await;
        assert!(status == 400 && detail.contains(cause), "{detail}");
    }

    let strict = library.serve(&["--max-original-kbps", "3000"]);
    assert_eq!(names(&strict.viewer, "h264.mp4", "").await[0], "original");
    assert_eq!(names(&strict.viewer, "heavy.mp4", "").await, ["360p", "240p"]);
}

#[tokio::test]
async fn a_rotated_original_goes_only_to_players_that_rotate_it() {
    let library = Library::empty();
    add(&library, "320x180", &format!("{X264} stored.mp4"));
    ffmpeg(library.path(), "-display_rotation 90 -i stored.mp4 -c copy a.mov").unwrap();
    let server = library.serve(&[]);
    let players = [
        ("?codecs=h264", "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36", true),
        ("?codecs=h264", "Mozilla/5.0 AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.0 Safari/605.1.15", false),
        ("?codecs=h264", "AppleCoreMedia/1.0.0.22A3354 (iPhone; U; CPU OS 18_0 like Mac OS X; en_us)", false),
        ("?codecs=h264", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0", false),
        ("", "Lavf/62.3.100", false),
    ];
    assert_eq!(names(&server.viewer, "a.mov", EVERY_CODEC).await[0], "original");
    for (query, user_agent, is_offered) in players {
        let request = server.viewer.request(Method::GET, &(Viewer::master_path("a.mov") + query));
        let master = request.header("user-agent", user_agent).send().await.unwrap().text().await.unwrap();
        assert_eq!(master.contains("/original/"), is_offered, "{user_agent}");
    }
}

#[tokio::test]
async fn info_says_why_there_is_no_original() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let reasons = [
        (format!("{X264} -flags +ildct+ilme -vf setfield=tff interlaced.mp4"), "it is interlaced"),
        (format!("{X264} -pix_fmt yuv422p chroma.mp4"), "bit depth or chroma format"),
        (format!("{X264} -qp 0 lossless.mp4"), "its profile (avc1.f4"),
        (format!("{X264} -x264-params open-gop=1:keyint=62:b-adapt=0 open.mp4"), "not IDR frames"),
        (format!("{X264} -an -vf setpts=10*PTS -r 3 -g 9999 -sc_threshold 0 slow.mp4"), "more than 60 s apart"),
        (format!("{X264} -r 120 fast.mp4"), "more than 60 frames a second"),
        (format!("{X264} -c:a aac a.flv"), "the file is not MP4"),
        ("-c:v mpeg4 old.mp4".into(), "its codec (mpeg4)"),
    ];
    for (options, reason) in reasons {
        let key = add(&library, "160x96", &options);
        assert_ne!(names(&server.viewer, &key, EVERY_CODEC).await[0], "original", "{key}");
        let said = info(&server.viewer, &key).await["not_offered"]["original"].to_string();
        assert!(said.contains(reason), "{key}: {said}");
    }
}

#[tokio::test]
async fn surround_is_a_group_of_its_own_and_stereo_aac_remains() {
    let library = Library::empty();
    let server = library.serve(&[]);
    let cases = [
        ("ac3", "", "audio-surround", "mp4a.40.2"),
        ("ac3", "?codecs=ac3", "audio-original", "ac-3"),
        ("eac3", "?codecs=eac3", "audio-original", "ec-3"),
        ("flac", "?codecs=flac", "audio-original", "fLaC"),
        ("libopus", "?codecs=opus", "audio-original", "Opus"),
        ("aac", "", "audio-original", "mp4a.40.2"),
    ];
    for (position, (encoder, query, name, codec)) in cases.into_iter().enumerate() {
        let key = add(&library, "160x90", &format!("{X264} -af pan=5.1|FC=c0 -c:a {encoder} {position}.mkv"));
        let master = server.viewer.with_query(query).master(&key).await.unwrap();
        let groups = [("audio", "audio", "2", "mp4a.40.2"), ("surround", name, "6", codec)];
        assert_eq!(master.alternatives.len(), groups.len());
        for (track, (group, name, channels, codec)) in master.alternatives.iter().zip(groups) {
            assert_eq!((track.group_id.as_str(), track.channels.as_deref()), (group, Some(channels)), "{encoder}");
            assert!(track.uri.as_ref().unwrap().contains(&format!("/{name}/")), "{encoder}: {track:?}");
            let variant = master.variants.iter().find(|variant| variant.audio.as_deref() == Some(group)).unwrap();
            assert!(variant.codecs.as_ref().unwrap().ends_with(codec), "{encoder}: {variant:?}");
        }
    }
}

#[tokio::test]
async fn an_originals_bandwidth_is_exact_and_no_quality_below_it_is_larger() {
    let library = Library::empty();
    let pattern = Pattern { size: "854x480", seconds: 8.0, ..Pattern::default() };
    library.add("still.mp4", &pattern, "-an -g 60 -crf 30");
    add(&library, "854x480", &format!("{X264} -an -g 60 -sc_threshold 0 -crf 40 starved.mp4"));
    add(&library, "854x480", &format!("{X264} -an -g 60 -sc_threshold 0 usual.mp4"));
    let server = library.serve(&[]);
    let viewer = &server.viewer;
    for key in ["still.mp4", "starved.mp4", "usual.mp4"] {
        let mut totals = Vec::new();
        for rendition in viewer.renditions(key).await.unwrap() {
            let mut sizes = Vec::new();
            let mut duration = 0.0;
            for (url, seconds) in viewer.playlist(&rendition).await.unwrap().segments {
                sizes.push(viewer.get(url).await.unwrap().len());
                duration += seconds;
            }
            let total: usize = sizes.iter().sum();
            if rendition.is_original() {
                let stated = rendition.variant.unwrap().average_bandwidth.unwrap() as f64;
                assert!((total as f64 * 8.0 / duration / stated - 1.0).abs() < 0.001, "{key} states {stated}");
            }
            totals.push(total);
        }
        assert!(totals.len() > 1 && totals[1..].iter().all(|total| *total <= totals[0]), "{key}: {totals:?}");
    }
}

#[tokio::test]
async fn the_first_variant_is_the_one_nearest_to_two_megabits() {
    let library = Library::empty();
    let heavy = "-b:v 20M -maxrate 20M -bufsize 2M -x264-params filler=1";
    add(&library, "1280x720", &format!("-c:v libx264 -preset ultrafast -t 1 {heavy} a.mp4"));
    let variants = library.serve(&[]).viewer.master("a.mp4").await.unwrap().variants;
    let distances: Vec<f64> =
        variants.iter().map(|variant| (variant.average_bandwidth.unwrap() as f64 / 2e6).ln().abs()).collect();
    assert!(distances.len() > 3 && distances.iter().all(|distance| distances[0] <= *distance), "{variants:?}");
}

#[tokio::test]
async fn a_key_frame_that_is_not_an_idr_frame_starts_no_segment() {
    let library = Library::empty();
    let encode = "-preset ultrafast -g 999 -force_key_frames 13,17";
    ffmpeg(library.path(), &format!("-f lavfi -i testsrc2=s=160x90:r=30:d=18 {encode} a.mp4")).unwrap();
    // The index is made to list key frames at 0, 6 and 13 s. It counts frames from 1.
    let mut bytes = std::fs::read(library.file("a.mp4")).unwrap();
    let entries = bytes.windows(4).rposition(|name| name == b"stss").unwrap() + 12;
    bytes[entries..entries + 12].copy_from_slice(&[1, 181, 391].map(u32::to_be_bytes).concat());
    std::fs::write(library.file("a.mp4"), bytes).unwrap();

    let server = library.serve(&[]);
    let original = server.viewer.renditions("a.mp4").await.unwrap().remove(0);
    let segments = server.viewer.playlist(&original).await.unwrap().segments;
    assert!(original.is_original());
    assert_eq!(segments.iter().map(|(_, seconds)| *seconds).collect::<Vec<_>>(), [13.0, 5.0]);
}

#[tokio::test]
async fn one_damaged_timestamp_in_matroska_costs_at_most_its_own_packet() {
    let library = Library::empty();
    let inputs = "-f lavfi -i testsrc2=s=160x90:r=30:d=24 -f lavfi -i anoisesrc=r=48000:d=24";
    ffmpeg(library.path(), &format!("{inputs} {X264} -g 45 -sc_threshold 0 -c:a aac a.mkv")).unwrap();
    let packets = |key: &str, stream: &str| {
        let entries = format!("-select_streams {stream} -show_entries packet=pos,size,flags {key}");
        ffprobe(library.path(), &entries).unwrap()["packets"].as_array().unwrap().clone()
    };
    let video = packets("a.mkv", "v");
    let audio = packets("a.mkv", "a");
    let mut bytes = std::fs::read(library.file("a.mkv")).unwrap();
    // A block's timestamp follows its one byte of track number. This video packet is a key frame.
    for packet in [&video[225], &audio[330]] {
        bytes[packet["pos"].as_str().unwrap().parse::<usize>().unwrap() + 1] ^= 0x40;
    }
    std::fs::write(library.file("a.mkv"), bytes).unwrap();

    let server = library.serve(&[]);
    let renditions = server.viewer.renditions("a.mkv").await.unwrap();
    for (name, stream, expected) in [("original", "v", video.len()), ("audio-original", "a", audio.len() - 3)] {
        let rendition = renditions.iter().find(|each| each.name == name).unwrap();
        std::fs::write(library.file(name), server.viewer.watch(rendition).await.unwrap()).unwrap();
        // A packet of made-up silence has a size of one digit.
        let real = packets(name, stream).iter().filter(|packet| packet["size"].as_str().unwrap().len() > 1).count();
        assert!(real >= expected, "{name} has {real} of {expected} packets");
    }
}
