//! Updates a CRD without losing what is stored under it.
//!
//! The API server drops each field that a CRD does not describe from every object of its kind. So the manifest of a CRD
//! is *widened* before it is sent: it gets back the fields and versions of the live CRD that have to stay.
//!
//! `policy` says how much has to stay. `versions` keeps versions and their conversion, and `schema` keeps fields, for
//! which `usage` finds out what the objects have set. The rest is about a conversion webhook that runs in the app:
//! `storage` moves objects out of a version that it is about to forget, `leaving` turns it off when its pods go, and
//! `outage` plans the objects of its kind while it is down.
//!
//! Invariant: objects are read only if the manifest lacks something that the live CRD has.

pub(crate) mod leaving;
pub(crate) mod outage;
mod policy;
mod schema;
pub(crate) mod storage;
mod usage;
mod versions;

use std::collections::HashMap;

use policy::Policy;
use schema::{Kept, Status, Usage};
use versions::{SCHEMA, VERSIONS};
use windlass_manifest::{ErrorKind, GroupKind, Node, Object};
use windlass_merge::{json_patch, maturity};

use crate::input::desired::Item;
use crate::input::directives::freeze;
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, is_crd};
use crate::steps::sharing;

/// Gives `body`, which is to be sent for `item`, what it must keep of the live CRD. Returns a note on each such thing.
///
/// The body of any other kind of object stays as it is.
pub(super) fn widen(item: &Item, body: &mut Object, inputs: &Inputs) -> Vec<String> {
    let Some(live) = live_crd_to_update(item, inputs) else { return Vec::new() };
    let drops_webhook = versions::webhook(live).is_some()
        && versions::webhook(body).is_none()
        && versions::webhook(&usage::as_left(item, live, &item.schema, inputs)).is_none();
    if body.items_at(&VERSIONS).is_empty() || (body.at(&VERSIONS) == live.at(&VERSIONS) && !drops_webhook) {
        return Vec::new();
    }
    let policy = Policy::of(item, live, inputs);
    let mut update = Update { item, body, live, inputs, policy, notes: Vec::new() };
    let conversion = update.keep_versions();
    update.keep_fields_of_each_version();
    if conversion.is_none() {
        update.keep_fields_in_storage_version();
        update.keep_fields_in_kept_versions();
    }
    update.notes
}

/// The widened CRDs of the kinds that the app has objects of. Those objects are checked against them.
pub(crate) fn widened_crds(inputs: &Inputs) -> HashMap<GroupKind, Object> {
    let items = &inputs.desired.items;
    let mut widened = HashMap::new();
    for item in items {
        if let Some(kind) = defined_by(&item.manifest)
            && items.iter().any(|other| other.id.is(&kind.group, &kind.kind))
        {
            let mut body = item.prepared.object.clone();
            if !widen(item, &mut body, inputs).is_empty() {
                widened.insert(kind, body);
            }
        }
    }
    widened
}

/// The patch from `live` to `merged`, for the time when this plan has updated their CRD. By then the server hides the
/// fields that have been dropped, and a patch that names one would fail. None if no field of `live` is dropped.
pub(super) fn patch_after_narrowing(item: &Item, live: &Object, merged: &Object, inputs: &Inputs) -> Option<Node> {
    inputs.coming_definition(&item.id, live.version())?;
    let crd_id = inputs.desired_crd(&item.id)?.id();
    live_crd_to_update(inputs.desired.items.iter().find(|crd| crd.id == crd_id)?, inputs)?;
    let schema = inputs.schema_of(item);
    let narrowed = |object: &Object| {
        let mut narrowed = object.clone();
        for problem in windlass_merge::validate(object, &schema) {
            if problem.kind == ErrorKind::UnknownField {
                problem.path.remove_from(&mut narrowed);
            }
        }
        narrowed
    };
    let seen = narrowed(live);
    (seen != *live).then(|| json_patch::between(&seen, &narrowed(merged)))
}

fn live_crd_to_update<'a>(item: &Item, inputs: &Inputs<'a>) -> Option<&'a Object> {
    if !is_crd(&item.id) || !inputs.request.includes(&item.id) {
        return None;
    }
    let live = inputs.live(&item.id)?;
    let is_left_alone = item.is_ordinary()
        && (freeze(&item.manifest, Some(live)).is_some() || sharing::held_by_another_app(item, inputs).is_some());
    (!is_left_alone && !live.is_terminating()).then_some(live)
}

/// The update of one CRD, while its body is widened.
struct Update<'a> {
    item: &'a Item,
    body: &'a mut Object,
    live: &'a Object,
    inputs: &'a Inputs<'a>,
    policy: Policy,
    notes: Vec<String>,
}

