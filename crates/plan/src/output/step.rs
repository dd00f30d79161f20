//! What a run does with one object: its writes, and what to wait for afterwards.
//!
//! These types hold secret values, so none of them can be printed.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_manifest::{FieldPath, GroupKind, Node, Object, ObjectId, Position, Text};
use windlass_merge::{Change, Repair, Schema};

use crate::data::in_use::UsageCheck;
use crate::data::may_be_scratch;
use crate::dry_run::rejection::Rejection;
use crate::input::directives::{
    Phase, has_option, is_deleted_after, is_deleted_after_any_failure, is_deleted_after_its_event, wave,
};
use crate::input::kinds::{rolls_pods, runs_to_completion};
use crate::output::statefulset_write::StatefulSetWrite;
use crate::record::handover::controller_of;
use crate::record::marks::{App, DIGEST, OWNER};
use crate::record::stored::hook_key;
use crate::steps::webhooks::order::PodsFirst;

/// What a step does to its object, as a plan shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// An update of an object that did not belong to the app.
    Adopt,
    /// Delete, then create.
    Replace,
    Hook,
    Delete,
    /// Take the app's marks off, and leave the object running.
    Release,
    /// The credentials cannot read enough to tell.
    Unknown,
    Unchanged,
}

/// One of the requests by which a step is carried out.
#[derive(Clone)]
pub enum Write {
    /// A server-side apply that conflicts if the object exists.
    Create(Object),
    Post(Object),
    /// A server-side apply to the object whose UID the body carries, if it carries one.
    Apply {
        body: Object,
        force: bool,
    },
    /// Stands in for an apply that the server would not take, where the plan cannot know the live object. That is read
    /// and then patched, or else created.
    Merge(Object),
    /// A JSON patch, which guards itself.
    Patch(Node),
    /// Rewrites managedFields after a patch, so that the apply that follows owns what it should.
    SettleOwnership {
        left_alone: Vec<FieldPath>,
        adopting: bool,
    },
    /// Deletes the object with this UID. Without one, it deletes the hook that this run made in an earlier phase.
    Delete {
        uid: Option<String>,
    },
    /// Deletes the workload with this UID so that it stays until its pods are gone.
    DeleteInForeground {
        uid: String,
    },
    AwaitGone,
    /// Waits for these pods of the deleted object, unless that has stayed until they were gone.
    AwaitPods(Vec<Object>),
    /// Makes a StatefulSet retain its claims, and takes it and its pods from their owners.
    UntieClaims,
    /// Deletes these claims of a StatefulSet.
    DeleteClaims(Vec<Object>),
    /// Waits until these claims are gone.
    AwaitClaims(Vec<Object>),
    /// Writes each object of the CRD's kind without changing it, which moves it `from` one stored version `to` another.
    StoreAgain {
        kind: GroupKind,
        from: Text,
        to: Text,
    },
    /// Reads an object that the plan could not read, and fails if somebody else deploys it.
    CheckOwner,
    StatefulSet(StatefulSetWrite),
    Put(Object),
    /// Makes the live mirror, whatever it is by then, this copy with its claim.
    Claim(Object),
    /// Takes the app's claim off the live mirror.
    Unclaim {
        app: String,
        /// The mirror goes if that was its last claim.
        may_delete: bool,
    },
}

impl Write {
    /// A delete of `live`, and of no later object with its name.
    pub(crate) fn delete(live: &Object) -> Self {
        Self::Delete { uid: live.metadata("uid").map(String::from) }
    }

    /// An apply of `body` to `live`, and to no later object with its name.
    pub(crate) fn apply_to(live: &Object, body: &Object, force: bool) -> Self {
        let mut body = body.clone();
        body.set_at(&["metadata", "uid"], live.metadata("uid").unwrap_or_default());
        Self::Apply { body, force }
    }
}

/// What the executor waits for before it goes on to the next wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Nothing,
    Health,
    /// A hook's success or failure.
    Outcome,
}

/// What a run must see of a healthy object before it trusts that verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settling {
    None,
    /// The revision starts pods, which must stay up for the settling time.
    Always,
    /// The pods are from a run that did not see them settle. They settle now, unless they are old enough.
    IfYoung,
    /// The pods are not new. They settle only if one has just restarted, and so may be between two crashes.
    IfRestarted,
    /// A new custom object looks healthy until its controller has written a status.
    FirstStatus,
}

