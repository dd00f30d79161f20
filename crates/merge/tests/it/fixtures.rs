//! Objects to merge, and the managedFields that the server would keep for them.

use windlass_manifest::{Map, Node, Object, Segment, Value};
use windlass_merge::{Change, Inputs, ListType, Reconciled, Schema, diff, json_patch, prepare, reconcile};

use crate::{node, yaml};

/// Each makes a whole object of the YAML of the part that a test is about.
pub type Wrap = fn(&str) -> Object;

pub fn object(api_version: &str, kind: &str, fields: &str) -> Object {
    let mut object = Object(yaml(&format!("{{{fields}}}")));
    object.set_at(&["apiVersion"], api_version);
    object.set_at(&["kind"], kind);
    object.set_at(&["metadata", "name"], "it");
    object
}

pub fn config(fields: &str) -> Object {
    object("v1", "ConfigMap", fields)
}

pub fn secret(fields: &str) -> Object {
    object("v1", "Secret", fields)
}

pub fn service(spec: &str) -> Object {
    object("v1", "Service", &format!("spec: {{{spec}}}"))
}

pub fn deployment(spec: &str) -> Object {
    object("apps/v1", "Deployment", &format!("spec: {{{spec}}}"))
}

pub fn pod(spec: &str) -> Object {
    deployment(&format!("template: {{spec: {{{spec}}}}}"))
}

pub fn container(fields: &str) -> Object {
    pod(&format!("containers: [{{name: c, {fields}}}]"))
}

pub fn widget(spec: &str) -> Object {
    object("example.com/v1", "Widget", &format!("spec: {{{spec}}}"))
}

const WIDGET_SPEC: &str = "
type: object
properties:
  size: {type: integer, default: 3}
  port: {x-kubernetes-int-or-string: true}
  maybe: {type: string, nullable: true}
  options: {type: object, additionalProperties: {type: string}}
  amounts: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
  values: {type: object, x-kubernetes-preserve-unknown-fields: true}
  bare: {type: object}
  template:
    type: object
    x-kubernetes-embedded-resource: true
    properties: {spec: {type: object, properties: {a: {type: string}}}}
  source:
    type: object
    properties: {git: {type: string}, oci: {type: string}, note: {type: string}}
    oneOf: [{required: [git]}, {required: [oci]}]
  auth:
    type: object
    properties: {token: {type: string}, key: {type: string}, user: {type: string}}
    x-kubernetes-validations:
      - rule: '(has(self.token) ? 1 : 0) + (has(self.key) ? 1 : 0) <= 1'
      - rule: 'has(self.token) || has(self.user)'
  store:
    type: object
    properties: {type: {type: string}, s3: {type: object, properties: {bucket: {type: string}}}}
";

pub fn schema_of(object: &Object) -> Schema {
    if object.kind() != "Widget" {
        return Schema::builtin(object.api_version(), object.kind());
    }
    let root = node!({"type": "object", "properties": {"spec": yaml(WIDGET_SPEC)}});
    let crd = node!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": root}}]}});
    Schema::from_crd(&crd, "v1").unwrap()
}

/// An update also owns the maps that it made; an apply only their entries.
fn fields(value: &Node, schema: &Schema, is_update: bool) -> Map {
    let mut set: Map = match &value.value {
        Value::Map(map) if !schema.is_atomic_map() => map
            .iter()
            .map(|(name, v)| (format!("f:{name}"), fields(v, &schema.field(name), is_update).into()))
            .collect(),
        Value::List(items) if schema.list_type() != ListType::Atomic => {
            items.iter().map(|item| item_fields(item, schema, is_update)).collect()
        }
        _ => Map::new(),
    };
    if is_update && !set.is_empty() {
        set.insert(".", Map::new());
    }
    set
}

fn item_fields(item: &Node, list: &Schema, is_update: bool) -> (String, Node) {
    let Some(Segment::Key(key)) = list.key_of(item) else { return (format!("v:{}", item.to_json()), node!({})) };
    let mut set = fields(item, &list.items(), is_update);
    set.insert(".", Map::new());
    (format!("k:{}", Node::from(Map::from_iter(key)).to_json()), set.into())
}

/// `who` is `MANAGER OPERATION [SUBRESOURCE]`.
pub fn give(live: &mut Object, who: &str, owned: &Object) {
    let who: Vec<_> = who.split(' ').collect();
    let mut set = Node::from(fields(owned, &schema_of(owned), who[1] == "Update"));
    for untracked in
        [&["f:apiVersion"][..], &["f:kind"], &["."], &["f:metadata", "f:name"], &["f:metadata", "."], &["f:spec", "."]]
    {
        set.remove_at(untracked);
    }
    let entry = node!({"manager": who[0], "operation": who[1], "subresource": who.get(2).unwrap_or(&""),
        "apiVersion": owned.api_version(), "fieldsV1": set});
    let entries = [live.items_at(&["metadata", "managedFields"]), &[entry]].concat();
    live.set_at(&["metadata", "managedFields"], entries);
}

#[derive(Default)]
pub struct Run {
    pub recorded: Vec<Object>,
    pub desired: Object,
    pub live: Object,
    pub left_alone: Vec<windlass_manifest::FieldPath>,
    pub adopting: bool,
    pub client_side: bool,
}

impl Run {
    /// We applied `recorded`, the object is now `live`, and `kubectl edit` wrote `edited` of it.
    pub fn update(wrap: Wrap, [recorded, live, edited, desired]: [&str; 4]) -> Self {
        let mut live = wrap(live);
        give(&mut live, "windlass Apply", &wrap(recorded));
        if !edited.is_empty() {
            give(&mut live, "kubectl-edit Update", &wrap(edited));
        }
        Self { recorded: vec![wrap(recorded)], desired: wrap(desired), live, ..Self::default() }
    }

    pub fn reconcile(&self) -> Reconciled {
        let schema = schema_of(&self.desired);
        let mut prepared = prepare(&self.desired, &schema).unwrap();
        if self.client_side {
            prepared.nulls.remove_blanks(&mut prepared.object);
        }
        let reconciled = reconcile(&Inputs {
            schema: &schema,
            recorded: &self.recorded,
            desired: &prepared.object,
            nulls: if self.client_side { &prepared.nulls.removals } else { &[] },
            live: &self.live,
            left_alone: &self.left_alone,
            adopting: self.adopting,
            client_side: self.client_side,
        });
        let mut patched = self.live.clone();
        json_patch::apply(&mut patched, &json_patch::between(&self.live, &reconciled.merged)).unwrap();
        assert_eq!(patched, reconciled.merged);
        reconciled
    }

    /// The changes and then the repairs, without the way to the pod and the container.
    pub fn outcome(&self) -> String {
        let Reconciled { merged, repairs, .. } = self.reconcile();
        let changes = diff(&self.live, &merged, &schema_of(&self.live));
        let repairs = repairs.iter().map(|repair| format!("{:?}({})", repair.kind, repair.path));
        let all = changes.iter().map(describe).chain(repairs).collect::<Vec<_>>().join(" ");
        all.replace("spec.template.spec.", "").replace("containers[c].", "").replace("spec.", "")
    }
}

pub fn describe(change: &Change) -> String {
    match &change.new {
        Some(new) => format!("{}={}", change.path, new.to_json().replace('"', "")),
        None => format!("-{}", change.path),
    }
}
