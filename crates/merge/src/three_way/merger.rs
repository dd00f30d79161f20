//! The walk over the fields that the manifest declares.

use windlass_manifest::{FieldPath, Map, Node, Segment, Value};

use super::leftover::Holder;
use super::order::{self, ItemIndex};
use crate::keys::{Keyed, segment_of};
use crate::ownership::{Owners, Who};
use crate::schema::is_empty_collection;
use crate::siblings::{Siblings, repair_fields};
use crate::stored::{Zeros, empty_default, is_forgotten, is_stored_as};
use crate::{ListType, Repair, RepairKind, Schema};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// kubectl's merge and no more.
    Plain,
    /// kubectl's merge, with the repairs in place of `retainKeys`.
    ClientSide,
    /// The server's merge, with the repairs.
    ServerSide,
}

/// What is known about one field or item of the object, besides its desired and live values.
pub struct FieldContext<'a> {
    pub schema: Schema,
    /// Its value in each recorded manifest that has one.
    pub recorded: Vec<&'a Node>,
    pub owners: &'a Owners,
}

impl FieldContext<'_> {
    fn field(&self, name: &str) -> Self {
        let recorded = self.recorded.iter().filter_map(|parent| parent.get(name)).collect();
        Self { schema: self.schema.field(name), recorded, owners: self.owners.child(name) }
    }

    /// An atomic map of ours whose keys neither a record nor managedFields lists.
    fn is_ours_as_a_whole(&self) -> bool {
        let is_ours = self.owners.here.has(Who::APPLIED | Who::INHERITED | Who::WRITTEN);
        is_ours && self.recorded.is_empty() && self.schema.is_atomic_map()
    }

    /// If we applied a zero here and the server shows none, it does not store one.
    fn zeros(&self, desired: &Node) -> Zeros {
        let is_unchanged = self.recorded.iter().all(|recorded| *recorded == desired);
        let was_applied = self.owners.here.has(Who::APPLIED) && !self.recorded.is_empty();
        if was_applied && is_unchanged { Zeros::Forgotten } else { Zeros::InDoubt }
    }
}

pub struct Merger<'a> {
    pub(super) dialect: Dialect,
    pub(super) nulls: &'a [FieldPath],
    pub(super) left_alone: &'a [FieldPath],
    pub(super) path: FieldPath,
    pub repairs: Vec<Repair>,
}

impl<'a> Merger<'a> {
    pub fn new(dialect: Dialect, nulls: &'a [FieldPath], left_alone: &'a [FieldPath]) -> Self {
        Self { dialect, nulls, left_alone, path: FieldPath::default(), repairs: Vec::new() }
    }

    pub fn value(&mut self, context: &FieldContext, desired: &Node, live: &Node) -> Node {
        let merged = match (&desired.value, &live.value) {
            (Value::Map(wanted), Value::Map(found))
                if self.merges(&context.schema, desired) && !context.is_ours_as_a_whole() =>
            {
                Value::Map(self.map(context, wanted, found))
            }
            (Value::List(wanted), Value::List(found)) if self.merges(&context.schema, desired) => {
                Value::List(self.list(context, wanted, found).into())
            }
            _ if is_stored_as(desired, live, &context.schema, context.zeros(desired)) => return live.clone(),
            _ => return desired.clone(),
        };
        Node::new(merged, desired.position)
    }

    /// Whether `node` merges part by part. kubectl knows nothing of atomic maps.
    pub(super) fn merges(&self, schema: &Schema, node: &Node) -> bool {
        match node.value {
            Value::Map(_) if self.dialect != Dialect::ServerSide => !schema.patch_strategy().replace,
            _ => !schema.is_atomic(node),
        }
    }

    /// Notes where a server-side apply would fall short.
    pub fn repair(&mut self, kind: RepairKind) {
        if self.dialect == Dialect::ServerSide {
            self.repairs.push(Repair { kind, path: self.path.clone() });
        }
    }

    fn at<T>(&mut self, step: Segment, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path.0.push(step);
        let result = work(self);
        self.path.0.pop();
        result
    }

    fn map(&mut self, context: &FieldContext, desired: &Map, live: &Map) -> Map {
        let mut entries = Vec::new();
        for (name, wanted) in desired.iter() {
            let merged = self.at(Segment::Field(name.clone()), |m| m.declared(context, name, wanted, live.get(name)));
            entries.extend(merged.map(|value| (name.clone(), value)));
        }
        for (name, found) in live.iter().filter(|(name, _)| !desired.contains_key(name)) {
            let holder = Holder::Map { schema: &context.schema, name };
            let kept = self.at(Segment::Field(name.clone()), |m| m.leftover(holder, &context.field(name), found));
            entries.extend(kept.map(|value| (name.clone(), value)));
        }
        let mut merged = Map::from_iter(entries);
        if self.dialect != Dialect::Plain {
            let siblings = Siblings { schema: &context.schema, path: &self.path, desired, live, merged: &mut merged };
            self.repairs.extend(repair_fields(siblings));
        } else if context.schema.patch_strategy().retain_keys {
            merged.retain(|name, _| desired.contains_key(name));
        }
        merged
    }

