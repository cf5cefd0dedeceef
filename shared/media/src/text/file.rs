//! Reads SRT, WebVTT and ASS files, and tolerates common faults. The content decides the format, never the file name.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use super::{Cue, Markup};

pub const FILE_EXTENSIONS: [&str; 4] = ["srt", "vtt", "ass", "ssa"];

const ARROW: &str = "-->";
const WEBVTT_SETTINGS: [&str; 5] = ["line:", "position:", "size:", "align:", "vertical:"];
/// The fields of an ASS file that has no `Format` line.
const ASS_FIELDS: &str = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text";

/// Decodes by the byte order mark, or else guesses the encoding as a browser would. Many subtitles are not UTF-8.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let encoding: &encoding_rs::Encoding = detector.guess(None, Utf8Detection::Allow);
    encoding.decode(bytes).0
}

/// Returns the cues in order of time, or what is wrong with the file.
pub fn read_file(bytes: &[u8]) -> Result<Vec<Cue>, String> {
    let text = decode(bytes).replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    if text.trim_end_matches('\0').contains('\0') {
        return Err("it is not text, or is UTF-16 without a byte order mark: save it as UTF-8".into());
    }
    // Concatenated files have byte order marks in the middle, and DOS ended a file with Ctrl-Z.
    let blank = |letter: char| letter.is_whitespace() || letter.is_control() || letter == '\u{feff}';
    let lines: Vec<&str> = text.lines().map(|line| line.trim_matches(blank)).collect();
    let is_ass = lines.iter().any(|line| line.eq_ignore_ascii_case("[Events]"));
    let mut cues = if is_ass { read_ass(&lines)? } else { read_blocks(&lines)? };
    if cues.is_empty() {
        return Err("it holds no subtitles in SRT, WebVTT or ASS".into());
    }
    cues.sort_by_key(|cue| cue.shown.start);
    Ok(cues)
}

/// Parses `1:02:03,456` or `02:03.45`.
fn time(text: &str) -> Option<Duration> {
    let (clock, fraction) = text.trim().split_once([',', '.']).unwrap_or((text.trim(), "0"));
    let parts: Vec<u32> = clock.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    if !(2..=3).contains(&parts.len()) || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let milliseconds = format!("{fraction:0<3.3}").parse().ok()?;
    let seconds = parts.iter().fold(0, |seconds, part| seconds * 60 + u64::from(*part));
    Some(Duration::from_secs(seconds) + Duration::from_millis(milliseconds))
}

fn span(line: usize, start: &str, end: &str) -> Result<Range<Duration>, String> {
    let fault = |text: &str| {
        format!("line {}: {:?} is not a time such as 00:01:02,500", line + 1, format!("{:.40}", text.trim()))
    };
    let [start, end] = [start, end].map(|text| time(text).ok_or_else(|| fault(text)));
    Ok(start?..end?)
}

/// Reads SRT or WebVTT. Each cue is a line of times, with text below it and perhaps a number above it.
fn read_blocks(lines: &[&str]) -> Result<Vec<Cue>, String> {
    let is_webvtt = lines.iter().find(|line| !line.is_empty()).is_some_and(|line| line.starts_with("WEBVTT"));
    let is_times = |line: &str| {
        line.split_once(ARROW).is_some_and(|(start, _)| {
            start.contains(':') && start.trim_start_matches('-').starts_with(|first: char| first.is_ascii_digit())
        })
    };
    let starts: Vec<usize> = (0..lines.len()).filter(|at| is_times(lines[*at])).collect();
    let mut cues = Vec::new();
    for (&at, &next) in starts.iter().zip(starts.iter().skip(1).chain([&lines.len()])) {
        let (start, rest) = lines[at].split_once(ARROW).expect("it is a line of times");
        let mut words = rest.split_whitespace();
        let shown = span(at, start, words.next().unwrap_or_default())?;
        let mut text: Vec<&str> = lines[at + 1..next].to_vec();
        if is_webvtt {
            // A blank line ends a WebVTT cue, and notes or styles may follow. In SRT it may be part of the text.
            text.truncate(text.iter().position(|line| line.is_empty()).unwrap_or(text.len()));
        } else if next < lines.len() {
            let numbered = text.iter().rposition(|line| !line.is_empty()).filter(|last| {
                text[*last].parse::<u64>().is_ok() && (last + 1 == text.len() || text[..*last].last() == Some(&""))
            });
            text.truncate(numbered.unwrap_or(text.len()));
        }
        let is_setting =
            |word: &&str| WEBVTT_SETTINGS.iter().any(|name| word.starts_with(name)) && !word.contains(ARROW);
        cues.extend(Cue::new(shown, &text.join("\n"), Markup::Tags).map(|mut cue| {
            cue.settings.extend(words.filter(is_setting).flat_map(|setting| [" ", setting]));
            cue
        }));
    }
    Ok(cues)
}

