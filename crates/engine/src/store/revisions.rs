//! The manifests of each revision that the record names. They hold secret values, so they are kept in Secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::try_join_all;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Manifests, Revision};

use super::packing::{bytes_at, pack, unpack};
use super::{REVISION_LABEL, Store, failed};
use crate::Cluster;

const CONTENT: [&str; 2] = ["data", "manifests"];
const PART_COUNT: [&str; 2] = ["data", "parts"];

fn part_id(app: &App, revision: &Revision, part: usize) -> ObjectId {
    let name = format!("{}.v{}.{part}", app.record_name(), revision.number);
    ObjectId::new("", "Secret", &app.namespace, &name)
}

impl Store {
    /// To be called before the record names the revision, and after [`Self::tidy`].
    pub async fn save_revision(
        &mut self,
        cluster: &Cluster,
        revision: &Revision,
        manifests: &Manifests,
    ) -> Result<(), Diagnostic> {
        let parts = pack(manifests);
        let count = STANDARD.encode(parts.len().to_string());
        let creations = parts.into_iter().enumerate().map(|(index, part)| {
            let mut secret = self.new_object("Secret", &part_id(&self.app, revision, index).name);
            secret.set_at(&["metadata", "labels", REVISION_LABEL], revision.number.to_string());
            secret.set_at(&["type"], "windlass.dev/revision");
            secret.set_at(&PART_COUNT, count.as_str());
            secret.set_at(&CONTENT, part);
            async move { cluster.create(&secret).await }
        });
        let created = try_join_all(creations).await.map_err(failed("store the revision"))?;
        self.note_attachments(created);
        Ok(())
    }
}

/// None if it is gone or damaged, or may not be read.
pub(crate) async fn read_manifests(
    cluster: &Cluster,
    app: &App,
    revision: &Revision,
) -> Result<Option<Manifests>, Diagnostic> {
    let (mut packed, mut index, mut parts) = (Vec::new(), 0, 1);
    while index < parts {
        let secret = match cluster.get(&part_id(app, revision, index), "v1").await {
            Err(rejection) if rejection.code == 403 => None,
            read => read.map_err(failed("read a stored revision"))?,
        };
        let Some(secret) = secret else { return Ok(None) };
        packed.extend(bytes_at(&secret, &CONTENT).unwrap_or_default());
        let count = bytes_at(&secret, &PART_COUNT).and_then(|count| String::from_utf8(count).ok()?.parse().ok());
        (index, parts) = (index + 1, count.unwrap_or(0));
    }
    Ok(unpack(&packed))
}

/// The objects of [`read_manifests`], as they were rendered.
pub(crate) async fn read_revision(
    cluster: &Cluster,
    app: &App,
    revision: &Revision,
) -> Result<Option<Vec<Object>>, Diagnostic> {
    Ok(read_manifests(cluster, app, revision).await?.map(|manifests| manifests.objects))
}
