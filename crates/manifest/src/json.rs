//! JSON from the API server, which may be nested deeper than serde_json takes by default.

use serde::de::DeserializeOwned;

use crate::yaml::MAX_DEPTH;

/// Room for the deepest manifest within a list, and for the managed fields that mirror it.
const MAX_JSON_DEPTH: usize = MAX_DEPTH + 16;

/// As `serde_json::from_slice`, but takes whatever the YAML reader can have let through.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|why| {
        if !why.is_syntax() || depth(json) > MAX_JSON_DEPTH {
            return Err(why);
        }
        let mut deserializer = serde_json::Deserializer::from_slice(json);
        deserializer.disable_recursion_limit();
        let value = T::deserialize(&mut deserializer)?;
        deserializer.end().map(|()| value)
    })
}

fn depth(json: &[u8]) -> usize {
    let mut open = 0usize;
    let mut deepest = 0;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => open += 1,
            b']' | b'}' if !in_string => open = open.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(open);
    }
    deepest
}
