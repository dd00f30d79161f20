//! Seeded YAML texts in every style, trees that are hard to write, and mutations.

use fastrand::Rng;
use windlass_manifest::{Map, Node, Number, Value};

const TYPED: &str = "yes No on OFF y N true False TRUE tRue ~ null Null NULL nULL 0 -0 +1 0644 089 0o17 0O7 0x1F -0x_f \
    0b101 0b-1 0o-7 1_000 _1 1_ 1.10 1. .5 .5_0 ._5 -.5e3 1e3 1E-7 1e400 1e21 1e19 0.00001 1234567.5 -0.0 +.e1 0x1p2 \
    9223372036854775807 9223372036854775808 -9223372036854775809 18446744073709551616 inf -inf +Infinity 12:30 1:60 \
    -1_0:5:59.0_ 2024-01-01 2024-2-30 2024-2-29 2023-1-1T1:2:3Z 2001-12-14t21:59:43.10-05:00 2024-01-01T10:00:00 \
    2024-01-01T10:00:00+00:00 = << 1.2.3 100m";
const WORDS: &str =
    "a b name x-y a:b a#b -a --flag é 日本語 😀 it's a\"b a\\b http://h/p longer-word-than-most a=b $(V)";
const SIGNS: &str = "- ? : , [ ] { } # & * ! | > ' \" % @ ` --- ... \\ / < _ . 0 1 9";
const ESCAPES: &str = r#"\n \t \\ \" \' \e \0 \a \_ \L \P \x41 \u00e9 \U0001F600 \r \uFEFF"#;

fn pick<'a>(rng: &mut Rng, choices: &'a str) -> &'a str {
    rng.choice(choices.split(' ').collect::<Vec<_>>()).unwrap()
}

fn one_of<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// A valid document with the key `v`.
pub fn text(rng: &mut Rng) -> String {
    let mut writer = Styles { rng, anchors: Vec::new(), names: 0 };
    format!("v:{}", writer.block(0, 4, false))
}

struct Styles<'a> {
    rng: &'a mut Rng,
    /// Each anchor so far, and whether it is on a map.
    anchors: Vec<(String, bool)>,
    names: usize,
}

