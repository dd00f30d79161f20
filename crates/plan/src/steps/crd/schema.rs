//! Widens the schema of one version of a CRD, until the server would prune nothing that is in use.
//!
//! | the new schema | is widened by |
//! |---|---|
//! | lacks a field | the live definition of that field, whole |
//! | no longer allows any key | `x-kubernetes-preserve-unknown-fields` |
//! | gives another type to a field that holds maps | making that field free-form, so that both types fit |
//!
//! A schema that was structural stays so.

use std::collections::BTreeSet;

use windlass_manifest::{Map, Node, ObjectId, Text};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const EMBEDDED: &str = "x-kubernetes-embedded-resource";
const RULES: &str = "x-kubernetes-validations";
const PROPERTIES: &str = "properties";
const VALUES: &str = "additionalProperties";
/// The fields of a resource that the server keeps whatever its schema says.
const STANDARD_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// What a schema was widened for.
pub(super) struct Kept {
    /// Such as `spec.fence`, or `unknown fields in spec.options`.
    pub what: String,
    /// One of the objects that use it.
    pub user: Option<ObjectId>,
}

/// What becomes of the fields under `status` that the new schema lacks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Kept,
    Dropped,
}

/// What the objects hold at one place of the schema.
pub(super) enum Usage<'a> {
    /// They may hold all that the live schema allows.
    Unknown,
    /// Each value, with the object that it is part of.
    Known(Vec<(&'a ObjectId, &'a Node)>),
}

/// Widens `schema` by what `usage` needs of `live`.
pub(super) fn widen(schema: &mut Node, live: &Node, usage: &Usage, status: Status) -> Vec<Kept> {
    let mut widener = Widener { status, kept: Vec::new(), freed: Vec::new(), has_other_bounds: false };
    widener.widen(schema, Live::Schema(live), usage, "");
    widener.kept
}

impl<'a> Usage<'a> {
    pub fn of(objects: &'a [(ObjectId, Node)]) -> Self {
        Self::Known(objects.iter().map(|(id, fields)| (id, fields)).collect())
    }

    fn values(&self) -> &[(&'a ObjectId, &'a Node)] {
        match self {
            Self::Unknown => &[],
            Self::Known(values) => values,
        }
    }

    fn is_unused(&self) -> bool {
        matches!(self, Self::Known(values) if values.is_empty())
    }

    fn below<Parts: IntoIterator<Item = &'a Node>>(&self, parts_of: impl Fn(&'a Node) -> Parts) -> Self {
        let Self::Known(values) = self else { return Self::Unknown };
        let mut below = Vec::new();
        for (id, value) in values {
            below.extend(parts_of(value).into_iter().filter(|part| !part.is_null()).map(|part| (*id, part)));
        }
        Self::Known(below)
    }

    fn user(&self) -> Option<ObjectId> {
        self.values().iter().map(|(id, _)| *id).min().cloned()
    }
}

/// What the live CRD allows at one place.
#[derive(Clone, Copy)]
enum Live<'a> {
    Schema(&'a Node),
    /// Any value, since the place lies within unknown fields that are preserved.
    Anything,
}

impl<'a> Live<'a> {
    fn definition_of(self, name: &str) -> Option<&'a Node> {
        let Self::Schema(schema) = self else { return None };
        schema.at(&[PROPERTIES, name])
    }

    /// What is allowed under a key that has no definition of its own.
    fn other_fields(self) -> Option<Self> {
        let Self::Schema(schema) = self else { return Some(self) };
        match schema.get(VALUES) {
            Some(values) if values.as_map().is_some() => Some(Self::Schema(values)),
            _ => (is_set(schema, PRESERVE) || is_set(schema, VALUES)).then_some(Self::Anything),
        }
    }

    fn field(self, name: &str) -> Option<Self> {
        if self.is_resource() && STANDARD_FIELDS.contains(&name) {
            return Some(Self::Anything);
        }
        self.definition_of(name).map(Self::Schema).or_else(|| self.other_fields())
    }

    fn items(self) -> Option<Self> {
        match self {
            Self::Schema(schema) if !is_set(schema, PRESERVE) => schema.get("items").map(Self::Schema),
            _ => Some(Self::Anything),
        }
    }

    fn is_resource(self) -> bool {
        matches!(self, Self::Schema(schema) if is_set(schema, EMBEDDED))
    }
}

