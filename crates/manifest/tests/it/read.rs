//! What the reader makes of chosen texts: values, positions, errors and limits.

use windlass_manifest::yaml::{self, Dialect, MAX_DEPTH};
use windlass_manifest::{Diagnostic, Node, from_json};

use crate::parse;

/// The documents as JSON, or the error's message.
fn outcome(text: &str, dialect: Dialect) -> String {
    match parse(text, dialect) {
        Ok(nodes) => nodes.iter().map(Node::to_json).collect::<Vec<_>>().join(" "),
        Err(problem) => problem.message,
    }
}

fn refusal(text: &str) -> Diagnostic {
    parse(text, Dialect::Kubectl).expect_err(text)
}

#[test]
fn both_dialects_agree() {
    for (text, want) in [
        ("", ""),
        ("---\n# nothing\n---\nnull\n---\na: 1\n...\n--- # c\nb: 2\n---", r#"{"a":1} {"b":2}"#),
        ("%YAML 1.1\n---\na: 1", r#"{"a":1}"#),
        ("\u{feff}a: 1\r\nb: |\r\n  x\r\n---\r\n\u{feff}c: 3\r", r#"{"a":1,"b":"x\n"} {"c":3}"#),
        ("[0644, 0x1F, 1_000, 1.10, 089, 1e3, 12:30, 1e400]", r#"[420,31,1000,1.1,89,1000,"12:30","1e400"]"#),
        ("[!!str 1, !!int '3', !!float 1, !!binary aGk=, !own 12, !!null ]", r#"["1",3,1,"hi","12",null]"#),
        ("a: >\n  x\n  y\n\n  z\n", r#"{"a":"x y\nz\n"}"#),
        ("a:\n  b: [1,\n2]\n  c: 'x\ny'", r#"{"a":{"b":[1,2],"c":"x y"}}"#),
        ("[cat, -, x:, \"b\"#c\n]", r#"["cat","-","x:","b"]"#),
        ("a:\tb\t# c\n\t\nd: e", r#"{"a":"b","d":"e"}"#),
        ("\t{\"a\":\t\"\\ud83d\\ude00\\ud83d\"}{\"b\":1}\n{\"c\":2}", r#"{"a":"😀�"} {"b":1} {"c":2}"#),
        ("{a: 1, '<<': 2}", r#"{"<<":2,"a":1}"#),
        ("&k a: &v 1\nb: *k\nc: *v", r#"{"a":1,"b":"a","c":1}"#),
    ] {
        assert_eq!(outcome(text, Dialect::Kubectl), want, "{text:?}");
        assert_eq!(outcome(text, Dialect::Kustomize), want, "{text:?}");
    }
}

#[test]
fn the_dialects_differ() {
    for (text, kubectl, kustomize) in [
        ("[yes, Off, n]", "[true,false,false]", r#"["yes","Off","n"]"#),
        ("{a: }", r#"{"a":null}"#, r#"{"a":""}"#),
        (">\n a\n  b\n", r#""a\n b\n""#, r#""a\n\n b\n""#),
        ("|\n  a", r#""a\n""#, r#""a""#),
        ("2024-1-2", r#""2024-1-2""#, r#""2024-01-02T00:00:00Z""#),
        ("a: 1\na: 2", r#"{"a":2}"#, "this key is already in the map, on line 1"),
        ("{a: 1, <<: [{a: 2, b: 2}, {b: 3}]}", r#"{"a":2,"b":2}"#, r#"{"a":1,"b":2}"#),
        ("{0x10: a, on: b, 1.50: c}", r#"{"1.5":"c","16":"a","true":"b"}"#, r#"{"0x10":"a","1.50":"c","on":"b"}"#),
    ] {
        assert_eq!(outcome(text, Dialect::Kubectl), kubectl, "{text:?}");
        assert_eq!(outcome(text, Dialect::Kustomize), kustomize, "{text:?}");
    }
}

#[test]
fn settings_gain_no_line_break() {
    assert_eq!(outcome("on: |\n  a", Dialect::Settings), r#"{"true":"a"}"#);
}

#[test]
fn nodes_know_their_lines() {
    let text = "a: 0\n---\n# c\nb:\n  c: |\n    x\n\n  d:\n  - 'p\u{2028}q'\n  -\n    e: [1,\n      2]\n";
    let document = &parse(text, Dialect::Kubectl).unwrap()[1];
    let items = document.items_at(&["b", "d"]);
    let (b, numbers) = (document.get("b").unwrap(), items[1].items_at(&["e"]));
    let nodes = [document, b, b.get("c").unwrap(), b.get("d").unwrap(), &items[0], &items[1], &numbers[0], &numbers[1]];
    assert_eq!(nodes.map(|node| node.position.unwrap().line), [4, 4, 5, 8, 9, 10, 11, 12]);
}

#[test]
fn errors_give_line_cause_and_hint_but_no_text() {
    for (text, line, cause, hint) in [
        ("a:\n\tb: SECRET", 2, "tab", "spaces"),
        ("a:\n  b: |\n\tSECRET", 3, "tab", "spaces"),
        ("a:\n    b: [SECRET]\n  c: 1", 3, "indentation", "siblings"),
        ("a: SECRET\n  b: 1", 2, "a key cannot start here", "indentation"),
        ("a: SECRET: x", 1, "a key cannot start here", "quote"),
        ("a: 1\nSECRET\nb: 2", 2, "expected `key: value`", "colon"),
        ("a: 1\n- SECRET", 2, "list item", "indent"),
        ("a: {{ .SECRET }}", 1, "a key cannot be a map", "template"),
        ("a: 1\n{{- if .SECRET }}\nb: 2", 2, "cannot start with", "template"),
        ("a: 'SECRET\nb: 1\n", 1, "never closed", "close it"),
        ("a: [SECRET,\n\n", 1, "no closing `]`", "close it"),
        ("a: {b: 'SECRET'\nc: 1", 2, "expected `,`", "quote"),
        ("a: \"SECRET\\q\"", 1, "unknown escape", "backslash"),
        ("a: 'x'SECRET", 1, "more text follows", "quotes"),
        ("a: {SECRET\n  b: 1}", 1, "several lines", "comma"),
        ("a: 1\nb:\u{a0}SECRET\nc: 1", 2, "expected `key: value`", "no-break space"),
        ("```yaml\na: SECRET", 1, "cannot start with", "Markdown"),
        ("// SECRET\n{\"a\": 1}", 2, "does not belong", "comments"),
        ("a: 1\n<<<<<<< SECRET\nb: 1", 2, "expected `key: value`", "conflict"),
        ("a: *SECRET", 1, "names no anchor", "quote"),
        ("a: &SECRET 1\n---\nb: *SECRET", 3, "same document", "define"),
        ("a: @SECRET", 1, "cannot start with", "quotes"),
        ("a: !!int SECRET", 1, "`!!int`", "tag"),
        ("<<: SECRET", 1, "takes a map", "anchor"),
        ("a: 1\nb: .inf", 2, "infinity", "quotes"),
        ("a: 1\nb: SECRET\u{1b}", 2, "U+001B", "escape"),
        ("a\0:\0", 1, "U+0000", "UTF-16"),
        ("  a: 1\nb: SECRET", 2, "does not belong", "indentation"),
    ] {
        let problem = refusal(text);
        assert_eq!(problem.position.unwrap().line, line, "{text:?}: {problem:?}");
        assert!(problem.message.contains(cause), "{text:?}: {problem:?}");
        assert!(problem.hint.as_ref().unwrap().contains(hint), "{text:?}: {problem:?}");
        assert!(!format!("{problem:?}").contains("SECRET"), "{text:?}: {problem:?}");
    }
}

#[test]
fn nesting_is_limited() {
    let shapes: [fn(usize) -> String; 5] = [
        |levels| "[".repeat(levels) + &"]".repeat(levels),
        |levels| "{\"a\":".repeat(levels) + "1" + &"}".repeat(levels),
        |levels| "- ".repeat(levels) + "x",
        |levels| (0..levels.min(999)).map(|level| format!("{:level$}a:\n", "")).collect(),
        |levels| format!("- &deep\n  {}x\n- {}*deep", "- ".repeat(100), "- ".repeat(levels - 101)),
    ];
    for shape in shapes {
        let deepest = parse(&shape(MAX_DEPTH), Dialect::Kubectl).unwrap();
        assert_eq!(parse(&yaml::write_all(&deepest), Dialect::Kubectl).unwrap(), deepest);
        assert_eq!(from_json::<Node>(deepest[0].to_json().as_bytes()).unwrap(), deepest[0]);
        for levels in [MAX_DEPTH + 1, 100_000] {
            assert!(refusal(&shape(levels)).message.contains("200 levels"));
        }
    }
    assert!(from_json::<Node>(shapes[0](100_000).as_bytes()).is_err());
}

#[test]
fn alias_expansion_is_limited() {
    let bomb = |levels: usize, shape: &str| {
        let level = |n: usize| format!("a{}: &a{0} {}\n", n + 1, shape.replace('X', &format!("*a{n}, ").repeat(9)));
        format!("a0: &a0 {{k: {}}}\n", "x".repeat(1000)) + &(0..levels).map(level).collect::<String>()
    };
    assert!(parse(&bomb(4, "[X]"), Dialect::Kubectl).is_ok());
    for shape in ["[X]", "{<<: [X], own: [X]}"] {
        assert!(refusal(&bomb(30, shape)).message.contains("64 MiB"), "{shape}");
    }
}
