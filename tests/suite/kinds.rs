//! Plays one generated file of each kind that libraries hold.

use braidcast_bench::drive::ffmpeg;
use braidcast_tests::library::Library;
use braidcast_tests::pattern::{Expected, MARKS, Pattern};
use braidcast_tests::{info, problem};
use reqwest::Method;

const X264: &str = "-c:v libx264 -preset veryfast -pix_fmt yuv420p";
const X265: &str = "-c:v libx265 -preset ultrafast -x265-params log-level=none";
const VP9: &str = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8";

struct Kind {
    pattern: Pattern,
    expected: Expected,
    library: Library,
}

impl Kind {
    fn new() -> Self {
        Self { pattern: Pattern::default(), expected: Expected::lasting(6.5), library: Library::empty() }
    }

    /// Encodes the pattern; the last word of `options` names the file.
    fn encode(&self, options: &str) -> &Self {
        self.then(&format!("{} {options}", self.pattern.inputs()))
    }

    fn then(&self, arguments: &str) -> &Self {
        ffmpeg(self.library.path(), arguments).unwrap();
        self
    }

    fn edit(&self, key: &str, change: impl FnOnce(&mut Vec<u8>)) -> &Self {
        let mut bytes = std::fs::read(self.library.file(key)).unwrap();
        change(&mut bytes);
        std::fs::write(self.library.file(key), bytes).unwrap();
        self
    }

    /// Checks every rendition, and returns the video's `info`.
    async fn plays(&self, key: &str) -> serde_json::Value {
        let server = self.library.serve(&[]);
        self.expected.check(&server.viewer, key).await;
        info(&server.viewer, key).await
    }

    /// Decodes the largest quality with FFmpeg's `options`, and returns the frames.
    async fn shows(&self, key: &str, options: &str) -> Vec<u8> {
        let server = self.library.serve(&[]);
        let played = server.viewer.watch(&server.viewer.renditions(key).await.unwrap()[0]).await.unwrap();
        std::fs::write(self.library.file("played.mp4"), played).unwrap();
        ffmpeg(self.library.path(), &format!("-i played.mp4 {options} -f rawvideo -")).unwrap()
    }

    /// Expects the pattern without its first `seconds`.
    fn trimmed(seconds: f64) -> Self {
        let marks: Vec<f64> = MARKS.iter().map(|at| at - seconds).filter(|at| *at > 0.0).collect();
        Self {
            expected: Expected { flashes: marks.clone(), beeps: Some(marks), ..Expected::lasting(6.5 - seconds) },
            ..Self::new()
        }
    }
}

/// Kinds that differ only in how the pattern is encoded. The last word names the file.
macro_rules! plain_kinds {
    ($($name:ident: $options:literal,)*) => {$(
        #[tokio::test]
        async fn $name() {
            let options = format!($options);
            Kind::new().encode(&options).plays(options.rsplit(' ').next().unwrap()).await;
        }
    )*};
}

