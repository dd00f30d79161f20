//! Tells a webhook or a policy of the app, for the length of a run, not to be asked about certain objects.
//!
//! An exemption is a match condition, and changes nothing that the manifests declare. The condition's name tells it from
//! any other, so a later run can take it off.
//!
//! Invariant: it gives nobody a power that they lack. It holds only for requests of the control plane, and of those who
//! may change the configuration anyway.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};

use super::subject::Subject;
use super::webhook::{is_configuration, is_policy};
use crate::dry_run::candidate::DryRun;
use crate::dry_run::rejection::Rejection;
use crate::record::digest;
use crate::record::marks::App;

const CONDITIONS: &str = "matchConditions";
const NAME_PREFIX: &str = "windlass.dev/exemption-";
/// How many earlier exemptions stay beside a new one. The server rejects a request whose conditions cost too much.
const MOST_EARLIER: usize = 4;
/// CEL for the key of a request's object. It cannot fail, which would reject the request.
const KEY: &str = "request.resource.group + '/' + request.resource.resource + '/' \
    + (has(request.namespace) ? request.namespace : '') + '/' \
    + (has(request.name) ? request.name : object != null && has(object.metadata) && has(object.metadata.generateName) \
    ? string(object.metadata.generateName) : '') + '/'";
/// CEL for a request of a controller, the scheduler, a node or the API server.
const IS_OF_CONTROL_PLANE: &str = "has(request.userInfo.username) \
    && request.userInfo.username.matches('^system:(serviceaccount:kube-system:|kube-|node:|apiserver$)')";

/// What a run does to one webhook configuration or policy before it takes the lock, and undoes at its end.
#[derive(Clone)]
pub struct Exemption {
    /// The configuration or policy as it was when planned.
    pub configuration: Object,
    /// For each webhook, the starts of the keys of what is exempt. It is empty if an exemption is only to be taken off.
    pub(super) keys: BTreeMap<String, BTreeSet<String>>,
    /// Dry runs that those webhooks reject until the exemption is in force.
    pub probes: Vec<DryRun>,
    /// The workloads whose pods are exempt. The exemption must last until those are created.
    pub workloads: Vec<ObjectId>,
    /// Those that the plan leaves unchanged. Their controllers may have failed so often that they wait for minutes.
    pub stalled: Vec<ObjectId>,
    /// Says why each webhook gets it.
    pub warnings: Vec<Diagnostic>,
}

impl Exemption {
    /// Whether objects like this one can have an exemption.
    pub fn is_possible_on(id: &ObjectId) -> bool {
        is_configuration(id) || is_policy(id)
    }

