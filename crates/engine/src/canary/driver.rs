//! The loop of a running canary: look, turn the machine, write what it asks for.

use std::time::Duration;

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, timeout};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{
    App, CanaryRun, CanaryStep, Desired, Goal, Manifests, Options, Origin, ProjectContext, Redactor, Request,
    RevisionOutcome, Schemas,
};
use windlass_rollout::{Canary, CanaryPhase, CanaryPosition, Progress};

use super::measure::Measurer;
use super::sight::{Seen, look};
use super::{Problems, Setting, orders};
use crate::execute::Crashes;
use crate::planning::plan_canary_step;
use crate::store::{Store, read_manifests, read_revision};
use crate::{Event, Outcome, evidence};

/// The cluster is looked at often while things move, and less often the longer nothing has.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(1);

pub(super) struct Driver<'a> {
    setting: &'a Setting<'a>,
    app: &'a App,
    manifests: Manifests,
    schemas: Schemas,
    origin: Origin,
    canary_step: CanaryStep,
    /// In the order of the tracks.
    canaries: Vec<Canary>,
    measurer: Measurer,
    crashes: Crashes,
    /// None until this run has written a position.
    stored: Option<Progress>,
    told: Vec<(Option<CanaryPosition>, Option<String>)>,
    /// About the pods of a canary that has failed, from before they were removed.
    evidence: Vec<String>,
    was_withdrawn: bool,
}

impl<'a> Driver<'a> {
    pub async fn new(
        setting: &'a Setting<'a>,
        app: &'a App,
        mut run: CanaryRun,
        manifests: Manifests,
        origin: Origin,
    ) -> Result<Self, Problems> {
        let cluster = setting.cluster;
        let store = Store::open(cluster, app).await?;
        let stable = match &store.record.last {
            Some(last) => read_revision(cluster, app, last).await?.unwrap_or_default(),
            None => Vec::new(),
        };
        let (catalog, schemas) = (cluster.catalog(), cluster.schemas(&manifests.objects).await);
        let desired = Desired::new(&manifests, app, &catalog, &schemas);
        let desired = desired.with_canaries(None, (&store.record, &store.key), (app, &catalog, &schemas));
        let (all, objects) = desired.canaries();
        let find = |id: &ObjectId| {
            let missing = || Diagnostic::error(format!("the Canary of {id} cannot be read from the pending revision"));
            all.iter().find(|canary| canary.id() == *id).cloned().ok_or_else(missing)
        };
        let canaries: Vec<_> =
            run.progress.tracks.iter().map(|track| find(&track.deployment)).collect::<Result<_, _>>()?;
        run.progress.resume(Timestamp::now());
        let redactor = Redactor::default()
            .knowing(&manifests.secret_values)
            .learning(manifests.objects.iter().chain(&objects).chain(&stable));
        Ok(Self {
            setting,
            app,
            manifests,
            schemas,
            origin,
            told: vec![(None, None); canaries.len()],
            canaries,
            measurer: Measurer::new(cluster, objects, redactor),
            crashes: Crashes::new(cluster),
            stored: None,
            evidence: Vec::new(),
            was_withdrawn: run.progress.stage == CanaryPhase::Withdrawn,
            canary_step: CanaryStep { run, stable, jobs: Vec::new() },
        })
    }

    /// Takes up the canary in the record, with the manifests that were stored for it.
    pub async fn resume(setting: &'a Setting<'a>, app: &'a App) -> Result<Self, Problems> {
        let record = Store::open(setting.cluster, app).await?.record;
        let (run, pending) =
            record.canary.zip(record.pending).ok_or_else(|| orders::no_canary(setting.cluster, app))?;
        let manifests = read_manifests(setting.cluster, app, &pending).await?.ok_or_else(|| {
            Diagnostic::error(format!(
                "the manifests of revision {}, whose canary is under way, cannot be read",
                pending.number
            ))
            .hint(format!(
                "see that the Secret {}.v{}.0 exists and may be read",
                app.record_name(),
                pending.number
            ))
        })?;
        Self::new(setting, app, run, manifests, pending.origin).await
    }

    /// What this run says, in the place of what the one said that began the canary.
    pub fn with(mut self, options: Options, project_context: Option<ProjectContext>) -> Self {
        (self.canary_step.run.options, self.manifests.project_context) = (options, project_context);
        self
    }

    pub fn progress(&mut self) -> &mut Progress {
        &mut self.canary_step.run.progress
    }