fn is_set(schema: &Node, flag: &str) -> bool {
    schema.get(flag).and_then(Node::as_bool) == Some(true)
}

fn type_of(schema: &Node) -> Option<&str> {
    schema.str_at(&["type"])
}

fn is_free_form(schema: &Node) -> bool {
    type_of(schema).is_none() && is_set(schema, PRESERVE) && !is_set(schema, "x-kubernetes-int-or-string")
}

fn allows_type(schema: &Node, name: &str) -> bool {
    type_of(schema) == Some(name) || is_free_form(schema)
}

fn allows_maps_within(schema: &Node) -> bool {
    allows_type(schema, "object") || schema.get("items").is_some_and(allows_maps_within)
}

fn has_keys_within(value: &Node) -> bool {
    value.as_map().is_some_and(|map| !map.is_empty()) || value.items_at(&[]).iter().any(has_keys_within)
}

/// Whether the new type would cost data. The server empties each map that it finds where the schema has none.
fn loses_by_type(schema: &Node, live: Live, usage: &Usage) -> bool {
    if is_free_form(schema) {
        return false;
    }
    if let (Usage::Unknown, Live::Schema(live)) = (usage, live) {
        return allows_maps_within(live) && type_of(schema) != type_of(live);
    }
    usage.values().iter().any(|(_, value)| {
        let name = if value.as_map().is_some() { "object" } else { "array" };
        let was_allowed = match live {
            Live::Schema(live) => allows_type(live, name),
            Live::Anything => true,
        };
        has_keys_within(value) && was_allowed && !allows_type(schema, name)
    })
}

/// Whether a schema could be widened with its type as it is.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Fits,
    /// The field that the place belongs to has to become free-form.
    OtherType,
}

struct Widener {
    status: Status,
    kept: Vec<Kept>,
    /// The names of the fields that were made free-form.
    freed: Vec<Text>,
    /// The present place lies within a list or a map that is not bounded or keyed as it was. The server judges a CEL
    /// rule by those, and may refuse one that it had accepted.
    has_other_bounds: bool,
}

impl Widener {
    fn widen(&mut self, schema: &mut Node, live: Live, usage: &Usage, path: &str) -> Fit {
        if usage.is_unused() || matches!(live, Live::Schema(live) if live == schema) {
            return Fit::Fits;
        }
        if loses_by_type(schema, live, usage) {
            return Fit::OtherType;
        }
        let freed_before = self.freed.len();
        let had_other_bounds = self.has_other_bounds;
        self.has_other_bounds |= matches!(live, Live::Schema(live) if bounds(live) != bounds(schema));
        let fit = if allows_type(schema, "object") {
            self.widen_map(schema, live, usage, path)
        } else if let (Some(items), Some(live)) = (schema.get_mut("items"), live.items()) {
            self.widen(items, live, &usage.below(|list| list.items_at(&[])), &format!("{path}[*]"))
        } else {
            Fit::Fits
        };
        self.has_other_bounds = had_other_bounds;
        for name in &self.freed[freed_before..] {
            remove_rules_on(name, schema);
        }
        fit
    }

    fn widen_map(&mut self, schema: &mut Node, live: Live, usage: &Usage, path: &str) -> Fit {
        let is_resource = path.is_empty() || is_set(schema, EMBEDDED);
        for name in names_to_visit(schema, live, usage) {
            let is_dropped_status = path.is_empty() && name == "status" && self.status == Status::Dropped;
            if is_dropped_status || (is_resource && STANDARD_FIELDS.contains(&name.as_str())) {
                continue;
            }
            let usage = usage.below(|map| map.get(&name));
            let Some(live_field) = live.field(&name).filter(|_| !usage.is_unused()) else { continue };
            let field_path = if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
            if let Some(field) = schema.at_mut(&[PROPERTIES, &name]) {
                self.widen_field(&name, field, live_field, &usage, &field_path);
            } else if let Some(definition) = live.definition_of(&name)
                && Live::Schema(schema).other_fields().is_none()
            {
                let mut definition = definition.clone();
                if self.has_other_bounds {
                    remove_all_rules(&mut definition);
                }
                schema.set_at(&[PROPERTIES, &name], definition);
                self.kept.push(Kept { what: field_path, user: usage.user() });
            } else if self.widen_other_fields(schema, live_field, &usage, path) == Fit::OtherType {
                return Fit::OtherType;
            }
        }
        match (usage, live.other_fields()) {
            (Usage::Unknown, Some(others)) => self.widen_other_fields(schema, others, usage, path),
            _ => Fit::Fits,
        }
    }

