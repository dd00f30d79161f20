//! Finds the health rules in the documents of a file.

use std::collections::BTreeMap;

use windlass_formats::Written;
use windlass_formats::project::HealthEntry;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FieldPath, FileName, Node, Position, Text, Value};

use super::list::List;
use super::text::FileText;
use super::{Problems, argocd};

/// Where a document has a list of rules: as a whole, as a project, and as a Kustomization of Flux.
const LISTS: [&[&str]; 4] = [&[], &["health"], &["healthCheckExprs"], &["spec", "healthCheckExprs"]];
/// Where a document has the keys of `argocd-cm`: as that ConfigMap, as the values of Argo CD's chart or of a chart
/// that depends on it, and as a HelmRelease of it.
const SETTINGS: [&[&str]; 5] =
    [&[], &["data"], &["configs", "cm"], &["argo-cd", "configs", "cm"], &["spec", "values", "configs", "cm"]];

/// Reads a file that is named as a source. One without any rules is an error.
pub(super) fn read(text: &str, file: FileName) -> Result<List, Problems> {
    let is_script = file.text().ends_with(".lua");
    let lists = if is_script { Vec::new() } else { read_documents(text, file)? };
    if lists.is_empty() {
        let hint = if is_script {
            "a script does not say which kind it is for: name the directory that holds it as GROUP/KIND/health.lua"
        } else {
            "give a list as under `health` in windlass.yaml, Argo CD's ConfigMap, or a Kustomization of Flux"
        };
        return Err(Diagnostic::error("this file holds no health rules")
            .at(Position::whole_file(file))
            .hint(hint)
            .into());
    }
    Ok(List::joined(lists))
}

/// Reads every document that holds rules, and passes over the others.
pub(super) fn read_documents(text: &str, file: FileName) -> Result<Vec<List>, Problems> {
    let mut lists = Vec::new();
    for document in &yaml::parse(text, file, Dialect::Settings)? {
        let is_list_of_objects = document.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"));
        let items = if is_list_of_objects { document.items_at(&["items"]) } else { std::slice::from_ref(document) };
        for item in items {
            lists.extend(read_document(item, FileText::new(text), file)?);
        }
    }
    Ok(lists)
}

/// The `data` that a JSON patch gives a ConfigMap. It is `None` if the document is no such patch.
fn data_of_patch(document: &Node) -> Option<Node> {
    let operations = document.as_list()?;
    operations.first()?.get("op")?;
    let mut data = BTreeMap::new();
    for operation in operations {
        let path = operation.str_at(&["path"]).unwrap_or_default();
        let key = path.strip_prefix("/data/").map(|key| Text::from(key.replace("~1", "/").replace("~0", "~")));
        match (operation.str_at(&["op"]), key, operation.get("value")) {
            (Some("add" | "replace"), Some(key), Some(value)) => {
                data.insert(key, value.clone());
            }
            (Some("add" | "replace"), None, Some(whole)) if path == "/data" => {
                data = whole.entries_at(&[]).map(|(key, value)| (key.clone(), value.clone())).collect();
            }
            (Some("remove"), Some(key), _) => {
                data.remove(&key);
            }
            _ => {}
        }
    }
    Some(Node::new(Value::Map(data.into_iter().collect()), document.position))
}

fn read_document(document: &Node, text: FileText, file: FileName) -> Result<Vec<List>, Problems> {
    if let Some(data) = data_of_patch(document) {
        return read_document(&data, text, file);
    }
    let mut lists = Vec::new();
    for path in LISTS {
        let Some(list) = document.at(path) else { continue };
        if list.is_null() || (path.is_empty() && list.as_list().is_none()) {
            continue;
        }
        let entries: Vec<Written<HealthEntry>> = windlass_formats::read(list, FieldPath::of(path))?;
        lists.push(List::compile(&entries, text)?);
    }
    let is_argocd_cm = document.str_at(&["metadata", "name"]) == Some("argocd-cm");
    for path in SETTINGS {
        let Some(settings) = document.at(path) else { continue };
        if is_argocd_cm || settings.entries_at(&[]).any(|(key, _)| key.starts_with(argocd::CUSTOMIZATIONS)) {
            lists.push(List::of_rules(argocd::read_settings(settings, text, file)?));
        }
    }
    Ok(lists)
}
