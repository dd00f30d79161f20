//! What an included document says of its objects, and what it may not deploy.

use std::collections::BTreeSet;

use windlass_import::{Ancestor, App, Grant, Tool};
use windlass_manifest::{Diagnostic, ErrorKind, Object, ObjectId};
use windlass_plan::{Included, KindInfo, defined_by, is_in_crds_folder};
use windlass_render::Rendered;
use windlass_render::kustomize::is_cluster_scoped;

use super::{Preparer, Problems, remove_objects};
use crate::{Clusters, Location, Unit};

const HOOK: &str = "helm.sh/hook";

/// What must be known of the app once its document is gone.
pub(super) fn for_record(app: &App) -> Included {
    let name = |ancestor: Ancestor| ancestor.document.to_string();
    Included {
        lineage: app.lineage().map(name).collect(),
        kept_with: app.lineage().skip(1).filter(|it| it.is_kept).map(name).collect(),
        controller: app.controller.clone(),
        cluster: app.cluster.clone(),
        account: app.service_account.as_ref().map(|account| account.user()),
        outlives_its_document: app.outlives_its_document,
        is_by_hand: app.lineage().any(|it| it.is_by_hand),
    }
}

/// Brings the rendered objects in line with the settings of their document.
pub(super) fn adjust(app: &App, rendered: &mut Rendered) {
    if app.tool == Tool::Flux {
        // A parent often gives all its children the same patches, for whatever they may have.
        rendered.warnings.retain(|warning| warning.kind != ErrorKind::UnusedPatch);
    }
    let behaviour = &app.behaviour;
    let switched_off = match (behaviour.no_hooks_on_install, behaviour.no_hooks_on_upgrade) {
        (true, false) => Some("-install"),
        (false, true) => Some("-upgrade"),
        _ => None,
    };
    for object in rendered.objects.iter_mut().chain(rendered.alternates.values_mut()) {
        if let Some((events, ending)) = object.annotation(HOOK).zip(switched_off) {
            let kept: Vec<_> = events.split(',').map(str::trim).filter(|event| !event.ends_with(ending)).collect();
            let kept = kept.join(",");
            object.set_at(&["metadata", "annotations", HOOK], kept);
        }
        if behaviour.keeps_crds_on_upgrade && is_in_crds_folder(object) {
            object.set_at(&["metadata", "annotations", "kustomize.toolkit.fluxcd.io/ssa"], "IfNotPresent");
        }
    }
    remove_objects(rendered, |object| switched_off.is_some() && object.annotation(HOOK) == Some(""));

    let is_rendered = |namespace: &&Object| rendered.objects.iter().any(|object| object.id() == namespace.id());
    let namespace = app.managed_namespace.as_ref().filter(|namespace| !is_rendered(namespace));
    rendered.objects.extend(namespace.cloned());
    for document in rendered.objects.iter().filter(|object| Tool::deploys(object) && Tool::of(object) == Some(app.tool))
    {
        let text = format!("{} is applied as an object, and only {} acts on it", document.id(), app.tool.name());
        let hint = "documents are followed into charts in git, and not into those of a repository or a registry";
        rendered.warnings.push(Diagnostic::warning(text).at(document.position).hint(hint));
    }
}

/// Refuses the objects that the unit's AppProject does not allow.
pub(super) fn check_limits(
    unit: &Unit,
    Location { cluster, app }: &Location,
    objects: &[Object],
) -> Result<(), Problems> {
    let Some(included) = &unit.included else { return Ok(()) };
    let Some(limits) = &included.limits else { return Ok(()) };
    let catalog = cluster.catalog();
    let is_namespaced = |object: &Object| {
        let kind = object.group_kind();
        let definition = || objects.iter().find(|other| defined_by(other).as_ref() == Some(&kind));
        let served = catalog.kinds.get(&kind).map(|info| info.namespaced);
        served.or_else(|| Some(KindInfo::from_crd(definition()?).namespaced)).unwrap_or(!is_cluster_scoped(object))
    };
    let mut problems = Vec::new();
    for object in objects.iter().filter(|object| included.managed_namespace.as_ref() != Some(object)) {
        let namespace = if is_namespaced(object) { object.namespace_or(&app.namespace) } else { "" };
        problems.extend(limits.check(&ObjectId { namespace: namespace.into(), ..object.id() }).err());
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

impl Clusters {
    /// Refuses a document that an impersonated account above it could not have created, or that refers to such an object.
    ///
    /// No document is applied, so the cluster would not say. A tenant could then declare one with another account.
    pub async fn check_grants(&self, grants: &[Grant]) -> Result<(), Diagnostic> {
        for Grant { account, context, document } in BTreeSet::from_iter(grants) {
            let cluster = self.get_as(context.as_deref(), Some(&account.user())).await?;
            let resource = format!("{}s", document.kind.to_lowercase()).replace("repositorys", "repositories");
            if cluster.may("create", &document.group, &resource, &document.namespace).await != Some(true) {
                let text =
                    format!("{document:#} is given by a document whose account, {}, may not create it", account.user());
                let hint = format!("let that account create {resource} there, as the controller would need");
                return Err(Diagnostic::error(text).hint(hint));
            }
        }
        Ok(())
    }
}

impl Preparer<'_> {
    pub(super) async fn check_grants(&self, unit: &Unit) -> Result<(), Diagnostic> {
        let Some(app) = &unit.included else { return Ok(()) };
        self.clusters.check_grants(&app.grants).await.map_err(|problem| problem.at(unit.position))
    }
}
