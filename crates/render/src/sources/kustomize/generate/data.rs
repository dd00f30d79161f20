//! ConfigMaps and Secrets from literals, files and env files.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{Diagnostic, Map, Node, Position, Text, Value};

use super::Generated;
use super::slips::{self, Slip};
use crate::bounds::weight;
use crate::sources::kustomize::fields::{Fields, Word};
use crate::sources::kustomize::layer::Context;
use crate::sources::kustomize::loader::located;
use crate::sources::kustomize::resource::Resource;
use crate::sources::kustomize::{Result, scalar};

pub const OPTIONS: &str = "labels annotations disableNameSuffixHash immutable";
const BASE64_WIDTH: usize = 70;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    ConfigMap,
    Secret,
}

impl Kind {
    pub fn fields(self) -> &'static str {
        match self {
            Self::ConfigMap => "name namespace behavior literals files envs env options",
            Self::Secret => "name namespace behavior literals files envs env options type",
        }
    }
}

struct Pair {
    key: Text,
    value: Vec<u8>,
    position: Option<Position>,
    /// Why the key was probably not meant as one.
    slip: Option<&'static str>,
}

/// `shared` are the kustomization's `generatorOptions`. A `plugin`'s own name and namespace are the defaults.
pub fn generate(
    context: &Context,
    kind: Kind,
    entry: &Fields,
    shared: Option<&Fields>,
    plugin: Option<&Resource>,
) -> Result<Generated> {
    let position = entry.node.position;
    let empty_map = || Node::new(Value::Map(Map::new()), position);
    let mut object = empty_map();
    object.set_at(&["apiVersion"], "v1");
    object.set_at(&["kind"], if kind == Kind::Secret { "Secret" } else { "ConfigMap" });
    for field in ["name", "namespace"] {
        let mut word = entry.word(field)?;
        if let Some(plugin) = plugin
            && word.is_empty()
        {
            word.text = scalar::text_or_empty(plugin.node.at(&["metadata", field]));
        }
        if !word.is_empty() {
            object.set_at(&["metadata", field], word.node());
        } else if field == "name" {
            return Err(entry.error("this generator has no `name`"));
        }
    }
    if kind == Kind::Secret {
        let given = entry.word("type")?;
        object.set_at(&["type"], if given.is_empty() { "Opaque".into() } else { given.node() });
        object.set_at(&["data"], empty_map());
    }
    let pairs = read_pairs(context, kind, entry, plugin.is_none())?;
    if kind == Kind::Secret {
        let slips = pairs.iter().filter_map(|pair| Some(Slip::new(&pair.key, pair.position, pair.slip?)));
        context.build.slips.lock().extend(slips);
    }
    add_data(&mut object, kind, pairs)?;
    let mut needs_hash = true;
    for options in shared.into_iter().chain(&entry.child("options", OPTIONS)?) {
        for field in ["labels", "annotations"] {
            for (key, value) in options.pairs(field)? {
                object.set_at(&["metadata", field, &key], value);
            }
        }
        if options.flag("immutable")? {
            object.set_at(&["immutable"], true);
        }
        needs_hash &= !options.flag("disableNameSuffixHash")?;
    }
    let mut resource = Resource::new(object, &context.build.schemas);
    // The data has been counted as it was read.
    resource.weight = resource.node.get("data").map_or(0, weight);
    resource.history.is_generated = true;
    resource.history.needs_hash = needs_hash;
    Ok(Generated { resource, behavior: entry.word("behavior")? })
}

fn add_data(object: &mut Node, kind: Kind, pairs: Vec<Pair>) -> Result<()> {
    let mut seen = HashSet::new();
    for Pair { key, value, position, .. } in pairs {
        if !seen.insert(key.clone()) {
            return Err(Diagnostic::error("the generator has this key already").at(position));
        }
        let (field, text) = match str::from_utf8(&value) {
            Ok(text) if kind == Kind::ConfigMap => ("data", text.into()),
            _ => (if kind == Kind::Secret { "data" } else { "binaryData" }, wrapped_base64(&value)),
        };
        let value = if text.contains('\n') { scalar::quoted(text, position) } else { scalar::string(text, position) };
        object.set_at(&[field, &key], value);
    }
    Ok(())
}

