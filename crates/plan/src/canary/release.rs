//! Whether a plan has to go by canary, and how that is shown.

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId};
use windlass_rollout::{Autoscaler, Canary, CanaryPhase, CanaryPosition, Progress, Track};

use super::CanaryRun;
use crate::checksum::{opts_out, references};
use crate::context::{Context, REPLICAS, scale_target};
use crate::{Action, Goal, Manifests, ManifestsDigest, Plan, Step, digest};

/// What stands between the present and the ordinary execution of a plan.
pub struct CanaryPlan {
    /// The canary in the record has to be withdrawn first.
    pub withdraws: bool,
    /// The canary to start or to resume.
    pub run: Option<CanaryRun>,
    /// For one that starts: the manifests of all its legs.
    pub manifests: Option<Manifests>,
    pub canaries: Vec<Canary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CanaryPlanDocument {
    /// A canary that is under way is withdrawn first.
    pub withdraws_earlier: bool,
    /// Why the canary of these very manifests was withdrawn. An apply then does nothing.
    pub withdrawn: Option<String>,
    pub deployments: Vec<CanaryDocument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CanaryDocument {
    #[serde(flatten)]
    pub position: CanaryPosition,
    /// The object whose weights move; none where the ratio of the pods is the weight.
    pub route: Option<ObjectId>,
    /// The autoscaler whose minimum is raised meanwhile.
    pub autoscaler: Option<ObjectId>,
    pub background_analysis: Option<String>,
    pub background_starting_step: Option<usize>,
    /// What exists only while it runs, apart from the Jobs of its analyses.
    pub temporary: Vec<ObjectId>,
}

impl CanaryPlan {
    /// `steps` gain a note where a Canary is passed over.
    pub(crate) fn of(
        steps: &mut [Step],
        manifests: &ManifestsDigest,
        context: &Context,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let (additions, record, options) = (&context.desired.additions, &context.snapshot.record, context.options());
        if context.request.is_partial() || context.request.goal == Goal::Forget {
            diagnostics.extend(bypassed(steps, context));
            return None;
        }
        if context.request.goal != Goal::Apply || additions.canary_step.is_some() {
            return None;
        }
        let is_newest = record.revisions().next_back().is_some_and(|newest| newest.manifests.matches(manifests));
        let canaries = additions.canaries.clone();
        let is_retried = |run: &&CanaryRun| options.retry && run.progress.withdrawal.is_some();
        if let Some(run) = record.canary.as_ref().filter(|run| is_newest && !is_retried(run)) {
            let run = CanaryRun { options, progress: run.progress.clone() };
            let release = Self { withdraws: false, run: Some(run), manifests: None, canaries };
            return release
                .run
                .as_ref()
                .is_some_and(|run| run.progress.phase != CanaryPhase::Promoted)
                .then_some(release);
        }
        // Pods that differ from a finished revision have drifted, and go straight back to it.
        let is_repair = is_newest && record.pending.is_none();
        let suffix: String = digest::plain(&format!("{manifests:?}")).chars().take(8).collect();
        let mut tracks = Vec::new();
        for canary in canaries.iter().filter(|_| !is_repair) {
            let Some(track) = start(canary, steps, &suffix, context) else {
                diagnostics.extend(unguarded_configuration(canary, steps));
                continue;
            };
            let service = canary.service_id().and_then(|id| context.live(&id));
            diagnostics.extend(service.and_then(|live| canary.check_against(live).err()));
            diagnostics.extend(canary.warnings.iter().cloned());
            tracks.push(track);
        }
        let run =
            (!tracks.is_empty()).then(|| CanaryRun { options, progress: Progress::new(tracks, context.snapshot.now) });
        let withdraws = record.canary.as_ref().is_some_and(|run| !run.progress.is_over());
        let manifests = run.as_ref().map(|_| context.desired.to_store(&context.snapshot.live));
        (withdraws || run.is_some()).then_some(Self { withdraws, run, manifests, canaries })
    }

    /// Whether these manifests have been tried and withdrawn, and nothing is left to do about it.
    pub fn is_withdrawn(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.progress.phase == CanaryPhase::Withdrawn)
    }
}

/// For a run that neither starts a canary nor ends one.
fn bypassed(steps: &[Step], context: &Context) -> Vec<Diagnostic> {
    if context.request.is_repair() {
        return Vec::new();
    }
    if context.snapshot.record.canary.as_ref().is_some_and(|run| !run.progress.is_over()) {
        return Diagnostic::error("a canary of the app is under way").hint("promote or abort it first").into();
    }
    let restarts = |canary: &&Canary| steps.iter().any(|step| step.id == canary.id() && step.restarts_pods());
    let warn = |canary: &Canary| {
        Diagnostic::warning(format!("under --only, {} rolls out without its canary", canary.id())).at(canary.position)
    };
    context.desired.additions.canaries.iter().filter(restarts).map(warn).collect()
}

/// The ConfigMaps and Secrets of the canary's pods that exist, and are to change.
fn changed_configuration(canary: &Canary, steps: &[Step]) -> Vec<ObjectId> {
    let used = references(&canary.deployment);
    let is_changed =
        |step: &&Step| step.is_change() && step.live.is_some() && !step.is_mirror && used.contains(&step.id);
    steps.iter().filter(is_changed).map(|step| step.id.clone()).collect()
}

fn unguarded_configuration(canary: &Canary, steps: &[Step]) -> Option<Diagnostic> {
    let changed = changed_configuration(canary, steps).pop().filter(|_| opts_out(&canary.deployment))?;
    let text = format!("{changed} changes without a canary, since Windlass does not restart {} for that", canary.id());
    Some(
        Diagnostic::warning(text)
            .at(canary.position)
            .hint("remove the Deployment's annotation that opts out of restarts"),
    )
}

fn start(canary: &Canary, steps: &mut [Step], suffix: &str, context: &Context) -> Option<Track> {
    let (id, copied) = (canary.id(), changed_configuration(canary, steps));
    let step = steps.iter_mut().find(|step| step.id == id && step.is_change())?;
    let live = step.live.as_ref().filter(|_| step.action != Action::Create);
    let replicas = live.and_then(|live| live.i64_at(&REPLICAS)).unwrap_or(0);
    let has_served = context.snapshot.record.last.is_some()
        || live.is_some_and(|live| live.i64_at(&["status", "availableReplicas"]) > Some(0));
    if live.is_some() && !step.restarts_pods() {
        return None;
    }
    if replicas == 0 || !has_served {
        step.notes.push("no canary, since it has no stable pods yet".into());
        return None;
    }
    let target = Some((id.namespace.as_str(), id.kind.as_str(), id.name.as_str()));
    let listed = context.snapshot.autoscalers.values().flatten().flatten();
    let autoscaler = listed.into_iter().find(|autoscaler| scale_target(autoscaler) == target);
    // No apply brings a count back that is left to others, be that an autoscaler or `ignoreDifferences`.
    let is_left_alone = step.subject.as_ref().is_some_and(|it| it.left_alone.contains(&FieldPath::of(&REPLICAS)));
    let mut track = Track::new(canary, replicas, autoscaler.is_some() || is_left_alone, copied, suffix);
    let is_pinned = |live: &&Object| canary.route_id().is_some() && context.owns(&live.id(), live);
    track.autoscaler = autoscaler.filter(is_pinned).map(Autoscaler::of);
    Some(track)
}

impl Plan {
    pub(crate) fn release_document(&self) -> Option<CanaryPlanDocument> {
        let release = self.canary.as_ref()?;
        let progress = release.run.as_ref().map(|run| &run.progress);
        let describe = |(track, position): (&Track, CanaryPosition)| {
            let canary = release.canaries.iter().find(|canary| canary.id() == track.deployment)?;
            Some(CanaryDocument {
                position,
                route: canary.weighted_id(),
                autoscaler: track.autoscaler_id().cloned(),
                background_analysis: canary.background.as_ref().map(|(_, analysis)| analysis.to_string()),
                background_starting_step: canary.background.as_ref().map(|(start, _)| *start),
                temporary: [track.canary_id()]
                    .into_iter()
                    .chain(track.copied.iter().map(|it| track.copy_of(it)))
                    .collect(),
            })
        };
        Some(CanaryPlanDocument {
            withdraws_earlier: release.withdraws,
            withdrawn: progress.and_then(|progress| progress.withdrawal.as_ref()).map(|it| it.reason.clone()),
            deployments: progress
                .iter()
                .flat_map(|it| it.tracks.iter().zip(it.positions()))
                .filter_map(describe)
                .collect(),
        })
    }
}
