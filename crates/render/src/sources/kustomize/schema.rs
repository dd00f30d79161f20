//! What kustomize knows of kinds: their scope, and which of their lists merge.
//!
//! It carries the schema of Kubernetes 1.21, so a later kind is a custom resource to it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use windlass_manifest::{Node, Text};
use windlass_merge::Schema;

use super::Result;
use super::fields::{Fields, Word};
use super::resource::Gvk;

const BUILTIN_VERSION: &str = "v1.21.2";

/// Each line has a group, its versions, and their kinds; `*` marks those without a namespace.
const KINDS: &str = "\
v1 Binding *ComponentStatus ConfigMap Endpoints Event LimitRange *Namespace *Node *NodeProxyOptions \
*PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service \
ServiceAccount
admissionregistration.k8s.io/v1,v1beta1 *MutatingWebhookConfiguration *ValidatingWebhookConfiguration
apiextensions.k8s.io/v1,v1beta1 *CustomResourceDefinition
apiregistration.k8s.io/v1,v1beta1 *APIService
apps/v1 ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet
autoscaling/v1,v2beta1,v2beta2 HorizontalPodAutoscaler
batch/v1 Job
batch/v1,v1beta1 CronJob
certificates.k8s.io/v1,v1beta1 *CertificateSigningRequest
coordination.k8s.io/v1,v1beta1 Lease
discovery.k8s.io/v1,v1beta1 EndpointSlice
events.k8s.io/v1,v1beta1 Event
extensions/v1beta1 Ingress
flowcontrol.apiserver.k8s.io/v1beta1 *FlowSchema *PriorityLevelConfiguration
networking.k8s.io/v1 NetworkPolicy
networking.k8s.io/v1,v1beta1 Ingress *IngressClass
node.k8s.io/v1,v1beta1 *RuntimeClass
policy/v1,v1beta1 PodDisruptionBudget
policy/v1beta1 *PodSecurityPolicy
rbac.authorization.k8s.io/v1,v1beta1 *ClusterRole *ClusterRoleBinding Role RoleBinding
scheduling.k8s.io/v1,v1beta1 *PriorityClass
storage.k8s.io/v1,v1beta1 *CSIDriver *CSINode *StorageClass *VolumeAttachment
storage.k8s.io/v1beta1 CSIStorageCapacity";

/// Lists that have merged only since a later Kubernetes.
const LATER_LISTS: [&str; 6] = [
    "resourceClaims",
    "schedulingGates",
    "matchConditions",
    "x-kubernetes-validations",
    "hostIPs",
    "resourceClaimStatuses",
];

