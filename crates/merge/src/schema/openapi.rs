//! Schemas from OpenAPI: a cluster's v3 documents, v2 definitions, and the schema inside a CRD.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use windlass_manifest::{Map, Node, Text, api_version};

use super::table::{Entry, KindEntry, Marks, Scalar, Shape, Table, TypeId, comma_separated};
use super::{Schema, builtin, exclusions};

/// The kinds of one OpenAPI document.
#[derive(Clone)]
pub struct OpenApi(Arc<Table>);

#[derive(Debug, thiserror::Error)]
#[error("not an OpenAPI document: {0}")]
pub struct OpenApiError(serde_json::Error);

impl OpenApi {
    /// Reads one group version's document from `/openapi/v3`.
    pub fn parse(json: &[u8]) -> Result<Self, OpenApiError> {
        #[derive(Deserialize)]
        struct Document {
            components: Components,
        }
        #[derive(Deserialize)]
        struct Components {
            #[serde(default)]
            schemas: BTreeMap<Text, Lean>,
        }
        let document: Document = serde_json::from_slice(json).map_err(OpenApiError)?;
        Ok(Self::from_definitions(&lean_map(document.components.schemas)))
    }

    /// Reads the `definitions` of an OpenAPI v2 document: a map of names to schemas. What makes no sense
    /// as a schema allows any value.
    pub fn from_definitions(definitions: &Node) -> Self {
        let names: Vec<&str> = definitions.entries_at(&[]).map(|(name, _)| name.as_str()).collect();
        let object_meta = names.iter().position(|name| *name == "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta");
        let mut reader = Reader {
            table: Table::with_named_types(names.len()),
            object_meta: object_meta.map_or(Table::ANY, |index| index + 1),
            names,
            native: false,
        };
        for ((name, schema), id) in definitions.entries_at(&[]).zip(1..) {
            reader.named_type(name, schema, id);
        }
        Self(Arc::new(reader.table))
    }

    pub fn schema(&self, group: &str, version: &str, kind: &str) -> Option<Schema> {
        self.0.kind(&api_version(group, version), kind)
    }
}

pub fn custom_resource(schema: &Node) -> Schema {
    let (table, object_meta) = builtin::metadata_table();
    let mut reader = Reader { table, names: Vec::new(), object_meta, native: false };
    let root = Entry { shape: reader.map_shape(schema, true), marks: marks(schema), ..Entry::default() };
    let id = reader.table.push(root);
    Schema(Some((Arc::new(reader.table), id)))
}

struct Reader<'a> {
    table: Table,
    /// Sorted. The type of `names[n]` is `n + 1`.
    names: Vec<&'a str>,
    object_meta: TypeId,
    native: bool,
}

