//! The cluster's OpenAPI schemas, cached on disk under the hashes that the server gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::join_all;
use sha2::{Digest, Sha256};
use windlass_manifest::{Node, Object};
use windlass_merge::OpenApi;
use windlass_plan::Schemas;

use super::{Call, Cluster};

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

impl Cluster {
    /// The schemas of the kinds among `objects`. One that cannot be had is left out, and the planner falls back on
    /// its built-in table.
    pub(crate) async fn schemas(&self, objects: &[Object]) -> Schemas {
        let mut kinds: BTreeMap<&str, BTreeSet<(&str, &str, &str)>> = BTreeMap::new();
        for object in objects {
            kinds.entry(object.api_version()).or_default().insert((object.group(), object.version(), object.kind()));
        }
        let Ok(index) = self.fetch::<Node>(Call::get("/openapi/v3")).await else { return Schemas::new() };
        let catalog = self.catalog();
        kinds.retain(|_, kinds| kinds.iter().all(|(group, ..)| !catalog.unavailable_groups.contains(*group)));
        let documents = kinds.keys().map(|api_version| {
            let path = format!("{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
            let url = index.str_at(&["paths", &path, "serverRelativeURL"]);
            async move { self.document(url?).await }
        });
        let documents = join_all(documents).await;
        let mut schemas = Schemas::new();
        for ((api_version, kinds), document) in kinds.into_iter().zip(documents) {
            for (group, version, kind) in kinds {
                let schema = document.as_ref().and_then(|document| document.schema(group, version, kind));
                schemas.extend(schema.map(|schema| ((api_version.into(), kind.into()), schema)));
            }
        }
        schemas
    }

    async fn document(&self, url: &str) -> Option<OpenApi> {
        // The server is part of the name, so that one cluster cannot plant schemas for another.
        let name = hex::encode(Sha256::digest(format!("{} {url}", self.shared.server)));
        let file =
            dirs::cache_dir().filter(|_| url.contains("hash=")).map(|cache| cache.join("windlass/openapi").join(name));
        let cached = file.clone();
        let read = move || OpenApi::parse(&std::fs::read(cached?).ok()?).ok();
        if let Ok(Some(document)) = tokio::task::spawn_blocking(read).await {
            return Some(document);
        }
        let json = self.send(Call::get(url)).await.ok()?.body;
        let keep = move || {
            // A cache that cannot be written only costs the next run a download.
            let _ = file.map(|file| store(file, &json));
            OpenApi::parse(&json).ok()
        };
        tokio::task::spawn_blocking(keep).await.ok()?
    }
}

fn store(file: PathBuf, json: &[u8]) -> std::io::Result<()> {
    let directory = file.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(directory)?;
    for entry in std::fs::read_dir(directory)?.flatten() {
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
            std::fs::remove_file(entry.path())?;
        }
    }
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(json)?;
    Ok(draft.persist(file).map(drop)?)
}