    /// Drives the canary as far as it goes, and finishes the revision if it is promoted.
    pub async fn finish(&mut self) -> Result<(Outcome, Problems), Problems> {
        self.drive().await?;
        match self.progress().stage {
            CanaryPhase::Promoted => self.write().await.map(|()| (Outcome::Succeeded, Vec::new())),
            CanaryPhase::Withdrawn => Ok((Outcome::Withdrawn, vec![self.explain_withdrawal()])),
            _ => Ok((Outcome::Paused, Vec::new())),
        }
    }

    /// Returns once the canary is promoted or withdrawn, or waits for a person.
    pub async fn drive(&mut self) -> Result<(), Problems> {
        let mut moved_at = Instant::now();
        while !self.progress().is_over() {
            let before = self.progress().clone();
            match self.turn().await {
                Ok(true) => break,
                Ok(false) => {}
                Err(problems) => return Err(self.redacted(problems)),
            }
            let stood = |progress: &Progress| progress.positions().collect::<Vec<_>>();
            if stood(&before) != stood(self.progress()) {
                moved_at = Instant::now();
            } else {
                let rest = (moved_at.elapsed() / 8).clamp(SHORTEST_REST, LONGEST_REST);
                let _ = timeout(rest, self.crashes.listen::<()>()).await;
            }
        }
        Ok(())
    }

    /// Returns whether the canary now waits for a person.
    async fn turn(&mut self) -> Result<bool, Problems> {
        let (cluster, app) = (self.setting.cluster, self.app);
        let order = orders::pending(cluster, app).await?;
        order.iter().for_each(|order| order.carry_out(self.progress()));
        let is_held = match self.progress().stage {
            CanaryPhase::Opening | CanaryPhase::Replacing | CanaryPhase::Clearing => {
                self.tell(&[]);
                self.write().await?;
                self.progress().plan_done();
                false
            }
            _ => self.advance().await?,
        };
        self.store().await?;
        if let Some(order) = order {
            order.acknowledge(cluster).await;
        }
        Ok(is_held)
    }

    async fn advance(&mut self) -> Result<bool, Problems> {
        let seen = self.look().await?;
        self.measurer.collect(&mut self.canary_step.run.progress, &self.canaries, self.setting.emit);
        let views: Vec<_> = self.canaries.iter().zip(seen.iter().map(|seen| &seen.sight)).collect();
        let patience = SignedDuration::try_from(self.setting.timeout).unwrap_or(SignedDuration::MAX);
        let progress = &mut self.canary_step.run.progress;
        let was_open = progress.is_open();
        let news = progress.advance(&views, patience, Timestamp::now());
        let culprit = progress.withdrawal.as_ref().and_then(|it| it.culprit.clone()).filter(|_| was_open);
        if let Some(index) = progress.tracks.iter().position(|track| Some(&track.deployment) == culprit.as_ref()) {
            self.gather_evidence(seen.get(index).and_then(|seen| seen.canary.as_ref())).await;
        }
        if let Some((id, why)) = news.stuck {
            let error = Diagnostic::error(format!("traffic cannot go back to {id}: {why}"));
            return Err(error.hint("see to its pods, or to the router; then run the same command again").into());
        }
        let jobs = self.measurer.jobs(&self.canary_step.run.progress, &self.canaries).await;
        let progress = &self.canary_step.run.progress;
        let is_written = self.stored.is_some()
            && jobs == self.canary_step.jobs
            && progress.tracks.iter().zip(&seen).all(|(track, seen)| seen.has(track));
        self.canary_step.jobs = jobs;
        if !is_written
            && matches!(
                progress.stage,
                CanaryPhase::Stepping | CanaryPhase::Shifting | CanaryPhase::Returning | CanaryPhase::Withdrawing
            )
        {
            self.write().await?;
        }
        self.measurer.launch(&self.canary_step.run.progress, &self.canaries).await;
        let reason = |(awaiting, seen): (Option<String>, &Seen)| match (awaiting, &seen.trouble) {
            (Some(awaiting), Some(trouble)) => Some(format!("{awaiting}: {trouble}")),
            (awaiting, _) => awaiting,
        };
        self.tell(&news.awaiting.into_iter().zip(&seen).map(reason).collect::<Vec<_>>());
        Ok(news.is_held)
    }

