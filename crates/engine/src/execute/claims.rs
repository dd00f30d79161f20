//! Keeps the claims of a StatefulSet that is about to be deleted, or deletes them.

use serde_json::json;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, Node, Object};
use windlass_merge::json_patch;
use windlass_plan::{Rejection, Write, is_observed, is_tie_to, is_tied_to, retaining};

use super::deletion::{LEEWAY, Removal};
use super::pauses::Pauses;
use super::writer::{PINNED_ATTEMPTS, WriteError};
use crate::cluster::{Collection, Mode};

impl Removal<'_> {
    /// Sees that the garbage collector will delete none of the set's claims.
    ///
    /// The policy is changed first, or the controller would tie the claims again. The controller then unties only those
    /// that have a pod, so the rest is done here.
    pub async fn untie_claims(&self) -> Result<(), WriteError> {
        let Some(set) = self.read_own().await? else { return Ok(()) };
        let retaining = retaining(&set);
        if retaining != set {
            let patch = Write::Patch(json_patch::between(&set, &retaining));
            self.cluster.write(&self.step.id, &self.step.version, &patch, Mode::Real).await?;
        }
        self.await_controller().await?;

        let claims = Collection::new("", "v1", "PersistentVolumeClaim", set.namespace());
        for _ in 0..PINNED_ATTEMPTS {
            let mut tied = self.cluster.list_metadata(&claims, None).await?;
            tied.retain(|claim| !claim.is_terminating() && is_tied_to(&set, claim));
            if tied.is_empty() {
                return Ok(());
            }
            for claim in &tied {
                self.untie(claim, &set).await?;
            }
        }
        let error =
            Diagnostic::error(format!("{:#} stays, since something keeps tying its claims to it", self.step.id));
        Err(WriteError::Failed(error.hint("stop the controller that sets the claims' ownerReferences")))
    }

    /// Waits until the set's controller has seen its latest policy.
    async fn await_controller(&self) -> Result<(), WriteError> {
        const REASON: &str = "its controller is yet to see that its claims are to stay";
        let deadline = self.deadline.max(Instant::now() + LEEWAY);
        let mut pauses = Pauses::default();
        while self.read_own().await?.is_some_and(|set| !is_observed(&set)) {
            if Instant::now() >= deadline {
                let error = Diagnostic::error(format!("{:#} is not deleted at the timeout: {REASON}", self.step.id));
                return Err(WriteError::Failed(error.hint("see to the cluster's controller manager")));
            }
            pauses.pause(|| self.report_wait(REASON.into())).await;
        }
        Ok(())
    }

    /// Takes the set and its pods from the owners of `claim`. A claim that has changed meanwhile is left for another try.
    async fn untie(&self, claim: &Object, set: &Object) -> Result<(), Rejection> {
        let owners = claim.items_at(&["metadata", "ownerReferences"]);
        let others: Vec<&Node> = owners.iter().filter(|owner| !is_tie_to(set, owner)).collect();
        let patch = json!([
            {"op": "add", "path": "/metadata/ownerReferences", "value": others},
            {"op": "replace", "path": "/metadata/resourceVersion", "value": claim.metadata("resourceVersion")},
        ]);
        match self.cluster.write(&claim.id(), "v1", &Write::Patch(patch.into()), Mode::Real).await {
            Err(rejection) if rejection.code != 409 && !rejection.is_missing_object(claim.name()) => Err(rejection),
            _ => Ok(()),
        }
    }

    /// Deletes claims of the set while it still exists. Kubernetes holds each until no pod uses it.
    pub async fn delete_claims(&self, claims: &[Object]) -> Result<(), WriteError> {
        if self.read_own().await?.is_some() {
            for claim in claims {
                self.delete_claim(claim).await?;
            }
        }
        Ok(())
    }

    async fn delete_claim(&self, claim: &Object) -> Result<(), Rejection> {
        let delete = Write::Delete { uid: claim.metadata("uid").map(String::from) };
        match self.cluster.write(&claim.id(), "v1", &delete, Mode::Real).await {
            Err(why) if !why.shows_gone(claim.name()) => Err(why),
            _ => Ok(()),
        }
    }

    /// Waits for the claims of a set that is gone. One that another pod still holds is left to go after that pod.
    pub async fn await_claims(&self, claims: &[Object]) -> Result<(), WriteError> {
        let give_up_at = self.deadline.min(Instant::now() + LEEWAY);
        let mut pauses = Pauses::default();
        for id in claims.iter().map(Object::id) {
            while let Some(claim) = self.cluster.get(&id, "v1").await? {
                if !claim.is_terminating() {
                    // The controller has made it again, for a pod that was pending when the first one went.
                    self.delete_claim(&claim).await?;
                }
                if Instant::now() >= give_up_at {
                    self.reporter.warn(Diagnostic::warning(format!("{id:#} goes only once no pod uses it")));
                    break;
                }
                pauses.pause(|| self.report_wait(format!("{id} is being deleted"))).await;
            }
        }
        Ok(())
    }
}
