//! The inputs of a rendering that lie in the cluster: its version, its APIs, and what `lookup` finds.

use std::collections::HashSet;

use futures::future::join_all;
use sha2::{Digest, Sha256};
use windlass_engine::Collection;
use windlass_formats::rendering::{Lookup, Rendering};
use windlass_manifest::{Node, Object, ObjectId};
use windlass_plan::{RECORD_LABEL, Rejection};
use windlass_render::Answers;

use super::apis::{Apis, group_of};
use crate::Location;
use crate::prepare::{Prepared, inputs};

/// The parts of an object that change without anybody's changing what it says.
const UNSTEADY: [&[&str]; 6] = [
    &["status"],
    &["metadata", "resourceVersion"],
    &["metadata", "managedFields"],
    &["metadata", "generation"],
    &["metadata", "annotations", "deployment.kubernetes.io/revision"],
    &["metadata", "annotations", "windlass.dev/last-applied"],
];
/// Starts the digest of a ConfigMap or Secret that a dependency was yet to create. It covers the data alone.
const FORESEEN: &str = "data:";

/// The cluster as it will be once the `earlier` units have been applied.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub location: &'a Location,
    pub earlier: &'a [&'a Prepared],
    pub kube_version: &'a str,
}

impl View<'_> {
    /// The CRDs that the earlier units bring.
    pub fn coming_crds(&self) -> Vec<Object> {
        let units = inputs::earlier_on(&self.location.cluster, self.earlier).into_iter();
        units.flat_map(|unit| crds_among(&unit.manifests.objects)).collect()
    }

    /// What `lookup` finds. It never finds Windlass's own records.
    pub async fn look_up(&self, Lookup { id, version }: &Lookup) -> Result<Vec<Object>, Rejection> {
        let cluster = &self.location.cluster;
        let mut found = if id.name.is_empty() {
            match cluster.list(&Collection::of(id, version), None).await {
                Err(rejection) if rejection.is_not_found() => Vec::new(),
                listing => listing?.objects,
            }
        } else {
            let live = cluster.get(id, version).await?;
            Vec::from_iter(inputs::once_applied(cluster, id, live, self.earlier).await)
        };
        found.retain(|object| object.label(RECORD_LABEL).is_none());
        Ok(found)
    }

    /// Whether the cluster would still tell the chart what it told it for `rendering`. `own` are the app's objects then.
    pub async fn still_gives(&self, rendering: &Rendering, own: &[Object]) -> bool {
        let is_other = |version| minor(version) != minor(self.kube_version);
        if !self.kube_version.is_empty() && rendering.kube_version.as_deref().is_some_and(is_other) {
            return false;
        }
        if !rendering.apis.is_empty() {
            let catalog = self.location.cluster.catalog();
            let apis = Apis::of(&catalog).with_crds(&self.coming_crds());
            let holds = |(name, was_served): (&String, &bool)| {
                apis.has(name) == *was_served || catalog.unavailable_groups.contains(group_of(name))
            };
            if !rendering.apis.iter().all(holds) {
                return false;
            }
        }
        let own = Own::new(self.location, own);
        let answers = join_all(rendering.lookups.iter().map(|(lookup, _)| self.look_up(lookup))).await;
        // What cannot be read now is not known to have changed.
        rendering.lookups.iter().zip(answers).all(|((_, then), now)| {
            now.is_err() || now.is_ok_and(|now| own.digest_of_others(&now, then.starts_with(FORESEEN)) == *then)
        })
    }

    /// Notes in a new rendering what the cluster has told it. `own` are the app's objects.
    pub fn note_in(&self, rendering: &mut Rendering, answers: &Answers, own: &[Object]) {
        let served = Apis::of(&self.location.cluster.catalog()).with_crds(&self.coming_crds());
        let brought = Apis::default().with_crds(own);
        let aggregated: Vec<_> =
            own.iter().filter(|it| it.kind() == "APIService").filter_map(|it| it.str_at(&["spec", "group"])).collect();
        rendering.apis.retain(|name, is_served| {
            *is_served = served.has(name);
            !brought.has(name) && !aggregated.contains(&group_of(name))
        });

        let own = Own::new(self.location, own);
        let is_input = |(Lookup { id, .. }, found): &(&Lookup, &Vec<Object>)| {
            id.name.is_empty() || !(own.names(id) || found.iter().any(|live| own.has(live)))
        };
        let inputs = answers.iter().filter(is_input);
        rendering.lookups =
            inputs.map(|(lookup, found)| (lookup.clone(), own.digest_of_others(found, is_foreseen(found)))).collect();
    }
}

pub(super) fn crds_among(objects: &[Object]) -> Vec<Object> {
    objects.iter().filter(|object| windlass_plan::defined_by(object).is_some()).cloned().collect()
}

fn is_foreseen(found: &[Object]) -> bool {
    matches!(found, [object] if object.metadata("uid").is_none() && (object.is("", "Secret") || object.is("", "ConfigMap")))
}

/// `1` and `34` of `v1.34.3`.
fn minor(version: &str) -> Vec<&str> {
    version.trim_start_matches('v').split('.').take(2).collect()
}

/// Tells the app's objects from those of others.
pub(super) struct Own<'a> {
    location: &'a Location,
    ids: HashSet<ObjectId>,
}

impl<'a> Own<'a> {
    pub fn new<'m>(location: &'a Location, manifests: impl IntoIterator<Item = &'m Object>) -> Self {
        let in_namespace =
            |it: &Object| ObjectId { namespace: it.namespace_or(&location.app.namespace).into(), ..it.id() };
        let ids = manifests.into_iter().flat_map(|it| [in_namespace(it), ObjectId { namespace: "".into(), ..it.id() }]);
        Self { location, ids: ids.collect() }
    }

    pub fn names(&self, id: &ObjectId) -> bool {
        self.ids.contains(id)
    }

    fn has(&self, live: &Object) -> bool {
        self.location.app.has_marked(live) || self.names(&live.id())
    }

    /// Whether this is the app's namespace as a run creates it, which counts like none.
    fn is_bare_namespace(&self, live: &Object) -> bool {
        let marks = ["labels", "annotations"].map(|map| live.entries_at(&["metadata", map]));
        live.is("", "Namespace")
            && live.name() == self.location.app.namespace
            && marks.into_iter().flatten().all(|(key, _)| key == "kubernetes.io/metadata.name")
    }

    fn digest_of_others(&self, found: &[Object], is_foreseen: bool) -> String {
        if let ([object], true) = (found, is_foreseen) {
            let data = ["data", "binaryData"].map(|key| object.get(key).map(Node::to_json).unwrap_or_default());
            return format!("{FORESEEN}{}", hex::encode(Sha256::digest(data.concat())));
        }
        let mut digest = Sha256::new();
        for live in found.iter().filter(|it| {
            !self.has(it) && !self.is_bare_namespace(it) && it.str_at(&["type"]) != Some("helm.sh/release.v1")
        }) {
            let mut steady = live.clone();
            for part in UNSTEADY {
                steady.remove_at(part);
            }
            digest.update(steady.to_json());
        }
        hex::encode(digest.finalize())
    }
}
