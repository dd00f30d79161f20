//! Refuses an object that somebody else deploys, unless the user takes it over.

use windlass_manifest::{Diagnostic, ErrorKind, Object, ObjectId};

use crate::dry_run::candidate::Candidate;
use crate::input::inputs::Inputs;
use crate::record::claims::claims;
use crate::record::handover::controller_of;
use crate::record::marks::App;

/// Another app, or another tool, that deploys an object.
struct Owner {
    name: String,
    /// The steps that make the owner let go, in their order.
    detach: Vec<String>,
}

/// Refuses the candidate if `live` has another owner. With `--take-over`, it notes that owner instead.
pub(super) fn check_owner(candidate: &mut Candidate, live: &Object, inputs: &Inputs) {
    let step = &mut candidate.step;
    let Some(owner) = other_owner(&step.id, live, inputs) else { return };
    if inputs.options().take_over {
        step.notes.push(format!("taken over from {}", owner.name));
        return;
    }
    let mut error = Diagnostic::error(format!("{:#} belongs to {}", step.id, owner.name)).at(step.position());
    if let [only_step] = owner.detach.as_slice() {
        error = error.hint(format!("pass --take-over to move it to this app, and {only_step}"));
    } else {
        for (number, text) in (1..).zip(&owner.detach) {
            error = error.note(format!("{number}. {text}"));
        }
        error = error.hint("take those steps in their order, which leaves everything running; then pass --take-over");
    }
    candidate.diagnostics.push(error.of_kind(ErrorKind::OwnedByAnother));
}

fn other_owner(id: &ObjectId, live: &Object, inputs: &Inputs) -> Option<Owner> {
    let app = &inputs.request.app;
    if let Some(marked) = App::marked_on(live) {
        if marked == *app {
            return None;
        }
        if !inputs.snapshot.abandoned.contains(id) {
            let name = format!("the app {} in {}", marked.name, marked.namespace);
            return Some(Owner { name, detach: vec!["remove it from that app's manifests".into()] });
        }
    }
    if let Some(claim) = claims(live).find(|claim| claim.app != app.name) {
        let name = format!("the app {}, as a mirror", claim.app);
        return Some(Owner { name, detach: vec!["remove that app's mirror".into()] });
    }
    controller_of(live).map(|controller| Owner { name: controller.name, detach: controller.detach })
}
