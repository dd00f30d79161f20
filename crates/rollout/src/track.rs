//! One Deployment's way through its steps: where it stands, and the next safe move from there.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use windlass_manifest::{Object, ObjectId};

use crate::analysis::{Analysis, Run, Verdict};
use crate::canary::Scale;
use crate::counts::{beside, share, split};
use crate::{Canary, Step, canary_name, time};

/// A withdrawal waits this long for the stable pods. If they are what is broken, longer would not help.
pub(crate) const STABLE_READY_WITHIN: SignedDuration = SignedDuration::from_secs(60);

/// The pods of a live Deployment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    pub replicas: i64,
    pub available: i64,
    /// Whether `available` was counted after `replicas` last changed.
    pub is_current: bool,
}

impl Pods {
    /// Counts the pods of a live Deployment. One that is missing or terminating has none.
    pub fn of(deployment: Option<&Object>) -> Self {
        let Some(live) = deployment.filter(|live| !live.is_terminating()) else { return Self::default() };
        let count = |path: &[&str]| live.i64_at(path).unwrap_or(0);
        let replicas = count(&["spec", "replicas"]);
        // The controller notes a generation before its ReplicaSet has let go of the pods that are too many.
        let is_counted = count(&["status", "updatedReplicas"]) <= replicas;
        Self {
            replicas,
            available: count(&["status", "availableReplicas"]),
            is_current: is_counted && count(&["status", "observedGeneration"]) >= count(&["metadata", "generation"]),
        }
    }

    /// Whether at least `count` pods are known to be serving.
    fn cover(self, count: i64) -> bool {
        count == 0 || (self.is_current && self.replicas.min(self.available) >= count)
    }

    fn serving(self) -> i64 {
        if self.is_current { self.replicas.min(self.available) } else { 0 }
    }

    /// Says how many pods are available, if they are fewer than `count`. `whose` is `canary` or `stable`.
    fn short_of(self, count: i64, whose: &str) -> Awaiting {
        if self.cover(count) {
            return None;
        }
        Some(format!("{} of {count} {whose} pods available", self.serving()))
    }
}

/// What the cluster shows of one canary.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub stable: Pods,
    pub canary: Pods,
    /// Whether something keeps a stable pod from running, such as a crash or a missing ConfigMap.
    pub has_stable_trouble: bool,
    /// Whether somebody has deleted the stable Deployment, so that it can be neither scaled nor waited for.
    pub is_stable_gone: bool,
    /// The weight in the route, once the router has taken it up.
    pub weight: Option<i64>,
    /// The `minReplicas` of the track's autoscaler.
    pub floor: Option<i64>,
    /// Why the canary's pods will never be ready.
    pub hopeless: Option<String>,
    /// What the canary's pods still have to show before they get their first weight, or more of it.
    pub settling: Option<String>,
    /// The time of their first settling, once that has begun. It is outside the timeout.
    pub settling_time: SignedDuration,
}

/// Why a person has to decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    Pause,
    Inconclusive,
}

/// Which of a track's analyses is meant. Its `Debug` text is hashed into the names of Jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AnalysisId {
    Step(usize),
    Background,
}

/// The app's own autoscaler of the stable Deployment. It would remove the pods that traffic has left, and then
/// remove them again while they are being brought back; so its minimum is raised for as long as the canary runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaler {
    pub id: ObjectId,
    /// The `minReplicas` that the autoscaler is to have now.
    pub floor: i64,
    usual_floor: i64,
    ceiling: i64,
}

impl Autoscaler {
    pub fn of(live: &Object) -> Self {
        let [floor, ceiling] = ["minReplicas", "maxReplicas"].map(|field| live.i64_at(&["spec", field]).unwrap_or(1));
        Self { id: live.id(), floor, usual_floor: floor, ceiling }
    }
}

/// What a track waits for, or None once there is nothing left to wait for.
pub(crate) type Awaiting = Option<String>;

