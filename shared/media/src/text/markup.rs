//! Converts a cue's text to WebVTT. It keeps italics, bold and underlining, drops other styling, and escapes the rest.

const KEPT_TAGS: [&str; 3] = ["i", "b", "u"];
const DROPPED_TAGS: [&str; 8] = ["font", "span", "s", "c", "v", "lang", "ruby", "rt"];
/// The ASS overrides that align a cue at the top. SRT files use them too.
const AT_TOP: [&str; 3] = ["an7", "an8", "an9"];
/// The search for the end of a tag or entity stops here, so that a text full of `<` does not take quadratic time.
const LONGEST_TAG: usize = 400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Markup {
    /// SRT and WebVTT: tags as in HTML.
    Tags,
    /// Overrides in braces, and `\N` for a new line.
    Ass,
}

#[derive(Default)]
struct Writer {
    text: String,
    open: Vec<&'static str>,
    /// Whether the text holds anything but white space and tags.
    shows: bool,
    /// In ASS's drawing mode the text is the outline of a shape.
    drawing: bool,
    at_top: bool,
}

/// If `text` starts with `open`, returns the text up to the next `close`, and the text after that.
fn enclosed(text: &str, open: char, close: char) -> Option<(&str, &str)> {
    let inner = text.strip_prefix(open)?;
    let (end, _) = inner.char_indices().take(LONGEST_TAG).find(|(_, letter)| *letter == close)?;
    Some((&inner[..end], &inner[end + 1..]))
}

impl Markup {
    /// Returns the text, which is empty if nothing is visible, and whether it belongs at the top of the frame.
    pub(super) fn to_webvtt(self, mut rest: &str) -> (String, bool) {
        let mut writer = Writer::default();
        let ass = self == Self::Ass;
        let is_entity = |name: &str| {
            ["amp", "lt", "gt", "nbsp", "lrm", "rlm", "quot", "apos"].contains(&name)
                || name.strip_prefix('#').is_some_and(|number| number.chars().all(char::is_alphanumeric))
        };
        // Overrides have no length limit. To avoid quadratic time, a `{` after the last `}` starts no search.
        let unclosed = rest.rsplit('}').next().map_or(0, str::len);
        while let Some(letter) = rest.chars().next() {
            let opened =
                rest.strip_prefix('{').filter(|block| rest.len() > unclosed && (ass || block.starts_with('\\')));
            if let Some((block, after)) = opened.and_then(|block| block.split_once('}')) {
                block.split('\\').skip(1).for_each(|code| writer.apply_override(code));
                rest = after;
            } else if let Some((_, after)) = enclosed(rest, '<', '>').filter(|(tag, _)| !ass && writer.apply_tag(tag)) {
                rest = after;
            } else if let Some((name, after)) = enclosed(rest, '&', ';').filter(|(name, _)| !ass && is_entity(name)) {
                writer.text += &format!("&{name};");
                writer.shows = true;
                rest = after;
            } else if ass && let Some(escape @ ("\\N" | "\\n" | "\\h")) = rest.get(..2) {
                writer.write(if escape == "\\h" { '\u{a0}' } else { '\n' });
                rest = &rest[2..];
            } else {
                writer.write(letter);
                rest = &rest[letter.len_utf8()..];
            }
        }
        writer.finish()
    }
}

impl Writer {
    fn write(&mut self, letter: char) {
        match letter {
            _ if self.drawing => return,
            '&' => self.text += "&amp;",
            '<' => self.text += "&lt;",
            '>' => self.text += "&gt;",
            '\n' | '\r' => self.text.push('\n'),
            '\t' => self.text.push(' '),
            _ if letter.is_control() => return,
            _ => self.text.push(letter),
        }
        self.shows |= !letter.is_whitespace();
    }

    fn style(&mut self, tag: &'static str, on: bool) {
        match self.open.iter().position(|open| *open == tag) {
            None if on => {
                self.open.push(tag);
                self.text += &format!("<{tag}>");
            }
            // WebVTT honours only the innermost tag's end tag, so inner tags are closed first and then reopened.
            Some(at) if !on => {
                let closed = self.open.split_off(at);
                self.text.extend(closed.iter().rev().flat_map(|tag| ["</", tag, ">"]));
                closed[1..].iter().for_each(|inner| self.style(inner, true));
            }
            _ => {}
        }
    }

