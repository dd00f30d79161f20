//! Edits of JSON or YAML that stands in a string, such as a file in a ConfigMap.

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node, Value};

use crate::kustomize::{Result, scalar};

/// Lets `change` edit the document in `string`, and writes it back. Nothing if there is no map or list in it.
pub fn edit(string: &mut Node, change: impl FnOnce(&mut Node) -> Result<bool>) -> Option<Result<bool>> {
    let text = string.as_str()?;
    let documents = yaml::parse(text, FileName::new("embedded text"), Dialect::Kustomize).ok()?;
    let before = documents.into_iter().next().filter(|document| !scalar::is_scalar(document))?;
    let mut after = before.clone();
    let outcome = change(&mut after);
    let written = if serde_json::from_str::<Node>(text).is_err() {
        yaml::write_all([&after])
    } else if text.trim().contains('\n') {
        scalar::escape_json(serde_json::to_string_pretty(&after).ok()?)
    } else {
        scalar::escape_json(after.to_json())
    };
    string.value = Value::String(written.into());
    Some(outcome)
}
