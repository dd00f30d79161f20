//! The cluster's OpenAPI schemas, cached on disk under the hashes that the server gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use windlass_manifest::{Node, Object};
use windlass_merge::OpenApi;
use windlass_plan::Schemas;

use super::{Call, Cluster};

/// The documents that have been parsed, by their path in the index, such as `apis/apps/v1`.
pub(super) type Documents = Mutex<BTreeMap<String, Document>>;

#[derive(Default)]
pub(super) struct Document {
    url: String,
    parsed: Arc<OnceCell<OpenApi>>,
}

/// The kinds of one API version whose schemas are wanted.
struct WantedKinds<'a> {
    group: &'a str,
    version: &'a str,
    kinds: BTreeSet<&'a str>,
}

/// Whether the URL names the document's content, so that what was once read from it stays good.
fn has_hash(url: &str) -> bool {
    url.contains("hash=")
}

impl Cluster {
    /// Returns the schemas of the kinds among `objects`. One that cannot be had is left out, and the planner falls
    /// back on its built-in table.
    pub(crate) async fn schemas(&self, objects: &[Object]) -> Schemas {
        let read_index = async { self.fetch::<Node>(Call::get("/openapi/v3")).await.ok() };
        let Some(index) = self.shared.schema_index.get(read_index).await else { return Schemas::new() };
        let catalog = self.catalog();
        let mut wanted: BTreeMap<&str, WantedKinds> = BTreeMap::new();
        for object in objects {
            if !catalog.unavailable_groups.contains(object.group()) {
                let none = WantedKinds { group: object.group(), version: object.version(), kinds: BTreeSet::new() };
                wanted.entry(object.api_version()).or_insert(none).kinds.insert(object.kind());
            }
        }
        let documents = join_all(wanted.keys().map(|api_version| self.document(&index, api_version))).await;
        let mut schemas = Schemas::new();
        for ((api_version, wanted), document) in wanted.into_iter().zip(documents) {
            let Some(document) = document else { continue };
            for kind in wanted.kinds {
                if let Some(schema) = document.schema(wanted.group, wanted.version, kind) {
                    schemas.insert((api_version.into(), kind.into()), schema);
                }
            }
        }
        schemas
    }

    /// Returns the document of one API version. It is parsed once for as long as the index names the same hash.
    async fn document(&self, index: &Node, api_version: &str) -> Option<OpenApi> {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let path = format!("{root}/{api_version}");
        let url = index.str_at(&["paths", &path, "serverRelativeURL"])?;
        let parsed = {
            let mut documents = self.shared.schema_documents.lock();
            let document = documents.entry(path).or_default();
            if document.url != url || !has_hash(url) {
                *document = Document { url: url.into(), parsed: Arc::default() };
            }
            document.parsed.clone()
        };
        parsed.get_or_try_init(|| async { self.load_document(url).await.ok_or(()) }).await.ok().cloned()
    }

    /// Reads a document from the disk cache, or else from the server.
    async fn load_document(&self, url: &str) -> Option<OpenApi> {
        let file = if has_hash(url) { self.cache_file("openapi", url) } else { None };
        if let Some(file) = file.clone()
            && let Ok(Some(document)) = spawn_blocking(move || OpenApi::parse(&file.read()?).ok()).await
        {
            return Some(document);
        }
        let json = self.send(Call::get(url)).await.ok()?.body;
        let keep_and_parse = move || {
            if let Some(file) = file {
                let _ = file.write(&json);
            }
            OpenApi::parse(&json).ok()
        };
        spawn_blocking(keep_and_parse).await.ok()?
    }
}
