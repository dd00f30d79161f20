//! Does the writes of one step, in order, and remembers how far it got.

use serde_json::json;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, FieldPath, Object};
use windlass_plan::{App, Phase, Rejection, Step, Write, has_same_owner};

use super::deletion::Removal;
use super::{Reporter, conversion, mirrors};
use crate::cluster::{Cluster, Mode};

/// How often a write that is pinned to a resourceVersion is tried while others keep changing the object.
pub(super) const PINNED_ATTEMPTS: usize = 10;

/// Why a step's writes did not get to their end.
pub(super) enum WriteError {
    /// A request has failed. The plan may know that this will pass.
    Rejected(Rejection),
    /// The step has failed for good.
    Failed(Diagnostic),
    /// A pruned object's pods are still stopping at the timeout. The run warns, and leaves the rest of its prune.
    Unfinished(Diagnostic),
}

impl From<Rejection> for WriteError {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

impl WriteError {
    /// The error for an object that somebody else has created, changed or deleted, as `participle` says.
    pub fn concurrent_change(step: &Step, participle: &str) -> Self {
        let text = format!("{:#} was {participle} by somebody else after the plan was made", step.id);
        Self::Failed(Diagnostic::error(text).at(step.position()))
    }
}

pub(super) struct Writer<'a> {
    pub step: &'a Step,
    /// The UID of the object that has the step's name, as far as this run knows.
    pub uid: Option<String>,
    writes_done: usize,
    /// The server's answer to the last write.
    pub result: Option<Object>,
    pub is_gone: bool,
    /// The object is being deleted in the foreground, so that its pods are gone once it is.
    outlasts_pods: bool,
}

impl<'a> Writer<'a> {
    pub fn new(step: &'a Step, uid: Option<String>) -> Self {
        Self { step, uid, writes_done: 0, result: None, is_gone: false, outlasts_pods: false }
    }

    /// Does the remaining writes. After an error, another call goes on with the write that has failed.
    ///
    /// `note_write` is called after each write, since a stop may drop this future before it returns.
    pub async fn advance(
        &mut self,
        cluster: &Cluster,
        deadline: Instant,
        reporter: Reporter<'_>,
        note_write: impl Fn(),
    ) -> Result<(), WriteError> {
        while let Some(write) = self.step.writes.get(self.writes_done) {
            let removal = Removal { cluster, step: self.step, uid: self.uid.as_deref(), deadline, reporter };
            match write {
                Write::Delete { uid } => {
                    self.is_gone |= match self.uid.as_ref().or(uid.as_ref()) {
                        Some(uid) => self.delete(cluster, uid, "Background").await?,
                        None => true,
                    };
                }
                Write::DeleteInForeground { uid } => {
                    self.is_gone = self.delete(cluster, uid, "Foreground").await?;
                    self.outlasts_pods = !self.is_gone;
                }
                Write::AwaitGone if self.is_gone => {}
                Write::AwaitGone => {
                    let was_let_go = removal.await_gone().await?;
                    self.outlasts_pods &= !was_let_go;
                    self.is_gone = true;
                }
                Write::AwaitPods(_) if self.outlasts_pods => {}
                Write::AwaitPods(pods) => removal.await_pods(pods).await?,
                Write::UntieClaims => removal.untie_claims().await?,
                Write::DeleteClaims(claims) => removal.delete_claims(claims).await?,
                Write::AwaitClaims(claims) => removal.await_claims(claims).await?,
                Write::StoreAgain { kind, from, to } => {
                    conversion::store_again(cluster, kind, from, to, reporter.redactor()).await?;
                }
                Write::CheckOwner => conversion::check_owner(cluster, self.step).await?,
                Write::SettleOwnership { left_alone, adopting } => {
                    self.settle_ownership(cluster, left_alone, *adopting).await?;
                }
                Write::StatefulSet(write) => self.write_for_stateful_set(write, cluster, deadline, reporter).await?,
                Write::Claim(copy) => self.result = Some(mirrors::claim(cluster, self.step, copy).await?),
                Write::Unclaim { app, may_delete } => {
                    mirrors::unclaim(cluster, self.step, app, *may_delete).await?;
                    self.is_gone = true;
                }
                _ => self.result = Some(self.send(cluster, write).await?),
            }
            self.writes_done += 1;
            note_write();
        }
        Ok(())
    }

