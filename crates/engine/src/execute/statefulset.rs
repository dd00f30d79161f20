//! Does the writes and waits that only a StatefulSet, its claims and its pods have.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::{Instant, sleep};
use windlass_health as health;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::{
    Rejection, StatefulSetWrite, Step, Write, has_failed_to_grow, has_grown_to, is_bound, is_observed,
};

use super::Reporter;
use super::incidents::Incidents;
use super::pauses::BACK_OFF;
use super::writer::{WriteError, Writer};
use crate::cluster::{Cluster, Mode};
use crate::evidence;

const REPLICAS: [&str; 2] = ["spec", "replicas"];
/// A wait is reported once it has taken this many readings.
const REPORTED_AT_READING: u32 = 6;

impl Writer<'_> {
    pub(super) async fn write_for_stateful_set(
        &mut self,
        write: &StatefulSetWrite,
        cluster: &Cluster,
        deadline: Instant,
        reporter: Reporter<'_>,
    ) -> Result<(), WriteError> {
        let step = self.step;
        let mut poller = Poller { step, cluster, deadline, reporter, readings: 0 };
        match write {
            StatefulSetWrite::Orphan { uid } => self.result = orphan(step, uid, cluster).await?,
            StatefulSetWrite::Recreate { body, keeps_replicas } => {
                let mut body = body.clone();
                let last_count = self.result.as_ref().and_then(|orphaned| orphaned.i64_at(&REPLICAS));
                if *keeps_replicas && let Some(count) = last_count {
                    body.set_at(&REPLICAS, count);
                }
                let created = self.send(cluster, &Write::Post(body)).await?;
                self.uid = created.metadata("uid").map(String::from);
                self.result = Some(created);
            }
            StatefulSetWrite::AwaitObserved => self.result = Some(poller.observed(&step.id).await?),
            StatefulSetWrite::AwaitBound => poller.await_bound().await?,
            StatefulSetWrite::AwaitCapacity(size) => poller.await_capacity(size).await?,
            StatefulSetWrite::DeleteIfStuck { set } => poller.delete_if_stuck(set).await?,
            StatefulSetWrite::Restart { after, min_ready } => poller.restart(after.as_ref(), *min_ready).await?,
        }
        Ok(())
    }
}

/// Returns the StatefulSet as it was last, unless it was gone already.
async fn orphan(step: &Step, uid: &str, cluster: &Cluster) -> Result<Option<Object>, Rejection> {
    match cluster.delete_with(&step.id, &step.version, json!({"uid": uid}), "Orphan", Mode::Real).await {
        Ok(reply) => reply.parse().map(Some),
        Err(rejection) if rejection.shows_gone(&step.id.name) => Ok(None),
        Err(rejection) => Err(rejection),
    }
}

/// Waits for a step by reading again and again. Its objects lack the app's label, so no watch of the run has them.
struct Poller<'a> {
    step: &'a Step,
    cluster: &'a Cluster,
    deadline: Instant,
    reporter: Reporter<'a>,
    readings: u32,
}

