//! Tells a webhook of the app, for the length of a run, not to be asked about certain objects.
//!
//! An exemption is a match condition. The webhook goes on guarding everything else, and nothing that the manifests
//! declare is changed. The condition's name tells it from any other, so any later run can take it off.

use std::collections::BTreeSet;

use serde_json::json;
use windlass_manifest::{Node, Object, ObjectId};

use super::webhook::is_configuration;
use crate::dry_run::candidate::DryRun;
use crate::dry_run::rejection::Rejection;
use crate::record::digest;

const CONDITIONS: &str = "matchConditions";
const NAME_PREFIX: &str = "windlass.dev/exemption-";
/// CEL for the key of a request's object. It cannot fail, which would reject the request.
const KEY: &str = "request.resource.group + '/' + request.resource.resource + '/' \
    + (has(request.namespace) ? request.namespace : '') + '/' \
    + (has(request.name) ? request.name : object != null && has(object.metadata) && has(object.metadata.generateName) \
    ? string(object.metadata.generateName) : '') + '/'";

/// What a run does to one webhook configuration before it takes the lock, and undoes at its end.
#[derive(Clone)]
pub struct Exemption {
    /// The configuration as it was when planned.
    pub configuration: Object,
    /// The webhooks that get the condition. There are none if an exemption is only to be taken off.
    pub(super) webhooks: BTreeSet<String>,
    /// The starts of the keys of what is exempt.
    pub(super) keys: BTreeSet<String>,
    /// Dry runs that those webhooks reject until the exemption is in force.
    pub probes: Vec<DryRun>,
    /// The workloads whose pods are exempt. The exemption must last until those are created.
    pub workloads: Vec<ObjectId>,
    /// Those that the plan leaves unchanged. Their controllers may have failed so often that they wait for minutes.
    pub stalled: Vec<ObjectId>,
}

impl Exemption {
    fn condition(&self) -> Node {
        let keys = json!(self.keys);
        let expression = format!("[{KEY}].all(key, !{keys}.exists(start, key.startsWith(start)))");
        let name: String = digest::plain(&expression).chars().take(12).collect();
        json!({"name": format!("{NAME_PREFIX}{name}"), "expression": expression}).into()
    }

    /// The configuration `live` with this exemption.
    pub fn added_to(&self, live: &Object) -> Object {
        let condition = self.condition();
        let mut exempted = live.clone();
        for entry in entries_mut(&mut exempted) {
            let mut conditions = entry.items_at(&[CONDITIONS]).to_vec();
            let is_meant = entry.str_at(&["name"]).is_some_and(|name| self.webhooks.contains(name));
            if is_meant && !conditions.contains(&condition) {
                conditions.push(condition.clone());
                entry.set_at(&[CONDITIONS], conditions);
            }
        }
        exempted
    }

    /// The object without any exemption, of this run or of another.
    pub fn removed_from(live: &Object) -> Object {
        let mut plain = live.clone();
        if !is_exempted(live) {
            return plain;
        }
        for entry in entries_mut(&mut plain) {
            let mut conditions = entry.items_at(&[CONDITIONS]).to_vec();
            conditions.retain(|condition| !is_exemption(condition));
            entry.remove_at(&[CONDITIONS]);
            if !conditions.is_empty() {
                entry.set_at(&[CONDITIONS], conditions);
            }
        }
        plain
    }

    /// Whether the rejection comes from a webhook that gets this exemption.
    pub fn is_against(&self, rejection: &Rejection) -> bool {
        self.webhooks.iter().any(|name| rejection.names_webhook(name))
    }
}

fn entries_mut(configuration: &mut Object) -> &mut [Node] {
    match configuration.get_mut("webhooks").and_then(Node::as_list_mut) {
        Some(entries) => entries.make_mut(),
        None => &mut [],
    }
}

fn is_exemption(condition: &Node) -> bool {
    condition.str_at(&["name"]).is_some_and(|name| name.starts_with(NAME_PREFIX))
}

/// Whether this entry of a configuration has an exemption.
pub(super) fn has_exemption(entry: &Node) -> bool {
    entry.items_at(&[CONDITIONS]).iter().any(is_exemption)
}

/// Whether the object is a webhook configuration with an exemption.
pub(crate) fn is_exempted(live: &Object) -> bool {
    live.items_at(&["webhooks"]).iter().any(has_exemption) && is_configuration(&live.id())
}
