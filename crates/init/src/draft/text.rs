//! YAML for people: keys in the order in which one reads them, and short maps on one line.

use std::fmt::Write;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Map, Node, Text, Value};

const WIDTH: usize = 116;
/// The order of a project's keys. Others follow, by the alphabet.
const ORDER: &str = "flux argocd helmfile environment cluster name context server namespace url ref path releaseName \
    tankaEnv directory loadRestrictor enableHelm source sources valuesFiles values targets";
/// Maps whose keys are not a project's.
const FOREIGN: [&str; 2] = ["values", "kustomize"];

/// Appends the map as an item of a list.
pub fn item(node: &Node, indent: usize, out: &mut String) {
    let mut lines = String::new();
    block(node, indent + 2, &mut lines);
    let _ = write!(out, "{:indent$}- {}", "", lines.trim_start_matches(' '));
}

fn block(node: &Node, indent: usize, out: &mut String) {
    for (key, value) in node.as_map().map(ordered).unwrap_or_default() {
        let (start, inline) = (format!("{:indent$}{}:", "", string(key)), flow(value));
        let is_short = is_flat(value) && start.len() + inline.len() <= WIDTH;
        let _ = match &value.value {
            Value::Map(map) if FOREIGN.contains(&key.as_str()) && !map.is_empty() => {
                write!(out, "{start}\n{}", foreign(value, indent + 2))
            }
            Value::Map(map) if !is_short && !map.is_empty() => {
                writeln!(out, "{start}").map(|()| block(value, indent + 2, out))
            }
            Value::List(items) if !is_short && !items.is_empty() => {
                writeln!(out, "{start}").map(|()| list(items, indent, out))
            }
            _ => writeln!(out, "{start} {inline}"),
        };
    }
}

fn list(items: &[Node], indent: usize, out: &mut String) {
    for node in items {
        let is_short = node.entries_at(&[]).all(|(key, it)| is_flat(it) && !FOREIGN.contains(&key.as_str()));
        if node.as_map().is_none_or(Map::is_empty) || (is_short && indent + flow(node).len() <= WIDTH) {
            let _ = writeln!(out, "{:indent$}- {}", "", flow(node));
        } else {
            item(node, indent, out);
        }
    }
}

/// As the usual writer has it, unless a rare character would not survive being indented or put in a comment.
fn foreign(node: &Node, indent: usize) -> String {
    let written = yaml::write_all([node]);
    let indented: String =
        written.lines().map(|it| if it.is_empty() { "\n".into() } else { format!("{:indent$}{it}\n", "") }).collect();
    let read = yaml::parse(&format!("{indented}\n"), FileName::new(""), Dialect::Settings);
    let is_safe = !written.chars().any(|c| c != '\n' && is_unprintable(c));
    if is_safe && read.is_ok_and(|it| it == [node.clone()]) {
        indented
    } else {
        format!("{:indent$}{}\n", "", flow(node))
    }
}

fn ordered(map: &Map) -> Vec<(&Text, &Node)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| ORDER.split(' ').position(|it| *key == it).unwrap_or(usize::MAX));
    entries
}

/// Whether it has no map or list within it.
fn is_flat(node: &Node) -> bool {
    let mut children = node.items_at(&[]).iter().chain(node.entries_at(&[]).map(|(_, value)| value));
    children.all(|it| it.as_map().is_none() && it.as_list().is_none())
}

/// The value on one line.
pub fn flow(node: &Node) -> String {
    match &node.value {
        Value::String(text) => string(text),
        Value::List(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => {
            let entries = ordered(map).into_iter().map(|(key, value)| format!("{}: {}", string(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        _ => node.to_json(),
    }
}

fn string(text: &str) -> String {
    let is_simple = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=+".contains(c));
    if is_simple && !yaml::needs_quotes(text) {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if is_unprintable(c) => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// What ends a line for YAML, is not allowed in it, or commands a terminal.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// One line, whatever the text.
pub fn comment(text: &str) -> String {
    let shown = text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() });
    format!("{}\n", format!("# {}", shown.collect::<String>()).trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECES: [&str; 26] = [
        "a",
        "yes",
        "1",
        "1.10",
        "0x1",
        "~",
        " ",
        "\n",
        "\t",
        "\r",
        "#",
        ": ",
        "- ",
        ",",
        "}",
        "\"",
        "'",
        "\\",
        "${A}",
        "\u{85}",
        "\u{2028}",
        "\x1b",
        "é",
        "<<",
        "2024-01-01",
        "values",
    ];

    fn text(random: &mut fastrand::Rng) -> String {
        (0..random.usize(..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
    }

    fn tree(random: &mut fastrand::Rng, depth: usize) -> Node {
        match random.usize(..if depth == 0 { 3 } else { 6 }) {
            0 => random.i64(-5..5).into(),
            1 | 2 => text(random).into(),
            3 => (0..random.usize(..3)).map(|_| tree(random, depth - 1)).collect::<Vec<_>>().into(),
            _ => (0..random.usize(..4)).map(|_| (text(random), tree(random, depth - 1))).collect::<Map>().into(),
        }
    }

    #[test]
    fn any_tree_is_read_back_and_any_comment_stays_one() {
        for seed in 0..2000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let app: Node = Map::from_iter([("source", tree(random, 3)), ("values", tree(random, 3))]).into();
            let mut written = comment(&text(random));
            item(&app, 0, &mut written);
            written += "\n# next\n";
            let read = yaml::parse(&written, FileName::new("windlass.yaml"), Dialect::Settings);
            assert_eq!(read, Ok(vec![vec![app].into()]), "seed {seed}:\n{written}");
        }
    }
}
