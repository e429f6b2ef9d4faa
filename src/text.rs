//! Text from files, drivers and callers, made safe to show.

/// Escapes control characters, and those that break or reorder a terminal's line.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Drops the middle of a long text, so that it cannot push the cause out of a message.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    text.chars().take(most / 2).chain("...".chars()).chain(text.chars().skip(length - most / 2)).collect()
}

/// A value as an error message quotes it.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 80))
}
