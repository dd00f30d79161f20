//! What a source may want to know of an app before it is rendered.

use std::sync::Arc;

use futures::future::BoxFuture;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, AppKey, Desired, HelmRelease, Manifests, Record, Revision};

use crate::cluster::Cluster;
use crate::store::{RecordSummary, read_last_objects, read_manifests, read_record, revisions_left};

/// An app as it is in the cluster.
#[derive(Default)]
pub struct Deployed {
    /// Whether Windlass or Helm has installed the app.
    pub is_installed: bool,
    /// The app was installed without its hooks, so the next run that has hooks completes the install.
    pub owes_install_hooks: bool,
    /// The objects of the last completed revision, if that has Workloads and may be read.
    pub objects: Vec<Object>,
    pub record_summary: RecordSummary,
    /// The objects that the record lists, without the hooks.
    pub inventory: Vec<ObjectId>,
    /// The app's record. If that is lost, it has the revisions that are left and nothing else.
    pub record: Record,
    /// The release of Helm that the app is taking over.
    pub helm_release: Option<Arc<HelmRelease>>,
}

/// Reads how an app is deployed. `helm_release` is None if no source is a chart.
pub fn deployed<'a>(
    cluster: &'a Cluster,
    app: &'a App,
    helm_release: Option<&'a str>,
) -> BoxFuture<'a, Result<Deployed, Diagnostic>> {
    Box::pin(async move {
        let Some(stored) = read_record(cluster, app).await? else {
            let Some(name) = helm_release else { return Ok(Deployed::default()) };
            let helm_release = super::helm_release::read(cluster, &app.namespace, name).await.map(Arc::new);
            let is_installed = helm_release.as_ref().is_some_and(|release| !release.is_uninstalled);
            return Ok(Deployed { is_installed, helm_release, ..Deployed::default() });
        };
        let record = &stored.record;
        let has_workloads = record.last.as_ref().is_some_and(|revision| revision.has_workloads);
        let objects = if has_workloads { read_last_objects(cluster, app, record).await? } else { Vec::new() };
        let inventory = record.inventory.iter().filter(|(_, entry)| !entry.hook).map(|(id, _)| id.clone()).collect();
        Ok(Deployed {
            is_installed: record.is_installed(),
            owes_install_hooks: record.owes_install_hooks,
            objects,
            record: record.clone(),
            record_summary: stored.summary(),
            inventory,
            ..Deployed::default()
        })
    })
}

impl Deployed {
    /// Looks for the revisions of an app whose record is lost.
    pub async fn find_revisions(&mut self, cluster: &Cluster, app: &App) {
        self.record.history = revisions_left(cluster, app).await;
    }

    /// The manifests of one of the app's revisions. None if they are gone or damaged, or may not be read.
    pub async fn manifests_of(
        cluster: &Cluster,
        app: &App,
        revision: &Revision,
    ) -> Result<Option<Manifests>, Diagnostic> {
        read_manifests(cluster, app, revision).await
    }

    /// Whether the newest revision has these manifests, as far as its record tells without the app's key.
    pub async fn has_manifests(&self, cluster: &Cluster, app: &App, manifests: &Manifests) -> bool {
        let schemas = cluster.schemas(&manifests.objects).await;
        let digest = Desired::new(manifests, app, &cluster.catalog(), &schemas).digest(&AppKey::Unreadable);
        self.record.newest().is_some_and(|newest| newest.manifests.public == digest.public)
    }
}
