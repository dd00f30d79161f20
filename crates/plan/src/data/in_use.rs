//! Puts off the prune of a ConfigMap or Secret that a pod of the app will still use by then.
//!
//! The plan foresees which pods its rollouts replace. The executor looks once more before it prunes, by a [`UsageCheck`].

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use windlass_manifest::{Object, ObjectId, Text};

use crate::data::lineage::{Descendant, Lineage, Subject, owners, uid};
use crate::data::pods::{self, Use, has_ended, makes_pods, used_by};
use crate::dry_run::candidate::Candidate;
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::kinds::{REPLICAS, is_custom, is_secret, rolls_pods};
use crate::input::lookups::Query;
use crate::input::request::Goal;
use crate::output::step::{Action, Step};

/// Tells whether a ConfigMap or Secret has a user that the plan has not foreseen, such as the Job of a CronJob that
/// has started since.
#[derive(Clone, Default)]
pub struct UsageCheck {
    /// The UIDs of the pods that do not count, or of their owners. They are not the app's, or go with this plan.
    disregarded: HashSet<String>,
}

impl UsageCheck {
    /// Whether `pod` keeps the object `id` from being pruned.
    pub fn is_user(&self, pod: &Object, id: &ObjectId) -> bool {
        let is_running = !pod.is_terminating() && !has_ended(pod);
        is_running && !self.disregarded.contains(origin(pod)) && used_by(pod).get(id) == Some(&Use::Required)
    }
}

/// The UID of a pod's first owner, or else its own.
fn origin(pod: &Object) -> &str {
    owners(pod).first().and_then(|owner| owner.str_at(&["uid"])).unwrap_or(uid(pod))
}

/// Turns each prune of a ConfigMap or Secret that is in use into a step that leaves it, and says why.
pub(crate) fn hold_back(candidates: &mut [Candidate], inputs: &Inputs) {
    let pruned = candidates.iter().filter(|candidate| prunes_configuration(&candidate.step));
    let namespaces: BTreeSet<Text> = pruned.map(|candidate| candidate.step.id.namespace.clone()).collect();
    if inputs.request.goal != Goal::Apply || namespaces.is_empty() {
        return;
    }
    let sources = pod_sources(candidates, inputs);
    for namespace in namespaces {
        let Some(usage) = Usage::in_namespace(&namespace, &sources, inputs) else { continue };
        for candidate in candidates.iter_mut() {
            if candidate.step.id.namespace == namespace && prunes_configuration(&candidate.step) {
                usage.decide(candidate);
            }
        }
    }
}

fn prunes_configuration(step: &Step) -> bool {
    let is_configuration = is_secret(&step.id) || step.id.is("", "ConfigMap");
    // A canary's copies go with its pods.
    let is_lasting =
        step.live.as_ref().is_some_and(|live| !live.is_terminating() && !windlass_rollout::is_temporary(live));
    step.action == Action::Delete && step.phase == Phase::Prune && is_configuration && is_lasting
}

/// An object that stays in the app and may have pods, or that is a pod.
struct PodSource {
    live: Option<Object>,
    /// The object as this plan leaves it.
    after: Object,
    /// What the template of `after` uses.
    uses: BTreeMap<ObjectId, Use>,
    /// The run waits for its health before it prunes.
    is_awaited: bool,
}

fn pod_sources(candidates: &[Candidate], inputs: &Inputs) -> Vec<PodSource> {
    let may_have_pods = |id: &ObjectId| makes_pods(id) || is_custom(id) || id.is("", "Pod");
    let owned = inputs.snapshot.live.iter().filter(|(id, live)| may_have_pods(id) && inputs.owns(id, live));
    let mut staying: BTreeMap<&ObjectId, &Object> = owned.collect();
    for Candidate { step, merge, .. } in candidates.iter().filter(|candidate| may_have_pods(&candidate.step.id)) {
        let merged = merge.as_ref().map(|merge| &merge.predicted);
        // A hook that runs has ended by the time of the prune.
        if matches!(step.action, Action::Delete | Action::Release | Action::Hook) {
            staying.remove(&step.id);
        } else if let Some(after) = merged.or(step.live.as_ref()).or(step.body()) {
            staying.insert(&step.id, after);
        }
    }
    let source = |(id, after): (&ObjectId, &Object)| PodSource {
        live: inputs.live(id).cloned(),
        after: after.clone(),
        uses: used_by(after),
        is_awaited: !inputs.options().no_wait && !windlass_health::is_exempt(after, &|_| true),
    };
    staying.into_iter().map(source).collect()
}

impl PodSource {
    /// Whether `pod`, which is one of its own, is stopping or gone by the time of the prune.
    fn ends(&self, pod: &Object) -> bool {
        if pods::is_behind_partition(&self.after, pod) {
            return false;
        }
        let is_replaced = self.rolls_out() && pods::replaces_pod(&self.after, pod);
        pod.is_terminating() || (self.is_awaited && (is_replaced || pods::is_scaled_away(&self.after, pod)))
    }

