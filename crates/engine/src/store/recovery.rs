//! Rebuilds a lost record, from the marks that a search of the cluster finds and the revisions that are left.
//!
//! The search takes a request for each kind, so it is made only where something shows that there has been a record.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use windlass_manifest::{Diagnostic, GroupKind, Object, Text};
use windlass_plan::mirror::MIRROR_LABEL;
use windlass_plan::{App, Desired, Manifests, Record, Revision, Schemas, is_lasting};

use super::room::revision_of;
use super::{Freshness, Store, edition_of, list_attachments, no_such_app, read_manifests, read_record};
use crate::cluster::{Cluster, Collection};
use crate::observe::selector;

/// Kinds that no app deploys, and that are costly to list.
const NEVER_DEPLOYED: [&str; 4] = ["Event", "ComponentStatus", "PodMetrics", "NodeMetrics"];

/// What a search for an app's marks has found.
#[derive(Default)]
struct Search {
    /// The metadata of the objects that have the app's label, or that are mirrors in its namespace.
    objects: Vec<Object>,
    /// The kinds that could not be listed in the whole cluster.
    incomplete: BTreeSet<GroupKind>,
}

impl Store {
    /// Whether the manifests of any revision are stored.
    pub fn has_revisions(&self) -> bool {
        self.attachments.known.iter().any(|attachment| revision_of(attachment).is_some())
    }

    /// Rebuilds the record in memory, if the cluster shows that there has been one. Returns the warning that says so.
    pub async fn recover(
        &mut self,
        cluster: &Cluster,
        manifests: &Manifests,
        schemas: &Schemas,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let app = &self.app;
        let (history, mut stored): (Vec<_>, Vec<_>) = self.read_revisions(cluster, schemas).await?.into_iter().unzip();
        let known = || stored.iter().chain([manifests]).flat_map(|manifests| &manifests.objects);
        let mut search = Search::of(cluster, app, known()).await;

        // What could not be listed may still be read by name. If it cannot, the plan has to say so.
        let unlisted = stored.iter().flat_map(|manifests| &manifests.objects).map(Object::id);
        let unlisted: BTreeSet<_> =
            unlisted.filter(|id| search.incomplete.contains(&id.group_kind()) && !id.name.is_empty()).collect();
        let mut unreadable = Vec::new();
        for (id, answer) in unlisted.iter().zip(join_all(unlisted.iter().map(|id| cluster.get_preferred(id))).await) {
            match answer {
                Ok(live) => search.objects.extend(live),
                Err(_) => unreadable.push(id.clone()),
            }
        }

        let record = match Record::rebuilt(app, &search.objects, history.clone(), &self.key) {
            Some(record) => record,
            None if unreadable.is_empty() => return Ok(None),
            None => Record { history, ..Record::default() },
        };
        self.record = record;
        for id in unreadable {
            self.record.inventory.entry(id).or_default();
        }
        let mut newest = stored.pop().unwrap_or_default();
        newest.secret_values.extend(stored.into_iter().flat_map(|manifests| manifests.secret_values));
        self.recovered = Some(newest);
        Ok(Some(self.recovery_warning(&search)))
    }

    /// The revisions whose manifests can be read, the oldest first.
    async fn read_revisions(
        &self,
        cluster: &Cluster,
        schemas: &Schemas,
    ) -> Result<Vec<(Revision, Manifests)>, Diagnostic> {
        let revisions = revisions_among(&self.attachments.known);
        let read = try_join_all(revisions.iter().map(|it| read_manifests(cluster, &self.app, it))).await?;
        let mut readable = Vec::new();
        for (revision, manifests) in revisions.into_iter().zip(read) {
            let Some(manifests) = manifests else { continue };
            let digest = Desired::new(&manifests, &self.app, &cluster.catalog(), schemas).digest(&self.key);
            let charts = (!manifests.charts.is_empty()).then(|| manifests.charts.summary.clone());
            readable.push((Revision { manifests: digest, charts, ..revision }, manifests));
        }
        Ok(readable)
    }

    fn recovery_warning(&self, search: &Search) -> Diagnostic {
        let text = format!("the record of {} is lost, and is rebuilt from the marks on its objects", self.app.name);
        let warning = Diagnostic::warning(text);
        if search.incomplete.is_empty() {
            return warning;
        }
        warning
            .note(format!("{} of the cluster's kinds could not be listed in all namespaces", search.incomplete.len()))
            .hint(format!(
                "an object of those that no stored revision has is missed; look for the label {}",
                selector(&self.app)
            ))
    }
}

/// The revisions that `attachments` are parts of, the oldest first.
fn revisions_among(attachments: &[Object]) -> Vec<Revision> {
    let mut revisions: BTreeMap<_, Revision> = BTreeMap::new();
    for attachment in attachments {
        if let Some(number) = revision_of(attachment) {
            let started = attachment.metadata("creationTimestamp").and_then(|time| time.parse().ok());
            let revision = Revision {
                number,
                started: started.unwrap_or_default(),
                edition: edition_of(attachment),
                ..Revision::default()
            };
            // An edition is deleted only once the next is whole.
            let known = revisions.entry(number).or_insert_with(|| revision.clone());
            if revision.edition < known.edition {
                *known = revision;
            }
        }
    }
    revisions.into_values().collect()
}