plain_kinds! {
    index_at_the_end: "{X264} -g 100 a.mp4",
    index_at_the_start: "{X264} -g 100 -movflags faststart a.mp4",
    negative_composition_offsets: "{X264} -g 100 -movflags negative_cts_offsets a.mp4",
    fragmented_mp4: "{X264} -g 45 -movflags frag_keyframe+delay_moov a.mp4",
    one_very_long_gop: "{X264} -g 9999 -sc_threshold 0 a.mp4",
    open_gops_h264: "{X264} -x264-params open-gop=1:keyint=60:scenecut=0:bframes=3:b-adapt=0 a.mp4",
    open_gops_hevc: "{X265}:keyint=50:scenecut=0 -pix_fmt yuv420p a.mp4",
    gradual_refresh: "{X264} -x264-params intra-refresh=1:keyint=60:bframes=0 a.mp4",
    matroska: "{X264} -g 50 -c:a aac a.mkv",
    matroska_with_vorbis: "{X264} -g 200 -c:a libvorbis a.mkv",
    webm: "{VP9} -pix_fmt yuv420p -g 50 -c:a libopus a.webm",
    browser_recording_without_index_or_duration: "-c:v libvpx -b:v 1M -qmax 10 -deadline realtime -pix_fmt yuv420p -g 50 -c:a libopus -live 1 a.webm",
    mpeg_ts: "{X264} -g 50 -c:a aac a.ts",
    mpeg_ts_starting_at_one_hour: "{X264} -g 50 -c:a mp2 -output_ts_offset 3600 a.ts",
    mpeg_ts_whose_clock_wraps: "{X264} -g 50 -c:a ac3 -output_ts_offset 95439 a.ts",
    mpeg_ps: "-c:v mpeg2video -q:v 3 -bf 2 -c:a mp2 a.mpg",
    avi: "-c:v mpeg4 -q:v 3 -bf 2 -c:a libmp3lame a.avi",
    avi_of_jpegs_and_pcm: "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p -c:a pcm_s16le a.avi",
    flv: "{X264} -g 50 -c:a aac a.flv",
    full_range: "{X264} -vf scale=out_range=pc -color_range pc a.mp4",
    bt709_in_a_small_video: "{X264} -vf scale=out_color_matrix=bt709 -colorspace bt709 a.mp4",
    full_range_that_only_the_container_states: "-c:v ffv1 -vf scale=out_range=pc,format=yuv420p -color_range pc -c:a flac a.mkv",
    ten_bit: "{VP9} -pix_fmt yuv420p10le -c:a libopus a.webm",
    four_four_four: "-c:v libx264 -preset veryfast -pix_fmt yuv444p a.mp4",
    paletted_avi: "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse -c:v rawvideo -c:a pcm_s16le a.avi",
    paletted_avi_whose_colours_change: "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1 -c:v rawvideo -c:a pcm_s16le a.avi",
    rgb: "-c:v png -c:a pcm_s24be a.mov",
    surround_with_speech_in_the_centre: "{X264} -af pan=5.1|FC=c0 -c:a ac3 a.mkv",
    variable_frame_rate: "{X264} -vf select='lt(t,1.5)+gt(t,2.3)*not(mod(n,2))*(lt(t,2.7)+gt(t,4.5))' -fps_mode vfr a.mp4",
    extension_in_capitals: "{X264} A.MOV",
}

#[tokio::test]
async fn a_name_with_spaces_signs_and_other_scripts() {
    let kind = Kind::new();
    let key = "Zoë’s talks/100% #1 + 東京? <a href=\"x\">&%2F.Mp4";
    kind.library.add(key, &kind.pattern, "");
    assert_eq!(kind.plays(key).await["key"], key);
}

#[tokio::test]
async fn every_rotation_and_mirror() {
    let stored_and_tagged = [
        ("transpose=clock", "90"),
        ("hflip,vflip", "180"),
        ("transpose=cclock", "270"),
        ("hflip", "0 -display_hflip"),
        ("vflip", "180 -display_hflip"),
        ("hflip,transpose=clock", "90 -display_hflip"),
        ("hflip,transpose=cclock", "270 -display_hflip"),
    ];
    for (stored, tag) in stored_and_tagged {
        let kind = Kind {
            pattern: Pattern { seconds: 1.5, ..Pattern::default() },
            expected: Expected::lasting(1.5),
            ..Kind::new()
        };
        kind.encode(&format!("{X264} -vf {stored} stored.mp4"))
            .then(&format!("-display_rotation {tag} -i stored.mp4 -c copy a.mov"));
        kind.plays("a.mov").await;
    }
}

#[tokio::test]
async fn ntsc_rate_with_audio_at_44_khz() {
    let kind = Kind { pattern: Pattern { fps: "30000/1001", sample_rate: 44100, ..Pattern::default() }, ..Kind::new() };
    let info = kind.encode(&format!("{X264} -c:a aac a.mkv")).plays("a.mkv").await;
    assert_eq!(info["video"]["fps"], 30000.0 / 1001.0);
}

#[tokio::test]
async fn fragmented_mp4_that_keeps_sync_by_stretching_its_first_audio_packet() {
    let kind = Kind { pattern: Pattern { fps: "24", ..Pattern::default() }, ..Kind::new() };
    kind.encode(&format!("{X264} -g 48 -movflags frag_keyframe+empty_moov a.mp4")).plays("a.mp4").await;
}

