//! The ConfigMaps and Secrets that `varsFrom` and `valuesFrom` name, and the variables that they give.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_formats::project::{MISSING_SETTINGS, SettingsKind, is_variable_name};
use windlass_formats::values::DnsLabel;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId, Value, decode_data};
use windlass_plan::is_secret;
use windlass_render::Variables;

use crate::Unit;

/// The ConfigMaps and Secrets that a unit names, as far as they exist.
pub(super) type Settings = BTreeMap<ObjectId, Object>;

fn id(kind: SettingsKind, namespace: &Option<DnsLabel>, name: &str, default_namespace: &str) -> ObjectId {
    ObjectId::new("", kind.name(), namespace.as_ref().map_or(default_namespace, |it| it.as_str()), name)
}

/// The ConfigMaps and Secrets that the unit reads, each once.
pub(super) fn wanted(unit: &Unit, namespace: &str) -> Vec<ObjectId> {
    let variables = unit.vars_from.iter().map(|it| id(it.kind, &it.namespace, &it.name, namespace));
    let values = unit.sources.iter().flat_map(|source| &source.values_from);
    let mut ids: Vec<_> = variables.chain(values.map(|it| id(it.kind, &it.namespace, &it.name, namespace))).collect();
    ids.sort();
    ids.dedup();
    ids
}

/// Those of `ids` that the project's includes render themselves.
pub(super) fn rendered(unit: &Unit, ids: &[ObjectId]) -> Settings {
    let objects = unit.included.as_ref().map_or(&[][..], |app| &app.settings);
    ids.iter().filter_map(|id| Some((id.clone(), among(objects, "", id)?))).collect()
}

/// The object `id` among another app's manifests, whose namespace is `namespace` where they name none.
pub(super) fn among<'a>(
    manifests: impl IntoIterator<Item = &'a Object>,
    namespace: &str,
    id: &ObjectId,
) -> Option<Object> {
    let is_it = |object: &&Object| {
        object.is(&id.group, &id.kind)
            && object.name() == id.name
            && (id.namespace.is_empty() || object.namespace_or(namespace) == id.namespace)
    };
    let mut found = manifests.into_iter().find(is_it)?.clone();
    found.set_at(&["metadata", "namespace"], id.namespace.clone());
    // The server would store it with no lines in its base64, and no `stringData`.
    let encoded = found.get_mut(if is_secret(id) { "data" } else { "binaryData" }).and_then(Node::as_map_mut);
    for (_, value) in encoded.into_iter().flat_map(|map| map.iter_mut()) {
        if let Some(text) = value.as_str() {
            value.value = Value::String(text.replace(['\r', '\n'], "").into());
        }
    }
    for (key, value) in found.remove_at(&["stringData"]).unwrap_or_default().entries_at(&[]) {
        found.set_at(&["data", key], STANDARD.encode(value.as_str().unwrap_or_default()));
    }
    Some(found)
}

/// The unit's variables. The result is `None`, which turns replacing off, unless one or a source of them is given.
pub(super) fn variables(
    unit: &Unit,
    namespace: &str,
    settings: &Settings,
    given: &BTreeMap<String, String>,
) -> Result<Option<Variables>, Vec<Diagnostic>> {
    let mut variables =
        Variables { lenient: unit.is_lenient, as_flux: unit.included.is_some(), ..Variables::default() };
    let mut problems = Vec::new();
    for source in &unit.vars_from {
        let id = id(source.kind, &source.namespace, &source.name, namespace);
        let is_secret = source.kind == SettingsKind::Secret;
        let Some(object) = settings.get(&id) else {
            if !source.optional {
                let missing = source.error(format!("varsFrom names {id:#}, which does not exist"));
                problems.push(missing.hint(MISSING_SETTINGS));
            }
            continue;
        };
        for (name, value) in object.entries_at(&["data"]).filter(|(name, _)| is_variable_name(name)) {
            let text = value.as_str().unwrap_or_default();
            let decoded = || String::from_utf8_lossy(&decode_data(text).unwrap_or_default()).into_owned();
            variables.set(name, if is_secret { decoded() } else { text.into() }, is_secret);
        }
    }
    for (name, value) in unit.vars.iter().chain(given) {
        // A parent may have passed on the value of a Secret.
        variables.set(name, value.clone(), unit.included.as_ref().is_some_and(|app| app.has_secret_in(value)));
    }
    let has_own = !(unit.vars.is_empty() && unit.vars_from.is_empty());
    // Flux replaces nothing unless the document asks for it, and then only if there is a variable.
    let is_on =
        if unit.included.is_some() { has_own && !variables.values.is_empty() } else { has_own || !given.is_empty() };
    if problems.is_empty() { Ok(is_on.then_some(variables)) } else { Err(problems) }
}