/// Where the built-in types that custom schemas refer to are found: the name, then a kind and fields in it.
const NAMED_TYPES: [(&str, &str, &str, &[&str]); 9] = [
    ("meta.v1.ObjectMeta", "v1", "Pod", &["metadata"]),
    ("core.v1.PodSpec", "v1", "Pod", &["spec"]),
    ("core.v1.Container", "v1", "Pod", &["spec", "containers", "[]"]),
    ("core.v1.PodTemplateSpec", "v1", "PodTemplate", &["template"]),
    ("core.v1.ServiceSpec", "v1", "Service", &["spec"]),
    ("apps.v1.DeploymentSpec", "apps/v1", "Deployment", &["spec"]),
    ("apps.v1.StatefulSetSpec", "apps/v1", "StatefulSet", &["spec"]),
    ("batch.v1.JobSpec", "batch/v1", "Job", &["spec"]),
    ("batch.v1.JobTemplateSpec", "batch/v1", "CronJob", &["spec", "jobTemplate"]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Namespace,
    Cluster,
}

pub fn builtin_scope(api_version: &str, kind: &str) -> Option<Scope> {
    static BY_KIND: LazyLock<HashMap<&str, Vec<(String, Scope)>>> = LazyLock::new(|| {
        let mut by_kind: HashMap<_, Vec<_>> = HashMap::new();
        for line in KINDS.lines() {
            let (served, kinds) = line.split_once(' ').unwrap_or_default();
            let (group, versions) = served.split_at(served.find('/').map_or(0, |slash| slash + 1));
            for kind in kinds.split(' ') {
                let scope = if kind.starts_with('*') { Scope::Cluster } else { Scope::Namespace };
                let served = versions.split(',').map(|version| (format!("{group}{version}"), scope));
                by_kind.entry(kind.trim_start_matches('*')).or_default().extend(served);
            }
        }
        by_kind
    });
    BY_KIND.get(kind)?.iter().find(|(served, _)| served == api_version).map(|(_, scope)| *scope)
}

/// The file that a kustomization's `openapi` names.
pub struct Custom {
    document: Node,
    scopes: HashMap<Gvk, Scope>,
    definitions: HashMap<Gvk, Text>,
}

impl Custom {
    fn new(document: Node) -> Self {
        let gvk = |mark: &Node| {
            let [group, version, kind] =
                ["group", "version", "kind"].map(|it| mark.str_at(&[it]).unwrap_or_default().into());
            Gvk { group, version, kind }
        };
        let mut scopes = HashMap::new();
        for (path, operations) in document.entries_at(&["paths"]) {
            if let Some(mark) = operations.at(&["get", "x-kubernetes-group-version-kind"]) {
                let scope = scopes.entry(gvk(mark)).or_insert(Scope::Cluster);
                if path.contains("namespaces/{namespace}") {
                    *scope = Scope::Namespace;
                }
            }
        }
        let mut definitions = HashMap::new();
        for (name, definition) in document.entries_at(&["definitions"]) {
            let marks = definition.items_at(&["x-kubernetes-group-version-kind"]);
            definitions.extend(marks.iter().map(|mark| (gvk(mark), name.clone())));
        }
        Self { document, scopes, definitions }
    }
}

/// The first `openapi` of a build holds for the rest of it. It hides the built-in schema, unless that has been
/// used by then; so when a base has the field, the order in which bases are built matters.
pub struct Schemas {
    chosen: OnceLock<Option<Custom>>,
    builtin_was_used: AtomicBool,
    pub in_order: bool,
    wants_order: AtomicBool,
}

impl Schemas {
    pub fn new(in_order: bool) -> Self {
        Self { chosen: OnceLock::new(), builtin_was_used: false.into(), in_order, wants_order: false.into() }
    }

    /// Whether the build has to be done again, one base after the other.
    pub fn wants_order(&self) -> bool {
        self.wants_order.load(Relaxed)
    }

    pub fn choose(&self, kustomization: &Fields, is_top: bool, read: impl Fn(&Word) -> Result<Node>) -> Result<()> {
        let Some(openapi) = kustomization.child("openapi", "path version")? else { return Ok(()) };
        let path = openapi.word("path")?;
        let version = openapi.word("version")?;
        let custom = if path.is_empty() { None } else { Some(read(&path)?) };
        if self.chosen.get().is_some() || (path.is_empty() && version.is_empty()) {
            return Ok(());
        }
        if !version.is_empty() && custom.is_some() {
            return Err(openapi.error("`openapi` takes a path or a version, not both"));
        }
        if !version.is_empty() && &*version != BUILTIN_VERSION {
            return Err(version
                .error("this version of the schema is not built in")
                .hint(format!("only {BUILTIN_VERSION} is")));
        }
        if is_top || self.in_order {
            self.chosen.get_or_init(|| custom.map(Custom::new));
        } else {
            self.wants_order.store(true, Relaxed);
        }
        Ok(())
    }

    fn custom(&self) -> Option<&Custom> {
        let custom = self.chosen.get().and_then(Option::as_ref);
        if custom.is_none() && !self.builtin_was_used.load(Relaxed) {
            self.builtin_was_used.store(true, Relaxed);
        }
        custom
    }

    pub fn scope(&self, api_version: &str, kind: &str) -> Scope {
        let custom = || self.custom()?.scopes.get(&Gvk::new(api_version, kind)).copied();
        builtin_scope(api_version, kind).or_else(custom).unwrap_or(Scope::Namespace)
    }

    /// The type of a map that has none from its parent: that of the first of `candidates` whose kind is known.
    /// So an object that is embedded in a custom resource merges as it would on its own.
    pub fn refine<'a>(&'a self, shape: &Shape<'a>, candidates: [Option<&Node>; 2]) -> Shape<'a> {
        if !matches!(shape, Shape::Unknown) {
            return shape.clone();
        }
        let of = |object: &Node| Some(self.of(object.str_at(&["apiVersion"])?, object.str_at(&["kind"])?));
        candidates
            .into_iter()
            .flatten()
            .filter_map(of)
            .find(|it| !matches!(it, Shape::Unknown))
            .unwrap_or(Shape::Unknown)
    }

    fn of(&self, api_version: &str, kind: &str) -> Shape<'_> {
        if let Some(name) = self.custom().and_then(|custom| custom.definitions.get(&Gvk::new(api_version, kind))) {
            return self.named(name);
        }
        if builtin_scope(api_version, kind).is_none() || !self.builtin_was_used.load(Relaxed) {
            return Shape::Unknown;
        }
        // The lists of an old version merge as those of today's do; a kind that is gone has only its metadata.
        let today = api_version.split_once('/').map_or_else(|| "v1".to_owned(), |(group, _)| format!("{group}/v1"));
        let schema = Schema::builtin(&today, kind);
        Shape::Builtin(if schema.is_unknown() { Schema::builtin("v1", "ConfigMap") } else { schema })
    }

    fn named(&self, name: &str) -> Shape<'_> {
        if let Some(definition) = self.custom().and_then(|custom| custom.document.at(&["definitions", name])) {
            return Shape::Custom(self, definition);
        }
        let is_named = |(suffix, ..): &&(&str, _, _, _)| name.starts_with("io.k8s.") && name.ends_with(suffix);
        match NAMED_TYPES.iter().find(is_named) {
            Some((_, api_version, kind, path)) if self.builtin_was_used.load(Relaxed) => {
                let step =
                    |schema: Schema, field: &&str| if *field == "[]" { schema.items() } else { schema.field(field) };
                Shape::Builtin(path.iter().fold(Schema::builtin(api_version, kind), step))
            }
            _ => Shape::Unknown,
        }
    }
}

