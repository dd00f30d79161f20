//! Keeps the versions of a CRD that have to stay, and the conversion by which their objects are read.

use windlass_manifest::{Map, Node, Object, ObjectId};

use super::policy::Policy;
use super::{Update, storage, usage};
use crate::input::inputs::Inputs;

pub(super) const VERSIONS: [&str; 2] = ["spec", "versions"];
/// Where an entry of [`VERSIONS`] has its schema.
pub(super) const SCHEMA: [&str; 2] = ["schema", "openAPIV3Schema"];
const CONVERSION: [&str; 2] = ["spec", "conversion"];

fn name_of(entry: &Node) -> &str {
    entry.str_at(&["name"]).unwrap_or_default()
}

fn is_set(entry: &Node, flag: &str) -> bool {
    entry.get(flag).and_then(Node::as_bool) == Some(true)
}

pub(super) fn names(crd: &Object) -> impl Iterator<Item = &str> {
    crd.items_at(&VERSIONS).iter().map(name_of)
}

fn entry<'a>(crd: &'a Object, version: &str) -> Option<&'a Node> {
    crd.items_at(&VERSIONS).iter().find(|entry| name_of(entry) == version)
}

fn entries_mut(crd: &mut Object) -> impl Iterator<Item = &mut Node> {
    crd.at_mut(&VERSIONS).and_then(Node::as_list_mut).into_iter().flat_map(|entries| entries.make_mut())
}

pub(super) fn entry_mut<'a>(crd: &'a mut Object, version: &str) -> Option<&'a mut Node> {
    entries_mut(crd).find(|entry| name_of(entry) == version)
}

pub(super) fn schema<'a>(crd: &'a Object, version: &str) -> Option<&'a Node> {
    entry(crd, version)?.at(&SCHEMA)
}

pub(super) fn is_served(crd: &Object, version: &str) -> bool {
    entry(crd, version).is_some_and(|entry| is_set(entry, "served"))
}

/// The version in which objects are written.
pub(super) fn storage(crd: &Object) -> Option<&str> {
    crd.items_at(&VERSIONS).iter().find(|entry| is_set(entry, "storage")).map(name_of)
}

/// The versions in which objects may be stored.
pub(super) fn stored(live: &Object) -> impl Iterator<Item = &str> {
    let listed = live.items_at(&["status", "storedVersions"]).iter().filter_map(Node::as_str);
    names(live).filter(move |name| storage(live) == Some(name) || listed.clone().any(|stored| stored == *name))
}

/// The CRD's `spec.conversion`, if that names a webhook.
pub(super) fn webhook(crd: &Object) -> Option<&Node> {
    crd.at(&CONVERSION).filter(|conversion| conversion.str_at(&["strategy"]) == Some("Webhook"))
}

/// Makes the server serve each object as it is stored, whatever version is asked for.
pub(super) fn end_conversion(crd: &mut Object) {
    crd.set_at(&CONVERSION, Map::from_iter([("strategy", "None".into())]));
}

pub(super) fn set_storage(crd: &mut Object, version: &str) {
    for entry in entries_mut(crd) {
        let is_storage = name_of(entry) == version;
        entry.set_at(&["storage"], is_storage);
    }
}

/// The Service that a webhook is behind, unless it has a URL.
pub(super) fn service(webhook: &Node) -> Option<ObjectId> {
    Some(address(webhook).1).filter(|service| !service.name.is_empty())
}

/// Whether the webhook is behind a Service that the app has, or has had until now.
pub(super) fn runs_in_app(webhook: &Node, inputs: &Inputs) -> bool {
    let (_, service) = address(webhook);
    inputs.entry(&service).is_some() || inputs.desired.items.iter().any(|item| item.id == service)
}

/// The URL of a webhook, and its Service. One of the two is empty.
fn address(webhook: &Node) -> (&str, ObjectId) {
    let field = |name| webhook.str_at(&["webhook", "clientConfig", "service", name]).unwrap_or_default();
    let url = webhook.str_at(&["webhook", "clientConfig", "url"]).unwrap_or_default();
    (url, ObjectId::new("", "Service", field("namespace"), field("name")))
}

