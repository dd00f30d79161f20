//! `replacements`: copies one field into others.

use windlass_manifest::{Diagnostic, Node, Number, Text, Value, yaml};

use super::path::{self, Editor};
use crate::bounds::weight;
use crate::sources::kustomize::fields::{Fields, Rules, Word};
use crate::sources::kustomize::layer::Context;
use crate::sources::kustomize::resource::{Id, Resource};
use crate::sources::kustomize::resources::Resources;
use crate::sources::kustomize::selector::{self, Selector};
use crate::sources::kustomize::{Build, Result, limits, scalar};

const OPTIONS: &str = "delimiter index encoding create";
const DEFAULT_PATH: &str = "metadata.name";

/// Applies the `replacements` of a kustomization or a plugin.
pub fn apply(context: &Context, owner: &Fields, resources: &mut Resources) -> Result<()> {
    for entry in owner.children("replacements", "path source sourceValue targets")? {
        let path = entry.word("path")?;
        if path.is_empty() {
            replace(context.build, &entry, resources)?;
            continue;
        }
        if entry.get("source").is_some() || !entry.list("targets")?.is_empty() {
            return Err(entry.error("a replacement has either a `path` or a `source` and `targets`"));
        }
        let document = context.build.loader.settings(context.root, &path)?;
        if scalar::is_scalar(&document) {
            return Err(path.error("this file holds no replacement"));
        }
        for replacement in document.as_list().unwrap_or(std::slice::from_ref(&document)) {
            replace(context.build, &Fields::new(replacement, Rules::Plugin, "")?, resources)?;
        }
    }
    Ok(())
}

fn replace(build: &Build, replacement: &Fields, resources: &mut Resources) -> Result<()> {
    let source = replacement.child("source", "group version kind name namespace fieldPath options")?;
    let value = match (source, replacement.get("sourceValue")) {
        (Some(source), None) => read_source(build, &source, resources)?,
        (None, Some(given)) => scalar::untyped(&replacement.text("sourceValue")?, given.position),
        _ => return Err(replacement.error("a replacement needs either `source` or `sourceValue`, and not both")),
    };
    if replacement.get("targets").is_none() {
        return Err(replacement.error("this replacement has no `targets`"));
    }
    let targets = replacement.children("targets", "select reject fieldPaths options")?;
    targets.iter().try_for_each(|target| write_target(build, target, &value, resources))
}

/// Which part of a string is meant.
#[derive(Default)]
struct Options {
    delimiter: Text,
    index: i64,
    create: bool,
}

impl Options {
    fn read(owner: &Fields) -> Result<Self> {
        let Some(options) = owner.child("options", OPTIONS)? else { return Ok(Self::default()) };
        Ok(Self {
            delimiter: options.text("delimiter")?,
            index: options.integer("index")?,
            create: options.flag("create")?,
        })
    }

    fn parts<'a>(&self, text: &'a str) -> Vec<&'a str> {
        text.split(self.delimiter.as_str()).collect()
    }

    /// An index before the first part or past the last one adds a part.
    fn splice(&self, old: &str, new: &str) -> String {
        let mut parts = self.parts(old);
        match usize::try_from(self.index) {
            Ok(index) if index < parts.len() => parts[index] = new,
            Ok(_) => parts.push(new),
            Err(_) => parts.insert(0, new),
        }
        parts.join(&self.delimiter)
    }
}

fn read_source(build: &Build, source: &Fields, resources: &mut Resources) -> Result<Node> {
    let gvk = selector::read_gvk(source)?;
    let name = source.text("name")?;
    let namespace = source.text("namespace")?;
    let is_meant = |id: &Id| {
        gvk.selects(&id.gvk)
            && (name.is_empty() || id.name == name)
            && (namespace.is_empty() || id.namespace == namespace)
    };
    let found =
        resources.find(Some(name.as_str()).filter(|name| !name.is_empty()), |resource| resource.had_id(is_meant));
    let object = match found[..] {
        [index] => resources.get(index),
        [] => return Err(source.error("no object matches this source")),
        [a, b, ..] => {
            let a = &resources.get(a).id;
            let b = &resources.get(b).id;
            return Err(source.error(format!("a source must be one object, but both {a} and {b} match")));
        }
    };
    let field = or_default_path(source.word("fieldPath")?);
    let is_empty = |node: &Node| {
        !scalar::is_scalar(node) && node.entries_at(&[]).next().is_none() && node.items_at(&[]).is_empty()
    };
    let value = path::lookup(&object.node, &path::split(&field)).map_err(|problem| problem.at(field.position))?;
    let value = value.filter(|value| !value.is_null() && !is_empty(value));
    let value = value.ok_or_else(|| field.error(format!("{} has nothing at `{}`", object.id, field.text)))?;
    let options = Options::read(source)?;
    if options.delimiter.is_empty() {
        return Ok(value.clone());
    }
    let text = yaml::text_of(value).ok_or_else(|| field.error("a `delimiter` can split only a string"))?;
    let part = usize::try_from(options.index).ok().and_then(|index| options.parts(&text).get(index).copied());
    let part =
        part.ok_or_else(|| field.error(format!("the value at `{}` has no part {}", field.text, options.index)))?;
    // No search for a secret value would find a piece of it.
    let secrets = &build.loader.reader.secrets;
    let is_secret_data =
        object.id.gvk.kind == "Secret" && ["data", "stringData"].iter().any(|it| field.text.starts_with(it));
    if is_secret_data || secrets.contains(&text) {
        secrets.add(part);
    }
    Ok(scalar::quoted(part.into(), value.position))
}

