//! Takes what may be secret out of messages that other programs wrote.

/// Replaces each secret where it stands alone, and so is not by chance a part of a word or a path.
pub(crate) fn hide(mut text: String, secrets: &mut [String]) -> String {
    let joins = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets.iter().filter(|secret| !secret.trim().is_empty()) {
        let places: Vec<usize> = text.match_indices(secret).map(|(at, _)| at).collect();
        for at in places.into_iter().rev() {
            let (before, after) = (&text[..at], &text[at + secret.len()..]);
            let is_in_path = after.starts_with('/') || (before.ends_with(['/', '.']) && !before.ends_with("//"));
            let is_quoted = before.ends_with(['"', '\'']) && after.starts_with(['"', '\'']);
            let stands_alone = !(before.ends_with(joins) || after.starts_with(joins) || is_in_path);
            if is_quoted || (stands_alone && secret.len() > 3) {
                text.replace_range(at..at + secret.len(), "(hidden)");
            }
        }
    }
    text
}