    fn widen_field(&mut self, name: &Text, schema: &mut Node, live: Live, usage: &Usage, path: &str) {
        let kept_before = self.kept.len();
        if self.widen(schema, live, usage, path) == Fit::OtherType {
            *schema = Map::from_iter([(PRESERVE, true.into())]).into();
            self.kept.truncate(kept_before);
            self.kept.push(Kept { what: format!("the former type of {path}"), user: usage.user() });
            self.freed.push(name.clone());
        }
    }

    /// Makes room in the map at `path` for values whose keys it does not name.
    fn widen_other_fields(&mut self, schema: &mut Node, live: Live, usage: &Usage, path: &str) -> Fit {
        if let Some(values) = schema.get_mut(VALUES).filter(|values| values.as_map().is_some()) {
            return self.widen(values, live, usage, &format!("{path}.*"));
        }
        if Live::Schema(schema).other_fields().is_none() {
            schema.set_at(&[PRESERVE], true);
            let place = if path.is_empty() { "at the top".into() } else { format!("in {path}") };
            self.kept.push(Kept { what: format!("unknown fields {place}"), user: usage.user() });
        }
        Fit::Fits
    }
}

/// The keys that objects may have in a map.
fn names_to_visit(schema: &Node, live: Live, usage: &Usage) -> BTreeSet<Text> {
    let keys = |map: &Node, path: &[&str]| map.entries_at(path).map(|(name, _)| name.clone()).collect::<Vec<_>>();
    if let Usage::Known(values) = usage {
        return values.iter().flat_map(|(_, map)| keys(map, &[])).collect();
    }
    let mut names = BTreeSet::from_iter(keys(schema, &[PROPERTIES]));
    if let Live::Schema(live) = live {
        names.extend(keys(live, &[PROPERTIES]));
    }
    if live.is_resource() {
        names.extend(STANDARD_FIELDS.map(Text::from));
    }
    names
}

/// What decides how many parts a list or a map may have, and whether each can be paired with its former value.
fn bounds(schema: &Node) -> Option<[Option<&Node>; 4]> {
    let parts = schema.get("items").or(schema.get(VALUES))?;
    let most = schema.get("maxItems").or(schema.get("maxProperties"));
    // Without a limit, the server counts how many of the smallest part fit into a request.
    let required = parts.get("required").filter(|_| most.is_none());
    Some([most, required, schema.get("x-kubernetes-list-type"), schema.get("x-kubernetes-map-type")])
}

fn remove_all_rules(schema: &mut Node) {
    schema.remove_at(&[RULES]);
    for key in ["items", VALUES] {
        if let Some(parts) = schema.get_mut(key) {
            remove_all_rules(parts);
        }
    }
    if let Some(fields) = schema.get_mut(PROPERTIES).and_then(Node::as_map_mut) {
        for (_, field) in fields.iter_mut() {
            remove_all_rules(field);
        }
    }
}

/// Removes the CEL rules that may read the field `name`. One that reads a free-form field does not compile.
fn remove_rules_on(name: &str, schema: &mut Node) {
    // CEL has its own spelling for the other characters of a name.
    let word = name.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or(name);
    let is_unaffected = |rule: &&Node| {
        let mut expressions = ["rule", "messageExpression", "fieldPath"].iter().filter_map(|key| rule.str_at(&[key]));
        !expressions.any(|expression| expression.contains(word))
    };
    let rules: Vec<Node> = schema.items_at(&[RULES]).iter().filter(is_unaffected).cloned().collect();
    if rules.is_empty() {
        schema.remove_at(&[RULES]);
    } else {
        schema.set_at(&[RULES], rules);
    }
}