impl Update<'_> {
    fn keep_fields_of_each_version(&mut self) {
        for version in versions::names(self.live) {
            match self.policy.reason_to_keep_all() {
                Some(reason) => self.keep_all_fields(version, version, Status::Kept, reason),
                None => self.keep_used_fields(version, version),
            }
        }
    }

    /// Without a conversion webhook, the next write stores an object as it is under the schema of the storage version.
    /// So a version that takes on that role needs the fields of the objects that were stored before.
    fn keep_fields_in_storage_version(&mut self) {
        let Some(storage) = versions::storage(self.body).map(String::from) else { return };
        if versions::storage(self.live) == Some(&storage) && versions::webhook(self.live).is_none() {
            return;
        }
        for stored in versions::stored(self.live) {
            // What only an unserved version has, the present storage version drops already, unless it is converted.
            let is_current = versions::is_served(self.live, stored)
                || versions::storage(self.live) == Some(stored)
                || versions::webhook(self.live).is_some();
            if stored != storage && is_current {
                self.keep_used_fields(stored, &storage);
            }
        }
    }

    /// Without a conversion webhook, a write through a version drops the fields that this version lacks. kubectl writes
    /// through the newest one, so a kept version that is newer than the storage version needs all the fields of that.
    /// So does one that has had a webhook until now.
    fn keep_fields_in_kept_versions(&mut self) {
        let Some(storage) = versions::storage(self.body).map(String::from) else { return };
        let Some(stored_schema) = versions::schema(self.body, &storage).cloned() else { return };
        for version in versions::names(self.live) {
            let is_kept = versions::names(&self.item.prepared.object).all(|declared| declared != version);
            let is_at_risk = maturity(version) > maturity(&storage) || versions::webhook(self.live).is_some();
            if is_kept
                && is_at_risk
                && let Some(schema) = versions::entry_mut(self.body, version).and_then(|entry| entry.at_mut(&SCHEMA))
                && !schema::widen(schema, &stored_schema, &Usage::Unknown, Status::Kept).is_empty()
            {
                self.notes
                    .push(format!("gives {version} the fields of {storage}, which a write through it would drop"));
            }
        }
    }

    /// Keeps in the version `to` what objects have set, as they are read in the live version `from`.
    fn keep_used_fields(&mut self, from: &str, to: &str) {
        let would_narrow = self.widened(from, to, &Usage::Unknown, Status::Dropped).is_some();
        if !would_narrow {
            return;
        }
        if !versions::is_served(self.live, from) {
            if versions::stored(self.live).any(|stored| stored == from) {
                let reason = format!("the objects that are stored as {from} cannot be read, since it is not served");
                self.keep_all_fields(from, to, Status::Dropped, &reason);
            }
            return;
        }
        let objects = match usage::set_fields(self.live, from, self.inputs) {
            Ok(objects) => objects,
            Err(rejection) => {
                let reason = match rejection.missing_right() {
                    Some(_) => "the credentials may not list its objects in all namespaces",
                    None => "its objects cannot be listed",
                };
                return self.keep_all_fields(from, to, Status::Dropped, reason);
            }
        };
        let Some((schema, kept)) = self.widened(from, to, &Usage::of(&objects), Status::Dropped) else { return };
        let verb = self.keep(to, schema);
        for Kept { what, user } in kept {
            let user = user.map(|user| format!(": {user:#} uses it")).unwrap_or_default();
            self.notes.push(format!("in {to}, {verb} {what}{user}"));
        }
    }

    fn keep_all_fields(&mut self, from: &str, to: &str, status: Status, reason: &str) {
        let Some((schema, kept)) = self.widened(from, to, &Usage::Unknown, status) else { return };
        let verb = self.keep(to, schema);
        let names: Vec<_> = kept.into_iter().map(|kept| kept.what).collect();
        self.notes.push(format!("in {to}, {verb} {}: {reason}", names.join(", ")));
    }

    /// The body's schema of the version `to`, with what it lacks of the live version `from`. None if it lacks nothing.
    fn widened(&self, from: &str, to: &str, usage: &Usage, status: Status) -> Option<(Node, Vec<Kept>)> {
        let mut schema = versions::schema(self.body, to)?.clone();
        let kept = schema::widen(&mut schema, versions::schema(self.live, from)?, usage, status);
        (!kept.is_empty()).then_some((schema, kept))
    }

    /// Puts a widened schema into the body, unless the user has asked for the loss. Returns the verb for a note on it.
    fn keep(&mut self, version: &str, schema: Node) -> &'static str {
        if self.policy == Policy::PruneData {
            return "--prune-data drops";
        }
        if let Some(entry) = versions::entry_mut(self.body, version) {
            entry.set_at(&SCHEMA, schema);
        }
        "keeps"
    }
}
