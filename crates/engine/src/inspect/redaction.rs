//! Finds the secret values that what is said of an unhealthy app may hold.
//!
//! The Secrets in the cluster are not enough: a pod's log or a controller's message may have a value from before a rotation.

use std::collections::HashSet;

use futures::future::try_join_all;
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Manifests, Redactor, Revision};

use crate::cluster::Cluster;
use crate::store::read_manifests;

/// The secret values of stored revisions. Each revision is read once.
#[derive(Default)]
pub(super) struct RevisionSecrets {
    revisions: HashSet<u64>,
    pub redactor: Redactor,
}

impl RevisionSecrets {
    /// Learns the Secrets and the substituted values of these revisions, as far as they may be read.
    pub async fn learn(
        &mut self,
        cluster: &Cluster,
        app: &App,
        mut revisions: Vec<&Revision>,
    ) -> Result<(), Diagnostic> {
        revisions.retain(|revision| !self.revisions.contains(&revision.number));
        let reads: Vec<_> = revisions.iter().map(|revision| read_manifests(cluster, app, revision)).collect();
        let all: Vec<_> = try_join_all(reads).await?.into_iter().flatten().collect();
        self.learn_manifests(&all);
        self.revisions.extend(revisions.iter().map(|revision| revision.number));
        Ok(())
    }

    pub fn learn_manifests(&mut self, all: &[Manifests]) {
        if all.is_empty() {
            return;
        }
        // What was applied differs from its manifest where a chart has made a password at random.
        let objects = all.iter().flat_map(|manifests| manifests.objects.iter().chain(manifests.applied.values()));
        self.redactor = self.redactor.learning(objects).knowing(all.iter().flat_map(|it| &it.secret_values));
    }
}
