//! Reads what Helm has stored of a release.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;
use serde::Deserialize;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node, Object, ObjectId};
use windlass_plan::{App, HelmRelease, HelmStorage, is_from_chart, is_lasting};

use crate::cluster::{Cluster, Collection};
use crate::store::{bytes_at, search_by_label, unpack};

/// The kinds in which Helm's drivers keep revisions.
const SECRET: &str = "Secret";
const CONFIG_MAP: &str = "ConfigMap";
/// How many of a chart's kinds are looked at for the marks of a release.
const SAMPLED_KINDS: usize = 3;
/// How many revisions that have failed or not ended are read.
const MOST_ATTEMPTS: usize = 10;

/// The part of Helm's stored revision that is needed here.
#[derive(Deserialize)]
struct StoredRevision {
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    namespace: String,
    info: Info,
}

#[derive(Deserialize)]
struct Info {
    #[serde(default)]
    description: String,
}

/// A place that may hold the release cannot be read.
struct Unreadable;

/// Reads the release of this name from where Helm keeps it by default. Returns None if it is not there, or if its
/// Secrets may not be read.
pub(super) async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Option<HelmRelease> {
    Reader { cluster, namespace, name }.look_in(SECRET, namespace).await.ok()?
}

/// Finds a release that is not in the Secrets of the app's namespace: one in ConfigMaps, one that Flux keeps in another
/// namespace, or one that may not be read. `rendered` are the app's objects.
///
/// Other namespaces are searched only if the marks on live objects show that Flux has deployed the release.
pub async fn find_helm_release(cluster: &Cluster, app: &App, name: &str, rendered: &[Object]) -> Option<HelmRelease> {
    if !rendered.iter().any(is_from_chart) {
        return None;
    }
    let reader = Reader { cluster, namespace: &app.namespace, name };
    let marked = reader.marked_sample(rendered).await?;
    let mut places = vec![(SECRET, reader.namespace), (CONFIG_MAP, reader.namespace)];
    if let Some(beside_flux) = HelmRelease::flux_namespace(&marked) {
        places.extend([(SECRET, beside_flux), (SECRET, "")]);
    }
    let mut may_be_hidden = false;
    for (kind, namespace) in places {
        match reader.look_in(kind, namespace).await {
            Ok(Some(release)) => return Some(release),
            Ok(None) => {}
            Err(Unreadable) => may_be_hidden |= kind == SECRET,
        }
    }
    if !may_be_hidden {
        return None;
    }
    let labelled = search_by_label(cluster, app, HelmRelease::LABEL, rendered).await;
    let written = labelled.iter().filter(|live| reader.has_marked(live) && HelmRelease::has_written(live));
    let strays = written.map(Object::id).collect();
    Some(HelmRelease { name: name.into(), revision: 1, rendered_as: 1, strays, ..HelmRelease::default() })
}

/// Reads one release.
struct Reader<'a> {
    cluster: &'a Cluster,
    /// The release's own namespace, which need not be that of its storage.
    namespace: &'a str,
    name: &'a str,
}

