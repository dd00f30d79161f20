//! Refuses an object that somebody else deploys, unless the user takes it over.
//! Warns of an object of the app that Argo CD or Flux has marked again.

use std::collections::BTreeMap;

use windlass_manifest::{Diagnostic, ErrorKind, Object, ObjectId};

use crate::dry_run::candidate::Candidate;
use crate::input::desired::Item;
use crate::input::inputs::Inputs;
use crate::record::claims::claims;
use crate::record::handover::{Controller, controller_of};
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
        error = with_steps(error, &owner.detach);
        error = error.hint("take those steps in their order, which leaves everything running; then pass --take-over");
    }
    candidate.diagnostics.push(error.of_kind(ErrorKind::OwnedByAnother));
}

/// Whether the run adopts `live`. `--take-over` adopts anew what a controller has marked again.
pub(super) fn is_adopted(item: &Item, live: &Object, inputs: &Inputs) -> bool {
    !inputs.owns(&item.id, live) || (inputs.options().take_over && returned_controller(item, inputs).is_some())
}

/// The controller that has marked an object of the app, unless the manifest itself has that mark.
fn returned_controller(item: &Item, inputs: &Inputs) -> Option<Controller> {
    let live = inputs.live(&item.id).filter(|live| inputs.owns(&item.id, live) && !live.is_terminating())?;
    let declared = || controller_of(&item.prepared.object).map(|controller| controller.name);
    controller_of(live).filter(|controller| declared().as_ref() != Some(&controller.name))
}

/// One warning for each controller that has marked objects of the app again, whether or not they differ.
pub(crate) fn returned_controllers(inputs: &Inputs) -> Vec<Diagnostic> {
    let mut by_name = BTreeMap::new();
    if !inputs.options().take_over {
        for item in inputs.desired.ordinary_items() {
            if let Some(Controller { name, detach }) = returned_controller(item, inputs) {
                let (_, _, count) = by_name.entry(name).or_insert((item, detach, 0));
                *count += 1;
            }
        }
    }
    let warning = |(name, (first, detach, count)): (String, (&Item, Vec<String>, usize))| {
        let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
        let warning = Diagnostic::warning(format!("{name} has applied {:#}{others} again", first.id))
            .at(first.manifest.position)
            .of_kind(ErrorKind::OwnedByAnother)
            .note("it may undo this app's changes, and deleting it in another way than this deletes the objects:");
        with_steps(warning, &detach).hint("take those steps in their order; then apply with --take-over")
    };
    by_name.into_iter().map(warning).collect()
}

fn with_steps(diagnostic: Diagnostic, steps: &[String]) -> Diagnostic {
    (1..).zip(steps).fold(diagnostic, |diagnostic, (number, text)| diagnostic.note(format!("{number}. {text}")))
}

fn other_owner(id: &ObjectId, live: &Object, inputs: &Inputs) -> Option<Owner> {
    let app = &inputs.request.app;
    if let Some(marked) = App::marked_on(live) {
        if marked == *app {
            return None;
        }
        let is_departed = inputs.desired.project_context.as_ref().is_some_and(|it| it.departed.contains(&marked));
        if !is_departed && !inputs.snapshot.abandoned.contains(id) {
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
