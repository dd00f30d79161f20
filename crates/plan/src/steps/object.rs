//! Plans an object that is not a hook: create it, leave it, or bring the live one in line.

use std::collections::HashSet;

use windlass_manifest::{Diagnostic, FieldPath, Object};
use windlass_merge::{FIELD_MANAGER, Reconciled, Repair, RepairKind, json_patch};

use crate::dry_run::candidate::{Candidate, Merge, Purpose};
use crate::dry_run::compare::fingerprint;
use crate::input::desired::Item;
use crate::input::directives::{Phase, flux_setting, freeze};
use crate::input::inputs::Inputs;
use crate::input::kinds::{REPLICAS, is_crd, is_custom, is_namespace, runs_to_completion};
use crate::output::step::{Action, Payload, Step, Unverified, Wait, Write};
use crate::record::handover;
use crate::record::helm_release;
use crate::steps::checksum::{Checksum, Configuration};
use crate::steps::hooks::namesake;
use crate::steps::ownership::{check_owner, is_adopted};
use crate::steps::statefulset::sizes;
use crate::steps::{body, crd, sharing};

pub(super) const ONCE_GONE: &str = "once the one that is being deleted is gone";

pub(crate) fn plan(
    item: &Item,
    configuration: &Configuration,
    inputs: &Inputs,
    warnings: &mut Vec<Diagnostic>,
) -> Candidate {
    let live = inputs.live(&item.id);
    let checksum = configuration.checksum(item, inputs);
    let mut payload = body::payload(item, &checksum, inputs, warnings);
    let resizes = sizes::keep_live(&mut payload, live, inputs);
    let mut candidate = Candidate::from(Step {
        wait: if can_be_unhealthy(item, inputs) { Wait::Health } else { Wait::Nothing },
        declares_status: !item.schema.is_native() && (item.kind.has_status || item.schema.has_field("status")),
        live: live.cloned(),
        payload: Some(payload.clone()),
        repairs: item.prepared.repairs.clone(),
        ..Step::new(item.id.clone(), &item.manifest, Phase::Sync, Action::Create)
    });
    for field in &item.volatile {
        candidate.step.note_departure(format!("{} is rendered at random or looked up", field.path));
    }
    if let Some(rejection) = inputs.snapshot.unreadable.get(&item.id) {
        return candidate.into_unreadable(rejection, inputs);
    }
    if let Some(shared) = sharing::held_by_another_app(item, inputs) {
        warnings.extend(shared.warning(item));
        candidate.step.action = Action::Unchanged;
        candidate.step.payload = None;
        return candidate;
    }
    candidate.resizes = resizes;
    let object = ObjectPlanner { item, payload: &payload, inputs };
    match live {
        None => object.create(&mut candidate, warnings),
        Some(live) if live.is_terminating() => object.create_once_gone(&mut candidate),
        Some(live) if let Some(annotation) = freeze(&item.manifest, Some(live)) => {
            object.leave_as_it_is(&mut candidate, live, &annotation);
        }
        Some(live) if runs_to_completion(&item.id) && namesake::is_left_by_hook(live, inputs) => {
            candidate.step.action = Action::Replace;
            candidate.step.notes.push("a hook of this name has run".into());
            candidate.recreate(live, object.creation());
        }
        Some(live) => {
            note_checksum(&mut candidate.step, checksum);
            object.update(&mut candidate, live);
        }
    }
    candidate
}

/// Plans the writes that bring a live hook in line with the payload of its step.
pub(super) fn update_hook(candidate: &mut Candidate, item: &Item, live: &Object, inputs: &Inputs) {
    let Some(payload) = candidate.step.payload.clone() else { return };
    let adopting = !inputs.owns(&item.id, live);
    ObjectPlanner { item, payload: &payload, inputs }.merge(candidate, live, adopting);
}

fn can_be_unhealthy(item: &Item, inputs: &Inputs) -> bool {
    let has_rule = inputs.desired.health_rules.has_rule(&item.manifest);
    has_rule || is_custom(&item.id) || (item.kind.has_status && !is_namespace(&item.id))
}

/// Says why a workload's pods restart, and makes its step wait for the configuration that has changed.
fn note_checksum(step: &mut Step, checksum: Checksum) {
    match checksum {
        Checksum::Renew { changed, .. } => {
            step.notes.extend(changed.iter().map(|id| format!("{id} has changed")));
            step.needs = changed;
        }
        Checksum::Unknown => step.unverified = Some(Unverified::UnknownChecksum),
        Checksum::Keep => {}
    }
}

