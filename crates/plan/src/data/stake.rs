//! Decides what is data: a claim, a volume, a CRD, a Namespace, and whatever would take one of those along.

use std::collections::BTreeMap;

use windlass_manifest::{Object, ObjectId, Text};

use crate::data::claims::{self, WHEN_DELETED, all_claims, is_claim};
use crate::data::lineage::{Lineage, Subject, owners, uid};
use crate::data::names;
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, is_crd, is_custom, is_namespace};
use crate::input::lookups::Query;
use crate::output::step::Step;

/// Whether objects of this kind are data in themselves. Ask [`at_stake`] before deleting an object of any kind.
pub(crate) fn is_data_kind(id: &ObjectId) -> bool {
    is_namespace(id) || is_crd(id) || is_claim(id) || id.is("", "PersistentVolume")
}

/// Whether a hook of this kind may be deleted as its policy asks. Of all data, only a claim can be scratch space.
pub(crate) fn may_be_scratch(id: &ObjectId) -> bool {
    !is_data_kind(id) || is_claim(id)
}

/// The data that goes if an object is deleted.
#[derive(Default)]
pub(crate) struct Stake {
    /// The object is a claim, a volume, a CRD or a Namespace.
    pub is_itself_data: bool,
    /// The data that Kubernetes deletes with it. An object here may have nothing but its metadata.
    pub along: BTreeMap<ObjectId, Object>,
    /// A kind that could not be listed, although the object is of a sort that owns data. More may then go along.
    pub unlisted: Option<Text>,
}

/// What deleting `live` would destroy. This reads the cluster, so ask only about an object that is to be deleted.
pub(crate) fn at_stake(live: &Object, inputs: &Inputs) -> Stake {
    let mut stake = Stake { is_itself_data: is_data_kind(&live.id()), ..Stake::default() };
    // Without the flag such an object stays, whatever it holds.
    if stake.is_itself_data && !inputs.options().prune_data {
        return stake;
    }
    stake.add_descendants(live, inputs);
    if claims::deletes_claims(live, &WHEN_DELETED) {
        // The controller may be yet to make the set their owner.
        match claims::of_set(live, inputs) {
            Ok(claims) => stake.add(claims),
            Err(_) => stake.unlisted = Some("PersistentVolumeClaim".into()),
        }
    } else if is_namespace(&live.id()) {
        stake.add_contents(all_claims(live.name()), inputs);
    } else if let Some(kind) = defined_by(live) {
        for instance in stake.add_contents(Query::all(&kind.group, &kind.kind, "").metadata_only(), inputs) {
            let lineage = Lineage::of(Subject::Data, "", inputs);
            stake.add_descendants_in(&lineage, instance, inputs);
        }
    }
    stake
}

/// What replacing `live` would destroy. A StatefulSet is replaced around its pods and claims.
pub(crate) fn at_stake_in_replacement(live: &Object, inputs: &Inputs) -> Stake {
    if claims::is_stateful_set(live) { Stake::default() } else { at_stake(live, inputs) }
}

impl Stake {
    /// Whether the deletion needs `--prune-data`. What cannot be known counts as data.
    pub fn is_data(&self) -> bool {
        self.is_itself_data || !self.along.is_empty() || self.unlisted.is_some()
    }

    /// Makes `step`, which deletes the object, name all that goes along.
    pub fn announce(&self, step: &mut Step) {
        let (shared, own): (Vec<_>, Vec<_>) = self.along.iter().partition(|(_, object)| owners(object).len() > 1);
        for (objects, words) in [(own, "deleted with it"), (shared, "deleted with the last of its owners")] {
            let ids: Vec<_> = objects.into_iter().map(|(id, _)| id.clone()).collect();
            if !ids.is_empty() {
                step.notes.push(format!("{words}: {}", names(&ids, &step.id)));
                step.takes_along.extend(ids);
            }
        }
        if let Some(why) = self.why_unknown() {
            step.notes.push(format!("{why}, so data may go with it that is not named here"));
        }
    }

    /// Says what deleting the object `id` would do, if it [is data](Self::is_data).
    pub fn describe(&self, id: &ObjectId) -> String {
        let along: Vec<_> = self.along.keys().cloned().collect();
        match self.why_unknown() {
            _ if !along.is_empty() => format!("that destroys its data: {}", names(&along, id)),
            Some(why) => format!("that may destroy data, since {why}"),
            None => "that destroys its data".into(),
        }
    }

    /// Why it is not known what goes along.
    pub fn why_unknown(&self) -> Option<String> {
        self.unlisted.as_ref().map(|kind| format!("objects of the kind {kind} could not be listed"))
    }

    fn add<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        let staying = objects.into_iter().filter(|object| !object.is_terminating());
        self.along.extend(staying.map(|object| (object.id(), object.clone())));
    }

    fn add_descendants(&mut self, owner: &Object, inputs: &Inputs) {
        self.add_descendants_in(&Lineage::of(Subject::Data, owner.namespace(), inputs), owner, inputs);
    }

    fn add_descendants_in(&mut self, lineage: &Lineage, owner: &Object, inputs: &Inputs) {
        self.add(lineage.descendants_of(owner).filter(|object| !is_ephemeral(object, inputs)));
        // It takes an operator to tie a claim to an owner. So credentials for Deployments can still prune those.
        if is_custom(&owner.id()) && self.unlisted.is_none() {
            self.unlisted.clone_from(&lineage.unlisted);
        }
    }

    /// Adds what a Namespace or a CRD holds, and returns it. The app's own objects have steps of their own.
    fn add_contents<'a>(&mut self, query: Query, inputs: &Inputs<'a>) -> Vec<&'a Object> {
        let kind = query.kind.kind.clone();
        let Ok(contents) = inputs.snapshot.lookups.find(query) else {
            self.unlisted = Some(kind);
            return Vec::new();
        };
        let is_unplanned = |object: &&Object| !inputs.owns(&object.id(), object) && !is_ephemeral(object, inputs);
        let unplanned: Vec<_> = contents.iter().filter(is_unplanned).collect();
        self.add(unplanned.iter().copied());
        unplanned
    }
}

/// Whether this is the claim of an ephemeral volume, which is named `POD-VOLUME` and is meant to go with its pod.
fn is_ephemeral(claim: &Object, inputs: &Inputs) -> bool {
    let [owner] = owners(claim) else { return false };
    let pod_name = owner.str_at(&["name"]).unwrap_or_default();
    let volume_name = claim.name().strip_prefix(pod_name).and_then(|rest| rest.strip_prefix('-'));
    if !is_claim(&claim.id()) || owner.str_at(&["kind"]) != Some("Pod") || volume_name.is_none() {
        return false;
    }
    let pods = inputs.snapshot.lookups.find(Query::all("", "Pod", claim.namespace())).unwrap_or_default();
    // If the pod cannot be read, the name has to be proof enough.
    let Some(pod) = pods.iter().find(|pod| Some(uid(pod)) == owner.str_at(&["uid"])) else { return true };
    let mut volumes = pod.items_at(&["spec", "volumes"]).iter();
    volumes.any(|volume| volume.str_at(&["name"]) == volume_name && volume.get("ephemeral").is_some())
}
