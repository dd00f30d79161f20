//! Drives planning: a first pass that asks for dry runs, their answers, and a last pass that gives the plan.

use std::collections::{BTreeSet, HashMap};

use windlass_health as health;
use windlass_manifest::{Diagnostic, ObjectId, Severity};

use crate::candidate::{Candidate, judge};
use crate::checksum::Configuration;
use crate::compare::is_material;
use crate::context::Context;
use crate::directives::Role;
use crate::handover::{controller_of, is_from_helm_release};
use crate::hooks::Hooks;
use crate::ordinary::UNKNOWN_CHECKSUM;
use crate::pending_writes::PendingWrites;
use crate::prune::Leftovers;
use crate::{
    Action, CanaryPlan, Catalog, Desired, DryRun, DryRunResult, Entry, Goal, HookRun, ManifestsDigest, Phase, Plan,
    ProjectContext, Record, RecordUpdate, Redactor, Request, Revision, RevisionOutcome, Snapshot, Step, Wait, Wave,
    canary, checks, mirror, only, order, ordinary, prune, restore, secrets,
};

pub struct Planner<'a> {
    context: Context<'a>,
    manifests: ManifestsDigest,
    /// The record as this run will store it before its first write.
    record: Record,
    configuration: Configuration,
    redactor: Redactor,
    candidates: Vec<Candidate>,
    leftovers: Leftovers,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Planner<'a> {
    pub fn new(request: &'a Request, desired: &'a Desired, snapshot: &'a Snapshot, catalog: &'a Catalog) -> Self {
        let context = Context::new(request, desired, snapshot, catalog);
        let manifests = snapshot.manifests.clone();
        let record = open_record(&context, &manifests);
        let configuration = Configuration::of(&context);
        let redactor = redactor(desired, snapshot);

        let mut diagnostics = desired.diagnostics.clone();
        let hooks = |run| {
            Hooks { context: &context, run, installed: record.installed, manifests_digest: &manifests.public }.plan()
        };
        let run = record.hook_run.as_ref().filter(|_| !skips_hooks(request));
        let mut candidates = run.map(hooks).unwrap_or_default();
        candidates.retain(|hook| canary::is_hook_due(&hook.step, &context));
        let mut leftovers = prune::plan(&context, &candidates, &mut diagnostics);
        let items = desired.planned_items().filter(|item| item.role == Role::Ordinary && request.includes(&item.id));
        let items = items.filter(|item| canary::is_due(item, &configuration, &context));
        candidates.extend(items.map(|item| ordinary::plan(item, &configuration, &context, &mut diagnostics)));
        let mirrors = desired.mirrors().iter().filter(|it| request.includes(&it.id));
        candidates.extend(mirrors.map(|it| mirror::plan(it, &context)));
        diagnostics.extend(mirror::warnings(&context).into_iter().chain(only::refusals(&context)));
        candidates.extend(canary::scalings(&context));
        candidates.append(&mut leftovers.candidates);
        if request.is_repair() {
            candidates = candidates.into_iter().map(|candidate| restore::narrow(candidate, &context)).collect();
        }
        Self { context, manifests, record, configuration, redactor, candidates, leftovers, diagnostics }
    }

    /// The dry runs that are needed next. An answer may lead to more, so ask until there are none.
    pub fn dry_runs(&self) -> Vec<DryRun> {
        self.candidates.iter().filter_map(Candidate::dry_run).collect()
    }

    /// Takes the answers in the order of the questions.
    pub fn accept(&mut self, answers: Vec<DryRunResult>) {
        for (candidate, answer) in self.candidates.iter_mut().filter(|it| it.is_asking()).zip(answers) {
            candidate.accept(answer, &self.context, &self.redactor);
        }
    }

    /// The plan, and the errors that forbid executing it.
    pub fn finish(mut self) -> (Plan, Vec<Diagnostic>) {
        self.candidates.iter_mut().for_each(Candidate::conclude);
        if self.only_adopts() {
            self.candidates.retain(|candidate| !candidate.step.is_hook);
            self.record.hook_run = None;
            self.record.hooks_completed = Some(self.manifests.clone());
        }
        let mut rejections = HashMap::new();
        let mut steps = Vec::new();
        for mut candidate in std::mem::take(&mut self.candidates) {
            rejections.extend(candidate.take_rejection().map(|it| (key(&candidate.step), it)));
            self.diagnostics.append(&mut candidate.diagnostics);
            if candidate.step.action == Action::Unchanged
                && candidate.step.unverified.as_deref() == Some(UNKNOWN_CHECKSUM)
            {
                candidate.step.action = Action::Unknown;
            }
            let is_reached = |step: &Step| step.live.as_ref().is_some_and(|live| step.has_made(live));
            if self.context.snapshot.record.pending.is_some() && !is_reached(&candidate.step) {
                candidate.step.keep_only_drift_of_others();
            }
            steps.push(candidate.step);
        }
        self.diagnostics.extend(canary::adjust(&mut steps, &self.context));
        let release = CanaryPlan::of(&mut steps, &self.manifests, &self.context, &mut self.diagnostics);
        self.check(&steps);
        let mut waves = self.order(steps);
        let pending_writes = PendingWrites::of(waves.iter().flat_map(Wave::steps), &self.context.desired.expected);
        for step in waves.iter_mut().flat_map(|wave| wave.batches.iter_mut().flatten()) {
            if let Some(rejection) = rejections.remove(&key(step)) {
                self.diagnostics.extend(judge(step, rejection, &pending_writes, &self.context, &self.redactor));
            }
        }
        self.assemble(waves, pending_writes, release)
    }

    /// A first revision that finds everything in place has nothing to migrate.
    fn only_adopts(&self) -> bool {
        let mut ordinary = self
            .candidates
            .iter()
            .map(|it| &it.step)
            .filter(|step| !step.is_hook && !step.is_mirror && step.subject.is_some())
            .peekable();
        self.context.request.goal == Goal::Apply
            && !self.context.request.is_partial()
            && self.context.snapshot.record.revisions().next().is_none()
            && self.context.desired.additions.canary_step.is_none()
            && ordinary.peek().is_some()
            && ordinary.all(|step| step.action == Action::Adopt && !step.changes.iter().any(is_material))
    }

    fn check(&mut self, steps: &[Step]) {
        let context = &self.context;
        if context.request.goal == Goal::Apply && !self.diagnostics.iter().any(is_error) {
            self.diagnostics.extend(checks::empty_render(context));
        }
        self.diagnostics.extend(checks::double_allocations(steps));
        self.diagnostics.extend(checks::missing_namespaces(steps, context));
        if context.options().fail_on_conflict {
            self.diagnostics.extend(steps.iter().flat_map(|step| checks::conflicts(step, &self.redactor)));
        }
        self.diagnostics.extend(steps.iter().flat_map(|step| checks::against_coming_crd(step, context)));
    }

    fn order(&self, mut steps: Vec<Step>) -> Vec<Wave> {
        order::retire_autoscalers_first(&mut steps);
        let (removals, others) = steps.into_iter().partition(|step| step.phase == Phase::Prune);
        let mut waves = order::forwards(others, &self.context.request.app.namespace);
        let last_wave = waves.iter_mut().rfind(|wave| wave.phase == Phase::Sync);
        if let Some(wave) = last_wave.filter(|_| self.context.options().no_wait) {
            wave.batches
                .iter_mut()
                .flatten()
                .filter(|step| step.wait == Wait::Health)
                .for_each(|it| it.wait = Wait::Nothing);
        }
        waves.extend(order::backwards(removals));
        waves.sort_by_key(|wave| wave.phase);
        waves
    }

    fn assemble(
        mut self,
        mut waves: Vec<Wave>,
        pending_writes: PendingWrites,
        release: Option<CanaryPlan>,
    ) -> (Plan, Vec<Diagnostic>) {
        let Context { request, desired, snapshot, .. } = self.context;
        for id in self.leftovers.gone.iter().chain(&self.leftovers.disowned) {
            self.record.inventory.remove(id);
        }
        let begins_revision = self.record.pending.is_some() && self.record.pending != snapshot.record.pending;
        let steps = || waves.iter().flat_map(Wave::steps);
        let mut record_update = RecordUpdate::open(
            self.record,
            steps(),
            &self.configuration,
            self.manifests.clone(),
            (snapshot.key.clone(), Redactor::default().knowing(&desired.secret_values)),
        );
        let is_unfinished = record_update.is_out_of_date || snapshot.record.hook_run.is_some();
        record_update.is_out_of_date = (is_unfinished && !request.is_partial())
            || snapshot.is_untidy
            || !self.leftovers.disowned.is_empty()
            || record_update
                .record()
                .management
                .as_ref()
                .is_some_and(|it| it.is_news_beside(snapshot.record.management.as_ref()))
            || record_update
                .record()
                .inventory
                .iter()
                .any(|(id, it)| it.mirror && !snapshot.record.inventory.contains_key(id));
        secrets::hide_keys(&desired.secret_values, desired.manifests(), &mut self.diagnostics);
        let mut seen = BTreeSet::new();
        self.diagnostics.retain(|it| seen.insert((it.message.clone(), it.position.map(|place| place.to_string()))));
        let (errors, warnings) = self.diagnostics.into_iter().partition(is_error);
        let secrets_in_names =
            secrets::in_names(secret_values(desired, snapshot), steps().map(|step| step.id.clone()), &request.app);
        let on_failure = waves.pop_if(|wave| wave.phase == Phase::SyncFail);
        let plan = Plan {
            app: request.app.clone(),
            goal: request.goal,
            options: request.options,
            canary: release,
            only: request.scope.only().to_vec(),
            has_secret_values: !desired.secret_values.is_empty(),
            leaves_pending: desired.interim().is_some() || request.is_partial(),
            canary_objects: canary::canary_objects(&waves, &self.context),
            waves,
            on_failure,
            warnings,
            record_update,
            redactor: self.redactor,
            secrets_in_names,
            revision_objects: begins_revision.then(|| desired.to_store(&snapshot.live)),
            key: snapshot.key.clone(),
            new_namespaces: snapshot.missing_namespaces.iter().cloned().collect(),
            manifests: self.manifests,
            pending_writes,
        };
        (plan, errors)
    }
}

