//! The cluster's OpenAPI schemas, cached on disk under the hashes that the server gives them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use windlass_manifest::{Node, Object};
use windlass_merge::OpenApi;
use windlass_plan::Schemas;

use super::{Call, Cluster};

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
        let file = self.cache_file("openapi", url).filter(|_| url.contains("hash="));
        let cached = file.clone();
        let read = move || OpenApi::parse(&cached?.read()?).ok();
        if let Ok(Some(document)) = tokio::task::spawn_blocking(read).await {
            return Some(document);
        }
        let json = self.send(Call::get(url)).await.ok()?.body;
        let keep = move || {
            let _ = file.map(|file| file.write(&json));
            OpenApi::parse(&json).ok()
        };
        tokio::task::spawn_blocking(keep).await.ok()?
    }
}