/// The revisions that are still stored for an app without a record, as far as that can be told.
pub(crate) async fn revisions_left(cluster: &Cluster, app: &App) -> Vec<Revision> {
    revisions_among(&list_attachments(cluster, app, "Secret", Freshness::Current).await.unwrap_or_default())
}

/// Reads the app's record. If that is lost, the result has the revisions that are left, and nothing else.
pub(crate) async fn record_or_revisions(cluster: &Cluster, app: &App) -> Result<Record, Diagnostic> {
    if let Some(stored) = read_record(cluster, app).await? {
        return Ok(stored.record);
    }
    let history = revisions_left(cluster, app).await;
    if history.is_empty() {
        return Err(no_such_app(cluster, app).await);
    }
    Ok(Record { history, ..Record::default() })
}

/// Whether an app that has no record is installed all the same. `rendered` are its objects, if it could be rendered.
///
/// A first install costs one request: for the app's label among the objects of one of its kinds.
pub async fn is_installed_without_record(cluster: &Cluster, app: &App, rendered: Option<&[Object]>) -> bool {
    if let Some(objects) = rendered {
        // An install may render a Secret or a Job that an upgrade does not. Its workloads are the same.
        let lasting = objects.iter().filter(|object| is_lasting(object));
        let served = lasting.filter(|object| !cluster.preferred_version(&object.group_kind()).is_empty());
        let rank =
            |object: &&Object| (object.group() != "apps", matches!(object.kind(), "Secret" | "Job" | "Namespace"));
        let Some(sample) = served.min_by_key(rank) else { return false };
        let namespace = sample.namespace_or(&app.namespace);
        let labelled = list(cluster, &sample.group_kind(), namespace, &selector(app)).await;
        if !labelled.is_ok_and(|objects| objects.iter().any(|live| app.is_evidenced_by(live))) {
            return false;
        }
    }
    let Ok(store) = Store::open(cluster, app).await else { return false };
    let search = Search::of(cluster, app, rendered.unwrap_or_default().iter()).await;
    Record::rebuilt(app, &search.objects, Vec::new(), &store.key).is_some_and(|record| record.installed)
}

/// The metadata of all objects that have `labels`, as far as they may be listed. `known` are the app's objects.
pub(crate) async fn search_by_label(cluster: &Cluster, app: &App, labels: &str, known: &[Object]) -> Vec<Object> {
    Search::by_label(cluster, app, labels, known.iter()).await.objects
}

impl Search {
    /// Searches for the app's objects and mirrors.
    async fn of(cluster: &Cluster, app: &App, known: impl Iterator<Item = &Object>) -> Self {
        let mut search = Self::by_label(cluster, app, &selector(app), known).await;
        let mirrored = ["ConfigMap", "Secret", "Service"].map(|kind| GroupKind::new("", kind));
        let lists = mirrored.iter().map(|kind| list(cluster, kind, &app.namespace, MIRROR_LABEL));
        search.objects.extend(join_all(lists).await.into_iter().flatten().flatten());
        search
    }

    /// Lists every kind in the whole cluster; where that is forbidden, in the namespaces of the `known` objects.
    async fn by_label(cluster: &Cluster, app: &App, labels: &str, known: impl Iterator<Item = &Object>) -> Self {
        let mut namespaces: BTreeSet<Text> = known.map(|object| object.namespace_or(&app.namespace).into()).collect();
        namespaces.insert(app.namespace.as_str().into());
        let catalog = cluster.catalog();
        let kinds: Vec<_> =
            catalog.kinds.iter().filter(|(kind, _)| !NEVER_DEPLOYED.contains(&kind.kind.as_str())).collect();
        let answers = join_all(kinds.iter().map(|(kind, _)| list(cluster, kind, "", labels))).await;

        let mut search = Self::default();
        let mut narrower = Vec::new();
        for ((kind, info), answer) in kinds.into_iter().zip(answers) {
            match answer {
                Ok(objects) => search.objects.extend(objects),
                // Some kinds, such as reviews, can only be created.
                Err(404 | 405) => {}
                Err(code) => {
                    search.incomplete.insert(kind.clone());
                    if code == 403 && info.namespaced {
                        narrower.extend(namespaces.iter().map(|namespace| (kind.clone(), namespace.as_str())));
                    }
                }
            }
        }
        let lists = narrower.iter().map(|(kind, namespace)| list(cluster, kind, namespace, labels));
        search.objects.extend(join_all(lists).await.into_iter().flatten().flatten());
        search
    }
}

/// Lists metadata by label. The error is the server's status code.
async fn list(cluster: &Cluster, kind: &GroupKind, namespace: &str, labels: &str) -> Result<Vec<Object>, u16> {
    let collection = Collection::new(&kind.group, &cluster.preferred_version(kind), &kind.kind, namespace);
    cluster.list_metadata(&collection, Some(("labelSelector", labels))).await.map_err(|rejection| rejection.code)
}
