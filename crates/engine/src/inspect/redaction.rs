//! Finds the secret values that what is shown of an app may hold.
//!
//! The Secrets in the cluster are not enough: a pod's log or a controller's message may have a value from before a rotation.

use std::collections::{BTreeSet, HashSet};

use futures::future::{join_all, try_join_all};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Manifests, Record, Redactor, Rejection, Revision, is_secret, pod_spec, referenced_by};

use crate::cluster::Cluster;
use crate::observe::{read_some, secrets_of_namespace};
use crate::store::{has_secret_values, may_read_revisions, read_manifests, read_secret_revisions};

/// A message is masked with the Secrets of the last revision, and of this many of the newest.
pub(super) const RECENT_REVISIONS: usize = 3;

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
        self.redactor = self.redactor.learning_revisions(all);
    }
}

/// How much of an app is to be shown, which says how many of its revisions have to be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exposure {
    /// The names of its objects.
    Names,
    /// What controllers say of them.
    Messages,
    /// Their manifests, and the logs of their pods.
    Contents,
}

/// All that has to be masked in what is shown of one app.
pub(crate) struct AppSecrets {
    pub redactor: Redactor,
    /// The credentials may not read some of the app's Secrets, so text that quotes those cannot be masked.
    pub is_incomplete: bool,
}

impl AppSecrets {
    /// Reads the app's secret values, and teaches the handle's mask those that stand in names.
    pub async fn read(cluster: &Cluster, app: &App, record: &Record, exposure: Exposure) -> Result<Self, Diagnostic> {
        let mut revisions = read_secret_revisions(cluster, app, record).await?;
        if exposure == Exposure::Names {
            return Ok(Self { redactor: Redactor::default().learning_revisions(&revisions), is_incomplete: true });
        }
        let is_current = |revision: &Revision| record.revisions().any(|it| it.number == revision.number);
        let others = record.kept().rev().filter(|it| !(is_current(it) && has_secret_values(it)));
        let others: Vec<_> = match exposure {
            // A chart may have looked a value up, and have no Secret of its own.
            Exposure::Contents => {
                others.filter(|it| has_secret_values(it) || it.charts.is_some() || is_current(it)).collect()
            }
            _ => others.take(RECENT_REVISIONS).filter(|it| has_secret_values(it)).collect(),
        };
        let reads: Vec<_> = others.into_iter().map(|revision| read_manifests(cluster, app, revision)).collect();
        let holds_secret = |id: &ObjectId| is_secret(id) || !record.inventory[id].secret_fields.is_empty();
        let (others, found) = futures::join!(try_join_all(reads), read_some(cluster, app, record, holds_secret));
        revisions.extend(others?.into_iter().flatten());

        let mut secrets = Self { redactor: Redactor::default().learning_revisions(&revisions), is_incomplete: false };
        for (id, rejection) in &found.unreadable {
            secrets.note_unreadable(id, rejection)?;
        }
        let has_secret_revision = record.revisions().any(has_secret_values);
        secrets.is_incomplete |= has_secret_revision && revisions.is_empty() && !may_read_revisions(cluster, app).await;
        let written = found.live.iter().filter_map(|(id, live)| Some((record.inventory.get(id)?, live)));
        secrets.redactor = secrets.redactor.learning(found.live.values()).knowing_written(written);
        if revisions.iter().any(|it| it.may_have_looked_up && it.charts.is_empty()) {
            secrets.redactor = secrets.redactor.learning(&secrets_of_namespace(cluster, &app.namespace).await);
        }
        Ok(secrets)
    }

    /// Learns the Secrets that these pods or workloads use. One may be no part of the app.
    pub async fn learn_those_of(&mut self, cluster: &Cluster, users: &[&Object]) -> Result<(), Diagnostic> {
        let used = users.iter().filter_map(|user| Some(referenced_by(pod_spec(user)?, user.namespace()))).flatten();
        let ids: BTreeSet<_> = used.filter(is_secret).collect();
        let reads: Vec<_> = ids.iter().map(|id| cluster.get(id, "v1")).collect();
        let mut found = Vec::new();
        for (id, answer) in ids.iter().zip(join_all(reads).await) {
            match answer {
                Ok(secret) => found.extend(secret),
                Err(rejection) => self.note_unreadable(id, &rejection)?,
            }
        }
        self.redactor = self.redactor.learning(&found);
        Ok(())
    }

    /// A Secret that could not be read just now is an error, since its values would go unmasked.
    fn note_unreadable(&mut self, id: &ObjectId, rejection: &Rejection) -> Result<(), Diagnostic> {
        if rejection.missing_right().is_none() {
            return Err(Diagnostic::error(format!("cannot read {id:#}, to mask its values: {}", rejection.message)));
        }
        self.is_incomplete = true;
        Ok(())
    }
}