    fn declared(&mut self, parent: &FieldContext, name: &str, desired: &Node, live: Option<&Node>) -> Option<Node> {
        let context = parent.field(name);
        let Some(live) = live else {
            if is_forgotten(&parent.schema, name, desired, context.zeros(desired)) {
                return None;
            }
            return Some(desired.clone());
        };
        let merged = self.value(&context, desired, live);
        if merged == *live {
            return Some(merged);
        }
        if is_forgotten(&parent.schema, name, &merged, Zeros::InDoubt) {
            return None;
        }
        let is_emptied = is_empty_collection(&merged) && self.merges(&context.schema, desired);
        if is_emptied && !(parent.schema.is_native() && empty_default(&parent.schema, name).is_some()) {
            self.repair(RepairKind::Emptied);
        }
        Some(merged)
    }

    fn list(&mut self, context: &FieldContext, desired: &[Node], live: &[Node]) -> Vec<Node> {
        let schema = &context.schema;
        let desired = Keyed::new(schema, desired);
        let live = Keyed::new(schema, live);
        let recorded: Vec<_> = context.recorded.iter().map(|list| Keyed::new(schema, list.items_at(&[]))).collect();
        let item_context = |id: &str| FieldContext {
            schema: schema.items(),
            recorded: recorded.iter().filter_map(|list| list.get(id)).collect(),
            owners: context.owners.child(id),
        };
        let repeated = &desired.repeated() | &live.repeated();
        let numbered = (!repeated.is_empty()).then(|| (desired.numbered(), live.numbered()));
        let (each_desired, each_live) = numbered.as_ref().map_or((&desired, &live), |(desired, live)| (desired, live));
        let mut others: Vec<Option<Node>> = Vec::new();
        for (index, (id, found)) in live.items.iter().enumerate() {
            others.push(self.at(segment_of(schema, found, index), |m| {
                let kept = if desired.contains(id) { None } else { m.leftover(Holder::List, &item_context(id), found) };
                // The server merges with neither of two items that share a key.
                if kept.is_none() && repeated.contains(id.as_str()) && !each_desired.contains(&each_live.items[index].0)
                {
                    m.repair(RepairKind::DuplicateKey);
                }
                kept
            }));
        }
        let mut merged = Vec::new();
        for item in self.order(schema, each_desired, each_live, &others) {
            merged.extend(match item {
                ItemIndex::Live(index) => others[index].take(),
                // Nothing tells whose the fields of such items are, so each is one value, as it is to the server.
                ItemIndex::Desired(index) if repeated.contains(desired.items[index].0.as_str()) => {
                    let (id, wanted) = &each_desired.items[index];
                    let is_same = |found: &&Node| is_stored_as(wanted, found, &schema.items(), Zeros::InDoubt);
                    Some(each_live.get(id).filter(is_same).unwrap_or(wanted).clone())
                }
                ItemIndex::Desired(index) => {
                    let (id, wanted) = &desired.items[index];
                    let step = segment_of(schema, wanted, index);
                    Some(self.at(step, |m| m.item(schema, &item_context(id), wanted, live.get(id))))
                }
            });
        }
        merged
    }

    fn item(&mut self, list: &Schema, context: &FieldContext, desired: &Node, live: Option<&Node>) -> Node {
        let mut merged = live.map_or_else(|| desired.clone(), |live| self.value(context, desired, live));
        if let Some(fields) = merged.as_map_mut()
            && self.dialect == Dialect::Plain
            && list.patch_strategy().retain_keys
        {
            fields.retain(|name, _| desired.get(name).is_some());
        }
        merged
    }

    fn order(&self, schema: &Schema, desired: &Keyed, live: &Keyed, others: &[Option<Node>]) -> Vec<ItemIndex> {
        if self.dialect == Dialect::ServerSide {
            return order::as_the_server(desired, live);
        }
        let kept: Vec<usize> = (0..others.len()).filter(|index| others[*index].is_some()).collect();
        let undeclared = live.items.iter().filter(|(id, _)| !desired.contains(id)).count();
        let freed = if schema.list_type() == ListType::Set { 0 } else { undeclared - kept.len() };
        order::as_kubectl(desired, live, &kept, freed)
    }
}