impl Poller<'_> {
    async fn read(&self, id: &ObjectId) -> Result<Option<Object>, Rejection> {
        self.cluster.get(id, "v1").await
    }

    /// Pauses before the next reading, or fails at the deadline.
    async fn pause(&mut self, reason: &str, hint: &str) -> Result<(), WriteError> {
        if Instant::now() >= self.deadline {
            let error = Diagnostic::error(format!("{:#} is not done at the timeout: {reason}", self.step.id));
            return Err(WriteError::Failed(error.hint(hint)));
        }
        self.readings += 1;
        if self.readings == REPORTED_AT_READING {
            self.reporter.waiting(self.step, reason.into());
        }
        sleep(BACK_OFF.after(self.readings)).await;
        Ok(())
    }

    /// Reads a StatefulSet once its status is of its latest spec.
    async fn observed(&mut self, id: &ObjectId) -> Result<Object, WriteError> {
        loop {
            let Some(set) = self.read(id).await? else {
                let text = format!("{id:#} was deleted by somebody else after the plan was made");
                return Err(WriteError::Failed(Diagnostic::error(text)));
            };
            if is_observed(&set) {
                return Ok(set);
            }
            self.pause(&format!("the controller has not seen {id}"), "see to the controller manager").await?;
        }
    }

    async fn await_bound(&mut self) -> Result<(), WriteError> {
        while self.read(&self.step.id).await?.is_some_and(|claim| !is_bound(&claim)) {
            self.pause("it has no volume yet", "see the events of the claim and of its pod").await?;
        }
        Ok(())
    }

    async fn await_capacity(&mut self, size: &Node) -> Result<(), WriteError> {
        let id = &self.step.id;
        while let Some(claim) = self.read(id).await?
            && !has_grown_to(&claim, size)
        {
            if has_failed_to_grow(&claim) {
                let error = Diagnostic::error(format!("{id:#} cannot grow: its storage has refused the size"));
                return Err(WriteError::Failed(error.hint("see the claim's events, and apply a smaller size")));
            }
            let hint = "see the claim's events; if its storage grows only volumes that are not in use, pass --no-wait";
            self.pause("its volume has not grown yet", hint).await?;
        }
        Ok(())
    }

    async fn delete_if_stuck(&mut self, set: &ObjectId) -> Result<(), WriteError> {
        loop {
            let set = self.observed(set).await?;
            let Some(pod) = self.read(&self.step.id).await? else { return Ok(()) };
            let is_updated = pod.label("controller-revision-hash") == set.str_at(&["status", "updateRevision"]);
            if is_updated || pod.is_terminating() {
                return Ok(());
            }
            if health::ready_since(&pod).is_some() {
                if health::time_to_outlive_crash(&pod, Timestamp::now()).is_zero() {
                    return Ok(());
                }
            } else if self.delete(json!({"resourceVersion": pod.metadata("resourceVersion")})).await? {
                return Ok(());
            }
            self.pause("it is between two crashes", "run the same command again").await?;
        }
    }

    async fn restart(&mut self, after: Option<&ObjectId>, min_ready: SignedDuration) -> Result<(), WriteError> {
        let uid = self.step.live.as_ref().and_then(|pod| pod.metadata("uid"));
        if let Some(after) = after {
            self.await_ready(after, None, min_ready).await?;
        }
        self.delete(json!({"uid": uid})).await?;
        self.await_ready(&self.step.id, uid, min_ready).await
    }

    /// Waits until a pod of this name has been ready for `min_ready`, other than the one with the UID `deleted`.
    async fn await_ready(
        &mut self,
        id: &ObjectId,
        deleted: Option<&str>,
        min_ready: SignedDuration,
    ) -> Result<(), WriteError> {
        const HINT: &str = "apply a fix, or roll back; the pods after it have not been touched";
        let mut incidents = Incidents::default();
        loop {
            let pod = self.read(id).await?.filter(|pod| !pod.is_terminating() && pod.metadata("uid") != deleted);
            if let Some(pod) = pod {
                let has_lasted = |since| min_ready.is_zero() || Timestamp::now().duration_since(since) >= min_ready;
                if health::ready_since(&pod).is_some_and(has_lasted) {
                    return Ok(());
                }
                incidents.note(pod.clone(), Instant::now());
                let is_fatal = incidents.assess(id, |_| true, Instant::now()).fatal.is_some();
                if (is_fatal || Instant::now() >= self.deadline)
                    && let Some(trouble) = health::pod_trouble(&pod)
                {
                    let notes = evidence::of_pod(self.cluster, &pod, &trouble, self.reporter.redactor()).await;
                    let error = Diagnostic::error(format!("{id:#} does not become ready")).hint(HINT);
                    return Err(WriteError::Failed(Diagnostic { notes, ..error }));
                }
            }
            self.pause(&format!("{id} is not available yet"), HINT).await?;
        }
    }

    /// Deletes the step's pod. Returns false if it no longer meets the preconditions.
    async fn delete(&self, preconditions: serde_json::Value) -> Result<bool, Rejection> {
        match self.cluster.delete_if(&self.step.id, "v1", preconditions, Mode::Real).await {
            Err(rejection) if rejection.code == 409 => Ok(false),
            Err(rejection) if !rejection.is_not_found() => Err(rejection),
            _ => Ok(true),
        }
    }
}