    /// Whether it has pods to replace. It has none for a Secret that admission has added to them, as for pulling images.
    fn rolls_out(&self) -> bool {
        const TEMPLATE: [&str; 2] = ["spec", "template"];
        let is_outdated =
            |live: &Object| live.at(&TEMPLATE) != self.after.at(&TEMPLATE) || pods::may_have_old_pods(live);
        self.live.as_ref().is_some_and(is_outdated)
    }

    /// Whether even its new pods cannot start without the object `id`.
    fn goes_on_needing(&self, id: &ObjectId) -> bool {
        let has_pods = rolls_pods(&self.after.id()) && self.after.i64_at(&REPLICAS) != Some(0);
        has_pods && self.uses.get(id) == Some(&Use::Required)
    }

    /// Whether it may be left with pods that use the object `id`, as far as can be told without reading them.
    fn may_keep_using(&self, id: &ObjectId) -> bool {
        let Some(live) = self.live.as_ref().filter(|live| makes_pods(&live.id()) && !has_ended(live)) else {
            return false;
        };
        let leaves_no_old_pod = self.is_awaited && pods::replaces_all_pods(&self.after);
        !leaves_no_old_pod && (used_by(live).contains_key(id) || pods::may_have_old_pods(live))
    }
}

/// Who uses the ConfigMaps and Secrets of one namespace.
struct Usage<'a> {
    sources: Vec<&'a PodSource>,
    /// For each object that is in use, a pod or Job of the app that will still use it at the prune.
    users: HashMap<ObjectId, ObjectId>,
    check: UsageCheck,
    /// A kind that could not be listed, so that `users` may lack some.
    unlisted: Option<Text>,
}

impl<'a> Usage<'a> {
    /// Returns None, and reads nothing, if the app can have no pods there.
    fn in_namespace(namespace: &str, sources: &'a [PodSource], inputs: &Inputs) -> Option<Self> {
        let sources: Vec<_> = sources.iter().filter(|it| it.after.namespace_or(namespace) == namespace).collect();
        if sources.is_empty() {
            return None;
        }
        let by_uid: HashMap<_, _> = sources.iter().filter_map(|it| Some((uid(it.live.as_ref()?), *it))).collect();
        let has_cron_job = sources.iter().any(|source| source.after.is("batch", "CronJob"));
        let pods = Lineage::of(Subject::Pods, namespace, inputs);
        let mut usage =
            Self { sources, users: HashMap::new(), check: UsageCheck::default(), unlisted: pods.unlisted.clone() };

        for Descendant { object: pod, ancestors } in pods.members.iter().filter(|it| !has_ended(&it.object)) {
            let mut line = [uid(pod)].into_iter().chain(ancestors.iter().map(String::as_str));
            match line.find_map(|uid| by_uid.get(uid)) {
                Some(source) if source.ends(pod) => {}
                Some(source) => usage.add_user(pod, source),
                None => usage.check.disregarded.extend([origin(pod).to_owned()]),
            }
        }
        if has_cron_job {
            // A Job that has no pod at this moment will make another.
            let jobs = inputs.snapshot.lookups.find(Query::all("batch", "Job", namespace)).unwrap_or_default();
            for job in jobs.iter().filter(|job| !has_ended(job) && !job.is_terminating()) {
                if let Some(source) = by_uid.get(origin(job)) {
                    usage.add_user(job, source);
                }
            }
        }
        Some(usage)
    }

    fn add_user(&mut self, user: &Object, source: &PodSource) {
        for (id, how) in used_by(user) {
            // What the manifests still name as optional would otherwise never go.
            if how == Use::Required || source.uses.get(&id) != Some(&Use::Optional) {
                self.users.entry(id).or_insert_with(|| user.id());
            }
        }
    }

    fn decide(&self, candidate: &mut Candidate) {
        let Some(why) = self.reason_to_hold(&candidate.step.id) else {
            candidate.step.usage_check = Some(self.check.clone());
            return;
        };
        candidate.postpone(format!("not pruned until a later run, since {why}"));
    }

    fn reason_to_hold(&self, id: &ObjectId) -> Option<String> {
        if let Some(user) = self.users.get(id) {
            return Some(format!("{user} uses it"));
        }
        if let Some(source) = self.sources.iter().find(|source| source.goes_on_needing(id)) {
            return Some(format!("the pods of {} use it", source.after.id()));
        }
        let kind = self.unlisted.as_ref()?;
        let source = self.sources.iter().find(|source| source.may_keep_using(id))?;
        Some(format!("pods of {} may use it, and objects of the kind {kind} could not be listed", source.after.id()))
    }
}