impl Styles<'_> {
    /// What follows `key:` or `-` in column `parent`, up to the end of its last line.
    fn block(&mut self, parent: usize, depth: u32, after_dash: bool) -> String {
        let shape = self.rng.u8(if depth == 0 { 4..10 } else { 0..10 });
        let anchor = (shape < 8 && self.rng.u8(..5) == 0).then(|| self.name("n"));
        let head = anchor.as_ref().map_or(String::new(), |name| format!(" &{name}"));
        let inner = parent + self.rng.usize(2..5);
        let compact = after_dash && anchor.is_none() && self.rng.bool();
        let body = match shape {
            0..4 => {
                let column = if shape > 1 && !after_dash && self.rng.bool() { parent } else { inner };
                let lines = self.collection(column, depth - 1, shape > 1);
                if compact { lines[parent + 1..].to_owned() } else { self.line_end() + &lines }
            }
            4 | 5 => self.block_scalar(parent),
            6 => self.line_end(),
            _ => {
                let gap = if self.rng.u8(..5) == 0 { format!("\n{:inner$}", "") } else { " ".into() };
                let value = if anchor.is_some() { self.scalar(inner, false) } else { self.flow(inner, depth, false) };
                gap + &value + &self.line_end()
            }
        };
        self.anchors.extend(anchor.map(|name| (name, shape < 2)));
        head + &body
    }

    fn collection(&mut self, column: usize, depth: u32, is_list: bool) -> String {
        let (mut lines, pad) = (String::new(), " ".repeat(column));
        let mut merged: Vec<_> =
            self.anchors.iter().filter(|(_, is_map)| *is_map).map(|(name, _)| format!("*{name}")).collect();
        for index in 0..self.rng.usize(1..4) {
            let key = self.key(index);
            lines += &match self.rng.u8(..8) {
                _ if is_list => format!("{pad}-{}", self.block(column, depth, true)),
                0 => format!("{pad}? {key}\n{pad}:{}", self.block(column, depth, true)),
                1..4 if !merged.is_empty() => format!("{pad}<<: [{}]\n", std::mem::take(&mut merged).join(", ")),
                _ => format!("{pad}{key}:{}", self.block(column, depth, false)),
            };
        }
        lines
    }

    fn key(&mut self, index: usize) -> String {
        match self.rng.u8(..8) {
            0 => format!("'{} {index}'", pick(self.rng, TYPED)),
            1 => format!("\"k{index}\" "),
            2 => format!("{}{index}", pick(self.rng, WORDS)),
            _ => format!("k{index}"),
        }
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn line_end(&mut self) -> String {
        one_of(self.rng, &["\n", "\n", "\n", "\n", " \n", " # note: x\n", "\n\n", "\n# note\n", "\r\n", "\n   \n"])
            .into()
    }

    fn flow(&mut self, indent: usize, depth: u32, in_flow: bool) -> String {
        let shape = self.rng.u8(..8);
        // In brackets, kustomize turns the empty values of an alias into strings; we do so only for those written there.
        if shape == 2 && !in_flow && !self.anchors.is_empty() {
            return format!("*{} ", self.anchors[self.rng.usize(..self.anchors.len())].0);
        }
        if shape > 1 || depth == 0 {
            return self.scalar(indent, in_flow);
        }
        let entries: Vec<String> = (0..self.rng.usize(..4))
            .map(|index| match (shape, self.rng.u8(..8)) {
                (0, 0) => format!("k{index}"),
                (0 | 1, 1) => format!("k{index}: "),
                (0, 2) => format!("\"k{index}\":{}", self.flow(indent, depth - 1, true)),
                (0, _) | (1, 2) => format!("{}: {}", self.key(index), self.flow(indent, depth - 1, true)),
                _ => self.flow(indent, depth - 1, true),
            })
            .collect();
        let comma = one_of(self.rng, &[", ", ",", " ,\n", ",\n\t"]);
        let last = if entries.is_empty() { "" } else { one_of(self.rng, &["", "", ",", "\n"]) };
        if shape == 0 {
            format!("{{{}{last}}}", entries.join(comma))
        } else {
            format!("[{}{last}]", entries.join(comma))
        }
    }

    fn scalar(&mut self, indent: usize, in_flow: bool) -> String {
        let style = self.rng.u8(..8);
        if style < 3 {
            let tag = if self.rng.u8(..8) == 0 { one_of(self.rng, &["!!str ", "!own ", "! "]) } else { "" };
            return format!("{tag}{}", pick(self.rng, TYPED));
        }
        let mut text = String::new();
        for index in 0..self.rng.usize(1..5) {
            if index > 0 {
                let gap = one_of(self.rng, &[" ", " ", "  ", "\t", "\n", " \n", "\n\n", "\u{2028}", "\n\u{2029}"]);
                text += if style == 7 && self.rng.u8(..4) == 0 { "\\\n" } else { gap };
                if !text.ends_with([' ', '\t']) {
                    text += &" ".repeat(indent);
                }
            }
            let word = pick(self.rng, if style > 4 && !in_flow && index % 2 == 1 { SIGNS } else { WORDS });
            text += &match style {
                3 | 4 => word.into(),
                5 => word.replace('\'', "''"),
                _ if self.rng.u8(..3) == 0 => pick(self.rng, ESCAPES).into(),
                _ => word.replace('\\', "\\\\").replace('"', "\\\""),
            };
        }
        let quote = ["", "", "'", "\"", "\""][usize::from(style - 3)];
        format!("{quote}{text}{quote}")
    }

    fn block_scalar(&mut self, parent: usize) -> String {
        let (step, is_stated) = (self.rng.usize(1..4), self.rng.u8(..4) == 0);
        let stated = if is_stated { step.to_string() } else { String::new() };
        let mut text = format!(" {}{stated}{}\n", pick(self.rng, "| >"), one_of(self.rng, &["", "", "-", "+", " # c"]));
        // kustomize fails on a block that opens with a tab.
        let mut indents: &[&str] = if is_stated { &["", " "] } else { &[""] };
        for _ in 0..self.rng.usize(..6) {
            if self.rng.u8(..4) > 0 {
                let more = one_of(self.rng, indents);
                let words = [pick(self.rng, WORDS), one_of(self.rng, &["", "", " ", " # b", ": c"])].concat();
                text += &format!("{:1$}{more}{words}", "", parent + step);
                indents = &["", "", "", " ", "\t"];
            }
            text.push('\n');
        }
        text
    }
}