fn wrapped_base64(bytes: &[u8]) -> Text {
    let encoded = STANDARD.encode(bytes);
    if encoded.len() < BASE64_WIDTH {
        return encoded.into();
    }
    let lines = encoded.as_bytes().chunks(BASE64_WIDTH).flat_map(|line| line.iter().chain(b"\n"));
    lines.map(|byte| char::from(*byte)).collect::<String>().into()
}

fn read_pairs(context: &Context, kind: Kind, entry: &Fields, reads_old_env: bool) -> Result<Vec<Pair>> {
    let mut pairs = Vec::new();
    for name in entry
        .words("envs")?
        .into_iter()
        .chain(Some(entry.word("env")?).filter(|name| reads_old_env && !name.is_empty()))
    {
        let file = context.build.loader.file(context.root, &name).map_err(|it| discreet(it, kind, &name))?;
        let text = context.build.loader.text(&file).map_err(|problem| located(problem, &name))?;
        let count = text.text.lines().count();
        context.build.limits.size.add(text.text.len() + count * size_of::<Pair>(), name.position)?;
        let lines: Vec<&str> = text.text.lines().map(str::trim_start).collect();
        let quoted = slips::within_quotes(&lines);
        for (index, line) in lines.iter().enumerate() {
            let (key, value) = line.split_once('=').unwrap_or((line, ""));
            if !key.is_empty() && !key.starts_with('#') {
                let position = Some(Position { file: file.name, line: index as u32 + 1 });
                if let Some(what) = surprise(value) {
                    context
                        .build
                        .warn(Diagnostic::warning(format!("this value includes {what}, as in kustomize")).at(position));
                }
                let slip = slips::in_line(&lines, index, &quoted);
                pairs.push(Pair { key: key.into(), value: value.into(), position, slip });
            }
        }
    }
    for literal in entry.words("literals")? {
        let split = literal.split_once('=').filter(|(key, _)| !key.is_empty());
        let (key, value) = split.ok_or_else(|| literal.error("a literal must have the form `key=value`"))?;
        context.build.limits.size.add(literal.len() + size_of::<Pair>(), literal.position)?;
        pairs.push(Pair {
            slip: slips::in_pair(key, value),
            key: key.into(),
            value: unquoted(value).unwrap_or(value).into(),
            position: literal.position,
        });
    }
    for source in entry.words("files")? {
        pairs.push(read_file(context, kind, &source)?);
    }
    Ok(pairs)
}

/// What a shell would not take as part of a value in an env file.
fn surprise(value: &str) -> Option<&'static str> {
    [
        (value.contains('\r'), "carriage returns and the lines after them"),
        (unquoted(value).is_some(), "its quotes"),
        (value.contains(" #"), "the `#` and what follows it"),
        (value.ends_with([' ', '\t']), "the spaces at its end"),
    ]
    .into_iter()
    .find_map(|(is_there, what)| is_there.then_some(what))
}

fn unquoted(value: &str) -> Option<&str> {
    ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote))
}

fn read_file(context: &Context, kind: Kind, source: &Word) -> Result<Pair> {
    let (key, path) = source.split_once('=').unwrap_or((source.rsplit('/').next().unwrap_or_default(), source));
    if key.is_empty() || path.is_empty() || path.contains('=') {
        return Err(source.error("a file must be given as `path` or as `key=path`"));
    }
    let file = context
        .build
        .loader
        .file(context.root, &Word { text: path.into(), position: source.position })
        .map_err(|problem| discreet(problem, kind, source))?;
    let value = context.build.loader.bytes(&file).map_err(|problem| located(problem, source))?;
    context.build.limits.size.add(value.len() + size_of::<Pair>(), source.position)?;
    Ok(Pair { key: key.into(), value, position: source.position, slip: slips::in_key(key) })
}

/// Keeps an entry that names no file out of the error, if it may be a Secret's literal in the wrong list.
fn discreet(problem: Diagnostic, kind: Kind, entry: &Word) -> Diagnostic {
    let Some(why) = problem.cause.as_ref().filter(|_| kind == Kind::Secret && entry.contains(['=', ':', ' '])) else {
        return problem;
    };
    entry.error(format!("cannot read the file that this entry names: {why}")).hint("a value belongs under `literals`")
}
