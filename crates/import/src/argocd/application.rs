//! One Application as an app.

use std::sync::Arc;

use serde::Deserialize;
use windlass_appset::Sync;
use windlass_formats::Written;
use windlass_formats::project::{IgnoreDifferences, field_pattern};
use windlass_formats::values::AnyMap;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_render::kustomize::is_cluster_scoped;

use super::clusters::Clusters;
use super::projects::{self, Claim, Limits};
use super::source::{Sources, Wanted};
use super::{ArgoCd, Heritage, Setup};
use crate::nodes::{self, given};
use crate::walk::{Around, Child, Visit};
use crate::{App, Hold, Problems};

const KNOWN_FIELDS: [(&[&str], &str); 3] = [
    (
        &["spec"],
        "source sources sourceHydrator destination project syncPolicy ignoreDifferences revisionHistoryLimit info",
    ),
    (&["spec", "syncPolicy"], "automated syncOptions managedNamespaceMetadata retry"),
    (&["spec", "syncPolicy", "automated"], "enabled prune selfHeal allowEmpty"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub project: String,
    source: Option<Written<Wanted>>,
    sources: Vec<Written<Wanted>>,
    source_hydrator: Option<Hydrator>,
    pub destination: Written<Destination>,
    sync_policy: SyncPolicy,
    ignore_differences: Vec<Written<IgnoreDifferences>>,
}

/// Argo CD would commit what it renders from the dry source, and sync that. Here it is rendered and applied at once.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hydrator {
    dry_source: Written<Wanted>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Destination {
    name: String,
    server: String,
    pub namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SyncPolicy {
    automated: Option<Automated>,
    sync_options: Vec<String>,
    managed_namespace_metadata: Option<Written<AnyMap>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Automated {
    enabled: Option<bool>,
    prune: bool,
    self_heal: bool,
    allow_empty: bool,
}

impl ArgoCd<'_> {
    /// Gives the app the cluster of its destination, whatever else may be wrong with the document.
    pub(super) fn place(&self, app: &mut App, child: &Child<Heritage>, clusters: &Clusters) {
        let text = |field| child.document().str_at(&["spec", "destination", field]).unwrap_or_default();
        let Ok(cluster) = clusters.find(text("name"), text("server"), child.elsewhere.as_deref()) else {
            // Its place is not known, so it must not seem to be on Argo CD's own cluster.
            app.cluster = given(text("name")).or(given(&windlass_fetch::address::shown(text("server"))));
            app.context = app.cluster.clone();
            return;
        };
        if cluster.context.is_some() {
            (app.cluster, app.context) = (Some(cluster.name.clone()), cluster.context.clone());
        } else if app.cluster.is_none() {
            let declared = self.reader.request.clusters.iter().find(|it| *it.name == cluster.name);
            (app.cluster, app.context) =
                declared.map_or((None, None), |it| (Some(it.name.value.clone()), it.context.clone()));
        }
    }

    pub(super) fn application(
        &self,
        child: &Child<Heritage>,
        around: &Around<Setup>,
        visit: &mut Visit<Heritage>,
    ) -> Result<(), Problems> {
        let document = child.document();
        let spec: Written<Spec> = nodes::spec(document)?;
        let Setup { clusters, settings } = around.setup;
        let app = &mut visit.app;
        app.warnings =
            KNOWN_FIELDS.iter().flat_map(|(path, known)| nodes::unknown_fields(document, path, known)).collect();
        spec.sync_policy.apply_to(app, child.heritage.sync);

        let Destination { name, server, namespace } = &spec.destination.value;
        let cluster = clusters.find(name, server, child.elsewhere.as_deref());
        let cluster = cluster.map_err(|problem| problem.at(spec.destination.position()))?;
        let elsewhere = cluster.context.as_ref().map(|_| cluster.name.clone());

        let wanted = spec.wanted()?;
        let repositories = wanted.iter().map(|source| source.repo_url.as_str()).collect();
        self.apply_project(&Claim { application: document, repositories, cluster, namespace }, around, app)?;
        app.ignore_differences = ignored(&spec.ignore_differences, settings.ignored_differences()?)?;
        app.sources = Sources { reader: self.reader, settings, document, spec: &spec, all: wanted }.convert()?;

        let sight = self.reader.look(app)?;
        let excluded = settings.excluded(&sight.objects, &cluster.known_as.server)?;
        self.take_apart(&sight, elsewhere, visit);
        for source in &mut visit.app.sources {
            source.value.skip.extend(excluded.iter().cloned());
        }
        let checked = check_objects(&visit.app, &sight.objects);
        if checked.is_err() {
            // What a tenant may not create must neither deploy anything nor widen its own limits.
            visit.children.clear();
            visit.referable.clear();
        }
        Ok(checked?)
    }

    fn apply_project(&self, claim: &Claim, around: &Around<Setup>, app: &mut App) -> Result<(), Problems> {
        let name = projects::named_by(claim.application);
        let Some(mut limits) = Limits::of(name, claim.cluster, around.pool, &self.written.objects)? else {
            return Ok(());
        };
        app.warnings.extend(limits.admit(claim, around.pool)?);
        if limits.has_window(claim) {
            app.hold.get_or_insert(Hold::ByHand("its AppProject has a sync window".into()));
        }
        if around.setup.settings.impersonates() {
            app.service_account = limits.account(claim.namespace, claim.application.namespace())?;
        }
        app.limits = Some(Arc::new(limits));
        Ok(())
    }
}

impl Spec {
    fn wanted(&self) -> Result<&[Written<Wanted>], Diagnostic> {
        if !self.sources.is_empty() {
            return Ok(&self.sources);
        }
        let single = self.source_hydrator.as_ref().map(|it| &it.dry_source).or(self.source.as_ref());
        single.map(std::slice::from_ref).ok_or_else(|| Diagnostic::error("this Application has no source"))
    }
}

impl SyncPolicy {
    /// `sync` is what a set says of an Application that it has generated.
    fn apply_to(&self, app: &mut App, sync: Option<Sync>) {
        let has = |option: &str| self.sync_options.iter().any(|it| it == option);
        let automated = self.automated.unwrap_or_default();
        let by_hand = match sync.unwrap_or(Sync::ByItsPolicy) {
            Sync::ByItsPolicy if self.automated.is_none() || automated.enabled == Some(false) => {
                Some("it is synced by hand")
            }
            Sync::ByItsPolicy => None,
            Sync::InNoStep => Some("no step of its set's RollingSync selects it"),
            Sync::InStep { step, is_by_hand } => {
                app.step = step;
                is_by_hand.then_some("its step of RollingSync is synced by hand")
            }
        };
        app.hold = app.hold.take().or(by_hand.map(|reason| Hold::ByHand(reason.into())));
        app.may_be_empty = automated.allow_empty;
        app.outlives_its_document |= self.sync_options.iter().any(|option| super::forbids_removal(option));
        app.behaviour.no_prune = !automated.prune || has("Prune=false") || has("Prune=confirm");
        app.behaviour.prunes_if_confirmed = app.behaviour.no_prune && !has("Prune=false");
        app.behaviour.leaves_drift = !automated.self_heal;
        app.behaviour.no_validate = has("Validate=false");
        app.behaviour.replace_immutable = has("Force=true");
        let metadata =
            self.managed_namespace_metadata.as_ref().map(|it| &it.node).filter(|_| has("CreateNamespace=true"));
        app.managed_namespace =
            metadata.zip(app.namespace.as_deref()).map(|(metadata, name)| namespace(name, metadata));
    }
}

/// Argo CD never deletes a namespace that it has created for an Application.
fn namespace(name: &str, metadata: &Node) -> Object {
    let fields = [("labels", nodes::field(metadata, "labels")), ("annotations", nodes::field(metadata, "annotations"))];
    let mut object =
        nodes::map([("apiVersion", "v1".into()), ("kind", "Namespace".into()), ("metadata", nodes::map(fields))]);
    object.set_at(&["metadata", "name"], name);
    object.set_at(&["metadata", "annotations", "argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
    Object(Node { position: metadata.position, ..object })
}

fn ignored(
    own: &[Written<IgnoreDifferences>],
    mut rules: Vec<Written<IgnoreDifferences>>,
) -> Result<Vec<Written<IgnoreDifferences>>, Diagnostic> {
    for rule in own {
        let mut rule = rule.clone();
        // Without a group, the rule is for the core group. Without a name or a namespace, it is for any.
        rule.value.group.get_or_insert_default();
        rule.value.name.take_if(|name| name.is_empty());
        rule.value.namespace.take_if(|namespace| namespace.is_empty());
        rules.push(rule);
    }
    for rule in &mut rules {
        // A pointer without its slash matches nothing in Argo CD.
        rule.value.json_pointers.retain(|pointer| pointer.starts_with('/'));
        if let Some(expression) = rule.jq_path_expressions.iter().find(|it| field_pattern(it).is_none()) {
            let problem = expression.error("this is no plain jq path, so its fields could not be left alone");
            return Err(problem.hint("write it with fields, indexes, `[]` and `select(.name == \"a\")`"));
        }
    }
    Ok(rules)
}

/// Holds the objects against the limits, as far as their scope can be told without a cluster.
///
/// The plan checks the rest, but never sees Argo CD's own documents.
fn check_objects(app: &App, objects: &[Object]) -> Result<(), Diagnostic> {
    let Some(limits) = &app.limits else { return Ok(()) };
    for object in objects {
        let namespace = match object.group() {
            _ if is_cluster_scoped(object) => "",
            group if group.contains('.') && !super::is_document(object) && !super::is_setting(object) => continue,
            _ => object.namespace_or(app.namespace.as_deref().unwrap_or_default()),
        };
        limits.check(&ObjectId { namespace: namespace.into(), ..object.id() })?;
    }
    Ok(())
}
