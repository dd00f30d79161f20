//! One value at a path, both read as by `helm --set`. That flag itself would put a secret on a command line.

use windlass_manifest::{List, Map, Node, yaml};

/// The largest index that helm takes.
const MAX_INDEX: usize = 65_536;

/// Text in quotes is a string, and `{a,b}` a list. Unlike in helm, any other comma is part of the value.
pub(super) fn value(text: &str) -> Node {
    let quotes = ['"', '\''];
    if quotes.iter().any(|quote| text.starts_with(*quote) && text.ends_with(*quote)) {
        return split(text.trim_matches(quotes), None).concat().into();
    }
    match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(items) => Vec::from_iter(split(items, Some(',')).iter().map(|item| typed(item))).into(),
        None => typed(&split(text, None).concat()),
    }
}

fn typed(text: &str) -> Node {
    match (text.to_lowercase().as_str(), text.parse::<i64>()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Node::default(),
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

/// A backslash takes the meaning from the character after it.
pub(crate) fn split(text: &str, separator: Option<char>) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => part.extend(chars.next()),
            _ if Some(c) == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.push(part);
    parts
}

/// Nothing if the path is malformed.
pub(crate) fn set(values: &mut Node, path: &str, value: Node) -> Option<()> {
    if path.matches(['.', '[']).count() >= yaml::MAX_DEPTH {
        return None;
    }
    let mut node = values;
    for step in split(path, Some('.')) {
        let mut pieces = step.split('[');
        if node.as_map().is_none() {
            *node = Map::new().into();
        }
        node = node.as_map_mut()?.entry(pieces.next().filter(|key| !key.is_empty())?);
        for index in pieces {
            let index = index.strip_suffix(']')?.parse().ok().filter(|index| *index <= MAX_INDEX)?;
            if node.as_list().is_none() {
                *node = List::new().into();
            }
            let items = node.as_list_mut()?;
            items.extend((items.len()..=index).map(|_| Node::default()));
            node = items.make_mut().get_mut(index)?;
        }
    }
    *node = value;
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_values_read_as_in_helm() {
        for (path, text, want) in [
            ("a.b", "x,y\n", Some(r#"{"a":{"b":"x,y\n"}}"#)),
            (r"a\.b", "12", Some(r#"{"a.b":12}"#)),
            ("a[1].b", "True", Some(r#"{"a":[null,{"b":true}]}"#)),
            ("a", "'12'", Some(r#"{"a":"12"}"#)),
            ("a", r"{007,1,x\,y}", Some(r#"{"a":["007",1,"x,y"]}"#)),
            ("a..b", "", None),
            ("a[x]", "", None),
            ("a[99999999]", "", None),
        ] {
            let mut values = Node::default();
            assert_eq!(set(&mut values, path, value(text)).map(|()| values.to_json()).as_deref(), want, "{path}");
        }
    }
}
