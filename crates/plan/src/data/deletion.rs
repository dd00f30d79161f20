//! Works out the writes that delete an object: those that keep or take its claims, and the wait for its pods.
//!
//! Invariant: the claims of a StatefulSet are dealt with before the set is deleted. A run that is killed at any write
//! thus leaves either the set, from which the next run finds the claims again, or nothing to do.

use std::collections::BTreeSet;

use windlass_manifest::{Object, ObjectId};

use crate::data::claims::{self, WHEN_DELETED};
use crate::data::lineage::{Lineage, Subject, owners, uid};
use crate::data::pods::{has_ended, makes_pods};
use crate::data::{Stake, at_stake, names};
use crate::input::directives::{Removal, protection};
use crate::input::inputs::Inputs;
use crate::input::kinds::is_custom;
use crate::input::lookups::Query;
use crate::input::request::Goal;
use crate::output::step::{Step, Write};
use crate::record::marks::App;

/// Whether the object is being deleted, and the garbage collector holds it until its pods are gone.
pub fn waits_for_dependents(live: &Object) -> bool {
    has_finalizer(live, "foregroundDeletion")
}

pub(crate) fn has_finalizer(live: &Object, name: &str) -> bool {
    live.items_at(&["metadata", "finalizers"]).iter().any(|finalizer| finalizer.as_str() == Some(name))
}

/// The object without what a deletion that was cut short has changed in it, so that a saved plan still holds.
pub(crate) fn without_traces(live: &Object) -> Object {
    const FINALIZERS: [&str; 2] = ["metadata", "finalizers"];
    let mut object = claims::retaining(live);
    if waits_for_dependents(live) {
        object.remove_at(&FINALIZERS);
        let others = live.items_at(&FINALIZERS).iter().filter(|it| it.as_str() != Some("foregroundDeletion"));
        let others: Vec<_> = others.cloned().collect();
        if !others.is_empty() {
            object.set_at(&FINALIZERS, others);
        }
    }
    object
}

/// The deletion of an object by a prune or by `delete`.
pub(crate) struct Deletion<'a> {
    live: &'a Object,
    inputs: &'a Inputs<'a>,
    /// The data that goes with the object, apart from the claims of its own templates.
    pub stake: Stake,
    /// The claims of a StatefulSet that are deleted with it.
    taken: Vec<&'a Object>,
    /// The claims of a StatefulSet that stay.
    kept: Vec<&'a Object>,
    /// The object is a StatefulSet whose claims could not be listed.
    has_unlisted_claims: bool,
}

impl<'a> Deletion<'a> {
    /// `is_wanted` tells the objects that stay in the app.
    pub fn of(live: &'a Object, removal: Removal, is_wanted: impl Fn(&ObjectId) -> bool, inputs: &'a Inputs) -> Self {
        let mut stake = at_stake(live, inputs);
        let own_claims = claims::of_set(live, inputs);
        let has_unlisted_claims = own_claims.is_err();
        let (mut taken, mut kept) = (Vec::new(), Vec::new());
        for claim in own_claims.unwrap_or_default() {
            let id = claim.id();
            let goes_by_itself = stake.along.remove(&id).is_some();
            let is_asked = inputs.options().prune_data && (goes_by_itself || inputs.request.goal == Goal::Delete);
            let is_spared = || is_wanted(&id) || protection(claim, removal).is_some() || is_shared(claim, live, inputs);
            if is_asked && !is_spared() { taken.push(claim) } else { kept.push(claim) }
        }
        Self { live, inputs, stake, taken, kept, has_unlisted_claims }
    }

    /// Gives `step` its writes, and its notes on what goes and what stays.
    pub fn fill_in(mut self, step: &mut Step) {
        let inputs = self.inputs;
        let taken: Vec<Object> = self.taken.iter().copied().cloned().collect();
        self.stake.along.extend(taken.iter().map(|claim| (claim.id(), claim.clone())));
        self.stake.announce(step);
        self.note_kept_claims(step);

        step.writes.clear();
        if !taken.is_empty() {
            step.writes.push(Write::DeleteClaims(taken.clone()));
        }
        if self.must_untie_claims() {
            step.writes.push(Write::UntieClaims);
        }
        if inputs.options().no_wait {
            step.writes.extend(self.deletion(false));
            return;
        }
        let (pods, may_have_more) = running_pods(self.live, inputs);
        let is_held_for_pods = makes_pods(&step.id) && (may_have_more || !pods.is_empty());
        step.writes.extend(self.deletion(is_held_for_pods));
        step.writes.push(Write::AwaitGone);
        if !pods.is_empty() {
            step.writes.push(Write::AwaitPods(pods));
        }
        if !taken.is_empty() {
            step.writes.push(Write::AwaitClaims(taken));
        }
    }

