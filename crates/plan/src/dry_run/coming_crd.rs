//! Checks the values of custom objects against a CRD that is written before them. A dry run answers for the CRD as it
//! is now, if there is one.

use windlass_manifest::{Diagnostic, FieldPath, GroupKind, Node, Object, ObjectId, Position, Segment, Severity};
use windlass_validation::{Fault, Findings, Validator};

use crate::dry_run::candidate::{Candidate, is_error};
use crate::dry_run::diagnose::{HOW_TO_REPLACE, schema_errors};
use crate::dry_run::rejection::says_immutable;
use crate::input::catalog::definition;
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, is_mutator};
use crate::input::lookups::Query;
use crate::output::secrets::Redactor;
use crate::output::step::{Action, Step, Unverified, Wave};

/// A CRD as it will be once this plan, or that of an earlier app, has written it.
struct Coming {
    crd: Object,
    /// The CRD that it replaces, as far as this plan knows it.
    live: Option<Object>,
    /// When this plan writes it. None, which comes first, is for an earlier app.
    turn: Option<(Phase, i64)>,
}

/// The CRDs that earlier apps and `steps` write, in that order.
fn coming_crds<'a>(steps: impl Iterator<Item = &'a Step>, inputs: &Inputs) -> Vec<(GroupKind, Coming)> {
    let of_others = inputs.desired.expected.iter().map(|crd| Coming { crd: crd.clone(), live: None, turn: None });
    let own = steps.filter(|step| step.is_change()).filter_map(|step| {
        Some(Coming { crd: step.body()?.clone(), live: step.live.clone(), turn: Some((step.phase, step.wave)) })
    });
    of_others.chain(own).filter_map(|coming| Some((defined_by(&coming.crd)?, coming))).collect()
}

/// The one of `crds` that is in force when `step` is written.
fn in_force<'a>(crds: &'a [(GroupKind, Coming)], step: &Step) -> Option<&'a Coming> {
    let precedes = |coming: &Coming| coming.turn <= Some((step.phase, step.wave));
    let found = crds.iter().rfind(|(kind, coming)| step.id.is(&kind.group, &kind.kind) && precedes(coming));
    found.map(|(_, coming)| coming)
}

/// Turns the updates of fields that a coming CRD calls immutable into replacements, where those are allowed.
pub(crate) fn replace_immutable(candidates: &mut [Candidate], inputs: &Inputs, redactor: &Redactor) {
    let is_open = |candidate: &Candidate| {
        matches!(candidate.step.action, Action::Update | Action::Adopt)
            && !candidate.diagnostics.iter().any(is_error)
            && candidate.leave_to_replace(inputs).is_some()
    };
    if !candidates.iter().any(is_open) {
        return;
    }
    let crds = coming_crds(candidates.iter().map(|candidate| &candidate.step), inputs);
    let mut validator = Validator::default();
    for candidate in candidates.iter_mut().filter(|candidate| is_open(candidate)) {
        let step = &candidate.step;
        let (Some(coming), Some(merge)) = (in_force(&crds, step), &candidate.merge) else { continue };
        let outcome = (&merge.predicted, step.live.as_ref());
        let Some(findings) = judge(step, outcome, coming, &mut validator, inputs) else { continue };
        let immutable = findings.faults.iter().filter(|fault| says_immutable(&fault.message));
        let fields: Vec<_> = immutable.map(|fault| name_of(&fault.path, redactor)).collect();
        // Nothing is deleted for a fault that a webhook may yet mend.
        if !fields.is_empty() && mutator_of(step, inputs).is_none() {
            candidate.replace_for_immutable(&fields.join(", "), inputs);
        }
    }
}

/// Gives the errors of the objects that the server will reject, and marks those that only it can judge.
pub(crate) fn check(waves: &mut [Wave], inputs: &Inputs, redactor: &Redactor) -> Vec<Diagnostic> {
    let crds = coming_crds(waves.iter().flat_map(Wave::steps), inputs);
    let mut validator = Validator::default();
    let mut diagnostics = Vec::new();
    for step in waves.iter_mut().flat_map(Wave::steps_mut).filter(|step| step.is_change() && !step.is_refused()) {
        let (Some(coming), Some(outcome)) = (in_force(&crds, step), step.outcome()) else { continue };
        let Some(findings) = judge(step, outcome, coming, &mut validator, inputs) else { continue };
        let is_update = outcome.1.is_some();

        let mut undecided = findings.undecided;
        let mutator = findings.faults.first().and_then(|_| mutator_of(step, inputs));
        for fault in findings.faults {
            let (error, is_stated) = describe(step, &fault, redactor);
            let Some(mutator) = &mutator else {
                let is_immutable = is_update && says_immutable(&fault.message);
                diagnostics.push(if is_immutable { error.hint(HOW_TO_REPLACE) } else { error });
                continue;
            };
            // Filling in what is missing is what such a webhook is for. It seldom changes what is stated.
            if is_stated {
                let note = format!("the run fails at this object, unless {mutator} changes that");
                diagnostics.push(Diagnostic { severity: Severity::Warning, ..error.note(note) });
            }
            undecided.get_or_insert(fault.path);
        }
        if let Some(path) = undecided.filter(|_| step.unverified.is_none()) {
            step.unverified = Some(Unverified::LeftToNewCrd(name_of(&path, redactor)));
        }
    }
    diagnostics
}