/// The manifest of a step, as it is sent.
#[derive(Clone)]
pub(crate) struct Payload {
    pub body: Object,
    /// The body with the fields that are left to others once the object exists.
    pub to_create: Object,
    /// The digest that the body carries among its marks.
    pub digest: String,
    pub schema: Schema,
    /// The fields that the manifest removes by setting them to null.
    pub nulls: Vec<FieldPath>,
    /// The fields that are left to others once the object exists.
    pub left_alone: Vec<FieldPath>,
    /// A note on each thing that the body has although the manifest does not.
    pub departures: Vec<String>,
    pub plural: Text,
}

impl Payload {
    /// A subject that has no digest, and leaves no field to others.
    pub fn plain(body: Object, schema: Schema, plural: impl Into<Text>) -> Self {
        Self {
            to_create: body.clone(),
            body,
            digest: String::new(),
            schema,
            nulls: Vec::new(),
            left_alone: Vec::new(),
            departures: Vec::new(),
            plural: plural.into(),
        }
    }

    /// The fields of the body that server-side apply does not take, since a list in them has one key twice.
    pub fn fields_with_repeats(&self) -> Vec<FieldPath> {
        windlass_merge::fields_with_repeats(&self.body, &self.schema)
    }

    fn can_apply(&self, body: &Object) -> bool {
        windlass_merge::fields_with_repeats(body, &self.schema).is_empty()
    }

    /// The write that creates the object.
    pub fn creation(&self, is_server_side: bool) -> Write {
        let body = self.to_create.clone();
        if is_server_side && self.can_apply(&body) { Write::Create(body) } else { Write::Post(body) }
    }

    /// The write that gives the object the fields of `body`, whatever it is by then and even if it is missing.
    pub fn apply_unseen(&self, body: &Object) -> Write {
        if self.can_apply(body) { Write::Apply { body: body.clone(), force: true } } else { Write::Merge(body.clone()) }
    }

    /// The writes that follow a patch, and make the declared fields ours. They change no value. `live` is the object
    /// that they are for, if that is known.
    pub fn take_ownership(&self, live: Option<&Object>, adopting: bool) -> [Write; 2] {
        let mut body = self.body.clone();
        let mut left_alone = self.left_alone.clone();
        for path in self.fields_with_repeats() {
            path.remove_from(&mut body);
            left_alone.push(path);
        }
        let apply = match live {
            Some(live) => Write::apply_to(live, &body, true),
            None => Write::Apply { body, force: true },
        };
        [Write::SettleOwnership { left_alone, adopting }, apply]
    }
}

/// A field that a step changes, and why it has to.
pub(crate) struct FieldChange {
    pub change: Change,
    /// The manifest has not changed here; the live object has.
    pub drift: bool,
    /// The other managers of the field.
    pub changed_by: Vec<String>,
}

/// Why the server has not confirmed a step.
#[derive(PartialEq)]
pub(crate) enum Unverified {
    /// The credentials may not read the object.
    MayNotRead,
    /// The credentials may not read a Secret that the workload uses.
    UnknownChecksum,
    /// The credentials may not dry-run the write.
    MayNotDryRun,
    /// The credentials may not dry-run the write, and the local merge finds no change.
    ComparedLocally,
    /// The object lives in this namespace, which does not exist yet.
    NewNamespace(Text),
    /// The dry run was rejected for this reason, which an earlier step will cure.
    Transient(String),
    /// The dry run was under a CRD that this plan changes, and no local check can tell whether this field fits the new one.
    LeftToNewCrd(String),
    /// A repair of drift leaves the object to the pending revision.
    LeftToPending,
}

impl fmt::Display for Unverified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MayNotRead => f.write_str("the credentials may not read it"),
            Self::UnknownChecksum => {
                f.write_str("its pods restart if a Secret changes that the credentials may not read")
            }
            Self::MayNotDryRun => f.write_str("the credentials may not dry-run it"),
            Self::ComparedLocally => f.write_str("compared locally"),
            Self::NewNamespace(name) => write!(f, "the namespace {name} does not exist yet"),
            Self::Transient(reason) => f.write_str(reason),
            Self::LeftToNewCrd(field) => write!(f, "only its new CRD can judge {field}"),
            Self::LeftToPending => f.write_str("it is left to the pending revision"),
        }
    }
}

