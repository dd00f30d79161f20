//! Values in ConfigMaps and Secrets.

use windlass_formats::Written;
use windlass_formats::project::{MISSING_SETTINGS, SettingsKind, ValuesFrom};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Object, decode_data};

use crate::io::files;
use crate::options::Destination;
use crate::reader::Reader;
use crate::sources::helm::values;
use crate::transforms::sops;

const DEFAULT_KEY: &str = "values.yaml";

/// Nothing if it is missing and may be, or is encrypted and may stay so.
pub(super) fn text(
    reference: &Written<ValuesFrom>,
    destination: &Destination,
    reader: &Reader,
) -> Result<Option<String>, Diagnostic> {
    let default = destination.namespace.as_deref().unwrap_or("default");
    let namespace = reference.namespace.as_deref().map_or(default, String::as_str);
    let is_named = |object: &&Object| {
        let own = object.namespace_or(default);
        object.is("", reference.kind.name()) && object.name() == *reference.name && own == namespace
    };
    let missing = |problem: Diagnostic| if reference.optional { Ok(None) } else { Err(problem) };
    let shown = shown(reference);
    let key = key(reference);
    let Some(object) = destination.settings.iter().rfind(is_named) else {
        let problem = reference.error(format!("there is no {shown} in {namespace}"));
        return missing(problem.hint(MISSING_SETTINGS));
    };
    if sops::is_encrypted(object) {
        return reader.sops.require_clear(object).map(|()| None);
    }
    let text = match (object.str_at(&["stringData", key]), object.str_at(&["data", key])) {
        (Some(text), _) => text.to_owned(),
        (None, Some(text)) if reference.kind == SettingsKind::ConfigMap => text.to_owned(),
        (None, Some(encoded)) => decode_data(encoded)
            .and_then(|bytes| files::decode(bytes).ok())
            .ok_or_else(|| reference.error(format!("`{key}` of {shown} is not text in base64")))?,
        (None, None) => {
            let keys = object.entries_at(&["data"]).chain(object.entries_at(&["stringData"]));
            let problem = reference.error(format!("{shown} has no key `{key}`")).hint("name the key with `valuesKey`");
            return missing(problem.suggest(key, keys.map(|(key, _)| key.as_str())));
        }
    };
    noted(reference, text.as_str().into(), reader);
    Ok(Some(text))
}

pub(super) fn parse(reference: &Written<ValuesFrom>, text: &str, reader: &Reader) -> Result<Node, Diagnostic> {
    let values = yaml::parse(text, FileName::new("values"), Dialect::Settings).and_then(values::of_documents);
    values.map(|values| noted(reference, values, reader)).map_err(|problem| {
        let line = problem.position.map_or(0, |at| at.line);
        problem.note(format!("on line {line} of `{}` in {}", key(reference), shown(reference))).at(reference.position())
    })
}

/// Notes values as secret if they are a Secret's.
pub(super) fn noted(reference: &ValuesFrom, values: Node, reader: &Reader) -> Node {
    if reference.kind == SettingsKind::Secret {
        reader.secrets.add_leaves(&values);
    }
    values
}

fn key(reference: &ValuesFrom) -> &str {
    reference.values_key.as_deref().unwrap_or(DEFAULT_KEY)
}

fn shown(reference: &ValuesFrom) -> String {
    format!("{}/{}", reference.kind.name(), &*reference.name)
}