/// Where one Deployment's canary stands. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Track {
    pub deployment: ObjectId,
    /// The steps in words, for those who do not have the manifests.
    pub steps: Vec<String>,
    /// The current step, counted from 0. Once all steps are done, it is their number.
    pub step: usize,
    pub weight: i64,
    /// The pods that the canary is to have.
    pub pods: i64,
    /// The pods that the stable Deployment is to have, for as long as it has to have a certain number.
    pub stable_pods: Option<i64>,
    /// The pods that carry all the traffic.
    pub replicas: i64,
    pub is_autoscaled: bool,
    pub autoscaler: Option<Autoscaler>,
    /// The ConfigMaps and Secrets that have changed, and the suffix of the canary's copies of them.
    pub copied: Vec<ObjectId>,
    pub suffix: String,
    pub hold: Option<Hold>,
    pub paused_at: Option<Timestamp>,
    /// When the router was first seen to have the weight.
    pub routed_at: Option<Timestamp>,
    /// The index of the latest analysis step, and its run.
    pub analysis: Option<(usize, Run)>,
    pub background: Option<Run>,
    /// The track has started with the pods and the weight of an earlier revision's, since no stable pod was available.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_taken_over: bool,
    /// Since when the track has waited for pods or a router. It is not stored: a run that resumes starts the
    /// timeout anew.
    #[serde(skip)]
    pub(crate) waiting_since: Option<Timestamp>,
    /// The canary is unwanted, and at the last turn its traffic had nowhere else to go.
    #[serde(skip)]
    pub(crate) is_stranded: bool,
}

impl Track {
    pub fn new(canary: &Canary, replicas: i64, is_autoscaled: bool, copied: Vec<ObjectId>, suffix: &str) -> Self {
        let steps = canary.steps.iter().map(Step::to_string).collect();
        Self {
            deployment: canary.id(),
            steps,
            replicas,
            is_autoscaled,
            copied,
            suffix: suffix.into(),
            ..Self::default()
        }
    }

    /// Starts with the weight and the pods of an earlier canary, since no stable pod is available.
    pub fn start_from(&mut self, weight: i64, pods: i64) {
        self.has_taken_over = true;
        self.weight = weight;
        self.pods = pods;
    }

    /// Starts from where the canary of an earlier revision stands, whose traffic the stable pods could not take back.
    pub(crate) fn take_over_from(&mut self, earlier: &Self) {
        self.start_from(earlier.weight, earlier.pods);
        self.replicas = self.replicas.max(earlier.replicas);
        // The live autoscaler still has the minimum that the earlier canary gave it.
        if self.autoscaler_id() == earlier.autoscaler_id() {
            self.autoscaler.clone_from(&earlier.autoscaler);
        }
    }

    /// Whether the stable pods serve nothing, and are not merely starting.
    fn is_stable_down(&self, observed: &Observed) -> bool {
        observed.stable.available == 0
            && (observed.has_stable_trouble || observed.is_stable_gone || self.has_taken_over)
    }

    /// Whether the canary's pods are all that serves, although the stable ones have had their chance.
    pub(crate) fn serves_alone(&self, observed: &Observed, back: HandBack, now: Timestamp) -> bool {
        let is_restored = self.stable_pods.is_none_or(|pods| pods == observed.stable.replicas);
        let is_alone = self.pods > 0 && observed.canary.available > 0 && observed.stable.available == 0;
        is_restored && is_alone && (self.is_stable_down(observed) || self.has_waited(back.patience, now))
    }

    fn has_waited(&self, period: SignedDuration, now: Timestamp) -> bool {
        self.waiting_since.is_some_and(|since| now >= time::after(since, period))
    }

    pub fn canary_id(&self) -> ObjectId {
        ObjectId { name: canary_name(&self.deployment.name).into(), ..self.deployment.clone() }
    }

    /// Names the canary's copy of a ConfigMap or Secret.
    pub fn copy_of(&self, original: &ObjectId) -> ObjectId {
        let stem: String = original.name.chars().take(230).collect();
        let name = format!("{}-{}", canary_name(stem.trim_end_matches('.')), self.suffix);
        ObjectId { name: name.into(), ..original.clone() }
    }

    /// Whether all steps are done.
    pub fn is_complete(&self) -> bool {
        self.step >= self.steps.len()
    }

    pub fn autoscaler_id(&self) -> Option<&ObjectId> {
        self.autoscaler.as_ref().map(|autoscaler| &autoscaler.id)
    }

    /// Whether the cluster has been told all the numbers of pods that this position asks for.
    pub fn is_scaled(&self, observed: &Observed) -> bool {
        observed.canary.replicas == self.pods
            && self.stable_pods.is_none_or(|pods| pods == observed.stable.replicas || observed.is_stable_gone)
            && self.autoscaler.as_ref().zip(observed.floor).is_none_or(|(autoscaler, floor)| autoscaler.floor == floor)
    }

    /// Gives the autoscaler its own minimum back, once the stable pods have had their traffic for a while.
    pub(crate) fn restore_autoscaler(&mut self, observed: &Observed) -> Awaiting {
        let autoscaler = self.autoscaler.as_mut()?;
        autoscaler.floor = autoscaler.usual_floor;
        (observed.floor? != autoscaler.floor).then(|| format!("restoring {}", autoscaler.id))
    }

