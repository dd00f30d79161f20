//! Text from a cluster or a repository, made fit to be shown.

use std::fmt::Display;

/// Escapes what a terminal or a browser would obey instead of showing: control characters and changes of direction.
pub fn printable(text: impl Display) -> String {
    let is_command =
        |c: char| (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if is_command(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
