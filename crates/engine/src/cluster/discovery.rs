//! Which kinds the cluster serves, in two requests however many there are.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use windlass_manifest::{GroupKind, Node, ObjectId, Text};
use windlass_plan::{Catalog, ClusterIdentity, KindInfo};

use super::cache::CacheFile;
use super::transport::{Failure, local_rejection};
use super::{Call, Cluster};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// A discovery document from the disk cache. The file holds the ETag on its first line, and then the JSON.
struct CachedDocument {
    etag: String,
    document: Node,
}

impl CachedDocument {
    fn read(file: &CacheFile) -> Option<Self> {
        let text = String::from_utf8(file.read()?).ok()?;
        let (etag, json) = text.split_once('\n')?;
        http::HeaderValue::from_str(etag).ok()?;
        Some(Self { etag: etag.into(), document: serde_json::from_str(json).ok()? })
    }
}

impl Cluster {
    /// The kinds that the cluster served when they were last discovered.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.shared.catalog.read().clone()
    }

    /// The version of a kind that the cluster prefers. It is empty if the kind is not served.
    pub(crate) fn preferred_version(&self, kind: &GroupKind) -> Text {
        self.catalog().kinds.get(kind).and_then(|info| info.versions.first()).cloned().unwrap_or_default()
    }

    pub(super) async fn discover(&self) -> Result<(), Failure> {
        let (core, others) = futures::try_join!(self.groups("/api"), self.groups("/apis"))?;
        if core.str_at(&["kind"]) != Some("APIGroupDiscoveryList") {
            return Err(local_rejection(
                "it has no aggregated discovery; Windlass needs Kubernetes 1.29 or newer".into(),
            )
            .into());
        }
        let mut catalog = Catalog::default();
        for group in core.items_at(&["items"]).iter().chain(others.items_at(&["items"])) {
            add_group(&mut catalog, group);
        }
        *self.shared.catalog.write() = Arc::new(catalog);
        Ok(())
    }

    /// Reads one discovery document, from the disk cache if the server says that it is still current.
    async fn groups(&self, path: &str) -> Result<Node, Failure> {
        let file = self.cache_file("discovery", path);
        let cached = file.as_ref().and_then(CachedDocument::read);
        let known_etag = cached.as_ref().map(|cached| cached.etag.as_str());
        let call = Call::get(path).accepting(AGGREGATED).if_none_match(known_etag);
        let reply = match self.send_keeping_cause(call).await {
            Err(failure) if failure.rejection.code == 304 => return cached.map(|it| it.document).ok_or(failure),
            reply => reply?,
        };
        if let Some(file) = file
            && let Some(etag) = &reply.etag
        {
            let _ = file.write(&[etag.as_bytes(), b"\n", &reply.body].concat());
        }
        Ok(reply.parse()?)
    }

    /// Discovers again, once for all the objects that miss their kind at the same moment.
    pub(crate) async fn rediscover(&self) {
        self.refresh(Duration::from_millis(50)).await;
    }

    /// Learns anew which kinds and schemas there are, unless that was done within `age`.
    pub async fn refresh(&self, age: Duration) {
        let mut discovered_at = self.shared.discovered_at.lock().await;
        if discovered_at.elapsed() >= age {
            self.shared.schema_index.forget().await;
            // On failure the old catalog stands, and the caller meets the missing kind again.
            let _ = self.discover().await;
            *discovered_at = Instant::now();
        }
    }

    /// What tells this cluster from others, including the UID of `kube-system` if that may be read.
    pub async fn identity(&self) -> ClusterIdentity {
        let ask = async {
            let system = self.get(&ObjectId::new("", "Namespace", "", "kube-system"), "v1").await;
            Some(system.ok().flatten().and_then(|namespace| namespace.metadata("uid").map(String::from)))
        };
        let uid = self.shared.uid.get(ask).await.flatten();
        ClusterIdentity { context: self.context().into(), server: self.shared.server.clone(), uid }
    }

    /// The version of Kubernetes, such as `v1.34.3`.
    pub async fn version(&self) -> Option<String> {
        let ask = async {
            let version: Node = self.fetch(Call::get("/version")).await.ok()?;
            version.str_at(&["gitVersion"]).map(String::from)
        };
        self.shared.version.get(ask).await
    }
}

fn add_group(catalog: &mut Catalog, group: &Node) {
    let name = group.str_at(&["metadata", "name"]).unwrap_or_default();
    for version in group.items_at(&["versions"]) {
        if version.str_at(&["freshness"]) == Some("Stale") {
            catalog.unavailable_groups.insert(name.into());
            continue;
        }
        for resource in version.items_at(&["resources"]) {
            let Some(kind) = resource.str_at(&["responseKind", "kind"]).filter(|kind| !kind.is_empty()) else {
                continue;
            };
            let subresources = resource.items_at(&["subresources"]);
            let info = catalog.kinds.entry(GroupKind::new(name, kind)).or_insert_with(|| KindInfo {
                plural: resource.str_at(&["resource"]).unwrap_or_default().into(),
                namespaced: resource.str_at(&["scope"]) == Some("Namespaced"),
                versions: Vec::new(),
                has_status: subresources.iter().any(|it| it.str_at(&["subresource"]) == Some("status")),
            });
            info.versions.extend(version.str_at(&["version"]).map(Into::into));
        }
    }
}
