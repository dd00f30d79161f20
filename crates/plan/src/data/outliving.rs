//! Makes what pods use outlive them, also where its wave would have it deleted first.

use std::collections::HashMap;

use windlass_manifest::{Node, Object, ObjectId};

use crate::data::pods::{makes_pods, needed_by};
use crate::input::directives::Phase;
use crate::output::step::{Action, Step, Write};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Moves each deletion of configuration, a ServiceAccount or its RBAC into the wave of the last pods that use it.
///
/// Deletions go from the highest wave to the lowest, and within one the workloads go first.
pub(crate) fn delay_deletions(steps: &mut [Step]) {
    let is_deletion = |step: &&mut Step| step.action == Action::Delete && step.phase == Phase::Prune;
    let mut deletions: Vec<&mut Step> = steps.iter_mut().filter(is_deletion).collect();
    let mut needed_until = HashMap::new();
    for step in &deletions {
        for id in users_in(step).flat_map(needed_by) {
            note_need(&mut needed_until, id, step.wave);
        }
    }
    let bindings = deletions.iter().filter(|step| step.id.group == RBAC).filter_map(|step| step.live.as_ref());
    for binding in bindings {
        let Some(wave) = subjects(binding).filter_map(|account| needed_until.get(&account).copied()).min() else {
            continue;
        };
        for id in [binding.id()].into_iter().chain(role(binding)) {
            note_need(&mut needed_until, id, wave);
        }
    }
    for step in &mut deletions {
        if let Some(wave) = needed_until.get(&step.id) {
            step.wave = step.wave.min(*wave);
        }
    }
}

fn note_need(needed_until: &mut HashMap<ObjectId, i64>, id: ObjectId, wave: i64) {
    let lowest = needed_until.entry(id).or_insert(wave);
    *lowest = wave.min(*lowest);
}

/// The workload or pod that a step deletes, and the pods that it waits for.
fn users_in(step: &Step) -> impl Iterator<Item = &Object> {
    let own = step.live.iter().filter(|_| makes_pods(&step.id) || step.id.is("", "Pod"));
    let awaited = step.writes.iter().flat_map(|write| if let Write::AwaitPods(pods) = write { &pods[..] } else { &[] });
    own.chain(awaited)
}

/// The ServiceAccounts that a RoleBinding or a ClusterRoleBinding names.
fn subjects(binding: &Object) -> impl Iterator<Item = ObjectId> {
    let account = |subject: &Node| {
        let namespace = subject.str_at(&["namespace"]).unwrap_or(binding.namespace());
        let name = subject.str_at(&["name"]).filter(|_| subject.str_at(&["kind"]) == Some("ServiceAccount"))?;
        Some(ObjectId::new("", "ServiceAccount", namespace, name))
    };
    binding.items_at(&["subjects"]).iter().filter_map(account)
}

fn role(binding: &Object) -> Option<ObjectId> {
    let kind = binding.str_at(&["roleRef", "kind"])?;
    let namespace = if kind == "Role" { binding.namespace() } else { "" };
    Some(ObjectId::new(RBAC, kind, namespace, binding.str_at(&["roleRef", "name"])?))
}
