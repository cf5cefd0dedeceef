//! The names that a player's menu shows for audio and subtitle tracks.

use braidcast_media::Label;

pub fn audio_names(labels: &[&Label]) -> Vec<String> {
    names(labels.iter().copied(), if labels.len() == 1 { "Main" } else { "Audio" })
}

pub fn subtitle_names<'a>(labels: impl Iterator<Item = &'a Label>) -> Vec<String> {
    names(labels, "Subtitles")
}

/// RFC 8216 requires the names in a group to differ, and has no way to escape a double quote.
fn names<'a>(labels: impl Iterator<Item = &'a Label>, unnamed: &str) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for label in labels {
        let name = label.name().unwrap_or(unnamed.into()).replace('"', "'");
        let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name} {number}")));
        names.extend(candidates.find(|candidate| !names.contains(candidate)));
    }
    names
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn any_titles_give_names_that_differ_and_stay_inside_their_quotes() {
        let mut random = fastrand::Rng::with_seed(11);
        let parts = ["", "a", " 2", "\"", "'", "\n", "\r", "Audio", "東"];
        for _ in 0..300 {
            let mut label = |_| {
                let title = [(); 2].map(|()| random.choice(parts).unwrap()).concat();
                Label::tagged(random.choice([None, Some("en")]).unwrap(), Some(&title))
            };
            let names = names((0..12).map(&mut label).collect::<Vec<_>>().iter(), "Audio");
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), 12);
            assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['"', '\n', '\r'])), "{names:?}");
        }
    }
}
