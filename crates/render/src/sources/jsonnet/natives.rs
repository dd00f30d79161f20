//! What `std.native` offers: Tanka's functions, and those that our amendments to `std` rest on.

use std::collections::HashMap;

use regex::Regex;
use rsjsonnet_lang::program::{Program, Value};
use sha2::{Digest, Sha256};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, from_json};

use super::protocol::{Answer, Ask, Question, misunderstood, to_line};
use super::{numbers, values};

const SIGNATURES: [(&str, &[&str]); 14] = [
    ("parseJson", &["json"]),
    ("parseYaml", &["yaml"]),
    ("manifestJsonFromJson", &["json", "indent"]),
    ("manifestYamlFromJson", &["json"]),
    ("escapeStringRegex", &["str"]),
    ("regexMatch", &["regex", "string"]),
    ("regexSubst", &["regex", "src", "repl"]),
    ("sha256", &["str"]),
    ("helmTemplate", &["name", "chart", "opts"]),
    ("kustomizeBuild", &["path", "opts"]),
    ("windlass.parseYaml", &["str"]),
    ("windlass.markNumbers", &["value"]),
    ("windlass.unmarkNumbers", &["str"]),
    ("windlass.formatFields", &["str"]),
];

pub(super) fn register(program: &mut Program<'_>) {
    for (name, parameters) in SIGNATURES {
        let parameters: Vec<_> = parameters.iter().map(|parameter| program.intern_str(parameter)).collect();
        program.register_native_func(program.intern_str(name), &parameters);
    }
}

#[derive(Default)]
pub(super) struct Natives {
    regexes: HashMap<String, Regex>,
    /// What the host has built, by the question. A method that wraps a chart is called again for each use, and must
    /// not give other random values each time.
    built: HashMap<Vec<u8>, Node>,
}

impl Natives {
    pub fn call<'p>(
        &mut self,
        program: &mut Program<'p>,
        name: &str,
        args: &[Value<'p>],
        ask: Ask<'_>,
    ) -> Result<Value<'p>, Diagnostic> {
        if name == "windlass.markNumbers"
            && let [value] = args
        {
            return Ok(numbers::mark(value, program).unwrap_or_else(|| value.clone()));
        }
        let arguments = args.iter().map(values::to_node).collect::<Result<Vec<_>, _>>();
        let result =
            arguments.and_then(|arguments| self.compute(name, &Arguments(arguments), ask)).map_err(|problem| {
                Diagnostic { message: format!("{}: {}", name.replace("windlass.", "std."), problem.message), ..problem }
            })?;
        Ok(values::to_value(&result, program))
    }

    fn compute(&mut self, name: &str, args: &Arguments, ask: Ask<'_>) -> Result<Node, Diagnostic> {
        let first = args.text(0)?;
        Ok(match name {
            "parseJson" => parse_json(first)?,
            "parseYaml" => parse_yaml(first)?.into(),
            "manifestJsonFromJson" => indent_json(first, args.0.get(1).and_then(Node::as_i64))?.into(),
            "manifestYamlFromJson" => yaml::write_wide(&parse_json(first)?).into(),
            "escapeStringRegex" => escape_regex(first).into(),
            "regexMatch" => self.regex(first)?.is_match(args.text(1)?).into(),
            "regexSubst" => self.regex(first)?.replace_all(args.text(1)?, args.text(2)?).into_owned().into(),
            "sha256" => hex::encode(Sha256::digest(first)).into(),
            "helmTemplate" => {
                let (chart, options) = (args.text(1)?.into(), args.map(2)?.clone());
                self.build(Question::HelmTemplate { release: first.into(), chart, options }, ask)?
            }
            "kustomizeBuild" => {
                self.build(Question::KustomizeBuild { path: first.into(), options: args.map(1)?.clone() }, ask)?
            }
            "windlass.parseYaml" if first.lines().any(|line| line.starts_with("---")) => parse_yaml(first)?.into(),
            "windlass.parseYaml" => parse_yaml(first)?.pop().unwrap_or_default(),
            "windlass.unmarkNumbers" => numbers::unmark(first).into(),
            "windlass.formatFields" => numbers::format_fields(first),
            _ => return Err(Diagnostic::error("there is no such function")),
        })
    }

    fn regex(&mut self, pattern: &str) -> Result<&Regex, Diagnostic> {
        use std::collections::hash_map::Entry;
        Ok(match self.regexes.entry(pattern.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Regex::new(pattern).map_err(|why| {
                // The lines before the last quote the pattern.
                let cause = why.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Diagnostic::error(format!("the regular expression is not valid: {cause}"))
            })?),
        })
    }

    fn build(&mut self, question: Question, ask: Ask<'_>) -> Result<Node, Diagnostic> {
        let key = to_line(&question);
        if let Some(known) = self.built.get(&key) {
            return Ok(known.clone());
        }
        let Answer::Objects(objects) = ask(question)? else { return Err(misunderstood()) };
        self.built.insert(key, objects.clone());
        Ok(objects)
    }
}

struct Arguments(Vec<Node>);

impl Arguments {
    fn text(&self, index: usize) -> Result<&str, Diagnostic> {
        self.0.get(index).and_then(Node::as_str).ok_or_else(|| self.mistyped(index, "a string"))
    }

    fn map(&self, index: usize) -> Result<&Node, Diagnostic> {
        self.0.get(index).filter(|node| node.as_map().is_some()).ok_or_else(|| self.mistyped(index, "an object"))
    }

    fn mistyped(&self, index: usize, wanted: &str) -> Diagnostic {
        let found = self.0.get(index).map_or("absent", Node::type_name);
        Diagnostic::error(format!("argument {} must be {wanted}, not {found}", index + 1))
    }
}

fn parse_json(text: &str) -> Result<Node, Diagnostic> {
    from_json(text.as_bytes()).map_err(|why| Diagnostic::error(format!("the text is not valid JSON: {why}")))
}

fn parse_yaml(text: &str) -> Result<Vec<Node>, Diagnostic> {
    yaml::parse(text, FileName::new("text"), Dialect::Jsonnet).map_err(|problem| {
        let line = problem.position.map_or(0, |at| at.line);
        problem.note(format!("on line {line} of the YAML text")).at(None)
    })
}

fn escape_regex(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Lays the text out again, keeping its order of keys and its spelling of values.
fn indent_json(json: &str, width: Option<i64>) -> Result<String, Diagnostic> {
    parse_json(json)?;
    let width = width.filter(|width| (0..=64).contains(width));
    let step = " ".repeat(width.ok_or_else(|| Diagnostic::error("the indentation must be from 0 to 64"))? as usize);
    let mut out = String::new();
    let mut depth = 0;
    let mut in_string = false;
    let mut escaped = false;
    for character in json.chars() {
        if in_string {
            in_string = escaped || character != '"';
            escaped = !escaped && character == '\\';
        } else if character.is_ascii_whitespace() {
            continue;
        } else {
            let opened = out.ends_with(['{', '[']);
            let closes = matches!(character, '}' | ']');
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || out.ends_with(',') {
                out.extend(["\n", &step.repeat(depth)]);
            } else if out.ends_with(':') {
                out.push(' ');
            }
            in_string = character == '"';
        }
        out.push(character);
    }
    Ok(out + "\n")
}