    async fn look(&mut self) -> Result<Vec<Seen>, Diagnostic> {
        let tracks = self.canaries.iter().zip(&self.canary_step.run.progress.tracks);
        let mut all = try_join_all(tracks.map(|(canary, track)| look(self.setting.cluster, canary, track))).await?;
        for seen in &mut all {
            let Some(deployment) = &seen.canary else { continue };
            self.crashes.watch_pods_of(deployment);
            let pods = self.crashes.assess(deployment);
            let redact = |text: String| self.measurer.redactor.redact(&text);
            (seen.sight.hopeless, seen.trouble) = (pods.fatal.map(redact), pods.current.map(redact));
        }
        Ok(all)
    }

    async fn gather_evidence(&mut self, canary: Option<&Object>) {
        if let Some(canary) = canary {
            self.evidence = evidence::gather(self.setting.cluster, canary, &self.measurer.redactor).await;
        }
    }

    /// Plans the present position, and executes that. The plan stores the position before it writes anything.
    pub async fn write(&mut self) -> Result<(), Problems> {
        let mut options = self.canary_step.run.options;
        options.no_wait &= self.progress().stage == CanaryPhase::Promoted;
        let request = Request::new(self.app.clone(), Goal::Apply, options);
        let mut planned =
            plan_canary_step(self.setting.cluster, &request, &self.manifests, Some((&self.canary_step, &self.schemas)))
                .await?;
        self.setting.execute(&mut planned, &self.origin).await?;
        self.stored = Some(self.canary_step.run.progress.clone());
        Ok(())
    }

    /// Stores a position that asks nothing new of the cluster.
    async fn store(&mut self) -> Result<(), Diagnostic> {
        if self.stored.as_ref() == Some(&self.canary_step.run.progress) {
            return Ok(());
        }
        let cluster = self.setting.cluster.fenced(self.setting.lock.fence.clone());
        let mut store = Store::open(&cluster, self.app).await?;
        let mut record = store.record.clone();
        record.canary = Some(self.canary_step.run.clone());
        if let Some(pending) = record.pending.as_mut().filter(|_| self.canary_step.run.progress.withdrawal.is_some()) {
            pending.outcome = RevisionOutcome::Failed;
        }
        store.save(&cluster, &record).await?;
        self.stored = Some(self.canary_step.run.progress.clone());
        if self.canary_step.run.progress.is_over() {
            self.tell(&[]);
        }
        Ok(())
    }

    fn tell(&mut self, awaiting: &[Option<String>]) {
        for (index, (position, (told, told_reason))) in
            self.canary_step.run.progress.positions().zip(&mut self.told).enumerate()
        {
            let object = position.deployment.clone();
            let is_same =
                |told: &CanaryPosition| (told.to_string(), told.weight) == (position.to_string(), position.weight);
            if !told.as_ref().is_some_and(is_same) {
                (*told, *told_reason) = (Some(position.clone()), None);
                self.setting.journal.note(&position);
                (self.setting.emit)(Event::Canary(position));
            }
            if let Some(reason) =
                awaiting.get(index).and_then(Option::as_ref).filter(|it| told_reason.as_ref() != Some(it))
            {
                *told_reason = Some(reason.clone());
                (self.setting.emit)(Event::Waiting { object, reason: reason.clone() });
            }
        }
    }

    fn explain_withdrawal(&self) -> Diagnostic {
        let withdrawal = self.canary_step.run.progress.withdrawal.as_ref();
        let culprit = self.canaries.iter().find(|it| withdrawal.is_some_and(|by| by.culprit == Some(it.id())));
        let whose = culprit.map(|canary| format!(" of {}", canary.id())).unwrap_or_default();
        let when = if self.was_withdrawn { " in an earlier run" } else { "" };
        let reason = withdrawal.map_or("", |it| &it.reason);
        let error = Diagnostic::error(format!("the canary{whose} was withdrawn{when}: {reason}"));
        let error = Diagnostic { notes: self.evidence.clone(), ..error.at(culprit.and_then(|canary| canary.position)) };
        error.hint("apply other manifests, or these again with --retry")
    }

    /// A Job may have a secret argument in it, of which the planner knows nothing.
    fn redacted(&self, mut problems: Problems) -> Problems {
        let redact = |text: &mut String| *text = self.measurer.redactor.redact(text);
        for problem in &mut problems {
            problem.notes.iter_mut().chain([&mut problem.message]).for_each(redact);
        }
        problems
    }
}