impl Reader<'_> {
    fn named_type(&mut self, name: &str, schema: &Node, id: TypeId) {
        // Custom resources of the `k8s.io` groups are named `io.k8s.GROUP...` too, but not after these packages.
        let packages = ["api.", "apimachinery.", "apiextensions-apiserver.", "kube-aggregator."];
        self.native = name.strip_prefix("io.k8s.").is_some_and(|rest| packages.iter().any(|p| rest.starts_with(p)));
        let mut entry = self.entry(schema);
        if self.native {
            entry.name = name.rsplit('.').next().unwrap_or(name).into();
            if entry.name == "Quantity" {
                entry.shape = Shape::Scalar(Scalar::Quantity);
            } else if schema.str_at(&["type"]) == Some("object") && schema.get("properties").is_none() {
                entry.shape = Shape::Any;
            }
        }
        for kind in schema.items_at(&["x-kubernetes-group-version-kind"]) {
            let part = |name| kind.str_at(&[name]).unwrap_or_default();
            let api_version = api_version(part("group"), part("version")).into();
            self.table.kinds.push(KindEntry { api_version, name: part("kind").into(), id });
            if !self.native && self.object_meta != Table::ANY {
                entry.shape = self.map_shape(schema, true);
            }
        }
        self.table.entries[id] = entry;
    }

    fn add(&mut self, schema: &Node) -> TypeId {
        let entry = self.entry(schema);
        self.table.push(entry)
    }

    fn entry(&mut self, schema: &Node) -> Entry {
        let mut marks = marks(schema);
        if self.native {
            // Built-in types publish Go's zero values as defaults, also for fields that are required.
            marks.default.take_if(|value| value.as_str().is_none_or(str::is_empty));
        }
        Entry { name: Text::new(), native: self.native, shape: self.shape(schema), marks }
    }

    fn shape(&mut self, schema: &Node) -> Shape {
        let wrapped = || schema.items_at(&["allOf"]).first()?.str_at(&["$ref"]);
        if let Some(reference) = schema.str_at(&["$ref"]).or_else(wrapped) {
            let name = reference.rsplit('/').next().unwrap_or(reference);
            return Shape::Reference(self.names.binary_search(&name).map_or(Table::ANY, |index| index + 1));
        }
        let format = schema.str_at(&["format"]);
        if flag(schema, "x-kubernetes-int-or-string") || format == Some("int-or-string") {
            return Shape::Scalar(Scalar::IntOrString);
        }
        match schema.str_at(&["type"]) {
            Some("string") if format == Some("byte") => Shape::Scalar(Scalar::Bytes),
            Some("string") => Shape::Scalar(Scalar::String),
            Some("integer") if self.native && format == Some("int32") => Shape::Scalar(Scalar::Int32),
            Some("integer") => Shape::Scalar(Scalar::Integer),
            Some("number") => Shape::Scalar(Scalar::Number),
            Some("boolean") => Shape::Scalar(Scalar::Boolean),
            Some("array") => Shape::List(schema.get("items").map_or(Table::ANY, |items| self.add(items))),
            Some("object") => self.map_shape(schema, flag(schema, "x-kubernetes-embedded-resource")),
            _ if schema.get("properties").is_some() => self.map_shape(schema, false),
            _ => Shape::Any,
        }
    }

    fn map_shape(&mut self, schema: &Node, is_resource: bool) -> Shape {
        let mut fields: BTreeMap<Text, TypeId> =
            schema.entries_at(&["properties"]).map(|(name, field)| (name.clone(), self.add(field))).collect();
        if is_resource {
            let string = self.table.push(Entry { shape: Shape::Scalar(Scalar::String), ..Entry::default() });
            let standard = [("apiVersion", string), ("kind", string), ("metadata", self.object_meta)];
            fields.extend(standard.map(|(name, id)| (name.into(), id)));
        }
        let others = match schema.get("additionalProperties") {
            Some(values) if values.as_bool() != Some(false) => Some(self.add(values)),
            _ => flag(schema, "x-kubernetes-preserve-unknown-fields").then_some(Table::ANY),
        };
        Shape::Map { fields: fields.into_iter().collect(), others }
    }
}

fn flag(schema: &Node, name: &str) -> bool {
    schema.get(name).and_then(Node::as_bool).unwrap_or(false)
}

fn marks(schema: &Node) -> Marks {
    let text = |name| schema.str_at(&[name]);
    let list_keys = schema.items_at(&["x-kubernetes-list-map-keys"]).iter().filter_map(Node::as_str);
    let mut marks = Marks {
        list_keys: list_keys.map(Text::from).collect(),
        merge_keys: text("x-kubernetes-patch-merge-key").map(comma_separated).unwrap_or_default(),
        atomic_map: text("x-kubernetes-map-type").map(|name| name == "atomic"),
        nullable: flag(schema, "nullable"),
        default: schema.get("default").cloned(),
        exclusive: exclusions::read(schema).into(),
        ..Marks::default()
    };
    if let Some(name) = text("x-kubernetes-list-type") {
        marks.set_list_type(name);
    }
    marks.set_patch_strategy(text("x-kubernetes-patch-strategy").unwrap_or_default());
    marks
}

/// A schema read without its descriptions, which are most of a document.
struct Lean(Node);

fn lean_map(schemas: BTreeMap<Text, Lean>) -> Node {
    schemas.into_iter().map(|(name, schema)| (name, schema.0)).collect::<Map>().into()
}

impl<'de> Deserialize<'de> for Lean {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(LeanVisitor).map(Self)
    }
}

struct LeanVisitor;

impl<'de> Visitor<'de> for LeanVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a schema")
    }

    fn visit_bool<E>(self, allowed: bool) -> Result<Node, E> {
        Ok(allowed.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, tuple: A) -> Result<Node, A::Error> {
        IgnoredAny.visit_seq(tuple).map(|_| Node::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key::<Text>()? {
            let value = match key.as_str() {
                "description" | "enum" | "example" | "required" => {
                    access.next_value::<IgnoredAny>()?;
                    continue;
                }
                "properties" => lean_map(access.next_value()?),
                "items" | "additionalProperties" => access.next_value::<Lean>()?.0,
                _ => access.next_value()?,
            };
            entries.push((key, value));
        }
        Ok(entries.into_iter().collect::<Map>().into())
    }
}