/// Those of the manifests, and of the revisions that they replace.
fn secret_values<'a>(desired: &'a Desired, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a String> {
    snapshot.recorded.iter().flat_map(|revision| &revision.secret_values).chain(&desired.secret_values)
}

fn redactor(desired: &Desired, snapshot: &Snapshot) -> Redactor {
    let originals = desired.mirrors().iter().flat_map(|mirror| &mirror.original);
    let recorded = snapshot.recorded.iter().flat_map(|revision| &revision.objects);
    let objects = desired.manifests().chain(originals).chain(snapshot.live.values()).chain(recorded);
    let entries = snapshot.record.inventory.iter().filter_map(|(id, entry)| Some((snapshot.live.get(id)?, entry)));
    let places = entries.flat_map(|(live, entry)| entry.secret_fields.iter().map(move |place| (live, place)));
    Redactor::default()
        .knowing(secret_values(desired, snapshot))
        .learning(objects.chain(&snapshot.within_reach))
        .knowing_places(places)
}

fn skips_hooks(request: &Request) -> bool {
    request.options.no_hooks || request.is_partial() || request.goal == Goal::Forget
}

/// Only a hook's phase tells it from others; any other step may be hoisted out of its own.
fn key(step: &Step) -> (ObjectId, Option<Phase>) {
    (step.id.clone(), step.is_hook.then_some(step.phase))
}

