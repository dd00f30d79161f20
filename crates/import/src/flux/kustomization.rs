//! One Kustomization as an app.

use std::collections::BTreeMap;

use serde::Deserialize;
use windlass_formats::Written;
use windlass_formats::project::{HealthEntry, VarsFrom};
use windlass_formats::values::{DnsLabel, Scalar};
use windlass_manifest::{Node, Object};

use super::source::{Artifact, Reference};
use super::{Flux, Lockdown, duration, identity_of, overlay, read_as_flux};
use crate::reader::{source_at, within};
use crate::walk::{Around, Visit};
use crate::{Problems, nodes};

const FIELDS: &str = "sourceRef path targetNamespace namePrefix nameSuffix commonMetadata patches images components \
    patchesStrategicMerge patchesJson6902 ignoreMissingComponents buildMetadata postBuild dependsOn prune wait \
    healthChecks healthCheckExprs force timeout suspend decryption serviceAccountName kubeConfig deletionPolicy \
    interval retryInterval validation";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    source_ref: Written<Reference>,
    path: String,
    target_namespace: String,
    common_metadata: overlay::CommonMetadata,
    components: Vec<Written<String>>,
    ignore_missing_components: bool,
    post_build: PostBuild,
    prune: bool,
    wait: bool,
    force: bool,
    /// It is read before the rest, and is here only so that a value of another type is refused.
    #[serde(rename = "suspend")]
    _suspend: bool,
    health_checks: Vec<Reference>,
    health_check_exprs: Vec<Written<HealthEntry>>,
    timeout: Option<Written<String>>,
    service_account_name: String,
    deletion_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PostBuild {
    substitute: BTreeMap<String, Scalar>,
    substitute_from: Vec<Written<VarsFrom>>,
}

impl Flux<'_> {
    pub(super) fn kustomization(
        &self,
        document: &Object,
        around: &Around<Lockdown>,
        visit: &mut Visit<()>,
    ) -> Result<(), Problems> {
        let spec: Written<Spec> = nodes::spec(document)?;
        let app = &mut visit.app;
        app.warnings = nodes::unknown_fields(document, &["spec"], FIELDS);
        app.service_account = identity_of(document, &spec.service_account_name, around.setup)?;
        app.behaviour.no_prune = !spec.prune;
        app.behaviour.no_wait = !spec.wait && spec.health_checks.is_empty();
        app.behaviour.replace_immutable = spec.force;
        app.behaviour.timeout = spec.timeout.as_ref().map(duration).transpose()?;
        app.health = spec.health_check_exprs.clone();
        app.outlives_its_document |= match spec.deletion_policy.as_str() {
            "" | "MirrorPrune" => !spec.prune,
            policy => policy == "Orphan",
        };
        app.vars = spec.post_build.substitute.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect();
        app.vars_from = spec.post_build.substitute_from.clone();
        for from in &mut app.vars_from {
            from.value.namespace = Some(DnsLabel(document.namespace().into()));
        }

        let artifact = self.artifact(document, &spec.source_ref, &spec.path, around, app)?;
        let mut source = read_as_flux(source_at(&artifact.place, &artifact.path), artifact.ignore.clone());
        source.kustomize = nodes::any_map(self.overlay_of(&spec, &artifact)?);
        spec.common_metadata.apply_to(&mut source);
        source.imported.forbids_remote_bases = around.setup.forbids_remote_bases();
        let position = spec.node.get("path").and_then(|path| path.position);
        app.sources = vec![Written::at(source, position.or(document.position))];

        let sight = self.reader.look(app)?;
        let variables = self.variables(around.pool, app);
        self.take_apart(&sight, visit, |given| variables.replace_in(given));
        variables.check(&visit.own)
    }

    fn overlay_of(&self, spec: &Written<Spec>, artifact: &Artifact) -> Result<Node, Problems> {
        let mut components = spec.components.clone();
        if spec.ignore_missing_components {
            let folder = self.reader.folder(&artifact.place)?;
            components.retain(|it| it.contains("://") || folder.locate(&within(artifact.path.join(&it.value))).is_ok());
        }
        let added = nodes::map([
            ("namespace", spec.target_namespace.as_str().into()),
            ("namePrefix", nodes::field(&spec.node, "namePrefix")),
            ("nameSuffix", nodes::field(&spec.node, "nameSuffix")),
            ("buildMetadata", nodes::field(&spec.node, "buildMetadata")),
            ("components", Vec::from_iter(components.into_iter().map(|component| component.node)).into()),
        ]);
        let mut overlay = overlay::patches_and_images(&spec.node);
        for (key, value) in added.entries_at(&[]) {
            overlay.set_at(&[key], value.clone());
        }
        Ok(overlay)
    }
}