    /// The analyses that are under way: that of the current step, and the one in the background.
    pub fn runs<'a>(&'a self, canary: &'a Canary) -> impl Iterator<Item = (AnalysisId, &'a Analysis, &'a Run)> {
        let mut runs = Vec::new();
        if let Some((step, run)) = &self.analysis
            && *step == self.step
            && let Some(Step::Analysis(analysis)) = canary.steps.get(self.step)
        {
            runs.push((AnalysisId::Step(*step), analysis, run));
        }
        if let Some(run) = &self.background
            && let Some((_, analysis)) = &canary.background
        {
            runs.push((AnalysisId::Background, analysis, run));
        }
        runs.into_iter()
    }

    pub(crate) fn has_inconclusive_background(&self) -> bool {
        self.background.as_ref().is_some_and(|run| run.is_inconclusive())
    }

    pub fn run_mut(&mut self, id: AnalysisId) -> Option<&mut Run> {
        match id {
            AnalysisId::Step(wanted) => self.analysis.as_mut().filter(|(step, _)| *step == wanted).map(|(_, run)| run),
            AnalysisId::Background => self.background.as_mut(),
        }
    }

    pub(crate) fn next_step(&mut self) {
        self.step = (self.step + 1).min(self.steps.len());
        self.hold = None;
        self.paused_at = None;
        self.waiting_since = None;
    }

    /// Ends the steps and the analyses, for `promote --full`.
    pub(crate) fn skip_all_steps(&mut self) {
        self.step = self.steps.len();
        self.analysis = None;
        self.background = None;
    }

    /// Notes whether the track is waiting, and returns whether it has done so for `readiness_timeout` without a break.
    pub(crate) fn is_overdue(
        &mut self,
        awaiting: &Awaiting,
        readiness_timeout: SignedDuration,
        now: Timestamp,
    ) -> bool {
        if awaiting.is_none() {
            self.waiting_since = None;
            return false;
        }
        now >= time::after(*self.waiting_since.get_or_insert(now), readiness_timeout)
    }

    /// Says why the canary must be withdrawn, whatever its step.
    pub(crate) fn fault(&self, canary: &Canary, observed: &Observed) -> Option<String> {
        for (_, analysis, run) in self.runs(canary) {
            if let Some((Verdict::Failed | Verdict::Error, why)) = run.verdict(analysis) {
                return Some(why);
            }
        }
        if let Some(why) = &observed.hopeless {
            return Some(format!("its pods cannot start: {why}"));
        }
        if self.weight > 0 && observed.canary.available == 0 && !self.has_taken_over {
            return Some("no canary pod is available any more".into());
        }
        None
    }

    /// Moves towards what the current step asks for.
    pub(crate) fn approach_step(&mut self, canary: &Canary, observed: &Observed, now: Timestamp) -> Awaiting {
        if canary.router.is_some() {
            // An autoscaler shrinks the stable Deployment as traffic leaves it; the whole load is no smaller for that.
            self.replicas = observed.stable.replicas.max(if self.is_autoscaled { self.replicas } else { 1 });
        }
        let (mut weight, scale) = canary.setting_at(self.step);
        // No step gives traffic back to pods that cannot take it.
        if self.is_stable_down(observed) {
            weight = weight.max(self.weight);
        }
        self.approach(canary, observed, weight, scale, now)
    }

    /// Runs the current step, once its pods and weight are in place, and says what the step still waits for.
    /// `watched_since` is when this process took the canary up.
    pub(crate) fn run_step(&mut self, canary: &Canary, watched_since: Timestamp, now: Timestamp) -> Awaiting {
        if let Some((first_step, analysis)) = &canary.background
            && *first_step <= self.step
        {
            self.background.get_or_insert_with(|| Run::new(analysis, now));
        }
        let is_inconclusive =
            |(_, analysis, run): (_, _, &Run)| matches!(run.verdict(analysis), Some((Verdict::Inconclusive, _)));
        if self.runs(canary).any(is_inconclusive) {
            self.hold = Some(Hold::Inconclusive);
            return Some("its analysis is inconclusive".into());
        }
        self.pause_or_analyse(canary, now).or_else(|| self.awaited_measurement(canary, watched_since))
    }

    /// Begins or continues the current step if it is a pause or an analysis. Other steps are done once they are
    /// reached.
    fn pause_or_analyse(&mut self, canary: &Canary, now: Timestamp) -> Awaiting {
        match canary.steps.get(self.step) {
            Some(Step::Pause(None)) => {
                self.hold = Some(Hold::Pause);
                Some("paused until promoted".into())
            }
            Some(Step::Pause(Some(duration))) => {
                let end = time::after(*self.paused_at.get_or_insert(now), *duration);
                (now < end).then(|| format!("paused until {end:.0}"))
            }
            Some(Step::Analysis(analysis)) => {
                let step = self.step;
                self.analysis.take_if(|(earlier, _)| *earlier != step);
                let (_, run) = self.analysis.get_or_insert_with(|| (step, Run::new(analysis, now)));
                run.verdict(analysis).is_none().then(|| format!("analysing {analysis}"))
            }
            _ => None,
        }
    }

    /// Says which metric of the background analysis is waited for. No step ends while that analysis cannot measure,
    /// and no canary is promoted that it has not measured since `watched_since`.
    fn awaited_measurement(&self, canary: &Canary, watched_since: Timestamp) -> Awaiting {
        let run = self.background.as_ref()?;
        let (_, analysis) = canary.background.as_ref()?;
        let metric = run.blind_spot(analysis, self.is_complete().then_some(watched_since))?;
        Some(format!("waiting for a measurement of {metric}"))
    }

    /// Takes all traffic off the stable pods, where their replacement could otherwise drop some.
    pub(crate) fn take_over(&mut self, canary: &Canary, observed: &Observed, now: Timestamp) -> Awaiting {
        if canary.router.is_none() && canary.deployment.str_at(&["spec", "strategy", "type"]) != Some("Recreate") {
            return None;
        }
        self.approach(canary, observed, 100, Scale::AsTraffic, now)
    }

    /// Says until when requests are left to drain from the pods that traffic has left.
    pub(crate) fn draining(&self, canary: &Canary, now: Timestamp) -> Awaiting {
        let end = time::after(self.routed_at?, canary.delay);
        (now < end).then(|| format!("letting requests drain until {end:.0}"))
    }

    /// Gives all traffic to the stable pods.
    pub(crate) fn hand_back(
        &mut self,
        canary: &Canary,
        observed: &Observed,
        back: HandBack,
        now: Timestamp,
    ) -> Awaiting {
        let has_traffic = if canary.router.is_some() { self.weight > 0 } else { self.pods > 0 };
        if has_traffic || self.stable_pods.is_some() {
            if let Some(awaiting) = self.restore_stable_pods(canary, observed, back, now) {
                return Some(awaiting);
            }
            self.stable_pods = None;
            self.set_weight(0);
        }
        if canary.router.is_none() {
            self.pods = 0;
            return None;
        }
        self.pods = self.pods.min(observed.canary.replicas);
        // Pods that never had traffic, or cannot serve it, need no time to lose it.
        let awaiting = self.routing(observed, now);
        if observed.canary.available == 0 {
            self.routed_at = None;
        }
        awaiting
    }

    /// Brings the stable Deployment back to the pods that all the traffic needs, and waits for them.
    fn restore_stable_pods(
        &mut self,
        canary: &Canary,
        observed: &Observed,
        back: HandBack,
        now: Timestamp,
    ) -> Awaiting {
        let stable = observed.stable;
        let is_declared = back.is_replaced && canary.deployment.at(&["spec", "replicas"]).is_some();
        let may_have_shrunk = self.is_autoscaled || (canary.router.is_none() && !is_declared);
        let wanted = if may_have_shrunk || observed.is_stable_gone { self.replicas } else { stable.replicas };
        if observed.is_stable_gone {
            self.stable_pods = None;
        } else if stable.replicas < wanted {
            self.stable_pods = Some(wanted);
            return Some("restoring the stable pods".into());
        }
        if self.stable_pods.is_some() {
            self.stable_pods = Some(stable.replicas);
        }
        if back.is_urgent {
            let was_kept = !back.is_replaced && (!may_have_shrunk || self.autoscaler.is_some());
            let is_stable_as_it_was = was_kept && self.stable_pods.is_none() && stable.available > 0;
            let keeps_traffic = stable.available == 0 && (self.weight == 100 || back.may_stay);
            let has_waited_enough = self.has_waited(back.patience, now) && !keeps_traffic;
            if observed.canary.available == 0 || is_stable_as_it_was || has_waited_enough {
                // The wait for the router that follows has a timeout of its own.
                self.waiting_since = None;
                return None;
            }
        }
        stable.short_of(wanted, "stable")
    }

    fn set_weight(&mut self, weight: i64) {
        if self.weight != weight {
            self.weight = weight;
            self.routed_at = None;
        }
    }

    /// Waits for the router to take up the weight, and notes when it first has.
    fn routing(&mut self, observed: &Observed, now: Timestamp) -> Awaiting {
        if observed.weight == Some(self.weight) {
            self.routed_at.get_or_insert(now);
            return None;
        }
        self.routed_at = None;
        Some(format!("waiting for the router to take up {}%", self.weight))
    }

    /// Makes the next safe move towards `weight`: pods are added before they get traffic, and removed after it has
    /// left.
    fn approach(
        &mut self,
        canary: &Canary,
        observed: &Observed,
        weight: i64,
        scale: Scale,
        now: Timestamp,
    ) -> Awaiting {
        if weight > 0
            && let Some(autoscaler) = &mut self.autoscaler
            && autoscaler.floor == autoscaler.usual_floor
        {
            autoscaler.floor = self.replicas.min(autoscaler.ceiling).max(autoscaler.floor);
        }
        if !self.is_scaled(observed) {
            return Some("scaling".into());
        }
        if self.weight > 0 && weight >= self.weight && observed.settling.is_some() {
            return observed.settling.clone();
        }
        if canary.router.is_none() {
            return self.approach_by_ratio(canary, observed, weight);
        }
        let pods = match scale {
            Scale::Replicas(count) => count,
            Scale::Percent(percent) => share(self.replicas, percent),
            Scale::AsTraffic => share(self.replicas, weight),
        };
        self.pods = self.pods.max(pods);
        if let Some(awaiting) = self.routing(observed, now) {
            return Some(awaiting);
        }
        if weight < self.weight {
            let needed = share(self.replicas, 100 - weight);
            self.stable_pods = (observed.stable.replicas < needed).then_some(needed);
            if let Some(short) = observed.stable.short_of(needed, "stable") {
                return Some(short);
            }
        }
        self.stable_pods = None;
        if let Some(short) = observed.canary.short_of(pods, "canary") {
            return Some(short);
        }
        if weight != self.weight {
            if self.weight == 0 && observed.settling.is_some() {
                return observed.settling.clone();
            }
            self.set_weight(weight);
            return self.routing(observed, now);
        }
        if self.draining(canary, now).is_none() {
            self.pods = pods;
        }
        None
    }

    /// Approaches `weight` without a router, by the ratio of the pods. Each side grows within the surge, and shrinks
    /// only by what the other has available.
    fn approach_by_ratio(&mut self, canary: &Canary, observed: &Observed, weight: i64) -> Awaiting {
        let total = self.replicas;
        let stable = observed.stable.replicas;
        // Such pods get requests as soon as they are ready. But until they have settled, no stable pod gives way.
        if self.weight == 0 && weight > 0 && observed.canary.available > 0 && observed.settling.is_some() {
            return observed.settling.clone();
        }
        let (canary_goal, stable_goal) = if self.is_autoscaled {
            self.replicas = total.max(stable);
            self.pods = beside(stable, weight);
            (self.pods, stable)
        } else {
            let surge = canary.surge(total);
            let (mut canary_goal, mut stable_goal) = split(total, weight, surge > 0);
            if self.is_stable_down(observed) {
                canary_goal = canary_goal.max(self.pods);
                stable_goal = stable_goal.min(stable);
            }
            let most = total + surge.max(1);
            let towards = |current: i64, goal: i64, other: Pods| {
                if goal > current {
                    goal.min(most - other.replicas).max(current)
                } else {
                    goal.max(total - other.serving()).min(current)
                }
            };
            self.pods = towards(self.pods, canary_goal, observed.stable);
            self.stable_pods = Some(towards(stable, stable_goal, observed.canary));
            (canary_goal, stable_goal)
        };
        let mut awaiting = observed.canary.short_of(canary_goal, "canary");
        if observed.canary.replicas != canary_goal || stable != stable_goal {
            awaiting.get_or_insert_with(|| "scaling".into());
        }
        self.weight = if awaiting.is_none() { weight } else { self.weight.min(weight) };
        awaiting
    }
}

/// The circumstances in which traffic goes back to the stable pods.
#[derive(Clone, Copy)]
pub(crate) struct HandBack {
    /// Whether the stable pods have the new revision's template by now.
    pub is_replaced: bool,
    /// Whether the canary is unwanted, so that its traffic does not wait for the last stable pod.
    pub is_urgent: bool,
    /// Whether the canary keeps what the stable pods cannot take, until that of a newer revision takes it over.
    pub may_stay: bool,
    /// How long an urgent hand-back waits for the stable pods.
    pub patience: SignedDuration,
}
