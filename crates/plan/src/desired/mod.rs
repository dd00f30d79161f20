//! Turns rendered objects into what is wanted of one cluster: identities, schemas and roles.

mod resolver;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use resolver::Resolver;
use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId, Text};
use windlass_merge::{Prepared, Schema};
use windlass_rollout::{is_canary, is_template};

use crate::canary::Additions;
use crate::directives::{self, ARGO_HOOKS, Role};
use crate::kinds::is_secret;
use crate::mirror::Mirror;
use crate::volatile::Volatile;
use crate::{App, AppKey, Catalog, KindInfo, ManifestsDigest, Neighbours, ProjectContext, Redactor, digest, manifest};

/// The result of a render. It is also the stored format of a revision.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifests {
    pub objects: Vec<Object>,
    /// By index into `objects`: a second rendering, where that came out differently.
    pub alternates: BTreeMap<usize, Object>,
    /// For the same objects of a stored revision: with the random values that were applied, not those rendered.
    pub applied: BTreeMap<usize, Object>,
    /// What came from SOPS or from a Secret, in whatever object it has landed.
    #[serde(default, rename = "secretValues", skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_values: BTreeSet<String>,
    /// A chart has run with access to the cluster, and may have put the values of its Secrets anywhere.
    #[serde(default, rename = "mayHaveLookedUp", skip_serializing_if = "std::ops::Not::not")]
    pub may_have_looked_up: bool,
    #[serde(skip)]
    pub project_context: Option<ProjectContext>,
    /// What the apps that this one depends on will have written by the time that its plan is executed.
    #[serde(skip)]
    pub expected: Vec<Object>,
}

impl Manifests {
    pub fn set_neighbours(&mut self, neighbours: Neighbours) {
        self.project_context.iter_mut().for_each(|it| it.neighbours = neighbours.clone());
    }

    /// Whoever prints the names of the objects must mask these.
    pub fn secrets_in_names(&self, app: &App) -> BTreeSet<String> {
        crate::secrets::in_names(self.secret_values.iter(), self.objects.iter().map(Object::id), app)
    }
}

/// The cluster's schemas, by apiVersion and kind.
pub type Schemas = HashMap<(Text, Text), Schema>;

pub(crate) struct Item {
    pub id: ObjectId,
    /// As it was rendered, with its namespace settled.
    pub manifest: Object,
    pub prepared: Prepared,
    pub schema: Schema,
    pub role: Role,
    pub kind: KindInfo,
    pub volatile: Vec<Volatile>,
    alternate: Option<Object>,
}

#[derive(Default)]
pub struct Desired {
    pub(crate) items: Vec<Item>,
    /// Objects that the manifests name but that are not applied. They are not pruned either.
    pub(crate) set_aside: Vec<Object>,
    pub(crate) additions: Additions,
    pub(crate) secret_values: BTreeSet<String>,
    pub may_have_looked_up: bool,
    pub(crate) project_context: Option<ProjectContext>,
    mirror_ids: Vec<ObjectId>,
    pub(crate) expected: Vec<Object>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Item {
    fn with_random_fields_of(mut self, applied: Option<&Object>) -> Self {
        if applied.is_some() {
            self.prepared.object = manifest::with_live_random_fields(&self, applied).0;
        }
        self
    }
}

impl Desired {
    pub fn new(manifests: &Manifests, app: &App, catalog: &Catalog, schemas: &Schemas) -> Self {
        let objects = &manifests.objects;
        let resolver = Resolver::new(manifests, app, catalog, schemas);
        let has_canary = objects.iter().any(is_canary);
        let mirrors = manifests.project_context.iter().flat_map(|it| &it.mirrors);
        let mut desired = Self {
            secret_values: manifests.secret_values.clone(),
            may_have_looked_up: manifests.may_have_looked_up,
            project_context: manifests.project_context.clone(),
            mirror_ids: mirrors.map(|mirror| mirror.copy_id(app)).collect(),
            expected: manifests.expected.clone(),
            ..Self::default()
        };
        for (index, object) in objects.iter().enumerate() {
            desired.diagnostics.extend(misspelt_hook(object));
            let kind = resolver.kind_of(object);
            // With no Argo Rollouts in the cluster, a template can only be meant for a Canary.
            let is_ours = is_canary(object) || (has_canary && kind.is_err() && is_template(object));
            let manifest = resolver.placed(object, kind.as_ref().ok());
            if is_ours || directives::role(object) == Role::Skipped {
                desired.set_aside.push(manifest);
                continue;
            }
            let item = kind.map_err(Vec::from).and_then(|kind| {
                let alternate = manifests.alternates.get(&index).map(|other| resolver.placed(other, Some(&kind)));
                resolver.item(manifest.clone(), alternate, kind, &mut desired.diagnostics)
            });
            match item {
                Ok(item) => desired.items.push(item.with_random_fields_of(manifests.applied.get(&index))),
                Err(problems) => {
                    desired.diagnostics.extend(problems);
                    desired.set_aside.push(manifest);
                }
            }
        }
        desired.merge_twins();
        desired
    }

    /// Keeps what a deletion needs of a stored revision.
    pub fn into_delete_hooks(mut self) -> Self {
        self.items.retain(
            |item| matches!(&item.role, Role::Hook(events) if events.iter().any(|(phase, _)| phase.is_of_deletion())),
        );
        Self { items: self.items, secret_values: self.secret_values, ..Self::default() }
    }

