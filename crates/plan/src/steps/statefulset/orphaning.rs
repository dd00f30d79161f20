//! Replaces a StatefulSet and leaves its pods and claims, which the new one adopts.
//!
//! The new one is what an update would have made of the old, and not the bare manifest. So it keeps what others have
//! set: the autoscaler's replica count, or the annotation of `kubectl rollout restart`, whose loss would restart the pods.

use serde_json::json;
use windlass_manifest::{Object, ObjectId};
use windlass_merge::Change;

use super::sizes::{self, TEMPLATES};
use super::{is_being_replaced, members};
use crate::data::claims::{RETENTION_POLICY, ordinals, retaining, template_names};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::dry_run::compare::SERVER_METADATA;
use crate::input::inputs::Inputs;
use crate::input::kinds::REPLICAS;
use crate::input::lookups::Query;
use crate::output::statefulset_write::StatefulSetWrite::{AwaitObserved, Orphan, Recreate};
use crate::output::step::{Action, FieldChange, Payload, Write};
use crate::record::replaced::{HOLDING_PARTITION, PARTITION, Replaced, template_in};
use crate::record::stored::Record;
use crate::steps::ignore::copy_field;

pub(super) const POD_TEMPLATE: [&str; 2] = ["spec", "template"];
pub(super) const SELECTOR: [&str; 2] = ["spec", "selector"];

/// Gives `set` the writes of a replacement, if it needs one, and has the record remember what is replaced.
pub(super) fn plan(set: &mut Candidate, record: &mut Record, inputs: &Inputs) {
    let Some(old) = set.step.live.clone() else { return };
    let is_resumed = old.is_terminating() && is_being_replaced(&set.step.id, inputs);
    if !is_resumed && set.resizes.is_empty() && set.step.action != Action::Replace {
        return;
    }
    let Some(mut new) = (if is_resumed { resumed(set, &old, inputs) } else { updated(set) }) else { return };
    resize_templates(set, &mut new);
    for field in SERVER_METADATA {
        new.remove_at(&["metadata", field]);
    }
    new.remove_at(&["status"]);
    let mut finalizers = new.items_at(&["metadata", "finalizers"]).to_vec();
    finalizers.retain(|finalizer| !matches!(finalizer.as_str(), Some("orphan" | "foregroundDeletion")));
    if new.remove_at(&["metadata", "finalizers"]).is_some() && !finalizers.is_empty() {
        new.set_at(&["metadata", "finalizers"], finalizers);
    }

    let revision = record.newest().map(|newest| newest.number);
    let entry = record.inventory.entry(set.step.id.clone()).or_default();
    if set.merge.as_ref().is_some_and(|merge| merge.adopting) {
        entry.adopted_in = entry.adopted_in.or(revision);
    }
    let was_protected = is_resumed && entry.replaced.as_ref().is_some_and(|earlier| earlier.is_protected);
    let mut replaced = Replaced::of(&old);
    replaced.is_protected |= was_protected;
    entry.replaced = Some(replaced);

    describe(set, &old, &new, is_resumed);
    let holding = holding_set(set, &old, &new, inputs);
    set_writes(set, &old, &new, holding);
    set.step.after = Some(new);
}

/// The StatefulSet as its update would leave it.
fn updated(set: &Candidate) -> Option<Object> {
    set.step.after.clone().or_else(|| Some(set.merge.as_ref()?.predicted.clone()))
}

/// The same for one that an earlier run has deleted, so that the server cannot be asked.
fn resumed(set: &Candidate, old: &Object, inputs: &Inputs) -> Option<Object> {
    let id = &set.step.id;
    let payload = set.step.payload.as_ref()?;
    let item = inputs.desired.items.iter().find(|item| item.id == *id)?;
    let merge = windlass_merge::Inputs {
        schema: &payload.schema,
        recorded: &inputs.recorded(item),
        desired: &payload.body,
        nulls: &payload.nulls,
        live: old,
        left_alone: &payload.left_alone,
        adopting: false,
        client_side: !is_server_side(set),
    };
    let mut new = windlass_merge::reconcile(&merge).merged;
    for path in &payload.left_alone {
        if path.find(&new).is_none() {
            copy_field(path, &payload.to_create, &mut new);
        }
    }
    // An autoscaler may have added pods since the record was written.
    if payload.body.at(&REPLICAS).is_none()
        && let Some((highest, _)) = members::pods(old, inputs).unwrap_or_default().last()
    {
        let running = highest + 1 - ordinals(&new).start;
        let recorded = new.i64_at(&REPLICAS).unwrap_or(1);
        new.set_at(&REPLICAS, recorded.max(running));
    }
    Some(new)
}

fn is_server_side(set: &Candidate) -> bool {
    set.step.writes.iter().any(|write| matches!(write, Write::Apply { .. } | Write::Create(_)))
}