fn name_of(path: &FieldPath, redactor: &Redactor) -> String {
    if path.0.is_empty() { "it".into() } else { redactor.redact_path(path) }
}

/// What the coming CRD makes of the step. None if a dry run, or the check of fields and types, says all there is to say.
fn judge(
    step: &Step,
    (object, old): (&Object, Option<&Object>),
    coming: &Coming,
    validator: &mut Validator,
    inputs: &Inputs,
) -> Option<Findings> {
    let present = coming.live.as_ref().and_then(|live| definition(live, &step.version));
    definition(&coming.crd, &step.version).filter(|schema| Some(*schema) != present)?;
    if !schema_errors(&step.id, step.payload.as_ref()?).is_empty() {
        return None;
    }
    let is_converted = old.is_some_and(|old| old.version() != step.version)
        && coming.crd.str_at(&["spec", "conversion", "strategy"]) == Some("Webhook");
    if is_converted || inputs.snapshot.unreadable.contains_key(&step.id) {
        // It is not known what the server will compare the object with.
        return Some(Findings { faults: Vec::new(), undecided: Some(FieldPath::default()) });
    }
    let mut versions = coming.crd.items_at(&["spec", "versions"]).iter();
    let version = versions.find(|version| version.str_at(&["name"]) == Some(&step.version))?;
    Some(validator.check(version, object, old.map(|old| &old.0)))
}

/// The error for a fault, and whether that is about a single value which the manifest states.
fn describe(step: &Step, fault: &Fault, redactor: &Redactor) -> (Diagnostic, bool) {
    let (position, stated) = match (step.outcome(), step.body()) {
        (Some((object, _)), Some(manifest)) => locate(&fault.path, object, manifest),
        _ => (None, None),
    };
    let field = if fault.path.0.is_empty() { String::new() } else { redactor.redact_path(&fault.path) + ": " };
    let error = Diagnostic::error(format!("{}: {field}{}", step.id, redactor.redact(&fault.message))).at(position);
    let is_stated = stated.is_some_and(|node| node.as_map().is_none() && node.as_list().is_none());
    if stated.is_none() && step.outcome().is_some_and(|(_, old)| old.is_some_and(|old| fault.path.find(old).is_some()))
    {
        return (error.note("the live object has that field, and the manifest does not"), false);
    }
    (error, is_stated)
}

/// Finds a field of the merged `object` in its manifest, whose lists lack the items of others. The position is that of
/// the nearest parent if the manifest lacks the field.
fn locate<'a>(path: &FieldPath, mut object: &Node, mut manifest: &'a Node) -> (Option<Position>, Option<&'a Node>) {
    let mut position = manifest.position;
    for segment in &path.0 {
        let step = FieldPath(vec![segment.clone()]);
        let Some(merged) = step.find(object) else { return (position, None) };
        let is_part = |item: &&Node| is_part_of(item, merged);
        let written = match segment {
            Segment::Index(_) => step.find(manifest).filter(is_part).or(manifest.items_at(&[]).iter().find(is_part)),
            _ => step.find(manifest),
        };
        let Some(written) = written else { return (position, None) };
        (object, manifest, position) = (merged, written, written.position.or(position));
    }
    (position, Some(manifest))
}

/// Whether a manifest's item may have gone into the `merged` one, going by its single values.
fn is_part_of(item: &Node, merged: &Node) -> bool {
    let Some(map) = item.as_map() else { return item == merged };
    let mut scalars = map.iter().filter(|(_, value)| value.as_map().is_none() && value.as_list().is_none());
    scalars.all(|(name, value)| merged.get(name) == Some(value))
}

/// A webhook or policy that may change the step's object before the server validates it.
fn mutator_of(step: &Step, inputs: &Inputs) -> Option<ObjectId> {
    let plural = &step.payload.as_ref()?.plural;
    let lists = |rule: &Node, key, wanted: &str| {
        let mut names = rule.items_at(&[key]).iter().filter_map(Node::as_str);
        names.any(|name| matches!(name, "*" | "*/*") || name.trim_end_matches("/*") == wanted)
    };
    let is_asked = |mutator: &&Object| {
        let of_webhooks = mutator.items_at(&["webhooks"]).iter().flat_map(|webhook| webhook.items_at(&["rules"]));
        let mut rules = of_webhooks.chain(mutator.items_at(&["spec", "matchConstraints", "resourceRules"]));
        rules.any(|rule| lists(rule, "apiGroups", &step.id.group) && lists(rule, "resources", plural))
    };
    let declared = inputs.desired.items.iter().map(|item| &item.manifest).chain(&inputs.desired.expected);
    let registered = ["MutatingWebhookConfiguration", "MutatingAdmissionPolicy"].into_iter().flat_map(|kind| {
        inputs.snapshot.lookups.find(Query::all("admissionregistration.k8s.io", kind, "")).unwrap_or_default()
    });
    declared.filter(|object| is_mutator(&object.id())).chain(registered).find(is_asked).map(Object::id)
}