    fn close_all(&mut self) {
        while let Some(tag) = self.open.last() {
            self.style(tag, false);
        }
    }

    /// Returns false if this is not a tag, but plain text in angle brackets.
    fn apply_tag(&mut self, tag: &str) -> bool {
        let name = tag.trim_matches('/').split([' ', '.']).next().unwrap_or_default().to_ascii_lowercase();
        let is_time = name.contains(':') && name.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
        match KEPT_TAGS.into_iter().find(|kept| *kept == name) {
            Some(kept) => self.style(kept, !tag.starts_with('/')),
            None if name == "br" => self.write('\n'),
            None => return is_time || DROPPED_TAGS.contains(&name.as_str()),
        }
        true
    }

    fn apply_override(&mut self, code: &str) {
        let switch = |name| Some(code.strip_prefix(name)?.parse::<u32>().ok()? > 0);
        if code.starts_with('r') {
            self.close_all();
        }
        self.at_top |= AT_TOP.contains(&code);
        self.drawing = switch("p").unwrap_or(self.drawing);
        KEPT_TAGS.into_iter().filter_map(|tag| Some((tag, switch(tag)?))).for_each(|(tag, on)| self.style(tag, on));
    }

    fn finish(mut self) -> (String, bool) {
        self.close_all();
        // A blank line would end the cue.
        let lines: Vec<&str> = self.text.lines().map(str::trim).filter(|line| self.shows && !line.is_empty()).collect();
        (lines.join("\n"), self.at_top)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emphasis_is_kept_and_everything_else_is_text() {
        let tags = |text| Markup::Tags.to_webvtt(text).0;
        assert_eq!(tags("<I>so</I> <font color=\"red\">very</font> <b>loud"), "<i>so</i> very <b>loud</b>");
        assert_eq!(tags("<v Ann>R&D &amp; <00:01.000>1 < 2 {x}"), "R&amp;D &amp; 1 &lt; 2 {x}");
        assert_eq!(tags("<script>a</script>\n\n0 --> 1"), "&lt;script&gt;a&lt;/script&gt;\n0 --&gt; 1");
        assert_eq!(tags("&#9835;"), "&#9835;");
        assert_eq!(Markup::Tags.to_webvtt("{\\an8}up"), ("up".into(), true));
    }

    #[test]
    fn ass_loses_its_overrides_comments_and_drawings() {
        let ass = |text: &str| Markup::Ass.to_webvtt(text).0;
        assert_eq!(ass("{\\pos(1,2)\\i1\\blur3}a{\\i0}{note}\\N\\N<b>"), "<i>a</i>\n&lt;b&gt;");
        assert_eq!(ass("{\\b1\\p1}m 0 0 l 9 9{\\p0}"), "");
        assert_eq!(ass(&format!("{{\\clip(m 0 0{})}}Exit", " l 640 360".repeat(99))), "Exit");
        assert_eq!(ass("{\\i1\\b1}a{\\i0}b{\\r}c"), "<i><b>a</b></i><b>b</b>c");
    }

    #[test]
    fn any_markup_gives_only_our_tags_and_they_nest() {
        let mut random = fastrand::Rng::with_seed(17);
        let parts: Vec<&str> =
            "<i> </i> <b> </b> <u> <br> < > { } {\\i1} {\\b0} {\\p1} \\N \\ & &lt; ; -- é \n \0".split(' ').collect();
        for _ in 0..5000 {
            let given: String = (0..random.u8(..14)).map(|_| *random.choice(&parts).unwrap()).collect();
            let (text, _) = random.choice([Markup::Tags, Markup::Ass]).unwrap().to_webvtt(&given);
            assert!(!text.contains("\n\n") && !text.contains("-->") && !text.contains('\0'), "{given:?}");
            let mut open = Vec::new();
            for (tag, _) in text.split('<').skip(1).map(|rest| rest.split_once('>').unwrap()) {
                match tag.strip_prefix('/') {
                    Some(closed) => assert_eq!(open.pop(), Some(closed), "{given:?}"),
                    None => open.push(KEPT_TAGS.into_iter().find(|kept| *kept == tag).unwrap()),
                }
            }
            assert!(open.is_empty(), "{given:?}");
        }
    }
}