pub struct Step {
    pub id: ObjectId,
    /// The API version to write with, without its group.
    pub version: Text,
    pub action: Action,
    pub phase: Phase,
    pub wave: i64,
    pub writes: Vec<Write>,
    pub wait: Wait,
    pub settling: Settling,
    /// The object is of a custom kind whose definition has a status.
    pub(crate) declares_status: bool,
    /// The live object has the fingerprint that the record gives it.
    pub(crate) has_recorded_fingerprint: bool,
    /// The object as it was when planned.
    pub live: Option<Object>,
    /// The object's namespace is new, so the step is dry-run again once that exists and before anything else is
    /// written.
    pub recheck: bool,
    /// Objects whose steps must be done first, whatever their waves.
    pub needs: Vec<ObjectId>,
    /// Set for the prune of a ConfigMap or Secret, which is left out if a pod turns out to use it.
    pub usage_check: Option<UsageCheck>,
    /// The data that the step deletes besides its own object.
    pub(crate) takes_along: Vec<ObjectId>,
    /// The app's webhooks that are not asked about the object, or about what controllers make for it.
    pub(crate) exempt_from: Vec<String>,
    /// The StatefulSet whose claim, pod or revision the object is. Such an object is not in the inventory.
    pub(crate) serves: Option<ObjectId>,
    /// Set for a webhook configuration that would keep the pods behind it from being created.
    pub pods_first: Option<PodsFirst>,
    /// The step precedes all others of its wave, whatever their kinds.
    pub(crate) goes_first: bool,
    /// What is sent. A step that removes, scales or leaves its object to another app has none.
    pub(crate) payload: Option<Payload>,
    /// The object as the step will leave it, where it exists already.
    pub(crate) after: Option<Object>,
    /// The same by the local merge, which adds none of the server's defaults.
    pub(crate) merged: Option<Object>,
    /// The bytes that the object will take in etcd, if a dry run has shown it.
    pub(crate) stored_size: Option<usize>,
    /// Why the server has rejected the step's dry run.
    pub(crate) rejection: Option<Rejection>,
    pub(crate) changes: Vec<FieldChange>,
    pub(crate) repairs: Vec<Repair>,
    pub(crate) notes: Vec<String>,
    /// The object keeps something that its manifest does not say. A plan shows the notes on that even if nothing changes.
    pub(crate) departs_from_manifest: bool,
    pub(crate) unverified: Option<Unverified>,
    pub is_hook: bool,
    /// Set for a hook of Helm's: its place among the hooks of the run, which it starts only after those before it.
    pub helm_turn: Option<usize>,
    /// The step's object is deleted once the hooks of its phase have run, as Helm's `hook-succeeded` asks.
    pub goes_after_phase: bool,
    /// The step is a hook's, and a lasting object of the app has the same name.
    pub(crate) has_namesake: bool,
    pub is_mirror: bool,
}

impl Step {
    /// A step without writes, in the version and the wave of `object`.
    pub(crate) fn new(id: ObjectId, object: &Object, phase: Phase, action: Action) -> Self {
        Self {
            id,
            version: object.version().into(),
            action,
            phase,
            wave: wave(object),
            writes: Vec::new(),
            wait: Wait::Nothing,
            settling: Settling::None,
            declares_status: false,
            has_recorded_fingerprint: false,
            live: None,
            recheck: false,
            needs: Vec::new(),
            usage_check: None,
            takes_along: Vec::new(),
            exempt_from: Vec::new(),
            serves: None,
            pods_first: None,
            goes_first: false,
            payload: None,
            after: None,
            merged: None,
            stored_size: None,
            rejection: None,
            changes: Vec::new(),
            repairs: Vec::new(),
            notes: Vec::new(),
            departs_from_manifest: false,
            unverified: None,
            is_hook: false,
            helm_turn: None,
            goes_after_phase: false,
            has_namesake: false,
            is_mirror: false,
        }
    }

    /// Notes what the object keeps although its manifest says otherwise.
    pub(crate) fn note_departure(&mut self, note: String) {
        self.departs_from_manifest = true;
        self.notes.push(note);
    }

    pub(crate) fn body(&self) -> Option<&Object> {
        self.payload.as_ref().map(|payload| &payload.body)
    }

    /// The object that the step's writes make, apart from defaults, and the one that they update to it.
    pub(crate) fn outcome(&self) -> Option<(&Object, Option<&Object>)> {
        match self.writes.last()? {
            Write::Create(body) | Write::Post(body) => Some((body, None)),
            _ if self.action == Action::Replace => Some((&self.payload.as_ref()?.to_create, None)),
            _ => Some((self.merged.as_ref().or(self.body())?, self.live.as_ref())),
        }
    }