fn is_error(diagnostic: &Diagnostic) -> bool {
    diagnostic.severity == Severity::Error
}

/// Decides whether the run begins a revision, resumes one or only repairs drift, and whether hooks are due.
fn open_record(context: &Context, manifests: &ManifestsDigest) -> Record {
    let (mut record, now) = (context.snapshot.record.clone(), context.snapshot.now);
    if context.request.is_repair() {
        return record;
    }
    let mut hooks_are_due = true;
    let mut revision = None;
    if context.request.goal == Goal::Apply {
        let newest = record.revisions().next_back();
        if !newest.is_some_and(|newest| newest.manifests.matches(manifests)) {
            let number = newest.map_or(1, |newest| newest.number.saturating_add(1));
            if let Some(last) =
                record.last.as_mut().filter(|it| it.outcome == RevisionOutcome::Applied && is_healthy(context))
            {
                last.outcome = RevisionOutcome::Healthy;
            }
            let (manifests, has_workloads) = (manifests.clone(), context.desired.has_workloads());
            record.begin(Revision { number, manifests, started: now, has_workloads, ..Revision::default() });
        }
        revision = record.revisions().next_back().map(|newest| newest.number);
        hooks_are_due = !record.hooks_completed.as_ref().is_some_and(|done| done.matches(manifests));
        // A pass that an earlier run has begun stays for the next full apply to resume.
        hooks_are_due &=
            !skips_hooks(context.request) || record.hook_run.as_ref().is_some_and(|run| run.revision == revision);
        if let Some(ProjectContext { management, .. }) = &context.desired.project_context {
            record.management = Some(management.succeeding(record.management.as_ref(), context.options()));
        }
        let mut found = context
            .desired
            .items
            .iter()
            .filter(|item| item.role == Role::Ordinary)
            .filter_map(|item| context.live(&item.id));
        record.installed |= found.any(|live| is_from_helm_release(live) || controller_of(live).is_some());
    } else {
        // If the deletion is cut short and the app applied again, what the hooks had set up may be gone.
        record.hooks_completed = None;
        record.canary = None;
    }
    record.canary =
        context.desired.additions.canary_step.as_ref().map(|canary_step| canary_step.run.clone()).or(record.canary);
    let resumed = record.hook_run.take().filter(|run| run.revision == revision);
    record.hook_run =
        hooks_are_due.then(|| resumed.unwrap_or(HookRun { revision, started: now, succeeded: BTreeSet::new() }));
    record
}

/// Whether the last revision, which may not have been waited for, has come up since.
fn is_healthy(context: &Context) -> bool {
    let is_up = |(id, entry): (&ObjectId, &Entry)| match context.live(id) {
        _ if entry.hook || entry.mirror => true,
        Some(live) => health::is_exempt(live, &|_| true) || health::assess(live).status <= health::Status::Suspended,
        None => entry.job.is_some(),
    };
    context.snapshot.record.pending.is_none() && context.snapshot.record.inventory.iter().all(is_up)
}
