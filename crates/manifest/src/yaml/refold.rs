//! What becomes of a folded (`>`) scalar in kustomize, which writes it out and reads it again, not quite faithfully.

use super::write_string::{is_break, needs_escape};

/// If the first line is not indented, a blank line appears wherever text meets an indented line or a kept end.
/// If it is, a line break is lost between lines that are not.
pub(super) fn as_kustomize(text: String) -> String {
    let lines = || text.split(is_break);
    // kustomize then writes it in quotes, which is exact.
    if text.contains(|c| c != '\t' && needs_escape(c)) || lines().any(|line| line.ends_with(' ')) {
        return text;
    }
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    let mut rest = text.trim_start_matches(is_break);
    let opens_indented = is_indented(rest);
    let mut refolded = text[..text.len() - rest.len()].to_owned();
    while !rest.is_empty() {
        let (line, tail) = rest.split_at(rest.find(is_break).unwrap_or(rest.len()));
        rest = tail.trim_start_matches(is_break);
        let breaks = &tail[..tail.len() - rest.len()];
        let next_folds = !rest.is_empty() && !is_indented(rest);
        refolded += line;
        match breaks.strip_prefix('\n') {
            _ if is_indented(line) => refolded += breaks,
            Some("") if opens_indented && next_folds => refolded += " ",
            Some(others) if opens_indented && next_folds => refolded += others,
            Some("") if rest.is_empty() => refolded += breaks,
            Some(_) if !opens_indented && !next_folds => refolded.extend(["\n", breaks]),
            _ => refolded += breaks,
        }
    }
    refolded
}