#[tokio::test]
async fn audio_at_other_rates() {
    for sample_rate in [8000, 22050, 32000, 96000] {
        Kind { pattern: Pattern { sample_rate, ..Pattern::default() }, ..Kind::new() }
            .encode(&format!("{X264} -c:a flac a.mkv"))
            .plays("a.mkv")
            .await;
    }
}

#[tokio::test]
async fn sixty_frames_a_second_and_half_that_below() {
    let mut kind = Kind::new();
    kind.pattern.size = "640x360";
    kind.pattern.fps = "60";
    kind.expected.resolution = Some("640x360");
    let info = kind.encode(&format!("{X264} -g 125 -sc_threshold 0 a.mkv")).plays("a.mkv").await;
    let rates: Vec<_> = info["qualities"].as_array().unwrap().iter().map(|quality| &quality["fps"]).collect();
    assert_eq!(rates, [60.0, 60.0, 30.0], "they are the original's, 360p's and 240p's");
}

#[tokio::test]
async fn an_edit_list_that_cuts_into_a_gop() {
    for seconds in [0.7, 1.9] {
        let trim = format!("-ss {seconds} -i whole.mp4 -c copy a.mp4");
        Kind::trimmed(seconds).encode(&format!("{X264} -g 100 whole.mp4")).then(&trim).plays("a.mp4").await;
    }
}

#[tokio::test]
async fn video_that_starts_late_is_held_from_the_start() {
    let mut kind = Kind::new();
    kind.expected =
        Expected { flashes: MARKS.map(|at| at + 0.6).into(), tone: vec![0.1..6.3; 1], ..Expected::lasting(7.1) };
    kind.encode(&format!("{X264} both.mp4"))
        .then("-itsoffset 0.6 -i both.mp4 -i both.mp4 -map 0:v -map 1:a -c copy a.mp4")
        .plays("a.mp4")
        .await;
}

#[tokio::test]
async fn audio_that_starts_late_and_outlasts_the_video() {
    let mut kind = Kind::new();
    let beeps = Some(MARKS.map(|at| at + 1.2).into());
    kind.expected = Expected { beeps, tone: vec![1.3..7.5; 1], silence: vec![0.0..1.1; 1], ..Expected::lasting(7.7) };
    kind.expected.original_seconds = 6.5;
    kind.encode(&format!("{X264} both.mp4"))
        .then("-i both.mp4 -itsoffset 1.2 -i both.mp4 -map 0:v -map 1:a -c copy a.mkv")
        .plays("a.mkv")
        .await;
}

#[tokio::test]
async fn audio_that_ends_early() {
    let mut kind = Kind::new();
    kind.pattern.audio_seconds = Some(3.0);
    kind.expected = Expected {
        beeps: Some(MARKS[..2].into()),
        tone: vec![0.1..2.9; 1],
        silence: vec![3.1..6.4; 1],
        ..kind.expected
    };
    kind.encode(&format!("{X264} a.mp4")).plays("a.mp4").await;
}

#[tokio::test]
async fn audio_that_ends_before_a_matroska_files_last_key_frame() {
    let mut kind = Kind::new();
    kind.pattern.seconds = 12.5;
    kind.pattern.audio_seconds = Some(9.0);
    kind.expected = Expected { tone: vec![0.1..8.9; 1], silence: vec![9.1..12.4; 1], ..Expected::lasting(12.5) };
    kind.encode(&format!("{X264} -g 60 -c:a aac a.mkv")).plays("a.mkv").await;
}

#[tokio::test]
async fn containers_that_leave_timestamps_out_keep_their_frame_rate() {
    for options in [
        "-c:v mpeg4 -q:v 3 -bf 1 a.avi",
        "-c:v mpeg4 -q:v 3 -bf 2 a.avi",
        "-c:v libx264 -pix_fmt yuv420p -g 40 -c:a ac3 a.vob",
    ] {
        let kind = Kind { pattern: Pattern { fps: "25", ..Pattern::default() }, ..Kind::new() };
        assert_eq!(
            kind.encode(options).plays(options.rsplit(' ').next().unwrap()).await["video"]["fps"],
            25.0,
            "{options}"
        );
    }
}

