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

/// Drops the middle of a long text, so that it cannot push the cause out of a C message.
pub(crate) fn shortened(text: &str, most_bytes: usize) -> String {
    let text = printable(text);
    if text.len() <= most_bytes {
        return text;
    }
    let start = (0..=most_bytes / 2).rev().find_map(|end| text.get(..end));
    let end = (text.len() - most_bytes / 2..).find_map(|start| text.get(start..));
    format!("{}...{}", start.unwrap_or_default(), end.unwrap_or_default())
}

/// A value as an error message quotes it.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 80))
}
