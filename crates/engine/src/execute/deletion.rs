//! Waits until a deleted object is gone, and its pods with it.
//!
//! A pod gets its grace period, and some leeway. One that outstays both is on a node that is down, or is held by a
//! finalizer. It is not waited for, or the app could never be deleted.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, Node, Object};
use windlass_plan::{App, Goal, Phase, Rejection, Step, Write, has_ended, makes_pods, pod_spec, waits_for_dependents};

use super::Reporter;
use super::pauses::Pauses;
use super::writer::WriteError;
use crate::cluster::{Cluster, Mode};

/// The time that controllers and nodes get to do their part of a deletion.
pub(super) const LEEWAY: Duration = Duration::from_secs(20);
/// The grace period of a pod that states none, in seconds.
const DEFAULT_GRACE: i64 = 30;

/// The removal of one step's object.
pub(super) struct Removal<'a> {
    pub cluster: &'a Cluster,
    pub step: &'a Step,
    /// The UID of the object that is removed.
    pub uid: Option<&'a str>,
    pub deadline: Instant,
    pub reporter: Reporter<'a>,
}

impl Removal<'_> {
    pub fn report_wait(&self, reason: String) {
        self.reporter.waiting(self.step, reason);
    }

    /// Reads the object again. Returns None if it is gone, or if another object has its name by now.
    pub async fn read(&self) -> Result<Option<Object>, Rejection> {
        let live = self.cluster.get(&self.step.id, &self.step.version).await?;
        Ok(live.filter(|live| live.metadata("uid") == self.uid))
    }

    /// The same as [`Self::read`], but an object that has left the app since the plan is an error.
    pub async fn read_own(&self) -> Result<Option<Object>, WriteError> {
        let live = self.read().await?;
        let planned_owner = self.step.live.as_ref().and_then(App::marked_on);
        if live.as_ref().is_some_and(|live| App::marked_on(live) != planned_owner) {
            let text = format!("{:#} was taken from the app after the plan was made, and stays", self.step.id);
            return Err(WriteError::Failed(Diagnostic::error(text)));
        }
        Ok(live)
    }

    /// Waits until the object is gone. Returns whether it was let go before its pods, because they took too long.
    pub async fn await_gone(&self) -> Result<bool, WriteError> {
        let began = Instant::now();
        let mut pauses = Pauses::default();
        let mut was_let_go = false;
        while let Some(live) = self.read().await? {
            let is_held_for_pods = makes_pods(&self.step.id) && waits_for_dependents(&live);
            if is_held_for_pods && !was_let_go && self.age_of_deletion(&live, began) > grace_period(&live) + LEEWAY {
                self.let_go().await?;
                was_let_go = true;
                continue;
            }
            let reason = if is_held_for_pods { "its pods are stopping".into() } else { describe_deletion(&live) };
            if Instant::now() >= self.deadline {
                if is_held_for_pods {
                    return Err(self.out_of_time(&reason));
                }
                let error = Diagnostic::error(format!("{:#} is not gone at the timeout: {reason}", self.step.id));
                return Err(WriteError::Failed(error.hint("see to the controller that should remove its finalizers")));
            }
            pauses.pause(|| self.report_wait(reason)).await;
        }
        Ok(was_let_go)
    }

    /// For how long the object has been terminating. The clocks of two machines are compared only if an earlier run
    /// has deleted it.
    fn age_of_deletion(&self, live: &Object, wait_began: Instant) -> Duration {
        let was_terminating = self.step.live.as_ref().is_some_and(Object::is_terminating);
        let by_server = if was_terminating { time_past_deletion(live) } else { Duration::ZERO };
        by_server.max(wait_began.elapsed())
    }

    /// Turns a deletion in the foreground into one in the background. The garbage collector still deletes the pods.
    async fn let_go(&self) -> Result<(), Rejection> {
        let Step { id, version, writes, .. } = self.step;
        // Pods that the plan knows of are waited for next, and get a warning of their own.
        if !writes.iter().any(|write| matches!(write, Write::AwaitPods(_))) {
            let text = format!("the pods of {id:#} have outstayed their grace period, and are no longer waited for");
            self.reporter.warn(Diagnostic::warning(text));
        }
        match self.cluster.delete_if(id, version, json!({"uid": self.uid}), Mode::Real).await {
            Err(why) if !why.shows_gone(&id.name) => Err(why),
            _ => Ok(()),
        }
    }

    /// Waits until each of `pods` has stopped or is overdue. Their owner is gone.
    pub async fn await_pods(&self, pods: &[Object]) -> Result<(), WriteError> {
        let began = Instant::now();
        let mut pauses = Pauses::default();
        for planned in pods {
            let id = planned.id();
            let is_running = |pod: &Object| pod.metadata("uid") == planned.metadata("uid") && !has_ended(pod);
            // A pod that may not be read is not waited for.
            while let Some(pod) = self.cluster.get(&id, "v1").await.ok().flatten().filter(is_running) {
                // A pod's deletionTimestamp is the end of its grace period.
                if time_past_deletion(&pod) > LEEWAY || began.elapsed() > grace_period(&pod) + LEEWAY {
                    let text = format!("{id:#} has not stopped in its grace period, and is no longer waited for");
                    self.reporter.warn(Diagnostic::warning(text).hint("see to its node, and to its finalizers"));
                    break;
                }
                let reason = format!("{id} is stopping");
                if Instant::now() >= self.deadline {
                    return Err(self.out_of_time(&reason));
                }
                pauses.pause(|| self.report_wait(reason)).await;
            }
        }
        Ok(())
    }

    /// What becomes of a step whose pods are within their grace period at the timeout. That is no fault of a release.
    fn out_of_time(&self, reason: &str) -> WriteError {
        let text = format!("{:#} is not gone at the timeout: {reason}", self.step.id);
        if self.reporter.goal() == Goal::Apply && self.step.phase == Phase::Prune {
            WriteError::Unfinished(Diagnostic::warning(text).note("the rest of the prune is left to a later run"))
        } else {
            WriteError::Failed(Diagnostic::error(text).hint("run the command again, or allow more time with --timeout"))
        }
    }
}

/// The grace period of a pod, or of the pods of a workload.
fn grace_period(object: &Object) -> Duration {
    let seconds = pod_spec(object).and_then(|spec| spec.i64_at(&["terminationGracePeriodSeconds"]));
    Duration::from_secs(seconds.unwrap_or(DEFAULT_GRACE).clamp(0, i32::MAX.into()).unsigned_abs())
}

/// The time since the object's deletionTimestamp. It is zero if there is none, or if that is yet to come.
fn time_past_deletion(object: &Object) -> Duration {
    let deleted = object.metadata("deletionTimestamp").and_then(|text| text.parse::<Timestamp>().ok());
    deleted.and_then(|deleted| Timestamp::now().duration_since(deleted).try_into().ok()).unwrap_or_default()
}

/// Says what an object that is being deleted waits for.
fn describe_deletion(live: &Object) -> String {
    let finalizers = live.items_at(&["metadata", "finalizers"]).iter().chain(live.items_at(&["spec", "finalizers"]));
    let finalizers = finalizers.filter_map(Node::as_str).collect::<Vec<_>>().join(", ");
    if finalizers.is_empty() { "being deleted".into() } else { format!("being deleted; held by {finalizers}") }
}
