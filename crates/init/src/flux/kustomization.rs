//! One Kustomization as an app.

use windlass_manifest::{Node, Object, yaml};

use super::source::{Place, Sources};
use super::{Obstacle, ignored, unsupported};
use crate::app::App;
use crate::controller::Controller;
use crate::fields::{Fields, is_blank, is_encrypted, map, when};
use crate::paths;

const CARRIED: &str = "sourceRef path targetNamespace namePrefix nameSuffix commonMetadata patches images components \
    patchesStrategicMerge patchesJson6902 ignoreMissingComponents postBuild dependsOn prune wait healthChecks force \
    healthCheckExprs timeout suspend decryption";
/// These concern only the controller's own work.
const ROUTINE: &str = "interval retryInterval validation deletionPolicy";

pub fn convert(sources: &Sources, document: &Object) -> Result<App, Obstacle> {
    let spec = document.field("spec");
    if spec.has("kubeConfig") {
        return unsupported("spec.kubeConfig sends it to another cluster");
    }
    if is_encrypted(&spec) {
        return unsupported("it is encrypted; move its secret values into a Secret under substituteFrom");
    }
    let mut app = App { yields_name: true, ..App::of(document) };
    app.names.insert(1, format!("{}-manifests", document.name()));
    let place = sources.locate(document, &spec.field("sourceRef"), &spec.text("path"), &mut app)?;
    let mut source = place.source(sources.repository);
    let mut added = map([
        ("namespace", spec.field("targetNamespace")),
        ("namePrefix", spec.field("namePrefix")),
        ("nameSuffix", spec.field("nameSuffix")),
        ("patches", patches(&spec).into()),
        ("images", spec.field("images")),
        ("components", spec.field("components")),
    ]);
    add_metadata(&mut added, &spec.field("commonMetadata"));
    match &place {
        Place::Here { path, .. } if !path.exists() => return unsupported("its path does not exist here"),
        Place::Here { path, .. } => {
            if let Some(components) = added.get_mut("components").and_then(Node::as_list_mut) {
                let exists = |it: &Node| paths::join(path, it.as_str().unwrap_or_default()).exists();
                components.retain(|it| !spec.is_on("ignoreMissingComponents") || exists(it));
            }
        }
        Place::Git { .. } => app.assume_unseen(),
    }
    source.put("directory", map([("flux", true.into())]));
    let rules = sources.find(document, &spec.field("sourceRef")).map(|it| it.text("spec.ignore")).unwrap_or_default();
    match &place {
        Place::Here { path, .. } => ignored::leave_out(&sources.repository.root, path, &rules, &mut source, &mut app),
        Place::Git { path, .. } => ignored::keep_listed(path, &rules, &mut source, &mut app),
    }
    source.put("kustomize", added);
    app.sources.push(source);
    app.fields = map([
        ("namespace", spec.field("targetNamespace")),
        ("prune", when(!spec.is_on("prune"), false)),
        ("wait", when(!spec.is_on("wait") && !spec.has("healthChecks"), false)),
        ("replaceImmutable", when(spec.is_on("force"), true)),
        ("timeout", spec.field("timeout")),
        ("health", spec.field("healthCheckExprs")),
    ]);
    if matches!(place, Place::Git { .. }) && !spec.has("targetNamespace") {
        app.fields.put("namespace", when(document.namespace() != "flux-system", document.namespace()));
    }
    app.notes.lose_unknown(document, "spec", &format!("{CARRIED} {ROUTINE}"));
    app.notes.lose_unknown(document, "spec.postBuild", "substitute substituteFrom");
    app.notes.lose_unknown(document, "spec.decryption", "provider secretRef");
    if spec.has("decryption") {
        app.assume_once(
            "SOPS",
            None,
            "`plan` and `apply` decrypt with your own keys, and not with those in the cluster",
        );
    }
    if spec.is_on("suspend") {
        app.disable("it is suspended");
    }
    Ok(app)
}

/// The `patches` of a Kustomization or a post-renderer, with those of the two older fields in the same form.
pub fn patches(spec: &Node) -> Vec<Node> {
    let text = |patch: &Node| Node::from(yaml::write_all([patch]));
    let merges = spec.list("patchesStrategicMerge").iter().map(|patch| map([("patch", text(patch))]));
    let operations = spec.list("patchesJson6902").iter();
    let operations = operations.map(|it| map([("patch", text(&it.field("patch"))), ("target", it.field("target"))]));
    merges.chain(spec.list("patches").iter().cloned()).chain(operations).collect()
}

/// Patches for Flux's documents have done their work once those are skipped.
pub fn drop_idle_patches(source: &mut Node, kept: &[Object]) {
    let Some(added) = source.get_mut("kustomize") else { return };
    let is_idle = |patch: &Node| {
        let kind = patch.text("target.kind");
        matches!(kind.as_str(), "Kustomization" | "HelmRelease")
            && !kept.iter().any(|it| it.kind() == kind && Controller::of(it).is_some())
    };
    let busy: Vec<Node> = added.list("patches").iter().filter(|patch| !is_idle(patch)).cloned().collect();
    added.remove_at(&["patches"]);
    added.put("patches", busy);
    if is_blank(added) {
        source.remove_at(&["kustomize"]);
    }
}

/// Labels and annotations for the objects' own metadata. `commonAnnotations` would reach the pods, and restart them.
pub fn add_metadata(overlay: &mut Node, metadata: &Node) {
    if metadata.has("labels") {
        overlay.put("labels", vec![map([("pairs", metadata.field("labels"))])]);
    }
    if metadata.has("annotations") {
        let transformer = map([
            ("apiVersion", "builtin".into()),
            ("kind", "AnnotationsTransformer".into()),
            ("metadata", map([("name", "common-metadata".into())])),
            ("annotations", metadata.field("annotations")),
            ("fieldSpecs", vec![map([("path", "metadata/annotations".into()), ("create", true.into())])].into()),
        ]);
        overlay.put("transformers", vec![Node::from(yaml::write_all([&transformer]))]);
    }
}
