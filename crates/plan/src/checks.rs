//! Refusals that no dry run would give.

use std::collections::{BTreeMap, BTreeSet};

use windlass_manifest::{Diagnostic, FieldPath, Node};

use crate::compare::allocations;
use crate::constraints::violations;
use crate::context::Context;
use crate::diagnose::schema_errors;
use crate::directives::Role;
use crate::kinds::is_namespace;
use crate::{HIDDEN, Redactor, Step};

/// A dry run reserves nothing, so two Services that ask for the same port or address both pass it.
pub(crate) fn double_allocations(steps: &[Step]) -> Vec<Diagnostic> {
    let mut taken = BTreeMap::new();
    let mut errors = Vec::new();
    for step in steps.iter().filter(|step| step.id.is("", "Service")) {
        let Some(body) = step.subject.as_ref().map(|subject| &subject.body) else { continue };
        for claim in allocations(body) {
            if let Some(other) = taken.insert(claim.clone(), &step.id).filter(|other| **other != step.id) {
                let what = if claim.parse::<u16>().is_ok() { "node port" } else { "cluster IP" };
                let text = format!("{:#} asks for {what} {claim}, and so does {other:#}", step.id);
                errors.push(Diagnostic::error(text).at(step.position()).hint("change one, or leave it to the cluster"));
            }
        }
    }
    errors
}

pub(crate) fn missing_namespaces(steps: &[Step], context: &Context) -> Vec<Diagnostic> {
    let mut accounted_for: BTreeSet<&str> = steps
        .iter()
        .filter(|step| is_namespace(&step.id) && step.subject.is_some())
        .map(|step| step.id.name.as_str())
        .collect();
    accounted_for.insert(&context.request.app.namespace);
    accounted_for.extend(context.desired.expected.iter().filter(|it| is_namespace(&it.id())).map(|it| it.name()));
    let homeless = steps.iter().filter(|step| step.recheck && accounted_for.insert(&step.id.namespace));
    let refuse = |step: &Step| {
        let position =
            step.subject.as_ref().and_then(|it| FieldPath::of(&["metadata", "namespace"]).position_in(&it.body));
        let error = Diagnostic::error(format!("{}: the namespace {} does not exist", step.id, step.id.namespace));
        error.at(position).hint("add its Namespace to the manifests, or create it first")
    };
    homeless.map(refuse).collect()
}

/// For `--fail-on-conflict`: every field that would be taken from another manager.
pub(crate) fn conflicts(step: &Step, redactor: &Redactor) -> Vec<Diagnostic> {
    let Some(subject) = &step.subject else { return Vec::new() };
    let contested = step.changes.iter().filter(|field| !field.changed_by.is_empty());
    let refuse = |field: &crate::plan::FieldChange| {
        let path = &field.change.path;
        let show = |value: &Option<Node>| {
            value.as_ref().map_or("nothing".into(), |it| redactor.mask(&step.id, path, it).to_json())
        };
        let is_secret = field.change.new.as_ref().is_some_and(|new| redactor.finds_in(new));
        let theirs = if is_secret { HIDDEN.into() } else { show(&field.change.old) };
        let (ours, managers) = (show(&field.change.new), field.changed_by.join(", "));
        Diagnostic::error(format!("{}: {path}: conflict with {managers}", step.id))
            .at(path.position_in(&subject.body))
            .note(format!("{managers} set {theirs}; the manifest gives {ours}"))
            .hint("put that value in the manifest, or apply without --fail-on-conflict to take the field back")
    };
    contested.map(refuse).collect()
}

/// A dry run answers for a CRD as it is now, not as this plan leaves it.
pub(crate) fn against_coming_crd(step: &Step, context: &Context) -> Vec<Diagnostic> {
    let Some((subject, schema)) =
        step.subject.as_ref().filter(|_| step.is_change()).zip(context.coming_definition(step))
    else {
        return Vec::new();
    };
    let problems = violations(&subject.body, step.live.as_deref(), schema);
    // A mutating webhook may fill in what is missing, but only the server can ask it.
    let has_webhooks = context.desired.items.iter().any(|item| item.id.kind == "MutatingWebhookConfiguration");
    let certain = problems.into_iter().filter(|problem| !has_webhooks || problem.path.find(&subject.body).is_some());
    let located = certain.map(|problem| problem.into_error(&step.id, &subject.body));
    schema_errors(&step.id, subject).into_iter().chain(located).collect()
}

/// Hooks alone are an app only where there is nothing that they would prune.
pub(crate) fn empty_render(context: &Context) -> Option<Diagnostic> {
    let items = &context.desired.items;
    let has_objects = context.snapshot.record.inventory.values().any(|entry| !entry.hook && !entry.mirror);
    (items.is_empty() || (has_objects && items.iter().all(|item| item.role != Role::Ordinary))).then(|| {
        Diagnostic::error("the sources hold no object to apply, and applying nothing would prune the whole app")
            .hint("check the path and any template conditions; to remove the app, use `windlass delete`")
    })
}