#[tokio::test]
async fn a_screen_recording_that_idles_at_first_keeps_its_later_frames() {
    let kind = Kind {
        pattern: Pattern { seconds: 30.0, ..Pattern::default() },
        expected: Expected::lasting(30.0),
        ..Kind::new()
    };
    let info = kind
        .encode(&format!("{X264} -vf select='gte(t,26)+not(mod(n,6))' -fps_mode vfr -c:a aac a.mkv"))
        .plays("a.mkv")
        .await;
    assert_eq!(info["video"]["fps"], 30.0);
}

#[tokio::test]
async fn one_damaged_timestamp() {
    // In an MPEG-TS, a video packet's timestamp lies nine bytes after its start code.
    for (byte, bit) in [(2, 0x10), (1, 0x40)] {
        let kind = Kind::new();
        kind.encode(&format!("{X264} -g 45 -bf 0 -c:a aac a.ts")).edit("a.ts", |bytes| {
            let (at, _) = bytes.windows(4).enumerate().filter(|(_, start)| *start == [0, 0, 1, 0xe0]).nth(100).unwrap();
            bytes[at + 9 + byte] ^= bit;
        });
        kind.plays("a.ts").await;
    }
}

#[tokio::test]
async fn a_shape_that_changes_at_the_same_size_gets_bars() {
    let kind = Kind::new();
    let white = "-f lavfi -i color=white:s=320x240:d=2 -c:v mpeg2video";
    kind.then(&format!("{white} -aspect 4:3 a.ts")).then(&format!("{white} -aspect 16:9 wide.ts"));
    kind.edit("a.ts", |bytes| bytes.extend(std::fs::read(kind.library.file("wide.ts")).unwrap()));
    let top_and_middle = kind.shows("a.ts", "-vf scale=1:24:flags=area,format=gray").await;
    let rows = |frame: usize| [0, 12].map(|row| top_and_middle[frame * 24 + row] > 128);
    assert_eq!([rows(10), rows(90)], [[true, true], [false, true]]);
}

#[tokio::test]
async fn a_gap_in_the_audio() {
    for key in ["a.mp4", "a.mkv", "a.ts"] {
        let mut kind = Kind::new();
        kind.expected.tone = vec![0.1..2.9, 4.0..6.3];
        kind.expected.silence = vec![3.1..3.8; 1];
        kind.encode(&format!("{X264} whole.mp4"));
        kind.then(&format!("-i whole.mp4 -c copy -bsf:a noise=drop='between(pts*tb\\,3\\,3.9)' {key}"))
            .plays(key)
            .await;
    }
}

#[tokio::test]
async fn no_audio() {
    let mut kind = Kind::new();
    kind.expected.beeps = None;
    kind.encode(&format!("{X264} -an a.mp4")).plays("a.mp4").await;
}

#[tokio::test]
async fn audio_alone() {
    for key in ["a.m4a", "a.mp3", "a.flac", "a.wav", "a.ogg", "a.opus", "a.aac"] {
        let mut kind = Kind::new();
        kind.expected.resolution = None;
        kind.encode(&format!("-vn {key}")).plays(key).await;
    }
}

#[tokio::test]
async fn cover_art_is_no_video() {
    for key in ["a.mp3", "a.m4a"] {
        let mut kind = Kind::new();
        kind.expected.resolution = None;
        kind.encode("-an -frames:v 1 cover.png").encode("-vn audio.wav");
        kind.then(&format!("-i audio.wav -i cover.png -map 0 -map 1 -c:v copy -disposition:v attached_pic {key}"))
            .plays(key)
            .await;
    }
}

