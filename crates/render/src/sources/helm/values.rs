//! A chart's values. They are merged here, because one pipe is all that takes them to helm without a file.

use std::path::Path;

use rayon::prelude::*;
use windlass_manifest::yaml::Dialect;
use windlass_manifest::{Diagnostic, FileName, Map, Node, Value};

use super::assignments;
use crate::all;
use crate::io::files;
use crate::options::HelmOptions;
use crate::reader::Reader;
use crate::transforms::sops::{self, Cleartext};

/// The values of the command line, but for those of `--set` and `--set-string`.
pub(crate) fn read_all(options: &HelmOptions, reader: &Reader) -> Result<Node, Vec<Diagnostic>> {
    let open = |file: &Path| match file == Path::new("-") {
        true => reader.sops.open(files::read_stdin()?, FileName::new(files::STDIN)),
        false => reader.text(file),
    };
    let layers = all(options.values.par_iter().map(|file| Ok(parse(&open(file)?, reader)?)).collect::<Vec<_>>())?;
    Ok(assignments::apply(merged(layers), options, reader)?)
}

pub(crate) fn parse(text: &Cleartext, reader: &Reader) -> Result<Node, Diagnostic> {
    let mut documents = text.parse(Dialect::Settings)?;
    for document in &mut documents {
        reader.sops.require_clear(document)?;
        if sops::is_encrypted(document) {
            document.remove_at(&["sops"]);
        }
    }
    of_documents(documents)
}

pub(crate) fn of_documents(documents: Vec<Node>) -> Result<Node, Diagnostic> {
    match documents.iter().find(|document| document.as_map().is_none()) {
        Some(other) => Err(Diagnostic::error(format!("values must be a map, not {}", other.type_name()))
            .at(other.position)
            .hint("write them as `key: value`")),
        None => Ok(merged(documents)),
    }
}

/// As helm merges its files, weakest first: maps key by key, and anything else whole. A null stays, to remove a default.
pub fn merged(layers: impl IntoIterator<Item = Node>) -> Node {
    let mut values = Node::from(Map::new());
    for layer in layers {
        if !layer.is_null() {
            merge(&mut values, &layer);
        }
    }
    values
}

fn merge(under: &mut Node, over: &Node) {
    match (under.as_map_mut(), over.as_map()) {
        (Some(under), Some(over)) => {
            for (key, value) in over.iter() {
                merge(under.entry(key), value);
            }
        }
        _ => *under = over.clone(),
    }
}

/// Visits each text and number, with the key that it stands under.
pub(super) fn visit_scalars(node: &Node, key: &str, visit: &mut dyn FnMut(&str, &str)) {
    match &node.value {
        Value::String(text) => visit(key, text),
        Value::Number(_) => visit(key, &node.to_json()),
        Value::List(items) => items.iter().for_each(|item| visit_scalars(item, key, visit)),
        Value::Map(map) => map.iter().for_each(|(key, value)| visit_scalars(value, key, visit)),
        Value::Null | Value::Bool(_) => {}
    }
}
