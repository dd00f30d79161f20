//! Finds the values that were encrypted, by comparing a file with what it decrypts to.

use std::collections::HashSet;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node, Value, decode_data};

use super::MARK;
use super::format::Format;
use crate::io::secrets::Secrets;

pub(super) fn collect(format: Format, ciphertext: &str, clear: &[u8], secrets: &Secrets) {
    let Ok(clear) = str::from_utf8(clear) else {
        // Such bytes can only land in an object as base64.
        return secrets.add(&base64::Engine::encode(&base64::engine::general_purpose::STANDARD, clear));
    };
    match format {
        Format::Binary => secrets.add_with_contents(clear),
        Format::Dotenv | Format::Ini => in_lines(format, ciphertext, clear, secrets),
        Format::Yaml | Format::Json => {
            let parse = |text| yaml::parse(text, FileName::new("encrypted"), Dialect::Settings).unwrap_or_default();
            let written = parse(ciphertext);
            for (index, document) in parse(clear).iter().enumerate() {
                let is_secret = document.str_at(&["kind"]) == Some("Secret");
                for (key, value) in document.entries_at(&[]) {
                    let is_base64 = key == "binaryData" || (is_secret && key == "data");
                    in_tree(written.get(index).and_then(|it| it.get(key)), value, is_base64, secrets);
                }
            }
        }
    }
}

/// What has no counterpart in the file counts as encrypted.
fn in_tree(written: Option<&Node>, clear: &Node, is_base64: bool, secrets: &Secrets) {
    match &clear.value {
        Value::Map(map) => {
            for (key, value) in map.iter() {
                in_tree(written.and_then(|it| it.get(key)), value, is_base64, secrets);
            }
        }
        Value::List(items) => {
            let mut written = written.into_iter().flat_map(without_comments);
            for item in items {
                in_tree(written.next(), item, is_base64, secrets);
            }
        }
        _ if written.is_some_and(|it| !it.as_str().is_some_and(|text| text.starts_with(MARK))) => {}
        Value::String(text) => {
            secrets.add_with_contents(text);
            let decoded =
                if is_base64 { decode_data(text).and_then(|bytes| String::from_utf8(bytes).ok()) } else { None };
            secrets.add_with_contents(&decoded.unwrap_or_default());
        }
        _ => secrets.add_leaves(clear),
    }
}

/// sops makes an item of each comment in a list.
pub(super) fn without_comments(list: &Node) -> impl Iterator<Item = &Node> {
    let is_comment = |text: &str| text.starts_with(MARK) && text.ends_with("type:comment]");
    list.items_at(&[]).iter().filter(move |item| !item.as_str().is_some_and(is_comment))
}

fn in_lines(format: Format, ciphertext: &str, clear: &str, secrets: &Secrets) {
    fn pair(line: &str) -> (&str, &str) {
        line.split_once('=').map_or(("", line), |(key, value)| (key.trim(), value.trim()))
    }
    let written: HashSet<(&str, &str)> = ciphertext.lines().map(pair).collect();
    let keys: HashSet<&str> = written.iter().map(|(key, _)| *key).collect();
    for line in clear.lines().filter(|line| !line.starts_with(['#', ';']) && !written.contains(&pair(line))) {
        // A value in an INI file may go on over further lines.
        let value = Some(pair(line)).filter(|(key, _)| keys.contains(key)).map_or(line, |(_, value)| value);
        secrets.add(if format == Format::Ini { value.trim_matches(['"', '`']) } else { value });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_what_was_encrypted_is_secret() {
        let cases: [(Format, &str, &str, &[&str]); 6] = [
            (
                Format::Yaml,
                "kind: Secret\ntype: Opaque\ndata: {a: '#'}\n---\nkind: X\nlist: ['#type:comment]', open, '#']",
                "kind: Secret\ntype: Opaque\ndata: {a: c2VzYW1l}\n---\nkind: X\nlist: [open, 12]",
                &["12", "c2VzYW1l", "sesame"],
            ),
            (Format::Json, r##"{"a": "#", "b": 1}"##, r#"{"a": "db: {user: u}", "b": 1}"#, &["db: {user: u}", "u"]),
            (Format::Dotenv, "A=#\nB_unencrypted=open", "#note\nA=x=y\nB_unencrypted=open", &["x=y"]),
            (Format::Ini, "[s]\na = #\nb   = open", "[s]\na = \"\"\"one\ntwo\"\"\"\nb = open", &["one", "two"]),
            (Format::Binary, "", "key: value", &["key: value", "value"]),
            (Format::Binary, "", "just text", &["just text"]),
        ];
        for (format, written, clear, want) in cases {
            let secrets = Secrets::default();
            collect(format, &written.replace('#', MARK), clear.as_bytes(), &secrets);
            assert_eq!(Vec::from_iter(secrets.all()), want, "{clear}");
        }
    }
}
