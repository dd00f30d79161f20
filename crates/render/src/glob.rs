//! Translates patterns with `*`, `?` and `[a-z]` to regular expressions. In them, `*` matches slashes too.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flavor {
    /// Argo CD's patterns for paths, which also have `{a,b}`.
    Paths,
    /// A shell's patterns, in which `*` matches as much as it can.
    Longest,
    /// A shell's patterns, in which `*` matches as little as it can.
    Shortest,
}

/// Returns the regular expression for a pattern, without anchors. A malformed pattern gives one that does not compile.
pub(crate) fn to_regex(pattern: &str, flavor: Flavor) -> String {
    let literal = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
    let mut regex = String::from("(?s:");
    let mut open_braces = 0;
    let mut in_class = false;
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => regex += &literal(chars.next().unwrap_or(c)),
            '-' | ']' if in_class => {
                regex.push(c);
                in_class = c == '-';
            }
            _ if in_class => regex += &literal(c),
            '[' => {
                regex += if chars.next_if(|next| matches!(next, '!' | '^')).is_some() { "[^" } else { "[" };
                in_class = true;
            }
            '*' => regex += if flavor == Flavor::Shortest { ".*?" } else { ".*" },
            '?' => regex.push('.'),
            '{' if flavor == Flavor::Paths => {
                regex += "(?:";
                open_braces += 1;
            }
            ',' if open_braces > 0 => regex.push('|'),
            '}' if open_braces > 0 => {
                regex.push(')');
                open_braces -= 1;
            }
            _ => regex += &literal(c),
        }
    }
    regex + ")"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_match_as_in_argo_cd() {
        let compile = |pattern| regex::Regex::new(&format!("^{}$", to_regex(pattern, Flavor::Paths)));
        for (pattern, matching, other) in [
            ("*.yaml", "a/b.yaml", "a.yml"),
            ("{a.yaml,env/*}", "env/x/y.json", "b.yaml"),
            ("{*.yml,{a,b}.json}", "b.json", "c.json"),
            ("**/x.yaml", "a/b/x.yaml", "x.yaml"),
            ("?[0-9][!a].yaml", "a1b.yaml", "a1a.yaml"),
            (r"a\*(,).yaml", "a*(,).yaml", "ab(,).yaml"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
        assert!(compile("{a,b").is_err() && compile("[a").is_err());
    }
}
