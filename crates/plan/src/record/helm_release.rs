//! A release of Helm that an app takes over, and the objects that the app inherits from it.
//!
//! The inherited objects enter the inventory before the first write, so only the first run needs Helm's storage. They
//! have no mark of ours. Helm's own marks take its place, and are checked by each run that would prune them.

use std::collections::HashSet;

use windlass_manifest::{Diagnostic, GroupKind, Object, ObjectId};

use crate::input::catalog::Catalog;
use crate::input::desired::Desired;
use crate::input::directives::{Role, role};
use crate::input::inputs::Inputs;
use crate::input::request::Request;
use crate::record::claims::claims;
use crate::record::handover::{flux_namespace, helm_release_of, is_tracked_beside_helm, shell_word};
use crate::record::inventory::Entry;
use crate::record::marks::App;
use crate::record::stored::Record;

/// What Helm has stored of a release. Its namespace is the app's.
#[derive(Clone, Default)]
pub struct HelmRelease {
    pub name: String,
    /// The number of its newest revision, whatever became of that.
    pub revision: u64,
    /// The `.Release.Revision` that `objects` were rendered with. After `helm rollback` it is that of an older revision.
    pub rendered_as: u64,
    /// The objects of the revision that is deployed, as they were rendered. Hooks are not among them.
    pub objects: Vec<Object>,
    /// What else it may have in the cluster: the objects of the revisions that have failed or not ended.
    pub strays: Vec<ObjectId>,
    /// Only its history is left, so what comes next is an install.
    pub is_uninstalled: bool,
    /// None if that may not be read. Then `strays` has all that was found by its marks, and the numbers are 1.
    pub storage: Option<HelmStorage>,
}

/// Where Helm keeps the revisions of a release.
#[derive(Clone)]
pub struct HelmStorage {
    /// `Secret` or `ConfigMap`.
    pub kind: &'static str,
    pub namespace: String,
}

impl HelmRelease {
    /// The label selector of everything that Helm deploys, but for hooks and `crds/`.
    pub const LABEL: &str = "app.kubernetes.io/managed-by=Helm";

    /// Whether the object has the marks by which Helm knows it for one of the release `name` in `namespace`.
    pub fn has_marked(name: &str, namespace: &str, live: &Object) -> bool {
        helm_release_of(live) == Some((name, namespace)) && live.label("app.kubernetes.io/managed-by") == Some("Helm")
    }

    /// Whether Helm itself has written an object that has its marks. Controllers copy those to what they make.
    pub fn has_written(live: &Object) -> bool {
        let is_helm = |manager: &str| manager.starts_with("helm") || manager.starts_with("terraform-provider-helm");
        live.items_at(&["metadata", "ownerReferences"]).is_empty() && windlass_merge::managers(live).any(is_helm)
    }

    /// The namespace of Flux's HelmRelease that deploys the object.
    pub fn flux_namespace(live: &Object) -> Option<&str> {
        flux_namespace(live)
    }

    fn entry(&self) -> Entry {
        Entry { helm_release: Some(self.name.clone()), ..Entry::default() }
    }

    /// Its objects, under the ids that they have in this cluster.
    fn ids<'a>(&'a self, app: &'a App, catalog: &'a Catalog) -> impl Iterator<Item = ObjectId> + 'a {
        let all = self.objects.iter().map(Object::id).chain(self.strays.iter().cloned());
        all.filter(|id| !id.name.is_empty()).filter_map(|id| as_served(id, app, catalog))
    }
}

/// The id of an object of a release as the cluster serves it. None if its kind is gone, and the object with it.
fn as_served(mut id: ObjectId, app: &App, catalog: &Catalog) -> Option<ObjectId> {
    if id.group == "extensions" {
        // The kinds of this group have moved to others, and have taken their objects along.
        let is_served = |group: &&str| catalog.kinds.contains_key(&GroupKind::new(group, &id.kind));
        id.group = ["extensions", "apps", "networking.k8s.io", "policy"].into_iter().find(is_served)?.into();
    }
    match catalog.kinds.get(&id.group_kind()) {
        None if !catalog.unavailable_groups.contains(&id.group) => return None,
        Some(kind) if !kind.namespaced => id.namespace = Default::default(),
        _ if id.namespace.is_empty() => id.namespace = app.namespace.as_str().into(),
        _ => {}
    }
    Some(id)
}

