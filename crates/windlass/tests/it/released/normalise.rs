//! Replaces what differs from one run of a test to the next by placeholders, such as `<time>`.

use serde_json::Value;

use crate::support::TestApp;

/// The words after which a text goes on with a random name, or with what a pod or a process happens to be doing.
const BEFORE_RANDOM_TEXT: [&str; 4] = [" Pod/", " is locked by ", "-analysis-", "generated-"];

/// Returns `value` with `$APP` for the app's name and a placeholder for each time, UID, digest, commit and address.
pub fn normalised(app: &TestApp, value: &Value) -> Value {
    match value {
        Value::String(text) => normalised_text(app, text).into(),
        Value::Array(items) => items.iter().map(|item| normalised(app, item)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (normalised_text(app, key), normalised(app, field))).collect()
        }
        _ => value.clone(),
    }
}

pub fn normalised_text(app: &TestApp, text: &str) -> String {
    // A project may be named by its directory, either as the test spells it or with its links resolved.
    let resolved = app.dir().canonicalize().unwrap();
    let text = text.replace(resolved.to_str().unwrap(), "<dir>").replace(app.dir().to_str().unwrap(), "<dir>");
    let mut result = String::new();
    for piece in text.replace(&app.name, "$APP").split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        result += placeholder(word).unwrap_or(word);
        result += &piece[word.len()..];
    }
    for words in BEFORE_RANDOM_TEXT {
        if let Some((start, rest)) = result.split_once(words)
            && !rest.is_empty()
        {
            result = format!("{start}{words}<random>");
        }
    }
    result
}

fn is_separator(character: char) -> bool {
    " ,;/@()\"".contains(character)
}

fn placeholder(word: &str) -> Option<&'static str> {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_uid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && word.split('-').all(is_hex);
    if is_time(word) {
        Some("<time>")
    } else if is_uid {
        Some("<uid>")
    } else if word.len() == 32 && is_hex(word) {
        Some("<digest>")
    } else if word.len() == 40 && is_hex(word) {
        Some("<commit>")
    } else if word.starts_with("127.0.0.1:") {
        Some("<address>")
    } else {
        None
    }
}

/// Tells whether the text is a time in RFC 3339, in UTC.
pub fn is_time(text: &str) -> bool {
    let shape = text.replace(|character: char| character.is_ascii_digit(), "0");
    let Some(fraction) = shape.strip_prefix("0000-00-00T00:00:00").and_then(|rest| rest.strip_suffix('Z')) else {
        return false;
    };
    fraction.is_empty() || fraction.trim_end_matches('0') == "."
}

#[test]
fn only_what_varies_is_replaced() {
    let app = TestApp::offline();
    for (text, want) in [
        ("2026-03-02T09:14:05Z", "<time>"),
        ("since 2026-03-02T09:14:05.25Z, by admin", "since <time>, by admin"),
        ("2026-03-02 09:14:05", "2026-03-02 09:14:05"),
        ("certs/tls@0b7f6c1e-52a4-4c53-9d0e-3f6a8c2b1d47", "certs/tls@<uid>"),
        ("dbebf74721dfbc0eae761d722c8a597d", "<digest>"),
        ("dbebf747", "dbebf747"),
        ("web is held up: Pod/web-8d8b7ffbb-mrwch: Back-off", "web is held up: Pod/<random>"),
        ("https://127.0.0.1:6443", "https://<address>"),
        (&format!("{}-eu/shop", app.name), "$APP-eu/shop"),
    ] {
        assert_eq!(normalised_text(&app, text), want);
    }
}
