//! Makes one Application from the set's template, its `templatePatch` and a map of parameters.

use windlass_manifest::{Diagnostic, Node, Object, Position, Value as Yaml};

use crate::fields;
use crate::template::Renderer;
use crate::value::{Entries, Value, parse_yaml};

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const FINALIZERS: &[&str] = &["metadata", "finalizers"];
const PROJECT: &[&str] = &["spec", "project"];

/// The set's template, with what a generator's own template sets.
pub fn template(set: &Object, own: Option<&Node>) -> Result<Node, Diagnostic> {
    let shared = fields::required(fields::required(set, "spec")?, "template")?;
    let mut template = own.filter(|own| !own.is_null()).unwrap_or(shared).clone();
    for node in [shared, &template] {
        fields::check_known(node, "a template", &["metadata", "spec"])?;
    }
    fill(&mut template, shared);
    if let Some(metadata) = template.get_mut("metadata").and_then(Node::as_map_mut) {
        metadata.retain(|key, _| matches!(key, "name" | "labels" | "annotations" | "finalizers"));
    }
    Ok(template)
}

/// Takes from `shared` what is absent or empty in `own`. Helm's `valuesObject` counts as one value.
fn fill(own: &mut Node, shared: &Node) {
    if let (Some(own), Some(shared)) = (own.as_map_mut(), shared.as_map()) {
        for (key, value) in shared.iter() {
            if key != "valuesObject" || !own.contains_key(key) {
                fill(own.entry(key), value);
            }
        }
    } else if Value::of_node(own).is_empty() {
        *own = shared.clone();
    }
}

pub fn make(set: &Object, template: &Node, parameters: &Entries, renderer: &Renderer) -> Result<Object, Diagnostic> {
    let spec = fields::required(set, "spec")?;
    let data = Value::from(parameters.clone());
    let mut application = template.clone();
    if !parameters.is_empty() {
        application = renderer.tree(template, &data)?;
        let preserves = spec.at(&["syncPolicy", "preserveResourcesOnDeletion"]).and_then(Node::as_bool) == Some(true);
        if !preserves && application.items_at(FINALIZERS).is_empty() {
            application.set_at(FINALIZERS, vec![Node::from(FINALIZER)]);
        }
    }
    if let Some(source) = fields::given(spec, "templatePatch") {
        let text = renderer.text(fields::string(source, "`templatePatch`")?, source.position, &data)?;
        apply_patch(&mut application, &text, source.position)?;
    }

    application.set_at(&["apiVersion"], "argoproj.io/v1alpha1");
    application.set_at(&["kind"], "Application");
    application.remove_at(&["metadata", "namespace"]);
    if !set.namespace().is_empty() {
        application.set_at(&["metadata", "namespace"], set.namespace());
    }
    check_name(fields::required(fields::required(&application, "metadata")?, "name")?)?;
    application.position = set.position;
    Ok(Object(application))
}

/// The API server would refuse such a name. Most often it holds a parameter that no generator gives.
fn check_name(node: &Node) -> Result<(), Diagnostic> {
    let name = fields::string(node, "the template's name")?;
    let is_label = |part: &str| {
        let has_only_allowed = part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        has_only_allowed && !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(());
    }
    let hint = if name.contains("{{") || name.contains("<no value>") {
        "the name uses a parameter that the generator does not give"
    } else {
        "a name has up to 253 lower-case letters, digits, `-` and `.`; use a normalized parameter"
    };
    let shown: String = name.chars().take(260).collect();
    Err(Diagnostic::error(format!("{shown:?} is not a valid name for an Application")).at(node.position).hint(hint))
}

fn apply_patch(application: &mut Node, text: &str, position: Option<Position>) -> Result<(), Diagnostic> {
    let mut patch = parse_yaml(text, "the rendered patch").map_err(|error| {
        Diagnostic::error("`templatePatch` does not give valid YAML").at(position).note(error.to_string())
    })?;
    place(&mut patch, position);
    if patch.is_null() {
        return Ok(());
    }
    if patch.as_map().is_none() {
        return Err(fields::wrong_type(&patch, "what `templatePatch` gives", "a map"));
    }
    // Finalizers are the one list that is merged rather than replaced.
    if let Some(finalizers) = patch.at_mut(FINALIZERS).and_then(Node::as_list_mut) {
        for kept in application.items_at(FINALIZERS) {
            if !finalizers.contains(kept) {
                finalizers.push(kept.clone());
            }
        }
    }
    let project = application.at(PROJECT).cloned();
    merge_patch(application, &patch)?;
    match project {
        Some(project) => application.set_at(PROJECT, project),
        None => _ = application.remove_at(PROJECT),
    }
    Ok(())
}

/// Maps are merged, null deletes, and anything else replaces.
fn merge_patch(target: &mut Node, patch: &Node) -> Result<(), Diagnostic> {
    let Some(changes) = patch.as_map() else {
        *target = patch.clone();
        return Ok(());
    };
    let directive = fields::text(patch, "$patch")?;
    if !matches!(directive, "" | "replace" | "delete") {
        return Err(Diagnostic::error(format!("`$patch` cannot be {directive:?}")).at(patch.position));
    }
    let mut merged = target.as_map().filter(|_| directive.is_empty()).cloned().unwrap_or_default();
    if directive != "delete" {
        for (key, change) in changes.iter().filter(|(key, _)| *key != "$patch") {
            if ["$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"].iter().any(|it| key.starts_with(it)) {
                let message = format!("{key:?} is not supported in `templatePatch`");
                return Err(Diagnostic::error(message).at(patch.position));
            }
            if change.is_null() {
                merged.remove(key);
            } else {
                merge_patch(merged.entry(key), change)?;
            }
        }
    }
    *target = Node::new(Yaml::Map(merged), target.position.or(patch.position));
    Ok(())
}

/// Gives every node the position of the patch, since the lines of a rendered text are in no file.
fn place(node: &mut Node, position: Option<Position>) {
    node.position = position;
    match &mut node.value {
        Yaml::List(items) => items.make_mut().iter_mut().for_each(|item| place(item, position)),
        Yaml::Map(map) => map.iter_mut().for_each(|(_, item)| place(item, position)),
        _ => {}
    }
}
