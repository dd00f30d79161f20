//! What a live object should become, and where a plain server-side apply would not get there.

mod clashes;
mod mirror;
mod unions;
mod versions;

use windlass_manifest::{FieldPath, Map, Object, Segment};

use crate::ownership::{Entry, Owners, entries};
use crate::prepare::{bound_fields, prepare_anyway};
use crate::three_way::{Dialect, Merger, Place};
use crate::{KUBECTL_LAST_APPLIED, Repair, RepairKind, Schema};
pub use unions::rivals;

pub struct Inputs<'a> {
    pub schema: &'a Schema,
    /// The prepared manifests that we applied earlier: none, the last revision's, the pending one's.
    pub recorded: &'a [Object],
    /// Prepared, and with our marks.
    pub desired: &'a Object,
    pub nulls: &'a [FieldPath],
    /// With its managedFields, and of the same apiVersion as `desired`.
    pub live: &'a Object,
    /// Fields that are absent from `desired` and must keep their live value.
    pub left_alone: &'a [FieldPath],
    pub adopting: bool,
    pub client_side: bool,
}

#[derive(Clone, Debug)]
pub struct Reconciled {
    /// With the status and server-set metadata of the live object.
    pub merged: Object,
    pub repairs: Vec<Repair>,
}

/// Without repairs, a forced server-side apply of `desired` gives `merged`. With some, it takes three writes:
/// the patch [`between`](crate::json_patch::between) live and merged, then
/// [`settle_ownership`](crate::settle_ownership), then the apply, which changes no value any more.
/// With `client_side`, the patch is all.
pub fn reconcile(inputs: &Inputs) -> Reconciled {
    let Inputs { desired, live, adopting, client_side, .. } = *inputs;
    let schema = inputs.schema.or_any_object();
    let inherits_kubectl = adopting || client_side || entries(live).any(|e| e.is_ours() && e.owns_last_applied());
    let kubectl_record = inherits_kubectl.then(|| kubectl_record(live, &schema)).flatten();
    let has_record = |entry: Entry| {
        (kubectl_record.is_some() && entry.owns_last_applied())
            || (entry.is_ours() && (kubectl_record.is_some() || !inputs.recorded.is_empty()))
    };
    let owners = Owners::read(live, adopting, has_record);

    let annotation = FieldPath::of(&["metadata", "annotations", KUBECTL_LAST_APPLIED]);
    let drops_annotation = inherits_kubectl && !client_side && annotation.find(live).is_some();
    let nulls: Vec<_> = inputs.nulls.iter().cloned().chain(drops_annotation.then_some(annotation)).collect();
    let left_alone = [inputs.left_alone, &bound_fields(live)].concat();
    let dialect = if client_side { Dialect::ClientSide } else { Dialect::ServerSide };
    let mut merger = Merger::new(dialect, &nulls, &left_alone);
    if drops_annotation || (adopting && entries(live).any(Entry::is_folded)) {
        merger.repair(RepairKind::Adoption);
    } else if entries(live).any(|entry| entry.is_outdated(live)) {
        merger.repair(RepairKind::ApiVersion);
    }

    // The annotations are merged even if `desired` has none, for the sake of kubectl's.
    let mut desired = desired.clone();
    if drops_annotation && desired.at(&["metadata", "annotations"]).is_none() {
        desired.set_at(&["metadata", "annotations"], Map::new());
    }
    let manifests = inputs.recorded.iter().chain(&kubectl_record);
    let recorded: Vec<_> = manifests.map(|manifest| versions::in_version(manifest, live.api_version())).collect();
    let recorded = recorded.iter().collect();
    let merged = merger.value(&Place { schema, recorded, owners: &owners }, &desired, live);
    merger.repairs.dedup();
    Reconciled { merged: Object(merged), repairs: merger.repairs }
}

/// The manifest in kubectl's annotation, unless a controller copied that from another object.
fn kubectl_record(live: &Object, schema: &Schema) -> Option<Object> {
    let manifest: Object = serde_json::from_str(live.annotation(KUBECTL_LAST_APPLIED)?).ok()?;
    (manifest.kind() == live.kind() && manifest.name() == live.name())
        .then(|| prepare_anyway(&manifest, schema).0.object)
}

/// The fields of one map, just merged.
pub struct Siblings<'a> {
    pub schema: &'a Schema,
    pub path: &'a FieldPath,
    pub desired: &'a Map,
    pub live: &'a Map,
    pub merged: &'a mut Map,
}

/// Removes what each field merged alone would leave at odds with another. What the manifest declares stays,
/// for the server to judge.
pub fn repair_fields(mut siblings: Siblings) -> Vec<Repair> {
    let mut repairs = clashes::repair(&mut siblings);
    repairs.extend(unions::repair(&mut siblings));
    repairs.extend(mirror::repair(&mut siblings));
    repairs
}

impl Siblings<'_> {
    fn repair(&self, kind: RepairKind, steps: impl IntoIterator<Item = Segment>) -> Repair {
        Repair { kind, path: FieldPath(self.path.0.iter().cloned().chain(steps).collect()) }
    }

    fn remove_undeclared(&mut self, kind: RepairKind, name: &str) -> Option<Repair> {
        if self.desired.contains_key(name) {
            return None;
        }
        self.merged.remove(name)?;
        Some(self.repair(kind, [Segment::Field(name.into())]))
    }
}
