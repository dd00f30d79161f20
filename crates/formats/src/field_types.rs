//! The types that the fields of our documents take, by their JSON Schemas.

use std::sync::LazyLock;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use windlass_manifest::{FieldType, Node, Object, Value};

use super::{Canary, GROUP, Workload};

static WORKLOAD: LazyLock<Node> = LazyLock::new(schema_of::<Workload>);
static CANARY: LazyLock<Node> = LazyLock::new(schema_of::<Canary>);

fn schema_of<T: JsonSchema>() -> Node {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<T>().to_value().into()
}

/// The type of a Workload or a Canary. None for any other object.
pub fn type_of(document: &Object) -> Option<impl FieldType + use<>> {
    let root: &'static Node = match (document.group(), document.kind()) {
        (GROUP, "Workload") => &WORKLOAD,
        (GROUP, "Canary") => &CANARY,
        _ => return None,
    };
    Some(Forms::of(root, [root]))
}

/// The forms that one field may take. None is known in content that is for somebody else to judge.
struct Forms {
    root: &'static Node,
    forms: Vec<&'static Node>,
}

impl Forms {
    fn of(root: &'static Node, schemas: impl IntoIterator<Item = &'static Node>) -> Self {
        let mut unvisited = Vec::from_iter(schemas);
        let mut forms = Vec::new();
        while let Some(schema) = unvisited.pop() {
            let before = unvisited.len();
            let name = schema.str_at(&["$ref"]).and_then(|reference| reference.rsplit('/').next());
            unvisited.extend(name.and_then(|name| root.at(&["definitions", name])));
            unvisited.extend(["anyOf", "oneOf", "allOf"].iter().flat_map(|group| schema.items_at(&[group])));
            if unvisited.len() == before || schema.get("type").is_some() {
                forms.push(schema);
            }
        }
        Self { root, forms }
    }
}

impl FieldType for Forms {
    fn of_field(&self, name: &str) -> Self {
        Self::of(self.root, self.forms.iter().filter_map(|form| field_of(form, name)))
    }

    fn of_items(&self) -> Self {
        Self::of(self.root, self.forms.iter().filter_map(|form| form.get("items")))
    }

    fn admits(&self, node: &Node) -> bool {
        // A null leaves any field out, but in one that takes only text it is the word that was meant.
        let any_allows = |name| self.forms.iter().any(|form| allows(form, name));
        if node.is_null() {
            return !any_allows("string") || any_allows("integer") || any_allows("number");
        }
        self.forms.is_empty() || self.forms.iter().any(|form| has_form(node, form))
    }
}

fn field_of<'a>(form: &'a Node, name: &str) -> Option<&'a Node> {
    form.at(&["properties", name]).or(form.get("additionalProperties").filter(|others| others.as_map().is_some()))
}

fn allows(form: &Node, type_name: &str) -> bool {
    form.str_at(&["type"]) == Some(type_name) || form.items_at(&["type"]).contains(&type_name.into())
}

fn has_form(node: &Node, form: &Node) -> bool {
    let allows = |type_name| allows(form, type_name);
    match &node.value {
        _ if form.get("type").is_none() => true,
        Value::Null => allows("null"),
        Value::Bool(_) => allows("boolean"),
        Value::Number(number) => allows("number") || (allows("integer") && number.as_i64().is_some()),
        // Where only certain strings will do, an empty variable can only be meant to leave the field out.
        Value::String(text) if text.is_empty() => {
            allows("string") && ["pattern", "enum", "const"].iter().all(|rule| form.get(rule).is_none())
        }
        Value::String(_) => allows("string"),
        Value::List(_) => allows("array"),
        Value::Map(map) => {
            let is_open = form.get("properties").is_none();
            allows("object") && (is_open || (!map.is_empty() && map.keys().all(|name| field_of(form, name).is_some())))
        }
    }
}