/// Puts back the new sizes, which were kept out of the update.
fn resize_templates(set: &mut Candidate, new: &mut Object) {
    for resize in &set.resizes {
        sizes::replace(new, &resize.path, &resize.to);
        if let Some(payload) = &mut set.step.payload {
            sizes::set_size(payload, &resize.path, &resize.to);
        }
        if let Some(merge) = &mut set.merge {
            sizes::replace(&mut merge.predicted, &resize.path, &resize.to);
        }
        let change = Change { path: resize.path.clone(), old: Some(resize.from.clone()), new: Some(resize.to.clone()) };
        set.step.changes.push(FieldChange { change, drift: false, changed_by: Vec::new() });
    }
}

fn describe(set: &mut Candidate, old: &Object, new: &Object, is_resumed: bool) {
    let step = &mut set.step;
    step.repairs.clear();
    if is_resumed {
        step.notes.retain(|note| note != crate::steps::object::ONCE_GONE);
        step.notes.push("it finishes a replacement that was cut short, and adopts the pods and claims".into());
        return;
    }
    if step.action == Action::Replace && step.changes_field(&TEMPLATES) {
        step.notes.push("but for their sizes, the claims that exist do not follow their templates".into());
    }
    if step.changes_field(&["spec", "serviceName"]) && old.at(&POD_TEMPLATE) == new.at(&POD_TEMPLATE) {
        step.notes.push("each pod keeps its name under the earlier Service until it restarts".into());
    }
    step.action = Action::Replace;
    step.notes.push("its pods and claims stay, and the new StatefulSet adopts them".into());
}

/// What is created first if the StatefulSet has a partition: one with the template of the pods below it.
///
/// A new StatefulSet takes its first template for the current revision, and brings those pods back with that.
fn holding_set(set: &mut Candidate, old: &Object, new: &Object, inputs: &Inputs) -> Option<Object> {
    new.i64_at(&PARTITION).filter(|partition| *partition > 0)?;
    let is_kept = |name| template_names(new).any(|other| other == name);
    if old.at(&SELECTOR) != new.at(&SELECTOR) || !template_names(old).all(is_kept) {
        set.step.notes.push("a pod below the partition that is deleted comes back with the new template".into());
        return None;
    }
    let current = old.str_at(&["status", "currentRevision"]).filter(|name| !name.is_empty())?;
    let template = if Some(current) == old.str_at(&["status", "updateRevision"]) {
        old.at(&POD_TEMPLATE)?.clone()
    } else {
        let id = ObjectId::new("apps", "ControllerRevision", old.namespace(), current);
        match inputs.snapshot.lookups.find(Query::one(&id)) {
            Ok(found) => template_in(found.first()?)?,
            Err(rejection) => {
                set.refuse_unread("the revision of the pods below its partition", rejection, inputs);
                return None;
            }
        }
    };
    if new.at(&POD_TEMPLATE) == Some(&template) {
        return None;
    }
    // The run that follows a kill takes this one for deleted, and would not untie its claims.
    let mut holding = retaining(new);
    holding.set_at(&POD_TEMPLATE, template);
    holding.set_at(&PARTITION, HOLDING_PARTITION);
    Some(holding)
}

fn set_writes(set: &mut Candidate, old: &Object, new: &Object, holding: Option<Object>) {
    let Some(payload) = set.step.payload.clone() else { return };
    let recreate =
        |body: &Object| Recreate { body: body.clone(), keeps_replicas: payload.body.at(&REPLICAS).is_none() }.into();
    let uid = old.metadata("uid").unwrap_or_default().into();
    let mut writes = vec![Orphan { uid }.into(), Write::AwaitGone];
    set.try_also(Purpose::Acceptance, Write::delete(old));
    set.try_also(Purpose::Acceptance, Write::Post(new.clone()));
    match holding {
        None => writes.push(recreate(new)),
        Some(holding) => {
            let restore = |path: [&str; 2]| {
                Some(json!({"op": "add", "path": format!("/{}", path.join("/")), "value": new.at(&path)?}))
            };
            let fields = [POD_TEMPLATE, ["spec", "updateStrategy"], RETENTION_POLICY];
            let patch = json!(fields.into_iter().filter_map(restore).collect::<Vec<_>>());
            writes.extend([recreate(&holding), AwaitObserved.into(), Write::Patch(patch.into())]);
            set.try_also(Purpose::Acceptance, Write::Post(holding));
        }
    }
    writes.extend(hand_fields_back(set, old, payload));
    set.step.writes = writes;
}

/// The writes that give each field to the manager that had it. The creation has made all of them ours.
fn hand_fields_back(set: &Candidate, old: &Object, payload: Payload) -> Vec<Write> {
    let mut writes = Vec::new();
    if let Some(managers) = old.at(&["metadata", "managedFields"]) {
        writes.push(Write::Patch(json!([{"op": "add", "path": "/metadata/managedFields", "value": managers}]).into()));
    }
    if is_server_side(set) {
        let adopting =
            set.step.writes.iter().any(|write| matches!(write, Write::SettleOwnership { adopting: true, .. }));
        writes.extend(payload.take_ownership(None, adopting));
    }
    writes
}
