//! The two notations in which `ignoreDifferences` names fields: JSON pointers, and jq's paths.

use std::sync::LazyLock;

use regex::Regex;

const DEEPEST: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PatternPart {
    /// A key of a map; or, if it is a number, an index into a list.
    Name(String),
    Each,
    /// Goes on only if the value at this path is this text.
    Having(Vec<String>, String),
    /// Goes on only if the value at this path starts with this text.
    StartingWith(Vec<String>, String),
}

/// Parses a JSON pointer, or a jq path of fields, `[]`, indexes, `select(.a == "b")` and
/// `select(.a | startswith("b"))`. Anything else gives None.
pub fn field_pattern(text: &str) -> Option<Vec<PatternPart>> {
    let parts = match text.strip_prefix('/') {
        Some(pointer) => pointer.split('/').map(pointer_part).collect(),
        None => jq_path(text.trim())?,
    };
    (1..=DEEPEST).contains(&parts.len()).then_some(parts)
}

fn pointer_part(token: &str) -> PatternPart {
    if token == "*" { PatternPart::Each } else { PatternPart::Name(token.replace("~1", "/").replace("~0", "~")) }
}

fn jq_path(mut rest: &str) -> Option<Vec<PatternPart>> {
    static STEP: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r#"(?x)^\s*\|?\s*(?:
                select\(\s*(?<subject>(?:\.\w+\??)+)\s*(?:
                    ==\s*(?:"(?<text>[^"\\]*)"|(?<bare>[-\w.]+))
                  | \|\s*startswith\(\s*"(?<start>[^"\\]*)"\s*\)
                )\s*\)
              | \.?\[\s*(?:"(?<key>[^"\\]*)"|(?<index>\d+))?\s*\]
              | \.(?:"(?<quoted>[^"\\]*)"|(?<word>\w+))
            )\??"#,
        )
    });
    let mut parts = Vec::new();
    while !rest.is_empty() && parts.len() <= DEEPEST {
        let step = STEP.as_ref().ok()?.captures(rest)?;
        let first = |groups: &[&str]| groups.iter().find_map(|group| step.name(group)).map(|it| it.as_str().to_owned());
        parts.push(match (first(&["subject"]), first(&["key", "index", "quoted", "word"])) {
            (Some(subject), _) => {
                let path = subject.replace('?', "").split('.').skip(1).map(String::from).collect();
                match first(&["start"]) {
                    Some(start) => PatternPart::StartingWith(path, start),
                    None => PatternPart::Having(path, first(&["text", "bare"])?),
                }
            }
            (None, name) => name.map_or(PatternPart::Each, PatternPart::Name),
        });
        rest = &rest[step.get(0)?.end()..];
    }
    Some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_notations_give_the_same_parts() {
        let show = |part: PatternPart| match part {
            PatternPart::Name(name) => name,
            PatternPart::Each => "[]".into(),
            PatternPart::Having(path, text) => format!("{}={text}", path.join(".")),
            PatternPart::StartingWith(path, text) => format!("{}={text}...", path.join(".")),
        };
        for (text, want) in [
            ("/spec/replicas", Some("spec replicas")),
            ("/metadata/annotations/a.io~1b~0", Some("metadata annotations a.io/b~")),
            ("/webhooks/*/clientConfig", Some("webhooks [] clientConfig")),
            (".webhooks[]?.clientConfig.caBundle", Some("webhooks [] clientConfig caBundle")),
            (r#".data["a.b"]"#, Some("data a.b")),
            (r#".data."a.b""#, Some("data a.b")),
            (".rules[0] | .verbs", Some("rules 0 verbs")),
            (r#".containers[] | select(.name == "a") | .image"#, Some("containers [] name=a image")),
            (".ports[] | select(.a.port == 80).name", Some("ports [] a.port=80 name")),
            (r#".secrets[] | select(.name | startswith("a-"))"#, Some("secrets [] name=a-...")),
            (".spec | keys", None),
            ("spec.replicas", None),
            (r#".a[] | select(.b != "c")"#, None),
            ("", None),
        ] {
            let found = field_pattern(text).map(|parts| parts.into_iter().map(show).collect::<Vec<_>>().join(" "));
            assert_eq!(found.as_deref(), want, "{text}");
        }
        assert_eq!(field_pattern(&"/a".repeat(65)), None);
    }
}
