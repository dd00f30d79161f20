//! Turns rendered objects into what is wanted of one cluster: identities, schemas and roles.

mod canaries;
mod digest;
mod item;
mod resolver;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use canaries::CanaryAdditions;
pub use canaries::CanaryInputs;
pub(crate) use item::Item;
use resolver::Resolver;
use windlass_health::HealthRules;
use windlass_manifest::{Diagnostic, Object, ObjectId, Severity, Text};
use windlass_rollout::{is_canary, is_template};

use crate::input::catalog::{Catalog, Schemas};
use crate::input::charts::Charts;
use crate::input::directives::{self, ARGO_HOOKS, Role};
use crate::input::kinds::{REPLICAS, rolls_pods};
use crate::input::manifests::Manifests;
use crate::input::mirror::Mirror;
use crate::input::origin::is_from_chart;
use crate::input::project_context::ProjectContext;
use crate::record::helm_release::HelmRelease;
use crate::record::marks::App;

/// The manifests of an app, resolved against one cluster.
#[derive(Default)]
pub struct Desired {
    pub(crate) items: Vec<Item>,
    /// Objects that the manifests name but that are not applied. They are not pruned either.
    pub(crate) set_aside: Vec<Object>,
    pub(crate) additions: CanaryAdditions,
    pub(crate) secret_values: BTreeSet<String>,
    /// The newest revision has these manifests, and other secret values. It is to be stored again.
    pub has_other_masks: bool,
    pub may_have_looked_up: bool,
    /// See [`Manifests::no_validate`].
    no_validate: bool,
    /// See [`Manifests::skips_crds`].
    pub(crate) skips_crds: bool,
    /// See [`Manifests::may_be_empty`].
    pub(crate) may_be_empty: bool,
    /// The release that the app is taking over. Only a chart does that: other sources may have its name by chance.
    pub(crate) helm_release: Option<Arc<HelmRelease>>,
    pub(crate) charts: Charts,
    /// The objects whose names are generated, without their namespaces, each with the part of its name that stays.
    pub(crate) generated_names: HashMap<ObjectId, String>,
    pub(crate) project_context: Option<ProjectContext>,
    pub(crate) health_rules: HealthRules,
    /// The ids of the mirrors' copies.
    mirror_ids: Vec<ObjectId>,
    /// See [`Manifests::expected`].
    pub(crate) expected: Vec<Object>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Desired {
    pub fn new(manifests: &Manifests, app: &App, catalog: &Catalog, schemas: &Schemas) -> Self {
        let mut desired = Self {
            secret_values: manifests.secret_values.clone(),
            may_have_looked_up: manifests.may_have_looked_up,
            no_validate: manifests.no_validate,
            skips_crds: manifests.skips_crds,
            may_be_empty: manifests.may_be_empty,
            helm_release: manifests.helm_release.clone().filter(|_| manifests.objects.iter().any(is_from_chart)),
            charts: manifests.charts.clone(),
            generated_names: manifests.generated_names(),
            project_context: manifests.project_context.clone(),
            health_rules: manifests.health_rules.clone(),
            expected: manifests.expected.clone(),
            ..Self::default()
        };
        desired.mirror_ids = desired.mirrors().iter().map(|mirror| mirror.copy_id(app)).collect();

        let resolver = Resolver::new(manifests, app, catalog, schemas);
        let has_canary = manifests.objects.iter().any(is_canary);
        for (index, object) in manifests.objects.iter().enumerate() {
            desired.diagnostics.extend(misspelt_hook(object));
            let kind = resolver.kind_of(object);
            let manifest = resolver.with_namespace_settled(object, kind.as_ref().ok());
            // With no Argo Rollouts in the cluster, a template can only be meant for a Canary.
            let is_only_read = is_canary(object) || (has_canary && kind.is_err() && is_template(object));
            if is_only_read || directives::role(object) == Role::Skipped {
                desired.set_aside.push(manifest);
                continue;
            }
            let item = match kind {
                Ok(kind) => {
                    let alternate = manifests.alternates.get(&index);
                    let settled = alternate.and_then(|_| manifests.settled(index));
                    let generated = alternate.zip(settled.as_ref()).map(<[_; 2]>::from);
                    resolver.item(manifest.clone(), generated, kind, &mut desired.diagnostics)
                }
                Err(error) => Err(vec![error]),
            };
            match item {
                Ok(item) => desired.items.push(item),
                Err(errors) if directives::role(object).is_only_for_rollback() => {
                    desired.diagnostics.extend(errors.into_iter().map(left_out_of_rollbacks));
                    desired.set_aside.push(manifest);
                }
                Err(mut errors) => {
                    desired.diagnostics.append(&mut errors);
                    desired.set_aside.push(manifest);
                }
            }
        }
        desired.drop_duplicates();
        desired
    }

    pub fn has_renderings(&self) -> bool {
        !self.charts.is_empty()
    }

    /// Whether a container has one name twice in its `env`.
    pub fn repeats_env_names(&self) -> bool {
        self.items.iter().any(|item| crate::steps::overridden_env::is_in(&item.prepared.object))
    }

    /// Keeps what a deletion needs of a stored revision.
    pub fn into_delete_hooks(mut self) -> Self {
        self.items.retain(|item| item.role.triggers().iter().any(|trigger| trigger.phase.is_of_deletion()));
        Self {
            items: self.items,
            secret_values: self.secret_values,
            health_rules: self.health_rules,
            project_context: self.project_context,
            ..Self::default()
        }
    }

    /// The objects that have to be looked up in the cluster, each with the version of its manifest.
    pub fn objects(&self) -> impl Iterator<Item = (&ObjectId, &str)> {
        let mirrors = self.mirror_ids.iter().map(|id| (id, "v1"));
        self.planned_items().map(|item| (&item.id, item.manifest.version())).chain(mirrors)
    }

    /// The namespaces in which an autoscaler could be in charge of one of our objects.
    pub fn scalable_namespaces(&self) -> BTreeSet<Text> {
        let mut namespaces = BTreeSet::new();
        for item in &self.items {
            let is_scalable = rolls_pods(&item.id) || item.manifest.at(&REPLICAS).is_some();
            if is_scalable && !item.id.namespace.is_empty() {
                namespaces.insert(item.id.namespace.clone());
            }
        }
        namespaces
    }

    pub(crate) fn mirrors(&self) -> &[Mirror] {
        self.project_context.as_ref().map_or(&[], |project| &project.mirrors)
    }

    /// The items that are no hooks.
    pub(crate) fn ordinary_items(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|item| item.is_ordinary())
    }

