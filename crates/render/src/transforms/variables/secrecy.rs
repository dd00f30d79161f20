//! What must be masked for a secret variable whose value no search would find where it has landed.

use std::collections::HashSet;

use windlass_secrets::{DISTINCT, Finder, SHORTEST, counts_in_names, is_ordinary, name_part};

/// The lines of a text that have received a short value in a way that looks like chance, as digits beside digits do.
pub(super) fn in_text<'a>(value: &str, written: &str, expanded: &'a str) -> Vec<&'a str> {
    if value.is_empty() || value.len() >= DISTINCT || is_ordinary(value.as_bytes()) {
        return Vec::new();
    }
    let finder = Finder::from_iter([value]);
    let unchanged: HashSet<&str> = written.lines().collect();
    let lines = expanded.lines().filter(|line| !unchanged.contains(line)).map(str::trim);
    // Such a line may be an object's name, which a digit or two are no reason to hide.
    let is_name = |line: &str| line.contains('-') && line.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
    lines.filter(|line| finder.mask(line).contains(value) && (value.len() >= SHORTEST || !is_name(line))).collect()
}

/// The parts of a name or key that have received a value which does not count there by itself.
pub(super) fn in_name<'a>(value: &str, name: &'a str) -> Vec<&'a str> {
    if value.len() < SHORTEST || counts_in_names(value) || is_ordinary(value.as_bytes()) {
        return Vec::new();
    }
    name.match_indices(value).map(|(start, _)| name_part(name, start..start + value.len())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_search_would_miss_is_added() {
        for (value, written, want) in [
            ("739", "a: 739\n  b: 1${v}\nc: x${v}", &["b: 1739"][..]),
            ("7", "pin=${v}", &["pin=7"]),
            ("7", "shard-${v}", &[]),
            ("dev", "${v}x", &[]),
        ] {
            assert_eq!(in_text(value, written, &written.replace("${v}", value)), want, "{written}");
        }
        assert_eq!(in_name("qzx", "web-qzx-tls"), ["-qzx"]);
        assert!(in_name("q7x", "web-q7x").is_empty() && in_name("dev", "web-dev").is_empty());
    }
}
