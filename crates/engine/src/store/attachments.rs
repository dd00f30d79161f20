//! The objects that are kept beside an app's record: its key, its revisions, and the record's further parts.
//!
//! A list by label makes the server go through all Secrets of the namespace. So attachments are found by the names that
//! follow from the record. They are listed only where the record may not name them all: if it is missing or has
//! parts, after a run was killed, when a revision cannot be stored, to make room under a quota, and to delete the app.

use futures::future::try_join_all;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{App, Record, Rejection, Revision};

use super::record::PART_SET;
use super::{GATE_LABEL, PART_LABEL, RECORD_LABEL, REVISION_LABEL, Store, edition_of, failed, revision_part_id};
use crate::cluster::{Cluster, Collection};

#[derive(Clone, Default)]
pub(super) struct Attachments {
    /// The metadata of those that this run has listed, created or looked up.
    pub known: Vec<Object>,
    /// Whether `known` has all that there are.
    is_listed: bool,
    /// The revisions that the record has ceased to name, and whose Secrets are still to be looked up.
    outdated_revisions: Vec<Revision>,
}

pub(super) enum Freshness {
    Current,
    /// The server may answer from its cache.
    MayLag,
}

/// Lists the metadata of the app's attachments of one kind. Credentials that may not list them can still plan, and the
/// check of rights keeps them from writing.
pub(super) async fn list_attachments(
    cluster: &Cluster,
    app: &App,
    kind: &str,
    freshness: Freshness,
) -> Result<Vec<Object>, Diagnostic> {
    let collection = Collection::new("", "v1", kind, &app.namespace);
    let selector = format!("{RECORD_LABEL}={}", app.name);
    let listed = match freshness {
        Freshness::Current => cluster.list_metadata(&collection, Some(("labelSelector", &selector))).await,
        Freshness::MayLag => cluster.list_cached_metadata(&collection, &selector).await,
    };
    // A gate is no attachment, since others write it without the lock.
    let prefix = name_prefix(app);
    let is_attachment = |it: &Object| it.name().starts_with(&prefix) && it.label(GATE_LABEL).is_none();
    match listed {
        Ok(labelled) => Ok(labelled.into_iter().filter(is_attachment).collect()),
        Err(rejection) if rejection.code == 403 => Ok(Vec::new()),
        Err(rejection) => Err(failed("list the app's revisions")(rejection)),
    }
}

fn name_prefix(app: &App) -> String {
    app.record_name() + "."
}

/// The revisions that `before` names, and `after` does not.
fn dropped_revisions<'a>(before: &'a Record, after: &'a Record) -> impl Iterator<Item = &'a Revision> {
    before.kept().filter(|old| !after.kept().any(|new| new.number == old.number && new.edition == old.edition))
}

impl Store {
    /// Lists all attachments, unless that has been done. Returns whether it has listed them now.
    pub async fn list_attachments(&mut self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        if self.attachments.is_listed {
            return Ok(false);
        }
        let (secrets, config_maps) = futures::try_join!(
            list_attachments(cluster, &self.app, "Secret", Freshness::Current),
            list_attachments(cluster, &self.app, "ConfigMap", Freshness::Current)
        )?;
        let mut known = [secrets, config_maps].concat();
        // What this run has created stays known, even to credentials that may not list it.
        let is_unlisted = |own: &&Object| known.iter().all(|listed| listed.id() != own.id());
        let unlisted: Vec<_> = self.attachments.known.iter().filter(is_unlisted).cloned().collect();
        known.extend(unlisted);
        self.attachments = Attachments { known, is_listed: true, ..Attachments::default() };
        Ok(true)
    }

    /// Looks for the revisions of an app that has neither a record nor a key.
    ///
    /// The key is the first thing that a run stores, so nothing of such an app is recent, and a list may lag.
    pub(super) async fn look_for_old_revisions(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let secrets = Collection::new("", "v1", "Secret", &self.app.namespace);
        if !cluster.is_known_to_lack(secrets, &name_prefix(&self.app)).await {
            self.attachments.known = list_attachments(cluster, &self.app, "Secret", Freshness::MayLag).await?;
        }
        Ok(())
    }

    /// Creates `objects` side by side, and remembers their metadata.
    pub(super) async fn create_attachments(&mut self, cluster: &Cluster, objects: &[Object]) -> Result<(), Rejection> {
        for mut object in try_join_all(objects.iter().map(|object| cluster.create(object))).await? {
            object.remove_at(&["data"]);
            object.remove_at(&["binaryData"]);
            self.attachments.known.push(object);
        }
        Ok(())
    }

    /// Whether `attachment` is a revision or a part that the record does not name.
    fn is_unreferenced(&self, attachment: &Object) -> bool {
        let current_set = self.head.as_ref().and_then(|head| head.str_at(&PART_SET));
        let is_named = |number: &str| {
            self.record.kept().any(|it| it.number.to_string() == number && it.edition == edition_of(attachment))
        };
        attachment.label(REVISION_LABEL).is_some_and(|number| !is_named(number))
            || attachment.label(PART_LABEL).is_some_and(|set| Some(set) != current_set)
    }

    pub(super) fn has_unreferenced(&self) -> bool {
        let Attachments { known, outdated_revisions, .. } = &self.attachments;
        !outdated_revisions.is_empty() || known.iter().any(|it| self.is_unreferenced(it))
    }

    /// Whether the record is too large for one ConfigMap.
    pub(super) fn has_parts(&self) -> bool {
        self.head.as_ref().is_some_and(|head| head.at(&PART_SET).is_some())
    }

    /// Whether there will be something to delete once `record` is saved.
    pub(super) fn leaves_unreferenced(&self, record: &Record) -> bool {
        self.has_parts() || self.has_unreferenced() || dropped_revisions(&self.record, record).next().is_some()
    }

    /// Takes a record that has just been saved for the present one, and notes what only the earlier one has named.
    pub(super) fn note_saved(&mut self, head: Object, record: Record) {
        if !self.attachments.is_listed {
            self.attachments.outdated_revisions.extend(dropped_revisions(&self.record, &record).cloned());
        }
        self.head = Some(head);
        self.record = record;
    }

    /// Deletes what the record does not name: outdated revisions and parts, and those of a run that was killed.
    pub async fn tidy(&mut self, cluster: &Cluster) -> Result<(), Diagnostic> {
        self.look_up_outdated(cluster).await.map_err(failed("delete an old revision"))?;
        let (unreferenced, named): (Vec<_>, _) =
            self.attachments.known.iter().cloned().partition(|it| self.is_unreferenced(it));
        try_join_all(unreferenced.iter().map(|it| cluster.delete(it)))
            .await
            .map_err(failed("delete an old revision"))?;
        self.attachments.known = named;
        Ok(())
    }

    async fn look_up_outdated(&mut self, cluster: &Cluster) -> Result<(), Rejection> {
        let mut found = Vec::new();
        for revision in &self.attachments.outdated_revisions {
            for index in 0.. {
                let Some(part) = cluster.get_metadata(&revision_part_id(&self.app, revision, index)).await? else {
                    break;
                };
                found.push(part);
            }
        }
        let Attachments { known, outdated_revisions, .. } = &mut self.attachments;
        found
            .retain(|it| it.label(RECORD_LABEL) == Some(&self.app.name) && known.iter().all(|own| own.id() != it.id()));
        known.append(&mut found);
        outdated_revisions.clear();
        Ok(())
    }
}
