//! Decides the fate of a live field or item that the manifest does not declare.

use windlass_manifest::{Map, Node, Value};

use super::merger::{Dialect, FieldContext, Merger};
use crate::ownership::Who;
use crate::prepare::{SERVER_METADATA, is_filled_by_a_controller};
use crate::schema::is_empty_collection;
use crate::stored::{Fill, empty_default, fill_of, is_default};
use crate::{RepairKind, Schema};

/// Set by `kubectl rollout restart` and the namespace admission, whichever manager came to own them.
const NEVER_INHERITED: [&str; 2] = ["kubectl.kubernetes.io/restartedAt", "kubernetes.io/metadata.name"];

/// Losing a controller's entry in one of these orphans something, so they go only on a manifest's word.
const LIFECYCLE: [&str; 2] = ["finalizers", "ownerReferences"];

/// What holds the leftover.
#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Map { schema: &'a Schema, name: &'a str },
    List,
}

/// Why a leftover may be ours to remove.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    None,
    /// A tool whose place we take wrote it, but it may be a default.
    Written,
    /// An earlier manifest declared it.
    Declared,
    /// It is to go whoever has set it, as after a null in kubectl's merge.
    Null,
}

impl Merger<'_> {
    /// What stays of `live`.
    pub(super) fn leftover(&mut self, holder: Holder, context: &FieldContext, live: &Node) -> Option<Node> {
        // The server takes the owner of any part of a field for an owner of the field, but not so for an item.
        let owners = if matches!(holder, Holder::List) { context.owners.here } else { context.owners.within };
        let apply_removes_it =
            self.dialect == Dialect::ServerSide && owners.has(Who::APPLIED) && !owners.has(Who::OTHER);
        if self.left_alone.iter().any(|path| path.0.starts_with(&self.path.0)) {
            if apply_removes_it {
                self.repair(RepairKind::LeftAlone);
            }
            return if self.left_alone.contains(&self.path) {
                Some(live.clone())
            } else {
                self.others_part(context, live)
            };
        }
        let claim = self.claim(holder, context, owners);
        let Holder::Map { schema: parent, name } = holder else {
            return if claim == Claim::None { Some(live.clone()) } else { self.remove(context, apply_removes_it) };
        };
        let is_ours = claim == Claim::Null || !context.recorded.is_empty() || owners.has(Who::APPLIED);
        let is_tended = owners.has(Who::FOREIGN) && is_filled_by_a_controller(parent, name);
        let is_scaled = context.owners.here.has(Who::SCALER);
        match claim {
            _ if self.is_the_servers(name) => Some(live.clone()),
            Claim::None | Claim::Written if LIFECYCLE.contains(&name) => Some(live.clone()),
            Claim::None if owners.has(Who::WRITTEN) => self.others_part(context, live),
            Claim::None => Some(live.clone()),
            _ if is_default(parent, name, live) || (!is_ours && NEVER_INHERITED.contains(&name)) => Some(live.clone()),
            Claim::Written | Claim::Declared if is_tended || is_scaled => Some(live.clone()),
            Claim::Written if may_be_default(parent, name, &context.schema, live) => {
                self.others_part(context, live).or_else(|| empty_default(parent, name))
            }
            Claim::Declared if apply_removes_it && self.has_unowned_key(context, live) => {
                self.repair(RepairKind::LeftAlone);
                self.others_part(context, live)
            }
            Claim::Written | Claim::Declared if !apply_removes_it && self.is_shared(name, context, live) => {
                self.others_part(context, live)
            }
            _ => self.remove(context, apply_removes_it).or_else(|| empty_default(parent, name)),
        }
    }

    fn claim(&self, holder: Holder, context: &FieldContext, owners: Who) -> Claim {
        let was_declared = !context.recorded.is_empty() || owners.has(Who::APPLIED | Who::INHERITED);
        // A null asks for the default, which is what a field that nobody chose already has.
        let is_filled = || match holder {
            Holder::Map { schema, name } => matches!(fill_of(schema, name), Some(Fill::Varies)),
            Holder::List => false,
        };
        if self.nulls.contains(&self.path) && (was_declared || owners.has(Who::FOREIGN) || !is_filled()) {
            Claim::Null
        } else if was_declared {
            Claim::Declared
        } else if context.owners.here.has(Who::WRITTEN) {
            Claim::Written
        } else {
            Claim::None
        }
    }

    fn is_the_servers(&self, name: &str) -> bool {
        match self.path.0.len() {
            1 => matches!(name, "apiVersion" | "kind" | "status"),
            2 if self.path.starts_with(&["metadata"]) => {
                matches!(name, "name" | "namespace") || SERVER_METADATA.contains(&name)
            }
            _ => false,
        }
    }

    /// Whether this is a collection whose other entries stay when the manifest no longer has any. Anything
    /// else goes as a whole: what remained of a probe or a volume would not be valid. A structure that was only ever
    /// declared empty holds nothing of ours, and so counts as a collection.
    fn is_shared(&self, name: &str, context: &FieldContext, live: &Node) -> bool {
        let is_vital = name == "annotations" || LIFECYCLE.contains(&name);
        let is_collection = context.schema.is_dictionary() || live.as_list().is_some();
        let is_metadata = context.schema.type_name() == "ObjectMeta";
        let was_empty = !context.recorded.is_empty() && context.recorded.iter().copied().all(is_empty_collection);
        self.merges(&context.schema, live)
            && !is_empty_collection(live)
            && match self.dialect {
                Dialect::Plain => {
                    name == "annotations" && self.path.0.len() == 2 && self.path.starts_with(&["metadata"])
                }
                Dialect::ClientSide => is_metadata || (is_collection && (is_vital || context.recorded.is_empty())),
                Dialect::ServerSide => {
                    is_metadata || is_collection || (was_empty && context.owners.within.has(Who::FOREIGN))
                }
            }
    }

    /// Whether this is a dictionary with a key that no manager owns and no manifest has had, as when somebody has
    /// applied it through `stringData`. An apply would remove that key along with our last one.
    fn has_unowned_key(&self, context: &FieldContext, live: &Node) -> bool {
        let is_unowned = |key: &str| {
            context.owners.child(key).within == Who::default()
                && context.recorded.iter().all(|map| map.get(key).is_none())
        };
        context.schema.is_dictionary()
            && self.merges(&context.schema, live)
            && live.entries_at(&[]).any(|(key, _)| is_unowned(key))
    }

    /// `live` without the parts that are ours to remove; nothing if those were all.
    fn others_part(&mut self, context: &FieldContext, live: &Node) -> Option<Node> {
        let empty: Node = match live.value {
            _ if !self.merges(&context.schema, live) => return Some(live.clone()),
            Value::List(_) => Vec::new().into(),
            _ => Map::new().into(),
        };
        let noted = self.repairs.len();
        let rest = self.value(context, &empty, live);
        if !is_empty_collection(&rest) || is_empty_collection(live) {
            return Some(rest);
        }
        if self.repairs.len() == noted && !context.schema.omits(&rest) {
            self.remove(context, false);
        }
        None
    }

    fn remove(&mut self, context: &FieldContext, apply_removes_it: bool) -> Option<Node> {
        let is_adopted = self.repairs.first().is_some_and(|repair| repair.kind == RepairKind::Adoption);
        let adoption_says_it = is_adopted && !context.owners.within.has(Who::FOREIGN);
        if !apply_removes_it && !adoption_says_it {
            self.repair(RepairKind::Removal);
        }
        None
    }
}

/// Whether the server may have filled this field, or some of what is in it.
fn may_be_default(parent: &Schema, name: &str, schema: &Schema, live: &Node) -> bool {
    match fill_of(parent, name) {
        Some(Fill::Varies) => true,
        Some(Fill::Always(_)) => !schema.is_atomic(live),
        None => false,
    }
}