/// Fills in the candidate of one object, with a method for each state that the live object may be in.
struct ObjectPlanner<'a> {
    item: &'a Item,
    payload: &'a Payload,
    inputs: &'a Inputs<'a>,
}

impl ObjectPlanner<'_> {
    /// Creates an object that does not exist, unless it is a Job that its TTL has removed after it ran.
    fn create(&self, candidate: &mut Candidate, warnings: &mut Vec<Diagnostic>) {
        if self.payload.body.at(&["spec", "ttlSecondsAfterFinished"]).is_some()
            && let Some(run) = self.inputs.entry(&self.item.id).and_then(|entry| entry.job.as_ref())
            && run.manifest == self.payload.digest
        {
            if run.complete {
                candidate.step.action = Action::Unchanged;
                candidate.step.wait = Wait::Nothing;
                return;
            }
            let text = format!("{} is gone, and no run saw how it ended; it is created again", self.item.id);
            warnings.push(Diagnostic::warning(text).at(self.item.manifest.position));
        }
        candidate.step.writes = vec![self.creation()];
        candidate.try_create(self.inputs);
    }

    /// Creates an object whose predecessor is being deleted.
    fn create_once_gone(&self, candidate: &mut Candidate) {
        if is_namespace(&self.item.id) || is_crd(&self.item.id) {
            candidate.refuse("is being deleted, with all that it holds", "wait until it is gone, then apply again");
            return;
        }
        candidate.step.notes.push(ONCE_GONE.into());
        candidate.step.writes = vec![Write::AwaitGone, self.creation()];
        candidate.try_create(self.inputs);
    }

    fn creation(&self) -> Write {
        self.payload.creation(!body::is_client_side(self.item, self.inputs))
    }

    /// Plans an object that `annotation` forbids updating. At most its marks change.
    fn leave_as_it_is(&self, candidate: &mut Candidate, live: &Object, annotation: &str) {
        candidate.step.repairs.clear();
        if !is_adopted(self.item, live, self.inputs) {
            candidate.step.action = Action::Unchanged;
            return;
        }
        check_owner(candidate, live, self.inputs);
        let mut marked = live.clone();
        for path in handover::old_marks(live, &self.payload.body) {
            path.remove_from(&mut marked);
        }
        self.inputs.request.app.mark(&mut marked, &self.payload.digest);
        body::mark_adoption(self.item, &mut marked, self.inputs);
        let patch = Write::Patch(json_patch::between(live, &marked));
        candidate.step.action = Action::Adopt;
        candidate.step.notes.push(format!("otherwise left as it is ({annotation})"));
        candidate.step.writes = vec![patch.clone()];
        candidate.try_write(Purpose::Change, patch);
        candidate.merge = Some(Merge { predicted: marked, recorded: None, adopting: true });
    }

    /// Brings the live object in line, and adopts it if the app does not own it yet.
    fn update(&self, candidate: &mut Candidate, live: &Object) {
        let Self { item, inputs, .. } = *self;
        let adopting = is_adopted(item, live, inputs);
        if !adopting && self.has_recorded_fingerprint(live) {
            candidate.step.has_recorded_fingerprint = true;
            candidate.step.action = Action::Unchanged;
            candidate.step.repairs.clear();
            return;
        }
        check_owner(candidate, live, inputs);
        if adopting {
            candidate.step.action = Action::Adopt;
            candidate.diagnostics.extend(helm_release::retirement(live, inputs));
        } else {
            candidate.step.action = Action::Update;
        }
        self.merge(candidate, live, adopting);
    }

    /// Gives the step the writes of a three-way merge into `live`.
    fn merge(&self, candidate: &mut Candidate, live: &Object, adopting: bool) {
        let Self { item, payload, inputs } = *self;
        let mut nulls = payload.nulls.clone();
        nulls.extend(namesake::marks_of_hook(live, &payload.body));
        let mut recorded = Vec::new();
        if adopting {
            nulls.extend(handover::old_marks(live, &payload.body));
        }
        if inputs.owns(&item.id, live) {
            recorded = inputs.recorded(item);
        }

        let takes_over_fields = adopting && !self.shares_fields(live);
        let reconciled = windlass_merge::reconcile(&windlass_merge::Inputs {
            schema: &payload.schema,
            recorded: &recorded,
            desired: &payload.body,
            nulls: &nulls,
            live,
            left_alone: &payload.left_alone,
            adopting: takes_over_fields,
            client_side: body::is_client_side(item, inputs),
        });
        candidate.step.writes = self.writes(live, &reconciled, takes_over_fields);
        let to_try = match candidate.step.writes.first() {
            Some(patch @ (Write::Patch(_) | Write::Merge(_))) => patch.clone(),
            _ => Write::apply_to(live, &payload.body, true),
        };
        candidate.try_write(Purpose::Change, to_try);
        if let Some(Write::Patch(patch)) = candidate.step.writes.first_mut()
            && let Some(later_patch) = crd::patch_after_narrowing(item, live, &reconciled.merged, inputs)
        {
            *patch = later_patch;
        }
        self.note_repairs(&mut candidate.step, reconciled.repairs);
        candidate.merge = Some(Merge { predicted: reconciled.merged, recorded: recorded.pop(), adopting });
        if !reconciled.immutable.is_empty() {
            candidate.reject_as_immutable(&reconciled.immutable, inputs);
        }
    }

    /// Whether neither the manifest nor a field that it declares has changed since our last write.
    fn has_recorded_fingerprint(&self, live: &Object) -> bool {
        let recorded = self.inputs.entry(&self.item.id).and_then(|entry| entry.fingerprint.as_ref());
        recorded.is_some() && fingerprint(self.payload, live, &self.inputs.snapshot.key).as_ref() == recorded
    }

    /// Whether what another tool has applied to the object stays that tool's, as it does under Flux's `ssa: Merge`.
    fn shares_fields(&self, live: &Object) -> bool {
        let mut managers = windlass_merge::managers(live);
        flux_setting(&self.item.manifest, "ssa", "Merge").is_some()
            && managers.any(|name| name != "kustomize-controller" && windlass_merge::is_folded_manager(name))
    }

    /// The writes of an update: a plain apply where that is enough, and otherwise a patch first.
    fn writes(&self, live: &Object, reconciled: &Reconciled, takes_over_fields: bool) -> Vec<Write> {
        let body = &self.payload.body;
        let patch = || Write::Patch(json_patch::between(live, &reconciled.merged));
        // A version that arrives with this plan's CRD could not be read, and a patch means nothing across versions.
        let can_patch = live.api_version() == body.api_version();
        if can_patch && body::is_client_side(self.item, self.inputs) {
            return vec![patch()];
        }
        let has_repeats = !self.payload.fields_with_repeats().is_empty();
        if can_patch && (has_repeats || !reconciled.repairs.is_empty()) {
            return [patch()].into_iter().chain(self.payload.take_ownership(Some(live), takes_over_fields)).collect();
        }
        if has_repeats {
            return vec![self.payload.apply_unseen(body)];
        }
        // Conflicts are found in the plan. Leaving force off also catches those that arise before the write.
        let force = !self.inputs.options().fail_on_conflict || has_own_update_entry(live);
        vec![Write::apply_to(live, body, force)]
    }

    fn note_repairs(&self, step: &mut Step, mut repairs: Vec<Repair>) {
        if self.inputs.is_autoscaled(&self.item.id) {
            if self.item.prepared.object.at(&REPLICAS).is_some() {
                step.notes.push(format!("{} is left to the autoscaler", FieldPath::of(&REPLICAS)));
            }
        } else if !self.payload.left_alone.is_empty() {
            // Letting go of an ignored field changes no value, and the user has asked not to hear of it.
            repairs.retain(|repair| repair.kind != RepairKind::LeftAlone);
        }
        // The items of a list that share a key also share their path.
        let mut seen = HashSet::new();
        step.repairs.extend(repairs.into_iter().filter(|repair| seen.insert((repair.kind, repair.path.to_string()))));
    }
}

/// Whether we have patched the object before. The server takes those patches for another manager's.
fn has_own_update_entry(live: &Object) -> bool {
    let mut entries = live.items_at(&["metadata", "managedFields"]).iter();
    entries.any(|entry| {
        entry.str_at(&["manager"]) == Some(FIELD_MANAGER) && entry.str_at(&["operation"]) == Some("Update")
    })
}
