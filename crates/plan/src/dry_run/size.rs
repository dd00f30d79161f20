//! Refuses objects that are too large to store. A dry run stops short of etcd, and so passes them.

use std::cell::LazyCell;

use windlass_manifest::{Diagnostic, FieldPath, Object, Severity};
use windlass_merge::{Schema, managed_fields_size, stored_size};

use crate::input::directives::has_option;
use crate::input::inputs::Inputs;
use crate::output::step::{Payload, Step, Write};

/// What etcd takes in one request by default, and what the API server sends it if that has been raised.
const STORAGE_LIMITS: [usize; 2] = [1536 << 10, 2048 << 10];
const LARGEST_REQUEST: usize = 3072 << 10;
const LARGEST_ANNOTATIONS: usize = 256 << 10;
pub(super) const HOW_TO_SHRINK: &str =
    "move the large content out of it, as into an image, a volume or several objects";
const HOW_TO_DROP_THE_LIST: &str = "it fits without that list: pass --client-side, or give it the annotation \
    argocd.argoproj.io/sync-options: ServerSideApply=false";

/// What `step` will store, going by the `result` of a dry run of `write`.
pub(super) fn measure(step: &Step, write: &Write, result: &Object) -> Option<usize> {
    let payload = step.payload.as_ref().filter(|payload| payload.body.kind() == result.kind())?;
    match write {
        Write::Create(_) | Write::Apply { .. } => Some(stored_size(result, &payload.schema)),
        Write::Post(_) | Write::Patch(_) | Write::Put(_) => Some(estimate(step, payload, result)),
        _ => None,
    }
}

/// What `step` stores if it makes `object`, whose managedFields are not yet those of the step's last write.
fn estimate(step: &Step, payload: &Payload, object: &Object) -> usize {
    let mut object = object.clone();
    object.remove_at(&["metadata", "managedFields"]);
    stored_size(&object, &payload.schema) + managed_size(step, payload)
}

/// What the managedFields of the step's last write add to the stored object.
fn managed_size(step: &Step, payload: &Payload) -> usize {
    match step.writes.last() {
        Some(Write::Create(body) | Write::Apply { body, .. }) => managed_fields_size(body, &payload.schema),
        // Any other write is stored without managedFields if it is too large with them.
        _ => 0,
    }
}

pub(crate) fn check(steps: &[&Step], inputs: &Inputs) -> Vec<Diagnostic> {
    let largest_live = LazyCell::new(|| steps.iter().copied().filter_map(live_size).max().unwrap_or(0));
    let mut diagnostics = Vec::new();
    for step in steps.iter().filter(|step| step.is_change() && !step.is_refused()) {
        let (Some(payload), Some((object, _))) = (&step.payload, step.outcome()) else { continue };
        if step.unverified.is_some()
            && let Some(error) = too_large_to_send(step, payload, object)
        {
            diagnostics.push(error);
            continue;
        }
        let size = step.stored_size.unwrap_or_else(|| estimate(step, payload, object));
        // What is stored, and what a revision has had, proves what this cluster takes.
        if size > STORAGE_LIMITS[0]
            && !(inputs.request.is_rollback() || inputs.request.is_repair())
            && let Some(limit) = STORAGE_LIMITS.into_iter().find(|limit| *largest_live <= *limit)
            && size > limit
        {
            let is_lenient = inputs.options().no_validate || has_option(&payload.body, "Validate=false");
            diagnostics.push(too_large_to_store(step, size, limit, is_lenient));
        }
    }
    diagnostics
}

fn live_size(step: &Step) -> Option<usize> {
    let live = step.live.as_ref()?;
    let builtin = || Schema::builtin(live.api_version(), live.kind());
    Some(stored_size(live, &step.payload.as_ref().map_or_else(builtin, |payload| payload.schema.clone())))
}

fn too_large_to_store(step: &Step, size: usize, limit: usize, is_lenient: bool) -> Diagnostic {
    let text = format!("{} is too large to store: it takes {}", step.id, beyond(size, limit));
    let error = Diagnostic::error(text)
        .at(step.position())
        .note("that counts the server's list of its fields, in which each key of a map stands again");
    if is_lenient {
        return Diagnostic {
            severity: Severity::Warning,
            ..error.note("it is sent all the same, as validation is off")
        };
    }
    let way_past =
        "if this cluster stores more, pass --validate=false, or set `validate: false` for an app of a project";
    let managed = step.payload.as_ref().map_or(0, |payload| managed_size(step, payload));
    error.note(way_past).hint(if size.saturating_sub(managed) <= limit { HOW_TO_DROP_THE_LIST } else { HOW_TO_SHRINK })
}

/// Checks the limits of the API server itself, which a dry run would have shown.
fn too_large_to_send(step: &Step, payload: &Payload, object: &Object) -> Option<Diagnostic> {
    let path = ["metadata", "annotations"];
    let size = object.entries_at(&path).map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if size > LARGEST_ANNOTATIONS {
        let text = format!("{}: metadata.annotations: they take {}", step.id, beyond(size, LARGEST_ANNOTATIONS));
        let error = Diagnostic::error(text).at(FieldPath::of(&path).position_in(&payload.body));
        return Some(error.hint("move the large content into a ConfigMap"));
    }
    let Some(Write::Create(body) | Write::Post(body) | Write::Apply { body, .. }) = step.writes.last() else {
        return None;
    };
    let size = Some(body.to_json().len()).filter(|size| *size > LARGEST_REQUEST)?;
    let text = format!("{} is too large to send: it takes {}", step.id, beyond(size, LARGEST_REQUEST));
    Some(Diagnostic::error(text).at(step.position()).hint(HOW_TO_SHRINK))
}

fn beyond(size: usize, limit: usize) -> String {
    format!("{} KiB, and the limit is {} KiB", size.div_ceil(1024), limit >> 10)
}
