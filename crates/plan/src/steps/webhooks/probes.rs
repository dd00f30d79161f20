//! Dry runs of what a run needs admitted although it is no step: the app's record and lock, and a webhook's own pods.
//!
//! They are sent only if one of the app's registered webhooks may be asked about them, or if the app has a policy.

use serde_json::json;
use windlass_manifest::{Node, Object};

use super::pods::lacks_pods;
use super::subject::Subject;
use super::webhook::{Webhook, own_policies, pod_template};
use crate::dry_run::candidate::{DryRun, DryRunResult};
use crate::dry_run::rejection::Rejection;
use crate::input::inputs::Inputs;
use crate::output::step::{Step, Write};
use crate::record::marks::RECORD_LABEL;

/// A dry run that the server has rejected.
pub(super) struct FailedProbe {
    pub dry_run: DryRun,
    pub rejection: Rejection,
}

impl FailedProbe {
    pub fn is_of_record(&self) -> bool {
        !self.dry_run.id.is("", "Pod")
    }
}

#[derive(Default)]
pub(crate) struct Probes {
    /// The dry runs whose results are awaited.
    pub open: Vec<DryRun>,
    pub(super) failed: Vec<FailedProbe>,
    has_begun: bool,
}

impl Probes {
    /// Asks for the probes, once. An app that is unchanged and has its pods needs none.
    pub fn begin(&mut self, webhooks: &[Webhook], steps: &[&Step], writes_record: bool, inputs: &Inputs) {
        if std::mem::replace(&mut self.has_begun, true) || inputs.desired.additions.canary_step.is_some() {
            return;
        }
        let guards: Vec<_> = webhooks.iter().filter(|it| it.is_registered && it.fails_closed()).collect();
        for step in steps.iter().filter(|step| guards.iter().any(|webhook| webhook.workloads.contains(&step.id))) {
            let subjects = Subject::of_step(step, inputs);
            let is_guarded = guards.iter().any(|webhook| subjects.iter().any(|it| webhook.may_intercept(it)));
            if is_guarded && (step.is_change() || step.live.as_ref().is_some_and(lacks_pods)) {
                self.open.extend(step.live.as_ref().or(step.body()).and_then(pod_of));
            }
        }
        // A webhook that fails open may still answer, and deny the record.
        let record = Subject::of_record(&inputs.request.app);
        let is_asked = |webhook: &Webhook| webhook.is_registered && record.iter().any(|it| webhook.may_intercept(it));
        let guards_record = webhooks.iter().any(is_asked) || !own_policies(inputs).is_empty();
        if guards_record && (writes_record || !self.open.is_empty()) {
            self.open.extend(of_record(inputs));
        }
    }

    pub fn accept(&mut self, results: Vec<DryRunResult>) {
        for (dry_run, outcome) in std::mem::take(&mut self.open).into_iter().zip(results) {
            if let Err(rejection) = outcome.result {
                self.failed.push(FailedProbe { dry_run, rejection });
            }
        }
    }
}

fn probe(object: &Object, write: Write) -> DryRun {
    DryRun { id: object.id(), version: "v1".into(), write, seen_version: None }
}

/// The creation of a pod like those of `workload`.
fn pod_of(workload: &Object) -> Option<DryRun> {
    let template = pod_template(workload)?;
    let metadata = json!({"name": format!("{}-probe", workload.name()), "namespace": workload.namespace(),
        "labels": template.at(&["metadata", "labels"])});
    let mut pod: Object =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.get("spec")}).into();
    // A StatefulSet adds volumes for its claims, and a pod that mounts what it lacks would never reach a webhook.
    for field in ["containers", "initContainers"] {
        let Some(containers) = pod.at_mut(&["spec", field]).and_then(Node::as_list_mut) else { continue };
        for container in containers.make_mut() {
            container.remove_at(&["volumeMounts"]);
            container.remove_at(&["volumeDevices"]);
        }
    }
    Some(probe(&pod, Write::Post(pod.clone())))
}

/// Each sort of write to what is kept for the app. Admission comes before the server finds that a name is taken.
fn of_record(inputs: &Inputs) -> Vec<DryRun> {
    let app = &inputs.request.app;
    let kept = |api_version: &str, kind: &str, suffix: &str| -> Object {
        let metadata = json!({"name": app.record_name() + suffix, "namespace": app.namespace,
            "labels": {RECORD_LABEL: app.name}});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}).into()
    };
    let record = kept("v1", "ConfigMap", "");
    let key = kept("v1", "Secret", ".key");
    let lock = kept("coordination.k8s.io/v1", "Lease", "");
    vec![
        probe(&lock, Write::Post(lock.clone())),
        probe(&key, Write::Post(key.clone())),
        probe(&key, Write::Delete { uid: None }),
        probe(&record, Write::Post(record.clone())),
        probe(&record, Write::Put(record.clone())),
        probe(&record, Write::Delete { uid: None }),
    ]
}