impl Record {
    /// Lists what the release that is taken over has and the manifests lack, so that it is read and pruned.
    ///
    /// Returns a warning if some of that may be unknown.
    pub fn inherit(&mut self, desired: &Desired, app: &App, catalog: &Catalog) -> Option<Diagnostic> {
        let release = desired.helm_release.as_ref()?;
        let mut named: HashSet<ObjectId> = desired.manifests().map(Object::id).collect();
        named.extend(desired.objects().map(|(id, _)| id.clone()));
        for id in release.ids(app, catalog).filter(|id| !named.contains(id)) {
            self.inventory.entry(id).or_insert_with(|| release.entry());
        }
        release.storage.is_none().then(|| {
            Diagnostic::warning(format!(
                "the Helm release {} cannot be read, so its marks say what it has",
                release.name
            ))
            .note("an object that the chart no longer gives is missed if its kind may not be listed")
            .hint("to see all, use credentials that may read the release's Secrets")
        })
    }
}

/// Lists the objects of the release that the manifests still have. A run may end before it has adopted them, and the
/// next one may have other manifests.
pub(crate) fn list_adoptions(record: &mut Record, inputs: &Inputs) {
    let Some(release) = inputs.desired.helm_release.as_ref().filter(|release| !release.is_uninstalled) else { return };
    if inputs.snapshot.record.newest().is_some() {
        return;
    }
    for item in inputs.desired.ordinary_items() {
        if inputs.live(&item.id).is_some_and(|live| is_only_of(&release.name, &inputs.request.app, live)) {
            record.inventory.entry(item.id.clone()).or_insert_with(|| release.entry());
        }
    }
}

/// Whether the object is the release's, and nobody else has laid claim to it.
fn is_only_of(release: &str, app: &App, live: &Object) -> bool {
    HelmRelease::has_marked(release, &app.namespace, live)
        && App::marked_on(live).is_none()
        && claims(live).next().is_none()
        && !is_tracked_beside_helm(live)
        && !matches!(role(live), Role::Hook(_))
}

/// Whether the app may prune `live` as an object of the release that it has taken over.
pub(crate) fn is_inherited(live: &Object, request: &Request, record: &Record) -> bool {
    let release = record.inventory.get(&live.id()).and_then(|entry| entry.helm_release.as_deref());
    // The run that takes a release from Flux has to be allowed to.
    let is_allowed = flux_namespace(live).is_none() || request.options.take_over || record.newest().is_some();
    is_allowed && release.is_some_and(|release| is_only_of(release, &request.app, live))
}

/// Whether deleting the object makes Argo CD or Flux delete all that it has deployed. A project skips such objects
/// once it deploys that itself, so their lack does not show that they are meant to go.
pub(crate) fn deploys_others(id: &ObjectId) -> bool {
    id.is("argoproj.io", "Application")
        || id.is("argoproj.io", "ApplicationSet")
        || id.is("helm.toolkit.fluxcd.io", "HelmRelease")
        || id.is("kustomize.toolkit.fluxcd.io", "Kustomization")
}

/// A warning that says what to do about the Helm release that an adopted object comes from.
pub(crate) fn retirement(live: &Object, inputs: &Inputs) -> Option<Diagnostic> {
    let (name, namespace) = helm_release_of(live)?;
    let is_ours = |release: &str| release == name && namespace == inputs.request.app.namespace;
    let release = inputs.desired.helm_release.as_ref().filter(|release| is_ours(&release.name));
    if release.is_some_and(|release| release.is_uninstalled) {
        return None;
    }
    let mut inherited = inputs.snapshot.record.inventory.values().filter_map(|entry| entry.helm_release.as_deref());
    let is_taken_over = release.is_some() || inherited.any(is_ours);

    let (kind, namespace) = match release.and_then(|release| release.storage.as_ref()) {
        Some(storage) => (storage.kind.to_lowercase(), shell_word(&storage.namespace)),
        // Unless it is told otherwise, Flux stores a release beside its HelmRelease, wherever the objects go.
        None => ("secret".into(), shell_word(flux_namespace(live).unwrap_or(namespace))),
    };
    let word = shell_word(name);
    let retire = format!("retire the release with `kubectl delete {kind} -n {namespace} -l owner=helm,name={word}`");
    let text = format!("objects of the Helm release {name} are adopted, and `helm uninstall` would still delete them");
    let warning = Diagnostic::warning(text);
    Some(if is_taken_over {
        warning.hint(format!("after this apply, {retire}"))
    } else {
        let note = format!("its other objects stay; `helm get manifest {word} -n {namespace}` lists them");
        warning.note(note).hint(format!("once each of those is adopted or deleted, {retire}"))
    })
}