    /// Whether the server has rejected the step's dry run for a reason that will stay.
    pub(crate) fn is_refused(&self) -> bool {
        self.rejection.is_some() && self.unverified.is_none()
    }

    /// Where the step's manifest was written.
    pub fn position(&self) -> Option<Position> {
        self.body()?.position
    }

    /// What the step sends, unless it is a hook's or removes its object.
    pub fn lasting_body(&self) -> Option<&Object> {
        if self.is_hook {
            return None;
        }
        self.payload.as_ref().map(|payload| &payload.to_create)
    }

    pub fn is_change(&self) -> bool {
        !matches!(self.action, Action::Unchanged | Action::Unknown)
    }

    /// Whether this is a hook whose policy deletes it when the whole run succeeds, or fails.
    pub fn is_deleted_after(&self, success: bool) -> bool {
        let is_spared = match success {
            true => self.body().is_some_and(is_deleted_after_its_event),
            false => self.outlasts_failure_of_others(),
        };
        // By the end of the run, the name of a hook with a namesake is that of the lasting object.
        self.has_policy(success) && !is_spared && !self.has_namesake
    }

    /// Whether this is a hook whose policy deletes it after a run in which the hook itself has failed.
    pub fn is_deleted_after_own_failure(&self) -> bool {
        self.is_deleted_after(false) || (self.has_policy(false) && self.wait == Wait::Outcome)
    }

    pub(crate) fn has_policy(&self, success: bool) -> bool {
        self.is_hook && may_be_scratch(&self.id) && self.body().is_some_and(|body| is_deleted_after(body, success))
    }

    /// Whether the hook's policy for failures is only about its own. That is so for Helm's hooks, and for any other with
    /// Helm's policy that stays after a release, since the running app may depend on it.
    fn outlasts_failure_of_others(&self) -> bool {
        let stays = !runs_to_completion(&self.id) && !self.has_policy(true);
        (self.helm_turn.is_some() || stays) && !self.body().is_some_and(is_deleted_after_any_failure)
    }

    /// Whether `live` is what this very step makes of the object, so that finding it there is no conflict.
    pub fn has_made(&self, live: &Object) -> bool {
        if self.action == Action::Release {
            return live.annotation(OWNER).is_none();
        }
        let Some(body) = self.body() else { return false };
        !live.is_terminating() && [OWNER, DIGEST].iter().all(|mark| live.annotation(mark) == body.annotation(mark))
    }

    /// Whether another app, Argo CD or Flux deploys `live`, which has the name of this step's object.
    pub fn is_deployed_by_another(&self, live: &Object) -> bool {
        match App::marked_on(live) {
            Some(app) => self.body().and_then(App::marked_on) != Some(app),
            None => controller_of(live).is_some(),
        }
    }

    /// Counts as drift only the fields that another manager has set.
    ///
    /// An object that a pending revision has not reached differs from that revision, and nobody need have changed it.
    pub(crate) fn keep_only_drift_of_others(&mut self) {
        for field in &mut self.changes {
            if field.changed_by.is_empty() {
                field.drift = false;
            }
        }
    }

    pub(crate) fn prunes_last(&self) -> bool {
        self.live.as_ref().is_some_and(|live| has_option(live, "PruneLast=true"))
    }

    /// Whether the step changes the field at `path`, or one within it.
    pub(crate) fn changes_field(&self, path: &[&str]) -> bool {
        self.changes.iter().any(|field| field.change.path.starts_with(path))
    }

    pub fn restarts_pods(&self) -> bool {
        let deletes_pods = self.action == Action::Replace && !self.orphans_pods();
        rolls_pods(&self.id) && (deletes_pods || self.changes_field(&["spec", "template"]))
    }

    /// The name under which the record notes that this hook has succeeded.
    pub(crate) fn hook_key(&self) -> String {
        hook_key(self.phase, &self.id)
    }
}

/// The steps of one phase and wave. Batches run one after another, and the steps of a batch side by side.
///
/// A hook of Helm's that runs to completion ends its `Wave`, so several in a row may have one phase and number.
pub struct Wave {
    pub phase: Phase,
    pub wave: i64,
    pub batches: Vec<Vec<Step>>,
}

impl Wave {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.batches.iter().flatten()
    }

    pub(crate) fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.batches.iter_mut().flatten()
    }
}
