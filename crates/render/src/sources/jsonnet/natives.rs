//! What `std.native` offers: Tanka's functions, and those that our amendments to `std` rest on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use regex::Regex;
use rsjsonnet_lang::program::{Program, Value};
use sha2::{Digest, Sha256};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, from_json};

use super::{numbers, tanka_names, values};
use crate::io::files;
use crate::options::Options;
use crate::reader::Reader;
use crate::sources::helm::{self, Helm, Template};
use crate::sources::kustomize;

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

pub(super) struct Natives<'a> {
    options: &'a Options,
    reader: &'a Reader,
    helm: &'a Helm,
    regexes: HashMap<String, Regex>,
    /// A method that wraps a chart is called again for each use, and must not give other random values each time.
    charts: HashMap<String, Node>,
}

impl<'a> Natives<'a> {
    pub fn new(options: &'a Options, reader: &'a Reader, helm: &'a Helm) -> Self {
        Self { options, reader, helm, regexes: HashMap::new(), charts: HashMap::new() }
    }

    pub fn call<'p>(
        &mut self,
        program: &mut Program<'p>,
        name: &str,
        args: &[Value<'p>],
    ) -> Result<Value<'p>, Diagnostic> {
        if name == "windlass.markNumbers"
            && let [value] = args
        {
            return Ok(numbers::mark(value, program).unwrap_or_else(|| value.clone()));
        }
        let arguments = args.iter().map(|value| values::to_node(value, None)).collect::<Result<Vec<_>, _>>();
        let result = arguments.and_then(|arguments| self.compute(name, &Arguments(arguments))).map_err(|problem| {
            Diagnostic { message: format!("{}: {}", name.replace("windlass.", "std."), problem.message), ..problem }
        })?;
        Ok(values::to_value(&result, program))
    }

    fn compute(&mut self, name: &str, args: &Arguments) -> Result<Node, Diagnostic> {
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
            "helmTemplate" => self.helm_template(first, args.text(1)?, args.map(2)?)?,
            "kustomizeBuild" => self.kustomize_build(first, args.map(1)?)?,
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

    fn helm_template(&mut self, release: &str, chart: &str, options: &Node) -> Result<Node, Diagnostic> {
        let key = Node::from(vec![release.into(), chart.into(), options.clone()]).to_json();
        if let Some(known) = self.charts.get(&key) {
            return Ok(known.clone());
        }
        let text = |field| options.str_at(&[field]).filter(|text| !text.is_empty());
        let flag = |field| options.get(field).and_then(Node::as_bool);
        let chart = beside_caller(chart, options, self.reader)?;
        helm::confine(&chart, &self.reader.fence)?;
        let defaults = &self.options.helm;
        let api_versions = options.items_at(&["apiVersions"]).iter().filter_map(Node::as_str);
        let template = Template {
            chart,
            release: Some(release),
            namespace: text("namespace"),
            values: options.get("values").cloned().unwrap_or_default(),
            kube_version: text("kubeVersion").or(defaults.kube_version.as_deref()),
            api_versions: api_versions.chain(defaults.api_versions.iter().map(String::as_str)).collect(),
            include_crds: flag("includeCrds").or(flag("includeCRDs")).unwrap_or(true),
            skip_tests: flag("skipTests").unwrap_or(false),
            no_hooks: flag("noHooks").unwrap_or(false),
            is_nested: true,
            ..Template::default()
        };
        let objects =
            tanka_names::keyed(self.helm.template(&template, Dialect::Kubectl)?, text("nameFormat"), self.helm)?;
        self.charts.insert(key, objects.clone());
        Ok(objects)
    }

    fn kustomize_build(&self, path: &str, options: &Node) -> Result<Node, Diagnostic> {
        let builder = kustomize::Builder { options: &self.options.kustomize, reader: self.reader, helm: self.helm };
        let built = builder.build(&beside_caller(path, options, self.reader)?, None)?;
        let objects = built.objects.into_iter().map(|object| object.0).collect();
        tanka_names::keyed(objects, options.str_at(&["nameFormat"]), self.helm)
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

fn beside_caller(path: &str, options: &Node, reader: &Reader) -> Result<PathBuf, Diagnostic> {
    let Some(caller) = options.str_at(&["calledFrom"]).filter(|caller| !caller.is_empty()) else {
        return Err(Diagnostic::error("the option calledFrom is missing").hint("set it to std.thisFile"));
    };
    let path = Path::new(caller).with_file_name("").join(path.trim_start_matches("./").trim_start_matches('/'));
    reader.fence.check(&path)?;
    path.metadata().map_err(|why| files::unreadable(&path, why))?;
    Ok(path)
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
