//! Turns an update into a replacement or an overwrite, where an annotation or a flag asks for that.

use windlass_manifest::Object;
use windlass_merge::json_patch;

use super::{Candidate, Purpose, Rejected};
use crate::data::claims::is_stateful_set;
use crate::data::{at_stake, at_stake_in_replacement};
use crate::input::directives::{Removal, flux_setting, has_option, protection};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, is_namespace};
use crate::output::step::{Action, Payload, Write};
use crate::steps::hooks;
use crate::steps::ignore::copy_field;

impl Candidate {
    /// The manifest and the live object. An annotation counts on either.
    fn manifest_and_live(&self) -> impl Iterator<Item = &Object> {
        [self.step.body(), self.step.live.as_ref()].into_iter().flatten()
    }

    pub(super) fn has_option(&self, option: &str) -> bool {
        self.manifest_and_live().any(|object| has_option(object, option))
    }

    fn flux_force(&self) -> Option<String> {
        self.manifest_and_live().find_map(|object| flux_setting(object, "force", "enabled"))
    }

    /// If an immutable field may be changed by a replacement, gives what the plan's note says of who allows that.
    pub fn leave_to_replace(&self, inputs: &Inputs) -> Option<String> {
        let annotation = self.has_option("Force=true").then(|| "Force=true".into()).or_else(|| self.flux_force());
        annotation.map(|it| format!(" ({it})")).or_else(|| inputs.options().replace_immutable.then(String::new))
    }

    /// Plans a replacement in place of an update that changes the immutable `fields`, if that is allowed.
    pub fn replace_for_immutable(&mut self, fields: &str, inputs: &Inputs) {
        if let Some(leave) = self.leave_to_replace(inputs) {
            self.rejected = None;
            self.replace(format!("{fields} is immutable{leave}"), inputs);
        }
    }

    /// Looks for another way to an update that has failed the server's validation.
    pub(super) fn consider_replacing(&mut self, rejected: Rejected, inputs: &Inputs) {
        let fields = rejected.rejection.immutable_fields().join(", ");
        if !fields.is_empty() {
            self.rejected = Some(rejected);
            self.replace_for_immutable(&fields, inputs);
        } else if inputs.coming_definition(&self.step.id, &self.step.version).is_some() {
            // The server has judged by a CRD that this plan changes, and may well accept the update afterwards.
            self.rejected = Some(rejected);
        } else if self.has_option("Force=true") {
            self.replace("the update is rejected (Force=true)".into(), inputs);
        } else if rejected.purpose == Purpose::Change && self.has_option("Replace=true") {
            self.overwrite();
        } else {
            self.rejected = Some(rejected);
        }
    }

    /// Falls back on a hook's own delete policy, after the server has rejected its update.
    pub(super) fn make_hook_anew(&mut self, inputs: &Inputs) {
        let (Some(live), Some(payload)) = (self.step.live.clone(), &self.step.payload) else { return };
        let body = payload.to_create.clone();
        self.step.repairs.clear();
        self.step.notes.retain(|note| note != hooks::IN_PLACE);
        hooks::make_anew(self, &live, body, inputs);
    }

    /// Follows `Replace=true`, for an update that the server has accepted.
    pub(super) fn replace_by_option(&mut self, inputs: &Inputs) {
        if self.has_option("Force=true") && !is_namespace(&self.step.id) && !is_crd(&self.step.id) {
            self.replace("Force=true,Replace=true".into(), inputs);
        } else {
            self.overwrite();
        }
    }

    /// Plans to delete the object and create it again, unless it may not be deleted.
    fn replace(&mut self, why: String, inputs: &Inputs) {
        if inputs.is_own_namespace(&self.step.id) {
            return self.refuse("holds the app's record, and is never deleted", "undo the change");
        }
        let live = self.step.live.clone().unwrap_or_default();
        if let Some(protection) = protection(&live, Removal::Prune).or_else(|| protection(&live, Removal::Delete)) {
            let text = format!("would have to be replaced ({why}), but it has {protection}");
            return self.refuse(&text, "undo the change, or remove that annotation first");
        }
        let stake = if self.step.is_hook { at_stake(&live, inputs) } else { at_stake_in_replacement(&live, inputs) };
        if stake.is_data() && !inputs.options().prune_data {
            let text = format!("would have to be replaced ({why}), and {}", stake.describe(&self.step.id));
            return self.refuse(&text, "undo the change, or pass --prune-data");
        }
        stake.announce(&mut self.step);
        let is_server_side = self.step.writes.iter().any(|write| matches!(write, Write::Apply { .. }));
        let Some(creation) = self.step.payload.as_ref().map(|payload| payload.creation(is_server_side)) else { return };
        self.predict_locally();
        // The local merge knows no defaults, so it takes those inside an atomic value for removals.
        let recorded = self.merge.as_ref().and_then(|merge| merge.recorded.as_ref());
        self.step.changes.retain(|field| {
            field.change.new.is_some() || recorded.is_some_and(|manifest| field.change.path.find(manifest).is_some())
        });
        self.step.action = Action::Replace;
        self.step.repairs.clear();
        self.step.notes.retain(|note| note != hooks::IN_PLACE);
        self.step.notes.push(why);
        if is_stateful_set(&live) && !self.step.is_hook {
            // The module `statefulset` gives the step its writes.
            return;
        }
        self.recreate(&live, creation);
    }

    /// Plans what a PUT does, as a patch that a change of status does not upset.
    fn overwrite(&mut self) {
        let (Some(payload), Some(live), Some(merge)) = (&self.step.payload, &self.step.live, &self.merge) else {
            return;
        };
        let patch = Write::Patch(json_patch::between(live, &overwritten(live, payload)));
        let mut writes = vec![patch.clone()];
        if let Some(Write::Apply { .. }) = self.step.writes.last() {
            writes.extend(payload.take_ownership(Some(live), merge.adopting));
        }
        self.step.writes = writes;
        self.step.notes.push("overwritten as a whole (Replace=true)".into());
        self.try_write(Purpose::Overwrite, patch);
    }
}

/// The body, with what an overwrite keeps of `live`: the fields of others, the server's metadata and the status.
fn overwritten(live: &Object, payload: &Payload) -> Object {
    let mut whole = payload.body.clone();
    for path in &payload.left_alone {
        copy_field(path, live, &mut whole);
    }
    for (key, value) in live.entries_at(&["metadata"]) {
        if key != "labels" && key != "annotations" && payload.body.at(&["metadata", key]).is_none() {
            whole.set_at(&["metadata", key], value.clone());
        }
    }
    if let Some(status) = live.get("status") {
        whole.set_at(&["status"], status.clone());
    }
    whole
}
