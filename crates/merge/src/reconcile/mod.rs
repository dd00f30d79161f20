//! What a live object should become, and where a plain server-side apply would not get there.

mod kept;
mod versions;

use windlass_manifest::{FieldPath, Map, Object};

use crate::ownership::{Entry, Owners, entries};
use crate::prepare::{bound_fields, prepare_anyway};
use crate::three_way::{Dialect, FieldContext, Merger};
use crate::{KUBECTL_LAST_APPLIED, Repair, RepairKind, Schema};

pub struct Inputs<'a> {
    pub schema: &'a Schema,
    /// The prepared manifests that we applied earlier, or have begun to apply.
    pub recorded: &'a [Object],
    /// The prepared manifest, with our marks.
    pub desired: &'a Object,
    /// Fields that are absent from `desired` and must go, whoever has set them.
    pub nulls: &'a [FieldPath],
    /// The live object with its managedFields, of the same apiVersion as `desired`.
    pub live: &'a Object,
    /// Fields that are absent from `desired` and must keep their live value.
    pub left_alone: &'a [FieldPath],
    pub adopting: bool,
    pub client_side: bool,
}

#[derive(Clone, Debug)]
pub struct Reconciled {
    /// What the object should become, with the status and server-set metadata of the live object.
    pub merged: Object,
    pub repairs: Vec<Repair>,
    /// The fields whose change the server would accept and then not make.
    pub immutable: Vec<FieldPath>,
}

/// Works out what a live object should become.
///
/// Without repairs, a forced server-side apply of `desired` gives `merged`. With some, it takes three writes:
/// the patch [`between`](crate::json_patch::between) live and merged, then
/// [`settle_ownership`](crate::settle_ownership), then the apply, which changes no value any more.
/// With `client_side`, the patch is all.
pub fn reconcile(inputs: &Inputs) -> Reconciled {
    let Inputs { desired, live, adopting, client_side, .. } = *inputs;
    let schema = inputs.schema.or_any_object();
    let inherits_kubectl = adopting || client_side || entries(live).any(|e| e.is_ours() && e.owns_last_applied());
    let kubectl_record = if inherits_kubectl { kubectl_record(live, &schema) } else { None };
    let has_record = |entry: Entry| {
        (kubectl_record.is_some() && entry.owns_last_applied())
            || (entry.is_ours() && (kubectl_record.is_some() || !inputs.recorded.is_empty()))
    };
    let owners = Owners::read(live, adopting, has_record);

    let annotation = FieldPath::of(&["metadata", "annotations", KUBECTL_LAST_APPLIED]);
    let drops_annotation = inherits_kubectl && !client_side && annotation.find(live).is_some();
    let mut nulls = inputs.nulls.to_vec();
    if drops_annotation {
        nulls.push(annotation);
    }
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
    let mut merged = Object(merger.value(&FieldContext { schema, recorded, owners: &owners }, &desired, live));
    merger.repairs.extend(kept::derive_again(inputs, &mut merged));
    merger.repairs.dedup();
    let immutable = kept::immutable(inputs, &mut merged);
    Reconciled { merged, repairs: merger.repairs, immutable }
}

/// The manifest in kubectl's annotation, unless a controller copied that from another object.
fn kubectl_record(live: &Object, schema: &Schema) -> Option<Object> {
    let manifest: Object = serde_json::from_str(live.annotation(KUBECTL_LAST_APPLIED)?).ok()?;
    if manifest.kind() != live.kind() || manifest.name() != live.name() {
        return None;
    }
    let (mut prepared, _) = prepare_anyway(&manifest, schema);
    prepared.nulls.remove_blanks(&mut prepared.object);
    Some(prepared.object)
}
