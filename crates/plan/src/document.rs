//! A plan as it is shown and saved. Every printer starts from this, and it holds no secret value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, FieldPath, Node, Object, ObjectId};

use windlass_merge::Change;

use crate::compare::comparable;
use crate::kinds::is_secret;
use crate::plan::FieldChange;
use crate::{
    Action, App, AppKey, CanaryPlanDocument, Goal, HIDDEN, ManifestsDigest, Options, Phase, Plan, Step, digest,
};

pub const PLAN_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterIdentity {
    pub context: String,
    pub server: String,
    /// The UID of the namespace kube-system, where that may be read.
    pub uid: Option<String>,
}

impl ClusterIdentity {
    /// Whether both are one cluster: by UID where both have one, and otherwise by address.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.server == other.server,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanDocument {
    pub format_version: u32,
    pub goal: Goal,
    pub app: App,
    pub cluster: ClusterIdentity,
    pub options: Options,
    /// The objects that `--only` names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    pub manifests: ManifestsDigest,
    /// False if the manifests hold Secrets that `manifests` does not cover.
    pub secrets_pinned: bool,
    /// The revision that an earlier run began and this one finishes.
    pub resumes_revision: Option<u64>,
    pub summary: BTreeMap<Action, usize>,
    /// In order of execution, without the unchanged objects. SyncFail hooks come last.
    pub steps: Vec<StepDocument>,
    /// Unchanged objects of which there is something to say.
    pub unchanged: Vec<StepDocument>,
    /// Set if a canary stands before the steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryPlanDocument>,
    #[serde(skip_deserializing)]
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepDocument {
    pub action: Action,
    #[serde(flatten)]
    pub id: ObjectId,
    pub phase: Phase,
    pub wave: i64,
    /// For a hook whose name is made anew by each run: the part that stays.
    pub generate_name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub changes: Vec<ChangeDocument>,
    pub restarts_pods: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mirror: bool,
    /// Stands for a mirror's original as it was when planned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    pub repairs: Vec<String>,
    pub notes: Vec<String>,
    pub unverified: Option<String>,
    /// Stands for the live object as it was when planned; none if there was none.
    pub base: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeDocument {
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Node>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<Node>,
    pub drift: bool,
    pub changed_by: Vec<String>,
}

impl Plan {
    pub fn document(&self, cluster: &ClusterIdentity) -> PlanDocument {
        let mut summary = BTreeMap::new();
        for step in self.steps().filter(|step| step.is_change() || !step.is_hook) {
            *summary.entry(step.action).or_default() += 1;
        }
        let is_own_secret = |step: &Step| is_secret(&step.id) && step.subject.is_some() && !step.is_mirror;
        let has_secrets = self.has_secret_values || self.steps().any(is_own_secret);
        let key_is_stored = matches!(self.key, AppKey::Stored(_));
        let on_failure = self.on_failure.iter().flat_map(|wave| wave.steps());
        let (unchanged, steps): (Vec<_>, Vec<_>) =
            self.steps().chain(on_failure).partition(|step| step.action == Action::Unchanged);
        let is_notable = |step: &&Step| {
            !step.is_hook && (step.unverified.is_some() || step.notes.iter().any(|note| note.contains(RANDOM)))
        };
        PlanDocument {
            format_version: PLAN_FORMAT,
            goal: self.goal,
            app: self.app.clone(),
            cluster: cluster.clone(),
            options: self.options,
            only: self.only.clone(),
            manifests: ManifestsDigest {
                public: self.manifests.public.clone(),
                secret: self.manifests.secret.clone().filter(|_| key_is_stored),
                literal: None,
            },
            secrets_pinned: key_is_stored || !has_secrets,
            resumes_revision: (self.record_update.record().pending.as_ref())
                .filter(|_| self.goal == Goal::Apply && self.revision_objects.is_none())
                .map(|revision| revision.number),
            summary,
            steps: steps.into_iter().map(|step| self.describe(step)).collect(),
            unchanged: unchanged.into_iter().filter(is_notable).map(|step| self.describe(step)).collect(),
            canary: self.release_document(),
            warnings: self.warnings.clone(),
        }
    }

    fn describe(&self, step: &Step) -> StepDocument {
        let describe_change = |field: &FieldChange| {
            let mask = |value: &Node| self.redactor.mask(&step.id, &field.change.path, value);
            ChangeDocument {
                path: self.redactor.redact_path(&field.change.path),
                old: self.old_value(step, &field.change),
                new: field.change.new.as_ref().map(mask),
                drift: field.drift,
                changed_by: field.changed_by.clone(),
            }
        };
        let generate_name = step.subject.as_ref().and_then(|subject| subject.body.metadata("generateName"));
        StepDocument {
            action: step.action,
            id: step.id.clone(),
            phase: step.phase,
            wave: step.wave,
            generate_name: generate_name.filter(|_| step.is_hook).map(String::from),
            file: step.position().map(|position| position.file.to_string()),
            line: step.position().map(|position| position.line).filter(|line| *line > 0),
            changes: step.changes.iter().map(describe_change).collect(),
            restarts_pods: step.restarts_pods(),
            mirror: step.is_mirror,
            original: step.subject.as_ref().filter(|_| step.is_mirror).and_then(|it| crate::mirror::pin(&it.body)),
            repairs: step.repairs.iter().map(ToString::to_string).collect(),
            notes: step.notes.clone(),
            unverified: step.unverified.clone(),
            base: step.live.as_ref().map(|live| base(step, live)),
        }
    }

    /// What stood where a secret now goes was most likely one too, though another tool may have put it there.
    fn old_value(&self, step: &Step, change: &Change) -> Option<Node> {
        let old = change.old.as_ref()?;
        let masked = self.redactor.mask(&step.id, &change.path, old);
        let becomes_secret = change.new.as_ref().is_some_and(|new| self.redactor.finds_in(new));
        Some(if becomes_secret && masked == *old { HIDDEN.into() } else { masked })
    }

    /// The object before and after a step, for a line diff. Hidden values that differ are told apart.
    pub fn versions(&self, step: &Step) -> [Option<Node>; 2] {
        let body = step.subject.as_ref().map(|subject| &subject.to_create);
        let (before, after) = match step.action {
            Action::Create => (None, body),
            Action::Delete => (step.live.as_ref(), None),
            Action::Update | Action::Adopt | Action::Replace => (step.live.as_ref(), step.after.as_ref()),
            Action::Release | Action::Hook | Action::Unknown | Action::Unchanged => (None, None),
        };
        let keep_label = matches!(step.action, Action::Update | Action::Adopt);
        let masked = |object: &Object, side: &str| {
            let mut masked = self.redactor.mask(&step.id, &FieldPath::default(), &comparable(object, !keep_label));
            for change in step.changes.iter().map(|field| &field.change) {
                let old = self.old_value(step, change);
                let new = change.new.as_ref().map(|new| self.redactor.mask(&step.id, &change.path, new));
                match change.path.find_mut(&mut masked) {
                    Some(value) if old == new => {
                        *value = format!("{} ({side})", value.as_str().unwrap_or(HIDDEN)).into()
                    }
                    Some(value) if side == "before" && old == Some(HIDDEN.into()) => *value = HIDDEN.into(),
                    _ => {}
                }
            }
            masked
        };
        [before.map(|object| masked(object, "before")), after.map(|object| masked(object, "after"))]
    }
}

pub(crate) const RANDOM: &str = "is rendered at random";

/// Leaves out what moves by itself, so that a saved plan does not go stale for nothing.
fn base(step: &Step, live: &Object) -> String {
    let uid = live.metadata("uid").unwrap_or_default();
    if is_secret(&step.id) {
        return digest::plain(&format!("{uid} {}", live.metadata("resourceVersion").unwrap_or_default()));
    }
    let mut content = comparable(live, false);
    content.remove_at(&["metadata", "annotations", "deployment.kubernetes.io/revision"]);
    for path in step.subject.iter().flat_map(|subject| &subject.left_alone) {
        path.remove_from(&mut content);
    }
    digest::plain(&format!("{uid} {}", content.to_json()))
}
