//! Removes a StatefulSet whose replacement was cut short. Its pods may have no owner, and would then run on for ever.

use windlass_manifest::{Object, ObjectId};

use super::members;
use crate::data::deletion::has_finalizer;
use crate::data::lineage::owners;
use crate::dry_run::candidate::Candidate;
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::request::Goal;
use crate::output::step::{Action, Step, Write};
use crate::record::inventory::Entry;
use crate::record::stored::Record;
use crate::steps::{canary, rollback};

/// The steps that remove what is left of the StatefulSets that `candidates` delete, or that are gone for good.
pub(super) fn plan(candidates: &mut [Candidate], record: &mut Record, inputs: &Inputs) -> Vec<Candidate> {
    let mut added = Vec::new();
    for (id, entry) in &inputs.snapshot.record.inventory {
        let (Some(replaced), Some(set)) = (&entry.replaced, inputs.live(id)) else { continue };
        let is_spared = replaced.is_protected && set.is_terminating();
        match candidates.iter_mut().find(|candidate| candidate.step.id == *id) {
            Some(candidate) if candidate.step.action != Action::Delete => continue,
            Some(candidate) if is_spared => {
                candidate.step.notes.push("its pods stay, since it was protected from deletion".into());
                continue;
            }
            Some(_) => {}
            None if !has_left(id, set, record, inputs) => continue,
            None if is_spared || was_only_adopted(entry, inputs) => {
                record.inventory.remove(id);
                continue;
            }
            // The prune takes a deletion that is under way for done.
            None => {
                // A second deletion would overrule the first, and take the claims along.
                let deletion = (!has_finalizer(set, "orphan")).then(|| Write::delete(set));
                let writes = deletion.into_iter().chain([Write::AwaitGone]).collect();
                let step = Step::new(id.clone(), set, Phase::Prune, Action::Delete);
                added.push(Candidate::from(Step { live: Some(set.clone()), writes, ..step }));
            }
        }
        let pods = members::pods(set, inputs).unwrap_or_default().into_iter().map(|(_, pod)| pod);
        let is_left = |member: &&Object| set.is_terminating() || owners(member).is_empty();
        added.extend(
            pods.chain(members::revisions(id, inputs)).filter(is_left).map(|member| deletion(member, id, inputs)),
        );
    }
    added
}

/// Whether an apply prunes this StatefulSet, which is being deleted already.
fn has_left(id: &ObjectId, set: &Object, record: &Record, inputs: &Inputs) -> bool {
    inputs.request.goal == Goal::Apply
        && !inputs.request.is_partial()
        && set.is_terminating()
        && record.inventory.contains_key(id)
        && inputs.desired.manifests().all(|manifest| manifest.id() != *id)
        && !canary::keeps(id, inputs)
}

fn was_only_adopted(entry: &Entry, inputs: &Inputs) -> bool {
    rollback::abandoned_adoption(entry, inputs).is_some()
}

fn deletion(member: &Object, set: &ObjectId, inputs: &Inputs) -> Candidate {
    let mut candidate = members::candidate(member, set, Action::Delete);
    candidate.step.notes.push(format!("left by a replacement of {set} that was cut short"));
    members::add_deletion(&mut candidate, Write::delete(member));
    if !inputs.options().no_wait {
        candidate.step.writes.push(Write::AwaitGone);
    }
    candidate
}
