//! One phase and wave: its batches in order, a second chance for what was only early, then the wait.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, sleep};
use windlass_manifest::Diagnostic;
use windlass_plan::{Action, KIND_NOT_SERVED, Rejection, Step, Wait, Wave};

use super::waiter::Waiter;
use super::writer::{Stop, Writer};
use super::{Problems, Run, key};
use crate::{Event, Signature};

/// A batch waits this long for the CRDs before it, so that the order holds; then later batches go ahead.
const ESTABLISHED_WITHIN: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A step whose rejection the plan explains.
struct Early<'a> {
    writer: Writer<'a>,
    rejection: Rejection,
    give_up_at: Instant,
}

impl<'a> Run<'a> {
    pub(super) async fn run_wave(&mut self, wave: &'a Wave, is_last: bool) -> Result<(), Problems> {
        if wave.steps().any(Step::is_change) {
            (self.emit)(Event::Stage { phase: wave.phase, wave: wave.wave });
        }
        let mut waiter = Waiter::new(&self.cluster, self.plan, self.emit, is_last);
        waiter.watch_short_lived(wave).await;
        self.write_batches(wave.batches.iter().map(|batch| batch.iter().collect()).collect()).await?;
        for step in wave.steps().filter(|step| step.wait != Wait::Nothing) {
            waiter.add(step, self.written.get_mut(&key(step)).and_then(Option::take));
        }
        let (passed, problems) = waiter.wait(self.deadline, self.timeout).await;
        let unwaited_hooks = wave.steps().filter(|step| step.action == Action::Hook && step.wait == Wait::Nothing);
        let news = passed.into_iter().chain(unwaited_hooks).filter(|step| self.record_update.succeeded(step)).count();
        if !problems.is_empty() {
            return Err(problems);
        }
        if news > 0 {
            self.save().await?;
        }
        Ok(())
    }

    /// A failure does not stop the later batches, unless they delete or need what has failed.
    pub(super) async fn write_batches(&mut self, batches: Vec<Vec<&'a Step>>) -> Result<(), Problems> {
        let (mut waiting, mut problems) = (Vec::new(), Vec::new());
        let (mut first_miss, mut unfinished, mut held_back) = (None, HashSet::new(), Vec::new());
        for batch in batches {
            if !problems.is_empty() && batch.iter().any(|step| step.action == Action::Delete) {
                break;
            }
            let (held, batch): (Vec<_>, Vec<_>) =
                batch.into_iter().partition(|step| step.needs.iter().any(|id| unfinished.contains(id)));
            held_back.extend(held);
            let unwritten = batch.iter().copied().filter(|step| !self.written.contains_key(&key(step)));
            let writers = unwritten.map(|step| (Writer::new(step, self.uids.get(&step.id).cloned()), None)).collect();
            let mut early = self.attempt(writers, &mut problems).await;
            while early.iter().any(|it| it.rejection.reason == KIND_NOT_SERVED)
                && first_miss.get_or_insert_with(Instant::now).elapsed() < ESTABLISHED_WITHIN
            {
                early = self.retry(early, Duration::from_millis(50), &mut problems).await;
            }
            waiting.append(&mut early);
            unfinished.extend(batch.iter().filter(|step| !self.written.contains_key(&key(step))).map(|step| &step.id));
        }
        let mut pause = Duration::from_millis(100);
        while !waiting.is_empty() && problems.is_empty() {
            for Early { writer, rejection, .. } in &waiting {
                let reason =
                    format!("will be tried again: {}", rejection.summary(&writer.step.id, &self.plan.redactor));
                (self.emit)(Event::Waiting { object: writer.step.id.clone(), reason });
            }
            waiting = self.retry(waiting, pause, &mut problems).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        if held_back.is_empty() { Ok(()) } else { Box::pin(self.write_batches(vec![held_back])).await }
    }

    async fn retry(&mut self, early: Vec<Early<'a>>, pause: Duration, problems: &mut Problems) -> Vec<Early<'a>> {
        sleep(pause).await;
        if early.iter().any(|it| it.rejection.reason == KIND_NOT_SERVED) {
            self.cluster.rediscover().await;
        }
        self.attempt(
            early.into_iter().map(|it| (it.writer, Some(it.rejection.reason).zip(Some(it.give_up_at)))).collect(),
            problems,
        )
        .await
    }

    /// Each writer comes with the reason that it was last rejected for, and when its patience with that ends.
    async fn attempt(
        &mut self,
        writers: Vec<(Writer<'a>, Option<(String, Instant)>)>,
        problems: &mut Problems,
    ) -> Vec<Early<'a>> {
        let (cluster, emit, deadline) = (self.cluster.clone(), self.emit, self.deadline);
        let advance = async |(mut writer, before): (Writer<'a>, _)| {
            let result = writer.advance(&cluster, deadline, emit).await;
            (writer, before, result)
        };
        let mut attempts: FuturesUnordered<_> = writers.into_iter().map(advance).collect();
        let mut early = Vec::new();
        while let Some((writer, before, result)) = attempts.next().await {
            let step = writer.step;
            if writer.has_written() {
                self.touched.insert(key(step));
            }
            let why: Vec<Diagnostic> = match result {
                Ok(()) => {
                    self.note_written(writer);
                    continue;
                }
                Err(Stop::Failed(diagnostic)) => diagnostic.into(),
                Err(Stop::Rejected(rejection)) => {
                    let patience = self
                        .plan
                        .transient_rejection(step, &rejection)
                        .map(|transient_rejection| transient_rejection.patience);
                    let fresh =
                        |patience: Option<Duration>| patience.map_or(deadline, |it| deadline.min(Instant::now() + it));
                    let earlier = before
                        .filter(|(reason, _): &(String, Instant)| *reason == rejection.reason)
                        .map(|(_, end)| end);
                    match patience
                        .map(|patience| earlier.unwrap_or_else(|| fresh(patience)))
                        .filter(|end| Instant::now() < *end)
                    {
                        Some(give_up_at) => {
                            early.push(Early { writer, rejection, give_up_at });
                            continue;
                        }
                        None => rejection.diagnose(step, &self.plan.redactor),
                    }
                }
            };
            emit(Event::Failed { object: step.id.clone(), action: step.action });
            problems.extend(why);
        }
        early
    }

    fn note_written(&mut self, writer: Writer<'a>) {
        let step = writer.step;
        if let Some(live) = &writer.result {
            self.record_update.written(step, live);
            self.signatures.insert(step.id.clone(), Signature::of(live));
            self.uids.extend(live.metadata("uid").map(|uid| (step.id.clone(), uid.into())));
        }
        if step.action == Action::Release || (step.action == Action::Delete && writer.is_gone) {
            self.record_update.removed(&step.id);
        }
        let (object, action) = (step.id.clone(), step.action);
        match step.wait {
            _ if !step.is_change() => {}
            Wait::Nothing => (self.emit)(Event::Done { object, action }),
            Wait::Health | Wait::Outcome => (self.emit)(Event::Written { object, action }),
        }
        self.written.insert(key(step), writer.result.filter(|_| step.wait != Wait::Nothing));
    }
}