    /// Every manifest, whether it is applied or set aside.
    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Object> {
        self.items.iter().map(|item| &item.manifest).chain(&self.set_aside)
    }

    /// The manifests as a revision stores them, so that a rollback plans the same again and makes no new password.
    pub(crate) fn to_store(&self) -> Manifests {
        let mut stored = Manifests {
            objects: self.manifests().cloned().collect(),
            secret_values: self.secret_values.clone(),
            may_have_looked_up: self.may_have_looked_up,
            no_validate: self.no_validate,
            skips_crds: self.skips_crds,
            may_be_empty: self.may_be_empty,
            helm_release: self.helm_release.clone(),
            charts: self.charts.clone(),
            project_context: self.project_context.clone(),
            health_rules: self.health_rules.clone(),
            ..Manifests::default()
        };
        for (index, item) in self.items.iter().enumerate() {
            if let Some([alternate, settled]) = &item.generated {
                stored.alternates.insert(index, alternate.clone());
                stored.applied.insert(index, settled.clone());
            }
        }
        stored
    }

    /// Whether a Workload has generated any of the manifests. Those carry labels of ours, and nothing else does.
    pub(crate) fn has_workloads(&self) -> bool {
        let mut labels = self.manifests().flat_map(|object| object.entries_at(&["metadata", "labels"]));
        labels.any(|(key, _)| key.starts_with("windlass.dev/"))
    }

