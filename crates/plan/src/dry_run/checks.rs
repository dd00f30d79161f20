//! Refusals that no dry run would give.

use std::collections::{BTreeMap, BTreeSet};

use windlass_manifest::{Diagnostic, ErrorKind, FieldPath, Object};

use crate::dry_run::allocations::allocations;
use crate::dry_run::diagnose::schema_errors;
use crate::input::inputs::Inputs;
use crate::input::kinds::is_namespace;
use crate::input::request::names_object;
use crate::output::secrets::{HIDDEN, Redactor};
use crate::output::step::{FieldChange, Step};

/// Refuses Services that ask for the same port or address. A dry run reserves nothing, so each of them passes it.
pub(crate) fn double_allocations(steps: &[Step]) -> Vec<Diagnostic> {
    let mut taken = BTreeMap::new();
    let mut errors = Vec::new();
    for step in steps.iter().filter(|step| step.id.is("", "Service")) {
        let Some(body) = step.body() else { continue };
        for allocation in allocations(body) {
            if let Some(other) = taken.insert(allocation.clone(), &step.id)
                && *other != step.id
            {
                let what = if allocation.parse::<u16>().is_ok() { "node port" } else { "cluster IP" };
                let text = format!("{:#} asks for {what} {allocation}, and so does {other:#}", step.id);
                errors.push(Diagnostic::error(text).at(step.position()).hint("change one, or leave it to the cluster"));
            }
        }
    }
    errors
}

/// Refuses the first object of each namespace that does not exist, and that nothing is going to create.
pub(crate) fn missing_namespaces(steps: &[Step], inputs: &Inputs) -> Vec<Diagnostic> {
    let mut accounted_for = BTreeSet::from([inputs.request.app.namespace.as_str()]);
    let declared = steps.iter().filter(|step| is_namespace(&step.id) && step.payload.is_some());
    accounted_for.extend(declared.map(|step| step.id.name.as_str()));
    let expected = inputs.desired.expected.iter().filter(|object| is_namespace(&object.id()));
    accounted_for.extend(expected.map(Object::name));

    let mut errors = Vec::new();
    for step in steps {
        if step.recheck && accounted_for.insert(&step.id.namespace) {
            let position = step.body().and_then(|body| FieldPath::of(&["metadata", "namespace"]).position_in(body));
            let error = Diagnostic::error(format!("{}: the namespace {} does not exist", step.id, step.id.namespace));
            let error = error.of_kind(ErrorKind::NamespaceMissing);
            errors.push(error.at(position).hint("add its Namespace to the manifests, or create it first"));
        }
    }
    errors
}

/// Refuses every field that would be taken from another manager, for `--fail-on-conflict`.
pub(crate) fn conflicts(step: &Step, redactor: &Redactor) -> Vec<Diagnostic> {
    let Some(body) = step.body() else { return Vec::new() };
    let contested = step.changes.iter().filter(|field| !field.changed_by.is_empty());
    contested.map(|field| conflict(step, field, redactor).at(field.change.path.position_in(body))).collect()
}

fn conflict(step: &Step, field: &FieldChange, redactor: &Redactor) -> Diagnostic {
    let path = &field.change.path;
    let theirs = match redactor.mask_old(&step.id, &field.change) {
        Some(old) if old.as_str() == Some(HIDDEN) => HIDDEN.into(),
        old => old.map_or("nothing".into(), |old| old.to_json()),
    };
    let ours = field.change.new.as_ref().map_or("nothing".into(), |new| redactor.mask(&step.id, path, new).to_json());
    let managers = field.changed_by.join(", ");
    Diagnostic::error(format!("{}: {path}: conflict with {managers}", step.id))
        .note(format!("{managers} set {theirs}; the manifest gives {ours}"))
        .hint("put that value in the manifest, or apply without --fail-on-conflict to take the field back")
}

/// Checks an object's fields and types against its CRD as this plan leaves it. A dry run answers for the CRD as it is now.
pub(crate) fn against_coming_crd(step: &Step, inputs: &Inputs) -> Vec<Diagnostic> {
    match &step.payload {
        Some(payload) if step.is_change() && inputs.coming_definition(&step.id, &step.version).is_some() => {
            schema_errors(&step.id, payload)
        }
        _ => Vec::new(),
    }
}

/// Refuses manifests that hold nothing. Hooks alone are an app only where there is nothing that they would prune.
pub(crate) fn empty_render(inputs: &Inputs) -> Option<Diagnostic> {
    let had_objects = inputs.snapshot.record.inventory.values().any(|entry| !entry.hook && !entry.mirror);
    let has_objects = inputs.desired.ordinary_items().next().is_some();
    if inputs.desired.may_be_empty || (!inputs.desired.items.is_empty() && (has_objects || !had_objects)) {
        return None;
    }
    let error =
        Diagnostic::error("the sources hold no object to apply, and applying nothing would prune the whole app");
    Some(error.hint("check the path and any template conditions; to remove the app, use `windlass delete`"))
}

/// Refuses each entry of `--only` that names neither an ordinary object nor a mirror of the app.
pub(crate) fn unknown_in_scope(inputs: &Inputs) -> Vec<Diagnostic> {
    let mirrors = inputs.desired.mirrors().iter().map(|mirror| &mirror.id);
    let known: Vec<_> = inputs.desired.ordinary_items().map(|item| &item.id).chain(mirrors).collect();
    let mut errors = Vec::new();
    for text in inputs.request.scope.only() {
        if known.iter().any(|id| names_object(text, id)) {
            continue;
        }
        if inputs.desired.items.iter().any(|item| names_object(text, &item.id)) {
            let error = Diagnostic::error(format!("--only names {text}, which is a hook"));
            errors.push(error.hint("apply the whole app to run it"));
        } else {
            let names: Vec<_> = known.iter().map(ToString::to_string).collect();
            let error = Diagnostic::error(format!("--only names {text}, which is not among the app's objects"));
            errors
                .push(error.hint("write KIND/NAME, as the plan does").suggest(text, names.iter().map(String::as_str)));
        }
    }
    errors
}