fn or_default_path(path: Word) -> Word {
    if path.is_empty() { Word { text: DEFAULT_PATH.into(), ..path } } else { path }
}

fn write_target(build: &Build, target: &Fields, value: &Node, resources: &mut Resources) -> Result<()> {
    let select =
        target.child("select", selector::FIELDS)?.ok_or_else(|| target.error("this target has no `select`"))?;
    let select = Selector::read(&select)?;
    let rejects: Vec<Selector> =
        target.children("reject", selector::FIELDS)?.iter().map(Selector::read).collect::<Result<_>>()?;
    let has_id = |selector: &Selector, resource: &Resource| resource.had_id(|id| selector.matches_id(id));
    let found = resources.find(select.literal_name(), |it| {
        // Either half of a rejection is enough.
        let rejected_by = |reject: &Selector| {
            (reject.has_identity && has_id(reject, it)) || (reject.has_metadata() && reject.matches_metadata(it))
        };
        has_id(&select, it) && select.matches_metadata(it) && !rejects.iter().any(rejected_by)
    });
    if found.is_empty() {
        build.warn(Diagnostic::warning("no object matches this target of a replacement").at(target.node.position));
    }
    let options = Options::read(target)?;
    let mut paths = target.words("fieldPaths")?;
    if paths.is_empty() {
        paths.push(or_default_path(Word { text: Text::new(), position: target.node.position }));
    }
    paths.iter().try_for_each(|path| limits::check_path(path, '.'))?;
    let write = |resource: &mut Resource, path: &Word| {
        let edit = |field: &mut Node| {
            set(field, value, &options, path)?;
            build.limits.size.add(weight(field), path.position)
        };
        let found = Editor { path, create: options.create, edit: &edit }.run(&mut resource.node, &path::split(path));
        match found
            .map_err(|problem| problem.at(path.position).note(format!("at `{}` of {}", path.text, resource.id)))?
        {
            true => Ok(()),
            false => Err(path
                .error(format!("{} has nothing at `{}`", resource.id, path.text))
                .hint("to add the field, set `options: {create: true}`")),
        }
    };
    found.into_iter().try_for_each(|index| {
        resources.edit(index, |resource| {
            paths.iter().try_for_each(|path| write(resource, path))?;
            if !scalar::is_scalar(value) {
                limits::check_size(&resource.node).map_err(|problem| problem.at(target.node.position))?;
            }
            resource.refresh(&build.schemas);
            // Text that holds a document grows by more than the new value, as its escapes double.
            build.limits.weigh(resource).map_err(|problem| problem.at(target.node.position))
        })
    })
}

/// A scalar keeps its type, and gets only the text of the new value.
fn set(field: &mut Node, value: &Node, options: &Options, path: &Word) -> Result<()> {
    let is_new = field.spelling.is_untyped() && field.as_str() == Some("");
    let mut text = scalar::text(value);
    if !options.delimiter.is_empty() {
        let old = yaml::text_of(field).ok_or_else(|| Diagnostic::error("a `delimiter` can split only a string"))?;
        text = options.splice(&old, &text).into();
    } else if !scalar::is_scalar(field) || (is_new && !scalar::is_scalar(value)) {
        *field = value.clone();
        return Ok(());
    }
    let read = yaml::plain_scalar(&text);
    *field = match (&field.value, &read.value) {
        _ if field.spelling.is_untyped() => scalar::untyped(&text, path.position),
        (Value::String(_), _) => scalar::in_place_of(field, Node::new(Value::String(text), path.position)),
        (Value::Number(Number::Float(_)), Value::Number(_))
        | (Value::Number(_), Value::Number(Number::Int(_) | Number::Unsigned(_)))
        | (Value::Bool(_), Value::Bool(_))
        | (Value::Null, Value::Null) => Node { position: path.position, ..read },
        _ => {
            return Err(Diagnostic::error(format!(
                "the field is {}, and the new value is not of its type",
                field.type_name()
            ))
            .hint("a replacement keeps the type of its target; to make it a string, put the old value in quotes"));
        }
    };
    Ok(())
}
