//! Turns rendered objects into what is wanted of one cluster: identities, schemas and roles.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, FieldPath, GroupKind, Node, Object, ObjectId, Text};
use windlass_merge::{Prepared, Schema};
use windlass_rollout::{is_canary, is_template};

use crate::arrivals::{SKIP_DRY_RUN, serves_group};
use crate::canary::Additions;
use crate::directives::{self, ARGO_HOOKS, Role, has_option};
use crate::kinds::{defined_by, is_secret};
use crate::rejection::locate;
use crate::volatile::Volatile;
use crate::{App, AppKey, Catalog, KindInfo, ManifestsDigest, digest, manifest, marks};

/// The result of a render. It is also the stored format of a revision.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifests {
    pub objects: Vec<Object>,
    /// By index into `objects`: a second rendering, where that came out differently.
    pub alternates: BTreeMap<usize, Object>,
    /// For the same objects of a stored revision: with the random values that were applied, not those rendered.
    pub applied: BTreeMap<usize, Object>,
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
    pub(crate) diagnostics: Vec<Diagnostic>,
}

struct Resolver<'a> {
    app: &'a App,
    catalog: &'a Catalog,
    schemas: &'a Schemas,
    crds: HashMap<GroupKind, &'a Object>,
    api_services: Vec<ObjectId>,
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
        let resolver = Resolver {
            app,
            catalog,
            schemas,
            crds: objects.iter().filter_map(|object| Some((defined_by(object)?, object))).collect(),
            api_services: objects.iter().filter(|object| object.kind() == "APIService").map(Object::id).collect(),
        };
        let has_canary = objects.iter().any(is_canary);
        let mut desired = Self::default();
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
        Self { items: self.items, ..Self::default() }
    }

    /// What has to be looked up in the cluster, each with the version of its manifest.
    pub fn objects(&self) -> impl Iterator<Item = (&ObjectId, &str)> {
        self.planned_items().map(|item| (&item.id, item.manifest.version()))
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
        let mut stored = Manifests { objects: self.manifests().cloned().collect(), ..Manifests::default() };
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

impl Resolver<'_> {
    fn kind_of(&self, object: &Object) -> Result<KindInfo, Diagnostic> {
        let (group_kind, version) = (object.group_kind(), object.version());
        let known = match self.crds.get(&group_kind) {
            Some(crd) => Some(KindInfo::from_crd(crd)),
            None => self.catalog.kinds.get(&group_kind).cloned(),
        };
        let comes_later = has_option(object, SKIP_DRY_RUN)
            || self.api_services.iter().any(|service| serves_group(service, object.group()));
        let error = |text: String, field| {
            Diagnostic::error(format!("{}: {text}", object.id())).at(FieldPath::of(&[field]).position_in(object))
        };
        match known {
            Some(kind) if kind.serves(version) || comes_later => Ok(kind),
            None if comes_later => Ok(KindInfo { namespaced: true, ..KindInfo::default() }),
            _ if self.catalog.unavailable_groups.contains(object.group()) => {
                let text = format!("the aggregated API {} is not answering", object.api_version());
                Err(error(text, "apiVersion").hint("see `kubectl get apiservices`"))
            }
            Some(kind) => {
                let text = format!("the cluster does not serve {} in version {}", object.kind(), object.api_version());
                Err(error(text, "apiVersion").hint(format!("use one of its versions: {}", kind.versions.join(", "))))
            }
            None => {
                let text = format!("unknown kind `{}` in {}", object.kind(), object.api_version());
                Err(self.advise_on_unknown_kind(error(text, "kind"), &group_kind))
            }
        }
    }

    fn advise_on_unknown_kind(&self, error: Diagnostic, unknown: &GroupKind) -> Diagnostic {
        let known = || self.catalog.kinds.iter();
        if let Some((other, kind)) = known().find(|(other, _)| other.kind == unknown.kind) {
            let version = kind.versions.first().cloned().unwrap_or_default();
            let api_version = format!("{}/{version}", other.group);
            return error.hint(format!("did you mean `apiVersion: {}`?", api_version.trim_start_matches('/')));
        }
        let of_group =
            known().map(|(other, _)| other).chain(self.crds.keys()).filter(|other| other.group == unknown.group);
        let error = error.hint("install its CustomResourceDefinition first, or add that to these manifests");
        error.suggest(&unknown.kind, of_group.map(|other| other.kind.as_str()))
    }

    fn placed(&self, object: &Object, kind: Option<&KindInfo>) -> Object {
        let mut object = object.clone();
        marks::unmark(&mut object);
        if kind.is_some_and(|kind| !kind.namespaced) {
            object.remove_at(&["metadata", "namespace"]);
        } else if object.at(&["metadata", "namespace"]).is_none_or(|name| name.is_null() || name.as_str() == Some("")) {
            object.set_at(&["metadata", "namespace"], self.app.namespace.as_str());
        }
        object
    }

    fn schema_of(&self, object: &Object) -> Schema {
        let arriving = self.crds.get(&object.group_kind()).and_then(|crd| Schema::from_crd(crd, object.version()));
        arriving
            .or_else(|| self.schemas.get(&(object.api_version().into(), object.kind().into())).cloned())
            .unwrap_or_else(|| Schema::builtin(object.api_version(), object.kind()))
    }

    fn item(
        &self,
        manifest: Object,
        alternate: Option<Object>,
        kind: KindInfo,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Item, Vec<Diagnostic>> {
        let (id, role, schema) = (manifest.id(), directives::role(&manifest), self.schema_of(&manifest));
        self.check_name(&manifest, &role)?;
        let located = |problem, new| locate(problem, &id, &manifest, new);
        let mut prepared = windlass_merge::prepare(&manifest, &schema)
            .map_err(|problems| problems.into_iter().map(|it| located(it, Diagnostic::error)).collect::<Vec<_>>())?;
        warnings.extend(prepared.warnings.drain(..).map(|problem| located(problem, Diagnostic::warning)));
        if has_option(&manifest, "Validate=false") {
            // Server-side apply has no lenient mode, so what a lenient server would drop is dropped here.
            for problem in windlass_merge::validate(&prepared.object, &schema) {
                if problem.message.starts_with("unknown field")
                    && problem.path.remove_from(&mut prepared.object).is_some()
                {
                    warnings.push(located(problem, Diagnostic::warning).note("it is left out, under Validate=false"));
                }
            }
        }
        let other = alternate.as_ref().and_then(|other| windlass_merge::prepare(other, &schema).ok());
        let volatile = other.map(|other| Volatile::between(&prepared.object, &other.object, &schema));
        Ok(Item { id, manifest, prepared, schema, role, kind, volatile: volatile.unwrap_or_default(), alternate })
    }

    fn check_name(&self, manifest: &Object, role: &Role) -> Result<(), Diagnostic> {
        let id = manifest.id();
        let refuse = |text: &str, field| {
            Diagnostic::error(format!("{id}: {text}")).at(FieldPath::of(&["metadata", field]).position_in(manifest))
        };
        let is_ours =
            id.name.strip_prefix(&self.app.record_name()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        if id.name.is_empty() && *role == Role::Ordinary {
            Err(refuse("only a hook may use generateName", "generateName").hint("give it a name, or make it a hook"))
        } else if matches!(id.name.as_str(), "." | "..") || id.name.contains(['/', '%']) {
            Err(refuse("a name may not be `.` or `..`, nor hold `/` or `%`", "name"))
        } else if manifest
            .at(&["metadata", "namespace"])
            .is_some_and(|name: &Node| !name.as_str().is_some_and(marks::is_dns_label))
        {
            Err(refuse("metadata.namespace must be a string of lower-case letters, digits and dashes", "namespace"))
        } else if is_ours
            && id.namespace == self.app.namespace.as_str()
            && ["ConfigMap", "Secret", "Lease"].contains(&id.kind.as_str())
        {
            Err(refuse("the app's own record has this name", "name").hint("rename it"))
        } else {
            Ok(())
        }
    }
}