    fn note_kept_claims(&self, step: &mut Step) {
        // A claim that is one of the app's manifests has a step of its own.
        let kept: Vec<_> =
            self.kept.iter().map(|claim| claim.id()).filter(|id| self.inputs.entry(id).is_none()).collect();
        if !kept.is_empty() {
            step.notes.push(format!("its claims stay: {}", names(&kept, &step.id)));
        }
        if self.has_unlisted_claims && self.stake.unlisted.is_none() {
            step.notes.push("its claims could not be listed, and are left to its retention policy".into());
        }
    }

    /// Whether a claim that is to stay is tied to the set, or may yet be by a controller that has not caught up.
    fn must_untie_claims(&self) -> bool {
        let set = self.live;
        let may_be_tied = claims::deletes_claims(set, &WHEN_DELETED) || !claims::is_observed(set);
        !set.is_terminating() && self.kept.iter().any(|claim| may_be_tied || claims::is_tied_to(set, claim))
    }

    /// The write that deletes the object itself.
    ///
    /// Only a workload is deleted in the foreground. An operator may need the pods of a custom object to finalize it.
    fn deletion(&self, is_held_for_pods: bool) -> Option<Write> {
        let live = self.live;
        if has_finalizer(live, "orphan") && live.is_terminating() {
            // Somebody has asked to keep its dependents, and another deletion would overrule that.
            None
        } else if waits_for_dependents(live) || (is_held_for_pods && !live.is_terminating()) {
            Some(Write::DeleteInForeground { uid: uid(live).into() })
        } else {
            Some(Write::delete(live))
        }
    }
}

/// The running pods that descend from `live`, and whether it may have more that could not be read.
pub(crate) fn running_pods(live: &Object, inputs: &Inputs) -> (Vec<Object>, bool) {
    let id = live.id();
    // A canary is withdrawn as fast as can be. Its pods use nothing that those of a rolling update could not lose.
    if !(makes_pods(&id) || is_custom(&id)) || windlass_rollout::is_temporary(live) {
        return (Vec::new(), false);
    }
    // The pods of a cluster-scoped object matter only where the app has something that they could use.
    let mut namespaces = BTreeSet::from([&id.namespace]);
    if id.namespace.is_empty() {
        namespaces.extend(inputs.snapshot.record.inventory.keys().map(|id| &id.namespace));
    }
    let (mut pods, mut may_have_more) = (Vec::new(), false);
    for namespace in namespaces.into_iter().filter(|namespace| !namespace.is_empty()) {
        let lineage = Lineage::of(Subject::Pods, namespace, inputs);
        pods.extend(lineage.descendants_of(live).filter(|pod| !has_ended(pod)).cloned());
        may_have_more |= lineage.unlisted.is_some();
    }
    (pods, may_have_more)
}

/// Whether a claim that has the name of one of the set's belongs to something else too.
///
/// The template `data` of the set `db-a` and the template `data-db` of the set `a` give the same names.
fn is_shared(claim: &Object, set: &Object, inputs: &Inputs) -> bool {
    let id = claim.id();
    if App::marked_on(claim).is_some() || owners(claim).iter().any(|owner| !claims::is_tie_to(set, owner)) {
        return true;
    }
    let live_sets = inputs.snapshot.lookups.find(Query::all("apps", "StatefulSet", set.namespace()));
    let mut others = live_sets.unwrap_or_default().iter().chain(inputs.desired.manifests());
    others.any(|other| {
        other.namespace() == id.namespace
            && other.name() != set.name()
            && claims::template_and_ordinal(other, &id.name).is_some()
    })
}