#[tokio::test]
async fn video_that_grows_midway_is_offered_at_its_larger_size() {
    for key in ["a.ts", "a.mkv", "a.flv", "a.mp4"] {
        let mut kind = Kind::new();
        // This MP4 has only one set of headers, so the probe reads only its start and misses the larger size.
        kind.expected.resolution = Some(if key == "a.mp4" { "320x180" } else { "426x240" });
        kind.encode(&format!("{X264} -g 45 -bf 0 -an -t 3 first.ts")).encode("-vn audio.m4a");
        kind.encode(&format!("{X264} -g 45 -bf 0 -an -ss 3 -s 480x240 second.ts"));
        std::fs::write(kind.library.file("list"), "file first.ts\nfile second.ts").unwrap();
        kind.then(&format!("-f concat -i list -i audio.m4a -c copy {key}")).plays(key).await;
    }
}

#[tokio::test]
async fn recordings_that_were_joined_with_their_clocks_restarting() {
    let mut kind = Kind::new();
    kind.expected.tone = vec![0.1..3.3, 3.7..6.3];
    kind.encode(&format!("{X264} -g 45 -t 3.5 a.ts")).encode(&format!("{X264} -g 45 -ss 3.5 second.ts"));
    kind.edit("a.ts", |bytes| bytes.extend(std::fs::read(kind.library.file("second.ts")).unwrap())).plays("a.ts").await;
}

#[tokio::test]
async fn recordings_that_were_joined_with_other_stream_numbers() {
    let mut kind = Kind::new();
    kind.expected.tone = vec![0.1..3.3, 3.7..6.3];
    let renumbered = "-streamid 0:600 -streamid 1:601 -mpegts_pmt_start_pid 700 -mpegts_service_id 9";
    kind.encode(&format!("{X264} -g 45 -t 3.5 a.ts")).then("-i a.ts -c copy mixed.ts");
    kind.encode(&format!("{X264} -g 45 -ss 3.5 {renumbered} second.ts"));
    kind.encode(&format!("-c:v mpeg2video -ss 3.5 {renumbered} other.ts"));
    for (key, second) in [("a.ts", "second.ts"), ("mixed.ts", "other.ts")] {
        kind.edit(key, |bytes| bytes.extend(std::fs::read(kind.library.file(second)).unwrap()));
    }
    assert_eq!(kind.plays("a.ts").await["audio_tracks"].as_array().unwrap().len(), 1);
    let server = kind.library.serve(&[]);
    let (status, cause) = problem(server.viewer.request(Method::GET, "v1/videos/mixed.ts/master.m3u8")).await;
    assert!(status == 422 && cause.contains("changes from h264 to mpeg2video"), "{cause}");
}

#[tokio::test]
async fn cropping_that_only_the_container_states() {
    let kind = Kind::new();
    kind.encode(&format!("{X264} -g 60 -vf pad=480:240:150:50 a.mp4")).edit("a.mp4", |bytes| {
        let find = |bytes: &[u8], from: usize, kind: &str| {
            from + bytes[from..].windows(4).position(|name| name == kind.as_bytes()).unwrap() - 4
        };
        // The box holds the cropped size and then the offset of its centre, as fractions.
        let clap = [40, u32::from_be_bytes(*b"clap"), 320, 1, 180, 1, 70, 1, 20, 1].map(u32::to_be_bytes).concat();
        let mut at = bytes.windows(4).rposition(|name| name == b"moov").unwrap();
        for outer in ["moov", "trak", "mdia", "minf", "stbl", "stsd", "avc1"] {
            at = find(bytes, at, outer);
            let size = bytes[at..].first_chunk_mut().unwrap();
            *size = (u32::from_be_bytes(*size) + 40).to_be_bytes();
        }
        let at = find(bytes, at, "avcC");
        bytes.splice(at..at, clap);
    });
    assert_eq!(kind.plays("a.mp4").await["qualities"][0]["copied"], false);
    kind.then("-i a.mp4 -c copy a.mkv").plays("a.mkv").await;
}

#[tokio::test]
async fn anamorphic_and_odd_sizes() {
    for (filter, resolution) in [("scale=240:180,setsar=4/3", "320x180"), ("scale=321:181,setsar=1", "320x180")] {
        let mut kind = Kind::new();
        kind.expected.resolution = Some(resolution);
        kind.encode(&format!("-c:v libx264 -preset veryfast -pix_fmt yuv444p -vf {filter} a.mkv")).plays("a.mkv").await;
    }
}