    pub(super) fn from_nothing(configuration: &Object) -> Self {
        Self {
            configuration: configuration.clone(),
            keys: BTreeMap::new(),
            probes: Vec::new(),
            workloads: Vec::new(),
            stalled: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The exemption of the app's record, if `live` is the app's and has caused the `rejection`.
    pub fn of_record(app: &App, live: &Object, rejection: &Rejection) -> Option<Self> {
        Self::of_subjects(&Subject::of_record(app), app, live, rejection)
    }

    /// The same for the app's lock alone.
    pub fn of_lock(app: &App, live: &Object, rejection: &Rejection) -> Option<Self> {
        Self::of_subjects(&[Subject::of_lock(app)], app, live, rejection)
    }

    fn of_subjects(subjects: &[Subject], app: &App, live: &Object, rejection: &Rejection) -> Option<Self> {
        let mut exemption = Self::from_nothing(live);
        for (name, _) in entries(live).into_iter().filter(|(name, _)| has_rejected(live, name, rejection)) {
            exemption.keys.insert(name.into(), subjects.iter().map(Subject::key).collect());
        }
        (app.has_marked(live) && !exemption.keys.is_empty()).then_some(exemption)
    }

    fn condition(&self, keys: &BTreeSet<String>, run: &str) -> Node {
        let Self { configuration, .. } = self;
        let keys = json!(keys);
        let plural = configuration.kind().to_lowercase().replace("policy", "policie") + "s";
        let may_change_it = format!(
            "authorizer.group('{}').resource('{plural}').name({}).check('patch').allowed()",
            configuration.group(),
            json!(configuration.name())
        );
        let is_listed = format!("[{KEY}].exists(key, {keys}.exists(start, key.startsWith(start)))");
        let expression = format!("!({is_listed} && ({IS_OF_CONTROL_PLANE} || {may_change_it}))");
        let name: String = digest::plain(&expression).chars().take(8).collect();
        json!({"name": format!("{NAME_PREFIX}{run}-{name}"), "expression": expression}).into()
    }

    /// The configuration `live` with this exemption, as that of the run with the id `run`.
    pub fn added_to(&self, live: &Object, run: &str) -> Object {
        with_conditions(live, |name, conditions| {
            let Some(condition) = self.keys.get(name).map(|keys| self.condition(keys, run)) else { return };
            if !conditions.contains(&condition) {
                let earlier: Vec<_> = conditions.iter().filter(|it| is_exemption(it)).cloned().collect();
                conditions.retain(|it| !earlier[..earlier.len().saturating_sub(MOST_EARLIER)].contains(it));
                conditions.push(condition);
            }
        })
    }

    /// `live` without the exemptions of `run`. With `and_leftovers`, also without those that the plan has found on it.
    pub fn ended_on(&self, live: &Object, run: &str, and_leftovers: bool) -> Object {
        let found = entries(&self.configuration).into_iter().flat_map(|(_, entry)| entry.items_at(&[CONDITIONS]));
        let leftovers: Vec<_> = found.filter(|it| and_leftovers && is_exemption(it)).map(name_of).collect();
        let own = format!("{NAME_PREFIX}{run}-");
        with_conditions(live, |_, conditions| {
            conditions.retain(|it| !name_of(it).starts_with(&own) && !leftovers.contains(&name_of(it)));
        })
    }

    /// The object without any exemption, of this run or of another.
    pub(crate) fn removed_from(live: &Object) -> Object {
        if !is_exempted(live) {
            return live.clone();
        }
        with_conditions(live, |_, conditions| conditions.retain(|it| !is_exemption(it)))
    }

    /// The merge patch that writes the conditions of `changed`, unless the object has moved since it was read.
    pub fn patch(changed: &Object) -> Node {
        let mut patch = json!({"metadata": {"resourceVersion": changed.metadata("resourceVersion")}});
        if is_policy(&changed.id()) {
            patch["spec"] = json!({CONDITIONS: changed.at(&["spec", CONDITIONS])});
        } else {
            patch["webhooks"] = json!(changed.get("webhooks"));
        }
        patch.into()
    }

    /// Whether the rejection comes from a webhook or policy that gets this exemption.
    pub fn is_against(&self, rejection: &Rejection) -> bool {
        self.keys.keys().any(|name| has_rejected(&self.configuration, name, rejection))
    }
}

fn has_rejected(configuration: &Object, name: &str, rejection: &Rejection) -> bool {
    if is_policy(&configuration.id()) {
        rejection.denying_policy().is_some_and(|(policy, _)| policy == name)
    } else {
        rejection.is_failed_call_to(name) || rejection.is_denial_by(name)
    }
}

/// What has match conditions, by name: the webhooks of a configuration, or the spec of a policy.
fn entries(configuration: &Object) -> Vec<(&str, &Node)> {
    if is_policy(&configuration.id()) {
        configuration.get("spec").map(|spec| (configuration.name(), spec)).into_iter().collect()
    } else {
        configuration.items_at(&["webhooks"]).iter().map(|entry| (name_of(entry), entry)).collect()
    }
}

/// `live` after `edit` has had the name and the conditions of each of its entries.
fn with_conditions(live: &Object, edit: impl Fn(&str, &mut Vec<Node>)) -> Object {
    let mut edited = Vec::new();
    for (name, entry) in entries(live) {
        let mut entry = entry.clone();
        let mut conditions = entry.items_at(&[CONDITIONS]).to_vec();
        edit(name, &mut conditions);
        if conditions.is_empty() {
            entry.remove_at(&[CONDITIONS]);
        } else {
            entry.set_at(&[CONDITIONS], conditions);
        }
        edited.push(entry);
    }
    let mut changed = live.clone();
    match edited.first() {
        Some(spec) if is_policy(&live.id()) => changed.set_at(&["spec"], spec.clone()),
        Some(_) => changed.set_at(&["webhooks"], edited),
        None => {}
    }
    changed
}

fn name_of(node: &Node) -> &str {
    node.str_at(&["name"]).unwrap_or_default()
}

fn is_exemption(condition: &Node) -> bool {
    name_of(condition).starts_with(NAME_PREFIX)
}

/// Whether this entry of a configuration has an exemption.
pub(super) fn has_exemption(entry: &Node) -> bool {
    entry.items_at(&[CONDITIONS]).iter().any(is_exemption)
}

/// Whether the object is a webhook configuration or a policy with an exemption.
pub(crate) fn is_exempted(live: &Object) -> bool {
    live.group() == "admissionregistration.k8s.io" && entries(live).iter().any(|(_, entry)| has_exemption(entry))
}