    /// Keeps the first of the items that define one object, and refuses them if they differ.
    ///
    /// Only here is it known that an object without a namespace is the same as one with the default.
    fn drop_duplicates(&mut self) {
        let mut kept_by_id: HashMap<ObjectId, Vec<usize>> = HashMap::new();
        for item in std::mem::take(&mut self.items) {
            let same_id = kept_by_id.entry(item.id.clone()).or_default();
            let mut earlier = same_id.iter().map(|index| &self.items[*index]);
            match earlier.find(|earlier| !item.id.name.is_empty() && !may_share_a_name(earlier, &item)) {
                Some(first) if first.manifest == item.manifest => {}
                Some(first) => self.diagnostics.push(defined_twice(first, &item)),
                None => {
                    let index = self.items.len();
                    // Whoever looks for an object by its id finds the lasting one first.
                    let place = same_id.first().copied().filter(|_| item.is_ordinary()).unwrap_or(index);
                    same_id.push(index);
                    self.items.push(item);
                    self.items.swap(place, index);
                }
            }
        }
    }
}

/// Hooks that never run at the same point may have one name, and so may a hook of Helm's and an ordinary object.
fn may_share_a_name(first: &Item, second: &Item) -> bool {
    let is_namesake = |hook: &Item, other: &Item| other.is_ordinary() && directives::is_helm_hook(&hook.manifest);
    first.role.is_apart_from(&second.role) || is_namesake(first, second) || is_namesake(second, first)
}

fn defined_twice(first: &Item, second: &Item) -> Diagnostic {
    let elsewhere = first.manifest.position.map_or_else(|| "elsewhere".into(), |position| format!("at {position}"));
    let hint = if first.is_ordinary() == second.is_ordinary() {
        "remove one, or rename it"
    } else {
        "a hook of Argo CD's may not have the name of an ordinary object; rename it"
    };
    Diagnostic::error(format!("{:#} is defined twice, in different ways", second.id))
        .at(second.manifest.position)
        .note(format!("the other definition is {elsewhere}"))
        .hint(hint)
}

/// Turns an error in a rollback hook into a warning, since it keeps no release from working.
fn left_out_of_rollbacks(error: Diagnostic) -> Diagnostic {
    Diagnostic { severity: Severity::Warning, ..error }.note("it is a rollback hook, and no rollback will run it")
}

fn misspelt_hook(object: &Object) -> Option<Diagnostic> {
    let unknown = directives::unknown_hook(object)?;
    let effect = if directives::role(object) == Role::Skipped { ", so the object is never applied" } else { "" };
    let warning = Diagnostic::warning(format!("{}: `{unknown}` is not a kind of hook{effect}", object.id()));
    Some(warning.at(object.position).suggest(unknown, ARGO_HOOKS))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_manifest::{ErrorKind, GroupKind};

    use super::*;
    use crate::input::catalog::KindInfo;

    #[test]
    fn what_a_caller_may_act_on_has_a_kind() {
        let info = KindInfo { namespaced: true, versions: vec!["v1".into()], ..KindInfo::default() };
        let catalog = Catalog { kinds: [(GroupKind::new("", "Widget"), info)].into(), ..Catalog::default() };
        let schema = json!({"type": "object", "properties": {"size": {"type": "string"}}});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "spec": {"group": "example.com", "names": {"kind": "Gadget"},
                "versions": [{"name": "v1", "served": true, "schema": {"openAPIV3Schema": schema}}]}});
        for (api_version, kind, name, want) in [
            ("v1", "Gizmo", "a", ErrorKind::KindNotServed),
            ("v2", "Widget", "a", ErrorKind::KindNotServed),
            ("example.com/v1", "Gadget", "a", ErrorKind::UnknownField),
            ("v1", "Widget", "..", ErrorKind::Other),
        ] {
            let lenient = json!({"argocd.argoproj.io/sync-options": "Validate=false"});
            let object = json!({"apiVersion": api_version, "kind": kind, "colour": "red",
                "metadata": {"name": name, "annotations": lenient}});
            let manifests =
                Manifests { objects: vec![object.into()], expected: vec![crd.clone().into()], ..Manifests::default() };
            let desired = Desired::new(&manifests, &App::new("app", "shop").unwrap(), &catalog, &Schemas::new());
            let kinds: Vec<_> = desired.diagnostics.iter().map(|diagnostic| diagnostic.kind).collect();
            assert_eq!(kinds, [want], "{api_version} {kind}");
        }
    }
}