impl Update<'_> {
    /// Puts the versions that have to stay back into the body. Returns the conversion webhook that the CRD will have.
    pub(super) fn keep_versions(&mut self) -> Option<Node> {
        let webhook = self.keep_webhook_of_others().or_else(|| self.coming_webhook()).or_else(|| self.keep_webhook());
        let webhook = webhook.filter(|webhook| !(runs_in_app(webhook, self.inputs) && self.suspend_webhook()));
        let is_own_webhook = webhook.as_ref().is_some_and(|webhook| runs_in_app(webhook, self.inputs));
        // The app's pods go with its manifests, and cannot be trusted to convert a version that those do not have.
        let can_serve_others = !is_own_webhook || self.policy == Policy::Repair;
        let reason_to_keep_all = self.policy.reason_to_keep_all();

        let mut entries = self.body.items_at(&VERSIONS).to_vec();
        for (index, live_entry) in self.live.items_at(&VERSIONS).iter().enumerate() {
            let name = name_of(live_entry);
            let is_served = is_set(live_entry, "served");
            if let Some(declared) = entries.iter_mut().find(|entry| name_of(entry) == name) {
                if let Some(reason) = reason_to_keep_all
                    && is_served
                    && !is_set(declared, "served")
                {
                    declared.set_at(&["served"], true);
                    self.notes.push(format!("keeps serving the version {name}: {reason}"));
                }
                continue;
            }
            let is_stored = stored(self.live).any(|stored| stored == name);
            let Some(reason) = reason_to_keep_all.or(is_stored.then_some("status.storedVersions lists it")) else {
                continue;
            };
            let mut kept = live_entry.clone();
            kept.set_at(&["storage"], false);
            kept.set_at(&["served"], is_served && can_serve_others);
            entries.insert(index.min(entries.len()), kept);
            self.notes.push(format!("keeps the version {name}: {reason}"));
            if !can_serve_others {
                self.notes.push(format!("does not serve {name}, which the app's conversion webhook may not know"));
            }
        }
        self.body.set_at(&VERSIONS, entries);

        let keeps_strategy = webhook.is_some() == self::webhook(self.live).is_some();
        if self.policy == Policy::OlderChart && keeps_strategy && !is_own_webhook {
            self.keep_storage_version();
        }
        webhook
    }

    /// A chart's older copy does not change the webhook that whoever installed the newer CRD has set.
    fn keep_webhook_of_others(&mut self) -> Option<Node> {
        let live_webhook = webhook(self.live).filter(|_| self.policy == Policy::OlderChart)?;
        if runs_in_app(live_webhook, self.inputs) || self.was_declared(live_webhook) {
            return None;
        }
        if webhook(self.body).is_none_or(|declared| address(declared) != address(live_webhook)) {
            self.body.set_at(&CONVERSION, live_webhook.clone());
            self.notes.push("keeps the conversion webhook, which somebody else has set".into());
        }
        Some(live_webhook.clone())
    }

    /// The webhook that the manifest alone would leave the CRD with. That may be one which somebody else has set.
    fn coming_webhook(&self) -> Option<Node> {
        if webhook(self.body).is_some() || webhook(self.live).is_none() {
            return webhook(self.body).cloned();
        }
        webhook(&usage::as_left(self.item, self.live, &self.item.schema, self.inputs)).cloned()
    }

    /// Keeps a webhook that the manifest would remove, if objects of a version that it also lacks need one to be read.
    fn keep_webhook(&mut self) -> Option<Node> {
        let live_webhook = webhook(self.live)?;
        let version = stored(self.live).find(|version| entry(self.body, version).is_none())?;
        if self.policy != Policy::Repair && (runs_in_app(live_webhook, self.inputs) || self.gives_up_on(live_webhook)) {
            self.notes.push(format!("what is stored as {version} is read unconverted, since the webhook goes"));
            return None;
        }
        self.body.set_at(&CONVERSION, live_webhook.clone());
        self.notes.push(format!("keeps the conversion webhook: objects may be stored as {version}"));
        Some(live_webhook.clone())
    }

    /// Turns the app's own webhook off if there are objects that it cannot convert. Returns whether it does.
    fn suspend_webhook(&mut self) -> bool {
        let is_off = webhook(self.live).is_none();
        let is_stranded = |version: &&str| {
            is_off
                || (self.policy != Policy::Repair && storage::is_stranded(self.live, version, self.body, self.inputs))
        };
        let Some(version) = storage::newer_than(self.body, self.live).find(is_stranded) else { return false };
        end_conversion(self.body);
        self.notes.push(format!(
            "objects are read unconverted, since the app's webhook does not know {version}, in which some may be stored"
        ));
        true
    }

    /// Whether the last or the pending revision has declared this webhook.
    fn was_declared(&self, live_webhook: &Node) -> bool {
        let recorded = self.inputs.recorded(self.item);
        recorded.iter().filter_map(webhook).any(|declared| address(declared) == address(live_webhook))
    }

    /// Whether the webhook fails, and this run is meant to remove it. A passing outage must not end one that was kept.
    fn gives_up_on(&self, live_webhook: &Node) -> bool {
        let is_meant = self.was_declared(live_webhook) || self.body.at(&CONVERSION).is_some();
        let mut served = names(self.live).filter(|version| is_served(self.live, version));
        is_meant
            && served.any(|version| {
                usage::list(self.live, version, self.inputs).is_err_and(|rejection| rejection.is_failed_conversion())
            })
    }

    /// Each storage version is added to `status.storedVersions` for good, which would hinder the CRD's later upgrades.
    fn keep_storage_version(&mut self) {
        let Some(version) = storage(self.live).filter(|version| storage(self.body) != Some(version)) else { return };
        set_storage(self.body, version);
        self.notes.push(format!("keeps {version} as the storage version"));
    }
}
