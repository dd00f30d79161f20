//! Reads what Helm has stored of a release.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Object};
use windlass_plan::HelmRelease;

use crate::cluster::{Cluster, Collection};
use crate::store::{bytes_at, unpack};

/// The part of Helm's stored revision that is needed here.
#[derive(Deserialize)]
struct StoredRevision {
    #[serde(default)]
    manifest: String,
    info: Info,
}

#[derive(Deserialize)]
struct Info {
    #[serde(default)]
    description: String,
}

/// Reads the release of this name. Returns None if there is none, or if its Secrets may not be listed.
pub(super) async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Option<HelmRelease> {
    let secrets = Collection::new("", "v1", "Secret", namespace);
    let mut revisions = cluster.list_cached_metadata(&secrets, &format!("owner=helm,name={name}")).await.ok()?;
    revisions.sort_by_key(number_of);
    let newest = revisions.last()?;
    let deployed = revisions.iter().rfind(|it| it.label("status") == Some("deployed")).unwrap_or(newest);
    let mut release = HelmRelease {
        name: name.into(),
        revision: number_of(newest),
        rendered_as: number_of(deployed),
        objects: Vec::new(),
    };
    if let Some(stored) = read_revision(cluster, deployed).await {
        let restored = stored.info.description.strip_prefix("Rollback to ").and_then(|number| number.parse().ok());
        release.rendered_as = restored.unwrap_or(release.rendered_as);
        let documents = yaml::parse(&stored.manifest, FileName::new("release"), Dialect::Kubectl).unwrap_or_default();
        release.objects = documents.into_iter().map(Object).collect();
    }
    Some(release)
}

fn number_of(secret: &Object) -> u64 {
    secret.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
}

/// Helm stores gzipped JSON, in a second layer of base64.
async fn read_revision(cluster: &Cluster, metadata: &Object) -> Option<StoredRevision> {
    let id = windlass_manifest::ObjectId::new("", "Secret", metadata.namespace(), metadata.name());
    let secret = cluster.get(&id, "v1").await.ok()??;
    unpack(&STANDARD.decode(bytes_at(&secret, &["data", "release"])?).ok()?)
}
