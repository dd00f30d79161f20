//! Executes one wave: writes its batches in order, retries the writes that came too early, and then waits.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use windlass_fetch::BackOff;
use windlass_manifest::{Diagnostic, ErrorKind, ObjectId};
use windlass_plan::{Action, Rejection, Step, Wait, Wave};

use super::waiter::{Purpose, WaitResult, Waiter};
use super::writer::{WriteError, Writer};
use super::{Executor, await_pods, fail_on, key};
use crate::event::Problems;
use crate::signature::Signature;
use crate::store::QUOTA_LAG;

/// A batch waits this long for the CRDs before it, so that the order holds. After that, later batches go ahead.
const ESTABLISHED_WITHIN: Duration = Duration::from_secs(3);
const POLL_CRDS_EVERY: Duration = Duration::from_millis(50);
const BACK_OFF: BackOff = BackOff { first: Duration::from_millis(100), longest: Duration::from_secs(1) };

/// A step whose writes are still to be done.
struct PendingStep<'a> {
    writer: Writer<'a>,
    /// Set if the last attempt met a rejection that the plan expects to pass.
    deferral: Option<Deferral>,
}

struct Deferral {
    rejection: Rejection,
    /// When the step fails if it is still rejected for this reason.
    give_up_at: Instant,
}

/// Whether one of `steps` was rejected because its CRD is not established yet.
fn any_lacks_its_kind(steps: &[PendingStep]) -> bool {
    steps
        .iter()
        .filter_map(|step| step.deferral.as_ref())
        .any(|deferral| deferral.rejection.error_kind() == ErrorKind::KindNotServed)
}

impl<'a> Executor<'a> {
    /// Writes a wave and waits for it.
    pub(super) async fn run_wave(&mut self, wave: &'a Wave, purpose: Purpose<'a>) -> Result<(), Problems> {
        self.reporter.wave_begins(wave);
        let mut waiter = Waiter::new(&self.cluster, self.plan, self.reporter, self.timing, purpose);
        waiter.watch_short_lived(wave).await;
        let batches = wave.batches.iter().map(Vec::from_iter).collect();
        self.write_batches(batches).await?;

        let mut unwaited_hooks = Vec::new();
        for step in wave.steps() {
            if step.wait != Wait::Nothing {
                waiter.add(step, self.written.get_mut(&key(step)).and_then(Option::take));
            } else if step.action == Action::Hook {
                unwaited_hooks.push(step);
            }
        }
        let WaitResult { passed, problems, failed_hooks } = waiter.wait(&mut self.deadline).await;

        let mut has_record_changed = false;
        for step in passed.into_iter().chain(unwaited_hooks) {
            has_record_changed |= self.record_update.succeeded(step);
        }
        self.record_update.hooks_failed(failed_hooks);
        fail_on(problems)?;
        if has_record_changed {
            self.save().await?;
        }
        Ok(())
    }

    /// Writes `batches` in order, and at the end the steps that had to wait for others of them.
    pub(super) async fn write_batches(&mut self, mut batches: Vec<Vec<&'a Step>>) -> Result<(), Problems> {
        // No step of the first batch is held back, so this ends.
        while !batches.is_empty() {
            batches = self.write_ready_steps(batches).await?;
        }
        Ok(())
    }