    /// Sends a write that is one request, and returns the object that it has made.
    pub async fn send(&self, cluster: &Cluster, write: &Write) -> Result<Object, WriteError> {
        let Step { id, version, .. } = self.step;
        let rejection = match cluster.write(id, version, write, Mode::Real).await {
            Ok(reply) => return Ok(reply.parse()?),
            Err(rejection) => rejection,
        };
        // A repeated write may be refused for having happened already.
        if rejection.is_repeat
            && (400..500).contains(&rejection.code)
            && !matches!(write, Write::Apply { .. } | Write::Merge(_))
            && let Some(live) = cluster.get(id, version).await?
            && self.step.has_made(&live)
        {
            return Ok(live);
        }
        match write {
            Write::Create(body) | Write::Post(body) if rejection.code == 409 => {
                self.resolve_existing(cluster, body, rejection).await
            }
            // The object has been created or changed between the read and the write.
            Write::Merge(_) if rejection.is_already_exists() || rejection.is_failed_guard() => {
                Ok(cluster.write(id, version, write, Mode::Real).await?.parse()?)
            }
            Write::Apply { .. } if rejection.is_uid_mismatch() => {
                Err(WriteError::concurrent_change(self.step, "deleted"))
            }
            Write::Patch(_) if rejection.is_failed_guard() => Err(WriteError::concurrent_change(self.step, "changed")),
            _ => Err(rejection.into()),
        }
    }

    /// Deals with an object that exists although the step was to create it as `body`.
    async fn resolve_existing(
        &self,
        cluster: &Cluster,
        body: &Object,
        conflict: Rejection,
    ) -> Result<Object, WriteError> {
        let Step { id, version, .. } = self.step;
        let Some(live) = cluster.get(id, version).await? else { return Err(conflict.into()) };
        if self.step.has_made(&live) {
            return Ok(live);
        }
        // Another app that lives in this namespace has had to create it.
        if id.is("", "Namespace") && App::marked_on(&live).is_none() {
            let apply = Write::Apply { body: body.clone(), force: false };
            return Ok(cluster.write(id, version, &apply, Mode::Real).await?.parse()?);
        }
        Err(WriteError::concurrent_change(self.step, "created"))
    }

    /// Deletes the object that has `uid`. Returns whether it is gone, rather than terminating.
    ///
    /// An adoption keeps the UID, so a prune is also pinned to a version in which the object was still the app's.
    async fn delete(&self, cluster: &Cluster, uid: &str, propagation: &str) -> Result<bool, WriteError> {
        let Step { id, version, .. } = self.step;
        let mut last_read = if self.step.phase == Phase::Prune { self.step.live.clone() } else { None };
        let mut attempts = 0;
        loop {
            attempts += 1;
            let pinned_version = match &last_read {
                Some(live) if attempts < PINNED_ATTEMPTS => live.metadata("resourceVersion"),
                _ => None,
            };
            let preconditions = json!({"uid": uid, "resourceVersion": pinned_version});
            match cluster.delete_with(id, version, preconditions, propagation, Mode::Real).await {
                Ok(reply) => return Ok(!reply.parse::<Object>()?.is_terminating()),
                Err(rejection) if rejection.shows_gone(&id.name) => return Ok(true),
                Err(rejection) if rejection.code == 409 && pinned_version.is_some() => {}
                Err(rejection) => return Err(rejection.into()),
            }
            let Some(live) = cluster.get(id, version).await? else { return Ok(true) };
            if live.metadata("uid") != Some(uid) {
                return Ok(true);
            }
            if self.step.live.as_ref().is_some_and(|planned| !has_same_owner(planned, &live)) {
                let text = format!("{id:#} was taken from the app after the plan was made, and stays");
                return Err(WriteError::Failed(Diagnostic::error(text)));
            }
            last_read = Some(live);
        }
    }

    /// Reads the object again. Returns None if it is gone, or if another object has its name by now.
    async fn read_again(&self, cluster: &Cluster) -> Result<Option<Object>, Rejection> {
        let live = cluster.get(&self.step.id, &self.step.version).await?;
        Ok(live.filter(|live| live.metadata("uid") == self.uid.as_deref()))
    }

    /// Rewrites the object's managedFields. They are replaced as a whole, so the patch is pinned to the version that
    /// they were worked out from.
    async fn settle_ownership(
        &mut self,
        cluster: &Cluster,
        left_alone: &[FieldPath],
        adopting: bool,
    ) -> Result<(), Rejection> {
        let Step { id, version, .. } = self.step;
        let mut attempts = 1;
        while let Some(live) = &self.result {
            let Some(managed_fields) = windlass_merge::settle_ownership(live, left_alone, adopting) else { break };
            let patch = json!([
                {"op": "replace", "path": "/metadata/managedFields", "value": managed_fields},
                {"op": "replace", "path": "/metadata/resourceVersion", "value": live.metadata("resourceVersion")},
            ]);
            match cluster.write(id, version, &Write::Patch(patch.into()), Mode::Real).await {
                Err(rejection) if rejection.code == 409 && attempts < PINNED_ATTEMPTS => attempts += 1,
                result => return result.map(drop),
            }
            self.result = self.read_again(cluster).await?;
        }
        Ok(())
    }
}