fn merges_only_later(parent: &Schema, field: &str) -> bool {
    let is_ephemeral_container = || !parent.field("targetContainerName").is_unknown();
    LATER_LISTS.contains(&field) || (field == "ports" && is_ephemeral_container())
}

/// The type of one value. A custom schema is read as it stands, since it may refer to the built-in one.
#[derive(Clone)]
pub enum Shape<'a> {
    Unknown,
    Builtin(Schema),
    Custom(&'a Schemas, &'a Node),
}

impl Shape<'_> {
    pub fn field(&self, name: &str) -> Self {
        match self.resolved() {
            Self::Builtin(schema) if merges_only_later(&schema, name) => Self::Unknown,
            Self::Builtin(schema) => {
                Some(schema.field(name)).filter(|it| !it.is_unknown()).map_or(Self::Unknown, Self::Builtin)
            }
            Self::Custom(schemas, node) => {
                let field = node.at(&["properties", name]).or_else(|| node.get("additionalProperties"));
                field.map_or(Self::Unknown, |field| Self::Custom(schemas, field))
            }
            Self::Unknown => Self::Unknown,
        }
    }

    pub fn items(&self) -> Self {
        match self.resolved() {
            Self::Builtin(schema) => Self::Builtin(schema.items()),
            Self::Custom(schemas, node) => {
                node.get("items").map_or(Self::Unknown, |items| Self::Custom(schemas, items))
            }
            Self::Unknown => Self::Unknown,
        }
    }

    /// The fields by which the items of this list merge, none for a set; nothing if it is replaced as a whole.
    pub fn merge_keys(&self) -> Option<Vec<Text>> {
        let (mut keys, single): (Vec<Text>, _) = match self.resolved() {
            Self::Builtin(schema) if schema.patch_strategy().merge => {
                (schema.list_map_keys().to_vec(), schema.merge_key().map(Text::from))
            }
            Self::Custom(_, node)
                if node.str_at(&["x-kubernetes-patch-strategy"])?.split(',').any(|it| it == "merge") =>
            {
                let keys = node.items_at(&["x-kubernetes-list-map-keys"]).iter().filter_map(Node::as_str);
                (keys.map(Text::from).collect(), node.str_at(&["x-kubernetes-patch-merge-key"]).map(Text::from))
            }
            _ => return None,
        };
        if keys.is_empty() {
            keys.extend(single);
        }
        Some(keys)
    }

    fn resolved(&self) -> Self {
        const MAX_REFERENCES: usize = 16;
        let mut shape = self.clone();
        for _ in 0..MAX_REFERENCES {
            let Self::Custom(schemas, node) = shape else { break };
            let Some(reference) = node.str_at(&["$ref"]) else { break };
            shape = schemas.named(reference.trim_start_matches("#/definitions/"));
        }
        shape
    }
}