#[tokio::test]
async fn interlaced_frames_lose_their_combing() {
    let mut kind = Kind::new();
    kind.pattern.fps = "50";
    let interlace = "-vf interlace=lowpass=0 -flags +ildct+ilme -c:v mpeg2video -q:v 2";
    kind.encode(&format!("{interlace} -c:a mp2 a.ts")).plays("a.ts").await;

    // This bar moves fast, so the two fields of every frame show it in different places.
    kind.then(&format!(
        "-f lavfi -i color=s=320x180:r=50:d=1,drawbox=w=40:t=fill:c=white,scroll=h=0.04 {interlace} bar.ts"
    ));
    let tenth = "-vf select=eq(n\\,10),format=gray -frames:v 1";
    let combing =
        |grey: Vec<u8>| grey.iter().zip(&grey[320..]).filter(|(above, below)| above.abs_diff(**below) > 100).count();
    let before = combing(ffmpeg(kind.library.path(), &format!("-i bar.ts {tenth} -f rawvideo -")).unwrap());
    let after = combing(kind.shows("bar.ts", tenth).await);
    assert!(before > 2000 && after < 50, "{after} against {before}");
}

#[tokio::test]
async fn hdr_is_tone_mapped() {
    // These are BT.709's primaries and white at 203 nits, as BT.2020 signals.
    let signals = [
        ("smpte2084", [0x885338, 0x779258, 0x4a3291, 0x949494]),
        ("arib-std-b67", [0xb54421, 0x86bb44, 0x3b1ed0, 0xbfbfbf]),
    ];
    for (transfer, colours) in signals {
        let mut kind = Kind::new();
        kind.pattern.colours = colours;
        kind.expected.colours = [0xe30000, 0x00e300, 0x0000e3];
        kind.expected.colour_error = 60;
        let tags = format!("setparams=color_primaries=bt2020:color_trc={transfer}");
        let info = kind
            .encode(&format!("{X265} -vf scale=out_color_matrix=bt2020nc,format=yuv420p10le,{tags} a.mov"))
            .plays("a.mov")
            .await;
        assert_eq!(info["video"]["hdr"], true);
    }
}

#[tokio::test]
async fn a_few_damaged_packets() {
    for (key, container) in [("a.mp4", "mp4"), ("a.ts", "ts"), ("a.mkv", "mkv")] {
        let mut kind = Kind::new();
        kind.expected.tone = vec![0.1..3.2, 3.95..6.3];
        let noise = |from: f64, to: f64| format!("noise=amount='4*between((pts-startpts)*tb\\,{from}\\,{to})'");
        kind.encode(&format!("{X264} -g 45 -sc_threshold 0 -bf 0 -c:a aac whole.{container}"));
        kind.expected.damaged = 2.9..3.0;
        kind.expected.are_originals_clean = false;
        kind.then(&format!(
            "-i whole.{container} -c copy -bsf:v {} -bsf:a {} {key}",
            noise(2.92, 2.98),
            noise(3.3, 3.35)
        ))
        .plays(key)
        .await;
    }
}

#[tokio::test]
async fn clips_shorter_than_a_segment_or_a_frame_longer_than_two() {
    for seconds in [0.4, 4.04] {
        let kind = Kind {
            pattern: Pattern { seconds, fps: "25", ..Pattern::default() },
            expected: Expected::lasting(seconds),
            ..Kind::new()
        };
        kind.encode(&format!("{X264} -g 50 a.mp4")).plays("a.mp4").await;
    }
}

#[tokio::test]
async fn noise_stays_under_the_stated_bandwidth() {
    let mut kind = Kind::new();
    kind.pattern.size = "640x360";
    kind.expected.resolution = Some("640x360");
    kind.expected.colour_error = 70;
    kind.expected.are_originals_clean = false;
    kind.encode("-vf format=yuv420p,noise=c0s=30:c0f=t -c:v libx264 -preset ultrafast -crf 18 a.mp4")
        .plays("a.mp4")
        .await;
}