    /// Writes `batches` in order, except for the steps that need one of an earlier batch that is unfinished, which it
    /// returns. A failure does not stop the later batches, unless they delete.
    async fn write_ready_steps(&mut self, batches: Vec<Vec<&'a Step>>) -> Result<Vec<Vec<&'a Step>>, Problems> {
        let mut problems = Vec::new();
        let mut deferred = Vec::new();
        let mut held_back = Vec::new();
        let mut unfinished = HashSet::<&ObjectId>::new();
        let mut waits_for_crds_since = None;
        for batch in batches {
            if !problems.is_empty() && batch.iter().any(|step| step.action == Action::Delete) {
                break;
            }
            let (held, ready): (Vec<_>, Vec<_>) =
                batch.into_iter().partition(|step| step.needs.iter().any(|id| unfinished.contains(id)));
            unfinished.extend(held.iter().map(|step| &step.id));
            held_back.extend((!held.is_empty()).then_some(held));
            let ready = self.without_postponed(ready).await;

            let mut pending = self.attempt(self.unwritten(&ready), &mut problems).await;
            while any_lacks_its_kind(&pending)
                && waits_for_crds_since.get_or_insert_with(Instant::now).elapsed() < ESTABLISHED_WITHIN
            {
                pending = self.retry(pending, POLL_CRDS_EVERY, &mut problems).await;
            }
            deferred.append(&mut pending);
            for step in ready {
                if !self.written.contains_key(&key(step)) {
                    unfinished.insert(&step.id);
                }
            }
        }

        let mut failures = 0;
        let mut reported = HashMap::new();
        while !deferred.is_empty() && problems.is_empty() {
            self.report_deferred(&deferred, &mut reported);
            failures += 1;
            deferred = self.retry(deferred, BACK_OFF.after(failures), &mut problems).await;
        }
        fail_on(problems)?;
        Ok(held_back)
    }

    /// Returns those of `steps` whose writes are not done, each ready for its first attempt.
    fn unwritten(&self, steps: &[&'a Step]) -> Vec<PendingStep<'a>> {
        let mut pending = Vec::new();
        for step in steps {
            if !self.written.contains_key(&key(step)) {
                let writer = Writer::new(step, self.uids.get(&step.id).cloned());
                pending.push(PendingStep { writer, deferral: None });
            }
        }
        pending
    }

    /// Says why each step waits, unless that is the reason which was last `reported` for it.
    fn report_deferred(&self, deferred: &[PendingStep], reported: &mut HashMap<ObjectId, String>) {
        for PendingStep { writer, deferral } in deferred {
            if let Some(deferral) = deferral {
                let why = deferral.rejection.summary(&writer.step.id, &self.plan.redactor);
                if reported.insert(writer.step.id.clone(), why.clone()).as_ref() != Some(&why) {
                    self.reporter.waiting(writer.step, format!("will be tried again: {why}"));
                }
            }
        }
    }

    /// Makes another attempt after `pause`.
    async fn retry(
        &mut self,
        steps: Vec<PendingStep<'a>>,
        pause: Duration,
        problems: &mut Problems,
    ) -> Vec<PendingStep<'a>> {
        let excess = |it: &PendingStep| self.excess_of(it.writer.step, &it.deferral.as_ref()?.rejection);
        if let Err(problem) = self.make_room(steps.iter().filter_map(excess).collect()).await {
            problems.push(problem);
        }
        sleep(pause).await;
        if any_lacks_its_kind(&steps) {
            self.cluster.rediscover().await;
        }
        self.attempt(steps, problems).await
    }

    /// Writes `steps` side by side. Adds the failures to `problems`, and returns the steps to try again.
    async fn attempt(&mut self, steps: Vec<PendingStep<'a>>, problems: &mut Problems) -> Vec<PendingStep<'a>> {
        let cluster = &self.cluster.clone();
        let deadline = self.deadline;
        let reporter = self.reporter;
        let touched = &self.touched.clone();
        let mut attempts = FuturesUnordered::new();
        for mut pending in steps {
            attempts.push(async move {
                let step = pending.writer.step;
                if let (Some(pods), None) = (&step.pods_first, &pending.deferral)
                    && let Err(problem) = await_pods(cluster, pods, deadline, |why| reporter.waiting(step, why)).await
                {
                    return (pending, Err(WriteError::Failed(problem)));
                }
                let note_write = || {
                    touched.lock().insert(key(step));
                };
                let result = pending.writer.advance(cluster, deadline, reporter, note_write).await;
                (pending, result)
            });
        }
        let mut deferred = Vec::new();
        while let Some((PendingStep { writer, deferral }, result)) = attempts.next().await {
            let step = writer.step;
            match result {
                Ok(()) => self.note_written(writer),
                Err(WriteError::Unfinished(warning)) => {
                    reporter.warn(warning);
                    self.has_unfinished_deletion = true;
                }
                Err(WriteError::Failed(diagnostic)) => {
                    reporter.failed(step);
                    problems.push(diagnostic);
                }
                Err(WriteError::Rejected(rejection)) => match self.retry_until(step, &rejection, deferral) {
                    Some(give_up_at) => {
                        deferred.push(PendingStep { writer, deferral: Some(Deferral { rejection, give_up_at }) });
                    }
                    None => {
                        reporter.failed(step);
                        problems.extend(self.explain(step, &rejection));
                    }
                },
            }
        }
        deferred
    }

    /// The errors of a step that is not tried again. They say so if it is the run's time that has run out.
    fn explain(&self, step: &Step, rejection: &Rejection) -> Problems {
        let errors = rejection.diagnose(step, &self.plan.redactor);
        let is_late = Instant::now() >= self.deadline;
        let Some(transient) = self.plan.transient_rejection(step, rejection).filter(|_| is_late) else { return errors };
        let timed_out = |mut error: Diagnostic| {
            error.hint.get_or_insert_with(|| "if it is only slow, allow more time with --timeout".into());
            let error = error.about(format!("timed out after {}", humantime::format_duration(self.timing.timeout)));
            error.note(format!("it was waited for, since {}", transient.reason))
        };
        errors.into_iter().map(timed_out).collect()
    }

    /// Returns until when `step` is tried again after `rejection`, or None if it has failed. The retry limit starts anew
    /// whenever the reason differs from that of the `earlier` rejection.
    fn retry_until(&self, step: &Step, rejection: &Rejection, earlier: Option<Deferral>) -> Option<Instant> {
        let retry_limit = match self.excess_of(step, rejection) {
            Some(_) => Some(3 * QUOTA_LAG),
            None => self.plan.transient_rejection(step, rejection)?.retry_limit,
        };
        let now = Instant::now();
        let give_up_at = match (earlier, retry_limit) {
            (Some(earlier), _) if earlier.rejection.reason == rejection.reason => earlier.give_up_at,
            (_, Some(limit)) => self.deadline.min(now + limit),
            (_, None) => self.deadline,
        };
        (now < give_up_at).then_some(give_up_at)
    }

    /// Notes and reports a step whose writes are all done.
    fn note_written(&mut self, writer: Writer<'a>) {
        let step = writer.step;
        if let Some(live) = &writer.result {
            self.record_update.written(step, live);
            self.signatures.lock().insert(step.id.clone(), Signature::of(live));
            if let Some(uid) = live.metadata("uid") {
                self.uids.insert(step.id.clone(), uid.into());
            }
        }
        if step.action == Action::Release || (step.action == Action::Delete && writer.is_gone) {
            self.record_update.removed(&step.id);
        }
        if step.is_change() {
            match step.wait {
                Wait::Nothing => self.reporter.done(step),
                Wait::Health | Wait::Outcome => self.reporter.written(step),
            }
        }
        let to_wait_for = if step.wait == Wait::Nothing { None } else { writer.result };
        self.written.insert(key(step), to_wait_for);
    }
}
