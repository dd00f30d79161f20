//! Carries out an approved project: stage by stage, and within one side by side as far as `dependsOn` lets.

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::sync::{Semaphore, SetOnce};
use windlass_engine::{Outcome as Ending, Planned};
use windlass_fetch::git;
use windlass_manifest::Diagnostic;
use windlass_plan::{Origin, PlanDocument};
use windlass_project::{Fate, Prepared, Preparer, Ready, Unit};

use super::Fleet;
use crate::commands::execution::{Approval, exit_code};
use crate::commands::{Outcome, apply};
use crate::job::{Job, Source};
use crate::output::fleet::{self, Verdict};
use crate::output::{self, Label};
use crate::signals::Signals;

/// Each holds a lock that is renewed, and watches that hold connections.
const AT_ONCE: usize = 32;
/// A unit whose turn comes later than this after the planning is planned again.
const FRESH_FOR: Duration = Duration::from_secs(30);

const ARRIVES_WITHIN: Duration = Duration::from_secs(60);

struct Run<'a> {
    preparer: Preparer<'a>,
    args: &'a apply::Args,
    signals: &'a Signals,
    commit: Option<String>,
    planned_at: Instant,
    permits: Semaphore,
    verdicts: Vec<SetOnce<Verdict>>,
}

pub(super) async fn run(fleet: Fleet, args: &apply::Args, signals: &Signals) -> Outcome {
    let Fleet { project, clusters, overrides, fates, .. } = fleet;
    let run = Run {
        preparer: Preparer { project: &project, clusters: &clusters, overrides: &overrides },
        args,
        signals,
        commit: git::commit_of(&project.base).await,
        planned_at: Instant::now(),
        permits: Semaphore::new(AT_ONCE),
        verdicts: fates.iter().map(|_| SetOnce::new()).collect(),
    };
    let mut fates = fates.into_iter().enumerate();
    let mut obstacle = None;
    for stage in project.units.chunk_by(|a, b| a.stage == b.stage) {
        let turns = fates.by_ref().take(stage.len()).map(|(index, fate)| run.turn(index, fate, obstacle));
        let is_through = join_all(turns).await.into_iter().all(|is_done| is_done);
        obstacle = obstacle.or(stage.first().filter(|_| !is_through).map(|unit| unit.stage));
    }
    let verdicts: Vec<_> = run.verdicts.into_iter().filter_map(SetOnce::into_inner).collect();
    fleet::conclude(&project, &verdicts, args.run.output.format)?;
    let gravest = [Ending::Failed, Ending::Interrupted, Ending::Withdrawn, Ending::Paused]
        .into_iter()
        .find(|ending| verdicts.iter().any(|verdict| verdict.ending() == Some(*ending)));
    Ok(exit_code(gravest.unwrap_or(Ending::Succeeded)))
}

impl Run<'_> {
    /// Returns whether what waits for the unit may go ahead. `obstacle` is an earlier stage that is not through.
    async fn turn(&self, index: usize, fate: Fate, obstacle: Option<i64>) -> bool {
        let units = &self.preparer.project.units;
        let mut reason = obstacle.map(|stage| format!("stage {stage} is not through"));
        for &at in &units[index].after {
            if !self.verdicts[at].wait().await.is_done() {
                reason.get_or_insert_with(|| format!("it waits for {}", units[at]));
            }
        }
        let verdict = match (fate, reason) {
            (Fate::Unreachable(_) | Fate::Refused(_), _) => Verdict::Unreachable,
            (Fate::LeftOut, _) => Verdict::LeftOut,
            (Fate::Ready(_), Some(reason)) => Verdict::NotStarted(reason),
            (Fate::Ready(ready), None) => {
                let _permit = self.permits.acquire().await;
                Box::pin(self.execute(index, *ready)).await
            }
        };
        let is_done = verdict.is_done();
        let _ = self.verdicts[index].set(verdict);
        is_done
    }

    async fn execute(&self, index: usize, ready: Ready) -> Verdict {
        let unit = &self.preparer.project.units[index];
        if self.signals.has_come() {
            return Verdict::Ran { ending: Ending::Interrupted, revision: None, changed: 0 };
        }
        let label = Label::of(unit);
        match self.carry_out(index, unit, ready, &label).await {
            Ok(it) => Verdict::Ran { ending: it.outcome, revision: it.revision, changed: it.changed.len() },
            Err(problems) => {
                output::report_failure_of(Some(&label), &problems, self.args.run.output.format);
                Verdict::Ran { ending: Ending::Failed, revision: None, changed: 0 }
            }
        }
    }

    async fn carry_out(
        &self,
        index: usize,
        unit: &Unit,
        ready: Ready,
        label: &Label,
    ) -> Result<windlass_engine::Summary, Vec<Diagnostic>> {
        let Ready { prepared: Prepared { cluster, manifests, .. }, request, mut planned, mut document } = ready;
        let source = Source::Known(Origin { commit: self.commit.clone(), ..Origin::default() });
        let mut job = Job { cluster, request, manifests, source };
        let mut turn = self.args.run.turn(self.signals.clone(), unit.timeout);
        (turn.label, turn.rolls_back_on_failure) = (Some(label.clone()), self.args.rollback_on_failure);
        // Nobody can be asked while others run. What the plan that was shown does not cover needs --yes.
        let is_free = self.args.run.yes && self.args.saved.is_none();
        let approval = if is_free { Approval::Given } else { Approval::Saved(Box::new(document.clone())) };
        let has_changed = |at: usize| self.verdicts[at].get().is_some_and(Verdict::has_changed);
        if self.planned_at.elapsed() > FRESH_FOR || self.preparer.project.ancestors(index).into_iter().any(has_changed)
        {
            let mirrors = self.preparer.project_context(unit, &[], &mut Vec::new()).await.mirrors;
            job.manifests.project_context.iter_mut().for_each(|it| it.mirrors = mirrors.clone());
            let (renewed, current) = self.signals.or_stop(plan_patiently(&job)).await?;
            if !document.objections_to(&current).is_empty() {
                Label::tell(Some(label), "The cluster has changed since the plan was shown; planning again.\n");
                turn.present(&renewed, &current, &approval).await?;
            }
            (planned, document) = (renewed, current);
        }
        turn.take(&job, Some((planned, document)), &approval).await
    }
}

/// What a dependency has just brought takes a moment more: a CRD to be served, a webhook to be reached and trusted.
async fn plan_patiently(job: &Job) -> Result<(Planned, PlanDocument), Vec<Diagnostic>> {
    const SIGNS: [&str; 3] = ["unknown kind", "does not serve", "failed calling webhook"];
    let is_early =
        |it: &Diagnostic| it.notes.iter().chain([&it.message]).any(|text| SIGNS.iter().any(|sign| text.contains(sign)));
    let began = Instant::now();
    loop {
        job.cluster.refresh(Duration::ZERO).await;
        match job.plan().await {
            Err(problems) if problems.iter().any(is_early) && began.elapsed() < ARRIVES_WITHIN => {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}
