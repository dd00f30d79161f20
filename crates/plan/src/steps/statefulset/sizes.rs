//! The sizes of claims and claim templates. A volume cannot shrink, and no update can change a template.

use windlass_manifest::{FieldPath, Node, Object, Segment};
use windlass_merge::compare_quantities;

use super::is_being_replaced;
use crate::data::claims::{is_claim, is_stateful_set, of_set, template_and_ordinal};
use crate::input::directives::freeze;
use crate::input::inputs::Inputs;
use crate::output::step::Payload;

pub(super) const SIZE: [&str; 4] = ["spec", "resources", "requests", "storage"];
pub(super) const TEMPLATES: [&str; 2] = ["spec", "volumeClaimTemplates"];
const CAPACITY: [&str; 3] = ["status", "capacity", "storage"];

/// A claim template that gets another size: a larger one, or a smaller one that none of its volumes exceeds.
#[derive(Clone)]
pub(crate) struct Resize {
    pub template: String,
    /// Where the size stands in the StatefulSet.
    pub path: FieldPath,
    pub from: Node,
    pub to: Node,
}

/// Gives `payload` the live size wherever an update could not change it. Returns the sizes that take a replacement.
pub(crate) fn keep_live(payload: &mut Payload, live: Option<&Object>, inputs: &Inputs) -> Vec<Resize> {
    let Some(live) = live else { return Vec::new() };
    let id = live.id();
    let is_updated = if live.is_terminating() {
        is_being_replaced(&id, inputs)
    } else {
        freeze(&payload.body, Some(live)).is_none()
    };
    if is_updated && is_claim(&id) {
        keep_size_of_claim(payload, live);
    }
    if is_updated && is_stateful_set(live) { keep_sizes_of_templates(payload, live, inputs) } else { Vec::new() }
}

fn keep_size_of_claim(payload: &mut Payload, live: &Object) {
    let (Some(wanted), Some(present)) = (payload.body.at(&SIZE), live.at(&SIZE)) else { return };
    if is_less(wanted, present) && !may_ask_for_less(live, wanted) {
        payload.departures.push(departure("it", present, wanted));
        set_size(payload, &FieldPath::of(&SIZE), present);
    }
}

fn keep_sizes_of_templates(payload: &mut Payload, live: &Object, inputs: &Inputs) -> Vec<Resize> {
    let mut resizes = Vec::new();
    let body = payload.body.clone();
    for (index, template) in body.items_at(&TEMPLATES).iter().enumerate() {
        let name = name_of(template);
        let namesake = live.items_at(&TEMPLATES).iter().find(|other| name_of(other) == name);
        let (Some(wanted), Some(present)) = (template.at(&SIZE), namesake.and_then(|it| it.at(&SIZE))) else {
            continue;
        };
        let mut path = FieldPath::of(&TEMPLATES).join(Segment::Index(index));
        path.0.extend(FieldPath::of(&SIZE).0);
        if is_less(wanted, present) && has_larger_volume(live, name, wanted, inputs) {
            payload.departures.push(departure(&format!("the claim template {name}"), present, wanted));
            set_size(payload, &path, present);
        } else if differ(present, wanted) {
            set_size(payload, &path, present);
            resizes.push(Resize { template: name.into(), path, from: present.clone(), to: wanted.clone() });
        }
    }
    resizes
}

/// Whether a claim of the template has a volume of more than `size`, or is about to. One that cannot be read may have.
fn has_larger_volume(set: &Object, template: &str, size: &Node, inputs: &Inputs) -> bool {
    let Ok(claims) = of_set(set, inputs) else { return true };
    let is_of_template = |claim: &&Object| template_and_ordinal(set, claim.name()).is_some_and(|it| it.0 == template);
    claims.into_iter().filter(is_of_template).any(|claim| {
        let exceeds = |path: &[&str]| claim.at(path).is_some_and(|other| is_less(size, other));
        exceeds(&CAPACITY) || (is_bound(claim) && exceeds(&SIZE) && !has_failed_to_grow(claim))
    })
}

/// Whether the claim has a volume.
pub fn is_bound(claim: &Object) -> bool {
    claim.str_at(&["status", "phase"]) == Some("Bound")
}

fn departure(subject: &str, present: &Node, wanted: &Node) -> String {
    format!("{subject} stays at {}, since volumes cannot shrink to {}", show(present), show(wanted))
}

pub(super) fn set_size(payload: &mut Payload, path: &FieldPath, size: &Node) {
    replace(&mut payload.body, path, size);
    replace(&mut payload.to_create, path, size);
}

/// Replaces the value at `path`, and keeps the line at which it was written.
pub(super) fn replace(object: &mut Object, path: &FieldPath, size: &Node) {
    if let Some(place) = path.find_mut(object) {
        place.value = size.value.clone();
    }
}

pub(super) fn name_of(template: &Node) -> &str {
    template.str_at(&["metadata", "name"]).unwrap_or_default()
}

pub(super) fn show(size: &Node) -> String {
    size.as_str().map_or_else(|| size.to_json(), String::from)
}

pub(super) fn is_less(size: &Node, other: &Node) -> bool {
    compare_quantities(size, other).is_some_and(|order| order.is_lt())
}

pub(super) fn differ(size: &Node, other: &Node) -> bool {
    compare_quantities(size, other).is_some_and(|order| order.is_ne())
}

/// Whether the claim has asked for more than its storage can give, so that it may go down to `size`.
pub(super) fn may_ask_for_less(claim: &Object, size: &Node) -> bool {
    has_failed_to_grow(claim) && claim.at(&CAPACITY).is_some_and(|capacity| is_less(capacity, size))
}

/// Whether the storage has given up on the size that the claim asks for.
pub fn has_failed_to_grow(claim: &Object) -> bool {
    let state = claim.str_at(&["status", "allocatedResourceStatuses", "storage"]).unwrap_or_default();
    let tried = claim.at(&["status", "allocatedResources", "storage"]);
    let is_of_earlier_size = tried.zip(claim.at(&SIZE)).is_some_and(|(a, b)| differ(a, b));
    (state.ends_with("Infeasible") || state.ends_with("Failed")) && !is_of_earlier_size
}

/// Whether the claim's volume has `size`, or has it as soon as a node has grown its file system.
pub fn has_grown_to(claim: &Object, size: &Node) -> bool {
    let is_left_to_node = claim.items_at(&["status", "conditions"]).iter().any(|condition| {
        condition.str_at(&["type"]) == Some("FileSystemResizePending") && condition.str_at(&["status"]) == Some("True")
    });
    is_left_to_node || has_capacity(claim, size)
}

pub(super) fn has_capacity(claim: &Object, size: &Node) -> bool {
    claim.at(&CAPACITY).is_some_and(|capacity| !is_less(capacity, size))
}