/// Changes a few characters, most often to ones that mean something in YAML.
pub fn mutate(rng: &mut Rng, text: &str) -> String {
    let mut characters: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=characters.len());
        let end = (at + rng.usize(..3)).min(characters.len());
        let new = match rng.u8(..4) {
            0 => "",
            1 => one_of(rng, &[" ", "\n", "\t", "\n  ", ": ", "- ", "? ", "\r", "\u{85}", "é", " #", "&a ", "*a "]),
            _ => pick(rng, SIGNS),
        };
        characters.splice(at..end, new.chars());
    }
    characters.into_iter().collect()
}

/// A tree whose strings and keys probe quoting, folding and order.
pub fn tree(rng: &mut Rng, depth: u32) -> Node {
    match rng.u8(if depth == 0 { 3..12 } else { 0..12 }) {
        0 | 1 => {
            // Keys such as a1b, a2 and a10 stand in a cycle, and kustomize orders them differently each time.
            let numbered = |rng: &mut Rng| [pick(rng, "a A _ é a- a_"), pick(rng, "1 01 2 10 100 0 9 . b B")].concat();
            let count = rng.usize(..5);
            let is_numbered = rng.bool();
            let entry = |_| {
                let key = if is_numbered { numbered(rng) } else { string(rng).replace(char::is_numeric, "") };
                (key.replace("<<", "<"), tree(rng, depth - 1))
            };
            (0..count).map(entry).collect::<Map>().into()
        }
        2 => (0..rng.usize(..4)).map(|_| tree(rng, depth - 1)).collect::<Vec<_>>().into(),
        3 => [Node::default(), true.into(), (rng.i64(..) >> rng.u32(..64)).into()][rng.usize(..3)].clone(),
        4 => Value::Number(Number::Float(f64::from(rng.i32(-9999..9999)) * 10f64.powi(rng.i32(-12..22)))).into(),
        _ => string(rng).into(),
    }
}

fn string(rng: &mut Rng) -> String {
    let (length, gaps): (_, &[&str]) = match rng.u8(..8) {
        0..3 => (rng.usize(..3), &["", "", " "]),
        3..5 => (rng.usize(10..60), &[" ", " ", " ", "  ", ""]),
        5 => (rng.usize(1..9), &["\n", "\n", " ", "", "\n\n"]),
        6 => (rng.usize(1..5), &["\u{2028}", "\u{2029}", " ", "", "\n"]),
        _ => (rng.usize(1..50), &[" ", " ", " ", "  ", "\t", "\r", "\u{a0}", "\u{feff}", "\u{1}", "\n"]),
    };
    let piece = |index| match (index % 2 == 1) == (length % 3 > 0) {
        true => one_of(rng, gaps),
        false => [TYPED, WORDS, SIGNS].map(|choices| pick(rng, choices))[rng.usize(..3)],
    };
    let text: String = (0..length).map(piece).collect();
    // One emoji decides the style of a whole string.
    if rng.u8(..8) == 0 { text } else { text.replace('😀', "") }
}
