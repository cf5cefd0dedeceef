//! What an audio or subtitle track is called in a player's menu.

use isolang::Language;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_TITLE_CHARS;

/// Maps the codes of ISO 639-2/B, which Matroska and MPEG-TS use, to ISO 639-3 where the two differ.
const BIBLIOGRAPHIC: &str = "alb:sqi arm:hye baq:eus bur:mya chi:zho cze:ces dut:nld fre:fra geo:kat ger:deu gre:ell \
    ice:isl mac:mkd mao:mri may:msa per:fas rum:ron slo:slk tib:bod wel:cym";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// A language tag, as in RFC 5646.
    pub language: Option<String>,
    pub title: Option<String>,
    /// The subtitles cover only the lines that a speaker of this language would not understand.
    pub forced: bool,
    pub hard_of_hearing: bool,
}

/// Looks a language up by its code of two or three letters, or by its English name.
fn language_of(word: &str) -> Option<Language> {
    let word = word.to_ascii_lowercase();
    let code = BIBLIOGRAPHIC.split(' ').find_map(|pair| pair.strip_prefix(&word)?.strip_prefix(':')).unwrap_or(&word);
    let name = word.clone();
    let named = || Language::match_names(move |known| known.eq_ignore_ascii_case(&name)).next();
    Language::from_639_1(code).or(Language::from_639_3(code)).or_else(named).filter(|found| *found != Language::Und)
}

/// Returns the language, and the whole tag in its shortest form: `por_br` becomes `pt-BR`.
fn parse_tag(text: &str) -> Option<(Language, String)> {
    let mut parts = text.trim().split(['-', '_']);
    let language = language_of(parts.next()?)?;
    let mut tag = language.to_639_1().unwrap_or(language.to_639_3()).to_owned();
    for part in parts {
        let fits = (2..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let (capitals, rest) = fits.then(|| part.split_at(if part.len() == 4 { 1 } else { part.len() }))?;
        tag += &format!("-{}{}", capitals.to_ascii_uppercase(), rest.to_ascii_lowercase());
    }
    Some((language, tag))
}

impl Label {
    /// Builds a label from a container's tags.
    pub fn tagged(language: Option<&str>, title: Option<&str>) -> Self {
        let printable = |letter: char| if letter.is_control() { ' ' } else { letter };
        let title = title.map(|title| title.chars().take(MAX_TITLE_CHARS).map(printable).collect::<String>());
        Self {
            language: language.and_then(parse_tag).map(|(_, tag)| tag),
            title: title.map(|title| title.trim().to_owned()).filter(|title| !title.is_empty()),
            ..Self::default()
        }
    }

    /// Builds a label from the part of a subtitle file's name that follows the video's name, such as `pt-BR.forced`.
    pub fn of_file_name(addition: &str) -> Self {
        let mut language = None;
        let mut others = Vec::new();
        let mut forced = false;
        let mut hard_of_hearing = false;
        // Almost any three letters are some language's code, so only languages with a two-letter code count here.
        let is_language = |word| parse_tag(word).is_some_and(|(language, _)| language.to_639_1().is_some());
        for word in addition.split('.') {
            match word.to_ascii_lowercase().as_str() {
                "" | "default" => {}
                _ if language.is_none() && is_language(word) => language = Some(word),
                "forced" => forced = true,
                "sdh" | "cc" | "hi" => hard_of_hearing = true,
                _ => others.push(word),
            }
        }
        Self { forced, hard_of_hearing, ..Self::tagged(language, Some(&others.join(" "))) }
    }

    /// Returns the language's English name, followed by whatever sets the track apart from others in that language.
    pub fn name(&self) -> Option<String> {
        let (language, region) = self.language.as_deref().map(|tag| tag.split_once('-').unwrap_or((tag, ""))).unzip();
        let language = language.and_then(language_of).map(|language| language.to_name());
        let says =
            |word: &str| self.title.as_ref().is_some_and(|title| title.to_lowercase().contains(&word.to_lowercase()));
        let words = [language, region, self.forced.then_some("forced"), self.hard_of_hearing.then_some("SDH")];
        let [language, region, forced, sdh] = words.map(|word| word.filter(|word| !word.is_empty() && !says(word)));
        let parts: Vec<&str> = [language, self.title.as_deref(), region, forced, sdh].into_iter().flatten().collect();
        let (first, rest) = parts.split_first()?;
        Some(if rest.is_empty() { first.to_string() } else { format!("{first} ({})", rest.join(", ")) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(label: Label) -> String {
        format!("{}: {}", label.language.as_deref().unwrap_or("-"), label.name().unwrap_or_default())
    }

    #[test]
    fn containers_name_languages_in_three_ways() {
        let tagged = |language, title| shown(Label::tagged(Some(language), title));
        assert_eq!(["ger", "deu", "DE"].map(|code| tagged(code, None)), ["de: German"; 3]);
        assert_eq!(tagged("eng", Some("Commentary\n")), "en: English (Commentary)");
        assert_eq!(tagged("eng", Some("English 5.1")), "en: English 5.1");
        assert_eq!(tagged("fil", None), "fil: Filipino");
        assert_eq!(["und", "", "en\"x", "en-\"x"].map(|code| tagged(code, None)), ["-: "; 4]);
    }

    #[test]
    fn a_file_name_gives_language_and_kind() {
        let named = |addition| shown(Label::of_file_name(addition));
        assert_eq!(named("pt_br.forced"), "pt-BR: Portuguese (BR, forced)");
        assert_eq!(named("SDH.English"), "en: English (SDH)");
        assert_eq!([named("hi"), named("en.hi")], ["hi: Hindi", "en: English (SDH)"]);
        assert_eq!([named("old.notes"), named("")], ["-: old notes", "-: "]);
    }

    #[test]
    fn any_name_gives_a_tag_that_is_safe_in_a_playlist_and_reads_back() {
        let mut random = fastrand::Rng::with_seed(20);
        let parts = ["en", "ger", "French", "Hant", "br", "419", "forced", ".", ".", "-", "_", "é", "\"", " "];
        for _ in 0..300 {
            let addition: String = (0..random.u8(..6)).map(|_| random.choice(parts).unwrap()).collect();
            let Some(tag) = Label::of_file_name(&addition).language else { continue };
            assert!(tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'), "{addition:?}");
            assert_eq!(Label::tagged(Some(&tag), None).language, Some(tag));
        }
    }
}