    /// What has to be looked up in the cluster, each with the version of its manifest.
    pub fn objects(&self) -> impl Iterator<Item = (&ObjectId, &str)> {
        let mirrors = self.mirror_ids.iter().map(|id| (id, "v1"));
        self.planned_items().map(|item| (&item.id, item.manifest.version())).chain(mirrors)
    }

    pub(crate) fn mirrors(&self) -> &[Mirror] {
        self.project_context.as_ref().map_or(&[], |it| &it.mirrors)
    }

    /// The namespaces in which an autoscaler could be in charge of one of our objects.
    pub fn scalable_namespaces(&self) -> BTreeSet<Text> {
        let is_scalable =
            |item: &&Item| crate::kinds::rolls_pods(&item.id) || item.manifest.at(&["spec", "replicas"]).is_some();
        self.items
            .iter()
            .filter(is_scalable)
            .map(|item| item.id.namespace.clone())
            .filter(|name| !name.is_empty())
            .collect()
    }

    /// Independent of the order of files, and of whatever a chart renders at random.
    pub fn digest(&self, key: &AppKey) -> ManifestsDigest {
        let is_random = self.items.iter().any(|item| !item.volatile.is_empty());
        let literal = is_random.then(|| Box::new(self.digest_without(|_| &[], key)));
        ManifestsDigest { literal, ..self.digest_without(|item| &item.volatile, key) }
    }

    fn digest_without(&self, random: fn(&Item) -> &[Volatile], key: &AppKey) -> ManifestsDigest {
        let (mut public, mut secret) = (Vec::new(), Vec::new());
        let redactor = Redactor::default().knowing(&self.secret_values);
        for item in &self.items {
            let mut object = item.prepared.object.clone();
            for field in random(item) {
                if let Some(value) = field.path.find_mut(&mut object) {
                    *value = field.stable_part();
                }
            }
            if is_secret(&item.id) {
                secret.push(object.to_json());
                // An annotation may repeat the data, so only what says where it goes is left.
                object = serde_json::json!({"secret": item.id.namespace, "name": object.name()}).into();
            } else if redactor.finds_in(&object) {
                secret.push(object.to_json());
                object = Object(redactor.mask(&item.id, &FieldPath::default(), &object));
            }
            let nulls = item.prepared.nulls.iter().map(FieldPath::to_string);
            public.push(digest::plain(&nulls.fold(object.to_json(), |text, path| text + &path)));
        }
        public.extend(self.set_aside.iter().filter(|it| is_canary(it) || is_template(it)).map(|it| it.to_json()));
        public.sort();
        secret.sort();
        let secret = if secret.is_empty() { None } else { key.keyed(&secret.concat()) };
        ManifestsDigest { public: digest::plain(&public.concat()), secret, literal: None }
    }

    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Object> {
        self.items.iter().map(|item| &item.manifest).chain(&self.set_aside)
    }

    /// What a rollback needs to plan the same again, and to make no new password in doing so.
    pub(crate) fn to_store(&self, live: &HashMap<ObjectId, Object>) -> Manifests {
        let mut stored = Manifests {
            objects: self.manifests().cloned().collect(),
            secret_values: self.secret_values.clone(),
            may_have_looked_up: self.may_have_looked_up,
            project_context: self.project_context.clone(),
            ..Manifests::default()
        };
        for (index, item) in self.items.iter().enumerate() {
            if let Some(alternate) = &item.alternate {
                stored.alternates.insert(index, alternate.clone());
                stored.applied.insert(index, manifest::with_live_random_fields(item, live.get(&item.id)).0);
            }
        }
        stored
    }

    /// What a Workload generates carries labels of ours, and nothing else does.
    pub(crate) fn has_workloads(&self) -> bool {
        let mut labels = self.manifests().flat_map(|object| object.entries_at(&["metadata", "labels"]));
        labels.any(|(key, _)| key.starts_with("windlass.dev/"))
    }

    /// Only here is it known that an object without a namespace is the same as one with the default.
    fn merge_twins(&mut self) {
        let mut seen: HashMap<ObjectId, Vec<(Object, Role)>> = HashMap::new();
        self.items.retain(|item| {
            let namesakes = seen.entry(item.id.clone()).or_default();
            let twin = namesakes.iter().find(|(_, role)| !item.id.name.is_empty() && !role.is_apart_from(&item.role));
            match twin {
                None => namesakes.push((item.manifest.clone(), item.role.clone())),
                Some((first, _)) if *first == item.manifest => return false,
                Some((first, role)) => {
                    let elsewhere = first.position.map_or_else(|| "elsewhere".into(), |place| format!("at {place}"));
                    let error = Diagnostic::error(format!("{:#} is defined twice, in different ways", item.id));
                    let error = error.at(item.manifest.position).note(format!("the other definition is {elsewhere}"));
                    let is_mixed = (*role == Role::Ordinary) != (item.role == Role::Ordinary);
                    let hint = if is_mixed {
                        "a hook may not have the name of an ordinary object; rename it"
                    } else {
                        "remove one, or rename it"
                    };
                    self.diagnostics.push(error.hint(hint));
                    return false;
                }
            }
            true
        });
    }
}

fn misspelt_hook(object: &Object) -> Option<Diagnostic> {
    let unknown = directives::unknown_hook(object)?;
    let effect = if directives::role(object) == Role::Skipped { ", so the object is never applied" } else { "" };
    let warning = Diagnostic::warning(format!("{}: `{unknown}` is not a kind of hook{effect}", object.id()));
    Some(warning.at(object.position).suggest(unknown, ARGO_HOOKS))
}