impl Reader<'_> {
    fn has_marked(&self, live: &Object) -> bool {
        HelmRelease::has_marked(self.name, self.namespace, live)
    }

    /// Any live object with the release's marks, among those kinds of `rendered` that every revision is likely to have.
    async fn marked_sample(&self, rendered: &[Object]) -> Option<Object> {
        let catalog = self.cluster.catalog();
        let mut collections = BTreeSet::new();
        for object in rendered.iter().filter(|object| is_lasting(object)) {
            let Some(kind) = catalog.kinds.get(&object.group_kind()) else { continue };
            let namespace = if kind.namespaced { object.namespace_or(self.namespace) } else { "" };
            let version = self.cluster.preferred_version(&object.group_kind());
            let rank = (object.group() != "apps", !kind.namespaced, matches!(object.kind(), "Secret" | "Job"));
            collections.insert((rank, Collection::new(object.group(), &version, object.kind(), namespace)));
        }
        let sampled = collections.iter().take(SAMPLED_KINDS);
        let lists = join_all(sampled.map(|(_, it)| self.cluster.list_cached_metadata(it, HelmRelease::LABEL))).await;
        lists.into_iter().flatten().flatten().find(|live| self.has_marked(live))
    }

    /// Looks among the objects of `kind` in `namespace`, or in all if that is empty.
    async fn look_in(&self, kind: &'static str, namespace: &str) -> Result<Option<HelmRelease>, Unreadable> {
        let collection = Collection::new("", "v1", kind, namespace);
        let labels = format!("owner=helm,name={}", self.name);
        let mut revisions = self.cluster.list_cached_metadata(&collection, &labels).await.map_err(|_| Unreadable)?;
        revisions.sort_by_key(|revision| (revision.namespace().to_owned(), number_of(revision)));
        let mut outcome = Ok(None);
        for history in revisions.chunk_by(|a, b| a.namespace() == b.namespace()) {
            match self.release_of(kind, history).await {
                Ok(Some(release)) => return Ok(Some(release)),
                Ok(None) => {}
                Err(unreadable) => outcome = Err(unreadable),
            }
        }
        outcome
    }

    /// `history` is the metadata of the revisions, the oldest first. Returns None if they are those of a namesake in
    /// another namespace.
    async fn release_of(&self, kind: &'static str, history: &[Object]) -> Result<Option<HelmRelease>, Unreadable> {
        let Some(newest) = history.last() else { return Ok(None) };
        let has_status = |revision: &Object, wanted: &str| revision.label("status") == Some(wanted);
        // What came before an uninstall is no part of the release that has its name now.
        let history = history.rsplit(|revision| has_status(revision, "uninstalled")).next().unwrap_or_default();
        let deployed_at = history.iter().rposition(|revision| has_status(revision, "deployed"));
        let deployed = deployed_at.and_then(|at| history.get(at)).unwrap_or(newest);
        let stored = self.read_revision(kind, deployed).await.ok_or(Unreadable)?;
        if stored.namespace != self.namespace {
            return Ok(None);
        }
        let restored = stored.info.description.strip_prefix("Rollback to ").and_then(|number| number.parse().ok());
        let mut release = HelmRelease {
            name: self.name.into(),
            revision: number_of(newest),
            rendered_as: restored.unwrap_or(number_of(deployed)),
            is_uninstalled: history.is_empty(),
            storage: Some(HelmStorage { kind, namespace: newest.namespace().into() }),
            ..HelmRelease::default()
        };
        if !release.is_uninstalled {
            release.objects = objects_in(&stored.manifest);
            let since = history.iter().skip(deployed_at.unwrap_or(0));
            let attempts = since.filter(|revision| revision.name() != deployed.name()).rev().take(MOST_ATTEMPTS);
            let attempts = join_all(attempts.map(|revision| self.read_revision(kind, revision))).await;
            let strays = attempts.into_iter().flatten().flat_map(|attempt| objects_in(&attempt.manifest));
            release.strays = strays.map(|object| object.id()).collect();
        }
        Ok(Some(release))
    }

    /// Helm stores gzipped JSON in base64, to which a Secret adds its own layer.
    async fn read_revision(&self, kind: &str, metadata: &Object) -> Option<StoredRevision> {
        let id = ObjectId::new("", kind, metadata.namespace(), metadata.name());
        let mut packed = bytes_at(&self.cluster.get(&id, "v1").await.ok()??, &["data", "release"])?;
        if kind == SECRET {
            packed = STANDARD.decode(packed).ok()?;
        }
        unpack(&packed)
    }
}

fn number_of(revision: &Object) -> u64 {
    revision.label("version").and_then(|number| number.parse().ok()).unwrap_or_default()
}

/// The objects of a stored manifest. A document that cannot be read does not hide the others.
fn objects_in(manifest: &str) -> Vec<Object> {
    // A part keeps its last line break, which may belong to a block of text.
    let parts = manifest.split_inclusive("\n---\n").map(|part| part.strip_suffix("---\n").unwrap_or(part));
    let documents = parts.flat_map(|part| yaml::parse(part, FileName::new("release"), Dialect::Kubectl)).flatten();
    documents.flat_map(unlisted).map(Object).filter(|object| !object.kind().is_empty()).collect()
}

/// The items of a list of objects, or else the document itself.
fn unlisted(document: Node) -> Vec<Node> {
    let is_list =
        document.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List")) && document.get("items").is_some();
    if is_list { document.items_at(&["items"]).iter().cloned().flat_map(unlisted).collect() } else { vec![document] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_opened_and_a_broken_document_hides_no_other() {
        let manifest = "---\n# Source: c/templates/a.yaml\nkind: A\ntext: |\n  line\n---\nkind: [\n---\n# empty\n---\n\
                        kind: List\nitems: [{kind: B}, {kind: AllowList}]\n";
        let objects = objects_in(manifest);
        assert_eq!(Vec::from_iter(objects.iter().map(Object::kind)), ["A", "B", "AllowList"]);
        assert_eq!(objects[0].str_at(&["text"]), Some("line\n"));
    }
}
