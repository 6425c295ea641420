#![doc = include_str!("../README.md")]

use std::fmt::Write;
use std::path::Path;

/// `text` on one line.
pub fn printable(text: &str) -> String {
    escape(text.as_bytes(), is_control)
}

/// `text` with its newlines and tabs kept.
pub fn printable_lines(text: impl AsRef<[u8]>) -> String {
    escape(text.as_ref(), |c| is_control(c) && !matches!(c, '\n' | '\t'))
}

/// `path` on one line. Backslashes are doubled, so that no name can pass for an escaped one.
pub fn printable_path(path: &Path) -> String {
    escape(path.as_os_str().as_encoded_bytes(), |c| is_control(c) || c == '\\')
}

/// C0 and C1 controls, the line and paragraph separators, and Unicode's `Bidi_Control`.
pub fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(bytes: &[u8], needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if needs_escape(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_acts_on_passes() {
        let bidi = "\u{61c}\u{200e}\u{200f}\u{202a}\u{202b}\u{202c}\u{202d}\u{202e}\u{2066}\u{2067}\u{2068}\u{2069}";
        for text in [bidi, "\0\r\u{1b}\u{7f}\u{9b}\u{2028}\u{2029}"] {
            let shown = [printable(text), printable_lines(text), printable_path(text.as_ref())];
            assert_eq!(shown, [(); 3].map(|()| text.escape_default().to_string()));
        }
        assert_eq!(printable_lines(b"a\xff\xc3"), r"a\xff\xc3");
    }

    #[test]
    fn text_stays_text() {
        let text = "it's \"e\u{301}\" שלום 👩\u{200d}💻";
        assert_eq!(printable(text), text);
        assert_eq!(printable("a\\\n\t"), r"a\\n\t");
        assert_eq!(printable_lines("a\\\n\t"), "a\\\n\t");
        assert_eq!(printable_path("a\\\n\t".as_ref()), r"a\\\n\t");
    }
}