fn read_ass(lines: &[&str]) -> Result<Vec<Cue>, String> {
    const WANTED: [&str; 3] = ["Start", "End", "Text"];
    let layout = |fields: &str| {
        let place = |name: &str| fields.split(',').position(|field| field.trim().eq_ignore_ascii_case(name));
        (fields.split(',').count(), WANTED.map(place))
    };
    let (mut count, mut places) = layout(ASS_FIELDS);
    let mut cues = Vec::new();
    for (at, line) in lines.iter().enumerate().skip_while(|(_, line)| !line.eq_ignore_ascii_case("[Events]")) {
        let Some((kind, values)) = line.split_once(':') else { continue };
        if kind.eq_ignore_ascii_case("Format") {
            (count, places) = layout(values);
        } else if kind.eq_ignore_ascii_case("Dialogue") {
            let [start, end, text] = [0, 1, 2].map(|wanted| {
                // The text comes last, and keeps its commas.
                let value = places[wanted].and_then(|place| values.splitn(count, ',').nth(place));
                value.ok_or_else(|| format!("line {} has no {} field", at + 1, WANTED[wanted]))
            });
            cues.extend(Cue::new(span(at, start?, end?)?, text?, Markup::Ass));
        }
    }
    Ok(cues)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::webvtt;

    const SRT: &str = "1\n00:00:01,000 --> 00:00:02,500\nÇa va très bien, <i>merci</i>.\nÀ bientôt à l'école\n\n\
        2\n01:00:03,000 --> 01:00:04,000\n1984\n";

    fn read(bytes: &[u8]) -> String {
        let file = webvtt(&read_file(bytes).unwrap(), Duration::ZERO..Duration::MAX);
        file.split_once("\n\n").unwrap().1.trim_end().into()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_cues() {
        let vtt = "WEBVTT\n\nNOTE a\n\nfirst\n00:01.000 --> 00:02.500\nÇa va très bien, <i>merci</i>.\n\
            À bientôt à l'école\n\nNOTE b\n\nlast\n1:00:03.000 --> 1:00:04.000\n1984";
        let ass = "[V4+ Styles]\nFormat: Name\n[Events]\nFormat: Start, End, Text\nComment: 0:00:00.00,0:00:09.00,no\n\
            Dialogue: 1:00:03.00,1:00:04.00,1984\n\
            Dialogue: 0:00:01.00,0:00:02.50,Ça va très bien, {\\i1}merci{\\i0}.\\NÀ bientôt à l'école";
        let expected = SRT.replace(",000", ".000").replace(",500", ".500").replace("\n2\n", "\n");
        for text in [SRT, vtt, ass, &SRT.replace("\n\n", "\n"), &SRT.replace('\n', "\n\n")] {
            let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let little_end = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big_end = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            let latin = text.chars().map(|letter| letter as u8).collect();
            for bytes in [text.into(), text.replace('\n', "\r").into_bytes(), marked.into(), little_end, big_end, latin]
            {
                assert_eq!(read(&bytes), expected[2..].trim_end(), "{text}");
            }
        }
    }

    #[test]
    fn a_broken_file_is_refused_with_the_cause() {
        let fault = |bytes: &[u8]| read_file(bytes).unwrap_err();
        assert!(fault(SRT.replace("02,500", "2s").as_bytes()).starts_with("line 2: \"00:00:2s\" is not a time"));
        assert!(fault(b"<html>Not found</html>").contains("no subtitles"));
        assert!(fault(&SRT.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).contains("UTF-16"));
    }

    #[test]
    fn a_window_holds_every_cue_that_shows_in_it() {
        let cues = read_file(SRT.as_bytes()).unwrap();
        let count = |from, to| webvtt(&cues, Duration::from_secs(from)..Duration::from_secs(to)).matches(ARROW).count();
        assert_eq!([count(0, 1), count(0, 2), count(2, 10), count(10, 20)], [0, 1, 1, 0]);
    }

    #[test]
    fn what_is_read_of_any_file_is_webvtt_that_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(16);
        let parts = "\n|\n\n|\r|7|word|é|-->|:|,|NOTE|WEBVTT\n| line:0|\n00:01,5 --> 00:02,5\n|\n1:02:03.004 --> 4294967295:0:0|\
            \n[Events]\n|\nFormat: End, Start, Text\n|\nDialogue: 0:0:9,0:0:1,|\nDialogue: 0,0:0:1,0:0:2,,,,,,,|&|<";
        let parts: Vec<&str> = parts.split('|').collect();
        let mut readable = 0;
        for _ in 0..3000 {
            let text: String = (0..random.u8(..12)).map(|_| *random.choice(&parts).unwrap()).collect();
            let Ok(cues) = read_file(text.as_bytes()) else { continue };
            let written = webvtt(&cues, Duration::ZERO..Duration::MAX);
            assert!(cues.is_sorted_by_key(|cue| cue.shown.start));
            assert_eq!(written.matches(ARROW).count(), cues.len(), "{text:?}");
            assert_eq!(written.trim_end().matches("\n\n").count(), cues.len(), "{text:?}");
            if !written.contains("[Events]") {
                assert_eq!(read_file(written.as_bytes()).unwrap(), cues, "{text:?}");
            }
            readable += 1;
        }
        assert!(readable > 100, "{readable}");
    }
}
