//! The manifests of each revision that the record names. They hold secret values, so they are kept in Secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::BoxFuture;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Manifests, Record, Rejection, Revision};

use super::packing::{bytes_at, pack, unpack};
use super::{EDITION_LABEL, REVISION_LABEL, Store, failed};
use crate::cluster::Cluster;

const CONTENT: [&str; 2] = ["data", "manifests"];
const PART_COUNT: [&str; 2] = ["data", "parts"];

/// The Secret that holds one part of a revision. Parts are counted from 0.
pub(crate) fn revision_part_id(app: &App, revision: &Revision, part: usize) -> ObjectId {
    let edition = revision.edition.map(|edition| format!("e{edition}")).unwrap_or_default();
    let name = format!("{}.v{}{edition}.{part}", app.record_name(), revision.number);
    ObjectId::new("", "Secret", &app.namespace, &name)
}

impl Store {
    /// Stores the manifests of a revision. This has to be called before the record names the revision, and after
    /// [`Self::tidy`]. After a failure, another call stores the parts that are still missing.
    pub async fn save_revision(
        &mut self,
        cluster: &Cluster,
        revision: &Revision,
        manifests: &Manifests,
    ) -> Result<(), Rejection> {
        let parts = pack(manifests);
        let count = STANDARD.encode(parts.len().to_string());
        for (index, part) in parts.into_iter().enumerate() {
            let mut secret = self.new_object("Secret", &revision_part_id(&self.app, revision, index).name);
            secret.set_at(&["metadata", "labels", REVISION_LABEL], revision.number.to_string());
            if let Some(edition) = revision.edition {
                secret.set_at(&["metadata", "labels", EDITION_LABEL], edition.to_string());
            }
            secret.set_at(&["type"], "windlass.dev/revision");
            secret.set_at(&PART_COUNT, count.as_str());
            secret.set_at(&CONTENT, part);
            if self.attachments.known.iter().all(|stored| stored.name() != secret.name()) {
                self.create_attachments(cluster, &[secret]).await?;
            }
        }
        Ok(())
    }
}

/// Reads the manifests of a revision, and teaches the handle's mask the secret values in their names. Returns None if
/// they are gone or damaged, or may not be read.
pub(crate) fn read_manifests<'a>(
    cluster: &'a Cluster,
    app: &'a App,
    revision: &'a Revision,
) -> BoxFuture<'a, Result<Option<Manifests>, Diagnostic>> {
    Box::pin(async move {
        let mut packed = Vec::new();
        for index in 0.. {
            let secret = match cluster.recall(&revision_part_id(app, revision, index), "v1", None).await {
                Err(rejection) if rejection.code == 403 => None,
                read => read.map_err(failed("read a stored revision"))?.object,
            };
            let Some(secret) = secret else { return Ok(None) };
            packed.extend(bytes_at(&secret, &CONTENT).unwrap_or_default());
            if part_count(&secret).is_none_or(|count| index + 1 >= count) {
                break;
            }
        }
        let Some(mut manifests) = unpack::<Manifests>(&packed) else { return Ok(None) };
        manifests.health_rules = revision.health_rules.clone();
        cluster.mask().learn(manifests.secrets_in_names(app));
        Ok(Some(manifests))
    })
}

fn part_count(secret: &Object) -> Option<usize> {
    String::from_utf8(bytes_at(secret, &PART_COUNT)?).ok()?.parse().ok()
}

/// Reads the objects of the last completed revision, as they were rendered. Returns none if there is no such revision,
/// or if it cannot be read.
pub(crate) async fn read_last_objects(
    cluster: &Cluster,
    app: &App,
    record: &Record,
) -> Result<Vec<Object>, Diagnostic> {
    let Some(last) = &record.last else { return Ok(Vec::new()) };
    Ok(read_manifests(cluster, app, last).await?.unwrap_or_default().objects)
}
